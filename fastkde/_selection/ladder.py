"""Leave-one-out scores of an adaptive Gaussian estimate at several sizes, for one exp a pair."""

import math

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._inputs.weights import weight_of_others
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._runtime.arrays import aligned_empty
from fastkde._runtime.elementary import rough_exp2
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import fma, lane_numbers, load, splat, store, sum_lanes, where
from fastkde._runtime.slices import run, task_count
from fastkde._selection.warped_rows import WarpedRows, in_bandwidths

SIZES = 7  # each is 1 / √2 of the one before
_WIDTH = 16
_LEAST_TERM = 1e-130  # its square is not subnormal
_PAIRS_PER_TASK = 1 << 18
_FARTHEST_WALL = 3.0  # of the widest size; an image beyond it adds little to any that is chosen


@parallel
def sum_at_each_size(
    task: int,
    per_task: int,
    queries: np.ndarray,
    owners: np.ndarray,
    axes: np.ndarray,
    sums: np.ndarray,
) -> None:
    """sums[q, s] = Σⱼ wⱼ tⱼ^(2ˢ) over j ≠ owners[q], where tⱼ = 2^(aⱼ |queries[q] − xⱼ|²).

    `axes` is (d + 2, padded n): the coordinates of the xⱼ, then the aⱼ, then the wⱼ.
    """
    d, padded = queries.shape[1], axes.shape[1]
    totals = np.empty(SIZES * _WIDTH)
    for q in range(task * per_task, min((task + 1) * per_task, len(queries))):
        for size in range(SIZES):
            store(totals, size * _WIDTH, splat(0.0, _WIDTH))
        for j in range(0, padded, _WIDTH):
            square = splat(0.0, _WIDTH)
            for axis in range(d):
                gap = load(axes, axis * padded + j, _WIDTH) - queries[np.uint64(q), np.uint64(axis)]
                square = fma(gap, gap, square)
            term = rough_exp2(square * load(axes, d * padded + j, _WIDTH))
            weight = load(axes, (d + 1) * padded + j, _WIDTH)
            weight = where(lane_numbers(_WIDTH) == owners[np.uint64(q)] - j, 0.0, weight)
            for size in range(SIZES):
                term = where(term > _LEAST_TERM, term, 0.0)
                store(totals, size * _WIDTH, fma(term, weight, load(totals, size * _WIDTH, _WIDTH)))
                term = term * term
        for size in range(SIZES):
            sums[q, size] = sum_lanes(load(totals, size * _WIDTH, _WIDTH))


def ladder_scores(rows: WarpedRows, widest: Bandwidth, rungs: np.ndarray, count: int) -> np.ndarray:
    """(SIZES, count): at the first rows, the log-density of all the others, before the warp.

    Row j has the bandwidth `widest` times √2^(rungs[j] − s) at size s.
    """
    (n, d), shares = rows.points.shape, rows.shares
    queries, owners = _with_images(rows, widest, count)
    points, queries = in_bandwidths(widest, rows.points, queries)
    powers = (-d / 2 * rungs.astype(np.float64)).clip(-500, 500)
    axes = aligned_empty((d + 2, _WIDTH * task_count(n, _WIDTH)))
    axes[:, n:], axes[:d, :n] = 0.0, points.T
    axes[d, :n] = np.exp2(-rungs.astype(np.float64)) * (-0.5 / math.log(2))
    axes[d + 1, :n] = shares * np.exp2(powers)
    sums, per_task = np.empty((len(queries), SIZES)), task_count(_PAIRS_PER_TASK, n)
    run(sum_at_each_size, task_count(len(sums), per_task), per_task, queries, owners, axes, sums)
    with np.errstate(divide="ignore"):
        logs = np.log([np.bincount(owners, own) for own in sums.T])
    peaks = np.arange(SIZES) * (d / 2 * math.log(2)) - widest.log_volume() - GAUSSIAN.log_volume(d)
    return logs + peaks[:, None] + (rows.log_slopes - np.log(weight_of_others(shares)))[:count]


def _with_images(rows: WarpedRows, widest: Bandwidth, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first rows and their images across the two nearest edges, and the row of each."""
    queries, owners = rows.points[:count], np.arange(count)
    if (domain := rows.domain) is None:
        return queries, owners
    d = queries.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = np.hstack([domain.low - queries, domain.high - queries])
        laps = np.append(domain.period, -domain.period)
        moves = np.where(np.isfinite(laps), laps, 2 * gaps)
        distances = np.abs(gaps) / np.tile(widest.scales, 2)
    edges = np.argsort(distances, axis=1)[:, :2]
    near = np.take_along_axis(distances, edges, axis=1) < _FARTHEST_WALL
    corner = near[:, 1] & (edges[:, 0] % d != edges[:, 1] % d)
    all_images, all_owners = [queries], [owners]
    for chosen, crossed in ((near[:, 0], [0]), (near[:, 1], [1]), (corner, [0, 1])):
        own, images = owners[chosen], queries[chosen]
        for edge in edges[own][:, crossed].T:
            images[np.arange(len(own)), edge % d] += moves[own, edge]
        all_images.append(images)
        all_owners.append(own)
    return np.vstack(all_images), np.concatenate(all_owners)
