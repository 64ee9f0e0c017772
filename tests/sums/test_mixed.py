"""The rounding margins of the sums that use dot products, and their awkward inputs."""

import numba
import numpy as np
import pytest

from fastkde import KDE
from fastkde._runtime import elementary, slices
from fastkde._runtime.simd import load, splat, store
from fastkde._sums.mixed import tree
from fastkde._sums.mixed.panels import STRIP, exponent_error, pack_panels
from fastkde._sums.mixed.product import MixedProductMethod, ProductMethod
from fastkde._sums.mixed.tree import MixedTreeMethod
from tests.oracles import kernel_sum as oracle
from tests.routes import planned_as, reaches

METHODS = [MixedTreeMethod, MixedProductMethod, ProductMethod]


@pytest.mark.parametrize(
    ("add_power", "bias", "error"),
    [
        (elementary.add_single_exp2, 0.0, elementary.SINGLE_EXP2_ERROR),
        (elementary.add_coarse_exp2, 0.0, elementary.COARSE_EXP2_ERROR),
        (elementary.add_crude_exp2, elementary.CRUDE_BIAS, elementary.CRUDE_EXP2_ERROR),
    ],
)
def test_float32_powers_of_two_are_within_their_stated_error(add_power, bias, error):
    @numba.njit
    def powers(x, out):
        for i in range(0, len(x), 8):
            store(out, i, add_power(load(x, i, 8) + bias, splat(np.float32(0), 8)))

    x = np.append(np.linspace(-1, 1, 1 << 21), np.linspace(-100, 120, 1 << 16)).astype(np.float32)
    powers(x, out := np.empty_like(x))
    assert 0.8 * error < np.abs(out / np.exp2(x.astype(float)) - 1).max() < error
    powers(np.float32([-101, -1e30, -np.inf, np.nan] * 2), out)
    np.testing.assert_allclose(out[:8], 2.0**-100, rtol=error)


@pytest.mark.parametrize("d", [4, 50, 784])
def test_the_margin_covers_a_float32_dot_product(d):
    """Offsets of one sign make every partial sum as large as it can be."""
    random = np.random.default_rng(d)
    X, weights = 3 + random.random((STRIP, d)), 10 ** random.uniform(-15, 15, STRIP)
    panels = pack_panels(X, weights, np.arange(STRIP), np.zeros((1, d)), STRIP, 1.0, np.float32)
    for query in random.choice([-1, 1, 15], (20, 1)) * (3 + random.random((20, d))):
        t, powers = (query * panels.scale).astype(np.float32), panels.strips[0, 0].copy()
        for axis in range(d):
            powers += t[axis] * panels.strips[0, 1 + axis]
        squared = (t * t).cumsum()[-1]
        powers += panels.tops[0] - squared / np.float32(2)
        right = np.log2(weights) - ((X - query) ** 2).sum(axis=1) / (2 * np.log(2))
        margin = exponent_error.py_func(panels, 0, squared, panels.tops[0])
        assert np.abs(powers - right).max() < margin


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n", "m"), [(2, 1), (31, 7), (129, 33), (1100, 300)])
@pytest.mark.parametrize("h", [1e-5, 0.05, 3, 1e30])
def test_any_size_and_bandwidth(method, n, m, h):
    random = np.random.default_rng(n)
    X, Q = random.normal(size=(n, 13)), random.normal(size=(m, 13))
    for weights, rtol in [(None, 1e-2), (10 ** random.uniform(-140, 140, n), 1e-6)]:
        with planned_as(method):
            model = KDE(h, rtol=rtol).fit(X, sample_weight=weights)
            found, left_out = model.score_samples(Q), model.loo_score_samples()
        oracle.assert_within_contract(found, oracle.log_density(X, Q, h, weights=weights), rtol)
        right = oracle.log_density_left_out(X, range(n)[-20:], h, weights=weights)
        oracle.assert_within_contract(left_out[-20:], right, rtol)


@pytest.mark.parametrize("rtol", [0.1, 1e-2, 1e-4, 1e-6])
def test_errors_of_one_sign_stay_within_the_budget(rtol):
    """A far cluster's terms are all alike, so the errors of their crude powers do not cancel."""
    X = 1e-6 * np.random.default_rng(0).normal(size=(8192, 4))
    X[128:, 0] += 8
    Q = np.outer(np.linspace(-1, 9, 400), [1, 0, 0, 0])
    with planned_as(MixedTreeMethod):
        found = KDE(1.0, rtol=rtol).fit(X).score_samples(Q)
    oracle.assert_within_contract(found, oracle.log_density(X, Q, 1.0), rtol)


def test_the_tree_takes_its_queries_in_slices(monkeypatch):
    monkeypatch.setattr(slices, "VALUES_PER_SLICE", 1000)
    X = np.random.default_rng(0).normal(size=(300, 5))
    X[::100] *= 1e5  # these are handed over
    with planned_as(MixedTreeMethod), reaches(tree, "start_sums", times=3):
        found = KDE(0.5).fit(X).loo_score_samples()
    oracle.assert_within_contract(found, oracle.log_density_left_out(X, range(300), 0.5), 1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_values_beyond_float32(method):
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 12))
    X[:4] *= [[1e20], [1e40], [1e150], [1e307]]
    Q = np.concatenate([X[:40], X[4:8] * [[1e3], [1e19], [1e39], [1e150]]])
    with planned_as(method):
        found = KDE(1.0).fit(X).score_samples(Q)
    with np.errstate(over="ignore"):
        oracle.assert_within_contract(found, oracle.log_density(X, Q, 1.0), 1e-6)


@pytest.mark.parametrize("method", [MixedProductMethod, ProductMethod])
@pytest.mark.parametrize("h", [0.1, 1, 14])
def test_hundreds_of_columns(method, h):
    random = np.random.default_rng(0)
    X, Q = np.split(random.normal(size=(420, 784)) + random.choice([0, 1e9], (420, 1)), [400])
    right = oracle.log_density(X, Q, h)
    for rtol in (1e-2, 1e-6, 0):
        with planned_as(method):
            oracle.assert_within_contract(KDE(h, rtol=rtol).fit(X).score_samples(Q), right, rtol)


@pytest.mark.parametrize(
    ("method", "n", "d", "h"),
    [
        (MixedTreeMethod, 20_000, 6, 0.3),
        (MixedProductMethod, 3000, 200, 0.7),
        (ProductMethod, 3000, 200, 7),
    ],
)
def test_the_planner_picks_it_and_threads_change_no_bit(method, n, d, h):
    X, Q = np.split(np.random.default_rng(0).normal(size=(n + n // 4, d)), [n])
    model, before = KDE(h).fit(X), numba.get_num_threads()
    with reaches(method, "evaluate", times=2):
        found = model.score_samples(Q)
        numba.set_num_threads(1)
        try:
            np.testing.assert_array_equal(model.score_samples(Q), found)
        finally:
            numba.set_num_threads(before)
    oracle.assert_within_contract(found[:40], oracle.log_density(X, Q[:40], h), 1e-6)
