"""The maximum-likelihood Gaussian."""

import numpy as np

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer, error_over_peak

TITLE = "Gaussian fit"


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


CASES = [
    fit_case("3d", "Fit 1e7 × 3", lambda: datasets.normal(10**7, 3), 8),
    fit_case("32d", "Fit 1e6 × 32", lambda: datasets.normal(10**6, 32), 3),
    fit_case("diamonds", "Fit the diamonds, 54,000 × 7", datasets.diamonds, 2),
]
