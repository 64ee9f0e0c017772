"""Kernel sums on a line, from the moments of the samples in short pieces.

The line is cut into equal cells, and again at each break: a place where the kernel around some grid
point has a jump or a kink. A sample's piece is its cell plus the number of breaks at or below it.
Both only grow along the line, so that sum names each piece once.

Each grid point has three knots: the least float in its reach, itself, and the least float past its
reach. Between two knots its kernel is smooth, and the samples there are some whole cells, plus the
part of the last cell before the second knot, less the part of the first cell before the first knot.
"""

from typing import Any, NamedTuple

import numpy as np

from fastkde._kernels.base import Shape
from fastkde._kernels.dispatch import compact_value, cubic_sum
from fastkde._runtime.jit import compiled, inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    Vector,
    bit_count,
    bits,
    floor,
    fma,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)

LANES = 32  # grid points that take a cell together: enough to hide the latency of `exp2`
NARROW = 8  # grid points that take a sample together
MOMENTS = 4
LOW, CENTRE, HIGH = range(3)  # the knots
_PROBE = 4  # breaks that a sample is compared with at once
_BATCH = 256  # samples whose cells are found together, in a loop that vectorises


class Cells(NamedTuple):
    """Equal cells along a line."""

    origin: float  # the first point of the grid
    per_unit: float
    first: float  # where that point is, in cells
    last: float  # the first and last cells also take whatever lies beyond them
    slots: float  # of the index to the breaks, for each cell


@inline
def _position(cells: Cells, x: float) -> float:
    return min(max((x - cells.origin) * cells.per_unit + cells.first, 0.0), cells.last)


@inline
def _positions(cells: Cells, x: Vector) -> Vector:
    return minimum(maximum((x - cells.origin) * cells.per_unit + cells.first, 0.0), cells.last)


@inline
def _edges(centres: Vector, gap: float) -> Vector:
    """The least float x with x − centre ≥ gap, after rounding, for each centre. By bisection."""
    middle, slack = centres + gap, (abs(centres) + abs(gap)) * 1e-15
    below, above = middle - slack, middle + slack
    while bits((below < middle) & (middle < above)):
        reached = middle - centres >= gap
        below, above = where(reached, below, middle), where(reached, middle, above)
        middle = below + (above - below) * 0.5
    return above


@compiled
def cut_line(
    axis: np.ndarray, low_gap: float, high_gap: float, cuts: tuple[bool, bool, bool], cells: Cells
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The knots, and as breaks those of the three kinds that `cuts` names.

    Returns the knots, (3, m + LANES) with the last point repeated until `LANES` divides m; the
    breaks in order; the flat index in the knots of each break; and the number of breaks before each
    slot. Knots and breaks end with infinities.
    """
    m = -(-len(axis) // LANES) * LANES
    pitch, count = m + LANES, m * (int(cuts[0]) + int(cuts[1]) + int(cuts[2]))
    knots, breaks = np.empty(3 * pitch), np.empty(count + _PROBE)
    for point in range(m):
        knots[CENTRE * pitch + point] = axis[min(point, len(axis) - 1)]
    for point in range(0, m, LANES):
        centres = load(knots, CENTRE * pitch + point, LANES)
        store(knots, LOW * pitch + point, _edges(centres, low_gap))
        store(knots, HIGH * pitch + point, _edges(centres, high_gap))
    for kind in range(3):
        store(knots, kind * pitch + m, splat(np.inf, LANES))
    store(breaks, count, splat(np.inf, _PROBE))

    owners = np.empty(count, np.uint32)
    earlier = np.zeros(int(cells.last * cells.slots) + 2, np.uint32)
    low = np.uint32(LOW * pitch + (0 if cuts[LOW] else m))
    centre = np.uint32(CENTRE * pitch + (0 if cuts[CENTRE] else m))
    high = np.uint32(HIGH * pitch + (0 if cuts[HIGH] else m))
    for rank in range(count):
        if knots[low] <= min(knots[centre], knots[high]):
            owner, low = low, np.uint32(low + 1)
        elif knots[centre] <= knots[high]:
            owner, centre = centre, np.uint32(centre + 1)
        else:
            owner, high = high, np.uint32(high + 1)
        owners[rank], breaks[rank] = owner, knots[owner]
        earlier[np.uint32(_position(cells, knots[owner]) * cells.slots) + 1] = rank + 1
    most = np.uint32(0)
    for slot in range(len(earlier)):
        earlier[slot] = most = max(most, earlier[slot])
    return knots.reshape(3, pitch), breaks, owners, earlier


@inline
def _rank(breaks: np.ndarray, rank: Any, x: float) -> int:
    """The number of breaks at or below x, which is at least `rank`."""
    while True:
        passed = bit_count(bits(load(breaks, rank, _PROBE) <= x))
        rank += passed
        if passed < _PROBE:
            return rank


@parallel
def add_moments(
    task: int,
    bounds: np.ndarray,
    copies: np.ndarray,
    samples: np.ndarray,
    weights: np.ndarray,
    cells: Cells,
    breaks: np.ndarray,
    earlier: np.ndarray,
) -> None:
    """Add to each piece's Σ w tᵏ for k = 0 to 3, where t is measured from its cell's centre."""
    moments, offsets = copies[task], np.empty(_BATCH)
    homes, slots = np.empty(_BATCH, np.uint32), np.empty(_BATCH, np.uint32)
    odd, upper = (lane_numbers(MOMENTS) & 1) > 0, lane_numbers(MOMENTS) > 1
    for start in range(bounds[task], bounds[task + 1], _BATCH):
        batch = samples[start : min(start + _BATCH, bounds[task + 1])]
        for i in range(len(batch)):
            position = _position(cells, batch[i])
            homes[i], slots[i] = np.int32(position), np.int32(position * cells.slots)
            offsets[i] = position - np.floor(position) - 0.5
        for i in range(len(batch)):
            piece, t = np.int64(homes[i]), splat(offsets[i], MOMENTS)
            if len(breaks) > _PROBE:
                piece += _rank(breaks, np.int64(earlier[slots[i]]), batch[i])
            weight = weights[np.uint64(start + i)] if len(weights) else 1.0
            term = where(odd, t * weight, weight)
            before = load(moments, MOMENTS * piece, MOMENTS)
            store(moments, MOMENTS * piece, fma(term, where(upper, t * t, 1.0), before))


@compiled
def join_pieces(
    moments: np.ndarray,
    cells: Cells,
    length: float,
    breaks: np.ndarray,
    owners: np.ndarray,
    size: int,
) -> np.ndarray:
    """Turn the start of `moments` into Σ w (t · length)ᵏ / k! for each cell but the last.

    Returns (MOMENTS, size): the same for the part of its cell before each knot that is a break.
    """
    parts, spare = np.empty((MOMENTS, size)), np.empty(MOMENTS)
    spare[0], spare[1], spare[2], spare[3] = 1.0, length, length**2 / 2, length**3 / 6
    factors, total, cell = load(spare, 0, MOMENTS), splat(0.0, MOMENTS), 0
    for rank in range(len(owners) + 1):
        home = int(_position(cells, breaks[rank]))
        total += load(moments, MOMENTS * (cell + rank), MOMENTS)
        while cell < home:
            store(moments, MOMENTS * cell, total * factors)
            cell += 1
            total = load(moments, MOMENTS * (cell + rank), MOMENTS)
        if rank < len(owners):
            store(spare, 0, total * factors)
            for power in range(MOMENTS):
                parts[power, owners[rank]] = spare[power]
    return parts


@parallel
def sum_cells(
    task: int,
    shape: Shape,
    cells: Cells,
    length: float,
    knots: np.ndarray,
    moments: np.ndarray,
    parts: np.ndarray,
    error: float,
    per_task: int,
    sums: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Fill `per_task` sums, and their errors: `error` times the scales that `cubic_sum` gives."""
    pitch, zero, one = knots.shape[1], splat(0.0, LANES), splat(1.0, LANES)
    compact, kinked = shape.compact, shape.kinked
    for point in range(task * per_task, min((task + 1) * per_task, len(sums)), LANES):
        centres = _positions(cells, load(knots, CENTRE * pitch + point, LANES))
        lows = floor(_positions(cells, load(knots, LOW * pitch + point, LANES)))
        highs = floor(_positions(cells, load(knots, HIGH * pitch + point, LANES)))
        highs += 0.0 if compact else 1.0
        total, error_scale = zero, zero
        stop = min(_position(cells, knots[HIGH, point + LANES - 1]) + 1, cells.last)
        for cell in range(int(_position(cells, knots[LOW, point])), int(stop)):
            at = np.uint64(MOMENTS * cell)
            if moments[at] == 0:
                continue
            value, scale = cubic_sum(
                shape,
                (cell + 0.5 - centres) * length,
                where(centres >= cell + 1.0, -one, one),
                splat(moments[at], LANES),
                splat(moments[at + np.uint64(1)], LANES),
                splat(moments[at + np.uint64(2)], LANES),
                splat(moments[at + np.uint64(3)], LANES),
            )
            within = (lows <= float(cell)) & (highs > float(cell))
            total += where(within, value, 0.0)
            error_scale += where(within, scale, 0.0)
        for end in range(4):  # of the kernel's left side, and then of its right
            kind = (end + 1) // 2
            if not (kinked if kind == CENTRE else compact):
                continue
            at_knot, size = kind * pitch + point, parts.shape[1]
            value, scale = cubic_sum(
                shape,
                (floor(_positions(cells, load(knots, at_knot, LANES))) + 0.5 - centres) * length,
                -one if end < 2 else one,
                load(parts, at_knot, LANES),
                load(parts, at_knot + size, LANES),
                load(parts, at_knot + 2 * size, LANES),
                load(parts, at_knot + 3 * size, LANES),
            )
            total += value if end & 1 else -value
            error_scale += scale if kind == HIGH else zero
        store(sums, point, total)
        store(errors, point, error_scale * error)


@parallel
def add_samples(
    task: int,
    bounds: np.ndarray,
    sums: np.ndarray,
    samples: np.ndarray,
    weights: np.ndarray,
    cells: Cells,
    breaks: np.ndarray,
    earlier: np.ndarray,
    shape: Shape,
    radius: float,
    knots: np.ndarray,
) -> None:
    """Add each sample's kernel to the points in its reach. The breaks are the `HIGH` knots."""
    own, pitch, zero, one = sums[task], knots.shape[1], splat(0.0, NARROW), splat(1.0, NARROW)
    slots, kept = np.empty(_BATCH, np.uint32), np.empty((_BATCH, 2), np.int64)
    for start in range(bounds[task], bounds[task + 1], _BATCH):
        batch, count = samples[start : min(start + _BATCH, bounds[task + 1])], np.uint64(0)
        for i in range(len(batch)):
            slots[i] = np.int32(_position(cells, batch[i]) * cells.slots)
        for i in range(len(batch)):  # drop those out of reach, without a branch to mispredict
            point = _rank(breaks, np.int64(earlier[slots[i]]), batch[i])
            kept[count, 0], kept[count, 1] = start + i, point
            count += np.uint64(knots[LOW, np.uint64(point)] <= batch[i])
        for i in range(count):
            row, point = np.uint64(kept[i, 0]), kept[i, 1]
            x, weight = samples[row], splat(weights[row] if len(weights) else 1.0, NARROW)
            while knots[LOW, np.uint64(point)] <= x:
                point &= -NARROW  # vectors that overlap would stall the next load
                u = abs(load(knots, CENTRE * pitch + point, NARROW) - x) * (1 / radius)
                if shape.compact and not shape.flat:
                    value = compact_value(shape, u * u, 1.0, 1.0, weight)
                else:
                    value = cubic_sum(shape, u, one, weight, zero, zero, zero)[0]
                value = where(load(knots, LOW * pitch + point, NARROW) <= x, value, 0.0)
                value = where(load(knots, HIGH * pitch + point, NARROW) > x, value, 0.0)
                store(own, point, load(own, point, NARROW) + value)
                point += NARROW
