import contextlib
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastkde import KNNDensity, knn_density
from tests.oracles import neighbours as naive
from tests.routes import ROUTES, forced


@given(
    n=st.integers(2, 70),
    d=st.integers(1, 4),
    share=st.floats(0, 1),
    metric=st.sampled_from(list(naive.ORDERS)),
    levels=st.sampled_from([1, 2, 5, 10**6]),
)
def test_weights_and_leave_one_out_match_repeated_rows(n, d, share, metric, levels):
    rng = np.random.default_rng([n, d])
    X = rng.integers(levels, size=(n, d)) / 4
    Q = np.vstack([X, rng.random((5, d)) * levels / 4])
    weights = np.r_[1, 1, rng.choice([0, 1, 2, 9], n - 2)]
    repeated, owners = X.repeat(weights, axis=0), np.arange(n).repeat(weights)
    k = max(1, int(share**2 * (len(repeated) - 1)))
    plain = KNNDensity(k, metric=metric).fit(repeated)
    weighted = KNNDensity(k, metric=metric).fit(X, sample_weight=weights)

    expected = naive.log_density(repeated, Q, k, metric)
    assert_allclose(knn_density(repeated, Q, k, metric=metric), np.exp(expected), rtol=1e-12)
    assert_allclose(plain.score_samples(Q), expected, atol=1e-12)
    assert_allclose(weighted.score_samples(Q), expected, atol=1e-12)
    for row in np.flatnonzero(weights):
        others = np.delete(repeated, np.argmax(owners == row), axis=0)
        expected[row] = naive.log_density(others, X[[row]], k, metric).item()
    assert_allclose(weighted.loo_score_samples(), expected[:n], atol=1e-12)
    assert_allclose(plain.loo_score_samples(), expected[owners], atol=1e-12)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("k", [1, 7, 41, 300, 599])
def test_copies_of_a_query_are_counted_on_every_route(route, k):
    rng = np.random.default_rng(k)
    for d, share_at_zero in [(1, 0.1), (1, 1), (2, 0), (2, 0.6), (2, 0.995), (2, 1), (9, 0.1)]:
        X = rng.integers(-3, 4, size=(600, d)) * (rng.random((600, 1)) >= share_at_zero) * 0.5
        Q = np.vstack([X[:40], X[:9] + 0.1])
        with forced(route) if d > 1 else contextlib.nullcontext():  # a line has its own search
            model = KNNDensity(k).fit(X)
            found, left_out = model.score_samples(Q), model.loo_score_samples()
        assert_allclose(found, naive.log_density(X, Q, k), atol=1e-12)
        expected = [naive.log_density(np.delete(X, i, 0), X[[i]], k)[0] for i in range(12)]
        assert_allclose(left_out[:12], expected, atol=1e-12)


@pytest.mark.parametrize("d", [1, 2])
def test_integer_data_gives_nearly_the_true_density(d):
    X = np.random.default_rng(0).normal(scale=3, size=(200_000, d)).round()
    Q = np.repeat([[0.0], [1], [-4]], d, axis=1)
    assert_allclose(knn_density(X, Q, 10), stats.norm(scale=3).pdf(Q).prod(axis=1), rtol=0.1)
    at_samples = knn_density(X, X, 10, log=True)
    assert_allclose(at_samples[::9000], naive.log_density(X, X[::9000], 10), atol=1e-12)


def test_fractional_weights_add_up_despite_rounding():
    X = np.arange(1.0, 31)
    model = KNNDensity(1).fit(X, sample_weight=np.full(30, 0.1))
    assert model.pdf([0]) == pytest.approx(1 / (3 * 2 * 10))
    assert model.loo_score_samples()[0] == pytest.approx(-np.log(2.9 * 2 * 10))


def test_very_uneven_weights():
    weights = np.r_[np.full(999, 1e-30), 1e30]
    model = KNNDensity(5).fit(np.arange(1000), sample_weight=weights)
    assert_allclose(model.pdf([0, 999]), [5 / (1e30 * 2 * 999), 1])


@pytest.mark.parametrize("scale", [1e-300, 1e-3, 1e300])
def test_units_only_shift_the_log_density(scale):
    X = np.random.default_rng(0).integers(8, size=(200, 2)) * 1.0
    expected = KNNDensity(3).fit(X).loo_score_samples() - 2 * np.log(scale)
    assert_allclose(KNNDensity(3).fit(X * scale).loo_score_samples(), expected, rtol=1e-12)


def test_automatic_k_counts_repeats():
    assert KNNDensity().fit(np.arange(100)).n_neighbors_ == 10
    assert KNNDensity().fit(np.arange(100), sample_weight=4).n_neighbors_ == 20
    assert KNNDensity().fit(np.zeros((256, 12))).n_neighbors_ == 4


@pytest.mark.parametrize("total", [1e-200, 0.5, 1, 3, 400])
@pytest.mark.parametrize("d", [1, 2])
def test_automatic_k_suits_light_weights(total, d):
    rng = np.random.default_rng(0)
    X, uneven = rng.normal(size=(4000, d)), rng.exponential(size=4000)
    plain, even = KNNDensity().fit(X), KNNDensity().fit(X, sample_weight=total / len(X))
    assert_allclose(even.score_samples(X[:50]), plain.score_samples(X[:50]), atol=1e-9)
    assert_allclose(even.loo_score_samples(), plain.loo_score_samples(), atol=1e-9)

    model = KNNDensity().fit(X, sample_weight=uneven / uneven.sum() * total)
    Q = rng.uniform(-1, 1, (200, d))
    assert np.mean(model.pdf(Q) / stats.norm.pdf(Q).prod(axis=1)) == pytest.approx(1, abs=0.1)
    assert_array_equal(pickle.loads(pickle.dumps(model)).pdf(Q), model.pdf(Q))


@pytest.mark.parametrize("weights", [None, np.arange(50)])
def test_pickle_and_empty_queries(weights):
    X = np.random.default_rng(0).random((50, 2))
    model = KNNDensity(metric="chebyshev").fit(X, sample_weight=weights)
    expected = model.score_samples(X)
    stored = pickle.dumps(model.set_params(metric="manhattan", n_neighbors=1))
    assert b"_engine" not in stored
    assert_array_equal(pickle.loads(stored).score_samples(X), expected)
    assert model.pdf([]).shape == (0,)


@pytest.mark.parametrize(
    ("parameters", "weights", "message"),
    [
        ({"n_neighbors": 4}, None, "n_neighbors is 4, but X has only 3 samples"),
        ({"n_neighbors": 2}, [0.2, 0.3, 0.5], "adds up to only 1. Weights count as repeats"),
        ({}, [1e308] * 3, "sample_weight"),
        ({"n_neighbors": "best"}, None, "n_neighbors.*'auto'"),
        ({"metric": "cosine"}, None, "metric must be one of"),
    ],
)
def test_failed_fit_names_the_cause_and_keeps_the_model(parameters, weights, message):
    model = KNNDensity(2).fit([0, 1, 2, 4])
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit([5, 6, 7], sample_weight=weights)
    assert_allclose(model.pdf([0.5, 3]), [0.5, 0.25])


def test_leave_one_out_needs_a_spare_sample():
    with pytest.raises(ValueError, match="leaving one out keeps only 2"):
        KNNDensity(3).fit([0, 1, 2]).loo_score_samples()


@parametrize_with_checks(
    [KNNDensity()],
    expected_failed_checks=lambda _: {"check_fit1d": "a 1-D array is n values of one variable"},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
