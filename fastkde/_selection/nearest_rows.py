"""Nearest neighbours for the steps of selection, which mostly see a few thousand rows.

SciPy's tree serves those in milliseconds, so a first fit need not compile the library's search.
"""

import numpy as np

from fastkde._neighbours.search import NeighbourSearch
from fastkde._runtime.arrays import for_loops

_FEW_QUERIES, _FEW_COLUMNS, _FEW_PRODUCTS = 1 << 13, 3, 1 << 23


def nearest_rows(points: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The (m, k) distances and numbers of the k ≥ 2 nearest of (n, d) points to (m, d) queries."""
    if not _is_small(points, queries):
        return NeighbourSearch(for_loops(points), "euclidean").nearest(for_loops(queries), k)
    from scipy.spatial import cKDTree

    return cKDTree(points, balanced_tree=False, compact_nodes=False).query(queries, k)


def kth_distances(points: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    """(m,): the last column of those distances, in memory of order m."""
    if (
        points.shape[1] == 1
    ):  # the k nearest are consecutive, and the best run is found by its middle
        line, x = np.sort(points[:, 0]), queries[:, 0]
        first = ((line[k:] + line[:-k]) / 2).searchsorted(x)
        return np.maximum(x - line[first], line[first + (k - 1)] - x)
    if _is_small(points, queries):
        return nearest_rows(points, queries, k)[0][:, -1]
    return NeighbourSearch(for_loops(points), "euclidean").kth_distance(for_loops(queries), k)


def _is_small(points: np.ndarray, queries: np.ndarray) -> bool:
    (n, d), m = points.shape, len(queries)
    return m <= _FEW_QUERIES if d <= _FEW_COLUMNS else n * m * d <= _FEW_PRODUCTS
