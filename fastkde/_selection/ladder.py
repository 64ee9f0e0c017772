"""Leave-one-out scores of an adaptive Gaussian estimate at a ladder of sizes, each √2 apart.

Squaring a term narrows its kernel by one size, so a pair costs one exp for all the sizes.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._runtime.arrays import aligned_empty
from fastkde._runtime.elementary import rough_exp2
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import bits, fma, lane_numbers, load, splat, store, sum_lanes, where
from fastkde._runtime.slices import run, task_count
from fastkde._selection.warped_rows import WarpedRows, in_bandwidths

SIZES = 7  # each is 1 / √2 of the one before
_WIDTH = 16
_LEAST_TERM = 1e-130  # its square is not subnormal
_LEAST_POWER, _LEAST_POWER_PER_COLUMN = -12.0, -4.0  # of 2, in a term at the widest size
_PAIRS_PER_TASK = 1 << 18
_FARTHEST_WALL = 3.0  # of the widest size; an image beyond it adds little to any that is chosen
_POOLS_PER_WIDTH = 16  # of the widest size, which is 2 at the narrowest


class KernelCentres(NamedTuple):
    """The centres of n kernels, in an order that keeps neighbours together."""

    points: np.ndarray  # (n, d)
    rungs: np.ndarray  # (n,)
    shares: np.ndarray  # (n,)
    left_out: np.ndarray  # (n,) the share that goes when one row is left out there
    of_row: np.ndarray  # (m,) the number of each row's source


@parallel
def sum_at_each_size(
    task: int,
    per_task: int,
    queries: np.ndarray,
    owners: np.ndarray,
    axes: np.ndarray,
    sums: np.ndarray,
) -> None:
    """sums[q, s] = Σⱼ wⱼ tⱼ^(2ˢ), where tⱼ = 2^(aⱼ |queries[q] − xⱼ|²), skipping runs of tiny tⱼ.

    `axes` is (d + 3, padded n): the coordinates of the xⱼ, then the aⱼ, then the wⱼ, and last the
    weights that stand in for wⱼ where j = owners[q].
    """
    d, padded = queries.shape[1], axes.shape[1]
    totals, least = np.empty(SIZES * _WIDTH), _LEAST_POWER + d * _LEAST_POWER_PER_COLUMN
    for q in range(task * per_task, min((task + 1) * per_task, len(queries))):
        owner = owners[q]
        for size in range(SIZES):
            store(totals, size * _WIDTH, splat(0.0, _WIDTH))
        for j in range(0, padded, _WIDTH):
            square = splat(0.0, _WIDTH)
            for axis in range(d):
                gap = load(axes, axis * padded + j, _WIDTH) - queries[np.uint64(q), np.uint64(axis)]
                square = fma(gap, gap, square)
            power = square * load(axes, d * padded + j, _WIDTH)
            if not bits(power > least):
                continue
            term, weight = rough_exp2(power), load(axes, (d + 1) * padded + j, _WIDTH)
            if j <= owner < j + _WIDTH:
                weight = where(lane_numbers(_WIDTH) == owner - j, axes[d + 2, owner], weight)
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
    d = rows.points.shape[1]
    sources = _pooled(rows, widest, rungs) if d == 1 else _one_for_each_row(rows, rungs)
    n, wanted = len(sources.shares), sources.of_row[:count]
    scored = np.flatnonzero(np.bincount(wanted))
    queries, owners = _with_images(sources.points[scored], scored, rows.domain, widest)
    points, queries = in_bandwidths(widest, sources.points, queries)
    heights = np.exp2((-d / 2 * sources.rungs).clip(-500, 500))
    axes = aligned_empty((d + 3, _WIDTH * task_count(n, _WIDTH)))
    axes[:, n:], axes[:d, :n] = 0.0, points.T
    axes[d, :n] = np.exp2(-1.0 * sources.rungs) * (-0.5 / math.log(2))
    axes[d + 1 :, :n] = heights * [sources.shares, sources.shares - sources.left_out]
    sums, per_task = np.empty((len(queries), SIZES)), task_count(_PAIRS_PER_TASK, n)
    run(sum_at_each_size, task_count(len(sums), per_task), per_task, queries, owners, axes, sums)
    with np.errstate(divide="ignore"):
        logs = np.log([np.bincount(owners, own)[scored] for own in sums.T])
    peaks = np.arange(SIZES) * (d / 2 * math.log(2)) - widest.log_volume() - GAUSSIAN.log_volume(d)
    logs += peaks[:, None] - np.log1p(-sources.left_out[scored])
    places = np.empty(n, np.intp)
    places[scored] = np.arange(len(scored))
    return logs.take(places[wanted], axis=1) + rows.log_slopes[:count]


def _one_for_each_row(rows: WarpedRows, rungs: np.ndarray) -> KernelCentres:
    order, of_row = rows.spatial_order, np.empty(len(rungs), np.intp)
    of_row[order], shares = np.arange(len(order)), rows.shares[order]
    return KernelCentres(rows.points.take(order, axis=0), rungs[order], shares, shares, of_row)


def _pooled(rows: WarpedRows, widest: Bandwidth, rungs: np.ndarray) -> KernelCentres:
    """In one column, the rows of a rung that are far closer than its width act as their mean."""
    order = rows.spatial_order[np.argsort(rungs[rows.spatial_order], kind="stable")]
    x, rungs, shares = rows.points[order, 0], rungs[order], rows.shares[order]
    with np.errstate(over="ignore", under="ignore"):
        offsets = (x - rows.points[rows.spatial_order[len(x) // 2]]) / widest.scales
        cells = np.rint(offsets * (_POOLS_PER_WIDTH * np.exp2(rungs / -2)))
        is_first = np.append(True, (cells[1:] != cells[:-1]) | (rungs[1:] != rungs[:-1]))
        starts, pools = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        totals, of_row = np.add.reduceat(shares, starts), np.empty(len(x), np.intp)
        of_row[order], parts = pools, shares / totals[pools]
        means = x[starts] + np.add.reduceat(parts * (x - x[starts][pools]), starts)
        left_out = np.minimum(np.add.reduceat(parts * shares, starts), totals)
    return KernelCentres(means[:, None], rungs[starts], totals, left_out, of_row)


def _with_images(
    queries: np.ndarray, owners: np.ndarray, domain: Domain | None, widest: Bandwidth
) -> tuple[np.ndarray, np.ndarray]:
    """(m, d) queries and their images across the two nearest edges, and the owner of each."""
    if domain is None:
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
        own, images = np.flatnonzero(chosen), queries[chosen]
        for edge in edges[own][:, crossed].T:
            images[np.arange(len(own)), edge % d] += moves[own, edge]
        all_images.append(images)
        all_owners.append(owners[own])
    return np.vstack(all_images), np.concatenate(all_owners)
