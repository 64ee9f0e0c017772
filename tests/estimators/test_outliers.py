"""`OutlierDetector` flags the share of new rows that it promises."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastkde import KDE, GaussianDensity, KNNDensity, OutlierDetector

X = np.random.default_rng(0).normal(size=(400, 2))


def share_flagged(detector, n, d, seeds):
    shares = []
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        detector.fit(random.normal(size=(n, d)))
        shares.append(np.mean(detector.predict(random.normal(size=(3000, d))) == -1))
    return np.mean(shares)


@pytest.mark.parametrize("density", [None, KDE(), KNNDensity(), GaussianDensity()], ids=repr)
@pytest.mark.parametrize(("n", "d", "seeds"), [(200, 30, 8), (3000, 2, 2)])
def test_new_rows_are_flagged_at_the_promised_rate(density, n, d, seeds):
    share = share_flagged(OutlierDetector(density, contamination=0.1), n, d, seeds)
    assert abs(share - 0.1) < 3 * np.sqrt(0.09 / seeds * (1 / n + 1 / 3000))


def test_a_share_finer_than_the_rows_is_kept_too():
    detector = OutlierDetector(KDE(0.8), contamination=0.004)
    assert 0.002 < share_flagged(detector, 50, 2, 150) < 0.009  # the lowest row would give 0.02


def test_the_threshold_is_a_quantile_of_scores_that_leave_each_row_out():
    terms = stats.multivariate_normal(cov=0.25 * np.eye(2)).pdf(X[:, None] - X)
    expected = np.log((terms.sum(axis=1) - terms.diagonal()) / 399)
    detector = OutlierDetector(KDE(0.5, rtol=0), contamination=0.05)
    labels = detector.fit_predict(X)
    assert_allclose(detector.offset_, np.quantile(expected, 0.05, method="weibull"))
    assert_array_equal(np.flatnonzero(labels == -1), np.sort(np.argsort(expected)[:20]))
    assert_array_equal(detector.decision_function(X), detector.score_samples(X) - detector.offset_)


def test_weights_count_in_the_threshold():
    wide = np.random.default_rng(1).normal(size=(20_000, 1)) * 2
    weights = np.exp(-3 / 8 * wide[:, 0] ** 2) * (np.arange(20_000) % 9 > 0)
    for density in (GaussianDensity(), KDE(0.05)):
        detector = OutlierDetector(density, contamination=0.05).fit(wide, sample_weight=weights)
        assert abs(detector.offset_ - stats.norm.logpdf(1.96)) < 0.1


def test_rows_of_density_0_are_outliers_however_many_they_are():
    detector = OutlierDetector(KDE(0.1, kernel="tophat")).fit(X)
    assert np.isfinite(detector.offset_)
    assert detector.predict([[9, 9], X[0]])[0] == -1
    with pytest.raises(ValueError, match="No held-out row has a finite"):
        detector.set_params(estimator__bandwidth=1e-9).fit(X)
    assert detector.predict([[9, 9]])[0] == -1


def test_a_foreign_density_frames_and_pickles():
    frame = pd.DataFrame(X, columns=["a", "b"])
    for density in (GaussianMixture(), KDE(bounds={"b": (-9, 9)}), None):
        detector = pickle.loads(pickle.dumps(OutlierDetector(density).fit(frame)))
        assert detector.predict(pd.DataFrame({"a": [0, 0], "b": [0, 10]})).tolist() == [1, -1]
        assert detector.predict(frame[:0]).shape == (0,)
        with pytest.raises(ValueError, match="order"):
            detector.predict(frame[["b", "a"]])


@pytest.mark.parametrize("contamination", [0, 0.6, "auto", np.nan])
def test_a_bad_share_is_named(contamination):
    with pytest.raises(ValueError, match="contamination must"):
        OutlierDetector(contamination=contamination).fit(X)


_IN_SAMPLE = "predict on the training rows is not held out, as fit_predict is"
WAIVED = {
    "check_fit1d": "a 1-D array is n values of one variable",
    "check_outliers_train": _IN_SAMPLE,
    "check_outliers_fit_predict": _IN_SAMPLE,
}
RELATIVE = {"check_sample_weight_equivalence_on_dense_data": "relative weights are not copies"}


@parametrize_with_checks(
    [OutlierDetector(), OutlierDetector(KDE(1.0, weight_type="frequency"))],
    expected_failed_checks=lambda model: WAIVED | (RELATIVE if model.estimator is None else {}),
    xfail_strict=False,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
