"""Weighted means and covariances at any scale, how they merge, and when they are singular.

A covariance is held as standard deviations and correlations, since it would itself overflow for
columns beyond 1e154. Most inputs take one compiled pass. Very wide and extremely scaled ones take
two passes in NumPy.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf  # Numba loads it in any case

from fastkde._inputs.columns import Columns
from fastkde._inputs.tables import Table
from fastkde._inputs.weight_loops import weight_sums
from fastkde._inputs.weights import Weights
from fastkde._moments import loops
from fastkde._moments.algebra import Arrays, finish_moments, merge_into, remove_noise, unit_for
from fastkde._moments.loops import BLOCK, PRODUCTS, TILE, Matrix
from fastkde._runtime.patience import if_compiled
from fastkde._runtime.slices import VALUES_PER_SLICE, for_slices, run, task_count

_WIDEST_COMPILED = 1024  # beyond this many columns BLAS is faster at the products
_VALUES_PER_TASK = 1 << 16
_ATTEMPTS = 2  # at a centre to sum about
_MOST_NAMED = 10
_ROUNDING = 2.0**-51  # two to four units in the last place
_NO_WEIGHTS, NO_MATRIX = np.empty(0), np.empty((0, 0))
_READ_IN_PLACE = np.dtype(np.float64), np.dtype(np.float32)


class Moments(NamedTuple):
    """The first two moments of weighted rows. Variances divide by the total weight."""

    weight: float
    mean: np.ndarray
    remainder: np.ndarray  # what rounding took from the mean, which matters at a large offset
    std: np.ndarray  # exactly 0 for a constant column
    correlation: np.ndarray | None  # unit diagonal; None if only the variances were asked for

    def varies(self) -> np.ndarray:
        """Which columns are not constant."""
        return beyond_rounding(self.std, self.mean)

    def arrays(self) -> Arrays:
        _, mean, remainder, std, correlation = self
        return mean, remainder, std, NO_MATRIX if correlation is None else correlation


def moments_of(
    samples: Table | np.ndarray, weights: np.ndarray | None = None, *, diagonal: bool = False
) -> Moments:
    """The moments of (n, d) samples, which are checked as they are read and never copied whole.

    With no rows, or no weight, they have weight 0. The total weight may overflow to infinity.
    """
    if not isinstance(samples, Table):
        samples = Table(samples, Columns(samples.shape[1]), "X")
    n, d = samples.values.shape
    scaled = Weights(weights, n)
    weights = scaled.relative
    if n * d <= VALUES_PER_SLICE:
        total = _of_rows(samples, weights, 0, n, diagonal)
    else:
        total = _of_nothing(d, diagonal)

        def add(start: int, stop: int) -> None:
            nonlocal total
            own = None if weights is None else weights[start:stop]
            total = merge_moments(total, _of_rows(samples, own, start, stop, diagonal))

        for_slices(add, n, d)
    return total if scaled.unit == 1 else total._replace(weight=total.weight * scaled.unit)


def merge_moments(a: Moments, b: Moments) -> Moments:
    """The moments of both sets of rows."""
    if a.weight < b.weight:
        a, b = b, a
    if b.weight == 0:
        return a
    weight = a.weight + b.weight
    merged = _unfilled(weight, len(a.mean), a.correlation is None or b.correlation is None)
    merge_into(a.weight / weight, b.weight / weight, a.arrays(), b.arrays(), merged.arrays())
    return merged


def correlation_factor(moments: Moments, columns: Columns, way_out: str) -> np.ndarray:
    """The correlation's lower Cholesky factor L, so that diag(std)·L factors the covariance.

    Raises `LinAlgError`, a kind of `ValueError`, for constant or collinear columns. Its message
    names them and ends with the sentence `way_out`.
    """
    refuse_constant(moments.varies(), columns, way_out)
    correlation = moments.correlation
    assert correlation is not None
    signal = correlation.copy()
    remove_noise(moments.mean, moments.std, signal)
    upper, failed = dpotrf(correlation.T)  # LAPACK works by columns
    if failed or dpotrf(signal.T)[1]:
        values, vectors = np.linalg.eigh(signal)
        share = np.square(vectors[:, values <= max(values[0], 0)]).sum(axis=1)
        raise _singular(share > 1e-6 * share.max(), "collinear", columns, way_out)
    return upper.T


def beyond_rounding(spread: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Where values leave their centre by more than rounding, unlike 0.1 + 0.2 from 0.3."""
    return spread > _ROUNDING * np.abs(centre)


def refuse_constant(varies: np.ndarray, columns: Columns, way_out: str) -> None:
    if np.count_nonzero(varies) < len(varies):
        raise _singular(~varies, "constant", columns, way_out)


def as_matrix(rows: np.ndarray) -> Matrix:
    """Rows for the loops, copied only if they are not float32 or float64 in forward order."""
    flags, size, (n, d) = rows.flags, rows.itemsize, rows.shape
    if rows.dtype not in _READ_IN_PLACE or not flags.aligned:
        return as_matrix(np.array(rows, dtype=np.float64))
    if flags.forc:
        values = rows.ravel("K")
        row_step, column_step = (d, 1) if flags.c_contiguous else (1, n)
    elif all(stride > 0 and stride % size == 0 for stride in rows.strides):
        row_step, column_step = rows.strides[0] // size, rows.strides[1] // size
        span = (n - 1) * row_step + (d - 1) * column_step + 1
        values = np.lib.stride_tricks.as_strided(rows, (span,), (size,))
    else:
        return as_matrix(np.array(rows, dtype=np.float64))
    values.setflags(write=False)  # always, so that Numba compiles for one kind of array
    return values, n, d, row_step, column_step


def rows_per_task(d: int) -> int:
    return BLOCK * max(1, _VALUES_PER_TASK // (BLOCK * d))


def _unfilled(weight: float, d: int, diagonal: bool) -> Moments:
    correlation = None if diagonal else np.empty((d, d))
    return Moments(weight, np.empty(d), np.empty(d), np.empty(d), correlation)


def _of_nothing(d: int, diagonal: bool) -> Moments:
    return Moments(0.0, np.zeros(d), np.zeros(d), np.zeros(d), None if diagonal else np.eye(d))


def _of_rows(
    table: Table, weights: np.ndarray | None, start: int, stop: int, diagonal: bool
) -> Moments:
    rows = table.values[start:stop]
    n, d = rows.shape
    weight = float(n) if weights is None else weight_sums(weights, 1.0)[0]
    if weight and (diagonal or d <= _WIDEST_COMPILED):
        moments = _unfilled(weight, d, diagonal)
        given = _NO_WEIGHTS if weights is None else weights
        status = if_compiled(_in_one_pass, as_matrix(rows), given, weight, moments.arrays())
        if status == loops.DONE:
            return moments
    points = table.points(start, stop)
    return _in_two_passes(points, weights, weight, diagonal) if weight else _of_nothing(d, diagonal)


def _in_one_pass(matrix: Matrix, weights: np.ndarray, weight: float, moments: Arrays) -> int:
    """Fill `moments` from sums about a guessed centre. Gives the last status of `from_sums`."""
    (_, n, d, _, _), (shift, _, _, correlation) = matrix, moments
    padded, unit = TILE * task_count(d, TILE), np.ones(d)
    # The sums of a task must stay small beside its rows.
    step = max(rows_per_task(d), BLOCK * min(len(correlation) // 16, 8))
    loops.guess_centre(matrix, shift)
    for _ in range(_ATTEMPTS):
        parts = np.zeros((task_count(n, step), PRODUCTS + padded * bool(correlation.size), padded))
        run(loops.sum_products, len(parts), step, matrix, unit, shift, weights, parts)
        with np.errstate(all="ignore"):
            sums = parts.sum(axis=0) if len(parts) > 1 else parts[0]
            status = loops.from_sums(sums, weight, unit, moments)
        if status != loops.OFF_CENTRE:
            break
    return status


def _in_two_passes(
    points: np.ndarray, weights: np.ndarray | None, weight: float, diagonal: bool
) -> Moments:
    if weights is not None and not weights.all():
        points, weights = points[weights > 0], weights[weights > 0]
    n, d = points.shape
    axes = np.array(points.T, order="C" if d < 16 else "K")  # NumPy is slow along short rows
    unit = np.array(list(map(unit_for, np.maximum(axes.max(axis=1), -axes.min(axis=1)).tolist())))
    axes *= unit[:, None]
    origin = axes[:, 0 if weights is None else weights.argmax()].copy()
    axes -= origin[:, None]
    offset = axes.sum(axis=1) / n if weights is None else axes @ (weights / weight)
    axes -= offset[:, None]
    if weights is not None:
        axes *= np.sqrt(weights * n / weight)
    products = np.einsum("ij,ij->i", axes, axes) if diagonal else axes @ axes.T
    products /= n
    spread = (products, None) if diagonal else (products.diagonal().copy(), products)
    moments = Moments(weight, origin, offset, *spread)
    finish_moments(moments.arrays(), unit)
    return moments


def _singular(at_fault: np.ndarray, fault: str, columns: Columns, way_out: str) -> Exception:
    axes = np.flatnonzero(at_fault)
    names = ", ".join(columns.label(int(axis)) for axis in axes[:_MOST_NAMED])
    if len(axes) > _MOST_NAMED:
        names += f" and {len(axes) - _MOST_NAMED} more"
    verb = "is" if len(axes) == 1 else "are"
    return np.linalg.LinAlgError(
        f"The covariance of X is singular: {names} {verb} {fault}. {way_out}"
    )
