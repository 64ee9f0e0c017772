"""`probability`, `cdf` and `ppf`."""

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from fastkde import KDE
from fastkde._distribution.normal_products import correlation_rule, sum_normal_products
from fastkde._kernels.normal import LANES, vector_below, vector_far_below, vector_quantile
from fastkde._runtime.simd import load, store
from fastkde._runtime.slices import run
from tests.oracles.kernel_sum import KERNELS
from tests.oracles.masses import interval_mass, one_factor_box, quadrant_mass

DOMAINS = [{}, {"bounds": (0, None)}, {"bounds": (0, 1)}, {"period": 1}]
TINY = 1e-300


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("domain", DOMAINS, ids=str)
@pytest.mark.parametrize("h", [0.01, 0.35])
def test_intervals_in_tails_gaps_and_slivers(kernel, domain, h):
    X, weights = np.array([0.004, 0.2, 0.21, 0.9]), np.array([1, 1e-6, 3, 2])
    model = KDE(h, kernel=kernel, rtol=0, **domain).fit(X, sample_weight=weights)
    intervals = [(0, 1e-30), (0.1, 0.3), (0.45, 0.6), (0.21 - 1e-13, 0.21 + 1e-12), (0.9991, 1)]
    if not domain:
        intervals += [(-np.inf, -30 * h), (1 + 30 * h, np.inf), (-np.inf, np.inf)]
    if "period" in domain:
        intervals += [(0.85, 1.1), (-0.3, 0.002)]
    turns = 2 + int(h * {"gaussian": 9, "exponential": 36}.get(kernel, 0))
    expected = [
        interval_mass(X, *ends, h, kernel, weights, turns=turns, **domain) for ends in intervals
    ]
    assert_allclose([model.probability(*ends) for ends in intervals], expected, 2e-12, TINY)
    assert_allclose(model.probability(*np.transpose(intervals)), expected, 2e-12, TINY)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("domain", DOMAINS, ids=str)
def test_many_queries_agree_with_one_at_a_time(kernel, domain):
    random = np.random.default_rng(1)
    X = np.concatenate([random.beta(2, 9, 2500) / 3, random.uniform(0.7, 0.8, 400).round(3)])
    weights = 10 ** random.uniform(-4, 4, len(X)) if len(domain) else None
    model = KDE(0.012, kernel=kernel, rtol=0, **domain).fit(X, sample_weight=weights)
    x = random.uniform(*(0, 1) if domain else (-0.5, 1.3), 6000)
    below, above, bins = model.cdf(x), model.probability(x, None), model.probability(x, x + 1e-3)
    assert (np.diff(below[np.argsort(x)]) >= 0).all()
    for row in range(0, len(x), 150):
        assert_allclose(below[row], model.probability(None, x[row]), 3e-12, TINY)
        assert_allclose(above[row], model.probability(x[row], None), 3e-12, TINY)
        assert_allclose(bins[row], model.probability(x[row], x[row] + 1e-3), 3e-12, TINY)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("domain", DOMAINS, ids=str)
def test_ppf_inverts_both_tails(kernel, domain):
    model = KDE(0.02, kernel=kernel, **domain).fit([0.01, 0.3, 0.31, 0.8])
    q = np.array([1e-200, 1e-12, 0.1, 0.25, 0.5, 0.6, 0.75, 1 - 1e-9, 1 - 2.0**-53])
    x = model.ppf(q)
    slack = 4 * np.spacing(np.abs(x)) + 1e-17 * (not domain)
    before, after = np.maximum(x - slack, 0 if domain else -np.inf), x + slack
    if domain in DOMAINS[2:]:
        after = np.minimum(after, 1)
    assert (model.cdf(before) <= q * (1 + 1e-6)).all()
    assert (model.cdf(after) >= q * (1 - 1e-6)).all()
    assert (model.probability(after, None) <= (1 - q) * (1 + 1e-6)).all()
    assert (model.probability(before, None) >= (1 - q) * (1 - 1e-6)).all()


def test_ppf_of_one_normal_and_the_ends_of_supports():
    q = np.array([0, 1e-300, 1e-20, 0.3, 0.9, 1 - 1e-15, 1])
    assert_allclose(KDE(2).fit([0]).ppf(q), 2 * special.ndtri(q), 1e-12)
    assert_array_equal(KDE(1, kernel="linear").fit([0, 5]).ppf([0, 1]), [-1, 6])
    assert_array_equal(KDE(1, bounds=(0, None)).fit([3]).ppf([0, 1]), [0, np.inf])
    assert_array_equal(KDE(1, period=24).fit([3]).ppf([0, 1]), [0, 24])


@given(
    st.integers(1, 70),
    st.sampled_from(KERNELS),
    st.sampled_from([1e-300, 1.0, 1e300]),
    st.sampled_from([1e-3, 0.1, 30.0]),
    st.sampled_from(["free", "bounds", "period"]),
)
def test_units_do_not_matter(n, kernel, unit, h, kind):
    X, x = np.random.default_rng(n).random(n).round(1), np.array([0.033, 0.5001, 0.97])
    answers = []
    for scale in (1.0, unit):
        domain = {"free": {}, "bounds": {"bounds": (0, scale)}, "period": {"period": scale}}[kind]
        model = KDE(h * scale, kernel=kernel, **domain).fit(X * scale)
        quantile = model.ppf(0.1234) / scale
        answers.append([*model.cdf(x * scale), model.probability(*x[:2] * scale), quantile])
    assert_allclose(*answers, 1e-8, 1e-290)


def test_cycles():
    hours = KDE(1, period=24).fit([23.5, 0.5, 12])
    assert hours.probability(22, 2) == pytest.approx(hours.probability(-2, 2), rel=1e-14)
    assert hours.probability(5, 29) == hours.probability(None, None) == 1
    assert_allclose(hours.cdf([-np.inf, 0, 12, 24, 36, -12, np.inf]), [0, 0, 0.5, 1, 0.5, 0.5, 1])
    centred = KDE(1, period=24, bounds=(-12, 12)).fit([23.5, 0.5])
    assert_allclose([centred.cdf(0), centred.ppf(0.5)], [0.5, 0], atol=1e-13)


@pytest.mark.parametrize("domain", DOMAINS[2:], ids=str)
def test_a_very_wide_gaussian_is_uniform(domain):
    model = KDE(1e30, **domain).fit([0.1, 0.2])
    q = np.array([0, 1e-9, 0.3, 0.9, 1])
    assert_allclose([model.cdf(q), model.ppf(q), model.probability(0, q)], [q] * 3, 1e-12)


@pytest.mark.parametrize(
    "loadings",
    [[0.8, -0.7], [0.999, 0.999], [0, 0, 0], [0.9, 0.6, -0.7], [0.99, 0.995, 0.3]],
    ids=str,
)
def test_correlated_boxes(loadings):
    loadings, d = np.array(loadings), len(loadings)
    X, scales = np.random.default_rng(2).normal(size=(4, d)), np.array([0.3, 0.7, 0.5])[:d]
    H = (np.outer(loadings, loadings) + np.diag(1 - loadings**2)) * np.outer(scales, scales)
    boxes = [
        ([-1, -0.5, 0], [0.7, 2, np.inf]),
        ([3, 4, 2], [np.inf] * 3),
        ([-np.inf, 1.5, -np.inf], [-1, np.inf, np.inf]),
        ([0.1, 0.2, -1], [0.1001, 0.2001, 1]),
    ]
    for low, high in np.array(boxes)[..., :d]:
        expected = one_factor_box(X, low, high, scales, loadings)
        for rtol in (1e-6, 1e-9):
            assert_allclose(KDE(H, rtol=rtol).fit(X).probability(low, high), expected, rtol, TINY)


@pytest.mark.parametrize("correlation", [0, 1e-9, -0.3, 0.7, -0.93, 0.9999, -(1 - 1e-12)])
def test_the_vector_sum_of_two_correlated_columns_keeps_its_bound(correlation):
    rest, random = np.sqrt((1 - correlation) * (1 + correlation)), np.random.default_rng(7)
    rule, nothing = correlation_rule(correlation, rest), np.empty(0)
    for h, k in [
        (0.3, 0.3),
        (0.3, -0.3),
        (1, 1 + 3 * rest),
        (-8.9, 9.5),
        *random.normal(0, 2, (4, 2)),
    ]:
        sides, sums = np.array([[-np.inf, h, np.inf], [-np.inf, k, np.inf]]), np.empty((1, 2))
        setting = np.zeros((1, 2)), nothing, np.ones(2), np.arange(2), np.arange(3)
        run(sum_normal_products, 1, *setting, sides, rule, sums)
        assert abs(sums[0, 0] - quadrant_mass(h, k, correlation)) <= sums[0, 1] < 2e-14


def test_the_vector_normal_functions_keep_their_bounds():
    @numba.njit
    def apply(z, p):
        out = np.empty((3, len(z)))
        for i in range(0, len(z), LANES):
            store(out, i, vector_below(load(z, i, LANES)))
            store(out, len(z) + i, vector_far_below(load(z, i, LANES)))
            store(out, 2 * len(z) + i, vector_quantile(load(p, i, LANES)))
        return out

    z = np.linspace(-36.9, 12, 100 * LANES)
    p = special.ndtr(np.minimum(z, 5))
    near, far, inverse = apply(z, p)
    assert_allclose(near, special.ndtr(z), 0, 2e-15)
    assert_allclose(far, special.ndtr(z), 1e-10)
    assert_allclose(inverse, special.ndtri(p), 0, 1e-8)


@pytest.mark.parametrize("width", [1e-12, 2e-5])
def test_a_sampled_box_may_be_thin(width):
    loadings, X = np.linspace(0.2, 0.8, 5), np.random.default_rng(3).normal(size=(5, 5)) / 2
    model = KDE(np.outer(loadings, loadings) + np.diag(1 - loadings**2)).fit(X)
    low = np.array([0, -1, -1, -1, -1])
    expected = one_factor_box(X, low, np.array([1e-6, 1, 1, 1, 1]), 1, loadings) * width / 1e-6
    assert model.probability(low, [width, 1, 1, 1, 1]) == pytest.approx(expected, rel=3e-4, abs=0)


@pytest.mark.parametrize("low", [-1, 2.5, 14])
def test_boxes_on_many_correlated_columns_are_sampled(low):
    loadings, X = np.linspace(0.2, 0.8, 5), np.random.default_rng(3).normal(size=(5, 5)) / 2
    model = KDE(np.outer(loadings, loadings) + np.diag(1 - loadings**2)).fit(X)
    expected = one_factor_box(X, low, low + 3, 1, loadings)
    error = 3e-4 if low < 10 else 3e-3
    assert model.probability(low, low + 3) == pytest.approx(expected, rel=error, abs=0)


@pytest.mark.parametrize("bandwidth", [[0.3, 0.2], [[0.09, 0.05], [0.05, 0.04]], [9, 0.2]], ids=str)
def test_boxes_on_a_domain_integrate_the_density(bandwidth):
    X = np.random.default_rng(4).random((6, 2))
    model = KDE(bandwidth, bounds=[(0, 1), None], period=[None, 1], rtol=1e-10).fit(X)
    nodes, weights = np.polynomial.legendre.leggauss(40)
    points = np.stack(np.meshgrid(0.2 + 0.2 * nodes, 1 + 0.3 * nodes), axis=-1).reshape(-1, 2)
    expected = 0.06 * np.outer(weights, weights).ravel() @ model.pdf(points)
    assert model.probability([-5, 0.7], [0.4, 0.3]) == pytest.approx(expected, rel=1e-9)
    assert model.probability(0, 1) == 1


def test_hypercube_boxes_and_shapes_of_answers():
    model = KDE([2, 4], kernel="hypercube").fit([[0, 0], [10, 10]])
    assert model.probability([0, None], [0.5, 1]) == 0.5 * 0.25 * 0.75
    assert_array_equal(model.probability(None, [[0, 0], [5, 5]]), [0.125, 0.5])
    line = KDE(1).fit(pd.DataFrame({"x": [0.0]}))
    assert all(type(x) is float for x in (line.cdf(0), line.ppf(0.5), line.probability(0, 1)))
    assert line.cdf(pd.DataFrame({"x": [0, 1]})).shape == (2,)
    assert line.ppf([[0.5]]).shape == (1, 1)
    assert line.cdf([]).shape == line.ppf([]).shape == line.probability([], []).shape == (0,)


def test_named_corners_go_by_label():
    frame = pd.DataFrame({"a": [0.0, 1.0], "b": [5.0, 7.0]})
    model = KDE(1).fit(frame)
    assert model.probability(frame.min(), frame.max()) == model.probability([0, 5], [1, 7])
    assert model.probability(frame.min()[["b", "a"]], None) == model.probability([0, 5], None)


@pytest.mark.parametrize(
    ("kernel", "d", "ask", "message"),
    [
        ("gaussian", 2, lambda model: model.cdf(0), "one column"),
        ("gaussian", 2, lambda model: model.ppf(0.5), "one column"),
        ("gaussian", 2, lambda model: model.probability([0, 0, 0], 1), "each of 2 columns"),
        ("gaussian", 1, lambda model: model.probability(1, 0), "low must not be above"),
        ("gaussian", 1, lambda model: model.probability([0, 0], [1, 2, 3]), "equally many"),
        ("gaussian", 1, lambda model: model.probability(0, np.nan), "high contains NaN"),
        ("gaussian", 1, lambda model: model.cdf([np.inf, np.nan]), "NaN at row 1"),
        ("gaussian", 1, lambda model: model.ppf([0.5, 95]), "from 0 to 1, not 95"),
        ("tophat", 2, lambda model: model.probability(0, 1), "no formula"),
        (lambda u: 1.0 * (abs(u[0]) < 0.5), 1, lambda model: model.cdf(0), "built-in kernel"),
    ],
)
def test_what_cannot_be_done_says_so(kernel, d, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(KDE(1, kernel=kernel).fit(np.zeros((1, d))))


@pytest.mark.parametrize("kernel", ["tophat", "epanechnikov", "cosine", "tricube", "exponential"])
@pytest.mark.parametrize("decimals", [1, 15])
def test_dense_queries_share_a_series_across_a_kernels_pieces(kernel, decimals):
    """The ties that one decimal makes pass a kernel's edge in their hundreds."""
    random = np.random.default_rng(2)
    X, weights = random.normal(size=9000).round(decimals), 10 ** random.uniform(-6, 6, 9000)
    x = np.concatenate([random.normal(size=20_000), X.min() - 0.3 + np.geomspace(1e-3, 0.1, 500)])
    model = KDE(0.3, kernel=kernel, rtol=0).fit(X, sample_weight=weights)
    rows = np.r_[0:20_000:80, 20_000:20_500:10]
    alone = [model.probability(None, value) for value in x[rows]]
    assert_allclose(model.cdf(x)[rows], alone, 3e-12, TINY)
