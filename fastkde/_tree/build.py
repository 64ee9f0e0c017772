"""Building trees over points."""

import numpy as np

from fastkde._runtime.arrays import aligned_empty
from fastkde._runtime.slices import run, task_count
from fastkde._tree.splits import POINTS_PER_TASK, split_nodes
from fastkde._tree.tree import (
    CHEBYSHEV,
    EUCLIDEAN,
    LEAF,
    LEAVES_PER_TASK,
    MANHATTAN,
    Tree,
    enclose_leaves,
    fill_leaves,
)

METRICS = {"euclidean": EUCLIDEAN, "manhattan": MANHATTAN, "chebyshev": CHEBYSHEV}
TOO_FEW_TO_PRUNE = 4 * LEAF  # samples


def kd_tree(points: np.ndarray) -> Tree:
    """A tree whose every node is split across one of its wide axes."""
    return tree_in_order(points, kd_order(points))


def kd_order(points: np.ndarray) -> np.ndarray:
    """The rows in the order of a KD-tree's leaves. Identical points stay in the order given."""
    n = len(points)
    order = np.arange(n)
    nodes = [(0, 1 << (n - 1).bit_length())] if n > LEAF else []
    while nodes:
        parts = np.array(nodes)
        run(split_nodes, len(nodes), points, order, parts)
        if n <= POINTS_PER_TASK:
            break
        nodes = [
            (first, part)
            for (start, span), part in zip(nodes, parts[:, 1].tolist(), strict=True)
            if part
            for first in range(start, min(start + span, n), part)
        ]
    return order


def query_order(queries: np.ndarray, n_samples: int) -> np.ndarray:
    """The rows with neighbours together, if a tree of so many samples has enough to prune."""
    return kd_order(queries) if n_samples > TOO_FEW_TO_PRUNE else np.arange(len(queries))


def tree_in_order(points: np.ndarray, order: np.ndarray) -> Tree:
    """A tree over the rows `order` of `points`, left in that order. Takes linear time."""
    d = points.shape[1]
    n_leaves = task_count(len(order), LEAF)
    n_nodes = 2 << (n_leaves - 1).bit_length()
    tree = Tree(
        aligned_empty((n_leaves, d, LEAF)), order, np.empty((n_nodes, d)), np.empty((n_nodes, d))
    )
    run(fill_leaves, task_count(n_leaves, LEAVES_PER_TASK), points, tree)
    enclose_leaves(tree)
    return tree
