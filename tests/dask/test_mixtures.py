"""Mixtures that are fitted by passes over partitions."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastkde import AutoDensity, BayesClassifier, GaussianMixtureDensity
from fastkde.dask import fit, plans, predict, score_samples


def two_clusters(n, seed=0):
    random = np.random.default_rng(seed)
    second = random.random(n) < 0.3
    return random.normal(size=(n, 2)) @ [[1, 0.5], [0, 1]] + second[:, None] * [6, 0], second


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("persist", [False, True])
def test_few_rows_give_the_fit_in_memory(covariance_type, weighted, persist):
    X = two_clusters(3000)[0] + 1e9
    weights = np.random.default_rng(1).integers(0, 3, 3000) * 1e100 if weighted else None
    estimator = GaussianMixtureDensity(2, covariance_type=covariance_type)
    chunks = ((1000, 0, 1500, 500), 2)
    model = fit(estimator, da.from_array(X, chunks), sample_weight=weights, persist=persist)
    expected = estimator.fit(X, sample_weight=weights)
    assert_allclose(model.weights_, expected.weights_, rtol=1e-4)
    assert_allclose(model.covariances_, expected.covariances_, rtol=1e-4)
    assert_array_equal(pickle.loads(pickle.dumps(model)).score_samples(X), model.score_samples(X))


def test_every_row_counts_when_only_some_are_surveyed():
    X, second = two_clusters(400_000)
    lazy = da.from_array(X[np.argsort(second)], (100_000, 2))
    model = fit(GaussianMixtureDensity(), lazy)
    assert model.n_components_ == 2
    assert_allclose(model.weights_ @ model.means_, X.mean(axis=0), atol=1e-6)  # EM keeps the mean
    assert_allclose(model.weights_[1], second.mean(), atol=2e-4)
    assert_array_equal(score_samples(model, lazy[:9]).compute(), model.score_samples(lazy[:9]))


def test_a_classifier_of_mixtures():
    X, y = two_clusters(3000)
    lazy = da.from_array(X, (700, 2))
    model = fit(BayesClassifier(GaussianMixtureDensity()), lazy, y)
    assert np.mean(predict(pickle.loads(pickle.dumps(model)), lazy).compute() == y) > 0.99


def test_a_stack_of_few_rows_is_the_one_in_memory():
    X = np.random.default_rng(0).lognormal(size=(1500, 2))
    estimator = AutoDensity(bounds=[(0, None), None])
    model = pickle.loads(pickle.dumps(fit(estimator, da.from_array(X, (400, 2)))))
    assert_array_equal(model.score_samples(X), estimator.fit(X).score_samples(X))
    with pytest.raises(ValueError, match="fitted on Dask"):
        model.loo_score_samples()


@pytest.mark.parametrize("weighted", [False, True])
def test_a_stack_is_fitted_to_every_partition(weighted, monkeypatch):
    monkeypatch.setattr(plans, "_MOST_DRAWN_VALUES", 4000)
    X = np.sort(np.random.default_rng(0).normal(size=(300_000, 1)), axis=0).round(2)
    weights = np.exp(-(X[:, 0] ** 2) / 2) * 1e-50 if weighted else None
    model = fit(AutoDensity(), da.from_array(X, (70_000, 1)), sample_weight=weights)
    truth = stats.norm(scale=0.5**0.5 if weighted else 1)
    x = np.linspace(-2, 2, 41)
    assert np.abs(model.cdf(x) - truth.cdf(x)).max() < 0.004  # the 4,000 surveyed rows give 0.01
