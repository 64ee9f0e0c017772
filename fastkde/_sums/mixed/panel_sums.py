"""The sum of one panel at each listed query of a group, in float32 or in float64."""

from typing import Any, NamedTuple

import numpy as np

from fastkde._runtime.elementary import (
    CRUDE_BIAS,
    add_coarse_exp2,
    add_crude_exp2,
    add_single_exp2,
)
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.simd import (
    SPAN,
    Vector,
    fma,
    load,
    splat,
    store,
    sum_lanes,
)
from fastkde._sums.mixed.boxes import (
    BLOCKS,
)
from fastkde._sums.mixed.budget import (
    Precision,
    RunningSums,
    add_exact_terms,
)
from fastkde._sums.mixed.panels import STRIP, Panels
from fastkde._tree.tree import LEAF

PANEL = 4 * LEAF
LARGEST_GROUP = BLOCKS * LEAF
ROW = LARGEST_GROUP + 16  # not a power of two, so that rows do not evict each other
_HALF = STRIP // 2
CRUDE, COARSE, FINE = range(3)  # grades of a power of two in float32
_ZERO = np.float32(0)


class Group(NamedTuple):
    """The scratch space of one group of queries."""

    block: np.ndarray  # (d, ROW), flattened: their coordinates
    offsets: np.ndarray  # (1 + d, ROW) float32, flattened: top + shift − |t|²/2, and then t
    totals: np.ndarray  # (ROW,) float32: the sum over the current panel; infinite until it is known
    errors: np.ndarray  # (ROW,) float32: its relative error; infinite to ask for float64
    listed: np.ndarray  # (ROW,): the queries that sum it next
    terms: np.ndarray  # (2, PANEL), flattened: log₂ of two queries' terms in float64


@inline
def _add_powers(grade: int, a: Vector, b: Vector, total: Vector) -> Vector:
    if grade == CRUDE:
        return add_crude_exp2(b, add_crude_exp2(a, total))
    if grade == COARSE:
        return add_coarse_exp2(b, add_coarse_exp2(a, total))
    return add_single_exp2(b, add_single_exp2(a, total))


@inline
def _sum_in_float32(grade: int, panels: Panels, group: Group, panel: int, count: int) -> None:
    """Four queries at a time share each load of the samples."""
    strips, offsets, listed = panels.strips, group.offsets, group.listed
    rows = strips.shape[1]
    for spare in range(count, count + 3):
        listed[spare] = listed[0]
    for j in range(np.uint64(0), np.uint64(count), np.uint64(4)):
        i0, i1 = listed[j], listed[j + np.uint64(1)]
        i2, i3 = listed[j + np.uint64(2)], listed[j + np.uint64(3)]
        bias = np.float32(CRUDE_BIAS if grade == CRUDE else 0)
        c0, c1 = offsets[i0] + bias, offsets[i1] + bias
        c2, c3 = offsets[i2] + bias, offsets[i3] + bias
        s0 = s1 = s2 = s3 = splat(_ZERO, _HALF)
        for strip in range(PANEL // STRIP):
            first = (panel * (PANEL // STRIP) + strip) * rows * STRIP
            a0 = a1 = a2 = a3 = load(strips, first, _HALF)
            b0 = b1 = b2 = b3 = load(strips, first + _HALF, _HALF)
            for row in range(1, rows):
                x = load(strips, first + row * STRIP, _HALF)
                y = load(strips, first + row * STRIP + _HALF, _HALF)
                at = np.uint64(row * ROW)
                a0, b0 = fma(x, offsets[at + i0], a0), fma(y, offsets[at + i0], b0)
                a1, b1 = fma(x, offsets[at + i1], a1), fma(y, offsets[at + i1], b1)
                a2, b2 = fma(x, offsets[at + i2], a2), fma(y, offsets[at + i2], b2)
                a3, b3 = fma(x, offsets[at + i3], a3), fma(y, offsets[at + i3], b3)
            s0 = _add_powers(grade, a0 + c0, b0 + c0, s0)
            s1 = _add_powers(grade, a1 + c1, b1 + c1, s1)
            s2 = _add_powers(grade, a2 + c2, b2 + c2, s2)
            s3 = _add_powers(grade, a3 + c3, b3 + c3, s3)
        group.totals[i0], group.totals[i1] = sum_lanes(s0), sum_lanes(s1)
        group.totals[i2], group.totals[i3] = sum_lanes(s2), sum_lanes(s3)


@helper
def sum_listed(grade: int, panels: Panels, group: Group, panel: int, count: int) -> None:
    """Set the totals of the listed queries, in float32."""
    if grade == CRUDE:  # as a constant, it takes the branch out of the loop
        _sum_in_float32(CRUDE, panels, group, panel, count)
    elif grade == COARSE:
        _sum_in_float32(COARSE, panels, group, panel, count)
    else:
        _sum_in_float32(FINE, panels, group, panel, count)


@helper
def sum_in_float64(
    precision: Precision,
    panels: Panels,
    leaves: np.ndarray,
    running: RunningSums,
    group: Group,
    panel: int,
    start: int,
    count: int,
) -> None:
    """Add a panel to the sums of the listed queries. Two at a time share each load of it."""
    n_leaves, d, _ = leaves.shape
    first, falloff = panel * PANEL, -0.5 * panels.scale * panels.scale
    size, block, terms = min(PANEL, n_leaves * LEAF - first), group.block, group.terms
    for j in range(0, count, 2):
        i0, i1 = group.listed[np.uint64(j)], group.listed[np.uint64(min(j + 1, count - 1))]
        for place in range(0, size, SPAN):
            at = (first + (place & -LEAF)) * d + (place & (LEAF - 1))
            a = b = splat(0.0, SPAN)
            for axis in range(d):
                x, row = load(leaves, at + axis * LEAF, SPAN), np.uint64(axis * ROW)
                u, v = x - block[row + i0], x - block[row + i1]
                a, b = fma(u, u, a), fma(v, v, b)
            log2_weights = load(panels.log2_weights, first + place, SPAN)
            store(terms, place, fma(a, falloff, log2_weights))
            store(terms, place + PANEL, fma(b, falloff, log2_weights))
        for k in range(min(2, count - j)):
            query: Any = start + np.int64(i1 if k else i0)
            own = running.own[query] - first
            if 0 <= own < size:
                terms[k * PANEL + own] = -np.inf
            add_exact_terms(precision, running, query, terms[k * PANEL :][:size])
