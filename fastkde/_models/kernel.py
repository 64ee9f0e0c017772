"""A weighted sum of one kernel about some samples. A normal density is such a sum of one term."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fastkde._distribution.boxes import box_masses
from fastkde._distribution.cumulative import Cumulative
from fastkde._distribution.intervals import Unfolded, as_boxes, unfold
from fastkde._distribution.sampling import draw_samples, has_even_offsets, typical_samples
from fastkde._distribution.sections import SectionTerms, folded_inside, marginal_kernel, section
from fastkde._folding.domain_sum import DomainSum
from fastkde._geometry.bandwidth import on_axes
from fastkde._geometry.domain import Domain
from fastkde._geometry.ranges import column_ranges
from fastkde._grids.axes import evenly
from fastkde._grids.default_axes import footprint_of
from fastkde._grids.grid import grid_density
from fastkde._grids.task import Axes
from fastkde._inputs.tables import Table
from fastkde._kernels.base import RadialKernel
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._models.mixture import sum_of
from fastkde._models.model import RANDOM_DRAWS, Model, Outline, Section
from fastkde._runtime.arrays import for_loops
from fastkde._runtime.slices import map_rows
from fastkde._sums.kernel_sum import KernelSum

_VALUES_PER_INTERVAL = 8  # of working memory
_TAIL_KNOTS = [(0, -8), (0, -3), (0, -1), (-1, 0), (-1, 1), (-1, 3), (-1, 8)]  # sample, bandwidths
_LINE_DEPTH = 14.0  # nats below its peak, at which a kernel is cut off on a line
_POINTS_PER_BANDWIDTH = 64
_LEAST_LINE_POINTS, _MOST_LINE_POINTS = 2048, 1 << 20
_LEAST_QUANTILES = 1 << 14
_LINE_TOLERANCE = 1e-5  # a nearly flat density turns a small error into much mass


class KernelModel(Model):
    """The density of some `sums`, which also hold the samples, the kernel and the bandwidth."""

    sums: KernelSum | DomainSum

    def __init__(self, sums: KernelSum) -> None:
        self.sums = self._free = sums
        self.domain = self._folding = Domain.free(sums.points.shape[1])
        self.rtol = sums.rtol

    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None = None) -> np.ndarray:
        return self.sums.log_density(queries, log_floors)

    def score(self, queries: Table) -> np.ndarray:
        return self.sums.score(queries)

    def log_density_at_samples(self) -> np.ndarray:
        return self.sums.log_density_at_samples()

    def log_density_left_out(self, *, frequencies: bool = False) -> np.ndarray:
        return self.sums.log_density_left_out(frequencies=frequencies)

    def mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        if self.width == 1 and len(low) > 1:
            return self.interval_masses(low[:, 0], high[:, 0])
        boxes, factors = self._boxes(low, high)
        return box_masses(self._unfolded, boxes, self.sums.rtol) * factors

    def interval_masses(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """`mass` for one variable, from a table that takes a sort to build and is then kept."""

        def masses(start: int, stop: int) -> np.ndarray:
            boxes, factors = self._boxes(low[start:stop, None], high[start:stop, None])
            return np.minimum(self._cumulative.masses(boxes[:, 0]), 1.0) * factors

        with np.errstate(over="ignore", under="ignore"):
            return map_rows(masses, len(low), _VALUES_PER_INTERVAL)

    def mass_below(self, x: np.ndarray) -> np.ndarray:
        return self._cumulative.below(x)

    def mass_above(self, x: np.ndarray) -> np.ndarray:
        return self._cumulative.above(x)

    def draw(self, n: int, generator: np.random.Generator) -> np.ndarray:
        return draw_samples(self.sums, n, generator)

    def typical_points(self, count: int) -> Iterator[np.ndarray]:
        return typical_samples(self.sums, count)

    def typical_log_densities(self, count: int = RANDOM_DRAWS) -> np.ndarray:
        if self.width == 1 and (logs := self._at_even_quantiles()) is not None:
            return logs
        even = has_even_offsets(self.sums.kernel, self.width)
        return super().typical_log_densities(count // 2 if even else count)

    def on_grid(self, axes: Axes, tol: float) -> np.ndarray:
        return grid_density(self._free, axes, tol)

    def grid_with_floor(self, axes: Axes, tol: float, floor: float) -> np.ndarray:
        return grid_density(self._free, axes, tol, floor)

    def outline(self) -> Outline:
        footprint = footprint_of(self.sums.kernel, self.sums.bandwidth)
        return Outline(self.sums.points, self.sums.weights.given, footprint)

    def support(self) -> tuple[float, float]:
        if self._unfolded.kernel.compact:
            return self._ends(1.0)
        return self.domain.low.item(), self.domain.high.item()

    def knots(self, count: int) -> np.ndarray:
        values, scale = self._cumulative.values, self._cumulative.scale
        values = self.domain.wrap(values[:, None])[:, 0]
        tails = [values.item(end) + distance * scale for end, distance in _TAIL_KNOTS]
        ends = np.nan_to_num(self._ends(float(self._unfolded.reach(0.0))))
        return np.concatenate([values[:: 1 + len(values) // count], tails, ends]).clip(*ends)

    def folded(self, domain: Domain) -> Model:
        from fastkde._models.folded import Folded  # which is built on this class

        return Folded(DomainSum.around(self._free, domain))

    def marginal(self, axes: np.ndarray) -> KernelModel:
        if axes.tolist() == list(range(self.width)):
            return self
        sums = self.sums
        kernel = marginal_kernel(sums.kernel, sums.bandwidth, len(axes))
        points, bandwidth = sums.points.take(axes, axis=1), on_axes(sums.bandwidth, axes)
        return self._like(self.domain.on_axes(axes), points, sums.weights.given, kernel, bandwidth)

    def section(self, axes: np.ndarray, values: np.ndarray) -> Section | None:
        sums, weights, given = self.sums, self.sums.weights, self.domain.on_axes(axes)
        logs = np.zeros(weights.n) if weights.given is None else np.log(weights.given)
        whole = SectionTerms(
            self.domain.wrap(sums.points), logs - weights.log_total, sums.bandwidth
        )
        terms = section(whole, sums.kernel, self.domain, axes, given.wrap(values[None])[0])
        if given.outside(values[None]) is not None or not len(terms.points):
            return None
        domain, sections = self.domain.on_axes(np.delete(np.arange(self.width), axes)), []
        for points, logs, bandwidth in folded_inside(terms, domain):
            own = np.exp(logs - (top := logs.max()))
            model = self._like(domain, for_loops(points), own, sums.kernel, bandwidth)
            sections.append(Section(model, float(top + np.log(own.sum()))))
        return sum_of(sections)

    def _like(self, domain: Domain, *terms: Any) -> KernelModel:
        """A model as accurate as this, of other points, weights, kernel and bandwidth."""
        from fastkde._models.folded import kernel_model  # which is built on this class

        points, weights, kernel, bandwidth = terms
        # It chooses its methods as if it will be reused, so that it needs no history of calls.
        options: Any = {"algorithm": self._free.algorithm, "early_calls": {-1: math.inf}}
        confined = domain if domain.confined.any() else None
        return kernel_model(confined, points, weights, kernel, bandwidth, self.rtol, **options)

    def _boxes(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The boxes as `_unfolded` takes them, and a factor for each one's mass."""
        return as_boxes(low, high), np.ones(len(low))

    def _ends(self, reach: float) -> tuple[float, float]:
        """For one variable, the range that is within so many radii of the samples."""
        margin = reach * self.sums.kernel.on_a_line()[1] * self.sums.bandwidth.scales.item()
        low, high = column_ranges(self.sums.points).ravel().tolist()
        return max(low - margin, self.domain.low.item()), min(
            high + margin, self.domain.high.item()
        )

    @cached_property
    def _unfolded(self) -> Unfolded:
        return unfold(self._free, self._folding)

    @cached_property
    def _cumulative(self) -> Cumulative:
        return Cumulative(self._unfolded, self.sums.rtol)

    def _at_even_quantiles(self) -> np.ndarray | None:
        """The log-density at evenly spaced quantiles, if a grid can resolve the kernel."""
        kernel, scale = self.sums.kernel, self.sums.bandwidth.scales.item()
        if not isinstance(kernel, RadialKernel) or kernel.shape.flat:  # plateaus need exact values
            return None
        low, high = self._ends(float(kernel.reach(_LINE_DEPTH)))
        size = max((high - low) / scale * _POINTS_PER_BANDWIDTH, _LEAST_LINE_POINTS)
        if not (size <= _MOST_LINE_POINTS and (high - low) / size > 1e-9 * max(-low, high, 1e-200)):
            return None
        axis = evenly(low, high, int(size))
        density = self.on_grid((axis,), _LINE_TOLERANCE)
        if not 1e-280 < (peak := density.max()) < 1e280:
            return None
        below = np.append(0.0, np.cumsum(density[1:] + density[:-1]))
        count = max(_LEAST_QUANTILES, len(axis) // 2)
        quantiles = np.interp(np.arange(0.5, count), below * (count / below[-1]), axis)
        if kernel is GAUSSIAN:
            values = np.interp(quantiles, axis, density / peak) * peak
        else:  # no straight line follows a kink
            values = self.on_grid((np.maximum.accumulate(quantiles),), _LINE_TOLERANCE)
        with np.errstate(divide="ignore"):
            return np.log(values)
