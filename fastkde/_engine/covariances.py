"""Covariances with their Cholesky factors: that of some data, and that of two Gaussians convolved.

The integral of a product of two normal densities is the density, at one mean, of a normal about the
other with the sum of their covariances. So such integrals over mixtures are kernel sums too.
"""

import math

import numpy as np
from scipy.linalg.lapack import dpotrf  # only SciPy's drop-in imports this module

from fastkde._engine.inputs import Table
from fastkde._engine.moments import correlation_factor, moments_of
from fastkde._engine.whitening import Bandwidth

_MOST_PLAIN_VALUES = 1 << 15


def unbiased_covariance(
    table: Table, weights: np.ndarray | None, way_out: str
) -> tuple[np.ndarray, np.ndarray]:
    """The covariance under relative weights, and its lower Cholesky factor, which cannot overflow.

    Raises `LinAlgError` as `correlation_factor` does.
    """
    with np.errstate(all="ignore"):
        size = len(table.values) if weights is None else weights.sum() ** 2 / (weights @ weights)
        if size > 1 and table.values.size <= _MOST_PLAIN_VALUES:
            plain = _if_plainly_regular(table.values.T, weights, size / (size - 1))
            if plain is not None:
                return plain
        moments = moments_of(table, weights)
        factor = correlation_factor(moments, table.columns, way_out)
        if size <= 1:
            raise np.linalg.LinAlgError("The weights amount to one point, which has no spread.")
        spread = Bandwidth(moments.std * math.sqrt(size / (size - 1)), factor)
        return spread.matrix(), spread.root()


def _if_plainly_regular(
    axes: np.ndarray, weights: np.ndarray | None, correction: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """The textbook formula, unless the data is near singular or its scale or offset is extreme.

    On small data, the guards in `moments_of` against those take several times longer than this.
    """
    axes = np.asarray(axes, np.float64)
    total = axes.shape[1] if weights is None else weights.sum()
    means = (np.add.reduce(axes, 1) if weights is None else axes @ weights) / total
    centred = axes - means[:, None]
    if weights is not None:
        centred *= np.sqrt(weights)
    covariance = centred.dot(centred.T)
    covariance *= correction / total
    root, failed = dpotrf(covariance, True)
    determinant = 1.0  # of the correlations, whose least eigenvalue is at least a third of it
    columns = means.tolist(), covariance.diagonal().tolist(), root.diagonal().tolist()
    for mean, variance, pivot in zip(*columns, strict=True):
        if failed or not 1e-200 + 1e-10 * mean * mean < variance < 1e200:
            return None
        determinant *= pivot * pivot / variance
    # Multiplied back, the two agree more closely, which shows in the last digits of far tails.
    return (root.dot(root.T), root) if determinant > 1e-8 else None


def from_root(root: np.ndarray) -> Bandwidth:
    """The bandwidth H = L Lᵀ, for the lower triangle L of `root`. No square can overflow."""
    rows = [row[: axis + 1] for axis, row in enumerate(root.tolist())]
    scales = [math.hypot(*row) for row in rows]
    if not all(row[-1] > 0 and scale < math.inf for row, scale in zip(rows, scales, strict=True)):
        raise np.linalg.LinAlgError("A Cholesky factor must be finite, with a positive diagonal.")
    if len(rows) == 1:
        return Bandwidth(np.array(scales))
    factor = [
        [value / scale for value in row] + [0.0] * (len(rows) - len(row))
        for row, scale in zip(rows, scales, strict=True)
    ]
    return Bandwidth(np.array(scales), np.array(factor))


def convolved(bandwidth: Bandwidth, other: Bandwidth | np.ndarray) -> Bandwidth:
    """H plus another bandwidth or a finite symmetric matrix, which by itself may be singular."""
    with np.errstate(under="ignore", over="ignore"):
        if isinstance(other, Bandwidth):
            unit = np.maximum(bandwidth.scales, other.scales)
            added = Bandwidth(other.scales / unit, other.factor).matrix()
        else:
            unit = np.maximum(bandwidth.scales, np.sqrt(np.abs(other.diagonal())))
            added = other / unit / unit[:, None]
        total = Bandwidth(bandwidth.scales / unit, bandwidth.factor).matrix() + added
        return from_root(np.linalg.cholesky(total) * unit[:, None])
