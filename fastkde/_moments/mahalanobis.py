"""Mahalanobis distances and normal log-densities, at rows that are read where they lie."""

import math
import sys

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth, inverse_factor
from fastkde._inputs.limits import check_size
from fastkde._inputs.scan import largest_magnitude
from fastkde._inputs.tables import Table
from fastkde._moments.algebra import fill_form
from fastkde._moments.loops import TILE, quadratic_forms
from fastkde._moments.moments import NO_MATRIX, as_matrix, rows_per_task
from fastkde._runtime.slices import for_slices, run, task_count


class Mahalanobis:
    """Distances from `mean` + `remainder`, under a covariance that is held as a `Bandwidth`."""

    def __init__(self, mean: np.ndarray, remainder: np.ndarray, spread: Bandwidth) -> None:
        (std, factor), d = spread, len(mean)
        padded = TILE * task_count(d, TILE)
        A = np.zeros((1 if factor is None else padded, padded))
        self._form = np.empty(d), np.empty(d), A, np.zeros(padded)
        inverse = NO_MATRIX if factor is None else inverse_factor(factor)
        self._log_peak = fill_form(mean, remainder, std, inverse, self._form)

    def squared(self, queries: Table) -> np.ndarray:
        """The (m,) squared distances. Those too large for a float are infinite."""
        return self._evaluate(queries, 1.0, 0.0, math.inf)

    def log_density(self, queries: Table) -> np.ndarray:
        """The (m,) normal log-densities. Those too low for a float are the lowest float."""
        return self._evaluate(queries, -0.5, self._log_peak, -sys.float_info.max)

    def _evaluate(
        self, queries: Table, slope: float, intercept: float, on_overflow: float
    ) -> np.ndarray:
        m, d = queries.values.shape
        check_size(m, 1, queries.argument)
        out, step = np.empty(m), rows_per_task(d)

        def fill(start: int, stop: int) -> None:
            matrix, part = as_matrix(queries.values[start:stop]), out[start:stop]
            tasks = task_count(len(part), step)
            run(quadratic_forms, tasks, step, matrix, self._form, slope, intercept, part)
            if not largest_magnitude(part[None]) < math.inf:
                queries.points(start, stop)  # raises if a query is to blame
                part[~np.isfinite(part)] = on_overflow

        for_slices(fill, m, d)
        return out
