"""Gaussian bandwidths from their Cholesky factors, and the bandwidth of two Gaussians convolved.

The integral of a product of two normal densities is the density, at one mean, of a normal about the
other with the sum of their covariances. So such integrals over mixtures are kernel sums too.
"""

import math

import numpy as np

from fastkde._engine.whitening import Bandwidth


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
