"""Quick looks at a few rows, from which the cost model learns the shape of the data."""

import math
from collections.abc import Callable

import numpy as np

from fastkde._kernels.base import RadialKernel
from fastkde._runtime.arrays import rough_median, scattered
from fastkde._sums.profile import Profile
from fastkde._tree.tree import CHEBYSHEV, EUCLIDEAN, LEAF

_QUERIES = 12
_COLUMNS = 32
_CUT_WIDTHS = 2.0
_NEAR, _FAR = 2, 16  # the neighbours whose distances give the data's own dimension


def tiles_in_use(points: np.ndarray, tile_size: float, size: int, fewest: float) -> float:
    """About how many tiles the points occupy: a sample's, and Chao's estimate of the rest.

    A tile with under `fewest` points counts in proportion, since a tree serves it more cheaply.
    """
    with np.errstate(all="ignore"):
        tiles = np.floor(scattered(points, size) / tile_size)
        keys = np.einsum("ij,j", tiles, np.pi ** np.arange(tiles.shape[1]))
    counts = np.unique_counts(keys).counts
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    per_row = len(points) / len(keys) / fewest
    rare = min(once + once * (once - 1) / (2 * twice + 2), once * per_row)
    return float(rare + np.minimum(counts[counts > 1] * per_row, 1).sum())


def share_visited(
    kernel: RadialKernel, profile: Profile, points: np.ndarray, queries: np.ndarray, size: int
) -> float:
    """The share of the samples whose leaves a pruned sum opens for a typical query.

    A query opens the leaves that come within the kernel's reach. The reach depends on its nearest
    sample, and a leaf's size on the samples' spacing. Both are finer than `size` samples resolve,
    so they are extrapolated: the number of samples within r grows as a power of r.
    """
    n = len(points)
    if n <= 4 * LEAF:
        return 1.0
    samples, own = scattered(points, size), scattered(points[1:], _QUERIES)
    probes = own if queries is points else np.concatenate([own, scattered(queries, _QUERIES)])
    with np.errstate(all="ignore"):
        distances = np.sort(_distances(profile.metric, samples, probes) / profile.radius)
        near, far = distances[:, _NEAR], distances[:, _FAR]
        growth = np.fmin(np.log(far / near) / math.log(_FAR / _NEAR), 1.0)  # 1 / dimension
        rank = _FAR * n / len(samples)
        corners = 1 + 0.15 / np.maximum(growth, 1 / _COLUMNS)  # a box outgrows its ball
        leaf = np.sort((corners * far * (LEAF / rank) ** growth)[: len(own)])[len(own) // 2]
        nearest = 0.0 if queries is points else far * rank**-growth
        depth = 3 - profile.log2_tolerance * math.log(2)
        reach = kernel.reach(kernel.depth(nearest) + depth)
        radius = np.broadcast_to(reach + leaf, far.shape)
        counted = np.count_nonzero(distances <= radius[:, None], axis=1)
        counts = np.where(radius < far, _FAR * (radius / far) ** (1 / growth), counted)
        # In many dimensions a box is far smaller than the ball around it, and only a query within
        # reach of a node's cut opens both its children.
        both = np.fmin(
            _CUT_WIDTHS * reach / (leaf * np.sqrt(np.maximum(growth, 1 / _COLUMNS))), 1.0
        )
        counts = np.fmin(counts, len(samples) * ((1 + both) / 2) ** math.log2(n / (4 * LEAF)))
    return float(counts[-_QUERIES:].mean()) / len(samples)


def terms_that_matter(
    points: np.ndarray,
    weights: np.ndarray | None,
    queries: np.ndarray,
    own: float,
    radius: float,
    rest: Callable[[float], float],
    size: int,
) -> float:
    """How many of the largest Gaussian terms make up all but a part of a typical query's sum.

    That part is `rest(spread)`, given a large squared distance of a sample from their median, in
    bandwidths. Each sum also holds `own` times the mean weight. The count among `size` samples is
    extrapolated to all, by how much it has grown from that among a quarter of them.
    """
    samples, n = scattered(points, size), len(points)
    probes = scattered(queries[1:] if len(queries) > 1 else queries, _QUERIES)
    with np.errstate(all="ignore"):
        centre = rough_median(samples, 2 * _FAR)
        x, t = (samples - centre) / radius, (probes - centre) / radius
        squares = np.einsum("ij,ij->i", x, x)
        logs = np.einsum("ij,kj->ik", t, x) - squares / 2 - np.einsum("ij,ij->i", t, t)[:, None] / 2
        if (part := rest(float(np.sort(squares)[len(x) * 9 // 10]))) >= 1:
            return 0.0
        logs[logs > -1e-9 * squares] = -np.inf  # a query that is itself among the samples
        if weights is not None:
            some = scattered(weights, size)
            logs += np.log(some / some.mean())
        counts = []
        for kept in (logs[:, ::4], logs):
            kept = np.sort(kept)
            rising = np.exp(kept - kept[:, -1:]).cumsum(axis=1)
            totals = rising[:, -1:] + np.exp(np.log(own * kept.shape[1] / n) - kept[:, -1:])
            counts.append(max(np.count_nonzero(~(rising < part * totals)) / len(t), 1.0))
    growth = min(max(math.log(counts[1] / counts[0], 4), 0.0), 1.0)
    return float(counts[1] * (n / len(x)) ** growth)


def _distances(metric: int, samples: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """(probes, samples), estimated from some of the columns if they are many."""
    step = -(-samples.shape[1] // _COLUMNS)
    gaps = np.ascontiguousarray(samples.T[::step])[:, None] - probes.T[::step, :, None]
    if metric == EUCLIDEAN:
        return np.sqrt(step * np.einsum("aij,aij->ij", gaps, gaps))
    return np.abs(gaps).max(axis=0) if metric == CHEBYSHEV else step * np.abs(gaps).sum(axis=0)
