"""The arithmetic on means and covariances, whose matrices are too small to repay NumPy's calls.

Moments are passed as `Moments.arrays()`: the mean, its remainder and the standard deviations, each
(d,), and the (d, d) correlations, which are empty if only variances are kept.
"""

import math

import numpy as np

from fastkde._runtime.jit import compiled

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # mean, remainder, std, correlation

_EPSILON = float(np.finfo(np.float64).eps)
_CORRELATION_NOISE = 256 * _EPSILON  # for each column; it allows for a long stream of merges


@compiled
def unit_for(size: float) -> float:
    """A power of two that brings this size near 1. Multiplying by it is exact."""
    return math.ldexp(1.0, -max(math.frexp(size)[1] - 2, -1000))


@compiled
def finish_moments(moments: Arrays, unit: np.ndarray) -> None:
    """Turn raw sums into the mean, remainder, standard deviations and correlations, in place.

    On entry the four arrays hold an origin, the mean's offset from it, the variances, and the lower
    triangle of the covariances, all of the data times the (d,) `unit`.
    """
    mean, remainder, std, correlation = moments
    for j in range(len(mean)):
        centre = mean[j] + remainder[j]
        mean[j], remainder[j] = centre / unit[j], ((mean[j] - centre) + remainder[j]) / unit[j]
        std[j] = math.sqrt(std[j])
    for j in range(len(correlation)):
        for k in range(j):
            both = std[j] * std[k]
            correlation[j, k] = correlation[k, j] = correlation[j, k] / both if both else 0.0
        correlation[j, j] = 1.0
    for j in range(len(mean)):
        std[j] /= unit[j]


@compiled
def merge_into(p: float, q: float, a: Arrays, b: Arrays, merged: Arrays) -> None:
    """Chan's formula for the shares p ≥ q of the weight: C = p Cₐ + q C_b + p q δ δᵀ."""
    (mean_a, remainder_a, std_a, correlation_a), (mean_b, remainder_b, std_b, correlation_b) = a, b
    origin, offset, variances, covariance = merged
    d = len(origin)
    unit, u, v, w = np.empty(d), np.empty(d), np.empty(d), np.empty(d)
    for j in range(d):
        unit[j] = scale = unit_for(max(abs(mean_a[j]), abs(mean_b[j]), std_a[j], std_b[j]))
        gap = (mean_b[j] * scale - mean_a[j] * scale) + (remainder_b[j] - remainder_a[j]) * scale
        origin[j], offset[j] = mean_a[j] * scale, remainder_a[j] * scale + q * gap
        u[j], v[j], w[j] = std_a[j] * scale, std_b[j] * scale, gap * math.sqrt(p * q)
        variances[j] = p * (u[j] * u[j]) + q * (v[j] * v[j]) + w[j] * w[j]
    for j in range(len(covariance)):
        for k in range(j):
            within = (
                p * (u[j] * u[k]) * correlation_a[j, k] + q * (v[j] * v[k]) * correlation_b[j, k]
            )
            covariance[j, k] = within + w[j] * w[k]
    finish_moments(merged, unit)


@compiled
def covariance_into(std: np.ndarray, correlation: np.ndarray, covariance: np.ndarray) -> None:
    """Fill the (d, d) `covariance` from (d,) standard deviations and (d, d) correlations."""
    for j in range(len(std)):
        for k in range(len(std)):
            # In this order the product is symmetric, and 0 stays 0.
            larger, smaller = (std[j], std[k]) if std[j] > std[k] else (std[k], std[j])
            covariance[j, k] = larger * correlation[j, k] * smaller


@compiled
def remove_noise(mean: np.ndarray, std: np.ndarray, correlation: np.ndarray) -> None:
    """Take from the diagonal all that rounding may have added to an eigenvalue."""
    for j in range(len(std)):
        # Far from zero, the rounding of the data itself hides an exact linear relation.
        grain = min(_EPSILON * abs(mean[j]), 1e-3 * std[j]) / std[j]
        correlation[j, j] -= len(std) * _CORRELATION_NOISE + grain * grain


@compiled
def fill_form(
    mean: np.ndarray, remainder: np.ndarray, std: np.ndarray, inverse: np.ndarray, form: Arrays
) -> float:
    """Fill a zeroed `QuadraticForm` with the Mahalanobis distance, and give the log of the peak.

    `inverse` is the inverse of the correlation's Cholesky factor, or empty if that is I.
    """
    unit, shift, A, b = form
    log_peak = -len(mean) / 2 * math.log(2 * math.pi)
    for k in range(len(mean)):
        # Exact scaling comes first, so that x − mean cannot overflow, and nor can 1 / std.
        unit[k] = unit_for(max(std[k], abs(mean[k]) * 1e-300))
        shift[k], spread, lost = mean[k] * unit[k], std[k] * unit[k], remainder[k] * unit[k]
        log_peak -= math.log(std[k])
        if not len(inverse):
            A[0, k], b[k] = 1 / spread, -lost / spread
            continue
        log_peak += math.log(inverse[k, k])
        for j in range(k, len(mean)):
            A[j, k] = inverse[j, k] / spread
            b[j] -= A[j, k] * lost
    return log_peak


@compiled
def add_covariances(
    a: tuple[np.ndarray, np.ndarray], b: tuple[np.ndarray, np.ndarray], unit: np.ndarray
) -> np.ndarray:
    """The sum of two (scales, matrix) pairs, each diag(scales) · matrix · diag(scales).

    It comes as a matrix for the scales that are written to `unit`, so nothing overflows.
    """
    d = len(unit)
    total, ratios = np.empty((d, d)), np.empty((2, d))
    for j in range(d):
        unit[j] = max(a[0][j] * math.sqrt(abs(a[1][j, j])), b[0][j] * math.sqrt(abs(b[1][j, j])))
        ratios[0, j], ratios[1, j] = unit[j] / a[0][j], unit[j] / b[0][j]
        for k in range(j + 1):
            first = a[1][j, k] / ratios[0, j] / ratios[0, k]
            total[j, k] = total[k, j] = first + b[1][j, k] / ratios[1, j] / ratios[1, k]
    return total


@compiled
def split_root(root: np.ndarray, scales: np.ndarray, factor: np.ndarray) -> bool:
    """Multiply `scales` by the lengths of a lower triangle's rows, and make those rows unit ones.

    Gives whether it is a Cholesky factor: finite, with a positive diagonal.
    """
    for j in range(len(scales)):
        largest = squares = 0.0
        for k in range(j + 1):
            largest = max(largest, abs(root[j, k]))
        for k in range(j + 1):
            squares += (root[j, k] / largest) ** 2
        length = largest * math.sqrt(squares)
        scales[j] *= length
        if not (root[j, j] > 0 and scales[j] < np.inf):
            return False
        for k in range(len(scales)):
            factor[j, k] = root[j, k] / length if k <= j else 0.0
    return True


@compiled
def log_diagonal(matrix: np.ndarray) -> float:
    """The sum of the diagonal's logarithms, which is finite only if all are."""
    total = 0.0
    for j in range(min(matrix.shape)):
        total += np.log(matrix[j, j])
    return total
