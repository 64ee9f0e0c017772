"""Running the transform by planes over the points in a box."""

import itertools
import math

import numpy as np

from fastkde._runtime.arrays import aligned_empty
from fastkde._runtime.slices import Progress, run, task_count
from fastkde._sums import costs
from fastkde._sums.planes.design import DIMENSION, BlockNodes
from fastkde._sums.planes.loops import SortedPoints, sweep_planes

_POINTS_TO_SPREAD, _POINTS_TO_GATHER = 1 << 18, 1 << 11  # for each task


def nodes_for(stencil: BlockNodes, cells: np.ndarray) -> np.ndarray:
    """(4,): how many nodes a box of so many cells needs on each axis."""
    return -(-cells // stencil.block) * stencil.block + 2 * stencil.half


def sums_by_planes(
    stencil: BlockNodes,
    cells: np.ndarray,
    samples: np.ndarray,
    weights: np.ndarray,
    queries: np.ndarray,
) -> np.ndarray:
    """(m,) Gaussian sums. `samples`, (n, 4), and `queries`, (m, 4), lie in a box of `cells`.

    To save memory, it reorders both of them and the (n,) `weights` in place.
    """
    order, starts = _sort(stencil, cells, samples)
    weights[:] = weights[order]
    sources = SortedPoints(samples, weights, starts)
    order, starts = _sort(stencil, cells, queries)
    targets = SortedPoints(queries, np.zeros(len(queries)), starts)
    n_planes, *shape = nodes_for(stencil, cells).tolist()
    planes = aligned_empty((costs.planes_at_once(math.prod(shape)), *shape))
    to_spread, to_gather = _runs(sources, _POINTS_TO_SPREAD), _runs(targets, _POINTS_TO_GATHER)
    with Progress(task_count(n_planes, len(planes))) as progress:
        for first in range(0, n_planes, len(planes)):
            progress.reach(first // len(planes))
            stop = min(first + len(planes), n_planes)
            planes[: stop - first] = 0.0
            # No two tasks write to one plane, nor then to one query, so no order can vary.
            for blocks in to_spread:
                jobs = np.array([(plane, plane + 1, *blocks) for plane in range(first, stop)])
                run(sweep_planes, len(jobs), True, stencil, sources, planes, jobs)
            jobs = np.array([(first, stop, *blocks) for blocks in to_gather])
            run(sweep_planes, len(jobs), False, stencil, targets, planes, jobs)
    sums = np.empty(len(queries))
    sums[order] = targets.values
    sums *= (stencil.spacing * math.sqrt(2 / math.pi)) ** DIMENSION
    return sums


def _sort(
    stencil: BlockNodes, cells: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sort `positions` into blocks. Gives the row that each came from, and the blocks' starts."""
    keys = np.zeros(len(positions), np.int64)
    for axis in (1, 2, 3, 0):
        keys *= cells[axis]
        keys += positions[:, axis].astype(np.int32) // stencil.block[axis]
    # With the row in its low bits, a plain sort is stable, and much faster than `argsort`.
    row_bits = len(keys).bit_length()
    keys = np.sort(keys << row_bits | np.arange(len(keys)))
    order = keys & (1 << row_bits) - 1
    for column in positions.T:
        column[:] = column[order]
    keys //= cells[0] << row_bits
    return order, np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True])


def _runs(blocks: SortedPoints, size: int) -> list[tuple[int, int]]:
    """Ranges of whole blocks with about so many points each."""
    marks = np.append(np.arange(0, len(blocks.values), size), len(blocks.values))
    return list(itertools.pairwise(np.unique(blocks.starts.searchsorted(marks)).tolist()))
