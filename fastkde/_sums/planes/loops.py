"""Spreading onto planes of nodes, and gathering from them.

A plane holds the nodes with one index on the first axis. A point's share of the node (p, a, b, c)
is a product of one factor exp(−distance²) for each axis. The points of a block share their nodes,
so a few rows of nodes stay in registers while many points pass. Every factor is positive, so
rounding errors are relative.
"""

from typing import NamedTuple

import numpy as np

from fastkde._runtime.elementary import LOG2_E, exp2
from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import REGISTER_LANES, fma, load, splat, store, sum_lanes
from fastkde._sums.pairs.leaves import aligned_scratch
from fastkde._sums.planes.design import ROWS, BlockNodes

_BATCH = 48  # points whose factors stay in the fastest cache
_WIDTH = 24  # the most nodes that a stencil has on an axis
_PLACES = np.arange(8.0)
_NARROW = (0,) * 8  # the length of such a tuple tells the compiler how many lanes to use
_WIDE = (0,) * (2 * REGISTER_LANES)


class SortedPoints(NamedTuple):
    """Points sorted by their block on the last three axes, and then by their cell on the first."""

    positions: np.ndarray  # (k, 4), in cells
    values: np.ndarray  # (k,): the weights to spread, or the sums to add to
    starts: np.ndarray  # (n_blocks + 1,)


@inline
def _first_from(positions: np.ndarray, start: int, stop: int, cell: int) -> int:
    """The first point of a block whose cell on the first axis is at least `cell`."""
    while start < stop:
        middle = (start + stop) >> 1
        if positions[middle, 0] < cell:
            start = middle + 1
        else:
            stop = middle
    return start


@inline
def _fill_factors(
    stencil: BlockNodes,
    positions: np.ndarray,
    weights: np.ndarray,
    corner: tuple[int, int, int, int],
    factors: np.ndarray,
) -> None:
    """Set `factors`, flattened (points, 3, _WIDTH), for the nodes from `corner` on.

    The plane's own factor goes into those of the last axis, and so do `weights`, unless empty.
    """
    falloff, shift = -LOG2_E * stencil.spacing**2, 0.5 - stencil.half
    for axis in range(1, 4):
        for first in range(0, 2 * stencil.half + stencil.block[axis], 8):
            nodes = load(_PLACES, 0, 8) + (corner[axis] + first + shift)
            for k in range(len(positions)):
                gaps = nodes - positions[k, axis]
                across = corner[0] + shift - positions[k, 0] if axis == 3 else 0.0
                powers = exp2(fma(gaps, gaps, across * across) * falloff)
                scale = weights[k] if axis == 3 and len(weights) else 1.0
                store(factors, (3 * k + axis - 1) * _WIDTH + first, powers * scale)


@inline
def _exchange(
    spreading: bool,
    lanes: tuple[int, ...],
    nodes: np.ndarray,
    node: int,
    place: tuple[int, int, int],
    factors: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Spread onto `ROWS` rows from `node`, which is at `place` in the stencil, or gather from them.

    Gathering adds to `totals`, flattened (points, _WIDTH), and leaves out the last axis's factors.
    """
    w = _WIDTH
    v = len(lanes)
    row, (a, b, c) = nodes.shape[2], place
    n0, n1, n2 = load(nodes, node, v), load(nodes, node + row, v), load(nodes, node + 2 * row, v)
    n3, n4 = load(nodes, node + 3 * row, v), load(nodes, node + 4 * row, v)
    n5 = load(nodes, node + 5 * row, v)
    if spreading:
        for k in range(len(totals) // w):
            at = np.uint64((3 * k + 1) * w + b)
            z = load(factors, (3 * k + 2) * w + c, v) * factors[np.uint64(3 * k * w + a)]
            n0, n1 = fma(z, factors[at], n0), fma(z, factors[at + np.uint64(1)], n1)
            n2, n3 = fma(z, factors[at + np.uint64(2)], n2), fma(z, factors[at + np.uint64(3)], n3)
            n4, n5 = fma(z, factors[at + np.uint64(4)], n4), fma(z, factors[at + np.uint64(5)], n5)
        store(nodes, node, n0)
        store(nodes, node + row, n1)
        store(nodes, node + 2 * row, n2)
        store(nodes, node + 3 * row, n3)
        store(nodes, node + 4 * row, n4)
        store(nodes, node + 5 * row, n5)
        return
    for k in range(len(totals) // w):
        at = np.uint64((3 * k + 1) * w + b)
        z = fma(n1, factors[at + np.uint64(1)], n0 * factors[at])
        z = fma(n3, factors[at + np.uint64(3)], fma(n2, factors[at + np.uint64(2)], z))
        z = fma(n5, factors[at + np.uint64(5)], fma(n4, factors[at + np.uint64(4)], z))
        z = fma(z, factors[np.uint64(3 * k * w + a)], load(totals, k * w + c, v))
        store(totals, k * w + c, z)


@parallel
def sweep_planes(
    task: int,
    spreading: bool,
    stencil: BlockNodes,
    blocks: SortedPoints,
    planes: np.ndarray,
    jobs: np.ndarray,
) -> None:
    """Spread or gather for the planes and blocks in the two ranges of `jobs[task]`.

    Plane p is held in `planes[p % len(planes)]`.
    """
    positions, values, starts = blocks
    factors, scratch = aligned_scratch(3 * _BATCH * _WIDTH), aligned_scratch(_BATCH * _WIDTH)
    _, size_a, size_b, size_c = stencil.block
    width = 2 * stencil.half + size_c
    wide = width - width % len(_WIDE)
    for plane in range(jobs[task, 0], jobs[task, 1]):
        nodes = planes[plane % len(planes)]
        for block in range(jobs[task, 2], jobs[task, 3]):
            begin, end = starts[block], starts[block + 1]
            begin = _first_from(positions, begin, end, plane - 2 * stencil.half)
            end = _first_from(positions, begin, end, plane + 1)
            for first in range(begin, end, _BATCH):
                batch = positions[first : min(first + _BATCH, end)]
                a0, b0 = int(batch[0, 1]) // size_a * size_a, int(batch[0, 2]) // size_b * size_b
                c0, totals = int(batch[0, 3]) // size_c * size_c, scratch[: len(batch) * _WIDTH]
                weights = values[first : end if spreading else first]
                _fill_factors(stencil, batch, weights, (plane, a0, b0, c0), factors)
                for i in range(0 if spreading else len(totals)):
                    totals[i] = 0.0
                for a in range(2 * stencil.half + size_a):
                    for b in range(0, 2 * stencil.half + size_b, ROWS):
                        row = ((a0 + a) * nodes.shape[1] + b0 + b) * nodes.shape[2] + c0
                        for c in range(0, wide, len(_WIDE)):
                            _exchange(spreading, _WIDE, nodes, row + c, (a, b, c), factors, totals)
                        for c in range(wide, width, len(_NARROW)):
                            _exchange(
                                spreading, _NARROW, nodes, row + c, (a, b, c), factors, totals
                            )
                for k in range(0 if spreading else len(batch)):
                    total = splat(0.0, 8)
                    for c in range(0, width, 8):
                        last_factors = load(factors, (3 * k + 2) * _WIDTH + c, 8)
                        total = fma(load(totals, k * _WIDTH + c, 8), last_factors, total)
                    values[first + k] += sum_lanes(total)
