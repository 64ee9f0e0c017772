"""The maximum-likelihood Gaussian, and mixtures of Gaussians."""

import numpy as np

import fastkde
from benchmarks import datasets
from benchmarks.case import (
    Case,
    Data,
    Peer,
    absolute_error,
    error_over_peak,
    last_release,
    spot_check,
)
from tests.oracles import gaussian as oracle
from tests.oracles import gaussian_mixture

TITLE = "Gaussians and their mixtures"
NOTE = """\
Both sides make 20 passes of EM with 16 full covariances, and scikit-learn starts by k-means++, its
fastest good start. A mixture's error is how far its log-likelihood falls below the true mixture's,
in nats a row."""
COMPONENTS, PASSES = 16, 20


def covariance_error(data, covariance):
    """Against two passes in extended precision, over the first two columns."""
    centred = data.X[:, :2].astype(np.longdouble)
    centred -= centred.mean(axis=0)
    return error_over_peak(covariance[:2, :2], np.einsum("ij,ik", centred, centred) / len(centred))


def fit_case(work, n, d, target=None):
    return Case(
        name=f"gaussian-fit-{d}d",
        work=f"Fitting a Gaussian to {work}",
        data=lambda: Data(datasets.normal(n, d)),
        ours=lambda data: fastkde.GaussianDensity().fit(data.X).covariance_,
        peers=[
            Peer("numpy.cov", lambda data: np.cov(data.X, rowvar=False, ddof=0)),
            last_release(),
        ],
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


def mixture_case(n, d, target):
    settings = {"n_components": COMPONENTS, "max_iter": PASSES, "tol": 0, "random_state": 0}

    def with_sklearn(data):
        from sklearn.mixture import GaussianMixture

        return GaussianMixture(init_params="k-means++", **settings).fit(data.X)

    def shortfall(data, model):
        if model.n_iter_ != PASSES:
            return np.inf
        rows, found = data.X[:5000], (model.weights_, model.means_, model.covariances_)
        logs = gaussian_mixture.log_density(rows, *found)
        return max(np.mean(datasets.clusters_log_density(rows, COMPONENTS) - logs), 0)

    return Case(
        name=f"mixture-{d}d",
        work=f"Fitting a mixture to {n:,} points in {d}-D",
        data=lambda: Data(datasets.clusters(n, d, COMPONENTS)[0]),
        ours=lambda data: fastkde.GaussianMixtureDensity(**settings).fit(data.X),
        peers=[Peer("scikit-learn", with_sklearn)],
        error=shortfall,
        tolerance=0.5,  # a local optimum is no fault, and the page shows how good it is
        target=target,
    )


CASES = [
    fit_case("1e7 × 3", 10**7, 3, 8),
    fit_case("1e6 × 32", 10**6, 32, 3),
    fit_case("20,000 × 1,000", 20_000, 1000),
    Case(
        name="gaussian-score",
        work="Fitting and scoring a Gaussian, 1e6 × 8",
        data=datasets.normals(10**6, 10**6, 8),
        ours=lambda data: fastkde.GaussianDensity().fit(data.X).score_samples(data.Q),
        peers=[Peer("SciPy", score_with_scipy)],
        error=spot_check(plain_log_density, absolute_error),
        tolerance=1e-10,
    ),
    mixture_case(200_000, 3, 25),
    mixture_case(100_000, 10, 10),
    mixture_case(50_000, 32, 3),
]
