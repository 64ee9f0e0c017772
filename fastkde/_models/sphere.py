"""A sum of von Mises-Fisher kernels on a sphere, as a density of (latitude, longitude) in degrees.

For unit vectors, κ (u·v − 1) = −κ |u − v|² / 2. So the kernel is a Gaussian of the chord, and the
sums in three dimensions serve it. With κ = (R / h)², its peak is 1 / (2π h² (1 − e^(−2κ))) for each
unit of area.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np

from fastkde._distribution.even_points import lattice_steps
from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._geometry.sphere import moved, places_of, unit_vectors
from fastkde._grids.default_axes import Footprint
from fastkde._grids.floors import within_peak
from fastkde._grids.grid import density_at
from fastkde._grids.task import Axes
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._models.model import Model, Outline
from fastkde._neighbours.search import NeighbourSearch
from fastkde._runtime.slices import map_rows
from fastkde._sums.kernel_sum import KernelSum, same_rows
from fastkde._sums.planner import EarlyCalls
from fastkde._tree.build import kd_order

GLOBE = Domain(np.array([-90.0, -180.0]), np.array([90.0, 180.0]), np.array([np.inf, 360.0]))
NARROWEST = 1e-12  # radians; a unit vector is rounded by 1e-16
_WIDEST = 1e9  # a kernel this wide is flat to the last digit
_REACH = 4.0  # bandwidths, within which a kernel has nearly all of its mass
_VALUES_PER_DRAW = 16  # of working memory
_BLOCK = 8  # points of a grid on each axis, which are skipped together
_PEAK_PROBES, _PROBE_TOLERANCE = 256, 0.01


class SphereKernel(NamedTuple):
    """Both lengths are in one unit, whose square is that of areas."""

    bandwidth: float
    radius: float

    @property
    def angle(self) -> float:
        """1 / √κ."""
        return min(self.bandwidth / self.radius, _WIDEST)

    @property
    def in_space(self) -> Bandwidth:
        """That of the Gaussian about unit vectors."""
        return Bandwidth(np.full(3, self.angle))

    @property
    def log_scale(self) -> float:
        """What to add to the log-density of that Gaussian, for the log-density on the sphere."""
        ratio = math.sqrt(math.tau) * self.angle / -math.expm1(-2 / self.angle**2)
        return math.log(ratio) - 2 * math.log(self.radius)

    def about(self, centres: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """(n, 2) places that follow the kernel about (n, 3) vectors, from (n, 2) in [0, 1)."""
        variance = self.angle**2
        drops = -variance * np.log1p(uniforms[:, 0] * math.expm1(-2 / variance))
        return places_of(moved(centres, np.minimum(drops, 2.0), math.tau * uniforms[:, 1]))


class Sphere(Model):
    """The samples are (n, 3) unit `vectors`. Queries and draws are (m, 2) places."""

    domain = GLOBE

    def __init__(
        self,
        vectors: np.ndarray,
        weights: np.ndarray | None,
        kernel: SphereKernel,
        rtol: float,
        early_calls: EarlyCalls | None = None,
    ) -> None:
        self.kernel, self.rtol = kernel, rtol
        self.sums = KernelSum(
            vectors, weights, GAUSSIAN, kernel.in_space, rtol, early_calls=early_calls
        )

    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None = None) -> np.ndarray:
        vectors, log_scale = unit_vectors(queries), self.kernel.log_scale
        if same_rows(vectors, self.sums.points):
            return self.sums.log_density_at_samples() + log_scale
        floors = None if log_floors is None else log_floors - log_scale
        return self.sums.log_density(vectors, floors) + log_scale

    def log_density_left_out(self, *, frequencies: bool = False) -> np.ndarray:
        return self.sums.log_density_left_out(frequencies=frequencies) + self.kernel.log_scale

    def draw(self, n: int, generator: np.random.Generator) -> np.ndarray:
        def some(start: int, stop: int) -> np.ndarray:
            rows = self.sums.weights.draw_rows(stop - start, generator)
            return self.kernel.about(self.sums.points[rows], generator.random((len(rows), 2)))

        return map_rows(some, n, _VALUES_PER_DRAW)

    def typical_points(self, count: int) -> Iterator[np.ndarray]:
        """Neighbouring samples share the points out evenly, and a lattice spreads the offsets."""
        order = kd_order(self.sums.points)
        rows = order[self.sums.weights.take(order).even_rows(count)]
        uniforms = np.arange(0.5, count)[:, None] * lattice_steps(2) % 1
        yield self.kernel.about(self.sums.points[rows], uniforms)

    def grid_with_floor(self, axes: Axes, tol: float, floor: float) -> np.ndarray:
        """Point by point, near the samples alone."""
        model = self._within(rtol := 0.99 * math.log1p(tol))
        shape = tuple(map(len, axes))
        # Where even the nearest sample is this many bandwidths away, 0 is within the tolerance.
        log_peak = self.kernel.log_scale - self.sums.log_volume
        depth = log_peak - math.log(floor) - math.log(rtol) if floor and rtol else math.inf
        near = np.flatnonzero(self._near(axes, math.sqrt(2 * max(depth, 0.0))))
        density = np.zeros(shape)
        density.ravel()[near] = density_at(model.log_density, axes, near, floor)
        return density

    def on_grid(self, axes: Axes, tol: float) -> np.ndarray:
        """The guess at the peak is from the points next to some samples, however narrow it is."""
        points, weights = self.sums.points, self.sums.weights
        probes = places_of(points[weights.even_rows(min(_PEAK_PROBES, len(points)))])
        probes[:, 1] = axes[1][0] + (probes[:, 1] - axes[1][0]) % 360
        for values, axis in zip(probes.T, axes, strict=True):
            values[:] = axis.take(axis.searchsorted(values), mode="clip")
        guess = math.exp(min(self._within(_PROBE_TOLERANCE).log_density(probes).max(), 700.0))
        return within_peak(self.grid_with_floor, axes, tol, guess)

    def _within(self, rtol: float) -> Sphere:
        """A fresh model: this one may be looser than `rtol`, or slower for being tighter."""
        return Sphere(self.sums.points, self.sums.weights.given, self.kernel, rtol)

    def _near(self, axes: Axes, reach: float) -> np.ndarray:
        """A mask of a grid, true in blocks that may be within `reach` bandwidths of a sample."""
        blocks = [np.arange(len(axis)) // _BLOCK for axis in axes]
        lows = [axis[::_BLOCK] for axis in axes]
        highs = [np.append(axis[_BLOCK - 1 : -1 : _BLOCK], axis[-1]) for axis in axes]
        middles = [low / 2 + high / 2 for low, high in zip(lows, highs, strict=True)]
        centres = np.stack(np.meshgrid(*middles, indexing="ij"), axis=-1)
        chords = self._search.kth_distance(unit_vectors(centres.reshape(-1, 2)), 1)
        radii = np.radians(
            np.add.outer(*(high - own for high, own in zip(highs, middles, strict=True)))
        )
        return (chords.reshape(radii.shape) - radii <= reach * self.kernel.angle)[np.ix_(*blocks)]

    @cached_property
    def _search(self) -> NeighbourSearch:
        return NeighbourSearch(self.sums.points, "euclidean")

    def outline(self) -> Outline:
        """A degree of longitude shrinks towards the poles, so a kernel spans more of them there."""
        places, width = places_of(self.sums.points), math.degrees(self.kernel.angle)
        margin, latitudes = _REACH * width, np.abs(places[:, 0])
        nearest, farthest = (
            math.cos(math.radians(min(latitude, 90.0)))
            for latitude in (max(latitudes.min() - margin, 0.0), latitudes.max() + margin)
        )
        margins = [min(margin, 180.0), min(margin / farthest, 360.0)]
        footprint = Footprint(margins, [min(width, 180.0), min(width / nearest, 360.0)])
        return Outline(places, self.sums.weights.given, footprint)

    def mass(self, low: np.ndarray, high: np.ndarray) -> NoReturn:
        raise NotImplementedError("The mass of a box on the sphere has no closed form.")

    def support(self) -> NoReturn:
        raise NotImplementedError("A density on the sphere has two variables.")

    def knots(self, count: int) -> NoReturn:
        self.support()
