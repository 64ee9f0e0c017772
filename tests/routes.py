"""Forcing a call down one route, whatever its size, and checking that it went that way."""

import contextlib
import inspect
import math
from unittest import mock

from fastkde._engine.neighbours import search
from fastkde._engine.sums.pair_sum import PairSum
from fastkde._engine.sums.transform import GaussTransform

# Whether a neighbour search screens leaves with the sketch, prunes, and takes its queries apart.
ROUTES = {
    "one by one": (False, True, True),
    "packets": (False, True, False),
    "sketched packets": (True, True, False),
    "brute force": (True, False, False),
}


@contextlib.contextmanager
def watched(owner, name):
    """Yields a list that gets the arguments, by name, of each call of a function or method."""
    original, calls = getattr(owner, name), []
    signature = inspect.signature(getattr(original, "py_func", original))

    def recorded(*args, **options):
        calls.append(signature.bind(*args, **options).arguments)
        return original(*args, **options)

    with mock.patch.object(owner, name, recorded):
        yield calls


@contextlib.contextmanager
def reaches(owner, name, times=1):
    """Fails unless the block, or the test that it decorates, calls this so many times or more."""
    with watched(owner, name) as calls:
        yield
    assert len(calls) >= times, f"{name} ran {len(calls)} times"


@contextlib.contextmanager
def forced(route):
    """Neighbour searches in the block take this route. It fails unless at least one did."""
    sketched, prune, apart = ROUTES[route]
    thresholds = {
        "_SHARE_WORTH_SKETCH": -1 if sketched else 2,
        "_SHARE_NOT_WORTH_PRUNING": 2 if prune else -1,
        "_QUERIES_WORTH_SKETCH": 1,
        "_SAMPLES_WORTH_SKETCH": 1,
        "_MOST_APART": math.inf if apart else 0,
        "_SAMPLES_PER_QUERY_APART": 0,
    }
    with mock.patch.multiple(search, **thresholds), watched(search.Search, "_walk") as walks:
        yield
    taken = {(walk["sketched"], walk["prune"], walk.get("apart")) for walk in walks}
    assert ROUTES[route] in taken, f"{route} was not among {taken}"


@contextlib.contextmanager
def summed_by(algorithm, kernel="gaussian", *, may_hand_over=False):
    """Fails unless the first sums of a model, made in the block, use the method of this name.

    The transform must answer some query itself, unless it `may_hand_over` all of them to a tree.
    """
    ran, transform = set(), GaussTransform.sums

    def sums(self, *args):
        values, missed = transform(self, *args)
        if may_hand_over or len(missed) < len(values):
            ran.add("transform")
        return values, missed

    with (
        mock.patch.object(GaussTransform, "sums", sums),
        watched(PairSum, "__init__") as built,
    ):
        yield
    ran |= {"tree" if call["prune"] else "direct" for call in built}
    if algorithm == "transform":
        assert "transform" in ran and "direct" not in ran, ran
    elif algorithm != "auto" and kernel != "hypercube":  # which always counts in windows
        assert ran == {algorithm}
