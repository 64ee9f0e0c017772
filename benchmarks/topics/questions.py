"""Probabilities, draws, conditionals and densities on a domain."""

from dataclasses import replace

import numpy as np
from scipy import signal, special, stats

import fastkde
from benchmarks import datasets
from benchmarks.case import (
    Case,
    Data,
    Peer,
    absolute_error,
    last_release,
    relative_error,
    spot_check,
    tail_check,
)
from benchmarks.topics import corner
from benchmarks.topics.sum_peers import FINUFFT, interpolated, read_between
from tests.oracles.kernel_sum import log_density

TITLE = "Questions of a fitted density"
NOTE = """\
The bandwidth is 0.05 unless the row states it, and corner plots choose their own. The binned
cumulative sum is a few lines of NumPy, with 32 bins to a bandwidth."""
H = 0.05
_BINS_IN_A_BANDWIDTH = 32

# Each kernel's cdf, and how many bandwidths it reaches.
KERNEL_CDFS = {
    "gaussian": (special.ndtr, 8),
    "epanechnikov": (lambda u: 0.5 + (v := np.clip(u, -1, 1)) * (0.75 - 0.25 * v * v), 1),
    "cosine": (lambda u: 0.5 + 0.5 * np.sin(np.pi / 2 * np.clip(u, -1, 1)), 1),
}


def ours(data, **options):
    return fastkde.KDE(H, **options).fit(data.X)


def scipy_kde(data):
    return stats.gaussian_kde(data.X.T, H / data.X.std(ddof=1))


def naive_cdf(data, kernel="gaussian"):
    return np.array([KERNEL_CDFS[kernel][0]((x - data.X) / H).mean() for x in data.Q.ravel()])


def binned_cdf(data, kernel):
    """Count the samples in fine bins, convolve with the kernel's mass in each, and add up."""
    (cdf, reach), step, x = KERNEL_CDFS[kernel], H / _BINS_IN_A_BANDWIDTH, data.X[:, 0]
    low, half = x.min(), reach * _BINS_IN_A_BANDWIDTH + 1
    counts = np.bincount(((x - low) / step).astype(np.intp))
    masses = np.diff(cdf((np.arange(-half, half + 2) - 0.5) / _BINS_IN_A_BANDWIDTH))
    below = np.cumsum(signal.convolve(counts / len(x), masses))  # at each bin's upper edge
    return read_between(below, (data.Q[:, 0] - low) / step + (half - 1))


def cdf_case(kernel):
    return Case(
        name=f"cdf-{kernel}",
        work=f"`cdf`, {kernel.title()} kernel, 1e6 normal values",
        data=datasets.normals(10**6, 10**6, 1),
        ours=lambda data: ours(data, kernel=kernel).cdf(data.Q),
        peers=[Peer("binned cumulative sum", lambda d: binned_cdf(d, kernel)), last_release()],
        error=spot_check(lambda data: naive_cdf(data, kernel), absolute_error, count=10),
        tolerance=1e-12,
    )


def interval_error(data, mass):
    return relative_error(mass, np.diff(naive_cdf(Data(data.X, np.array([-1, 0.5]))))[0])


def box_case(d, n):
    low, high = np.full(d, -1.0), np.full(d, 0.5)

    def error(data, mass):
        """Against Gauss-Legendre cubature of the density."""
        nodes, weights = np.polynomial.legendre.leggauss(20)
        points = np.stack(np.meshgrid(*[0.75 * nodes - 0.25] * d)).reshape(d, -1)
        products = np.prod(np.meshgrid(*[0.75 * weights] * d), axis=0).ravel()
        return relative_error(mass, products @ stats.gaussian_kde(data.X.T)(points))

    return Case(
        name=f"probability-box-{d}d",
        work=f"Probability of a box, {n:,} correlated points in {d}-D, Scott's matrix",
        data=lambda: Data(datasets.clusters(n, d, count=1)[0], high[None]),
        ours=lambda data: fastkde.KDE("scott").fit(data.X).probability(low, high),
        peers=[Peer("SciPy", lambda data: stats.gaussian_kde(data.X.T).integrate_box(low, high))],
        error=error,
        tolerance=1e-6,
    )


def draw_with_numpy(data):
    generator = np.random.default_rng(0)
    points = generator.normal(0, H, (10**6, data.X.shape[1]))
    points += data.X.take(generator.integers(len(data.X), size=len(points)), axis=0)
    return points


def variance_error(data, points):
    return relative_error(points.var(axis=0), data.X.var(axis=0) + H**2)


def reflecting(peer):
    """It gets mirrored copies of the samples that are within 6 bandwidths of the bound."""

    def call(data):
        X = np.concatenate([data.X, -data.X[data.X[:, 0] < 6 * H]])
        return peer.call(Data(X, data.Q, extra=H)) + np.log(len(X) / len(data.X))

    return replace(peer, call=call)


def naive_reflected(data):
    return np.logaddexp(*(log_density(data.X, sign * data.Q, H) for sign in (1, -1)))


def conditional_case(h=0.3):
    def fit(data):
        from statsmodels.nonparametric.kernel_density import KDEMultivariateConditional

        return KDEMultivariateConditional(data.X[:, :1], data.X[:, 1:], "c", "cc", bw=[h] * 3)

    def expected(data):
        return log_density(data.X, data.Q, h) - log_density(data.X[:, 1:], data.Q[:, 1:], h)

    def call(model, data):
        return np.log(np.atleast_1d(model.pdf(data.Q[:, :1], data.Q[:, 1:])))

    return Case(
        name="conditional",
        work=f"Conditional log-densities, 20,000 points in 3-D at themselves, h = {h}",
        data=datasets.at_themselves(lambda: datasets.clusters(20_000, 3)[0]),
        ours=lambda data: fastkde.KDE(h).fit(data.X).conditional_score_samples(data.Q, [1, 2]),
        peers=[Peer("statsmodels", call, fit)],
        error=tail_check(expected),
        tolerance=2.001e-6,
        target=200,
    )


CASES = [
    *map(cdf_case, KERNEL_CDFS),
    Case(
        name="probability-interval",
        work="Probability of an interval, 1e6 normal values",
        data=lambda: Data(datasets.normal(10**6, 1), np.array([[0.5]])),
        ours=lambda data: ours(data).probability(-1, 0.5),
        peers=[Peer("SciPy", lambda data: scipy_kde(data).integrate_box_1d(-1, 0.5))],
        error=interval_error,
        tolerance=1e-12,
    ),
    box_case(3, 1000),
    Case(
        name="sample-cities",
        work="Drawing 1e6 points from the cities",
        data=lambda: Data(datasets.cities()),
        ours=lambda data: ours(data).sample(10**6, 0),
        peers=[Peer("NumPy", draw_with_numpy)],
        error=variance_error,
        tolerance=0.01,
    ),
    Case(
        name="bounded-1d",
        work="Density of 1e6 half-normal values, reflected at 0",
        data=lambda: Data(abs(datasets.normal(10**6, 1)), abs(datasets.normal(10**6, 1, seed=1))),
        ours=lambda data: ours(data, bounds=(0, None)).score_samples(data.Q),
        peers=[reflecting(peer) for peer in (interpolated(), *FINUFFT)],
        error=tail_check(naive_reflected),
        tolerance=1.001e-6,
    ),
    conditional_case(),
    *corner.CASES,
]
