"""The maximum-likelihood Gaussian."""

import numpy as np

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer, absolute_error, error_over_peak, spot_check
from tests.oracles import gaussian as oracle

TITLE = "Gaussian density"


def covariance_error(data, covariance):
    """Against two passes in extended precision, over the first three columns."""
    centred = data.X[:, :3].astype(np.longdouble)
    centred -= centred.mean(axis=0)
    return error_over_peak(covariance[:3, :3], np.einsum("ij,ik", centred, centred) / len(centred))


def fit_case(name, work, make_samples, target):
    return Case(
        name=f"gaussian-fit-{name}",
        work=work,
        data=lambda: Data(X=make_samples()),
        ours=lambda data: fastkde.GaussianDensity().fit(data.X).covariance_,
        peers=[Peer("numpy.cov", lambda data: np.cov(data.X, rowvar=False, ddof=0))],
        target=target,
        error=covariance_error,
        tolerance=1e-12,
    )


def score_with_scipy(data):
    from scipy.stats import multivariate_normal

    mean, covariance = data.X.mean(axis=0), np.cov(data.X, rowvar=False, ddof=0)
    return multivariate_normal(mean, covariance).logpdf(data.Q)


def plain_log_density(data):
    covariance = np.atleast_2d(np.cov(data.X, rowvar=False, ddof=0))
    return oracle.log_density(data.Q, data.X.mean(axis=0), covariance)


CASES = [
    fit_case("3d", "Fit 1e7 × 3", lambda: datasets.normal(10**7, 3), 8),
    fit_case("32d", "Fit 1e6 × 32", lambda: datasets.normal(10**6, 32), 3),
    fit_case("diamonds", "Fit the diamonds, 54,000 × 7", datasets.diamonds, 2),
    Case(
        name="gaussian-score",
        work="Fit and score 1e6 × 8",
        data=lambda: Data(X=datasets.normal(10**6, 8), Q=datasets.normal(10**6, 8, seed=1)),
        ours=lambda data: fastkde.GaussianDensity().fit(data.X).score_samples(data.Q),
        peers=[Peer("SciPy", score_with_scipy)],
        target=2,
        error=spot_check(plain_log_density, absolute_error),
        tolerance=1e-10,
    ),
]
