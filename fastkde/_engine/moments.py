"""Weighted means and covariances at any scale, how they merge, and when they are singular.

A covariance is held as standard deviations and correlations, since it would itself overflow for
columns beyond 1e154. Large inputs take one compiled pass. Small, very wide and extremely scaled
ones take two passes in NumPy, which compile nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._core.moments import BLOCK, LARGEST, PRODUCTS, SQUARES, SUM, TILE, Matrix, sum_products
from fastkde._engine.inputs import Columns, Table
from fastkde._engine.slices import for_slices, run, task_count

_SMALLEST_COMPILED = 1 << 13  # values
_WIDEST_COMPILED = 1024  # beyond this many columns BLAS is faster at the products
_VALUES_PER_TASK = 1 << 16
_SHIFT_SAMPLE = 15  # rows
_EPSILON = float(np.finfo(np.float64).eps)
_CORRELATION_NOISE = 256 * _EPSILON  # for each column; it allows for a long stream of merges
_MOST_NAMED = 10
_NO_WEIGHTS = np.empty(0)


class Moments(NamedTuple):
    """The first two moments of weighted rows. Variances divide by the total weight."""

    weight: float
    mean: np.ndarray
    remainder: np.ndarray  # what rounding took from the mean, which matters at a large offset
    std: np.ndarray  # exactly 0 for a constant column
    correlation: np.ndarray | None  # unit diagonal; None if only the variances were asked for


def moments_of(
    samples: Table | np.ndarray, weights: np.ndarray | None = None, *, diagonal: bool = False
) -> Moments:
    """The moments of (n, d) samples, which are checked as they are read and never copied whole.

    With no rows, or no weight, they have weight 0. The total weight may overflow to infinity.
    """
    if not isinstance(samples, Table):
        samples = Table(samples, Columns(samples.shape[1]), "X")
    weight_unit = 1.0
    if weights is not None and not 1e-6 < (heaviest := weights.max(initial=0.0)) < 1e6:
        weight_unit = unit_of_weights(heaviest)
        weights = weights / weight_unit
    total: Moments | None = None

    def add(start: int, stop: int) -> None:
        nonlocal total
        part = _of_slice(samples, weights, start, stop, diagonal)
        total = part if total is None else merge(total, part)

    for_slices(add, *samples.values.shape)
    assert total is not None
    return total if weight_unit == 1 else total._replace(weight=total.weight * weight_unit)


def merge(a: Moments, b: Moments) -> Moments:
    """The moments of both sets of rows, by Chan's formula: C = p Cₐ + q C_b + p q δ δᵀ."""
    if a.weight < b.weight:
        a, b = b, a
    if b.weight == 0:
        return a
    weight = a.weight + b.weight
    p, q = a.weight / weight, b.weight / weight
    unit = unit_for(np.abs([a.mean, b.mean, a.std, b.std]).max(axis=0))
    gap = (b.mean * unit - a.mean * unit) + (b.remainder - a.remainder) * unit
    u, v, w = a.std * unit, b.std * unit, gap * math.sqrt(p * q)
    if a.correlation is None or b.correlation is None:
        covariance = p * u * u + q * v * v + w * w
    else:
        covariance = p * (u[:, None] * u) * a.correlation + q * (v[:, None] * v) * b.correlation
        covariance += w[:, None] * w
    return _assemble(weight, a.mean * unit, a.remainder * unit + q * gap, covariance, unit)


def correlation_factor(moments: Moments, columns: Columns, way_out: str) -> np.ndarray:
    """The correlation's lower Cholesky factor L, so that diag(std)·L factors the covariance.

    Raises `LinAlgError`, a kind of `ValueError`, for constant or collinear columns. Its message
    names them and ends with the sentence `way_out`.
    """
    refuse_constant(moments.std, columns, way_out)
    correlation = moments.correlation
    assert correlation is not None
    d = len(correlation)
    if d == 1:
        return np.ones((1, 1))
    # Far from zero, the rounding of the data itself hides an exact linear relation.
    grain = np.minimum(_EPSILON * np.abs(moments.mean), 1e-3 * moments.std) / moments.std
    signal = correlation.copy()
    signal.flat[:: d + 1] -= d * _CORRELATION_NOISE + grain * grain
    try:
        np.linalg.cholesky(signal)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(signal)
        share = np.square(vectors[:, values <= max(values[0], 0)]).sum(axis=1)
        raise _singular(share > 1e-6 * share.max(), "collinear", columns, way_out) from None
    return np.linalg.cholesky(correlation)


def refuse_constant(std: np.ndarray, columns: Columns, way_out: str) -> None:
    if not std.all():
        raise _singular(std == 0, "constant", columns, way_out)


def unit_of_weights(heaviest: float) -> float:
    """The power of two at or just under it. Dividing weights by that keeps their sums finite."""
    return math.ldexp(0.5, math.frexp(heaviest)[1])


def unit_for(size: np.ndarray) -> np.ndarray:
    """Powers of two that bring these sizes near 1. Multiplying by them is exact."""
    return np.ldexp(1.0, -np.maximum(np.frexp(size)[1] - 2, -1000))


def as_matrix(rows: np.ndarray) -> Matrix:
    """Rows for the loops, copied only if they are not float32 or float64 in forward order."""
    size = rows.itemsize
    in_place = rows.dtype in (np.float64, np.float32) and rows.flags.aligned
    if not (in_place and all(stride > 0 and stride % size == 0 for stride in rows.strides)):
        rows, size = np.array(rows, dtype=np.float64), 8
    (n, d), row_step, column_step = rows.shape, rows.strides[0] // size, rows.strides[1] // size
    if rows.flags.forc:
        values = rows.ravel("K")
    else:
        span = (n - 1) * row_step + (d - 1) * column_step + 1
        values = np.lib.stride_tricks.as_strided(rows, (span,), (size,))
    values.flags.writeable = False  # always, so that Numba compiles for one kind of array
    return Matrix(values, n, d, row_step, column_step)


def rows_per_task(d: int) -> int:
    return BLOCK * max(1, _VALUES_PER_TASK // (BLOCK * d))


def _of_slice(
    table: Table, weights: np.ndarray | None, start: int, stop: int, diagonal: bool
) -> Moments:
    rows = table.values[start:stop]
    weights = None if weights is None else weights[start:stop]
    if rows.size >= _SMALLEST_COMPILED and (diagonal or rows.shape[1] <= _WIDEST_COMPILED):
        with np.errstate(all="ignore"):
            moments = _in_one_pass(rows, weights, diagonal)
        if moments is not None:
            return moments
    return _in_two_passes(table.points(start, stop), weights, diagonal)


def _in_one_pass(rows: np.ndarray, weights: np.ndarray | None, diagonal: bool) -> Moments | None:
    """Sum about a guess at the centre. Give None if that loses digits or meets a bad value."""
    n, d = rows.shape
    weight = float(n if weights is None else weights.sum())
    # A median is one of the values, so a constant column sums to exactly 0.
    sample = np.sort(rows[:: task_count(n, _SHIFT_SAMPLE)], axis=0)
    shift, unit = sample[len(sample) // 2].astype(np.float64), np.ones(d)
    matrix, padded = as_matrix(rows), TILE * task_count(d, TILE)
    # The sums of a task must stay small beside its rows.
    step = rows_per_task(d) if diagonal else max(rows_per_task(d), BLOCK * min(d // 16, 8))
    given = _NO_WEIGHTS if weights is None else weights
    for _ in range(2):
        parts = np.zeros((task_count(n, step), PRODUCTS + (0 if diagonal else padded), padded))
        run(sum_products, len(parts), step, matrix, unit, shift, given, parts)
        sums = parts.sum(axis=0)[:, :d] / weight
        offset, squares = sums[SUM], sums[SQUARES]
        in_range = (squares < 1e280) & (squares * min(weight, 1) > 1e-280)
        if not (in_range | ((squares == 0) & (sums[LARGEST] == 0))).all():
            return None
        if (offset * offset <= 0.9 * squares).all():  # at most one digit cancels
            if diagonal:
                return _assemble(weight, shift, offset, squares - offset * offset, unit)
            products = sums[PRODUCTS : PRODUCTS + d]
            products = np.where(np.tri(d, dtype=bool), products, products.T)
            return _assemble(weight, shift, offset, products - offset[:, None] * offset, unit)
        shift = shift + offset
    return None


def _in_two_passes(points: np.ndarray, weights: np.ndarray | None, diagonal: bool) -> Moments:
    if weights is not None and not weights.all():
        points, weights = points[weights > 0], weights[weights > 0]
    n, d = points.shape
    if n == 0:
        return Moments(0.0, np.zeros(d), np.zeros(d), np.zeros(d), None if diagonal else np.eye(d))
    axes = np.array(points.T, order="C" if d < 16 else "K")  # NumPy is slow along short rows
    unit = unit_for(np.maximum(axes.max(axis=1), -axes.min(axis=1)))
    axes *= unit[:, None]
    origin = axes[:, 0 if weights is None else weights.argmax()].copy()
    axes -= origin[:, None]
    weight = float(n if weights is None else weights.sum())
    offset = axes.sum(axis=1) / n if weights is None else axes @ (weights / weight)
    axes -= offset[:, None]
    if weights is not None:
        axes *= np.sqrt(weights * n / weight)
    products = np.einsum("ij,ij->i", axes, axes) if diagonal else axes @ axes.T
    products /= n
    return _assemble(weight, origin, offset, products, unit)


def _assemble(
    weight: float, origin: np.ndarray, offset: np.ndarray, covariance: np.ndarray, unit: np.ndarray
) -> Moments:
    """From a mean of origin + offset and a covariance or its diagonal, all of data times `unit`.

    The covariance is overwritten.
    """
    mean = origin + offset
    remainder = (origin - mean) + offset
    if covariance.ndim == 1:
        std, correlation = np.sqrt(covariance), None
    else:
        std = np.sqrt(covariance.diagonal())
        divisor = std + (std == 0)
        correlation = np.divide(covariance, divisor[:, None] * divisor, out=covariance)
        correlation.flat[:: len(std) + 1] = 1.0
    return Moments(weight, mean / unit, remainder / unit, std / unit, correlation)


def _singular(at_fault: np.ndarray, fault: str, columns: Columns, way_out: str) -> Exception:
    axes = np.flatnonzero(at_fault)
    names = ", ".join(columns.label(int(axis)) for axis in axes[:_MOST_NAMED])
    if len(axes) > _MOST_NAMED:
        names += f" and {len(axes) - _MOST_NAMED} more"
    verb = "is" if len(axes) == 1 else "are"
    return np.linalg.LinAlgError(
        f"The covariance of X is singular: {names} {verb} {fault}. {way_out}"
    )
