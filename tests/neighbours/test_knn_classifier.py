import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastkde import KNNClassifier, bayes_error_bounds
from fastkde._neighbours import search, votes
from tests.oracles import neighbours as naive
from tests.routes import watched


@given(
    n=st.integers(3, 70),
    d=st.integers(1, 4),
    share=st.floats(0, 1),
    metric=st.sampled_from(list(naive.ORDERS)),
    levels=st.sampled_from([2, 5, 10**6]),
    by_distance=st.booleans(),
    priors=st.sampled_from([None, (0.7, 0.2, 0.1)]),
)
def test_votes_match_repeated_rows(n, d, share, metric, levels, by_distance, priors):
    rng = np.random.default_rng([n, d])
    X, Q = rng.integers(levels, size=(n, d)) * 1.0, rng.integers(2 * levels, size=(20, d)) / 2
    y = np.r_[0, 1, 2, rng.integers(3, size=n - 3)]
    repeats = np.r_[1, 1, 1, rng.choice([0, 1, 2, 9], n - 3)]
    repeated = X.repeat(repeats, axis=0), y.repeat(repeats)
    k = max(1, int(share**2 * repeats.sum()))
    posteriors, winners = naive.vote(*repeated, Q, k, metric, by_distance, priors)
    weights = "distance" if by_distance else "uniform"
    for arguments in [repeated, (X, y, repeats)]:
        model = KNNClassifier(k, weights=weights, metric=metric, priors=priors).fit(*arguments)
        assert_allclose(model.predict_proba(Q), posteriors, atol=1e-12)
        assert_allclose(np.exp(model.predict_log_proba(Q)), posteriors, atol=1e-12)
        assert_array_equal(model.predict(Q), winners)
        assert_array_equal(model.predict_proba(Q).argmax(axis=1), winners)


@pytest.mark.parametrize("labels", [["a", "b"], ["b", "a"], [7, 3], [False, True]])
@pytest.mark.parametrize("priors", [None, [0.5, 0.5]])
def test_tied_vote_goes_to_the_nearest_sample(labels, priors):
    model = KNNClassifier(2, priors=priors).fit([0, 10], labels)
    assert model.predict([1, 9]).tolist() == labels


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_agrees_with_scikit_learn_across_batches(weights, monkeypatch):
    monkeypatch.setattr(search, "_VALUES_PER_BATCH", 1000)
    rng = np.random.default_rng(0)
    X, y, Q = rng.normal(size=(2000, 3)), rng.integers(2, size=2000), rng.normal(size=(500, 3))
    ours = KNNClassifier(7, weights=weights).fit(X, y)
    theirs = KNeighborsClassifier(7, weights=weights).fit(X, y)
    with watched(search.NeighbourSearch, "_find") as batches:
        assert_allclose(ours.predict_proba(Q), theirs.predict_proba(Q), atol=1e-12)
    assert len(batches) > 1
    assert_array_equal(ours.predict(Q), theirs.predict(Q))


def test_where_no_vote_counts_the_posterior_is_the_prior():
    model = KNNClassifier(1, priors={"a": 0, "b": 0.25, "c": 0.75}).fit([0, 1, 2], list("abc"))
    assert_allclose(model.predict_proba([0, 1]), [[0, 0.25, 0.75], [0, 1, 0]])


@pytest.mark.parametrize("scale", [1e-310, 1e300])
def test_distance_weights_hold_at_any_scale(scale):
    model = KNNClassifier(2, weights="distance").fit(np.array([0, 4]) * scale, [0, 1])
    assert_allclose(model.predict_proba([scale, 0]), [[0.75, 0.25], [1, 0]])


def test_pickle_empty_queries_and_failed_fit():
    X, y = np.arange(6.0), np.array([0, 0, 0, 1, 1, 1])
    model = KNNClassifier(3, weights="distance", priors=[0.9, 0.1]).fit(X, y, X)
    expected = model.predict_proba([2.5, 3.2])
    X[:], y[:] = 0, 0
    with pytest.raises(ValueError, match="n_neighbors is 3, but X has only 2 samples"):
        model.fit([0, 1], [0, 1])
    with pytest.raises(ValueError, match="weights must be one of"):
        model.set_params(weights="inverse").fit(X, y)
    stored = pickle.dumps(model)
    assert b"_engine" not in stored
    assert_array_equal(pickle.loads(stored).predict_proba([2.5, 3.2]), expected)
    assert model.predict([]).shape == (0,)
    assert model.predict_proba([]).shape == (0, 2)


def test_works_in_scikit_learn_tools():
    X, y = load_wine(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), KNNClassifier())
    tuned = GridSearchCV(pipeline, {"knnclassifier__n_neighbors": [1, 9]}, n_jobs=2).fit(X, y)
    assert tuned.best_score_ > 0.9
    assert CalibratedClassifierCV(pipeline).fit(X, y).score(X, y) > 0.9


@parametrize_with_checks(
    [KNNClassifier()],
    expected_failed_checks=lambda _: {"check_fit1d": "a 1-D array is n values of one variable"},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("separation", [0.5, 2, 4])
@pytest.mark.parametrize("decimals", [1, 15])
def test_bounds_enclose_the_bayes_error_of_two_gaussians(separation, decimals):
    y = np.arange(40_000) // 20_000
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + np.outer(y, [separation, 0])
    low, high = bayes_error_bounds(X.round(decimals), y)
    assert low < stats.norm.cdf(-separation / 2) < high
    assert high == pytest.approx(2 * low * (1 - low))


def test_bounds_invert_the_leave_one_out_error():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    X = rng.normal(size=(300, 2)) + y[:, None]
    low, high = bayes_error_bounds(X, y.astype(str), metric="manhattan")
    assert high == pytest.approx(np.mean(y[naive.nearest(X, X, 2, "manhattan")[1][:, 1]] != y))
    assert low * (2 - 1.5 * low) == pytest.approx(high)


@pytest.mark.parametrize("merges_copies", [False, True])
@pytest.mark.parametrize("d", [1, 3])
def test_the_error_is_averaged_over_copies_of_the_nearest_point(merges_copies, d, monkeypatch):
    monkeypatch.setattr(votes, "has_many_copies", lambda *_, **__: merges_copies)
    rng = np.random.default_rng(d)
    X = rng.normal(size=(150, d))[rng.integers(150, size=200)]
    y = (X[:, 0] + rng.normal(0, 0.5, 200)).round().clip(-1, 1)
    errors = []
    for row, point in enumerate(X):
        others, labels = np.delete(X, row, axis=0), np.delete(y, row)
        distances = np.linalg.norm(others - point, axis=1)
        errors.append(np.mean(labels[distances == distances.min()] != y[row]))
    with watched(votes, "distinct_rows") as merges:
        assert bayes_error_bounds(X, y)[1] == pytest.approx(np.mean(errors), rel=1e-12)
    assert bool(merges) == merges_copies


def test_bounds_in_degenerate_cases():
    assert bayes_error_bounds([0, 1, 2, 3], [0, 1, 0, 1]) == (0.5, 0.5)
    assert bayes_error_bounds([0, 1, 5, 6], [0, 0, 1, 1]) == (0, 0)
    assert bayes_error_bounds([0, 1], [0, 0]) == (0, 0)
    for y in [[1] + [0] * 9, [0] * 9 + [1]]:
        assert bayes_error_bounds([3] * 10, y)[1] == pytest.approx(0.2)
    with pytest.raises(ValueError, match="at least 2"):
        bayes_error_bounds([0], [0])
