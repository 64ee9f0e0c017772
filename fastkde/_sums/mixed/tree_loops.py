"""The loops of the mixed-precision sum over a KD-tree's leaves, for a moderate number of columns.

A group of neighbouring queries, in blocks of `LEAF`, meets the panels, nearest first. For each
panel, a query does the cheapest thing that costs it no more than a small part of its slack. It
drops the panel, by the distance to its box, or sums it in float32, or sums it in float64 from
differences.
"""

from typing import NamedTuple

import numpy as np

from fastkde._runtime.elementary import (
    COARSE_EXP2_ERROR,
    add_coarse_exp2,
    add_single_exp2,
    exp2,
    log2_below,
    rough_exp2,
)
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    Vector,
    bits,
    fma,
    lane_numbers,
    load,
    lowest_bit,
    max_lanes,
    maximum,
    min_lanes,
    minimum,
    narrow,
    splat,
    store,
    sum_lanes,
    where,
    widen,
)
from fastkde._sums.mixed.boxes import (
    BLOCKS,
    BUCKETS,
    Boxes,
    enclose_blocks,
    log2_bounds,
    rank_panels,
)
from fastkde._sums.mixed.budget import (
    DECAY,
    LARGEST_EXACT,
    LARGEST_SINGLE,
    SHARE_DROPPED_UNSEEN,
    Precision,
    RunningSums,
    add_to_sum,
    follow_peak,
)
from fastkde._sums.mixed.panels import STRIP, UNIT, Panels, exponent_error, scratch_for
from fastkde._sums.pairs.leaves import aligned_scratch
from fastkde._tree.tree import LEAF

PANEL = 4 * LEAF
LARGEST_GROUP = BLOCKS * LEAF
DEEPEST = 2.0**22  # shifts must be exact in float32
_ROW = LARGEST_GROUP + 16  # not a power of two, so that rows do not evict each other
_HALF = STRIP // 2
# The most of its slack that a query spends on one panel. Float32 saves more time than dropping.
_TO_DROP, _TO_ROUND = 1 / 40, 1 / 16
_LARGEST_EXPONENT_ERROR = 0.1  # up to which 2^error − 1 < 0.75 error
_PANELS_PER_CUT = 64
_ZERO = np.float32(0)


class _Group(NamedTuple):
    """The scratch space of one group of queries."""

    block: np.ndarray  # (d, _ROW), flattened: their coordinates
    offsets: np.ndarray  # (1 + d, _ROW) float32, flattened: top + shift − |t|²/2, and then t
    totals: np.ndarray  # (_ROW,) float32: the sum over the current panel
    errors: np.ndarray  # (_ROW,) float32: its relative error; infinite to ask for float64
    listed: np.ndarray  # (_ROW,): the queries that sum it in float32


@helper
def _drop_or_list(
    precision: Precision,
    panels: Panels,
    boxes: Boxes,
    running: RunningSums,
    group: _Group,
    panel: int,
    start: int,
    stop: int,
    near: int,
) -> tuple[int, int]:
    """In the blocks `near`, charge the queries that drop the panel, and prepare the others.

    Returns how many it listed for float32, and the blocks in which some query keeps the panel.
    """
    d = boxes.half_sides.shape[1]
    centre, half_sides = panels.centres[panel], boxes.half_sides[panel]
    top, extent = panels.tops[panel], panels.extents[panel]
    # The margins cover the rounding of the bound's exponent, and the error of its power.
    fullness = boxes.log2_totals[panel] - top + 6 * COARSE_EXP2_ERROR
    falloff = -0.5 * (1 - (d + 8) * UNIT)
    count = blocks = 0
    while near:
        i, near = lowest_bit(near) * LEAF, near & (near - 1)
        gaps = squared = splat(_ZERO, LEAF)
        for axis in range(np.uint64(d)):
            place = np.int64(axis) * _ROW + i
            t = narrow((load(group.block, place, LEAF) - centre[axis]) * panels.scale)
            store(group.offsets, place + _ROW, t)
            gap = maximum(abs(t) - half_sides[axis], _ZERO)
            gaps, squared = fma(gap, gap, gaps), fma(t, t, squared)
        lift = narrow(load(running.shifts, start + i, LEAF)) + top
        log2_most = minimum(fma(gaps, falloff, lift) + fullness, 2 * LARGEST_SINGLE)
        most = add_coarse_exp2(log2_most, splat(_ZERO, LEAF))
        slack = load(running.slack, start + i, LEAF)
        kept = most > slack * _TO_DROP
        store(running.slack, start + i, where(kept, slack, fma(slack, DECAY, -most)))
        lanes = bits(kept) & ((1 << min(stop - start - i, LEAF)) - 1)
        if not lanes:
            continue

        blocks |= 1 << (i // LEAF)
        constant = fma(squared, -0.5, lift)
        error = exponent_error(panels, panel, squared, lift)
        relative = fma(error, 0.75, 1.08 * precision.term_error)
        # About the least that the panel can add. If even that is too much for float32, do not try.
        least = add_coarse_exp2(
            minimum(constant + (fullness - extent / 4), log2_most), splat(_ZERO, LEAF)
        )
        own = load(running.own, start + i, LEAF) - panel * PANEL
        single = (
            (error < _LARGEST_EXPONENT_ERROR)
            & (log2_most < LARGEST_SINGLE)
            & (least * (relative - precision.tolerance / 2) <= slack * _TO_ROUND)
            & ((own < 0) | (own >= PANEL))
        )
        store(group.offsets, i, constant)
        store(group.errors, i, where(kept, where(single, relative, np.inf), _ZERO))
        store(group.totals, i, where(kept, splat(np.float32(1), LEAF), _ZERO))
        lanes &= bits(single)
        while lanes:
            group.listed[np.uint64(count)] = i + lowest_bit(lanes)
            count, lanes = count + 1, lanes & (lanes - 1)
    return count, blocks


@inline
def _add_powers(coarse: bool, a: Vector, b: Vector, total: Vector) -> Vector:
    if coarse:
        return add_coarse_exp2(b, add_coarse_exp2(a, total))
    return add_single_exp2(b, add_single_exp2(a, total))


@inline
def _sum_in_float32(coarse: bool, panels: Panels, group: _Group, panel: int, count: int) -> None:
    """Set the totals of the listed queries. Four at a time share each load of the samples."""
    strips, offsets, listed = panels.strips, group.offsets, group.listed
    rows = strips.shape[1]
    for spare in range(count, count + 3):
        listed[spare] = listed[0]
    for j in range(np.uint64(0), np.uint64(count), np.uint64(4)):
        i0, i1 = listed[j], listed[j + np.uint64(1)]
        i2, i3 = listed[j + np.uint64(2)], listed[j + np.uint64(3)]
        s0 = s1 = s2 = s3 = splat(_ZERO, _HALF)
        for strip in range(PANEL // STRIP):
            first = (panel * (PANEL // STRIP) + strip) * rows * STRIP
            a0 = a1 = a2 = a3 = load(strips, first, _HALF)
            b0 = b1 = b2 = b3 = load(strips, first + _HALF, _HALF)
            for row in range(1, rows):
                x = load(strips, first + row * STRIP, _HALF)
                y = load(strips, first + row * STRIP + _HALF, _HALF)
                at = np.uint64(row * _ROW)
                a0, b0 = fma(x, offsets[at + i0], a0), fma(y, offsets[at + i0], b0)
                a1, b1 = fma(x, offsets[at + i1], a1), fma(y, offsets[at + i1], b1)
                a2, b2 = fma(x, offsets[at + i2], a2), fma(y, offsets[at + i2], b2)
                a3, b3 = fma(x, offsets[at + i3], a3), fma(y, offsets[at + i3], b3)
            s0 = _add_powers(coarse, a0 + offsets[i0], b0 + offsets[i0], s0)
            s1 = _add_powers(coarse, a1 + offsets[i1], b1 + offsets[i1], s1)
            s2 = _add_powers(coarse, a2 + offsets[i2], b2 + offsets[i2], s2)
            s3 = _add_powers(coarse, a3 + offsets[i3], b3 + offsets[i3], s3)
        group.totals[i0], group.totals[i1] = sum_lanes(s0), sum_lanes(s1)
        group.totals[i2], group.totals[i3] = sum_lanes(s2), sum_lanes(s3)


@helper
def _sum_listed(
    precision: Precision, panels: Panels, group: _Group, panel: int, count: int
) -> None:
    if precision.coarse:  # as a constant, it takes the branch out of the loop
        _sum_in_float32(True, panels, group, panel, count)
    else:
        _sum_in_float32(False, panels, group, panel, count)


@inline
def _accept(precision: Precision, running: RunningSums, group: _Group, start: int, i: int) -> int:
    """Add the float32 totals that a block of queries can afford. Return the lanes that cannot."""
    total, error = load(group.totals, i, LEAF), load(group.errors, i, LEAF)
    slack, tolerance = load(running.slack, start + i, LEAF), precision.tolerance
    fine = total * (error - tolerance / 2) <= slack * _TO_ROUND
    earned = where(fine, total * (tolerance - error), _ZERO)
    store(running.slack, start + i, fma(slack, DECAY, earned))
    store(
        running.sums,
        start + i,
        load(running.sums, start + i, LEAF) + widen(where(fine, total, _ZERO)),
    )
    return bits(~fine)


@helper
def _sum_in_float64(
    precision: Precision,
    panels: Panels,
    leaves: np.ndarray,
    running: RunningSums,
    panel: int,
    query: int,
) -> None:
    n_leaves, d, _ = leaves.shape
    point, falloff = running.points[running.rows[query]], -0.5 * panels.scale * panels.scale
    while True:
        total, peak = splat(0.0, LEAF), splat(-np.inf, LEAF)
        for leaf in range(panel * (PANEL // LEAF), min((panel + 1) * (PANEL // LEAF), n_leaves)):
            squared = splat(0.0, LEAF)
            for axis in range(np.uint64(d)):
                gap = load(leaves, (leaf * d + np.int64(axis)) * LEAF, LEAF) - point[axis]
                squared = fma(gap, gap, squared)
            power = fma(squared, falloff, load(panels.log2_weights, leaf * LEAF, LEAF))
            own = running.own[query] - leaf * LEAF
            if 0 <= own < LEAF:
                power = where(lane_numbers(LEAF) == own, -np.inf, power)
            peak, power = maximum(peak, power), power + running.shifts[query]
            total += rough_exp2(power) if precision.rough else exp2(power)
        if not bits(peak > LARGEST_EXACT - running.shifts[query]):
            break
        follow_peak(running, query, max_lanes(peak))
    value = sum_lanes(total)
    add_to_sum(running, query, value, precision.tolerance * value)


@parallel
def sum_near_panels(
    task: int,
    precision: Precision,
    panels: Panels,
    boxes: Boxes,
    leaves: np.ndarray,
    running: RunningSums,
    group_size: int,
) -> None:
    """Sum for one group of queries, whose size is a multiple of `LEAF`."""
    n_panels, d = boxes.half_sides.shape
    start, stop = task * group_size, min((task + 1) * group_size, len(running.rows))
    group = _Group(
        aligned_scratch(d * _ROW),
        scratch_for(panels.strips, (1 + d) * _ROW),
        scratch_for(panels.strips, _ROW),
        scratch_for(panels.strips, _ROW),
        np.empty(_ROW, np.uint64),
    )
    for i in range(LARGEST_GROUP):
        row = running.rows[min(start + i, stop - 1)]
        for axis in range(d):
            group.block[axis * _ROW + i] = running.points[row, axis]
    corners, cuts = aligned_scratch(2 * d * BLOCKS), aligned_scratch(BLOCKS)
    enclose_blocks(group.block, _ROW, corners)
    keys, starts = aligned_scratch(boxes.middles.shape[1]), np.empty(BUCKETS + 1, np.uint64)
    order, n_blocks = np.empty(n_panels, np.int64), (stop - start + LEAF - 1) // LEAF
    rank_panels(boxes, panels.scale, corners, n_blocks, keys, starts, order)

    # A whole block drops a panel that adds under 1/N of a part of the tolerance to each sum.
    log2_share = np.log2(SHARE_DROPPED_UNSEEN * precision.tolerance / n_panels)
    store(cuts, 0, where(lane_numbers(BLOCKS) < n_blocks, splat(-2 * DEEPEST, BLOCKS), np.inf))
    met = 0
    for rank in range(n_panels):
        panel = int(order[rank])
        near = bits(log2_bounds(boxes, panels.scale, corners, panel) > load(cuts, 0, BLOCKS))
        if not near:
            continue
        met += 1
        count, blocks = _drop_or_list(
            precision, panels, boxes, running, group, panel, start, stop, near
        )
        if count:
            _sum_listed(precision, panels, group, panel, count)
        while blocks:
            i, blocks = lowest_bit(blocks) * LEAF, blocks & (blocks - 1)
            lanes = _accept(precision, running, group, start, i)
            lanes &= (1 << min(stop - start - i, LEAF)) - 1
            while lanes:
                query, lanes = start + i + lowest_bit(lanes), lanes & (lanes - 1)
                _sum_in_float64(precision, panels, leaves, running, panel, query)
        if met % _PANELS_PER_CUT == 0 or met & (met - 1) == 0:
            for i in range(start, stop, LEAF):
                logs = log2_below(load(running.sums, i, LEAF)) - load(running.shifts, i, LEAF)
                least = min_lanes(where(lane_numbers(LEAF) < stop - i, logs, np.inf))
                cuts[(i - start) // LEAF] = least + log2_share
