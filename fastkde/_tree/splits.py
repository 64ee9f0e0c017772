"""Ordering points so that each node of the implicit tree is a slab of its parent.

A node is a run of `order` with room for `span` points, a power of two. One pass cuts it into up to
eight slabs along one axis, by a counting sort that keeps the slabs unsorted inside. Only the bins
that a cut falls in are sorted again. Every pass is stable, so identical points stay in row order.
"""

from typing import NamedTuple

import numpy as np

from fastkde._runtime.bins import at, bin_of, equal_bins
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.parallel import parallel
from fastkde._tree.tree import LEAF

POINTS_PER_TASK = 1 << 14  # a node of up to this span is finished by one task
_MOST_BINS = 2048
_FEW = 12  # insertion sort is quicker up to here
_MOST_SLABS = 8
_MOST_SLABS_ON_A_LINE = 64


class _Scratch(NamedTuple):
    rows: np.ndarray  # a copy of the run being sorted
    bins: np.ndarray  # the bin of each of those rows
    counts: np.ndarray  # per bin: how many rows, then which segment they go to
    cursors: np.ndarray  # per segment: where its next row goes
    pending: np.ndarray  # runs that still hold a cut
    axes: np.ndarray  # (3, d): low, high and deviation of a node's sample


@helper
def _describe_axes(points: np.ndarray, rows: np.ndarray, size: int, axes: np.ndarray) -> float:
    """Describe each axis from `size` of the rows, and return the largest deviation.

    A deviation is a quarter of the mean absolute deviation, so that no sum overflows.
    """
    stride = len(rows) // size
    share = 1 / size
    widest = 0.0
    for axis in range(points.shape[1]):
        low, high, mean, deviation = np.inf, -np.inf, 0.0, 0.0
        for sweep in range(2):
            for i in range(size):
                # Golden-ratio offsets keep the sample from falling in step with gridded data.
                offset = ((i * 40503 & 0xFFFF) * stride) >> 16
                value = points[at(rows[at(i * stride + offset)]), axis]
                if sweep == 0:
                    low = value if value < low else low
                    high = value if value > high else high
                    mean += value / 4 * share
                else:
                    deviation += abs(value / 4 - mean) * share
        deviation = max(deviation, 5e-324) if low < high else 0.0
        axes[0, axis], axes[1, axis], axes[2, axis] = low, high, deviation
        widest = max(widest, deviation)
    return widest


@inline
def _widest(axes: np.ndarray) -> int:
    best = 0
    for axis in range(axes.shape[1]):
        best = axis if axes[2, axis] > axes[2, best] else best
    return best


@inline
def _slab_size(axes: np.ndarray, axis: int, span: int, sample: int) -> int:
    """Halve `axis` as often as a tree that always halves its widest side would, within a limit."""
    # In a heavy tail most slabs would be slivers. A normal sample's range stays under this.
    heavy_tailed = axes[1, axis] / 4 - axes[0, axis] / 4 > (5 + sample / 64) * axes[2, axis]
    most = _MOST_SLABS_ON_A_LINE if axes.shape[1] == 1 else 2 if heavy_tailed else _MOST_SLABS
    slab = cell = span
    while cell > LEAF and slab * most > span:
        widest = _widest(axes)
        axes[2, widest] *= 0.5
        cell >>= 1
        slab >>= widest == axis
    return slab


@helper
def _cut(points: np.ndarray, order: np.ndarray, axis: int, slab: int, scratch: _Scratch) -> None:
    """Rearrange `order` so that no value along `axis` exceeds one in a later slab."""
    rows, bins, counts, cursors, pending, axes = scratch
    low, high = axes[0, axis], axes[1, axis]
    pending[0], pending[1] = 0, len(order)
    waiting = 2
    while waiting:
        waiting -= 2
        start, stop = pending[waiting], pending[waiting + 1]
        size = stop - start
        if size <= _FEW:
            for i in range(start + 1, stop):
                row, place = order[at(i)], i
                value = points[at(row), axis]
                while place > start and points[at(order[at(place - 1)]), axis] > value:
                    order[at(place)] = order[at(place - 1)]
                    place -= 1
                order[at(place)] = row
            continue
        if low == high:
            low, high = np.inf, -np.inf
            for i in range(start, stop):
                value = points[at(order[at(i)]), axis]
                low = value if value < low else low
                high = value if value > high else high
            if low == high:
                continue

        n_bins = min(size >> 1, _MOST_BINS)
        grid = equal_bins(low, high, n_bins)
        low = high  # the sample's range serves once; later runs measure their own
        for number in range(n_bins):
            counts[number] = 0
        for i in range(size):
            rows[i] = row = order[at(start + i)]
            bins[i] = bin_of(points[at(row), axis], grid)
            counts[at(bins[i])] += 1

        # Bins between two cuts share a segment, and a bin that holds a cut has its own.
        segment, end, next_cut = 0, start, (start | (slab - 1)) + 1
        cursors[0] = start
        for number in range(n_bins):
            begin = end
            end += counts[number]
            counts[number] = segment
            if end >= next_cut:
                if end > next_cut:
                    segment += 1
                    counts[number], cursors[segment] = segment, begin
                    pending[waiting], pending[waiting + 1] = begin, end
                    waiting += 2
                segment += 1
                cursors[segment] = end
                next_cut = (end | (slab - 1)) + 1
        for i in range(size):
            target = at(counts[at(bins[i])])
            order[at(cursors[target])] = rows[i]
            cursors[target] += 1


@parallel
def split_nodes(task: int, points: np.ndarray, order: np.ndarray, nodes: np.ndarray) -> None:
    """Split the node (start, span) = `nodes[task]`, and leave there the span of its parts.

    That span is 0 if the parts need no more splitting.
    """
    first, whole = nodes[task, 0], nodes[task, 1]
    size = min(whole, len(order) - first)
    scratch = _Scratch(
        np.empty(size, np.int64),
        np.empty(size, np.uint16),
        np.empty(_MOST_BINS, np.int64),
        np.empty(2 * _MOST_SLABS_ON_A_LINE + 2, np.int64),
        np.empty(2 * _MOST_SLABS_ON_A_LINE + 2, np.int64),
        np.empty((3, points.shape[1])),
    )
    stack = np.empty(4 * _MOST_SLABS_ON_A_LINE, np.int64)
    stack[0], stack[1] = first, whole
    waiting = 2
    nodes[task, 1] = 0
    while waiting:
        waiting -= 2
        start, span = stack[waiting], stack[waiting + 1]
        rows = order[start : start + span]
        if len(rows) <= LEAF:
            continue
        while span >= 2 * len(rows):
            span >>= 1
        sample = min(16 + (len(rows) >> 6), 256)
        if not (
            _describe_axes(points, rows, sample, scratch.axes)
            or _describe_axes(points, rows, len(rows), scratch.axes)
        ):
            continue  # the points are identical
        axis = _widest(scratch.axes)
        slab = _slab_size(scratch.axes, axis, span, sample)
        _cut(points, rows, axis, slab, scratch)
        if whole > POINTS_PER_TASK:
            nodes[task, 1] = slab
        elif slab > LEAF:
            for part in range(start, start + len(rows), slab):
                stack[waiting], stack[waiting + 1] = part, slab
                waiting += 2
