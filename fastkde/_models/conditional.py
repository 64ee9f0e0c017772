"""Any model with some of its variables held fixed: p(b | a) = p(a, b) / p(a)."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fastkde._grids.task import Axes
from fastkde._models.model import RANDOM_DRAWS, Model, Outline

_DEEP = 30.0  # nats below a typical density
_ROUNDING = 4e-12  # of a log-density


class Conditional(Model):
    """The density of the other variables of a `joint` model, where `axes` have these `values`.

    The joint's section answers, but it lacks the terms whose weights are negligible. Those can
    still decide a log-density far in a tail, so that comes from the joint itself, and so do further
    marginals and conditionals.
    """

    def __init__(self, joint: Model, axes: np.ndarray, values: np.ndarray) -> None:
        if isinstance(joint, Conditional):
            axes, values = (
                np.append(joint._axes, joint._rest[axes]),
                np.append(joint._values, values),
            )
            joint = joint._joint
        self._joint: Model = joint
        self._axes: np.ndarray = axes
        self._values: np.ndarray = values
        self._rest: np.ndarray = np.delete(np.arange(joint.width), axes)
        if (found := joint.section(axes, values)) is None:
            raise ValueError(
                "The density is 0 at the given values, so there is no conditional density there. "
                "They are outside the bounds, or beyond the reach of every kernel."
            )
        self._section, self._log_divisor = found
        self.domain, self.rtol = self._section.domain, 2 * joint.rtol

    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None = None) -> np.ndarray:
        logs = self._section.log_density(queries, log_floors)
        if log_floors is None and len(deep := np.flatnonzero(logs < self._typical_log - _DEEP)):
            points = np.empty((len(deep), self._joint.width))
            points[:, self._axes], points[:, self._rest] = self._values, queries[deep]
            ratios = self._joint.log_density(points) - self._log_divisor
            lacking = ratios - _ROUNDING * abs(self._log_divisor) > logs[deep]
            logs[deep[lacking]] = ratios[lacking]
        return logs

    def marginal(self, axes: np.ndarray) -> Model:
        joint = self._joint.marginal(np.append(self._axes, self._rest[axes]))
        return Conditional(joint, np.arange(len(self._axes)), self._values)

    def mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return self._section.mass(low, high)

    def mass_below(self, x: np.ndarray) -> np.ndarray:
        return self._section.mass_below(x)

    def mass_above(self, x: np.ndarray) -> np.ndarray:
        return self._section.mass_above(x)

    def draw(self, n: int, generator: np.random.Generator) -> np.ndarray:
        return self._section.draw(n, generator)

    def typical_points(self, count: int) -> Iterator[np.ndarray]:
        return self._section.typical_points(count)

    def typical_log_densities(self, count: int = RANDOM_DRAWS) -> np.ndarray:
        return self._section.typical_log_densities(count)

    def on_grid(self, axes: Axes, tol: float) -> np.ndarray:
        return self._section.on_grid(axes, tol)

    def grid_with_floor(self, axes: Axes, tol: float, floor: float) -> np.ndarray:
        return self._section.grid_with_floor(axes, tol, floor)

    def outline(self) -> Outline:
        return self._section.outline()

    def support(self) -> tuple[float, float]:
        return self._section.support()

    def knots(self, count: int) -> np.ndarray:
        return self._section.knots(count)

    @cached_property
    def _typical_log(self) -> float:
        points = np.nan_to_num(self._section.draw(8, np.random.default_rng(0)))
        return float(self._section.log_density(points).max())
