"""The normal distribution that a set of moments stands for."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._inputs.columns import Columns
from fastkde._inputs.limits import check_matrix_width, check_size
from fastkde._inputs.tables import Table
from fastkde._moments.algebra import covariance_into
from fastkde._moments.mahalanobis import Mahalanobis
from fastkde._moments.moments import (
    NO_MATRIX,
    Moments,
    correlation_factor,
    refuse_constant,
    rows_per_task,
)
from fastkde._moments.normal_draws import ROWS, normal_points
from fastkde._runtime.slices import for_slices, run, task_count


class CovarianceSettings(NamedTuple):
    """How moments become a covariance: the parameters of `GaussianDensity`."""

    covariance_type: str
    ddof: int
    shrinkage: float


_PLAIN = CovarianceSettings("full", 0, 0.0)


class FittedNormal:
    """The normal distribution with some moments: its densities, distances and draws.

    The covariance is not factorised, or found to be singular, until that is needed.
    """

    def __init__(self, moments: Moments, settings: CovarianceSettings, columns: Columns) -> None:
        self.moments, self.settings, self.columns = moments, settings, columns

    def covariance(self) -> np.ndarray:
        _, _, _, std, correlation = self._shaped
        check_matrix_width(len(std), "covariance_", "Densities and samples do not need it.")
        if correlation is None:
            with np.errstate(over="ignore", under="ignore"):
                return np.diag(std * std)
        covariance = np.empty(correlation.shape)
        covariance_into(std, correlation, covariance)
        return covariance

    def mahalanobis(self, queries: Table) -> np.ndarray:
        return self._distances.squared(queries)

    def log_density(self, queries: Table) -> np.ndarray:
        return self._distances.log_density(queries)

    def sample(self, n: int, generator: np.random.Generator) -> np.ndarray:
        factor, (_, mean, _, std, _) = self._factor, self._shaped
        d = len(mean)
        check_size(n, d, "Drawing so many points")
        points, step = np.empty((ROWS * task_count(n, ROWS), d)), rows_per_task(d) // ROWS

        def draw(start: int, stop: int) -> None:
            blocks = generator.random(out=points[start * ROWS : stop * ROWS])
            run(normal_points, task_count(stop - start, step), step, mean, std, factor, blocks)

        for_slices(draw, len(points) // ROWS, d * ROWS)
        return points[:n]

    @cached_property
    def _shaped(self) -> Moments:
        """The moments with the divisor, the covariance type and shrinkage applied."""
        covariance_type, ddof, shrinkage = self.settings
        weight, _, _, std, correlation = self.moments
        if weight <= ddof:
            raise ValueError(
                f"The model has seen {weight:g} sample(s), and needs more than ddof={ddof}."
            )
        if self.settings == _PLAIN:
            return self.moments
        correction = math.sqrt(weight / (weight - ddof))
        if max(std.tolist()) * correction == math.inf:
            raise ValueError(
                f"With ddof={ddof}, the spread is beyond the range of float64. Rescale X."
            )
        std = std * correction
        varies = self.moments.varies()
        if covariance_type == "spherical":
            std = np.full_like(std, _root_mean_square(std))
        elif shrinkage > 0 and varies.any():
            # A constant column has no scale of its own, so it borrows that of the others.
            std = np.where(varies, std, math.sqrt(shrinkage) * _root_mean_square(std[varies]))
        if shrinkage > 0 and correlation is not None:
            correlation = (1 - shrinkage) * correlation * np.outer(varies, varies)
            np.fill_diagonal(correlation, 1.0)
        return self.moments._replace(std=std, correlation=correlation)

    @cached_property
    def _factor(self) -> np.ndarray:
        """The Cholesky factor of the correlation, or empty if that is the identity."""
        shaped = self._shaped
        if np.count_nonzero(varies := shaped.varies()):
            way_out = "Drop such columns, or raise shrinkage (for example to 0.01)."
        else:
            way_out = "No shrinkage can help 1 sample or identical ones; add rows that differ."
        if shaped.correlation is not None and len(shaped.std) > 1:
            return correlation_factor(shaped, self.columns, way_out)
        refuse_constant(varies, self.columns, way_out)
        return NO_MATRIX

    @cached_property
    def bandwidth(self) -> Bandwidth:
        """The covariance, as the H of a Gaussian kernel."""
        return Bandwidth(self._shaped.std, self._factor if len(self._factor) else None)

    @cached_property
    def _distances(self) -> Mahalanobis:
        return Mahalanobis(self.moments.mean, self.moments.remainder, self.bandwidth)


def _root_mean_square(values: np.ndarray) -> float:
    largest = values.max()
    with np.errstate(under="ignore"):
        return float(largest and largest * math.sqrt(np.mean(np.square(values / largest))))
