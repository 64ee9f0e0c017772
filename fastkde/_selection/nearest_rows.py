"""Nearest neighbours for the steps of selection, which mostly see a few thousand rows.

SciPy's tree serves those in milliseconds, so a first fit need not compile the library's search.
"""

import numpy as np

from fastkde._neighbours.nearest import NodeSplits, find_node_splits
from fastkde._neighbours.search import NeighbourSearch
from fastkde._runtime.arrays import for_loops
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import bits, fma, load, lowest_bit, min_lanes, splat
from fastkde._runtime.slices import run, task_count
from fastkde._tree.build import kd_tree
from fastkde._tree.tree import LEAF, Tree

_FEW_QUERIES, _FEW_COLUMNS, _FEW_PRODUCTS = 1 << 13, 3, 1 << 23
_QUERIES_PER_TASK = 1 << 13


def nearest_rows(points: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The (m, k) distances and numbers of the k ≥ 2 nearest of (n, d) points to (m, d) queries."""
    if not _is_small(points, queries):
        return NeighbourSearch(for_loops(points), "euclidean").nearest(for_loops(queries), k)
    from scipy.spatial import cKDTree

    return cKDTree(points, balanced_tree=False, compact_nodes=False).query(queries, k)


def kth_distances(points: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    """(m,): the last column of those distances, in memory of order m."""
    if points.shape[1] == 1:  # the k nearest are a run of sorted values, found by its middle
        line, x = np.sort(points[:, 0]), queries[:, 0]
        first = ((line[k:] + line[:-k]) / 2).searchsorted(x)
        return np.maximum(x - line[first], line[first + (k - 1)] - x)
    if _is_small(points, queries):
        return nearest_rows(points, queries, k)[0][:, -1]
    return NeighbourSearch(for_loops(points), "euclidean").kth_distance(for_loops(queries), k)


def nearby_rows(points: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (m,) squared distances and numbers of points that are near the queries, found quickly.

    Each is the nearest in the leaf of a KD-tree that the query falls into.
    """
    tree, m = kd_tree(for_loops(points)), len(queries)
    nodes = len(tree.low)
    splits = NodeSplits(np.empty(nodes, np.int64), np.empty(nodes, np.int64), np.empty(nodes))
    find_node_splits(tree, splits)
    squares, rows = np.empty(m), np.empty(m, np.int64)
    arguments = tree, splits, for_loops(queries), squares, rows
    run(nearest_in_leaf, task_count(m, _QUERIES_PER_TASK), *arguments)
    return squares, rows


@parallel
def nearest_in_leaf(
    task: int,
    tree: Tree,
    splits: NodeSplits,
    queries: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
) -> None:
    leaves, order, _, _ = tree
    _, axes, planes = splits
    (m, d), first_leaf = queries.shape, len(planes) // 2
    for q in range(task * _QUERIES_PER_TASK, min((task + 1) * _QUERIES_PER_TASK, m)):
        node = 1
        while node < first_leaf:
            node = 2 * node + (
                queries[q, np.uint64(axes[np.uint64(node)])] > planes[np.uint64(node)]
            )
        leaf, found = node - first_leaf, splat(0.0, LEAF)
        for axis in range(d):
            gaps = load(leaves, (leaf * d + axis) * LEAF, LEAF) - queries[q, axis]
            found = fma(gaps, gaps, found)
        squares[q] = min_lanes(found)
        rows[q] = order[leaf * LEAF + lowest_bit(bits(found == squares[q]))]


def _is_small(points: np.ndarray, queries: np.ndarray) -> bool:
    (n, d), m = points.shape, len(queries)
    return m <= _FEW_QUERIES if d <= _FEW_COLUMNS else n * m * d <= _FEW_PRODUCTS
