"""The limits and sizes that a user leaves open, chosen to resolve the kernel where the mass is.

An axis covers all the samples if the usual number of points resolves the kernel there. Otherwise it
leaves out far outliers and takes more points. If the largest default grid is still too coarse, it
closes in on the part with the most mass.
"""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth, inverse_factor
from fastkde._geometry.domain import Domain
from fastkde._geometry.ranges import column_ranges
from fastkde._grids.axes import read_limits, read_sizes, spaced, usual_size
from fastkde._grids.bulk import bulk_range, crowded_row, fullest_window, widest_gap
from fastkde._grids.task import Axes
from fastkde._inputs.weights import Weights
from fastkde._kernels.base import Kernel, RadialKernel
from fastkde._kernels.catalogue import EXPONENTIAL, GAUSSIAN, Hypercube
from fastkde._kernels.user import UserKernel
from fastkde._runtime.arrays import scattered

# Steps are in standard deviations of the kernel. On a step of s, a lone Gaussian's mass is off by
# up to 2 exp(−2π² / s²) on each axis: 3e-4 for 1.5, and 1.4% for 2.
_STEPS = {1: 0.5, 2: 1.0}  # by dimension
_STEP_IN_SPACE, _COARSEST_STEP = 1.5, 2.0
_MOST_POINTS = {1: 1 << 20, 2: 1 << 22, 3: 1 << 22}  # in more dimensions a grid does not grow
_MOST_GROWTH_BY_PAIRS = 16  # for a user's kernel, whose every point costs a pass over the samples
_GENTLEST_CUT = 0.9  # the share of a range that stays
_PRICE_OF_MASS = 100.0  # see `bulk_range`
_NEGLIGIBLE_SHARE = 1e-6  # of the weight
_SAMPLE_ROWS, _GLANCE_ROWS = 1 << 14, 128
GAUSSIAN_MARGIN = 4.0  # standard deviations
_SUPPORT_MARGIN = 1.01  # so that no point of the grid is on the edge, where rounding decides
_HEAVY_TAILED_MARGIN = 10.0  # bandwidths, for a user's kernel that has no variance
# Where kernels differ in width, these are shares of the mass.
_RAREST_SHARE, _SHARE_IN_A_STEP = 0.001, 0.03
_NARROW_SHARES = {1: 0.02, 2: 0.1}  # by dimension
_POINTS_SPARED = 4  # the narrow kernels get this many times fewer points than the most

Range = tuple[float, float]


class Footprint(NamedTuple):
    """What a grid needs to know of the kernel. Lengths are in the data's units, for each axis."""

    margins: list[float]  # how far from a sample its kernel has all or nearly all of its mass
    widths: list[float]  # the standard deviation along the axis, with the other coordinates fixed
    costly: bool = False  # whether each point of a grid takes a pass over the samples
    finest: list[float] | None = None  # where widths vary: narrow ones, worth some more points


def varied_footprint(points: np.ndarray, widths: np.ndarray, *, costly: bool) -> Footprint:
    """From (k, d) points that are spread like a density, and the widths of their own kernels.

    The errors that many scattered narrow kernels make in a grid's sum cancel. Those of a spike or
    of the peak of a skewed density do not, so no step may pass over much of the mass.
    """
    shares = [_RAREST_SHARE, _NARROW_SHARES.get(points.shape[1], 0.5), 0.5]
    least, narrow, usual = np.quantile(widths, shares, axis=0, method="lower")
    values, count = np.sort(points, axis=0), int(_SHARE_IN_A_STEP * len(points))
    with np.errstate(over="ignore"):
        crowded = (values[count:] - values[:-count]).min(axis=0)
    usual = crowded.clip(least, usual)
    finest = np.minimum(narrow, usual).tolist()
    return Footprint(finest, usual.tolist(), costly, finest)


def footprint_of(kernel: Kernel, bandwidth: Bandwidth) -> Footprint:
    scales, d = bandwidth.scales.tolist(), len(bandwidth.scales)
    try:
        spread = kernel.spread(d)
        reach = GAUSSIAN_MARGIN * spread
    except ValueError:
        spread, reach = 1.0, _HEAVY_TAILED_MARGIN
    if isinstance(kernel, RadialKernel) and kernel is not GAUSSIAN:
        reach = 6 * spread if kernel is EXPONENTIAL else _SUPPORT_MARGIN
    margins = [reach * scale for scale in scales]
    if isinstance(kernel, Hypercube):
        margins = [_SUPPORT_MARGIN / 2 * side for side in bandwidth.cube_extents().tolist()]
    if bandwidth.factor is not None:  # a tilted kernel is thinner than its shadow on an axis
        scales = (bandwidth.scales / np.hypot.reduce(inverse_factor(bandwidth.factor))).tolist()
    return Footprint(margins, [spread * scale for scale in scales], isinstance(kernel, UserKernel))


def choose_axes(
    points: np.ndarray,
    weights: np.ndarray | None,
    footprint: Footprint,
    domain: Domain,
    size: Any,
    limits: Any,
) -> Axes:
    """Evenly spaced axes for (n, d) samples, given a user's `size` and `limits` or None."""
    d = points.shape[1]
    sizes, given = read_sizes(size, d), read_limits(limits, d)
    most = _MOST_POINTS.get(d, 0)
    if footprint.costly:
        most = min(most, _MOST_GROWTH_BY_PAIRS * usual_size(d) ** d)
    ranges: list[Any] = given
    if any(None in pair for pair in given):
        view = _View(points, weights, footprint, domain, given)
        view.fit([max(count, usual_size(d)) for count in sizes])
        if most:
            # A size that the user chose may never resolve the kernel, so it keeps most of the mass.
            view.close_in(max(most, math.prod(sizes)), 0.0 if size is None else 0.5)
        ranges = view.limits()
    if size is None and most:
        if footprint.finest:
            needed = _points_needed(ranges, footprint.finest, _step(d))
            fine = _grown(sizes, needed, max(most // _POINTS_SPARED, math.prod(sizes)))
            sizes = list(map(max, sizes, fine, strict=True))
        sizes = _grown(sizes, _points_needed(ranges, footprint.widths, _step(d)), most)
    return spaced(sizes, given, ranges)


class _View:
    """The range of the samples that a grid shows on each axis, as it is narrowed."""

    def __init__(
        self,
        points: np.ndarray,
        weights: np.ndarray | None,
        footprint: Footprint,
        domain: Domain,
        given: list[tuple[Any, Any]],
    ) -> None:
        self._points, self._weights = _without_negligible(points, weights)
        self._footprint, self._domain, self._given = footprint, domain, given
        self._starts, self._ends, self._periods = (values.tolist() for values in domain)
        self._ranges: list[Range] = list(zip(*column_ranges(self._points).tolist(), strict=True))
        self._open = [axis for axis, pair in enumerate(given) if None in pair]
        self._sample: np.ndarray | None = None
        for axis, period in enumerate(self._periods):
            if period < math.inf:
                self._ranges[axis] = self._starts[axis], self._ends[axis]
                if axis in self._open and given[axis] != (None, None):
                    self._open.remove(axis)  # one end is given, and the cycle's is the other

    def limits(self) -> list[Range]:
        """The ranges with the kernel's margin, within the domain, or else the ends given."""
        limits, largest = [], sys.float_info.max
        for axis, (low, high) in enumerate(self._ranges):
            margin, (first, last) = self._footprint.margins[axis], self._given[axis]
            low = max(low - margin, self._starts[axis], -largest)
            high = min(high + margin, self._ends[axis], largest)
            limits.append((low if first is None else first, high if last is None else last))
        return limits

    def fit(self, sizes: list[int]) -> None:
        """Cut cycles in their gaps, and drop far outliers where so many points are too few."""
        step = _step(len(sizes))
        needed = self._needed(step)
        for axis in self._open:
            ample = (sizes[axis] - 1) * step * self._footprint.widths[axis]
            if self._periods[axis] < math.inf:
                self._cut_cycle(axis, ample)
            elif needed[axis] > sizes[axis]:
                values = np.sort(self._drawn()[:, axis])
                values[0], values[-1] = self._ranges[axis]
                self._ranges[axis] = self._bulk(axis, values, ample)

    def close_in(self, most: int, least_share: float) -> None:
        """Cut the longest range until `most` points resolve the kernel, keeping the fuller part.

        Nothing changes if no range would do, or if less than `least_share` of the mass would stay.
        """
        free = [axis for axis in self._open if self._given[axis] == (None, None)]
        if not free or math.prod(self._needed(_COARSEST_STEP)) <= most:
            return
        before, sample, widths = self._ranges.copy(), self._drawn(), self._footprint.widths
        # Axis by axis, two light clusters that line up would outweigh a heavy one.
        anchor = crowded_row(sample, np.array([most ** (1 / len(widths)) * w for w in widths]))
        while math.prod(needed := self._needed(_COARSEST_STEP)) > most:
            halves = [high / 2 - low / 2 for low, high in self._ranges]
            wide = [axis for axis in free if halves[axis] > self._footprint.margins[axis]]
            if wide:
                axis = max(wide, key=needed.__getitem__)
                # The last cuts are gentler, so that they lose no more mass than they must.
                length = halves[axis] * max(1.0, 2 * _GENTLEST_CUT * most / math.prod(needed))
                length = min(length, sys.float_info.max)
                low, high = fullest_window(np.sort(sample[:, axis]), length, anchor[axis])
                sample = sample[(sample[:, axis] >= low) & (sample[:, axis] <= high)]
            if not wide or len(sample) < least_share * len(self._drawn()):
                self._ranges = before
                return
            for axis in free:
                low, high = self._ranges[axis]
                ends = np.clip([sample[:, axis].min(), sample[:, axis].max()], low, high)
                self._ranges[axis] = ends.item(0), ends.item(1)

    def _cut_cycle(self, axis: int, ample: float) -> None:
        """Move the cycle's ends into its gap, if the bulk fills under half of it."""
        start, period = self._starts[axis], self._periods[axis]
        margin = self._footprint.margins[axis]

        def in_cycle(values: np.ndarray, first: float) -> np.ndarray:
            return first + (values - first) % period

        glance = np.sort(in_cycle(scattered(self._points, _GLANCE_ROWS)[:, axis], start))
        if period <= ample and widest_gap(glance, period)[1] < period / 2 + 2 * margin:
            return
        column = self._drawn()[:, axis]
        cut = widest_gap(np.sort(column), period)[0]
        unrolled = in_cycle(column, cut)
        low, high = self._bulk(axis, np.sort(unrolled), ample)
        # The arc keeps the cycle's own coordinates. If it lies across the ends, that is at `start`.
        shift = period * math.floor((high - start) / period)
        low, high, cut = low - shift, high - shift, cut - shift
        crosses_ends = low - margin < start or high + margin > start + period
        if high - low + 2 * margin > period / 2 or (period <= ample and not crosses_ends):
            return
        column[:] = unrolled - shift
        self._starts[axis], self._ends[axis] = cut, cut + period
        self._ranges[axis] = (cut, cut + period) if period <= ample else (low, high)

    def _needed(self, step: float) -> list[float]:
        return _points_needed(self.limits(), self._footprint.widths, step)

    def _bulk(self, axis: int, values: np.ndarray, ample: float) -> Range:
        return bulk_range(values, self._footprint.margins[axis], ample, _PRICE_OF_MASS)

    def _drawn(self) -> np.ndarray:
        """Rows that stand for equal shares of the mass, in the view's own coordinates."""
        if self._sample is None:
            if self._weights is None:
                rows = scattered(self._points, _SAMPLE_ROWS).copy()
            else:
                rows = self._points[
                    Weights(self._weights, len(self._points)).even_rows(_SAMPLE_ROWS)
                ]
            self._sample = self._domain.wrap(rows)
        return self._sample


def _without_negligible(
    points: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Drop rows that together hold a negligible share, if a glance shows that there are such."""
    if weights is None:
        return points, None
    glance = weights[:: 1 + len(weights) // _GLANCE_ROWS]
    if float(glance.min()) > _NEGLIGIBLE_SHARE * float(glance.max()):
        return points, weights
    kept = Weights(weights, len(points)).shares() > _NEGLIGIBLE_SHARE / len(points)
    return points.compress(kept, axis=0), weights[kept]


def _step(d: int) -> float:
    return _STEPS.get(d, _STEP_IN_SPACE)


def _points_needed(limits: list[Range], widths: list[float], step: float) -> list[float]:
    """On each axis, for points that are `step` widths of the kernel apart."""
    return [
        1 + max(high / 2 - low / 2, 0) / max(width, sys.float_info.min) * (2 / step)
        for (low, high), width in zip(limits, widths, strict=True)
    ]


def _grown(sizes: list[int], needed: list[float], most: int) -> list[int]:
    """The sizes raised towards those needed, as far as `most` points in all allow."""
    wanted = [max(count, min(need, most)) for count, need in zip(sizes, needed, strict=True)]
    if math.prod(wanted) > most:  # every axis gets the same share of what it needs
        wanted = [min(max(need, 2.0), most) for need in needed]
        share = (most / math.prod(wanted)) ** (1 / len(sizes))
        return [max(2, int(count * share)) for count in wanted]
    return [math.ceil(count) for count in wanted]
