"""Kernel densities at arbitrary queries, for a given bandwidth."""

from dataclasses import replace

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer, last_release, tail_check
from benchmarks.topics import sum_peers
from benchmarks.topics.sum_peers import (
    EPSILON,
    FINUFFT,
    MATRIX_PRODUCT,
    interpolated,
    scikit_learn,
)
from tests.oracles.kernel_sum import log_density

TITLE = "Kernel density at points"
NOTE = """\
The bandwidth is given, and is Scott's unless the row states it. We hold every log-density to 1e-6.
FINUFFT is asked for 1e-6 of the peak, and KDEpy's binned grid is interpolated at the queries. Both
are good near the modes and are noise in the tails, where their errors here come from. If you do not
need the tails, these rows show when they are faster."""


def sum_case(name, work, data, peers, kernel="gaussian", options=None, **row):
    options = options or {}

    def fit(data):
        model = fastkde.KDE(data.extra, **{"kernel": kernel, **options})
        return model.fit(data.X, None, data.weights)

    def score(model, data):
        return model.score_samples(data.Q)

    error = tail_check(lambda data: log_density(data.X, data.Q, data.extra, kernel, data.weights))
    tolerance = options.get("rtol", EPSILON) + 1e-9
    return Case(f"kde-{name}", work, data, score, peers, error, tolerance, fit=fit, **row)


def normal(n, d, kernel="gaussian", m=None):
    """Samples and other queries, with the bandwidth that gives the kernel Scott's spread."""
    bandwidth = n ** (-1 / (d + 4)) * sum_peers.KDEPY_KERNELS[kernel][1]
    return with_bandwidth(datasets.normals(n, m or n, d), bandwidth)


def with_bandwidth(make, bandwidth):
    return lambda: replace(make(), extra=bandwidth)


def cities(bandwidth):
    return with_bandwidth(datasets.at_themselves(datasets.cities), bandwidth)


def diamonds():
    return Data(X := datasets.standardised(datasets.diamonds()), X, extra=0.15)


def far_queries():
    """Binning and Fourier methods give only noise so far out, so they are no peers here."""
    return Data(datasets.normal(30_000, 2) / 20, 40 * datasets.normal(30_000, 2, seed=1), extra=1.0)


def parabola(u):
    return max(0.75 * (1 - u[0] ** 2), 0.0)


def wide_case(d, n, m, **targets):
    work = f"Gaussian, {n:,} normal points in {d}-D"
    return sum_case(f"{d}d", work, normal(n, d, m=m), [MATRIX_PRODUCT, last_release()], **targets)


CASES = [
    *(
        sum_case(
            f"{d}d",
            f"Gaussian, 1e6 normal points in {d}-D",
            normal(10**6, d),
            [*[interpolated()] * (d < 3), *FINUFFT, last_release()],
        )
        for d in (1, 2, 3)
    ),
    sum_case(
        "cities",
        "Gaussian, 235,000 cities at themselves, h = 0.5°",
        cities(0.5),
        [*FINUFFT, last_release()],
        target=2,
    ),
    sum_case(
        "diamonds",
        "Gaussian, 54,000 standardised diamonds at themselves, 7-D, h = 0.15",
        diamonds,
        [sum_peers.MLPACK, sum_peers.SHARE_OF_PRODUCT, scikit_learn()],
    ),
    *(
        sum_case(
            f"exact-{d}d",
            f"Gaussian, every pair with `rtol=0`, 10,000 points in {d}-D",
            normal(10**4, d),
            [MATRIX_PRODUCT, Peer("KeOps", sum_peers.keops)],
            options={"rtol": 0, "algorithm": "direct"},
        )
        for d in (2, 8)
    ),
    wide_case(32, 50_000, 5000, release_target=1.4),
    wide_case(128, 20_000, 5000, release_target=2),
    wide_case(784, 10_000, 2048, release_target=2.5, target=2),
    *(
        sum_case(
            f"1d-{kernel}",
            f"{kernel.title()}, 1e6 normal points in 1-D",
            normal(10**6, 1, kernel),
            [interpolated(kernel), last_release()],
            kernel,
        )
        for kernel in ("epanechnikov", "cosine")
    ),
    *(
        sum_case(
            f"2d-{kernel}",
            f"{kernel.title()}, {n:,} normal points in 2-D",
            normal(n, 2, kernel),
            [interpolated(kernel)],
            kernel,
        )
        for kernel, n in [("epanechnikov", 200_000), ("exponential", 50_000)]
    ),
    sum_case(
        "cities-epanechnikov",
        "Epanechnikov, cities at themselves, h = 1°",
        cities(1.0),
        [interpolated("epanechnikov"), scikit_learn("epanechnikov")],
        "epanechnikov",
    ),
    sum_case(
        "own-kernel",
        "A parabola as your own kernel function, 20,000 points in 1-D",
        normal(20_000, 1, "epanechnikov"),
        [interpolated("epanechnikov")],
        "epanechnikov",
        options={"kernel": parabola},
    ),
    sum_case(
        "far-queries",
        "Gaussian, a tight 2-D cluster of 30,000 points, at queries some 50 bandwidths away",
        far_queries,
        [MATRIX_PRODUCT],
    ),
]
