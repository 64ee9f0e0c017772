"""A row does not shape the bandwidth that gives its leave-one-out score."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastkde import KDE
from fastkde._selection import rules
from tests.oracles import kernel_sum as oracle
from tests.routes import watched


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.parametrize(
    ("name", "weight_type", "repeats"),
    [
        ("scott", None, 80),
        ("silverman", "relative", 80),
        ("scott", "frequency", 80),
        ("auto", None, 30),
        ("likelihood_cv", None, 12),
        ("least_squares_cv", None, 12),
    ],
)
def test_a_threshold_flags_its_share_of_new_rows(name, weight_type, repeats):
    flagged = []
    for seed in range(repeats):
        random = np.random.default_rng(seed)
        weights = random.uniform(0.2, 1, 200) if weight_type else None
        model = KDE(name, weight_type=weight_type or "relative")
        model.fit(random.normal(size=(200, 30)), sample_weight=weights)
        threshold = np.quantile(model.loo_score_samples(), 0.05)
        flagged.append(np.mean(model.score_samples(random.normal(size=(1000, 30))) < threshold))
    noise = 0.02 / np.sqrt(repeats)  # a standard error of the mean
    assert 0.035 < np.mean(flagged) < 0.06 + noise


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight_type": "frequency"},
        {"kernel": "epanechnikov"},
        {"kernel": "hypercube"},
        {"bounds": [(-4, None), None, None], "period": [None, 9, None]},
    ],
)
def test_with_a_fold_for_each_row_it_is_a_refit_without_that_row(options):
    X, weights = normal(6, 3), np.array([0.5, 1, 1, 1.5, 2, 0.7])
    model = KDE("scott", **options).fit(X, sample_weight=weights)
    expected = []
    for row in range(len(X)):
        left = weights.copy()
        left[row] = max(left[row] - 1, 0) if "weight_type" in options else 0
        H = KDE("scott", **options).fit(X, sample_weight=left).bandwidth_matrix_
        H *= (np.linalg.det(model.bandwidth_matrix_) / np.linalg.det(H)) ** (1 / 3)
        expected += [*KDE(H, **options).fit(X, sample_weight=left).score_samples(X[[row]])]
    assert_allclose(model.loo_score_samples(), expected, atol=1e-5)


@pytest.mark.parametrize("frequencies", [False, True])
def test_a_row_meets_the_others_of_its_fold(frequencies, monkeypatch):
    X, weights = normal(40, 5), 10 ** np.random.default_rng(0).uniform(-1, 0.5, 40)
    model = KDE("scott", weight_type="frequency" if frequencies else "relative")
    H = model.fit(X, sample_weight=weights).bandwidth_matrix_
    fitted = model._estimate.bandwidth
    monkeypatch.setattr(rules, "covariance_of", lambda _: fitted)
    with watched(rules, "covariance_of") as folds:
        found = model.loo_score_samples()
    assert 1 < len(folds) < 20
    expected = oracle.log_density_left_out(X, range(40), H, "gaussian", weights, frequencies)
    oracle.assert_within_contract(found, expected, 1e-6)


@pytest.mark.parametrize(
    ("bandwidth", "n", "d"), [(np.eye(30) + 0.1, 50, 30), ("scott", 2500, 30), ("scott", 5, 1)]
)
def test_numbers_many_rows_and_one_column_keep_the_fitted_bandwidth(bandwidth, n, d):
    model = KDE(bandwidth).fit(X := normal(n, d))
    with watched(rules, "covariance_of") as refits:
        found = model.loo_score_samples()
    assert not refits
    expected = oracle.log_density_left_out(X, range(5), model.bandwidth_matrix_)
    oracle.assert_within_contract(found[:5], expected, 1e-6)


@pytest.mark.parametrize("name", ["scott", "auto"])
def test_rows_that_the_selector_cannot_do_without(name):
    rare = np.column_stack([normal(60, 5), np.arange(60) == 7])
    for X in (rare, normal(4, 3)):
        assert np.isfinite(KDE(name).fit(X).loo_score_samples()).all()


def test_scores_follow_their_rows_and_outlast_set_params_and_pickling():
    X = normal(80, 8)
    model = KDE("scott").fit(X)
    expected = model.loo_score_samples()
    assert_allclose(KDE("scott").fit(X[::-1]).loo_score_samples()[::-1], expected, atol=1e-5)
    model.set_params(bandwidth=1.0)
    assert_array_equal(pickle.loads(pickle.dumps(model)).loo_score_samples(), expected)
