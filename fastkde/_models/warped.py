"""Any model f of warped variables, as a density of the original ones: p(x) = |g′(x)| f(g(x))."""

import math
import sys
from collections.abc import Iterator

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._geometry.warp import Warp
from fastkde._grids.task import Axes
from fastkde._inputs.tables import Table
from fastkde._models.model import Detail, Model, Section
from fastkde._sums.kernel_sum import same_rows

_LARGEST = sys.float_info.max


class Warped(Model):
    """The `inner` model lives on the image of `domain`, which is free by default.

    If the inner model holds the images of some (n, d) `samples`, it can be asked at those.
    """

    def __init__(
        self,
        inner: Model,
        warp: Warp,
        domain: Domain | None = None,
        samples: np.ndarray | None = None,
    ) -> None:
        self.inner, self.warp, self.samples = inner, warp, samples
        self.domain = warp.within_support(domain or Domain.free(inner.width))
        self.rtol = inner.rtol
        self._open_ends = np.array([own.support for own in warp.columns]).T

    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None = None) -> np.ndarray:
        images, log_slopes = self.warp(queries), self.warp.log_slope(queries)
        inside = self._inside(queries, log_slopes)
        images = images[inside]
        images.clip(-_LARGEST, _LARGEST, out=images)
        low, high, _ = self.inner.domain
        for axis in self._walled:  # rounding in g must not take a point on a bound outside
            images[:, axis] = images[:, axis].clip(low[axis], high[axis])
        logs, log_slopes = np.full(len(queries), -np.inf), log_slopes[inside]
        floors = None if log_floors is None else log_floors[inside] - log_slopes
        logs[inside] = self.inner.log_density(images, floors)
        logs[inside] += log_slopes
        return logs

    def score(self, queries: Table) -> np.ndarray:
        if self.samples is not None and same_rows(queries.values, self.samples):
            return self.log_density_at_samples()
        return queries.map(self.log_density)

    def log_density_at_samples(self) -> np.ndarray:
        return self._with_slopes(self.inner.log_density_at_samples())

    def log_density_left_out(self, *, frequencies: bool = False) -> np.ndarray:
        return self._with_slopes(self.inner.log_density_left_out(frequencies=frequencies))

    def mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        low, high = self.warp(low), self.warp(high)
        axes = self.warp.axes
        high[:, axes] = np.maximum(high[:, axes], low[:, axes])  # whatever the rounding in g
        return self.inner.mass(low, high)

    def mass_below(self, x: np.ndarray) -> np.ndarray:
        return self.inner.mass_below(self.warp(x[:, None])[:, 0])

    def mass_above(self, x: np.ndarray) -> np.ndarray:
        return self.inner.mass_above(self.warp(x[:, None])[:, 0])

    def draw(self, n: int, generator: np.random.Generator) -> np.ndarray:
        return self._back(self.inner.draw(n, generator))

    def typical_points(self, count: int) -> Iterator[np.ndarray]:
        return map(self._back, self.inner.typical_points(count))

    def grid_with_floor(self, axes: Axes, tol: float, floor: float) -> np.ndarray:
        """The slopes magnify the inner grid's error, so its floor is lowered to match."""
        shape = tuple(map(len, axes))
        places, images, slopes = zip(
            *map(self._warped_axis, range(len(axes)), axes, strict=True), strict=True
        )
        if not all(map(len, places)):
            return np.zeros(shape)
        for own in slopes:
            floor = min(floor / max(float(own.max()), sys.float_info.min), _LARGEST)
        values = self.inner.grid_with_floor(images, tol, floor)
        with np.errstate(over="ignore", under="ignore"):
            for axis in self.warp.axes:
                np.moveaxis(values, axis, -1)[...] *= slopes[axis]
        if values.shape == shape:
            return values
        density = np.zeros(shape)
        density[np.ix_(*places)] = values
        return density

    def detail(self, count: int) -> Detail:
        images, margins, widths, costly = self.inner.detail(count)
        points = np.nan_to_num(self._back(images))
        with np.errstate(all="ignore"):
            for axis in self.warp.axes:
                stretches = np.exp(-self.warp.columns[axis].log_slope(points[:, axis]))
                margins[:, axis] *= stretches
                widths[:, axis] *= stretches
        return Detail(points, margins, widths, costly)

    def support(self) -> tuple[float, float]:
        ends = self.warp.inverse(np.array(self.inner.support())[:, None])[:, 0]
        walls = np.array(self.inner.domain[:2])[:, 0]
        exact = np.where(self.inner.support() == walls, np.array(self.domain[:2])[:, 0], ends)
        return exact.item(0), exact.item(1)

    def knots(self, count: int) -> np.ndarray:
        knots = self.warp.inverse(self.inner.knots(count)[:, None])[:, 0]
        # A step outwards makes up for the rounding in g and its inverse.
        ends = np.array([knots.min(), knots.max()])
        with np.errstate(over="ignore", invalid="ignore"):
            ends += np.array([-1e-12, 1e-12]) * np.abs(ends)
        return np.nan_to_num(np.append(knots, ends)).clip(*self.support())

    def folded(self, domain: Domain) -> Model:
        """The mass is reflected in the warped variables."""
        image = self.warp.image(domain)
        inner = self.inner.folded(image) if image.confined.any() else self.inner
        return Warped(inner, self.warp, domain, self.samples)

    def marginal(self, axes: np.ndarray) -> Model:
        return self._on_axes(self.inner.marginal(axes), axes)

    def section(self, axes: np.ndarray, values: np.ndarray) -> Section | None:
        warp, point = Warp([self.warp.columns[axis] for axis in axes]), values[None]
        log_slope = warp.log_slope(point).item()
        if not math.isfinite(log_slope) or self.domain.on_axes(axes).outside(point) is not None:
            return None
        images = np.nan_to_num(warp(point)[0]).clip(*self.inner.domain.on_axes(axes).walls)
        if (found := self.inner.section(axes, images)) is None:
            return None
        rest = np.delete(np.arange(self.width), axes)
        return Section(self._on_axes(found.model, rest), found.log_weight + log_slope)

    def _on_axes(self, inner: Model, axes: np.ndarray) -> Model:
        """A model of some of the warped variables, as one of the original variables."""
        warp = Warp([self.warp.columns[axis] for axis in axes])
        return Warped(inner, warp, self.domain.on_axes(axes)) if warp.axes else inner

    @property
    def _walled(self) -> list[int]:
        """The warped axes on which the inner model has a bound."""
        confined = self.inner.domain.confined
        return [axis for axis in self.warp.axes if confined[axis]]

    def _with_slopes(self, logs: np.ndarray) -> np.ndarray:
        """The inner model's log-densities at its samples, overwritten by this model's."""
        assert self.samples is not None
        return np.add(logs, self.warp.log_slope(self.samples), out=logs)

    def _inside(self, queries: np.ndarray, log_slopes: np.ndarray) -> np.ndarray | slice:
        """The rows in the domain, less those at an end of the support, where g is infinite."""
        inside = np.isfinite(log_slopes)
        if (outside := self.domain.outside(queries) if self._walled else None) is not None:
            inside &= ~outside
        return slice(None) if inside.all() else inside

    def _back(self, images: np.ndarray) -> np.ndarray:
        """Points of the inner model as points at which the density is defined."""
        points, (low, high, _) = self.warp.inverse(images), self.domain
        least, most = np.nextafter(self._open_ends, self._open_ends[::-1])
        for axis in self.warp.axes:
            ends = max(low[axis], least[axis]), min(high[axis], most[axis])
            points[:, axis] = points[:, axis].clip(*ends)
        return points

    def _warped_axis(self, axis: int, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The places on a grid's axis that are in the domain, and g and its slope there."""
        if axis not in self.warp.axes:
            return np.arange(len(x)), x, np.ones(len(x))
        own, (low, high, _), inner = self.warp.columns[axis], self.domain, self.inner.domain
        with np.errstate(all="ignore"):
            slopes = np.exp(own.log_slope(x))
            places = np.flatnonzero((x >= low[axis]) & (x <= high[axis]) & (slopes < np.inf))
            images = np.nan_to_num(own.apply(x[places]).clip(inner.low[axis], inner.high[axis]))
        return places, np.maximum.accumulate(images), slopes[places]
