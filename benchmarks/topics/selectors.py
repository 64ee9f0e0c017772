"""Choosing a bandwidth. Its quality is measured by `benchmarks.bandwidth_quality`."""

import numpy as np
from scipy.special import logsumexp

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer

TITLE = "Bandwidth selectors"


def chosen_by(name):
    return lambda data: fastkde.KDE(name).fit(data.X).bandwidth_matrix_


def statsmodels_cv(data):
    from statsmodels.nonparametric.kernel_density import KDEMultivariate

    return np.diag(KDEMultivariate(data.X, "c" * data.X.shape[1], bw="cv_ml").bw ** 2)


def diffusion_isj(data, bins=1024):
    from kde_diffusion import kde1d

    return np.array([[kde1d(data.X.ravel(), bins)[2] ** 2]])


def left_out_likelihood(X, H):
    whitened = X @ np.linalg.inv(np.linalg.cholesky(H)).T
    powers = -np.square(whitened[:, None] - whitened).sum(axis=2) / 2
    np.fill_diagonal(powers, -np.inf)
    return logsumexp(powers, axis=1).mean() - np.linalg.slogdet(H)[1] / 2


def likelihood_shortfall(data, H):
    """The nats a sample that another width of one column would gain."""
    stretches = [multiple**axis for multiple in (0.7, 0.9, 1.1, 1.4) for axis in np.eye(len(H))]
    best = max(left_out_likelihood(data.X, H * np.outer(s, s)) for s in stretches)
    return max(best - left_out_likelihood(data.X, H), 0.0)


def distance_from_fine_isj(data, H):
    return abs(float(np.sqrt(H / diffusion_isj(data, 1 << 14))[0, 0]) - 1)


CASES = [
    Case(
        name="selectors-likelihood-cv",
        work="Likelihood cross-validation, 1,500 × 2",
        data=lambda: Data(X=datasets.clusters(1500, 2)[0]),
        ours=chosen_by("likelihood_cv"),
        peers=[Peer("statsmodels", statsmodels_cv)],
        target=100,
        error=likelihood_shortfall,
        tolerance=1e-3,
    ),
    Case(
        name="selectors-isj",
        work="Improved Sheather-Jones, 1e6 values",
        data=lambda: Data(X=datasets.clusters(10**6, 1)[0]),
        ours=chosen_by("isj"),
        peers=[Peer("kde-diffusion", diffusion_isj)],
        target=2,
        error=distance_from_fine_isj,
        tolerance=1e-2,
    ),
]
