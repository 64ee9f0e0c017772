"""Other ways to sum kernels. Each gives log-densities, for the bandwidth in `data.extra`."""

import functools
import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import ndimage
from threadpoolctl import ThreadpoolController

from benchmarks import mlpack_peer
from benchmarks.case import Peer

EPSILON = 1e-6
_LEAST_POWER = -700
_thread_pools = functools.cache(ThreadpoolController)  # finding them takes milliseconds
_LEAST_DENSITY = 1e-300  # stands for the zeros and negative values of an approximate method

# KDEpy's name for each kernel, and our bandwidth over its own.
KDEPY_KERNELS = {
    "gaussian": ("gaussian", 1.0),
    "hypercube": ("box", math.sqrt(12)),
    "epanechnikov": ("epa", math.sqrt(5)),
    "cosine": ("cosine", 1 / math.sqrt(1 - 8 / math.pi**2)),
    "exponential": ("exponential", math.sqrt(0.5)),
}


def log_scale(data):
    n, d = data.X.shape
    return np.log(n) + d * np.log(data.extra * np.sqrt(2 * np.pi))


def keops(data):
    from pykeops.numpy import LazyTensor

    unit = data.extra * np.sqrt(2)
    q, x = LazyTensor(data.Q[:, None] / unit), LazyTensor(data.X[None] / unit)
    return np.log((-q.sqdist(x)).exp().sum(axis=1, backend="CPU")[:, 0]) - log_scale(data)


def matrix_product(data):
    """−|q − x|² / 2 = (q, 1, −|q|² / 2) · (x, −|x|² / 2, 1), in blocks that threads share."""
    X, Q = data.X / data.extra, data.Q / data.extra
    left = np.column_stack([Q, np.ones(len(Q)), -0.5 * np.einsum("ij,ij->i", Q, Q)])
    right = np.column_stack([X, -0.5 * np.einsum("ij,ij->i", X, X), np.ones(len(X))])
    rows, columns = (128, 1024) if X.shape[1] < 64 else (512, 2048)
    # Where exp would underflow, which is also slow, each row is shifted by its highest power.
    underflows = (left[:64] @ right[:1024].T).min() < _LEAST_POWER

    def log_sums(start):
        total, top = -np.inf, 0.0
        for first in range(0, len(X), columns):
            powers = left[start : start + rows] @ right[first : first + columns].T
            if underflows:
                top = powers.max(axis=1)
                powers -= top[:, None]
                np.maximum(powers, _LEAST_POWER, out=powers)
            total = np.logaddexp(total, np.log(np.exp(powers, out=powers).sum(axis=1)) + top)
        return total

    with (
        _thread_pools().limit(limits=1, user_api="blas"),
        ThreadPoolExecutor(os.cpu_count()) as threads,
    ):
        logs = np.concatenate(list(threads.map(log_sums, range(0, len(Q), rows))))
    return logs - log_scale(data)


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
    return np.log(np.maximum(density, _LEAST_DENSITY))


def mlpack(data):
    return mlpack_peer.log_density(data.X, data.Q, data.extra, EPSILON)


def scikit_learn(kernel="gaussian"):
    def fit(data):
        from sklearn.neighbors import KernelDensity

        return KernelDensity(bandwidth=data.extra, kernel=kernel, rtol=EPSILON).fit(data.X)

    return Peer("scikit-learn", lambda model, data: model.score_samples(data.Q), fit)


def interpolated(kernel="gaussian"):
    """KDEpy's binned estimate, with 8 points to a standard deviation in 1-D and 4 in 2-D."""
    name, multiple = KDEPY_KERNELS[kernel]

    def call(data):
        from KDEpy import FFTKDE

        d, deviation = data.X.shape[1], data.extra / multiple
        model = FFTKDE(name, bw=deviation).fit(data.X)
        spans = np.array([np.ptp(column) for column in data.X.T])
        sizes = tuple(int(size) for size in (spans / deviation + 8) * 8 / d)
        points, density = model.evaluate(sizes[0] if d == 1 else sizes)
        low, high = points.reshape(-1, d)[[0, -1]]
        places = (data.Q.T - low[:, None]) * ((np.array(sizes) - 1) / (high - low))[:, None]
        if d == 1:
            found = read_between(density, places[0])
        else:
            found = ndimage.map_coordinates(density.reshape(sizes), places, order=1)
        return np.log(np.maximum(found, _LEAST_DENSITY))

    return Peer("KDEpy, interpolated", call)


def read_between(values, places):
    """Linear interpolation at fractional indices, without the search that `numpy.interp` makes."""
    places = np.clip(places, 0, len(values) - 1)
    below = places.astype(np.intp)
    return values[below] + np.diff(values, append=0)[below] * (places - below)


FINUFFT = [Peer(f"FINUFFT, σ = {s}", functools.partial(finufft, upsampling=s)) for s in (1.25, 2.0)]
MATRIX_PRODUCT = Peer("NumPy matrix product", matrix_product)
# For long sums in few columns, where preparing the samples costs little even when scaled up.
SHARE_OF_PRODUCT = Peer(
    MATRIX_PRODUCT.name, lambda _, data: matrix_product(data), lambda _: None, share=0.04
)
MLPACK = Peer("mlpack", mlpack, remote=True)
