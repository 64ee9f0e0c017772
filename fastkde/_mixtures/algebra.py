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


@helper
def _centre(sums: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> None:
    """Move a component's mean to that of its rows, and fill in their covariance's lower half."""
    weight = sums[WEIGHT, 0]
    for j in range(len(mean)):
        shift, row = sums[SUM, j] / weight, min(j, len(covariance) - 1)
        mean[j] += shift
        covariance[row, j] = sums[SQUARES, j] / weight - shift * shift
        for i in range(row):
            covariance[j, i] = (sums[PRODUCTS + j, i] - shift * sums[SUM, i]) / weight


@helper
def _extent(covariance: np.ndarray, floors: np.ndarray) -> float:
    """The geometric mean of the variances."""
    total = 0.0
    for j in range(len(floors)):
        total += math.log(max(covariance[min(j, len(covariance) - 1), j], floors[j]))
    return math.exp(total / len(floors))


@helper
def _floors_at(mean: np.ndarray, table: np.ndarray, edges: np.ndarray, floors: np.ndarray) -> None:
    for j in range(len(mean)):
        stretch = 0
        for edge in edges[j]:
            stretch += edge < mean[j]
        floors[j] = table[j, stretch]


@compiled
def maximise(
    sums: np.ndarray,
    size: float,
    floor_table: np.ndarray,
    edges: np.ndarray,
    priors: tuple[float, float, float],
    log_shares: np.ndarray,
    means: np.ndarray,
    roots: np.ndarray,
) -> None:
    """Replace the components of F mixtures by those that best fit their (F, K, ...) `sums`.

    The likelihood has no bound where a component holds no more rows than it has columns. So its
    variances are kept above a share of the mixture's typical ones, which falls quickly as the
    component's part of the `size` rows grows. `Restraint` explains the floors and `priors`.
    """
    (F, K, _, _), (_, height, d) = sums.shape, roots.shape
    pooling, decorrelation, widening = priors
    typical, floors, shape = np.empty(d), np.empty(d), np.empty((height, d))
    for f in range(F):
        total = 0.0
        for k in range(K):
            total += sums[f, k, WEIGHT, 0]
        if not total > 0:
            continue
        for j in range(d):
            typical[j] = 0.0
            for row in range(height):
                shape[row, j] = 0.0
        for k in range(K):
            share, root = sums[f, k, WEIGHT, 0] / total, roots[f * K + k]
            log_shares[f * K + k] = math.log(max(share, _LEAST_SHARE))
            if share < _LEAST_SHARE:
                continue
            for j in range(d):
                typical[j] += 2 * share * math.log(root[min(j, height - 1), j])
            _centre(sums[f, k], means[f * K + k], root)
            _floors_at(means[f * K + k], floor_table, edges, floors)
            factor = share / _extent(root, floors)
            for row in range(height):
                for j in range(d):
                    shape[row, j] += factor * root[row, j]
        for k in range(K):
            share, root = sums[f, k, WEIGHT, 0] / total, roots[f * K + k]
            if share < _LEAST_SHARE:
                continue
            _floors_at(means[f * K + k], floor_table, edges, floors)
            rows = max(size * share, 1.0)
            growth = 1 + widening / rows
            own = growth * rows / (rows + pooling)
            borrowed = (growth - own) * _extent(root, floors)
            scarcity = min((height + 1) / rows, 1.0) if K > 1 else 0.0
            for j in range(d):
                row = min(j, height - 1)
                for i in range(row):
                    mixed = own * root[j, i] + borrowed * shape[j, i]
                    root[j, i] = mixed * rows / (rows + decorrelation)
                root[row, j] = own * root[row, j] + borrowed * shape[row, j]
                floors[j] = max(floors[j], 0.1 * scarcity**6 * math.exp(typical[j]))
            _factorise(root, floors)
