"""`KernelDensity` against scikit-learn's in the bulk, and against plain sums in the tails."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn import neighbors
from sklearn.metrics.pairwise import haversine_distances
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastkde import KernelDensity
from tests.oracles.kernel_sum import (
    SKLEARN_KERNELS,
    assert_within_contract,
    log_density,
)

RNG = np.random.default_rng(0)
X, Q, WEIGHTS = RNG.normal(size=(200, 3)), RNG.normal(size=(20, 3)) / 2, RNG.integers(4, size=200)
METRICS = [
    *(
        (name, None)
        for name in ("euclidean", "l2", "l1", "cityblock", "chebyshev", "infinity", "p")
    ),
    *(("minkowski", {"p": p}) for p in (1, 2, np.inf)),
]


def both(samples=X, weights=None, **options):
    kinds = (KernelDensity, neighbors.KernelDensity)
    return [kind(**options).fit(samples, sample_weight=weights) for kind in kinds]


@parametrize_with_checks([KernelDensity()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", SKLEARN_KERNELS)
@pytest.mark.parametrize(("metric", "options"), METRICS)
def test_it_agrees_with_scikit_learn_and_builds_no_tree(kernel, metric, options):
    ours, theirs = both(X, WEIGHTS + 1, kernel=kernel, metric=metric, metric_params=options)
    assert_allclose(np.exp(ours.score_samples(Q)), np.exp(theirs.score_samples(Q)), 1e-9, 1e-14)
    assert "tree_" not in vars(ours)


@pytest.mark.parametrize(
    ("metric", "options"),
    [("canberra", None), ("minkowski", {"p": 3}), ("seuclidean", {"V": np.array([1.0, 2, 3])})],
)
def test_rare_metrics_go_to_scikit_learn(metric, options):
    ours, theirs = both(metric=metric, metric_params=options)
    assert_array_equal(ours.score_samples(Q), theirs.score_samples(Q))
    assert_array_equal(pickle.loads(pickle.dumps(ours)).score_samples(Q), theirs.score_samples(Q))


@pytest.mark.parametrize("bandwidth", [0.01, 1.0])
def test_haversine(bandwidth):
    places = np.random.default_rng(1).uniform([-1.57, -np.pi], [1.57, np.pi], (3000, 2))
    found = KernelDensity(metric="haversine", bandwidth=bandwidth).fit(places[30:])
    terms = -0.5 * (haversine_distances(places[:30], places[30:]) / bandwidth) ** 2
    expected = logsumexp(terms, axis=1) - np.log(2970 * 2 * np.pi * bandwidth**2)
    assert_within_contract(found.score_samples(places[:30]), expected, 0)


@pytest.mark.parametrize("rtol", [0, 1e-4, 0.5, 100])
def test_tolerances_hold_in_the_tails(rtol):
    samples = np.random.default_rng(2).standard_t(3, (20_000, 2))
    queries = 3 * samples[::4]
    logs = KernelDensity(bandwidth=0.2, rtol=rtol, atol=1e-3).fit(samples).score_samples(queries)
    rows = np.concatenate([np.arange(10), np.argsort(logs)[:10]])
    assert_within_contract(logs[rows], log_density(samples, queries[rows], 0.2), np.log1p(rtol))


def test_known_values():
    angles = np.arange(100) * 2 * np.pi / 100
    circle = KernelDensity(bandwidth=0.5).fit(10 * np.c_[np.cos(angles), np.sin(angles)])
    assert circle.score([[1, 0]]) == pytest.approx(-165.21179584, abs=1e-8)
    assert KernelDensity().fit([[-1], [0], [1]]).score([[20]]) == pytest.approx(-182.517551)
    assert np.exp(KernelDensity().fit([[5.0]]).score([[5]])) == pytest.approx(0.39894228)
    for d, expected in [(2, -0.37399), (4, -0.38000), (6, -0.11402)]:
        model = KernelDensity(kernel="cosine").fit(np.zeros((1, d)))
        assert model.score(np.zeros((1, d))) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_units_do_not_matter(scale):
    scaled = KernelDensity(bandwidth=scale).fit(X * scale).score_samples(Q * scale)
    assert_allclose(scaled + 3 * np.log(scale), log_density(X, Q, 1.0), 1e-11)


def test_a_zero_weight_deletes_its_row():
    model = KernelDensity(bandwidth=0.1).fit(X, sample_weight=WEIGHTS)
    assert_within_contract(model.score_samples(X), log_density(X, X, 0.1, weights=WEIGHTS), 0)


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_rules_ignore_the_scale(rule):
    expected = neighbors.KernelDensity(bandwidth=rule).fit(X).bandwidth_
    assert KernelDensity(bandwidth=rule).fit((1000 * X).tolist()).bandwidth_ == expected


@pytest.mark.parametrize("kernel", ["gaussian", "tophat"])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_seed_gives_scikit_learns_draws(kernel, weights):
    ours, theirs = both(X, weights, kernel=kernel, bandwidth=0.3)
    rounding = 1e-14 * (kernel == "tophat")
    for count in (1, 50, 3000):
        assert_allclose(ours.sample(count, 7), theirs.sample(count, 7), 0, rounding)
    assert "tree_" not in vars(ours)


def test_the_tree_is_built_on_first_access_and_follows_the_fit():
    assert not hasattr(KernelDensity(), "tree_")
    ours, theirs = both(algorithm="ball_tree", metric="manhattan")
    before = ours.score_samples(Q)
    ours.set_params(metric="euclidean")
    assert type(ours.tree_) is neighbors.BallTree
    assert ours.tree_ is ours.tree_
    assert_array_equal(ours.tree_.query(Q, 3), theirs.tree_.query(Q, 3))
    assert_array_equal(ours.score_samples(Q), before)
    assert len(ours.fit(Q).tree_.data) == len(Q)
    ours.tree_ = neighbors.KDTree(X[:50])
    assert_within_contract(ours.score_samples(Q), log_density(X[:50], Q, 1.0), 0)


def test_settings_changed_after_the_fit_act_as_in_scikit_learn():
    models = both()
    for model in models:
        model.score_samples(Q)
        model.set_params(kernel="exponential", bandwidth=9.0)
        model.bandwidth_ = 0.7
    assert_allclose(*(model.score_samples(Q) for model in models), 1e-10)


def test_the_callers_array_is_not_kept():
    samples = X.copy()
    model = KernelDensity().fit(samples)
    samples[:] = 0
    assert_within_contract(model.score_samples(Q), log_density(X, Q, 1.0), 0)
    assert model.score_samples(Q[:0]).shape == (0,)


def test_column_names_follow_scikit_learns_rules():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = KernelDensity().fit(frame)
    with pytest.raises(ValueError, match="same order"):
        model.score_samples(frame[list("bac")])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_array_equal(model.score_samples(X), model.score_samples(frame))
    assert not hasattr(model.fit(X), "feature_names_in_")


@pytest.mark.parametrize(
    ("options", "arguments", "cause"),
    [
        ({}, (np.full((4, 2), np.nan),), "NaN"),
        ({}, (pd.DataFrame({"a": [1, np.inf]}),), "infinity"),
        ({}, (np.ma.masked_greater(X[:, :2], 1),), "masked"),
        ({}, (X[:, 0],), "2D array"),
        ({}, (X[:, :2], None, np.zeros(200)), "zero in every row"),
        ({"bandwidth": -1}, (Q,), "bandwidth"),
        ({"metric": "haversine"}, (Q,), "2 dimensions"),
        ({"metric": "minkowski", "metric_params": {"p": -1}}, (Q,), "p must be"),
    ],
)
def test_a_failed_fit_leaves_the_model_as_it_was(options, arguments, cause):
    model = KernelDensity().fit(X)
    before = model.score_samples(Q)
    with pytest.raises(ValueError, match=cause):
        model.set_params(**options).fit(*arguments)
    assert_array_equal(model.score_samples(Q), before)


def test_a_pickle_holds_plain_arrays():
    model = KernelDensity(bandwidth="scott").fit(X, sample_weight=WEIGHTS)
    expected, tree = model.score_samples(Q), model.tree_
    stored = pickle.dumps(model)
    assert b"KDTree" not in stored
    assert b"_engine" not in stored
    twin = pickle.loads(stored)
    assert_array_equal(twin.score_samples(Q), expected)
    assert_array_equal(twin.tree_.data, tree.data)
