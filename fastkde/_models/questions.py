"""A user's questions about any model: reading the arguments, and shaping the answers."""

import math
import sys
from functools import cached_property
from typing import Any

import numpy as np

from fastkde._distribution.arguments import read_boxes, read_columns, read_masses, read_positions
from fastkde._distribution.quantiles import quantiles
from fastkde._grids.default_axes import choose_axes
from fastkde._grids.grid import Grid
from fastkde._grids.polygons import MultiPolygon
from fastkde._inputs.by_label import by_column
from fastkde._inputs.columns import Columns, unnamed
from fastkde._inputs.limits import check_size
from fastkde._inputs.parameters import read_count, read_fraction, read_generator
from fastkde._inputs.tables import Table
from fastkde._models.intervals import highest_intervals
from fastkde._models.model import RANDOM_DRAWS, Model
from fastkde._models.modes import find_modes
from fastkde._models.regions import region_above

_FINEST_SHARE = 1e-4  # of the mass, that the typical points can tell


class Questions:
    """Each method answers a number with a float, and an array with an array."""

    def __init__(self, model: Model, columns: Columns, owner: str) -> None:
        self.model, self._columns, self._owner = model, columns, owner
        self._last_marginal: tuple[list[int], Model] | None = None

    def grid(self, size: Any, limits: Any, tol: Any) -> Grid:
        size = by_column(size, self._columns, "size")
        limits = by_column(limits, self._columns, "limits", default=None)
        tol = read_fraction(tol, "tol")
        axes = choose_axes(*self.model.outline(), self.model.domain, size, limits)
        names, series = self._columns.names, self._columns.series_name
        return Grid(axes, self.model.on_grid(axes, tol)).named([series] if series else names)

    def sample(self, n_samples: Any, random_state: Any) -> np.ndarray:
        n = read_count(n_samples, "n_samples", minimum=0)
        check_size(n, self.model.width, "Drawing so many points")
        return self.model.draw(n, read_generator(random_state))

    def probability(self, low: Any, high: Any) -> Any:
        lows, highs, single = read_boxes(low, high, self._columns, self.model.domain, self._owner)
        masses = self.model.mass(lows, highs)
        return float(masses[0]) if single else masses

    def cdf(self, x: Any) -> Any:
        self._require_one_column()
        values = read_positions(x, self._columns, "x", self._owner)[:, 0]
        domain = self.model.domain
        if domain.periodic[0]:
            moved = np.isfinite(values) & (values != domain.high[0])
            values = np.where(
                moved, domain.wrap(np.where(moved, values, 0.0)[:, None])[:, 0], values
            )
        order, masses = np.argsort(values), np.empty(len(values))
        masses[order] = np.maximum.accumulate(self.model.mass_below(values[order]).clip(max=1.0))
        return masses if np.ndim(x) else float(masses[0])

    def ppf(self, q: Any) -> Any:
        masses, model = read_masses(q, "q"), self.model
        self._require_one_column()
        tails = model.mass_below, model.mass_above
        points = quantiles(masses.reshape(-1), *tails, model.knots, model.support)
        return points.reshape(masses.shape) if masses.ndim else float(points[0])

    def levels(self, mass: Any) -> Any:
        """The highest densities that at least these shares of the mass reach; 0 for a mass of 1."""
        masses, logs = read_masses(mass, "mass"), self._descending_logs
        ranks = np.maximum(np.ceil(masses * len(logs)).astype(np.int64) - 1, 0)
        with np.errstate(over="ignore", under="ignore"):
            levels = np.where(masses == 1, 0.0, np.exp(logs[ranks]))
        return levels if masses.ndim else float(levels)

    def conditional_scores(self, queries: Table, given: Any) -> np.ndarray:
        axes = np.sort(read_columns(given, self._columns, "given"))
        require_others(axes, self._columns)
        if not len(axes):
            return self.model.score(queries)
        kept = self._last_marginal
        if kept is None or kept[0] != axes.tolist():
            kept = self._last_marginal = axes.tolist(), self.model.marginal(axes)
        logs = self.model.score(queries)
        divisors = kept[1].score(Table(queries.values[:, axes], unnamed(len(axes)), "Q"))
        return np.subtract(
            logs, divisors, out=np.full(len(logs), -np.inf), where=divisors > -np.inf
        )

    def hdi(self, mass: Any) -> np.ndarray:
        share = _read_share(mass)
        if (d := self.model.width) > 1:
            raise ValueError(f"hdi needs one column, and X has {d}. Use marginal or contours.")
        return highest_intervals(self.model, share, self._typical_points[:, 0])

    def modes(self) -> np.ndarray:
        if (d := self.model.width) > 3:
            raise ValueError(f"modes needs at most 3 columns, and X has {d}. Use marginal.")
        return find_modes(self.model, self._typical_points, self._typical_logs)

    def contours(self, mass: Any) -> MultiPolygon:
        share = _read_share(mass)
        if (d := self.model.width) != 2:
            raise ValueError(f"contours needs 2 columns, and X has {d}. Use hdi or marginal.")
        if not _FINEST_SHARE <= share <= 1 - _FINEST_SHARE:
            raise ValueError(f"contours needs a mass from 0.0001 to 0.9999, not {mass!r}.")
        if not sys.float_info.min < (level := self.levels(share)) < math.inf:
            raise ValueError(
                "In these units the density is beyond the range of float64. Rescale X."
            )
        return region_above(self.model, level, self._typical_points, self._typical_logs)

    @cached_property
    def _typical_points(self) -> np.ndarray:
        return np.nan_to_num(np.concatenate(list(self.model.typical_points(RANDOM_DRAWS // 2))))

    @cached_property
    def _typical_logs(self) -> np.ndarray:
        return self.model.log_density(self._typical_points)

    @cached_property
    def _descending_logs(self) -> np.ndarray:
        return np.sort(self.model.typical_log_densities())[::-1]

    def _require_one_column(self) -> None:
        if (d := self.model.width) > 1:
            raise ValueError(f"cdf and ppf need one column, and X has {d}. Use probability.")


def _read_share(mass: Any) -> float:
    share = read_masses(mass, "mass")
    if share.ndim or not 0 < share < 1:
        raise ValueError(f"mass must be one number strictly between 0 and 1, not {mass!r}.")
    return float(share)


def require_others(given: np.ndarray, columns: Columns) -> None:
    if len(given) == columns.width:
        raise ValueError("given names every column, and so leaves none to have a density.")
