"""The three steps of the Gauss transform: spread, filter and gather.

Space is cut into cubic tiles of `cells` cells a side. With B a B-spline of order p, the kernel is
    exp(−(q − x)² / 2)  ≈  Σⱼ Σₖ B(q − j) F(j − k) B(x − k)
on each axis, where j and k are the nodes of q's tile and of x's tile, which must be adjacent. A
tile owns all `side = cells + p − 1` nodes that its points touch, so tiles never share memory. Every
factor is positive, so rounding errors are relative too.

The lengths of the tuples `width` and `order` are d and p, which the compiler then knows.
"""

from typing import NamedTuple

import numpy as np

from fastkde._core.elementary import exact_fma
from fastkde._core.jit import inline
from fastkde._core.parallel import parallel
from fastkde._core.simd import fma, load, splat, store, sum_lanes

NO_TILE, MISSED = -2.0, -1.0  # what `gather` gives in place of a sum
QUERIES_PER_TASK = 1 << 13
_RUN = 4096  # samples are added in runs, which keeps rounding small in crowded cells
_LANES = 8


class Lattice(NamedTuple):
    tile_size: float  # in the units of the points
    tiles_per_unit: float
    cells: int
    side: int
    spline: np.ndarray  # (p, p): the p pieces of B as polynomials about a cell's middle


@inline
def _place(
    lattice: Lattice,
    points: np.ndarray,
    row: int,
    width: tuple[int, ...],
    order: tuple[int, ...],
    weights: np.ndarray,
) -> int:
    """Put a point's spline weights on each axis in `weights`; return its first node in its tile."""
    p = len(order)
    node = 0
    for axis in range(len(width)):
        x = points[np.uint64(row), axis]
        tile = np.floor(x * lattice.tiles_per_unit)
        # Fused, the product is not rounded, so tiles far from 0 lose no digits.
        position = exact_fma(-tile, lattice.tile_size, x) * (lattice.cells / lattice.tile_size)
        cell = min(max(int(position), 0), lattice.cells - 1)
        fraction = position - cell - 0.5
        values = load(lattice.spline, 0, p)
        for power in range(1, p):
            values = fma(values, fraction, load(lattice.spline, power * p, p))
        store(weights, axis * p, values)
        node = node * lattice.side + cell
    return node


@parallel
def spread(
    task: int,
    lattice: Lattice,
    width: tuple[int, ...],
    order: tuple[int, ...],
    points: np.ndarray,
    masses: np.ndarray,
    spans: np.ndarray,
    blocks: np.ndarray,
) -> None:
    """Set `blocks[task]` from the points in the range `spans[task]`, which share a tile."""
    d = len(width)
    p = len(order)
    side = lattice.side
    size = blocks.shape[1]
    start, stop = spans[task, 0], spans[task, 1]
    weights = np.empty((d, p))
    spare = np.empty(size if stop - start > _RUN else 0)
    for first in range(start, stop, _RUN):
        block = blocks[task] if first == start else spare
        for node in range(0, size, _LANES):
            store(block, node, splat(0.0, _LANES))
        for row in range(first, min(first + _RUN, stop)):
            corner = _place(lattice, points, row, width, order, weights)
            last = load(weights, (d - 1) * p, p) * (masses[row] if len(masses) else 1.0)
            for a in range(p if d > 2 else 1):
                plane = last * (weights[0, a] if d > 2 else 1.0)
                for b in range(p if d > 1 else 1):
                    node = corner + (a * side + b) * side
                    share = weights[d - 2, b] if d > 1 else 1.0
                    store(block, node, fma(plane, share, load(block, node, p)))
        if first > start:
            for node in range(0, size, _LANES):
                total = load(blocks, task * size + node, _LANES) + load(spare, node, _LANES)
                store(blocks, task * size + node, total)


# out[t][rest, j] = Σ over the three tiles s beside t on the leading axis, Σₖ blocks[s][k, rest] ·
# F(j − k − (s − t) · cells). The filtered axis ends up last, so d passes restore the order of axes.
@parallel
def filter_axis(
    task: int,
    lattice: Lattice,
    taps: np.ndarray,
    blocks: np.ndarray,
    neighbours: np.ndarray,
    out: np.ndarray,
) -> None:
    side, cells = lattice.side, lattice.cells
    rests = blocks.shape[1] // side
    step = np.uint64(rests > 1)  # in one dimension the eight rows below are all the same row
    target = out[task]
    for rest in range(0, rests, 8):
        for j in range(0, side, _LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0, _LANES)
            for position in range(3):
                if neighbours[task, position] < 0:
                    continue
                source = blocks[neighbours[task, position]]
                first_tap = len(taps) // 2 + j - (position - 1) * cells
                for k in range(side):
                    f = load(taps, first_tap - k, _LANES)
                    i = np.uint64(k * rests + rest)
                    s0 = fma(f, source[i], s0)
                    s1 = fma(f, source[i + step], s1)
                    s2 = fma(f, source[i + step * np.uint64(2)], s2)
                    s3 = fma(f, source[i + step * np.uint64(3)], s3)
                    s4 = fma(f, source[i + step * np.uint64(4)], s4)
                    s5 = fma(f, source[i + step * np.uint64(5)], s5)
                    s6 = fma(f, source[i + step * np.uint64(6)], s6)
                    s7 = fma(f, source[i + step * np.uint64(7)], s7)
            for row, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                store(target, (rest + row * np.int64(step)) * side + j, total)


@parallel
def gather(
    task: int,
    lattice: Lattice,
    width: tuple[int, ...],
    order: tuple[int, ...],
    fields: np.ndarray,
    floors: np.ndarray,
    queries: np.ndarray,
    tiles: np.ndarray,
    removed: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Read each query's sum from the field of its tile, less the weight `removed`, if any.

    The error of a value v is at most ε (v + floor). That is within 2 ε of the sum v − removed if
    v − 2 removed ≥ floor; any other query is `MISSED`.
    """
    d = len(width)
    p = len(order)
    side = lattice.side
    weights = np.empty((d, p))
    for row in range(task * QUERIES_PER_TASK, min((task + 1) * QUERIES_PER_TASK, len(queries))):
        tile = tiles[row]
        if tile < 0:
            sums[row] = NO_TILE
            continue
        corner = tile * fields.shape[1] + _place(lattice, queries, row, width, order, weights)
        total = splat(0.0, p)
        for a in range(p if d > 2 else 1):
            plane = splat(0.0, p)
            for b in range(p if d > 1 else 1):
                nodes = load(fields, corner + (a * side + b) * side, p)
                plane = fma(nodes, weights[d - 2, b] if d > 1 else 1.0, plane)
            total = fma(plane, weights[0, a] if d > 2 else 1.0, total)
        value = sum_lanes(total * load(weights, (d - 1) * p, p))
        own = removed[row] if len(removed) else 0.0
        sums[row] = value - own if value - 2 * own >= floors[tile] else MISSED
