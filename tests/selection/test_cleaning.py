"""The rows that selection sees, and the warps that are proposed from them."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from fastkde._geometry.domain import Domain
from fastkde._selection.chains import independent_lag
from fastkde._selection.cleaning import clean
from fastkde._selection.near_copies import first_copies
from fastkde._selection.rounding import find_rounding
from fastkde._selection.samples import read_weighted
from fastkde._selection.warps import propose_warp


def cleaned(X, weights=None, *, frequencies=False, most=8192, domain=None):
    samples = read_weighted(X, weights, "weights", frequencies=frequencies)[0]
    return clean(samples._replace(domain=domain), most)


def chain(rng, n, d, memory):
    noise = rng.normal(size=(n + 1000, d)) * np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], noise, axis=0)[1000:]


@pytest.mark.parametrize("d", [1, 2, 40])
def test_a_chain_is_thinned_and_ordered_rows_are_not(d):
    rng = np.random.default_rng(d)
    assert 10 <= independent_lag(chain(rng, 20_000, d, 0.99)) <= 500
    X = rng.normal(size=(3000, d))
    groups = X + 5 * rng.normal(size=(10, d)).repeat(300, axis=0)
    in_space = X[np.lexsort((X[:, -1], np.floor(4 * X[:, 0])))]
    for rows in (X, X[np.argsort(X[:, 0])], groups, in_space):
        assert independent_lag(rows) == 1


def test_steps_and_heaps():
    rng = np.random.default_rng(0)
    assert find_rounding(rng.normal(size=500)).step == 0
    assert find_rounding(rng.normal(size=500).round(1)).step == pytest.approx(0.1)
    rain = find_rounding(np.where(rng.random(500) < 0.6, 0, rng.gamma(3, size=500)))
    assert (rain.step, rain.heaps.tolist()) == (0, [0])
    midpoints = find_rounding(np.repeat([5.0, 15, 25, 35, 45, 70, 125], 40))
    assert midpoints.steps_at(np.array([15.0, 70, 125, 7])).tolist() == [10, 25, 55, 10]


@pytest.mark.parametrize("d", [1, 3])
def test_copies_and_near_copies_are_grouped(d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, d))
    assert (first_copies(X) == np.arange(400)).all()
    for copy in (X, X.astype(np.float32)):
        assert (first_copies(np.vstack([X, copy])) == np.tile(np.arange(400), 2)).all()


def test_the_size_counts_independent_observations():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 2))
    assert cleaned(X).size == 5000
    assert not cleaned(X).misleading
    assert cleaned(X, most=500).size == pytest.approx(5000)
    assert cleaned(rng.permutation(X.repeat(20, axis=0))).size == pytest.approx(5000, rel=0.1)
    weights = rng.exponential(size=5000)
    assert cleaned(X, weights, most=1000).size == pytest.approx(2500, rel=0.05)
    assert cleaned(chain(rng, 5000, 2, 0.99)).size < 250


def test_rounded_rows_are_spread_within_the_domain():
    x = np.random.default_rng(0).poisson(2, size=(1000, 1)).astype(float)
    rows = cleaned(x, domain=Domain(*np.array([[0], [np.inf], [np.inf]])))
    assert len(np.unique(rows.points)) == 1000
    assert rows.points.min() > 0
    assert np.abs(rows.points - x[rows.rows]).max() <= 0.5


@pytest.mark.parametrize("most", [200, 8192])
def test_frequencies_count_as_repeated_rows(most):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(300, 2)).round(1), rng.integers(1, 5, 300)
    weighted = cleaned(X, counts, frequencies=True, most=most)
    repeated = cleaned(X.repeat(counts, axis=0), most=most)
    np.testing.assert_array_equal(weighted.points, repeated.points)
    assert weighted.size == pytest.approx(repeated.size)


def test_a_warp_makes_skewed_and_heavy_columns_nearly_normal():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(2000, 4))
    X = np.column_stack([z[:, 0], np.exp(z[:, 1]), -np.exp(2 * z[:, 2]), np.sinh(2 * z[:, 3])])
    warp = propose_warp(cleaned(X), None)
    assert warp.axes == [1, 2, 3]
    assert np.abs(stats.skew(warp(X))).max() < 0.35
    assert np.abs(stats.kurtosis(warp(X))).max() < 0.6
    assert warp.log_slope(np.median(X, axis=0)[None]) == pytest.approx(0, abs=0.02)
    moved = propose_warp(cleaned(X * 1e-30 + 3e-30), None)
    np.testing.assert_allclose(moved.log_slope(X * 1e-30 + 3e-30), warp.log_slope(X), atol=1e-6)
    assert propose_warp(cleaned(X), None, [0, 2]).axes == [2]


def test_weights_bounds_and_periods_decide_the_warp():
    rng = np.random.default_rng(0)
    x = rng.uniform(-5, 5, size=(2000, 1))
    assert propose_warp(cleaned(x), None) is not None
    assert propose_warp(cleaned(x, stats.norm.pdf(x[:, 0])), None) is None
    for period in (np.inf, 10):
        domain = Domain(*np.array([[-5], [5], [period]]))
        assert propose_warp(cleaned(x, domain=domain), domain) is None
