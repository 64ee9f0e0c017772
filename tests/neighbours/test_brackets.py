"""K-th distances found by brackets have the bits of those found by listing neighbours."""

import contextlib
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastkde import KDTree, KNNDensity, knn_density
from fastkde._neighbours import bracketing, search
from tests.oracles import neighbours as naive


@contextlib.contextmanager
def bracketed(wanted=True):
    """Force or forbid the route. Yields the share of each call's queries that it answered."""
    original, shares = bracketing.Bracketing.distances, []

    def distances(*args):
        found = original(*args)
        shares.append(np.isfinite(found).mean())
        return found

    forced = {"bracketing_pays": lambda m, k: wanted and m > 0, "_SHARE_WORTH_BRACKETS": 2}
    with (
        mock.patch.multiple(search, **({} if wanted is None else forced), _WIDE=search._WIDE),
        mock.patch.object(bracketing.Bracketing, "distances", distances),
    ):
        yield shares


def hard_data(name, shape, rng):
    X = rng.normal(size=shape)
    if name == "cauchy":
        return X / rng.normal(size=shape)
    if name == "clusters":  # each is one value in float32
        return X * 10.0 ** rng.integers(-3, 1, (len(X), 1)) + 1e9 * rng.integers(
            2, size=(len(X), 1)
        )
    if name == "outlier":
        X[-1] = X[300] = 1e100
        return X * 1e-30
    return (X * 3).round() if name == "ties" else X


@pytest.mark.parametrize("name", ["normal", "cauchy", "clusters", "outlier", "ties"])
@pytest.mark.parametrize(
    ("d", "metric"), [(2, "euclidean"), (4, "euclidean"), (8, "euclidean"), (3, "manhattan")]
)
def test_brackets_are_exact_on_hard_data(name, d, metric):
    X = hard_data(name, (5003, d), np.random.default_rng(d))
    tree, Q = KDTree(X[200:], metric=metric), X[:700]
    for k in (1, 33, 1000, len(X) - 200):
        with bracketed() as answered:
            found = tree.kth_distance(Q, k)
        with bracketed(False):
            assert_array_equal(found, tree.kth_distance(Q, k))
        assert_allclose(found[::50], naive.kth_distance(X[200:], Q[::50], k, metric), rtol=1e-14)
        assert answered[0] >= 0.6 * np.mean(found > 0) * (k in (33, 1000))


@pytest.mark.parametrize("n", [1, 2, 32, 33, 65, 129, 300])
def test_brackets_in_trees_of_every_height(n):
    rng = np.random.default_rng(n)
    for X in (rng.normal(size=(n, 2)), np.zeros((n, 2))):
        Q = np.vstack([X[:3], rng.normal(size=(70, 2))])
        for k in {1, (n + 1) // 2, n}:
            with bracketed() as answered:
                found = knn_density(X, Q, k, log=True)
            assert_allclose(found, naive.log_density(X, Q, k), atol=1e-12)
            assert answered[0] > 0


def test_a_ring_with_too_many_leaves_is_narrowed_or_handed_over():
    X = np.random.default_rng(0).normal(size=(4000, 2))
    with bracketed() as answered, mock.patch.object(bracketing, "_LARGEST_ROOM", 12):
        found = KDTree(X).kth_distance(X[:300], 200)
    assert 0 < answered[0] < 1
    assert_allclose(found, naive.kth_distance(X, X[:300], 200), rtol=1e-14)


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("name", ["normal", "cauchy", "ties"])
def test_weights_count_as_repeats(name, d):
    rng = np.random.default_rng(d)
    X, weights = hard_data(name, (1500, d), rng), rng.integers(4, size=1500)
    Q = np.vstack([X[:20], rng.normal(size=(100, d))])
    with bracketed() as answered:
        found = KNNDensity(90).fit(X, sample_weight=weights).score_samples(Q)
    assert answered[0] > 0.6
    assert_allclose(found, naive.log_density(X.repeat(weights, axis=0), Q, 90), atol=1e-12)


@pytest.mark.parametrize("orders", [0, 3, 30])
def test_fractional_weights_and_leaving_out(orders):
    rng = np.random.default_rng(orders)
    X, weights = rng.normal(size=(3000, 2)), 0.1 * 10 ** rng.uniform(-orders, 0, 3000)
    model, answers = KNNDensity(2).fit(X, sample_weight=weights), []
    for wanted in (True, False):
        with bracketed(wanted) as answered:
            answers.append([model.score_samples(X + 0.01), model.loo_score_samples()])
        assert len(answered) == 2 * wanted and min(answered, default=1) > 0.8
    assert_array_equal(*answers)


def test_the_default_density_of_many_rows_takes_the_route():
    X = np.random.default_rng(1).lognormal(size=(12_000, 2))
    with bracketed(None) as answered:
        found = KNNDensity().fit(X).score_samples(X)
    assert answered[0] > 0.99
    assert_allclose(found[:20], naive.log_density(X, X[:20], 110), atol=1e-12)
