"""Bandwidth matrices, held as scales and a Cholesky factor so that they cannot overflow."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from fastkde._inputs.conversion import real_array
from fastkde._inputs.parameters import read_lengths


class Bandwidth(NamedTuple):
    """H = diag(scales) · factor · factorᵀ · diag(scales). H itself overflows beyond 1e154."""

    scales: np.ndarray  # (d,)
    factor: np.ndarray | None = None  # the lower Cholesky factor of H's correlations, if any

    def times(self, multiple: float) -> Bandwidth:
        return Bandwidth(self.scales * multiple, self.factor)

    def matrix(self) -> np.ndarray:
        with np.errstate(over="ignore", under="ignore"):
            if self.factor is None:
                return np.diag(self.scales**2)
            return (self.factor @ self.factor.T) * self.scales * self.scales[:, None]

    def log_volume(self) -> float:
        """log |H|^½."""
        total = sum(map(math.log, self.scales.tolist()))
        if self.factor is not None:
            total += sum(map(math.log, self.factor.diagonal().tolist()))
        return total

    def root(self, *, symmetric: bool = False) -> np.ndarray:
        """R with R Rᵀ = H: if u follows the unit kernel, R u follows this one."""
        if self.factor is None:
            return np.diag(self.scales)
        root = self.scales[:, None] * self.factor
        return root @ self._rotation() if symmetric else root

    def cube_extents(self) -> np.ndarray:
        """The length on each axis of the unit hypercube under this bandwidth."""
        return self.scales if self.factor is None else np.abs(self.root(symmetric=True)).sum(axis=1)

    def _rotation(self) -> np.ndarray:
        """The orthogonal matrix that turns the Cholesky root of H into the symmetric one."""
        assert self.factor is not None
        left, _, right = np.linalg.svd((self.scales / self.scales.max())[:, None] * self.factor)
        return (left @ right).T


def read_bandwidth(value: Any, d: int) -> Bandwidth:
    """A bandwidth from a number, one for each axis, or the matrix H."""
    if isinstance(value, float) or (given := real_array(value, "bandwidth")).ndim < 2:
        return Bandwidth(read_lengths(value, d, "bandwidth"))
    if given.shape != (d, d):
        raise ValueError(f"A bandwidth matrix must have shape {(d, d)}, not {given.shape}.")
    matrix = np.array(given, dtype=np.float64)
    if not (np.isfinite(matrix).all() and (matrix.diagonal() > 0).all()):
        raise ValueError("A bandwidth matrix must be finite, with a positive diagonal.")
    scales = np.sqrt(matrix.diagonal())
    if np.count_nonzero(matrix) == d:
        return Bandwidth(scales)
    with np.errstate(over="ignore"):
        correlation = np.clip(matrix / scales / scales[:, None], -2, 2)
    if np.abs(correlation - correlation.T).max() > 1e-6:  # float32 rounding is not a fault
        raise ValueError("A bandwidth matrix must be symmetric.")
    try:
        factor = np.linalg.cholesky((correlation + correlation.T) / 2)
    except np.linalg.LinAlgError:
        factor = np.zeros((d, d))
    if factor.diagonal().min() ** 2 < 4 * d * np.finfo(float).eps:
        raise ValueError("A bandwidth matrix must be positive definite.")
    return Bandwidth(scales, factor)


def inverse_factor(lower: np.ndarray) -> np.ndarray:
    """The inverse of a lower triangular matrix."""
    return dtrtri(lower.T)[0].T  # LAPACK works by columns


def on_axes(bandwidth: Bandwidth, axes: np.ndarray) -> Bandwidth:
    """The bandwidth with only these rows and columns of H."""
    if bandwidth.factor is None or len(axes) < 2:
        return Bandwidth(bandwidth.scales[axes])
    if axes.tolist() == list(range(len(bandwidth.scales))):
        return bandwidth
    upper = np.linalg.qr(bandwidth.factor[axes].T)[1]
    return Bandwidth(bandwidth.scales[axes], upper.T * np.sign(upper.diagonal()))
