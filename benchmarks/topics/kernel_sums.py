"""Kernel density estimates at arbitrary queries."""

import functools

import numpy as np

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer, absolute_error
from tests.oracles.kernel_sum import log_density

TITLE = "Kernel density"
EPSILON = 1e-6


def log_scale(data):
    n, d = data.X.shape
    return np.log(n) + d * np.log(data.extra * np.sqrt(2 * np.pi))


def keops(data):
    from pykeops.numpy import LazyTensor

    unit = data.extra * np.sqrt(2)
    q, x = LazyTensor(data.Q[:, None] / unit), LazyTensor(data.X[None] / unit)
    return np.log((-q.sqdist(x)).exp().sum(axis=1, backend="CPU")[:, 0]) - log_scale(data)


def finufft(data, upsampling):
    """Type 1, multiply by the Gaussian's spectrum, type 2, on the smallest box and band for ε."""
    import finufft

    d, h = data.X.shape[1], data.extra
    reach = np.sqrt(-2 * np.log(EPSILON))
    axes = [np.ascontiguousarray(points.T) for points in (data.X, data.Q)]
    low = np.minimum(*(points.min(axis=1) for points in axes))
    periods = np.maximum(*(points.max(axis=1) for points in axes)) - low + reach * h
    samples, queries = ((a - low[:, None]) * (2 * np.pi / periods[:, None]) for a in axes)
    halves = np.ceil(reach / h * periods / (2 * np.pi)).astype(int)
    options = {"eps": EPSILON, "upsampfac": upsampling}
    to_modes, to_points = (getattr(finufft, f"nufft{d}d{kind}") for kind in (1, 2))
    modes = to_modes(*samples, np.ones(len(data.X), complex), tuple(2 * halves), **options)
    for axis, (half, period) in enumerate(zip(halves, periods, strict=True)):
        spectrum = np.exp(-0.5 * (2 * np.pi * h / period * np.arange(-half, half)) ** 2) / period
        modes *= spectrum.reshape([-1] + [1] * (d - 1 - axis))
    density = to_points(*queries, modes, **options).real / len(data.X)
    return np.log(np.maximum(density, 1e-300))


def mlpack(data):
    import mlpack

    model = mlpack.kde(
        reference=data.X.copy(), query=data.Q.copy(), bandwidth=data.extra, rel_error=EPSILON
    )
    return np.log(model["predictions"])


def scikit_learn(share, kernel="gaussian"):
    def fit(data):
        from sklearn.neighbors import KernelDensity

        return KernelDensity(bandwidth=data.extra, kernel=kernel, rtol=EPSILON).fit(data.X)

    return Peer("scikit-learn", lambda model, data: model.score_samples(data.Q), fit, share)


def tail_error(kernel, data, answer):
    """In log p, at evenly spread queries and at those where the answer is lowest."""
    spread = np.linspace(0, len(answer) - 1, 15).astype(int)
    rows = np.concatenate([spread, np.argsort(answer)[:15]])
    return absolute_error(answer[rows], log_density(data.X, data.Q[rows], data.extra, kernel))


def case(name, work, data, peers, target, kernel="gaussian", **options):
    def ours(data):
        return fastkde.KDE(data.extra, kernel=kernel, **options).fit(data.X).score_samples(data.Q)

    error = functools.partial(tail_error, kernel)
    tolerance = options.get("rtol", EPSILON) + 1e-10
    return Case(f"kde-{name}", work, data, ours, peers, target, error, tolerance)


def normal(n, d, factor=1.0):
    return lambda: Data(
        datasets.normal(n, d), datasets.normal(n, d, 1), extra=factor * n ** (-1 / (d + 4))
    )


def at_themselves(load, bandwidth):
    return lambda: Data(X := load(), X, extra=bandwidth)


FINUFFT = [Peer(f"FINUFFT, σ = {s}", functools.partial(finufft, upsampling=s)) for s in (1.25, 2.0)]

CASES = [
    *(
        case(
            f"transform-{d}d",
            f"1e6 × 1e6 in {d}-D, Scott's bandwidth",
            normal(10**6, d),
            FINUFFT,
            target,
        )
        for d, target in [(1, 2), (2, 3), (3, 2)]
    ),
    case(
        "cities",
        "GeoNames cities at themselves, h = 0.5°",
        at_themselves(datasets.cities, 0.5),
        FINUFFT,
        2,
    ),
    case(
        "diamonds",
        "Standardised diamonds at themselves, 54,000 × 7, h = 0.15",
        at_themselves(lambda: datasets.standardised(datasets.diamonds()), 0.15),
        [Peer("mlpack", mlpack), scikit_learn(0.01)],
        20,
    ),
    *(
        case(
            f"exact-{d}d",
            f"Exact direct sum, 1e4 × 1e4 in {d}-D",
            normal(10**4, d),
            [Peer("KeOps", keops)],
            10,
            rtol=0,
            algorithm="direct",
        )
        for d in (1, 2, 8, 32)
    ),
    *(
        case(
            f"cities-{kernel}",
            f"GeoNames cities at themselves, {kernel} kernel, h = {bandwidth}°",
            at_themselves(datasets.cities, bandwidth),
            [scikit_learn(0.003, kernel)],
            2,
            kernel,
        )
        for kernel, bandwidth in [("epanechnikov", 1.0), ("exponential", 0.1)]
    ),
]
