"""The loops of the mixed-precision sum over a KD-tree's leaves, for a moderate number of columns.

A group of neighbouring queries, in blocks of `LEAF`, meets the panels, nearest first. For each
panel, a query does the cheapest thing that costs it no more than a small part of its slack. It
drops the panel, by the distance to its box, or sums it in float32 with crude powers of two, or with
finer ones, or sums it in float64 from differences.
"""

from typing import Any

import numpy as np

from fastkde._runtime.elementary import (
    COARSE_EXP2_ERROR,
    CRUDE_BIAS,
    CRUDE_EXP2_ERROR,
    add_coarse_exp2,
    add_crude_exp2,
    log2_below,
)
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    bits,
    fma,
    lane_numbers,
    load,
    lowest_bit,
    maximum,
    min_lanes,
    minimum,
    narrow,
    splat,
    store,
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
    LARGEST_SINGLE,
    SHARE_DROPPED_UNSEEN,
    Precision,
    RunningSums,
)
from fastkde._sums.mixed.panel_sums import (
    COARSE,
    CRUDE,
    FINE,
    LARGEST_GROUP,
    PANEL,
    ROW,
    Group,
    sum_in_float64,
    sum_listed,
)
from fastkde._sums.mixed.panels import UNIT, Panels, exponent_error, scratch_for
from fastkde._sums.pairs.leaves import aligned_scratch
from fastkde._tree.tree import LEAF

DEEPEST = 2.0**22  # shifts must be exact in float32
# The most of its slack that a query spends on one panel. Float32 saves more time than dropping.
_TO_DROP, _TO_ESTIMATE, _TO_ROUND = 1 / 40, 1 / 40, 1 / 16
_DOUBT = 2.0  # a way is tried unless it is guessed to cost this many times too much
_LARGEST_EXPONENT_ERROR = 0.1  # up to 1.5 times which 2^error − 1 < 0.75 error
_PANELS_PER_CUT = 64
_ZERO, _UNKNOWN = np.float32(0), np.float32(np.inf)


@inline
def _list(group: Group, count: int, i: int, lanes: int) -> int:
    """Append some lanes of the block at `i` to `count` listed queries. Return the new count."""
    while lanes:
        group.listed[np.uint64(count)] = i + lowest_bit(lanes)
        count, lanes = count + 1, lanes & (lanes - 1)
    return count


@helper
def _drop_or_list(
    precision: Precision,
    panels: Panels,
    boxes: Boxes,
    running: RunningSums,
    group: Group,
    panel: int,
    start: int,
    stop: int,
    near: int,
) -> tuple[int, int]:
    """In the blocks `near`, charge the queries that drop the panel, and prepare the others.

    Returns how many it listed for a crude sum, and the blocks in which some query keeps the panel.
    """
    d = boxes.half_sides.shape[1]
    centre, half_sides = panels.centres[panel], boxes.half_sides[panel]
    top, lines = panels.tops[panel], boxes.lines[panel]
    # The margins cover the rounding of the bound's exponent, and the error of its power.
    fullness = boxes.log2_totals[panel] - top + 6 * COARSE_EXP2_ERROR
    falloff = -0.5 * (1 - (d + 8) * UNIT)
    count = blocks = 0
    while near:
        i, near = lowest_bit(near) * LEAF, near & (near - 1)
        gaps = squared = fall = splat(_ZERO, LEAF)
        for axis in range(np.uint64(d)):
            place = np.int64(axis) * ROW + i
            t = narrow((load(group.block, place, LEAF) - centre[axis]) * panels.scale)
            store(group.offsets, place + ROW, t)
            gap = maximum(abs(t) - half_sides[axis], _ZERO)
            gaps, squared = fma(gap, gap, gaps), fma(t, t, squared)
            t = fma(t, lines[axis, 0], splat(lines[axis, 1], LEAF))
            fall = fma(t, t, fall)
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
        # A guess at what the panel adds only spares the tries that are likely to fail.
        log2_guess = minimum(lift - fall + (fullness + boxes.peaks[panel]), log2_most)
        guess = add_crude_exp2(log2_guess + CRUDE_BIAS, splat(_ZERO, LEAF))
        own = load(running.own, start + i, LEAF) - panel * PANEL
        single = (
            (error < _LARGEST_EXPONENT_ERROR)
            & (log2_most < LARGEST_SINGLE)
            & (guess * (relative - precision.tolerance / 2) <= slack * (_TO_ROUND * _DOUBT))
            & ((own < 0) | (own >= PANEL))
        )
        store(group.offsets, i, constant)
        store(group.errors, i, where(kept, where(single, relative, np.inf), _ZERO))
        store(group.totals, i, where(kept, splat(_UNKNOWN, LEAF), _ZERO))
        crude = guess * CRUDE_EXP2_ERROR <= slack * (_TO_ESTIMATE * _DOUBT)
        count = _list(group, count, i, lanes & bits(single & crude))
    return count, blocks


@helper
def _list_again(
    precision: Precision, running: RunningSums, group: Group, start: int, stop: int, blocks: int
) -> int:
    """List the queries for which only a finer total may do, and say how many.

    The others' errors become those of a crude total.
    """
    count = 0
    while blocks:
        i, blocks = lowest_bit(blocks) * LEAF, blocks & (blocks - 1)
        total, error = load(group.totals, i, LEAF), load(group.errors, i, LEAF)
        slack, earned = load(running.slack, start + i, LEAF), precision.tolerance / 2
        crude = fma(error, 2.0, CRUDE_EXP2_ERROR) * 1.04  # docs/accuracy.md derives it
        too_crude = total * (crude - earned) > slack * _TO_ESTIMATE
        untried = (total == _UNKNOWN) & (error < np.inf)
        again = untried | (too_crude & (total * (error - earned) <= slack * _TO_ROUND))
        store(group.errors, i, where(again, error, crude))
        count = _list(group, count, i, bits(again) & ((1 << min(stop - start - i, LEAF)) - 1))
    return count


@inline
def _accept(precision: Precision, running: RunningSums, group: Group, start: int, i: int) -> int:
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
    group = Group(
        aligned_scratch(d * ROW),
        scratch_for(panels.strips, (1 + d) * ROW),
        scratch_for(panels.strips, ROW),
        scratch_for(panels.strips, ROW),
        np.empty(ROW, np.uint64),
        aligned_scratch(2 * PANEL),
    )
    for i in range(LARGEST_GROUP):
        row = running.rows[min(start + i, stop - 1)]
        for axis in range(d):
            group.block[axis * ROW + i] = running.points[row, axis]
    corners, cuts = aligned_scratch(2 * d * BLOCKS), aligned_scratch(BLOCKS)
    enclose_blocks(group.block, ROW, corners)
    keys, starts = aligned_scratch(boxes.middles.shape[1]), np.empty(BUCKETS + 1, np.uint64)
    order, n_blocks = np.empty(n_panels, np.int64), (stop - start + LEAF - 1) // LEAF
    rank_panels(boxes, panels.scale, corners, n_blocks, keys, starts, order)

    # A whole block drops a panel that adds under 1/N of a part of the tolerance to each sum.
    log2_share = np.log2(SHARE_DROPPED_UNSEEN * precision.tolerance / n_panels)
    store(cuts, 0, where(lane_numbers(BLOCKS) < n_blocks, splat(-2 * DEEPEST, BLOCKS), np.inf))
    met = 0
    crude: Any = np.int64(CRUDE)  # a literal would compile `sum_listed` again
    finer = COARSE if precision.coarse else FINE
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
            sum_listed(crude, panels, group, panel, count)
        again = _list_again(precision, running, group, start, stop, blocks)
        if again:
            sum_listed(finer, panels, group, panel, again)
        count = 0
        while blocks:
            i, blocks = lowest_bit(blocks) * LEAF, blocks & (blocks - 1)
            lanes = _accept(precision, running, group, start, i)
            count = _list(group, count, i, lanes & ((1 << min(stop - start - i, LEAF)) - 1))
        if count:
            sum_in_float64(precision, panels, leaves, running, group, panel, start, count)
        if met % _PANELS_PER_CUT == 0 or met & (met - 1) == 0:
            for i in range(start, stop, LEAF):
                logs = log2_below(load(running.sums, i, LEAF)) - load(running.shifts, i, LEAF)
                least = min_lanes(where(lane_numbers(LEAF) < stop - i, logs, np.inf))
                cuts[(i - start) // LEAF] = least + log2_share
