"""The normal distribution that a set of moments stands for."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastkde._core.moments import TILE, QuadraticForm, quadratic_forms
from fastkde._engine.inputs import Columns, Table
from fastkde._engine.limits import check_matrix_width, check_size
from fastkde._engine.moments import (
    Moments,
    as_matrix,
    correlation_factor,
    refuse_constant,
    rows_per_task,
    unit_for,
)
from fastkde._engine.slices import for_slices, map_rows, run, task_count

_LOWEST = float(np.finfo(np.float64).min)


class Settings(NamedTuple):
    """How moments become a covariance: the parameters of `GaussianDensity`."""

    covariance_type: str
    ddof: int
    shrinkage: float


_PLAIN = Settings("full", 0, 0.0)


class Normal:
    """Nothing is factorised, or found to be singular, until it is needed."""

    def __init__(self, moments: Moments, settings: Settings, columns: Columns) -> None:
        self.moments, self._settings, self._columns = moments, settings, columns

    def covariance(self) -> np.ndarray:
        std, correlation = self._shaped.std, self._shaped.correlation
        check_matrix_width(len(std), "covariance_", "Densities and samples do not need it.")
        with np.errstate(over="ignore", under="ignore"):
            if correlation is None:
                return np.diag(std * std)
            # In this order the product is symmetric, and 0 stays 0.
            product = np.maximum(std[:, None], std)
            product *= correlation
            product *= np.minimum(std[:, None], std)
        return product

    def mahalanobis(self, queries: Table) -> np.ndarray:
        """Squared distances. One that a float cannot hold is infinite."""
        return self._evaluate(queries, 1.0, 0.0, math.inf)

    def log_density(self, queries: Table) -> np.ndarray:
        """One that a float cannot hold is the lowest float."""
        return self._evaluate(queries, -0.5, self._log_peak, _LOWEST)

    def sample(self, n: int, generator: np.random.Generator) -> np.ndarray:
        factor, shaped = self._factor, self._shaped
        d = len(shaped.mean)
        check_size(n, d, "Drawing so many points")

        def draw(start: int, stop: int) -> np.ndarray:
            points = generator.standard_normal((stop - start, d))
            points = points if factor is None else points @ factor.T
            with np.errstate(over="ignore"):
                points *= shaped.std
                points += shaped.mean
            return points

        return map_rows(draw, n, d)

    @cached_property
    def _shaped(self) -> Moments:
        """The moments with the divisor, the covariance type and shrinkage applied."""
        covariance_type, ddof, shrinkage = self._settings
        weight, _, _, std, correlation = self.moments
        if weight <= ddof:
            raise ValueError(
                f"The model has seen {weight:g} sample(s), and needs more than ddof={ddof}."
            )
        if self._settings == _PLAIN:
            return self.moments
        std = std * math.sqrt(weight / (weight - ddof))
        varies = std > 0
        if covariance_type == "spherical":
            std = np.full_like(std, _root_mean_square(std))
        elif shrinkage > 0 and varies.any():
            # A constant column has no scale of its own, so it borrows that of the others.
            std = np.where(varies, std, math.sqrt(shrinkage) * _root_mean_square(std[varies]))
        if shrinkage > 0 and correlation is not None:
            correlation = (1 - shrinkage) * correlation
            np.fill_diagonal(correlation, 1.0)
        return self.moments._replace(std=std, correlation=correlation)

    @cached_property
    def _factor(self) -> np.ndarray | None:
        """The Cholesky factor of the correlation, or None if that is the identity."""
        shaped = self._shaped
        if shaped.std.any():
            way_out = "Drop such columns, or raise shrinkage (for example to 0.01)."
        else:
            way_out = "No shrinkage can help 1 sample or identical ones; add rows that differ."
        if shaped.correlation is not None:
            return correlation_factor(shaped, self._columns, way_out)
        refuse_constant(shaped.std, self._columns, way_out)
        return None

    @cached_property
    def _log_peak(self) -> float:
        factor, std = self._factor, self._shaped.std
        log_volume = np.log(std).sum() + (0 if factor is None else np.log(factor.diagonal()).sum())
        return float(-log_volume - len(std) / 2 * math.log(2 * math.pi))

    @cached_property
    def _form(self) -> QuadraticForm:
        factor, (_, mean, remainder, std, _) = self._factor, self._shaped
        d = len(mean)
        padded = TILE * task_count(d, TILE)
        # Exact scaling comes first, so that x − mean cannot overflow, and nor can 1 / std.
        unit = unit_for(np.maximum(std, np.abs(mean) * 1e-300))
        b = np.zeros(padded)
        if factor is None or d == 1:
            A = 1 / (std * unit)[None, :]
            b[:d] = -A[0] * (remainder * unit)
        else:
            A = np.zeros((padded, padded))
            A[:d, :d] = _inverse_of_lower(factor) / (std * unit)
            b[:d] = -A[:d, :d] @ (remainder * unit)
        return QuadraticForm(unit, mean * unit, A, b)

    def _evaluate(
        self, queries: Table, slope: float, intercept: float, on_overflow: float
    ) -> np.ndarray:
        form, (m, d) = self._form, queries.values.shape
        check_size(m, 1, queries.argument)
        out, step = np.empty(m), rows_per_task(d)

        def fill(start: int, stop: int) -> None:
            matrix, part = as_matrix(queries.values[start:stop]), out[start:stop]
            tasks = task_count(len(part), step)
            run(quadratic_forms, tasks, step, matrix, form, slope, intercept, part)
            finite = np.isfinite(part)
            if not finite.all():
                queries.points(start, stop)  # raises if a query is to blame
                part[~finite] = on_overflow

        for_slices(fill, m, d)
        return out


def _root_mean_square(values: np.ndarray) -> float:
    largest = values.max()
    with np.errstate(under="ignore"):
        return float(largest and largest * math.sqrt(np.mean(np.square(values / largest))))


def _inverse_of_lower(factor: np.ndarray) -> np.ndarray:
    from scipy.linalg.lapack import dtrtri

    return dtrtri(factor, lower=True)[0]
