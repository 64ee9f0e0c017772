"""What every fitted density offers. `Questions` answers users from these methods alone."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._grids.default_axes import Footprint, varied_footprint
from fastkde._grids.floors import glance_at_peak, within_peak
from fastkde._grids.task import Axes
from fastkde._inputs.tables import Table
from fastkde._inputs.weights import Weights
from fastkde._runtime.slices import VALUES_PER_SLICE

RANDOM_DRAWS = 1 << 17  # enough to find the mass of a region to about 0.001
_OUTLINE_DRAWS = 1 << 14


class Outline(NamedTuple):
    """Where a model's mass lies and how fine its detail is, from which grids get their axes."""

    points: np.ndarray  # (k, d)
    weights: np.ndarray | None  # (k,)
    footprint: Footprint


class Detail(NamedTuple):
    """Points that are spread like a density, each with the size of the kernel that it is from."""

    points: np.ndarray  # (k, d)
    margins: np.ndarray  # (k, d), as in a `Footprint`
    widths: np.ndarray  # (k, d)
    costly: bool = False


class Section(NamedTuple):
    """A model where some of its variables, a, are fixed: p(a, b) = exp(log_weight) model(b)."""

    model: Model
    log_weight: float


class Model(ABC):
    """A density of d variables. It takes checked float64 arrays, and never changes them."""

    domain: Domain  # `Domain.free` if there are no bounds or periods
    rtol = 1e-6  # what a log-density may be off by

    @property
    def width(self) -> int:
        """d."""
        return len(self.domain.low)

    @abstractmethod
    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None = None) -> np.ndarray:
        """(m,) at (m, d) finite queries, of which there may be none.

        With (m,) `log_floors`, the model's tolerance may apply to the density plus that floor,
        which saves the slow work in the tails when the density is one part of a larger sum.
        """

    @abstractmethod
    def mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """(m,) for boxes with (m, d) corners, which may be infinite."""

    @abstractmethod
    def draw(self, n: int, generator: np.random.Generator) -> np.ndarray:
        """(n, d) independent points."""

    @abstractmethod
    def grid_with_floor(self, axes: Axes, tol: float, floor: float) -> np.ndarray:
        """The density p at every combination of ascending axes, within `tol` (p + `floor`)."""

    @abstractmethod
    def support(self) -> tuple[float, float]:
        """For one variable, the ends of the range outside which the density is 0."""

    @abstractmethod
    def knots(self, count: int) -> np.ndarray:
        """For one variable, about so many finite points that are spread like the density.

        They come in any order, and the least and the greatest have all the mass between them.
        """

    def folded(self, domain: Domain) -> Model:
        """This model, which has no bounds or periods, with its mass reflected and wrapped."""
        raise NotImplementedError(f"A {type(self).__name__} cannot be folded.")

    def marginal(self, axes: np.ndarray) -> Model:
        """The density of the variables with these distinct numbers, in this order."""
        raise NotImplementedError(f"A {type(self).__name__} has no marginals.")

    def section(self, axes: np.ndarray, values: np.ndarray) -> Section | None:
        """The model where some but not all variables have these values; None if it is 0 there.

        It may leave out terms whose weights are negligible. See `Conditional`.
        """
        raise NotImplementedError(f"A {type(self).__name__} has no conditionals.")

    def log_density_at_samples(self) -> np.ndarray:
        """(n,) at the model's own samples, where symmetry can halve the work."""
        raise NotImplementedError(f"A {type(self).__name__} holds no samples.")

    def log_density_left_out(self, *, frequencies: bool = False) -> np.ndarray:
        """(n,): at each sample, the density without it, or without one copy if `frequencies`."""
        raise NotImplementedError(f"A {type(self).__name__} holds no samples to leave out.")

    # A model overrides the methods below only if it has a faster or a more accurate way.

    def score(self, queries: Table) -> np.ndarray:
        """The log-density at a user's queries, which are checked and taken in slices."""
        return queries.map(self.log_density)

    def on_grid(self, axes: Axes, tol: float) -> np.ndarray:
        """The density at every combination of ascending axes, within `tol` times its peak there."""
        guess = glance_at_peak(self.grid_with_floor, axes)
        return within_peak(self.grid_with_floor, axes, tol, guess)

    def outline(self) -> Outline:
        """From `detail`. A model overrides at least one of the two."""
        points, _, widths, costly = self.detail(_OUTLINE_DRAWS)
        points = np.nan_to_num(points)
        return Outline(points, None, varied_footprint(points, widths, costly=costly))

    def detail(self, count: int) -> Detail:
        """At `count` points, which is at least 1."""
        centres, weights, (margins, widths, costly, _) = self.outline()
        if costly:  # a user's kernel cannot be drawn from
            offsets = np.random.default_rng(0).normal(0, widths, (count, self.width))
            points = centres[Weights(weights, len(centres)).even_rows(count)] + offsets
            points = self.domain.fold(points)
        else:
            points = np.concatenate(list(self.typical_points(count)))
        return Detail(points, np.tile(margins, (count, 1)), np.tile(widths, (count, 1)), costly)

    def mass_below(self, x: np.ndarray) -> np.ndarray:
        """(m,) for one variable. On a cycle, the mass is counted from its start."""
        return self.mass(np.full((len(x), 1), -np.inf), x[:, None])

    def mass_above(self, x: np.ndarray) -> np.ndarray:
        return self.mass(x[:, None], np.full((len(x), 1), np.inf))

    def typical_points(self, count: int) -> Iterator[np.ndarray]:
        """Blocks of `count` points in all, spread like the density, and the same in every call."""
        generator, step = np.random.default_rng(0), 1 + VALUES_PER_SLICE // (2 * self.width)
        for start in range(0, count, step):
            yield self.draw(min(step, count - start), generator)

    def typical_log_densities(self, count: int = RANDOM_DRAWS) -> np.ndarray:
        """The log-density at points that each stand for an equal share of the mass."""
        blocks = self.typical_points(count)
        return np.concatenate([self.log_density(np.nan_to_num(block)) for block in blocks])
