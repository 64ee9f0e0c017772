"""A density at many points beside its samples, where only its part in a larger sum matters.

Just outside the samples a Gaussian sum is too small for the Gauss transform to vouch for, and a
tree is slow there. So a faint background is laid under those points, which lifts every sum into the
transform's range, and is then taken away again.
"""

import math

import numpy as np

from fastkde._engine.kernel_sum import KernelSum
from fastkde._engine.kernels import KERNELS
from fastkde._engine.probes import scattered

_FEWEST_POINTS = 150_000  # of samples and of queries; a tree is as fast below it
_QUERIES_PER_SOURCE = 16
_LEVEL = 0.3  # of the highest background that is allowed
_LEAST_RTOL = 1e-10  # below it, rounding leaves no room for a subtraction
_LOG_RANGE = 400.0  # of weights


def background_pays(free: KernelSum, m: int) -> bool:
    """In fewer dimensions a longer transform is cheap, and in more there is none."""
    (n, d), weights = free.points.shape, free.weights
    return (
        d == 3
        and min(n, m) >= _FEWEST_POINTS
        and free.rtol >= _LEAST_RTOL
        and free.kernel is KERNELS["gaussian"]
        and free.algorithm in ("auto", "transform")
        and (weights is None or weights.min() > weights.max() * math.exp(-_LOG_RANGE))
    )


def log_density_over_background(
    free: KernelSum, queries: np.ndarray, log_allowed: np.ndarray
) -> np.ndarray:
    """The density, within `free.rtol` times the sum of itself and 2/5 of the allowed background."""

    def sum_of(points: np.ndarray, weights: np.ndarray | None, rtol: float) -> KernelSum:
        return KernelSum(points, weights, free.kernel, free.bandwidth, rtol)

    rows = scattered(np.arange(len(queries)), len(queries) // _QUERIES_PER_SOURCE)
    sources = queries[rows]
    crowding = sum_of(sources, None, 0.01).log_density_at_samples() + math.log(len(rows))
    added = _LEVEL * np.exp((log_allowed[rows] - crowding).clip(-_LOG_RANGE, 0.0))
    shares = (
        np.ones(len(free.points)) if free.weights is None else free.weights / free.weights.max()
    )
    weights = np.concatenate([shares / shares.sum(), added])

    rtol = free.rtol / 5
    background = sum_of(sources, added, rtol).log_density(queries) + math.log(added.sum())
    both = sum_of(np.concatenate([free.points, sources]), weights, rtol)
    logs = both.log_density(queries) + math.log(weights.sum())
    with np.errstate(divide="ignore", under="ignore"):
        logs += np.log(-np.expm1(np.minimum(background - logs, 0.0)))
    again = np.flatnonzero(background > log_allowed)
    logs[again] = free.log_density(queries[again])
    return logs
