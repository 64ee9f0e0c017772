"""Mixtures that are fitted by passes over partitions."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastkde import BayesClassifier, GaussianMixtureDensity
from fastkde.dask import fit, predict, score_samples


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
