"""The three steps of the Gauss transform: spread, filter and gather.

Space is cut into cubic tiles of `cells` cells a side. With B a B-spline of order p, the kernel is
    exp(−(q − x)² / 2)  ≈  Σⱼ Σₖ B(q − j) F(j − k) B(x − k)
on each axis, where j and k are the nodes of q's tile and of x's tile, which must be adjacent. A
tile owns all `side = cells + p − 1` nodes that its points touch, so tiles never share memory. Every
factor is positive, so rounding errors are relative too.

The lengths of the tuples `width` and `order` are d and p, which the compiler then knows. Points
come flattened.
"""

from typing import NamedTuple

import numpy as np

from fastkde._geometry.group_loops import hash_batch, probe
from fastkde._runtime.elementary import exact_fma
from fastkde._runtime.jit import compiled, helper, inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import REGISTER_LANES, fma, load, splat, store, sum_lanes, to_cache_line

NO_TILE, MISSED = -2.0, -1.0  # what `gather` gives in place of a sum
QUERIES_PER_TASK = 1 << 13
SAMPLES_PER_RUN = 4096  # adding in runs keeps rounding small in crowded cells
_BATCH = 64
_LANES = 8


class Tiling(NamedTuple):
    tile_size: float  # in the units of the points
    tiles_per_unit: float
    cells: int
    side: int
    zones: int  # on each axis of a tile. Each has its own error bound
    zone_bits: int  # log₂ of the cells in a zone
    spline: np.ndarray  # (p, p): the p pieces of B as polynomials about a cell's middle


class Field(NamedTuple):
    """The filtered nodes of some tiles."""

    table: np.ndarray  # the hash table over `tiles`
    tiles: np.ndarray  # (n_tiles, d)
    nodes: np.ndarray  # (n_tiles, side^d)
    floors: np.ndarray  # (n_tiles · zones^d,): the least sum that can be trusted in each zone


@inline
def _fetch(
    points: np.ndarray, rows: np.ndarray, width: tuple[int, ...], values: np.ndarray
) -> None:
    """Copy some rows together. In a loop this short, their cache misses overlap."""
    d = len(width)
    for i in range(len(rows)):
        for axis in range(d):
            values[i * d + axis] = points[np.uint64(rows[i] * d + axis)]


@helper
def _locate(
    tiling: Tiling,
    order: tuple[int, ...],
    values: np.ndarray,
    cells: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
) -> None:
    """For each coordinate i, its cell in its tile, and its p weights from `i · (p + 8) + 8` on."""
    p = len(order)
    cells_per_unit = tiling.cells / tiling.tile_size
    for i in range(len(values)):
        tile = np.floor(values[i] * tiling.tiles_per_unit)
        # Fused, the product is not rounded, so tiles far from 0 lose no digits.
        position = exact_fma(-tile, tiling.tile_size, values[i]) * cells_per_unit
        cell = np.floor(position) if position > 0 else 0.0
        cell = cell if cell < tiling.cells else tiling.cells - 1.0
        cells[i], offsets[i] = np.int32(cell), position - cell - 0.5
    for first in range(0, p, _LANES):
        for i in range(len(values)):
            pieces = load(tiling.spline, first, _LANES)
            for power in range(1, p):
                pieces = fma(pieces, offsets[i], load(tiling.spline, power * p + first, _LANES))
            store(weights, i * (p + _LANES) + _LANES + first, pieces)


@parallel
def spread_onto_tile(
    task: int,
    tiling: Tiling,
    width: tuple[int, ...],
    order: tuple[int, ...],
    points: np.ndarray,
    strengths: np.ndarray,
    rows: np.ndarray,
    spans: np.ndarray,
    blocks: np.ndarray,
) -> None:
    """Set `blocks[task]` from the range `spans[task]` of `rows`, which share a tile."""
    d = len(width)
    p = len(order)
    side, size = tiling.side, blocks.shape[1]
    start, stop = spans[task, 0], spans[task, 1]
    stride = p + _LANES
    values, offsets = np.empty(_BATCH * d), np.empty(_BATCH * d)
    cells, weights = np.empty(_BATCH * d, np.int32), np.empty((_BATCH * d + 2) * stride)
    spare = np.empty(size + _LANES if stop - start > SAMPLES_PER_RUN else 0)
    weights, spare = weights[to_cache_line(weights) :], spare[to_cache_line(spare) :]
    for i in range(_BATCH * d + 1):
        store(weights, i * stride, splat(0.0, _LANES))
    for run in range(start, stop, SAMPLES_PER_RUN):
        block = blocks[task] if run == start else spare
        for node in range(0, size, _LANES):
            store(block, node, splat(0.0, _LANES))
        for begin in range(run, min(run + SAMPLES_PER_RUN, stop), _BATCH):
            batch = rows[begin : min(begin + _BATCH, stop)]
            _fetch(points, batch, width, values)
            _locate(tiling, order, values[: len(batch) * d], cells, offsets, weights)
            if len(strengths):
                _fetch(strengths, batch, (0,), values)
            for i in range(len(batch)):
                # On the last axis, write whole cache lines, since stores across two are far slower.
                # The zeros between the weights pad them to that width.
                cell = cells[i * d + d - 1]
                corner = min(cell & -_LANES, side - stride)
                shifted = (i * d + d - 1) * stride + _LANES - (cell - corner)
                for axis in range(d - 1):
                    corner += cells[i * d + axis] * (side if axis == d - 2 else side * side)
                for first in range(0, stride, _LANES):
                    last = load(weights, shifted + first, _LANES)
                    if len(strengths):
                        last *= values[i]
                    for a in range(p if d > 2 else 1):
                        plane = last * weights[i * d * stride + _LANES + a] if d > 2 else last
                        for b in range(p if d > 1 else 1):
                            node = corner + (a * side + b) * side + first
                            share = weights[(i * d + d - 2) * stride + _LANES + b] if d > 1 else 1.0
                            store(block, node, fma(plane, share, load(block, node, _LANES)))
        if run > start:
            for node in range(0, size, _LANES):
                total = load(blocks, task * size + node, _LANES) + load(spare, node, _LANES)
                store(blocks, task * size + node, total)


@parallel
def spread_onto_line(
    task: int,
    tiling: Tiling,
    order: tuple[int, ...],
    points: np.ndarray,
    strengths: np.ndarray,
    first_tile: float,
    lines: np.ndarray,
) -> None:
    """Spread a share of unsorted 1-D points: `lines[task, tile, cell]` sums their p weights."""
    p = len(order)
    stride = p + _LANES
    offsets, cells = np.empty(_BATCH), np.empty(_BATCH, np.int32)
    weights, line = np.empty((_BATCH + 1) * stride), lines[task]
    weights = weights[to_cache_line(weights) :]
    for node in range(0, line.size, _LANES):
        store(line, node, splat(0.0, _LANES))
    stop = len(points) * (task + 1) // len(lines)
    for begin in range(len(points) * task // len(lines), stop, _BATCH):
        values = points[begin : min(begin + _BATCH, stop)]
        _locate(tiling, order, values, cells, offsets, weights)
        for i in range(len(values)):
            tile = np.floor(values[i] * tiling.tiles_per_unit) - first_tile
            cells[i] += np.int32(tile * tiling.cells)
        for i in range(len(values)):
            mass = strengths[np.uint64(begin + i)] if len(strengths) else 1.0
            shares = load(weights, i * stride + _LANES, p)
            store(line, cells[i] * p, fma(shares, mass, load(line, cells[i] * p, p)))


@compiled
def rows_on_line(
    points: np.ndarray, tiles_per_unit: float, first_tile: float, wanted: np.ndarray
) -> np.ndarray:
    """The rows of unsorted 1-D points whose tiles are `wanted`."""
    rows, count = np.empty(len(points), np.int64), 0
    for row in range(len(points)):
        if wanted[np.uint32(np.floor(points[row] * tiles_per_unit) - first_tile)]:
            rows[count] = row
            count += 1
    return rows[:count]


# out[t][rest, j] = Σ over the three tiles s beside t on the leading axis, Σₖ blocks[s][k, rest] ·
# F(j − k − (s − t) · cells). The filtered axis ends up last, so d passes restore the order of axes.
@parallel
def filter_axis(
    task: int,
    tiling: Tiling,
    taps: np.ndarray,
    blocks: np.ndarray,
    neighbours: np.ndarray,
    out: np.ndarray,
) -> None:
    side, cells = tiling.side, tiling.cells
    rests = blocks.shape[1] // side
    step = min(rests - 1, 1)  # in one dimension the eight rows below are all the same row
    target = out[task]
    # Strips of eight rows are copied together: where they lie, they would evict each other.
    strips = np.empty((side // _LANES, 3, side, _LANES))
    for begin in range(0, rests, side):
        n_strips = min(side, rests + _LANES - 1) // _LANES
        for position in range(3):
            if neighbours[task, position] < 0:
                continue
            source = blocks[neighbours[task, position]]
            for k in range(side):
                for strip in range(n_strips):
                    i = k * rests + begin + strip * _LANES
                    rows = load(source, i, _LANES) if step else splat(source[i], _LANES)
                    store(strips, ((strip * 3 + position) * side + k) * _LANES, rows)
        for strip in range(n_strips):
            for j in range(0, side, REGISTER_LANES):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0, REGISTER_LANES)
                for position in range(3):
                    if neighbours[task, position] < 0:
                        continue
                    values = strips[strip, position]
                    first_tap = len(taps) // 2 + j - (position - 1) * cells
                    for k in range(side):
                        f = load(taps, first_tap - k, REGISTER_LANES)
                        s0, s1 = fma(f, values[k, 0], s0), fma(f, values[k, 1], s1)
                        s2, s3 = fma(f, values[k, 2], s2), fma(f, values[k, 3], s3)
                        s4, s5 = fma(f, values[k, 4], s4), fma(f, values[k, 5], s5)
                        s6, s7 = fma(f, values[k, 6], s6), fma(f, values[k, 7], s7)
                node = (begin + strip * _LANES) * side + j
                for total in (s0, s1, s2, s3, s4, s5, s6, s7):
                    store(target, node, total)
                    node += step * side


@parallel
def gather(
    task: int,
    tiling: Tiling,
    width: tuple[int, ...],
    order: tuple[int, ...],
    field: Field,
    queries: np.ndarray,
    rows: np.ndarray,
    removed: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Read the sums at the queries `rows`, or at all if that is empty, less any weight `removed`.

    The error of a value v is at most ε (v + floor). That is within 2 ε of the sum v − removed if
    v − 2 removed ≥ floor; any other query is `MISSED`.
    """
    d = len(width)
    p = len(order)
    side, nodes = tiling.side, field.nodes
    stride = p + _LANES
    weights, scratch = np.empty((_BATCH * d + 1) * stride), np.empty((3, _BATCH * d))
    weights = weights[to_cache_line(weights) :]
    keys, offsets = scratch[0], scratch[1]
    cells, hashes = np.empty(_BATCH * d, np.int32), np.empty(_BATCH * d, np.uint64)
    tiles = np.empty(_BATCH, np.int32)
    stop = min((task + 1) * QUERIES_PER_TASK, len(rows) or len(sums))
    for begin in range(task * QUERIES_PER_TASK, stop, _BATCH):
        count = min(_BATCH, stop - begin)
        values = scratch[2, : count * d] if len(rows) else queries[begin * d : (begin + count) * d]
        _fetch(queries, rows[begin : begin + count], width, values)
        hash_batch(values, tiling.tiles_per_unit, keys, hashes)
        _locate(tiling, order, values, cells, offsets, weights)
        for i in range(count):
            tiles[i] = field.table[probe(field.table, field.tiles, keys, hashes, i, width)] - 1
        for i in range(count):
            row = np.uint64(rows[begin + i] if len(rows) else begin + i)
            if tiles[i] < 0:
                sums[row] = NO_TILE
                continue
            corner, zone = np.int64(tiles[i]), np.int64(tiles[i])
            for axis in range(d):
                corner = corner * side + cells[i * d + axis]
                zone = zone * tiling.zones + (cells[i * d + axis] >> tiling.zone_bits)
            products = splat(0.0, _LANES)
            for first in range(0, p, _LANES):
                total = splat(0.0, _LANES)
                for a in range(p if d > 2 else 1):
                    plane = splat(0.0, _LANES)
                    for b in range(p if d > 1 else 1):
                        line = load(nodes, corner + (a * side + b) * side + first, _LANES)
                        share = weights[(i * d + d - 2) * stride + _LANES + b] if d > 1 else 1.0
                        plane = fma(line, share, plane) if b else line * share
                    total = (
                        fma(plane, weights[i * d * stride + _LANES + a], total) if d > 2 else plane
                    )
                last = load(weights, (i * d + d - 1) * stride + _LANES + first, _LANES)
                products = fma(total, last, products) if first else total * last
            value, own = sum_lanes(products), removed[row] if len(removed) else 0.0
            sums[row] = value - own if value - 2 * own >= field.floors[np.uint64(zone)] else MISSED
