"""The masses of many intervals under a density of one variable, in O((n + m) log n)."""

from functools import cached_property

import numpy as np

from fastkde._distribution.cumulative_loops import (
    LEAVES_PER_TASK,
    QUERIES_PER_TASK,
    SAMPLES_PER_LEAF,
    MomentTree,
    measure_leaves,
    merge_nodes,
    scan_intervals,
    sum_below,
    sum_parts_below,
)
from fastkde._distribution.intervals import Unfolded, interval_images
from fastkde._kernels.base import RadialKernel
from fastkde._runtime.slices import run, task_count

_ROUNDING_DEPTH, _UNDERFLOW_DEPTH = 37.0, 760.0  # nats
_IMAGES_AT_ONCE = 1 << 16


class Cumulative:
    """A model's mass in intervals, each within `rtol` of itself, and in a tail to rounding."""

    def __init__(self, unfolded: Unfolded, rtol: float) -> None:
        self.unfolded, self.scale = unfolded, float(unfolded.scales[0])
        self._tolerance = min(rtol, 0.01) / 2 + 1e-12
        values, weights = unfolded.free.points[:, 0], unfolded.free.weights.relative
        if weights is None:
            self.values, self._weights = np.sort(values), np.ones(len(values))
        else:
            order = np.argsort(values)
            self.values, self._weights = values[order], weights[order]

    def below(self, x: np.ndarray) -> np.ndarray:
        """The mass of the free density below each x."""
        return _below(self._line, x)

    def above(self, x: np.ndarray) -> np.ndarray:
        """The mass of the free density above each x."""
        return _below(self._mirrored, -x)

    def masses(self, intervals: np.ndarray) -> np.ndarray:
        """For (m, 3) of (low, high, width). Images are added nearest first, while they matter."""
        domain, reach, masses = self.unfolded.domain, self.unfolded.reach, self._free(intervals)
        if not domain.confined[0]:
            return masses
        rows = np.flatnonzero(
            (intervals[:, 2] > 0) & (intervals[:, :2] != (-np.inf, np.inf)).any(1)
        )
        sides, done = intervals[rows], 1
        crowd = 1 + self.scale / domain.lengths[0]  # images within a bandwidth
        while len(rows):
            distances = self.scale * reach(1e-16 / crowd * masses[rows])
            # The nearest three come first: without them a mass may be far too low to judge by.
            farthest = 0.0 if done < 3 and domain.lengths[0] < np.inf else np.max(distances)
            count = 2 if done < 3 else 1 + _IMAGES_AT_ONCE // len(rows)
            cells = domain.cells(0, farthest)[done : done + (1 if len(rows) > 4096 else count)]
            if not len(cells):
                break
            images, done = interval_images(domain, 0, sides, cells), done + len(cells)
            gaps = np.maximum(images[..., 0] - self.values[-1], self.values[0] - images[..., 1])
            near = gaps < distances
            parts = np.zeros(near.shape)
            parts[near] = self._free(images[near])
            masses[rows] += parts.sum(axis=0)
        return masses

    def _free(self, intervals: np.ndarray) -> np.ndarray:
        """The free mass, from the nearer end of the line. Where that cancels, from its parts."""
        low, high, _ = intervals.T
        larger, smaller = np.empty((2, len(intervals)))
        upper = low > self._median
        for mirrored, rows in enumerate(map(_selection, (~upper, upper))):
            if len(low[rows]):
                ends = (-low[rows], -high[rows]) if mirrored else (high[rows], low[rows])
                tree = self._mirrored if mirrored else self._line
                larger[rows], smaller[rows] = (_below(tree, end) for end in ends)
        masses = larger - smaller
        rows = self._cancelled(intervals, larger, smaller)
        if len(rows):  # in a gap between samples, those on each side have a tail of their own
            low, high = low[rows], high[rows]
            larger, smaller = _parts_below(self._line, high, low, low)
            more, less = _parts_below(self._mirrored, -low, -high, np.nextafter(-low, np.inf))
            masses[rows] = (larger - smaller) + (more - less)
            rows = rows[self._cancelled(intervals[rows], larger + more, smaller + less)]
        if len(rows):  # slivers are summed sample by sample
            tree, exact = self._line, np.empty(len(rows))
            nearest = self.values.searchsorted(intervals[rows, 0]).clip(max=len(self.values) - 1)
            run(
                scan_intervals, len(rows), tree, tree.moments[1, 0], intervals[rows], nearest, exact
            )
            masses[rows] = exact
        return masses

    def _cancelled(
        self, intervals: np.ndarray, larger: np.ndarray, smaller: np.ndarray
    ) -> np.ndarray:
        """The rows where the difference of two tails is not accurate enough."""
        rows = np.flatnonzero((smaller > 0) & (intervals[:, 2] > 0) & (intervals[:, 2] < np.inf))
        (low, high, widths), larger, smaller = intervals[rows].T, larger[rows], smaller[rows]
        # The rounding of a tail grows with its depth, and the ends of an image are rounded too.
        errors = smaller * (1e-15 * (8 - np.log(smaller)))
        errors += np.abs((high - low) / widths - 1) * larger
        return rows[errors > self._tolerance * (larger - smaller)]

    @cached_property
    def _median(self) -> float:
        if self.unfolded.free.weights.given is None:
            return float(self.values[len(self.values) // 2])
        below = np.cumsum(self._weights)
        return float(self.values[below.searchsorted(below[-1] / 2)])

    @cached_property
    def _line(self) -> MomentTree:
        return _make_line(self.unfolded.kernel, self.scale, self.values, self._weights)

    @cached_property
    def _mirrored(self) -> MomentTree:
        return _make_line(self.unfolded.kernel, self.scale, -self.values[::-1], self._weights[::-1])


def _make_line(
    kernel: RadialKernel, scale: float, values: np.ndarray, weights: np.ndarray
) -> MomentTree:
    n, n_leaves = len(values), task_count(len(values), SAMPLES_PER_LEAF)
    moments = np.zeros((2 << (n_leaves - 1).bit_length(), kernel.series_terms))
    padded = np.empty(n_leaves * SAMPLES_PER_LEAF), np.zeros(n_leaves * SAMPLES_PER_LEAF)
    ends = float(kernel.reach(_ROUNDING_DEPTH)), float(kernel.reach(_UNDERFLOW_DEPTH))
    tree = MomentTree(kernel.shape, scale, *padded, moments, *ends)
    tree.values[:n], tree.values[n:], tree.weights[:n] = values, values[-1], weights
    run(measure_leaves, task_count(n_leaves, LEAVES_PER_TASK), tree)
    merge_nodes(tree)
    return tree


def _below(tree: MomentTree, x: np.ndarray) -> np.ndarray:
    """The share of the tree's mass below each x. Ends are often all equal, or already in order."""
    if not len(x):
        return np.empty(0)
    rising = len(x) == 1 or not np.count_nonzero(x[1:] < x[:-1])
    falling = len(x) == 1 or not np.count_nonzero(x[1:] > x[:-1])
    order: slice | np.ndarray
    if rising and falling:
        order = slice(1)
    else:
        order = slice(None) if rising else slice(None, None, -1) if falling else np.argsort(x)
    queries = np.ascontiguousarray(x[order])
    found = np.empty(len(queries))
    n_tasks = task_count(len(queries), QUERIES_PER_TASK)
    run(sum_below, n_tasks, tree, tree.moments[1, 0], queries, found)
    if isinstance(order, slice):
        return np.ascontiguousarray(found[order]) if len(found) == len(x) else found.repeat(len(x))
    masses = np.empty(len(x))
    masses[order] = found
    return masses


def _parts_below(
    tree: MomentTree, high: np.ndarray, low: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """(2, m): the share of the mass below each end that comes from samples from `least` on."""
    ends, found = np.append(high, low), np.empty(2 * len(low))
    n_tasks = task_count(len(ends), QUERIES_PER_TASK)
    run(sum_parts_below, n_tasks, tree, tree.moments[1, 0], ends, np.tile(least, 2), found)
    return found.reshape(2, -1)


def _selection(mask: np.ndarray) -> slice | np.ndarray:
    return slice(None) if mask.all() else np.flatnonzero(mask)
