"""Forcing a call down one route, whatever its size, and checking that it went that way."""

import contextlib
import inspect
import math
from unittest import mock

import numpy as np

from fastkde._neighbours import search
from fastkde._sums import costs, planner
from fastkde._sums.pairs.pair_sum import PairSum
from fastkde._sums.transform.gauss_transform import GaussTransform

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
    with (
        mock.patch.multiple(search, **thresholds),
        watched(search.NeighbourSearch, "_walk") as walks,
    ):
        yield
    taken = {(walk["sketched"], walk["prune"], walk.get("apart")) for walk in walks}
    assert ROUTES[route] in taken, f"{route} was not among {taken}"


@contextlib.contextmanager
def summed_by(algorithm, kernel="gaussian", *, may_hand_over=False):
    """Fails unless the first sums of a model, made in the block, use the method of this name.

    The transform must answer some query itself, unless it `may_hand_over` all of them to a tree.
    """
    with _transform_answers() as answers, watched(PairSum, "__init__") as built:
        yield
    pair_sums = {"tree" if call["prune"] else "direct" for call in built}
    if algorithm == "transform":
        assert (answers if may_hand_over else sum(answers)) and "direct" not in pair_sums
    elif algorithm != "auto" and kernel != "hypercube":  # which always counts in windows
        assert pair_sums == {algorithm} and not answers


@contextlib.contextmanager
def planned_as(method):
    """Models made in the block sum by this class, however small the job. It must run."""
    with (
        mock.patch.object(planner, "METHODS", [method]),
        mock.patch.object(costs, "is_small", lambda *_: False),
        reaches(method, "evaluate"),
    ):
        yield


@contextlib.contextmanager
def eager_tiles():
    """Make the transform's tiles for the busiest queries, however few the samples are.

    It fails unless the transform then answered some queries itself.
    """

    def gain(queries, neighbours, shape, side):
        busiest = np.sort(queries)[-(3 if shape[1] == 3 else 50) :]
        return np.where((queries >= busiest.min(initial=2**62)) & (neighbours > 0), queries, -1.0)

    forced_costs = {"tile_gain": gain, "new_tiles_may_pay": lambda m, *_: m > 0}
    with mock.patch.multiple(costs, **forced_costs), _transform_answers() as answers:
        yield
    assert sum(answers)


@contextlib.contextmanager
def _transform_answers():
    """Yields a list that gets, for each call of a transform, how many queries it answered."""
    original, answers = GaussTransform.sums, []

    def sums(self, *args):
        values, missed = original(self, *args)
        answers.append(len(values) - len(missed))
        return values, missed

    with mock.patch.object(GaussTransform, "sums", sums):
        yield answers
