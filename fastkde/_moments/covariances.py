"""Covariances with their Cholesky factors: that of some data, and that of two Gaussians convolved.

The integral of a product of two normal densities is the density, at one mean, of a normal about the
other with the sum of their covariances. So such integrals over mixtures are kernel sums too.
"""

import math

import numpy as np
from scipy.linalg.lapack import dpotrf

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._inputs.scan import largest_magnitude
from fastkde._inputs.tables import Table
from fastkde._inputs.weights import Weights
from fastkde._moments.algebra import add_covariances, split_root
from fastkde._moments.moments import correlation_factor, moments_of
from fastkde._runtime.arrays import for_loops

_LARGEST_TO_SQUARE = 1e150


def unbiased_covariance(
    table: Table, weights: np.ndarray | None, way_out: str
) -> tuple[np.ndarray, np.ndarray]:
    """The covariance under relative weights, and its lower Cholesky factor, which cannot overflow.

    Raises `LinAlgError` as `correlation_factor` does.
    """
    moments = moments_of(table, weights)
    factor = correlation_factor(moments, table.columns, way_out)
    size = Weights(weights, len(table.values)).effective_size
    if size <= 1:
        raise np.linalg.LinAlgError("The weights amount to one point, which has no spread.")
    with np.errstate(all="ignore"):
        root = (moments.std * math.sqrt(size / (size - 1)))[:, None] * factor
        # Multiplied back, the two agree more closely, which shows in the last digits of far tails.
        if largest_magnitude(root) < _LARGEST_TO_SQUARE:
            return root.dot(root.T), root
    return from_root(root).matrix(), root


def from_root(root: np.ndarray, unit: np.ndarray | None = None) -> Bandwidth:
    """The bandwidth H = L Lᵀ, for the lower triangle L of `root` with its rows times `unit`."""
    d = len(root)
    scales, factor = np.ones(d) if unit is None else unit, np.empty((d, d))
    if root.shape != (d, d) or not split_root(for_loops(root), scales, factor):
        raise np.linalg.LinAlgError("A Cholesky factor must be finite, with a positive diagonal.")
    return Bandwidth(scales, factor if d > 1 else None)


def convolved(bandwidth: Bandwidth, other: Bandwidth | np.ndarray) -> Bandwidth:
    """H plus another bandwidth, or the lower triangle of a finite matrix that may be singular."""
    unit = np.empty(len(bandwidth.scales))
    added = (
        _parts(other) if isinstance(other, Bandwidth) else (np.ones(len(unit)), for_loops(other))
    )
    if added[1].shape != (len(unit), len(unit)):
        raise ValueError(f"Covariances of dimension {len(unit)} and {len(added[1])} do not add.")
    upper, failed = dpotrf(add_covariances(_parts(bandwidth), added, unit).T)
    if failed:
        raise np.linalg.LinAlgError("The sum of the two covariances is not positive definite.")
    return from_root(upper.T, unit)


def _parts(bandwidth: Bandwidth) -> tuple[np.ndarray, np.ndarray]:
    scales, factor = bandwidth
    return scales, np.eye(len(scales)) if factor is None else factor.dot(factor.T)
