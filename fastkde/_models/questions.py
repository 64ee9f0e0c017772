"""A user's questions about a kernel density, and the tables that are kept to answer them."""

from typing import Any

import numpy as np

from fastkde._distribution.arguments import read_boxes, read_masses, read_positions
from fastkde._distribution.boxes import box_probabilities
from fastkde._distribution.cumulative import Cumulative
from fastkde._distribution.levels import log_densities_by_mass, read_levels
from fastkde._distribution.quantiles import quantiles
from fastkde._distribution.sampling import draw_samples
from fastkde._folding.domain_sum import DomainSum, Model
from fastkde._grids.folded import density_on, grid_axes
from fastkde._grids.grid import Grid
from fastkde._inputs.columns import Columns
from fastkde._runtime.lazy import cached_property


class Questions:
    """Each method answers a number with a float, and an array with an array."""

    def __init__(self, model: Model, columns: Columns) -> None:
        self._model, self._columns = model, columns

    def grid(self, size: Any, limits: Any, tol: float) -> Grid:
        axes = grid_axes(self._model, size, limits)
        return Grid(axes, density_on(self._model, axes, tol))

    def sample(self, n: int, generator: np.random.Generator) -> np.ndarray:
        return draw_samples(self._model, n, generator)

    def probability(self, low: Any, high: Any) -> Any:
        domain = self._model.domain if isinstance(self._model, DomainSum) else None
        lows, highs, single = read_boxes(low, high, self._columns, domain)
        if single:
            return float(box_probabilities(self._model, lows, highs)[0])
        if self._columns.width == 1 and len(lows) > 1:
            return self._line.between(lows[:, 0], highs[:, 0])
        return box_probabilities(self._model, lows, highs)

    def cdf(self, x: Any) -> Any:
        masses = self._line.cdf(read_positions(x, self._columns, "x")[:, 0])
        return masses if np.ndim(x) else float(masses[0])

    def ppf(self, q: Any) -> Any:
        masses = read_masses(q, "q")
        points = quantiles(self._line, masses.reshape(-1))
        return points.reshape(masses.shape) if masses.ndim else float(points[0])

    def levels(self, mass: Any) -> Any:
        return read_levels(mass, lambda: self._logs_by_mass)

    @cached_property
    def _line(self) -> Cumulative:
        return Cumulative(self._model)

    @cached_property
    def _logs_by_mass(self) -> np.ndarray:
        return log_densities_by_mass(self._model)
