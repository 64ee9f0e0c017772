"""Densities with bounds and periods."""

import pickle
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate

from fastkde import KDE
from tests.oracles.domain import folded_log_terms
from tests.oracles.kernel_sum import (
    KERNELS,
    assert_within_contract,
    log_density,
    log_density_left_out,
    log_mean,
)
from tests.routes import eager_tiles, summed_by

TILTED = np.array([[1.0, 0.8], [0.8, 1.5]])
# Bounds and periods, for samples in the unit cube.
DOMAINS = {
    "half-line": ([(0, None)], [None]),
    "interval": ([(0, 1)], [None]),
    "circle": ([None], [1]),
    "quadrant": ([(0, None), (None, 1)], [None, None]),
    "square": ([(0, 1), (0, 1)], [None, None]),
    "cylinder": ([None, None], [1, None]),
    "tube": ([None, (0, 1)], [1, None]),
}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", DOMAINS)
@pytest.mark.parametrize("h", [0.004, 0.11, 1.3])
def test_density_and_left_out_match_the_sum_over_images(kernel, name, h):
    bounds, period = DOMAINS[name]
    d, random = len(bounds), np.random.default_rng(0)
    if kernel == "exponential" and d == 2:
        h = min(h, 0.25)
    X, Q = random.beta(0.3, 0.6, (9, d)), random.uniform(-0.2, 1.2, (8, d))
    Q[0], Q[1] = 0.0, 1.0
    weights = 10 ** random.uniform(-3, 3, len(X))
    turns = 2 + int(h * {"gaussian": 12, "exponential": 50}.get(kernel, 2))
    for bandwidth in [h] + [TILTED * h * h] * (d - 1):
        setting = (bandwidth, kernel, bounds, period)
        terms = [folded_log_terms(X, q, *setting, turns) for q in np.vstack([X, Q])]
        expected = np.array([log_mean(row, weights) for row in terms])
        for rtol, weight_type in [(0.0, "relative"), (0.0, "frequency"), (1e-6, "relative")]:
            model = KDE(bandwidth, kernel=kernel, rtol=rtol, weight_type=weight_type)
            model.set_params(bounds=bounds, period=period).fit(X, sample_weight=weights)
            assert_within_contract(model.score_samples(X), expected[: len(X)], rtol)
            assert_within_contract(model.score_samples(Q), expected[len(X) :], rtol)
            removed = np.diag(weights if weight_type == "relative" else np.minimum(weights, 1))
            others = [log_mean(terms[i], weights - removed[i]) for i in range(len(X))]
            assert_within_contract(model.loo_score_samples(), np.array(others), rtol)


@pytest.mark.parametrize(
    ("kernel", "n", "h"),
    [("gaussian", 30_000, 0.03), ("gaussian", 900, 1e-3), ("linear", 900, 0.01)],
)
def test_many_samples_near_the_walls(kernel, n, h):
    random = np.random.default_rng(1)
    X = np.column_stack([random.exponential(h, n) % 1, random.beta(0.4, 0.4, n)])
    setting = (TILTED * h * h, kernel, [(0, 1), None], [None, 1])
    model = KDE(setting[0], kernel=kernel, bounds=setting[2], period=setting[3]).fit(X)
    rows = np.arange(0, n, n // (8 if n > 1000 else 60))
    terms = [folded_log_terms(X, X[row], *setting, 1) for row in rows]
    everyone = [log_mean(row, np.ones(n)) for row in terms]
    others = [log_mean(t, 1.0 * (np.arange(n) != row)) for t, row in zip(terms, rows, strict=True)]
    assert_within_contract(model.score_samples(X)[rows], np.array(everyone), 1e-6)
    assert_within_contract(model.loo_score_samples()[rows], np.array(others), 1e-6)


@pytest.mark.parametrize(("d", "h"), [(4, 0.01), (5, 0.3), (12, 0.02), (150, 1.0)])
def test_an_upright_gaussian_folds_in_many_dimensions(d, h):
    random = np.random.default_rng(d)
    X, Q = random.beta(0.3, 0.3, (35, d)), random.random((2, d))
    weights, scales = 10 ** random.uniform(-2, 2, len(X)), h * random.uniform(0.5, 2, d)
    kinds = [((0, 1), None), (None, 1), ((0, None), None), (None, None), ((0, 1), None)] * d
    bounds, period = zip(*kinds[:d], strict=True)
    model = KDE(scales, bounds=bounds, period=period, rtol=0).fit(X, sample_weight=weights)

    def terms(q):
        axes = zip(X.T[..., None], q[:, None], scales, bounds, period, strict=True)
        return sum(folded_log_terms(x, y, s, "gaussian", [b], [p], 20) for x, y, s, b, p in axes)

    expected = [log_mean(terms(q), weights) for q in Q]
    assert_within_contract(model.score_samples(Q), np.array(expected), 0)
    others = [log_mean(terms(X[i]), weights * (np.arange(len(X)) != i)) for i in (0, 34)]
    assert_within_contract(model.loo_score_samples()[[0, 34]], np.array(others), 0)


@pytest.mark.parametrize("name", DOMAINS)
@pytest.mark.parametrize(("h", "rtol"), [(0.002, 0.0), (0.03, 1e-6), (0.3, 1e-6)])
def test_many_queries_meet_copies_of_the_samples(name, h, rtol):
    (bounds, period), random = DOMAINS[name], np.random.default_rng(2)
    X = random.beta(0.5, 9, (5000, len(bounds)))  # far from the upper wall, where copies fall short
    Q, weights = random.random((1000, len(bounds))), 10 ** random.uniform(-9, 3, len(X))
    Q[:10] = 1 - Q[:10] * h
    found = KDE(h, rtol=rtol, bounds=bounds, period=period).fit(X, None, weights).score_samples(Q)
    terms = (folded_log_terms(X, q, h, "gaussian", bounds, period, 3) for q in Q[:24])
    assert_within_contract(found[:24], np.array([log_mean(t, weights) for t in terms]), rtol)


@pytest.mark.parametrize("n", [5, 3000])
@pytest.mark.parametrize("high", [1e20, 1.7e308, np.finfo(float).max])
def test_a_vast_upper_bound_acts_as_none(n, high):
    X = np.random.default_rng(0).exponential(size=n)
    expected = KDE(0.3, bounds=(0, None), rtol=0).fit(X).score_samples(X + 0.1)
    assert_within_contract(KDE(0.3, bounds=(0, high)).fit(X).score_samples(X + 0.1), expected, 1e-6)


@pytest.mark.parametrize("d", [2, 6])
def test_a_query_beyond_the_range_of_squares(d):
    model = KDE(1, bounds=[(0, None)] + [(0, 1)] * (d - 1)).fit(np.full((3, d), 0.5))
    assert_allclose(model.score_samples([[1e153] + [0.5] * (d - 1)]), -0.5e306, rtol=1e-12)


@pytest.mark.parametrize("algorithm", ["tree", "transform"])
def test_images_summed_to_a_floor(algorithm):
    random, n = np.random.default_rng(5), 3000
    X, weights = random.beta(0.7, 3, (n, 3)), 10 ** random.uniform(-3, 3, n)
    Q = random.uniform(0, 1, (500, 3)) ** 3
    H = 0.04**2 * (0.5 + 0.5 * np.eye(3))
    options = {"bounds": [(0, 1), (0, None), None], "period": [None, None, 1]}
    exact = KDE(H, rtol=0, algorithm="direct", **options).fit(X, sample_weight=weights)
    model = KDE(H, algorithm=algorithm, **options).fit(X, sample_weight=weights)
    with summed_by(algorithm), eager_tiles() if algorithm == "transform" else nullcontext():
        found = model.score_samples(Q)
    assert_within_contract(found, exact.score_samples(Q), 1e-6)
    assert_within_contract(model.loo_score_samples(), exact.loo_score_samples(), 1e-6)


def test_a_far_query_meets_a_tilted_kernel_many_turns_away():
    X, Q = np.array([[0.3, 0.0], [0.6, 0.2]]), np.array([[0.5, 50.0], [0.1, -300.0]])
    setting = (TILTED * 0.01, "gaussian", [None, None], [1, None])
    expected = [log_mean(folded_log_terms(X, q, *setting, 400), np.ones(2)) for q in Q]
    found = KDE(setting[0], period=[1, None], rtol=0).fit(X).score_samples(Q)
    assert_within_contract(found, np.array(expected), 0)


def test_boundary_and_period_cases():
    model = KDE(bounds=(0, 1)).fit(np.linspace(0, 1, 1000))
    x = np.linspace(0, 1, 2001)
    assert model.pdf([0]) == pytest.approx(1, rel=0.01)
    assert integrate.trapezoid(model.pdf(x), x) == pytest.approx(1, abs=1e-6)
    assert_array_equal(model.pdf([-1e-300, 1.1]), 0)
    assert_allclose(KDE(5, period=360).fit([359]).pdf([1, 721, -359]), 0.073654, atol=5e-7)


def test_a_selector_sees_a_cluster_across_the_seam_as_one():
    x = np.random.default_rng(2).normal(0, 5, 200)
    wrapped, free = KDE("scott", period=360).fit(x % 360), KDE("scott").fit(x)
    assert_allclose(wrapped.bandwidth_matrix_, free.bandwidth_matrix_)


def lopsided(u):
    return 2 * u[0] * (0 < u[0] < 1)


def test_a_lopsided_function_keeps_its_mass():
    x = (np.arange(4000) + 0.5) / 4000
    for domain in ({"bounds": (0, 1)}, {"period": 1}):
        assert KDE(2.5, kernel=lopsided, **domain).fit([0.25]).pdf(x).mean() == pytest.approx(1)


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "epanechnikov", "hypercube"])
@pytest.mark.parametrize("name", ["half-line", "circle", "quadrant", "tube"])
@pytest.mark.parametrize("h", [0.03, 0.4])
def test_grids(kernel, name, h):
    bounds, period = DOMAINS[name]
    d = len(bounds)
    X = np.random.default_rng(3).beta(0.5, 0.5, (30, d))
    bandwidth = h if d == 1 else TILTED * h * h / (16 if kernel == "exponential" else 1)
    model = KDE(bandwidth, kernel=kernel, bounds=bounds, period=period).fit(X)
    for limits in (None, [(-0.31, 1.4)] * d, [(0.45, 0.5)] * d):
        axes, density = model.grid(24, limits=limits)
        expected = model.pdf(np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, d))
        assert_allclose(density.ravel(), expected, 0, 1.02e-4 * expected.max())
        assert limits or axes[0][0] == 0


@pytest.mark.parametrize("unit", [1e-300, 1e300])
@pytest.mark.parametrize("h", [1e-3, 0.2, 1e5])
def test_units_and_offsets_do_not_matter(unit, h):
    X, Q = np.array([[0, 0.5], [0.25, 0.125], [1, 0.875]]), np.array([[0, 0], [0.75, 0.5]])

    def answers(unit, shift):
        model = KDE(h * unit, bounds=[(shift, shift + unit), None], period=[None, unit])
        model.fit(X * unit + shift)
        logs = [*model.score_samples(Q * unit + shift), *model.loo_score_samples()]
        return np.array(logs) + 2 * np.log(unit)

    assert_allclose(answers(unit, 0), answers(1, 0), 1e-11, 2e-6)
    assert_allclose(answers(1, 1e9), answers(1, 0), 1e-11, 2e-6)


@pytest.mark.parametrize("weight_type", ["relative", "frequency"])
def test_left_out_has_a_value_for_rows_without_weight(weight_type):
    X, weights = np.array([0, 1, 50, 3, -4.0]), np.array([2, 0, 1, 0.5, 0])
    model = KDE(1, weight_type=weight_type, rtol=0).fit(X, sample_weight=weights)
    frequencies = weight_type == "frequency"
    expected = log_density_left_out(X, range(5), 1.0, weights=weights, frequencies=frequencies)
    assert_within_contract(model.loo_score_samples(), expected, 0)
    assert_within_contract(expected[[1, 4]], log_density(X, X[[1, 4]], 1.0, weights=weights), 0)
    model.set_params(bounds=(0, None)).fit(X, sample_weight=weights)
    assert model.loo_score_samples()[4] == -np.inf


def test_a_pickle_holds_plain_values_and_gives_the_same_answers():
    model = KDE(0.3, bounds=(0, None)).fit([0.1, 1, 2, 3], sample_weight=[1, 0, 2, 1])

    def answers(model):
        return [*model.loo_score_samples(), model.cdf(1), model.levels(0.5), *model.pdf([0])]

    before, stored = answers(model), pickle.dumps(model)
    assert b"_engine" not in stored
    assert answers(pickle.loads(stored)) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": [(0, 9), (0, 2)]}, r"X is 3.0 at row 2, column 1, outside the bounds"),
        ({"bounds": (0, 9)}, "for each of the 2 column"),
        ({"bounds": [(0, 9), (9, 0)]}, "low < high"),
        ({"bounds": [(0, np.nan), None]}, "numbers or None"),
        ({"bounds": [(0, "9"), None]}, "text"),
        ({"period": 24}, "for each of the 2 column"),
        ({"period": {1: 24, 2: 24}}, "names the column 2"),
        ({"period": [0, None]}, "positive"),
        ({"period": [24, None], "bounds": [(0, 9), None]}, "one period apart"),
    ],
    ids=str,
)
def test_bad_domains_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        KDE(1, **options).fit([[0, 0], [1, 1], [2, 3]], sample_weight=[0, 1, 1])


@pytest.mark.parametrize(("h", "d"), [(1e9, 1), (300, 2), (1, 40)])
def test_too_many_images_are_refused(h, d):
    with pytest.raises(ValueError, match="images"):
        KDE(h, kernel="exponential", period=[1] * d).fit(np.zeros((1, d))).pdf(np.zeros((1, d)))
