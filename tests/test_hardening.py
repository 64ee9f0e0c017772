"""Every public call gives a right answer or a clear error, whatever the input.

For a long search: `NUMBA_BOUNDSCHECK=1 pytest tests/test_hardening.py --hypothesis-profile=long`.
"""

import os
import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastkde
from fastkde import KDE, BayesClassifier, GaussianDensity, KDTree, KNNClassifier, KNNDensity
from fastkde._folding.copied_samples import CopiedSamples
from fastkde._folding.products import FoldedProducts
from fastkde._selection.selectors import SELECTORS
from fastkde._sums import costs
from tests.awkward import answered, answers_at_least, assert_close_logs, assert_logs, problems
from tests.oracles import domain, gaussian, kernel_sum, neighbours, window
from tests.routes import eager_tiles, reaches, summed_by

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

kernels = st.sampled_from(["gaussian", "gaussian", *kernel_sum.KERNELS])
metrics = st.sampled_from(list(neighbours.ORDERS))
rtols = st.sampled_from([1e-6, 0, 1e-10, 1e-2, 1])
weight_types = st.sampled_from(["relative", "frequency"])
forms = st.sampled_from(["number", "axes", "matrix"])
walls = st.lists(st.sampled_from(["free", "low", "high", "both", "cycle"]), min_size=3, max_size=3)
few_columns = st.integers(1, 3)
shares = st.floats(0, 1)


def bandwidth_for(problem, form):
    """A bandwidth, and the same in the problem's unit."""
    lengths = problem.lengths(() if form == "number" else problem.d)
    with np.errstate(all="ignore"):
        if form != "matrix" or not (problem.wild or 1e-100 < problem.unit < 1e100):
            return lengths, lengths / problem.unit
        matrix = (0.5 + 0.5 * np.eye(problem.d)) * lengths * lengths[:, None]
        return matrix, matrix / problem.unit / problem.unit


def domain_for(problem, kinds, divisor=1.0):
    """Bounds that touch the samples or lie just beyond them, and periods."""
    bounds, period = [], []
    margin = float(problem.lengths(5)[4]) * 3
    for column, kind in zip(problem.X.T.tolist(), kinds, strict=False):
        low, high = min(column, default=0) / divisor, (max(column, default=0) + margin) / divisor
        ends = {"low": (low, None), "high": (None, high), "both": (low, high)}
        bounds.append(ends.get(kind))
        period.append(margin / divisor if kind == "cycle" else None)
    return {"bounds": bounds, "period": period}


def count_from(share, n):
    return 1 + int(share * max(n - 1, 0))


@answers_at_least(0.5)
@given(problems(), kernels, forms, rtols, weight_types, st.sampled_from(["auto", "direct", "tree"]))
def test_kernel_sums(problem, kernel, form, rtol, weight_type, algorithm):
    X, Q, weights, unit = problem[:4]
    bandwidth, plain = bandwidth_for(problem, form)
    model = KDE(bandwidth, kernel=kernel, rtol=rtol, weight_type=weight_type, algorithm=algorithm)
    with answered(must=problem.judged):
        with summed_by(algorithm, kernel):
            found = model.fit(X, sample_weight=weights).score_samples(Q)
            assert_logs(model.score_samples(X), len(X))
        assert_logs(found, len(Q))
        assert (model.pdf(Q) >= 0).all() and not np.isnan(model.score(Q))
        assert not np.isnan(model.bandwidth_matrix_).any()
        assert np.array_equal(pickle.loads(pickle.dumps(model)).score_samples(Q), found)
        left_out = model.loo_score_samples() if len(X) > 1 else np.zeros(1)
        assert_logs(left_out, len(X))
    if problem.judged:
        expected = kernel_sum.log_density(X / unit, Q[:6] / unit, plain, kernel, weights)
        assert_close_logs(found[:6], expected - problem.log_unit_volume, rtol)
    if problem.judged and len(X) > 1:
        arguments = (X / unit, [0, -1], plain, kernel, weights, weight_type == "frequency")
        expected = kernel_sum.log_density_left_out(*arguments)
        assert_close_logs(left_out[[0, -1]], expected - problem.log_unit_volume, rtol)


# Each tolerance compiles loops of its own, so these are ones that other tests use.
@answers_at_least(0.6)
@eager_tiles()
@given(problems(few_columns), forms, st.sampled_from([1e-6, 0, 1e-9, 1e-2]))
def test_the_gauss_transform(problem, form, rtol):
    X, Q, weights = problem[:3]
    bandwidth, _ = bandwidth_for(problem, form)
    with answered(must=problem.judged):
        fast, plain = (
            KDE(bandwidth, rtol=tolerance, algorithm=name).fit(X, sample_weight=weights)
            for name, tolerance in [("transform", rtol), ("direct", 0)]
        )
        assert_close_logs(fast.score_samples(Q), plain.score_samples(Q), rtol)
        if len(X) > 1:
            assert_close_logs(fast.loo_score_samples(), plain.loo_score_samples(), rtol)


@answers_at_least(0.4)
@given(problems(few_columns), kernels, forms, rtols, weight_types, walls)
def test_bounds_and_periods(problem, kernel, form, rtol, weight_type, kinds):
    X, Q, weights, unit = problem[:4]
    bandwidth, plain = bandwidth_for(problem, form)
    options = {"kernel": kernel, "rtol": rtol, "weight_type": weight_type}
    with answered():
        model = KDE(bandwidth, **options, **domain_for(problem, kinds))
        found = model.fit(X, sample_weight=weights).score_samples(X)
        assert_logs(found, len(X))
        assert_logs(model.score_samples(Q), len(Q))
        if problem.judged and np.abs(X).max() < 1e4 * unit and kernel != "exponential":
            limits = domain_for(problem, kinds, unit)
            cycles = [length or np.inf for length in limits["period"]]
            wrapped = np.where(np.isinf(cycles), X / unit, np.fmod(X / unit, cycles))
            terms = domain.folded_log_terms(wrapped, wrapped[0], plain, kernel, *limits.values(), 7)
            expected = kernel_sum.log_mean(terms, np.ones(len(X)) if weights is None else weights)
            if weights is None or weights[0] > 1e-6 * weights.max():  # or far images could count
                assert_close_logs(found[0], expected - problem.log_unit_volume, rtol)
        assert_logs(model.loo_score_samples(), len(X))


@answers_at_least(0.4)
@reaches(FoldedProducts, "log_density", times=10)
@reaches(CopiedSamples, "log_density", times=10)
@given(problems(few_columns), forms, rtols, walls)
def test_every_route_on_a_domain_agrees(problem, form, rtol, kinds):
    X, Q, weights = problem[:3]
    options = {"bandwidth": bandwidth_for(problem, form)[0], **domain_for(problem, kinds)}
    with answered():
        expected = KDE(rtol=0, algorithm="direct", **options).fit(X, None, weights).score_samples(Q)
        for small, copies in [(True, False), (False, True)]:
            forced = {
                "is_small": mock.Mock(return_value=small),
                "copying_samples_pays": mock.Mock(return_value=copies),
            }
            with mock.patch.multiple(costs, **forced):
                found = KDE(rtol=rtol, **options).fit(X, None, weights).score_samples(Q)
            assert_logs(found, len(Q))
            if problem.judged and np.abs(X).max() < 1e4 * problem.unit:
                assert_close_logs(found, expected, rtol)


@answers_at_least(0.35)
@given(problems(few_columns), kernels, forms, st.none() | walls, st.integers(1, 9))
def test_questions(problem, kernel, form, kinds, size):
    X, Q, weights = problem[:3]
    limits = {} if kinds is None else domain_for(problem, kinds)
    model = KDE(bandwidth_for(problem, form)[0], kernel=kernel, **limits)
    with answered():
        model.fit(X, sample_weight=weights)
    if not hasattr(model, "n_features_in_"):
        return
    must = problem.judged and kinds is None
    with answered(must=must):
        drawn = model.sample(len(Q), random_state=0)
        assert drawn.shape == Q.shape and not np.isnan(drawn).any()
    with answered(must=must):
        axes, density = model.grid(size)
        assert density.shape == (size,) * problem.d and (density >= 0).all()
        assert np.isfinite(axes).all()
    with answered(must=must and (problem.d == 1 or kernel == "gaussian")):
        split = X[0, :1].tolist() + [None] * (problem.d - 1)
        halves = model.probability([None] * problem.d, split), model.probability(split, None)
        assert min(halves) >= 0 and max(halves) <= 1
        if must:
            assert sum(halves) == pytest.approx(1, abs=1e-5)
        assert 0 <= model.probability(X.min(axis=0), X.max(axis=0)) <= 1
    if problem.d == 1:
        with answered(must=must):
            masses = model.cdf(np.sort(Q[:, 0]))
            assert ((masses >= 0) & (masses <= 1)).all()
            points = model.ppf([0, 1e-300, 0.3, 0.5, 1 - 1e-16, 1])
            assert (points[1:] >= points[:-1]).all()
    if size == 9 and len(X) < 20 and (kinds is None or problem.d == 1):  # it draws 1e5 points
        with answered(must=must):
            levels = model.levels([1, 0.9, 0.5, 0])
            assert (levels[1:] >= levels[:-1]).all()


@answers_at_least(0.25)
@given(problems(), st.sampled_from(list(SELECTORS)), kernels, weight_types, st.none() | walls)
def test_selectors(problem, name, kernel, weight_type, kinds):
    X, Q, weights = problem[:3]
    limits = domain_for(problem, kinds) if kinds and problem.d <= 2 else {}
    model = KDE(name, kernel=kernel, weight_type=weight_type, **limits)
    with answered():
        assert_logs(model.fit(X, sample_weight=weights).score_samples(Q), len(Q))
        assert not np.isnan(model.bandwidth_matrix_).any()
    if name == "auto":
        with answered():
            assert (fastkde.kde(X, kernel=kernel, weights=weights) >= 0).all()


@answers_at_least(0.7)
@given(problems(), metrics, shares)
def test_searches_and_windows(problem, metric, share):
    X, Q, _, unit = problem[:4]
    k, sides = count_from(share, len(X)), problem.lengths(problem.d)
    with answered(must=len(X) > 0):
        tree = KDTree(X, metric=metric)
        distances, rows = tree.query(Q, k)
        assert (distances[:, 1:] >= distances[:, :-1]).all() and (distances >= 0).all()
        assert all(len(set(found)) == k for found in rows.tolist())
        assert np.array_equal(tree.kth_distance(Q, k), distances[:, -1])
        counts = tree.query_radius(Q, distances[:, -1], count_only=True)
        assert (counts >= k).all()
        assert list(map(len, tree.query_radius(Q, distances[:, -1]))) == counts.tolist()
        assert (fastkde.knn_density(X, Q, k) >= 0).all()
        counts = fastkde.window_count(X, Q, sides)
    if problem.judged:
        expected = neighbours.nearest(X / unit, Q / unit, k, metric)[0]
        np.testing.assert_allclose(distances / unit, expected, rtol=1e-13)
        inside = window.membership(X / unit, Q / unit, sides / unit)
        assert np.array_equal(counts, inside.sum(axis=1))


@answers_at_least(0.5)
@given(problems(), metrics, st.none() | shares)
def test_neighbour_densities(problem, metric, share):
    X, Q, weights, unit = problem[:4]
    k = "auto" if share is None else count_from(share, len(X))
    with answered(must=problem.judged and weights is None):
        model = KNNDensity(k, metric=metric).fit(X, sample_weight=weights)
        found = model.score_samples(Q)
        assert_logs(found, len(Q))
        if problem.judged and weights is None and k != "auto" and np.ptp(X, 0).any():
            expected = neighbours.log_density(X / unit, Q[:6] / unit, k, metric)
            assert_close_logs(found[:6], expected - problem.log_unit_volume)
    with answered():
        model = KNNDensity(k, metric=metric).fit(X, sample_weight=weights)
        assert_logs(model.loo_score_samples(), len(X))


@answers_at_least(0.5)
@given(
    problems(),
    st.sampled_from(["full", "diag", "spherical"]),
    st.integers(0, 1),
    st.sampled_from([0, 0, 1e-300, 0.1, 1]),
    shares,
)
def test_gaussians(problem, covariance_type, ddof, shrinkage, share):
    X, Q, weights, unit = problem[:4]
    model = GaussianDensity(covariance_type=covariance_type, ddof=ddof, shrinkage=shrinkage)
    cut = count_from(share, len(X))
    with answered():
        model.fit(X[:cut], sample_weight=None if weights is None else weights[:cut])
        model.partial_fit(X[cut:], sample_weight=None if weights is None else weights[cut:])
        assert np.isfinite(model.mean_).all() and not np.isnan(model.covariance_).any()
        found = model.score_samples(Q)
        assert_logs(found, len(Q))
        assert (model.mahalanobis(Q) >= 0).all() and not np.isnan(model.sample(9, 0)).any()
        plain = (covariance_type, shrinkage, weights is None) == ("diag", 0, True)
        if problem.judged and plain:
            X, Q = (X - X[0]) / unit, (Q - X[0]) / unit
            expected = gaussian.log_density(Q, X.mean(axis=0), np.diag(X.var(axis=0, ddof=ddof)))
            assert_close_logs(found, expected - problem.log_unit_volume)


@answers_at_least(0.5)
@given(problems(), st.integers(0, 7), st.integers(1, 4), metrics, shares, st.booleans())
def test_classifiers(problem, choice, n_classes, metric, share, given_priors):
    X, Q, weights = problem[:3]
    y, k = np.arange(len(X)) % n_classes, count_from(share / 4, len(X))
    priors = np.arange(1, n_classes + 1) / sum(range(n_classes + 1)) if given_priors else None
    densities = [None, KDE(problem.lengths()), KDE(problem.lengths(), kernel="hypercube")]
    densities += [KNNDensity(k, metric=metric), GaussianDensity(), GaussianDensity(shrinkage=0.1)]
    models = [BayesClassifier(density, priors=priors) for density in densities]
    for votes in ("uniform", "distance"):
        models.append(KNNClassifier(k, weights=votes, metric=metric, priors=priors))
    with answered():
        model = models[choice].fit(X, y, sample_weight=weights)
        posteriors = model.predict_proba(Q)
        assert (posteriors >= 0).all()
        np.testing.assert_allclose(posteriors.sum(axis=1), 1)
        chosen = posteriors[np.arange(len(Q)), model.classes_.searchsorted(model.predict(Q))]
        np.testing.assert_allclose(chosen, posteriors.max(axis=1))
    with answered():
        low, high = fastkde.bayes_error_bounds(X, y)
        assert 0 <= low <= high <= 1


@answers_at_least(0.3)
@given(problems(), st.sampled_from(["scott", "silverman", 0.3, 1e-200, 1e200]))
def test_the_scipy_drop_in(problem, rule):
    X, Q, weights = problem[:3]
    with answered():
        model = fastkde.gaussian_kde(X.T, rule, weights)
        assert_logs(model.logpdf(Q.T), len(Q))
        assert (model(X.T) >= 0).all() and model.integrate_kde(model) >= 0
        assert not np.isnan(model.resample(5, seed=0)).any()
        assert model.integrate_gaussian(X[0], np.eye(problem.d)) >= 0
        if problem.d <= 2:
            assert 0 <= model.integrate_box(X.min(axis=0), X.max(axis=0)) <= 1 + 1e-12


@answers_at_least(0.6)
@given(
    problems(),
    st.sampled_from(kernel_sum.SKLEARN_KERNELS),
    st.sampled_from([*neighbours.ORDERS, "haversine"]),
    st.sampled_from([0, 1e-3]),
)
def test_the_scikit_learn_drop_in(problem, kernel, metric, rtol):
    X, Q, weights, unit = problem[:4]
    if not (len(X) and len(Q)):  # scikit-learn words those errors
        return
    h, metric = (
        float(problem.lengths()),
        "l2" if (metric, problem.d != 2) == ("haversine", True) else metric,
    )
    model = fastkde.KernelDensity(bandwidth=h, kernel=kernel, metric=metric, rtol=rtol)
    with answered(must=problem.judged and metric != "haversine"):
        found = model.fit(X, sample_weight=weights).score_samples(Q)
        assert_logs(found, len(Q))
        if kernel in ("gaussian", "tophat"):
            assert not np.isnan(model.sample(len(Q), 0)).any()
    if problem.judged and metric in ("euclidean", "l2"):
        expected = kernel_sum.log_density(X / unit, Q[:6] / unit, h / unit, kernel, weights)
        assert_close_logs(found[:6], expected - problem.log_unit_volume, rtol)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize(
    ("values", "spans_too_much"),
    [
        ([-1e154, 1e-320, 2e-320, 2e-320, 2e-320, 3e-320], True),
        ([-1e160, 1e160, *[-1, 0, 0, 1] * 5] * 2, False),
        ([-1e160, -1e-160, 0, 1e-160, 1e160] * 4 + [0, -1e160, 1e160], True),
    ],
)
def test_a_tiny_core_among_huge_values(values, spans_too_much, d):
    X = np.column_stack([values, np.arange(len(values))])[:, :d]
    if spans_too_much:
        with pytest.raises(ValueError, match="too small for column 0"):
            KDE().fit(X)
    else:
        assert_logs(KDE().fit(X).score_samples(X), len(X))


def test_lengths_labelled_in_another_order_go_by_label():
    X = pd.DataFrame({"a": [0.0, 1, 3], "b": [0.0, 50, 10]})
    swapped = X[["b", "a"]]
    np.testing.assert_allclose(KDE(swapped.std()).fit(X).bandwidth_matrix_, np.diag(X.var()))
    np.testing.assert_allclose(KDE(swapped.cov()).fit(X).bandwidth_matrix_, X.cov())
    counts = fastkde.window_count(X, X, 3 * swapped.std())
    np.testing.assert_array_equal(counts, fastkde.window_count(X, X, 3 * X.std().to_numpy()))


def test_resampling_keeps_columns_of_very_different_scales():
    mixing = np.array([[1, 0.6, 0.3], [0, 1, 0.6], [0, 0, 1]])
    scales = np.array([1e-12, 1.0, 1e12])
    model = fastkde.gaussian_kde(
        (np.random.default_rng(0).normal(size=(50, 3)) @ mixing * scales).T
    )
    expected = np.sqrt(model.dataset.var(axis=1) + model.covariance.diagonal())
    np.testing.assert_allclose(model.resample(20_000, seed=0).std(axis=1), expected, rtol=0.03)


PAST_THE_END = """
import numba, numpy as np
from fastkde._runtime.simd import load
from fastkde._runtime.simd import store

@numba.njit
def move(values, source, target):
    store(values, target, load(values, source, 8))

move(np.zeros(9), 0, 1)
for offsets in [(2, 0), (0, 2), (-1, 0), (0, -1)]:
    try:
        move(np.zeros(9), *offsets)
    except IndexError:
        continue
    raise SystemExit(f"{offsets} went unchecked")
"""


def test_vector_loads_and_stores_can_be_bounds_checked():
    environment = {**os.environ, "NUMBA_BOUNDSCHECK": "1"}
    subprocess.run([sys.executable, "-c", PAST_THE_END], env=environment, check=True)
