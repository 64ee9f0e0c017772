"""The arithmetic on each component's small matrices, of which EM has too many for NumPy's calls.

A root is the (d, d) lower Cholesky factor of a covariance, or one row of standard deviations.
"""

import math

import numpy as np

from fastkde._mixtures.loops import WEIGHT
from fastkde._moments.loops import PRODUCTS, SQUARES, SUM
from fastkde._runtime.jit import compiled, helper

_LOG_ROOT_TAU = math.log(2 * math.pi) / 2
_LEAST_SHARE = 1e-200
_LEAST_PIVOT = 1e-11  # of a variance: what is left below that may be rounding


@compiled
def invert_roots(roots: np.ndarray, inverses: np.ndarray, log_peaks: np.ndarray) -> None:
    """Fill the zeroed, padded `inverses`, and add each normal density's peak to `log_peaks`."""
    for k in range(len(roots)):
        root, inverse = roots[k], inverses[k]
        for j in range(roots.shape[2]):
            row = min(j, len(root) - 1)
            inverse[row, j] = 1 / root[row, j]
            log_peaks[k] -= math.log(root[row, j]) + _LOG_ROOT_TAU
            for column in range(row):
                total = 0.0
                for i in range(column, j):
                    total -= root[j, i] * inverse[i, column]
                inverse[j, column] = total / root[j, j]


@helper
def _factorise(matrix: np.ndarray, floors: np.ndarray) -> None:
    """Overwrite a covariance with its root, in which no column's variance, given the columns
    before it, is under its floor.
    """
    for j in range(len(floors)):
        row = min(j, len(matrix) - 1)
        pivot = variance = matrix[row, j]
        for column in range(row):
            total = matrix[j, column]
            for i in range(column):
                total -= matrix[j, i] * matrix[column, i]
            matrix[j, column] = total = total / matrix[column, column]
            pivot -= total * total
        matrix[row, j] = math.sqrt(max(pivot, floors[j], _LEAST_PIVOT * variance))


@compiled
def maximise(
    sums: np.ndarray,
    size: float,
    floors: np.ndarray,
    log_shares: np.ndarray,
    means: np.ndarray,
    roots: np.ndarray,
) -> None:
    """Replace the components of F mixtures by those that best fit their (F, K, ...) `sums`.

    The likelihood has no bound where a component holds no more rows than it has columns. So its
    variances are kept above a share of the mixture's typical ones, which falls quickly as the
    component's part of the `size` rows grows. `roots` comes in as the old roots.
    """
    (F, K, _, _), (_, height, d) = sums.shape, roots.shape
    typical, least = np.empty(d), np.empty(d)
    for f in range(F):
        total = 0.0
        for k in range(K):
            total += sums[f, k, WEIGHT, 0]
        for j in range(d):
            mean_log = 0.0
            for k in range(K):
                mean_log += sums[f, k, WEIGHT, 0] * math.log(
                    roots[f * K + k, min(j, height - 1), j]
                )
            typical[j] = math.exp(2 * mean_log / total)
        for k in range(K if total > 0 else 0):
            own, mean, root = sums[f, k], means[f * K + k], roots[f * K + k]
            weight = own[WEIGHT, 0]
            log_shares[f * K + k] = math.log(max(weight / total, _LEAST_SHARE))
            if weight / total < _LEAST_SHARE:
                continue
            scarcity = min((height + 1) / (size * weight / total), 1.0) if K > 1 else 0.0
            for j in range(d):
                shift, row = own[SUM, j] / weight, min(j, height - 1)
                mean[j] += shift
                root[row, j] = own[SQUARES, j] / weight - shift * shift
                for i in range(row):
                    root[j, i] = (own[PRODUCTS + j, i] - shift * own[SUM, i]) / weight
                least[j] = max(floors[j], 0.1 * scarcity**6 * typical[j])
            _factorise(root, least)
