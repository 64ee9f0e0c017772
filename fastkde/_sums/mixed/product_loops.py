"""The loops of the sum over all pairs as a matrix product, for many columns.

There boxes bound nothing. The product gives the logarithms of all terms, with some rounding error.
Terms that a query cannot afford so roughly are computed again from differences in float64, the
largest first. Often a few terms make up most of a sum, and then the product can be in float32.

The queries meet a strip in as many parts as the tuple `parts` is long: one in float32, two in
float64.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._runtime.elementary import exp2, log2_below
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    SPAN,
    bits,
    fma,
    load,
    lowest_bit,
    prefetch,
    splat,
    store,
    sum_lanes,
)
from fastkde._sums.mixed.budget import (
    LARGEST_SINGLE,
    SHARE_DROPPED_UNSEEN,
    Precision,
    RunningSums,
    add_exact_terms,
    add_to_sum,
    largest,
    sum_of_powers,
)
from fastkde._sums.mixed.panels import STRIP, Panels, exponent_error, scaled_offset, scratch_for
from fastkde._sums.pairs.leaves import aligned_scratch

TOGETHER = 6  # queries that share each load of the samples
DEEPEST = 2.0**45  # beyond it, float64 holds too few digits of a logarithm's fraction
_MOST_CLAIMS = 12  # a panel may spend one part in so many of the slack, or more near the end
_DEEPEST_STEP = 6.0  # powers of two
_HALF_STRIP = STRIP // 2
_BYTES_AHEAD_PER_STEP = STRIP // 4
_LN2 = math.log(2)


class _Scratch(NamedTuple):
    samples: np.ndarray  # (size,): those whose terms are to be computed again
    terms: np.ndarray  # (size,): their logarithms


@helper
def _multiply(
    panels: Panels,
    parts: tuple[int, ...],
    panel: int,
    offsets: np.ndarray,
    ahead: int,
    powers: np.ndarray,
) -> None:
    """Set `powers`, (TOGETHER, size), to b + t · x for the (d, TOGETHER) `offsets`. Both are flat.

    Meanwhile it prefetches the strips from byte `ahead` on, which hides the wait for memory.
    """
    strips, size, rows = panels.strips, panels.size, panels.strips.shape[1]
    width = STRIP if len(parts) == 1 else _HALF_STRIP
    for place in range(0, size, width):
        first = (panel * size + place) // STRIP * rows * STRIP + place % STRIP
        a0 = a1 = a2 = a3 = a4 = a5 = load(strips, first, width)
        for row in range(1, rows):
            x, at = load(strips, first + row * STRIP, width), np.uint64((row - 1) * TOGETHER)
            a0, a1 = fma(x, offsets[at], a0), fma(x, offsets[at + np.uint64(1)], a1)
            a2, a3 = fma(x, offsets[at + np.uint64(2)], a2), fma(x, offsets[at + np.uint64(3)], a3)
            a4, a5 = fma(x, offsets[at + np.uint64(4)], a4), fma(x, offsets[at + np.uint64(5)], a5)
            prefetch(strips, ahead)
            ahead += _BYTES_AHEAD_PER_STEP
        store(powers, place, a0)
        store(powers, place + size, a1)
        store(powers, place + 2 * size, a2)
        store(powers, place + 3 * size, a3)
        store(powers, place + 4 * size, a4)
        store(powers, place + 5 * size, a5)


@inline
def _power_of_two(x: float) -> float:
    return sum_lanes(exp2(splat(x, 1)))


@inline
def _log2_below(x: float) -> float:
    return sum_lanes(log2_below(splat(x, 1)))


@inline
def _add_exactly(
    precision: Precision,
    panels: Panels,
    points: np.ndarray,
    running: RunningSums,
    query: int,
    samples: np.ndarray,
    terms: np.ndarray,
) -> None:
    """Add the terms of some samples from their differences, with `terms` as scratch space."""
    d, row = points.shape[1], running.rows[query]
    whole = d - d % 8
    for i in range(len(samples)):
        sample, squares = samples[i], splat(0.0, 8)
        for axis in range(0, whole, 8):
            gaps = load(points, sample * d + axis, 8) - load(running.points, row * d + axis, 8)
            squares = fma(gaps, gaps, squares)
        squared = sum_lanes(squares)
        for axis in range(whole, d):
            squared += (points[sample, axis] - running.points[row, axis]) ** 2
        terms[i] = panels.log2_weights[sample] - 0.5 * panels.scale**2 * squared
    for i in range(len(samples), len(samples) + -len(samples) % SPAN):
        terms[i] = -np.inf
    add_exact_terms(precision, running, query, terms[: len(samples) + -len(samples) % SPAN])


@inline
def _add_panel(
    precision: Precision,
    panels: Panels,
    points: np.ndarray,
    running: RunningSums,
    query: int,
    squared: float,
    panel: int,
    powers: np.ndarray,
    scratch: _Scratch,
) -> None:
    """Add a panel to a query's sum, given b + t · x in `powers`, and |t|² as `squared`."""
    n, first, tolerance = len(points), panel * panels.size, precision.tolerance
    if 0 <= running.own[query] - first < len(powers):
        powers[running.own[query] - first] = -np.inf
    part = 1 / min(len(panels.tops) - panel, _MOST_CLAIMS)
    while True:
        lift = panels.tops[panel] + running.shifts[query]
        error = exponent_error(panels, panel, squared, lift)
        # With this added, each power is an upper bound on its shifted term's.
        constant, peak = lift - squared / 2 + error, largest(powers)
        negligible = SHARE_DROPPED_UNSEEN * tolerance / n * running.sums[query]
        if peak + constant < _log2_below(negligible):
            return
        # A true term is within `relative` times its bound of `middle` times its bound.
        loss = _LN2 * error if error < 0.01 else 1 - _power_of_two(-error)
        middle, relative = 1 - loss, loss + precision.term_error
        allowed, excess = part * running.slack[query], relative - tolerance / 2 * middle
        affordable = min(_log2_below(allowed / max(excess, 1e-30)), LARGEST_SINGLE) - constant
        if peak < affordable:
            most = sum_of_powers(precision, powers, constant)
            if most * excess <= allowed:
                add_to_sum(running, query, most * middle, most * (tolerance * middle - relative))
                return
        # Each term earns slack, so go down from the peak in steps, unless the order is unknown.
        step = _DEEPEST_STEP + exponent_error(panels, panel, squared, 0.0)
        lowest, count = max(min(affordable - 1, peak - 2), peak - step), 0
        for i in range(0, len(powers), STRIP):
            chosen = bits(load(powers, i, STRIP) >= lowest)
            while chosen:
                j, chosen = i + lowest_bit(chosen), chosen & (chosen - 1)
                prefetch(points, 8 * (first + j) * points.shape[1])
                scratch.samples[count], powers[j], count = first + j, -np.inf, count + 1
        samples = scratch.samples[:count]
        _add_exactly(precision, panels, points, running, query, samples, scratch.terms)


@parallel
def sum_all_panels(
    task: int,
    precision: Precision,
    panels: Panels,
    parts: tuple[int, ...],
    points: np.ndarray,
    running: RunningSums,
    group_size: int,
    first_panel: int,
    n_panels: int,
) -> None:
    """Add some panels to one group of queries, whose size is a multiple of `TOGETHER`."""
    d, size, centre = points.shape[1], panels.size, panels.centres[0]
    start, stop = task * group_size, min((task + 1) * group_size, len(running.rows))
    offsets, squares = scratch_for(panels.strips, group_size * d), aligned_scratch(group_size)
    powers = scratch_for(panels.strips, TOGETHER * size)
    scratch = _Scratch(np.empty(size, np.int64), aligned_scratch(size))
    for i in range(stop - start):
        point, squared = running.points[running.rows[start + i]], 0.0
        for axis in range(d):
            t = scaled_offset(point[axis], centre[axis], panels.scale)
            offsets[(i // TOGETHER * d + axis) * TOGETHER + i % TOGETHER] = t
            squared += t * t
        squares[i] = squared
    panel_bytes = size * (d + 1) * powers.itemsize
    bytes_per_product = size * len(parts) // STRIP * d * _BYTES_AHEAD_PER_STEP
    for panel in range(first_panel, min(first_panel + n_panels, len(panels.tops))):
        for i in range(0, stop - start, TOGETHER):
            ahead = min(i // TOGETHER * bytes_per_product, panel_bytes - bytes_per_product)
            ahead += (panel + 1) * panel_bytes
            _multiply(panels, parts, panel, offsets[i * d :], ahead, powers)
            for k in range(min(TOGETHER, stop - start - i)):
                own, query, squared = (
                    powers[k * size : (k + 1) * size],
                    start + i + k,
                    squares[i + k],
                )
                _add_panel(precision, panels, points, running, query, squared, panel, own, scratch)
