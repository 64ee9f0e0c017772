"""Building trees over points."""

import numpy as np

from fastkde._core.tree import LEAF, LEAVES_PER_TASK, Tree, enclose_leaves, fill_leaves
from fastkde._engine.arrays import aligned_empty
from fastkde._engine.slices import run, task_count


def kd_tree(points: np.ndarray) -> Tree:
    """A tree whose every node is split across its widest axis."""
    order = np.arange(len(points))
    pending = [order]
    while pending:
        rows = pending.pop()
        if len(rows) > LEAF:
            left = 1 << ((len(rows) - 1).bit_length() - 1)
            part = points[rows]
            rows[:] = rows[np.argpartition(part[:, np.ptp(part, axis=0).argmax()], left)]
            pending += [rows[:left], rows[left:]]
    return tree_in_order(points, order)


def tree_in_order(points: np.ndarray, order: np.ndarray) -> Tree:
    """A tree over the rows `order` of `points`, left in that order. Takes linear time."""
    d = points.shape[1]
    n_leaves = task_count(len(order), LEAF)
    n_nodes = 2 << (n_leaves - 1).bit_length()
    tree = Tree(aligned_empty((n_leaves, d, LEAF)), order, *np.empty((2, n_nodes, d)))
    run(fill_leaves, task_count(n_leaves, LEAVES_PER_TASK), points, tree)
    enclose_leaves(tree)
    return tree
