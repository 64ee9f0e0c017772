"""`GaussianMixtureDensity` against plain EM, and on data that makes EM collapse."""

import pickle

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import softmax
from sklearn.mixture import GaussianMixture
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastkde import GaussianDensity, GaussianMixtureDensity
from fastkde._mixtures.em import Rows
from tests.oracles import gaussian_mixture as oracle


def clusters(n, d, K, spread=3.0, seed=0):
    generator = np.random.default_rng(seed)
    means = spread * generator.normal(size=(K, d))
    roots = np.eye(d) + generator.normal(size=(K, d, d)) / (3 * d**0.5)
    labels = generator.integers(K, size=n)
    return means[labels] + np.einsum("nij,nj->ni", roots[labels], generator.normal(size=(n, d)))


def parameters(model):
    return model.weights_, model.means_, model.covariances_


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("n, d", [(301, 1), (700, 2), (20_003, 3), (2500, 9)])
def test_a_pass_is_one_step_of_plain_em(n, d, kind):
    X, weights = clusters(n, d, 3, spread=1.5), np.random.default_rng(1).random(n)
    before, after = (
        GaussianMixtureDensity(3, covariance_type=kind, max_iter=passes, tol=0).fit(
            X, None, weights
        )
        for passes in (2, 3)
    )
    assert (before.n_iter_, after.n_iter_, after.converged_) == (2, 3, False)
    expected = oracle.em_step(X, weights, *parameters(before))
    order = np.argsort(-expected[0])
    for actual, wanted in zip(parameters(after), expected, strict=True):
        assert_allclose(actual, wanted[order], rtol=1e-9, atol=1e-11)

    Q = np.r_[X[:50], 1e3 * X[:5], 1e100 * X[:5]]
    logs = oracle.log_terms(Q, *parameters(after))
    assert_allclose(after.score_samples(Q), oracle.log_density(Q, *parameters(after)), rtol=1e-11)
    assert_allclose(after.predict_proba(Q), softmax(logs, axis=0).T, atol=1e-10)
    assert_array_equal(after.predict(Q), logs.argmax(axis=0))


def test_statistics_of_parts_merge_into_those_of_the_whole():
    X = clusters(1000, 3, 2)
    components = GaussianMixtureDensity(2).fit(X)._components
    whole, first, rest = (Rows(own, None).statistics(components) for own in (X, X[:77], X[77:]))
    for merged, expected in zip(first.merged(rest), whole, strict=True):
        assert_allclose(merged, expected, atol=1e-9)


def test_one_component_is_the_gaussian():
    X = clusters(200, 4, 2).round()
    mixture, gaussian = GaussianMixtureDensity(1).fit(X), GaussianDensity().fit(X)
    assert_allclose(mixture.covariances_[0], gaussian.covariance_, rtol=1e-12)
    assert_allclose(mixture.score_samples(X), gaussian.score_samples(X), rtol=1e-12)


@pytest.mark.parametrize(
    "n, d, K", [(40, 1, 1), (2000, 1, 1), (300, 8, 1), (900, 2, 3), (3000, 5, 7)]
)
def test_auto_finds_the_number_of_components(n, d, K):
    assert GaussianMixtureDensity().fit(clusters(n, d, K, spread=6)).n_components_ == K


def test_the_likelihood_is_as_good_as_scikit_learns():
    X = clusters(6000, 3, 8)
    peer = GaussianMixture(8, random_state=0).fit(X)
    assert GaussianMixtureDensity(8).fit(X).score(X) / len(X) > peer.score(X) - 0.005


@pytest.mark.parametrize("scales, offset", [([1e-200, 1e200], 0), ([1e-3, 7], 0), ([1, 1], 1e9)])
def test_units_and_offsets_do_not_matter(scales, offset):
    X = clusters(1000, 2, 3)
    moved = X * scales + offset
    logs = GaussianMixtureDensity().fit(moved).score_samples(moved) + np.log(scales).sum()
    assert_allclose(logs, GaussianMixtureDensity().fit(X).score_samples(X), atol=1e-4)


def test_frequencies_are_copies_and_relative_weights_have_no_scale():
    X, counts = clusters(400, 2, 3), np.random.default_rng(1).integers(0, 4, 400)
    copies = GaussianMixtureDensity().fit(X.repeat(counts, axis=0))
    counted = GaussianMixtureDensity(weight_type="frequency").fit(X, sample_weight=counts)
    assert_allclose(counted.score_samples(X), copies.score_samples(X), rtol=1e-8)
    light, heavy = (
        GaussianMixtureDensity().fit(X, None, counts * unit) for unit in (1e-300, 1e300)
    )
    assert_allclose(light.score_samples(X), heavy.score_samples(X), rtol=1e-8)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_no_component_collapses_on_ties(kind):
    X = np.random.default_rng(0).integers(0, 3, (500, 2))
    model = GaussianMixtureDensity(12, covariance_type=kind).fit(X)
    variances = model.covariances_ if kind == "diag" else np.linalg.eigvalsh(model.covariances_)
    assert variances.min() > 0.9 / 12
    assert model.score_samples(X).max() < 0


def test_no_component_collapses_on_a_few_rows_or_on_collinear_columns():
    X = clusters(30, 3, 1)
    assert np.linalg.eigvalsh(GaussianMixtureDensity(8).fit(X).covariances_).min() > 1e-4
    line = X[:, :1] * [1, 2, -3]
    assert np.isfinite(GaussianMixtureDensity(2).fit(line).score_samples(X)).all()


def test_far_and_narrow_clusters_and_a_gross_outlier_keep_their_own_sizes():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(20_000, 2)) * np.repeat([[1], [1e-2]], 10_000, axis=0)
    X[10_000:, 0] += 1e6
    X[17] = 1e12
    model = GaussianMixtureDensity(3).fit(X)
    assert_allclose(model.covariances_[:2, 0, 0], [1e-4, 1], rtol=0.05)


def test_scores_never_underflow_or_overflow():
    model = GaussianMixtureDensity(2).fit(clusters(100, 2, 2) * 1e-5)
    Q = [[1e308, -1e308], [0, 1e200]]
    assert_array_equal(model.score_samples(Q), np.finfo(float).min)
    assert_allclose(model.predict_proba(Q).sum(axis=1), 1)


def test_it_answers_the_questions():
    model = GaussianMixtureDensity(2).fit(clusters(500, 1, 2))
    x, stds = np.linspace(-8, 8, 9), np.sqrt(model.covariances_.ravel())
    below = stats.norm.cdf(x[:, None], model.means_.ravel(), stds) @ model.weights_
    assert_allclose(model.cdf(x), below, rtol=1e-7)
    assert_allclose(model.cdf(model.ppf([0.01, 0.6])), [0.01, 0.6], rtol=1e-6)
    assert stats.kstest(model.sample(2000, 0).ravel(), model.cdf).pvalue > 0.01

    model = GaussianMixtureDensity(3).fit(clusters(500, 2, 3))
    axes, density = model.grid(40)
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    assert_allclose(density.ravel(), model.pdf(nodes), atol=1e-4 * density.max())
    draws = model.sample(20_000, 0)
    assert np.mean(model.pdf(draws) >= model.levels(0.9)) == pytest.approx(0.9, abs=0.01)
    inside = (draws < 0.5).all(axis=1).mean()
    assert model.probability(None, [0.5, 0.5]) == pytest.approx(inside, abs=0.015)


def test_the_same_bits_from_a_frame_a_pickle_and_one_thread():
    X = clusters(30_000, 4, 5)
    model = GaussianMixtureDensity(5).fit(X)
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        alone = GaussianMixtureDensity(5).fit(pd.DataFrame(X))
    finally:
        numba.set_num_threads(threads)
    for other in (alone, pickle.loads(pickle.dumps(model))):
        assert_array_equal(other.score_samples(X[:99]), model.score_samples(X[:99]))


@pytest.mark.parametrize(
    "options, X, message",
    [
        ({"n_components": "many"}, [1, 2], "n_components must be 'auto' or"),
        ({"n_components": 0}, [1, 2], "n_components must be an integer"),
        ({"n_components": 3}, [1, 2], r"2 sample\(s\), and 3 component"),
        ({"covariance_type": "tied"}, [1, 2], "covariance_type must be one of"),
        ({"max_iter": 0}, [1, 2], "max_iter must be"),
        ({}, [[1, 0.3], [2, 0.1 + 0.2]], "column 1 is constant"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(options, X, message):
    model = GaussianMixtureDensity().fit([1, 2, 4])
    before = model.score([3])
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X)
    assert model.score([3]) == before


@parametrize_with_checks(
    [
        GaussianMixtureDensity(),
        GaussianMixtureDensity(2, covariance_type="diag", weight_type="frequency"),
    ],
    expected_failed_checks=lambda _: {"check_fit1d": "a 1-D array is n values of one variable"},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
