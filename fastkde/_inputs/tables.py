"""Users' samples, queries and weights, checked and in the form that the loops take."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastkde._inputs.columns import Columns, check_columns, unnamed
from fastkde._inputs.conversion import column_names, real_array
from fastkde._inputs.limits import MAX_DIMENSION, check_size
from fastkde._inputs.scan import VALUES_PER_TASK, check_and_copy, largest_magnitude
from fastkde._inputs.weight_loops import weight_range
from fastkde._runtime.arrays import for_loops
from fastkde._runtime.slices import map_rows, run, task_count


class Table(NamedTuple):
    """A user's 2-D array of real numbers, not yet converted, so that it can be read in slices."""

    values: np.ndarray
    columns: Columns
    argument: str

    def points(
        self, start: int = 0, stop: int | None = None, *, copy: bool = False, check: bool = True
    ) -> np.ndarray:
        """Some rows as finite float64 for the loops. Only a `copy` may be kept or written to."""
        rows = self.values[start:stop] if start or stop is not None else self.values
        if large := rows.size > VALUES_PER_TASK:
            check_size(len(rows), self.columns.width, self.argument)
        points = for_loops(rows)
        copy = copy and (points is rows or np.may_share_memory(points, rows))
        if not (large and check):
            if check and not largest_magnitude(points) < math.inf:
                raise self.non_finite_error(points, start)
            return points.copy() if copy else points
        target = np.empty(points.size if copy else 0)
        finite = np.empty(task_count(points.size, VALUES_PER_TASK), np.bool_)
        run(check_and_copy, len(finite), points.reshape(-1), target, finite)
        if not finite.all():
            raise self.non_finite_error(points, start)
        return target.reshape(points.shape) if copy else points

    def map(self, function: Callable[[np.ndarray], np.ndarray], width: int = 0) -> np.ndarray:
        """Apply `function`, which needs `width` more values a row, to the points in slices."""
        n_rows, d = self.values.shape
        if n_rows * (d + width) <= VALUES_PER_TASK:
            return function(self.points())
        check_size(n_rows, 1, self.argument)
        return map_rows(lambda start, stop: function(self.points(start, stop)), n_rows, d + width)

    def non_finite_error(self, points: np.ndarray, first_row: int) -> ValueError:
        row, axis = np.unravel_index(np.argmin(np.isfinite(points)), points.shape)
        kind = "NaN" if np.isnan(points[row, axis]) else "infinity"
        place = f"row {first_row + row}, {self.columns.label(int(axis))}"
        return ValueError(f"{self.argument} contains {kind} at {place}; drop or fill that row.")


def read_samples(X: ArrayLike | Table, argument: str = "X", *, allow_empty: bool = False) -> Table:
    """Check the shape and type of samples."""
    table = _read_table(X, argument)
    n, d = shape = table.values.shape
    if d == 0 or (n == 0 and not allow_empty):
        lacking = "feature" if d == 0 else "sample"
        raise ValueError(
            f"{argument} is empty: it has 0 {lacking}(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )
    if d > MAX_DIMENSION:
        raise ValueError(
            f"{argument} has {d:,} columns, and the limit is {MAX_DIMENSION:,}. "
            "Samples belong in rows: is it transposed?"
        )
    return table


def read_queries(
    Q: ArrayLike, columns: Columns, owner: str = "the model", argument: str = "Q"
) -> Table:
    """Check queries against the columns of the samples."""
    table = _read_table(Q, argument)
    if table.columns == columns:
        return table
    if len(table.values) == 0 and table.columns[:2] in ((0, None), (0, ()), (1, None)):  # like []
        return Table(np.empty((0, columns.width)), columns, argument)
    check_columns(table.columns, columns, owner, argument)
    return table


def read_weights(
    weights: ArrayLike | None,
    n: int,
    argument: str = "sample_weight",
    *,
    allow_zero: bool = False,
    copy: bool = True,
) -> np.ndarray | None:
    """n non-negative weights, all zero only if `allow_zero`. Only a `copy` may be kept."""
    if weights is None:
        return None
    check_size(n, 1, argument)
    values = real_array(weights, argument)
    if values.ndim == 0:
        values = np.full(n, values)
    if values.shape != (n,):
        raise ValueError(f"{argument} has shape {values.shape}, but needs one value a row: ({n},).")
    values = np.array(values, dtype=np.float64) if copy else for_loops(values)
    low, high = weight_range(values)
    if not low >= 0:
        row = np.argmin(np.isfinite(values) & (values >= 0))
        kind = "NaN" if np.isnan(values[row]) else "negative" if values[row] < 0 else "infinity"
        raise ValueError(f"{argument} is {kind} at row {row}; weights must be finite and >= 0.")
    if high == 0 and not allow_zero:
        raise ValueError(f"{argument} is zero in every row; at least one weight must be positive.")
    return values


def check_total_weight(total: float) -> None:
    if total == math.inf:
        raise ValueError("sample_weight adds up to more than a float can hold; scale it down.")


def _read_table(data: Any, argument: str) -> Table:
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind == "f":  # the usual case
        return Table(data, unnamed(data.shape[1]), argument)
    if isinstance(data, Table):  # one estimator handing rows to another, column names included
        return data
    values = real_array(data, argument)
    if values.ndim > 2:
        raise ValueError(f"{argument} must be 1-D or (rows, columns), not of shape {values.shape}.")
    if values.ndim == 2:
        return Table(values, Columns(values.shape[1], column_names(data)), argument)
    name = getattr(data, "name", None)
    columns = Columns(1, None, name) if isinstance(name, str) else unnamed(1)
    return Table(values.reshape(-1, 1), columns, argument)
