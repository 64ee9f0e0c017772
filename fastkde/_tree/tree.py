"""The tree that every search and sum walks: blocks of points under nested bounding boxes.

Points are stored in leaves of `LEAF`, axis by axis, so that one vector holds one coordinate of a
whole leaf. The tree is implicit: the root is node 1, node i has the children 2i and 2i + 1, and
leaf j is node `len(low) // 2 + j`. Leaves fill from the left, so trailing nodes may be empty.

Boxes are measured from the points. Any order of the points therefore gives a valid tree, and an
order that keeps neighbours together gives a fast one.
"""

from typing import NamedTuple

import numpy as np

from fastkde._runtime.jit import compiled, inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import Vector, fma, load, max_lanes, maximum, min_lanes, splat, where

LEAF = 32
LEAVES_PER_TASK = 512

EUCLIDEAN, MANHATTAN, CHEBYSHEV = range(3)


class Tree(NamedTuple):
    leaves: np.ndarray  # (n_leaves, d, LEAF); the last leaf is padded with +inf
    order: np.ndarray  # (n,) int64: the original row of each stored point
    low: np.ndarray  # (n_nodes, d); +inf for an empty node
    high: np.ndarray  # (n_nodes, d); -inf for an empty node


@inline
def extend_distance(metric: int, distance: Vector, gap: Vector) -> Vector:
    """Take one more axis into a distance, which stays squared for the Euclidean metric."""
    if metric == EUCLIDEAN:
        return fma(gap, gap, distance)
    if metric == MANHATTAN:
        return distance + abs(gap)
    return maximum(distance, abs(gap))


@parallel
def fill_leaves(task: int, points: np.ndarray, tree: Tree) -> None:
    """Copy the rows `tree.order` of `points` into leaves, and measure the leaves' boxes."""
    leaves, order, low, high = tree
    n_leaves, d, _ = leaves.shape
    for leaf in range(task * LEAVES_PER_TASK, min((task + 1) * LEAVES_PER_TASK, n_leaves)):
        filled = min(LEAF, len(order) - leaf * LEAF)
        rows, block = order[leaf * LEAF :], leaves[leaf]
        for axis in range(np.uint64(d)):  # unsigned indices are not tested for being negative
            for lane in range(np.uint64(filled)):
                block[axis, lane] = points[np.uint64(rows[lane]), axis]
            for lane in range(filled, LEAF):
                block[axis, lane] = np.inf
        node = len(low) // 2 + leaf
        for axis in range(d):
            values = load(leaves, (leaf * d + axis) * LEAF, LEAF)
            low[node, axis] = min_lanes(values)
            high[node, axis] = max_lanes(where(values < np.inf, values, splat(-np.inf, LEAF)))


@compiled
def enclose_leaves(tree: Tree) -> None:
    """Give each inner node the box around its children."""
    leaves, _, low, high = tree
    first_leaf = len(low) // 2
    for node in range(len(low) - 1, 0, -1):
        for axis in range(low.shape[1]):
            if node < first_leaf:
                low[node, axis] = min(low[2 * node, axis], low[2 * node + 1, axis])
                high[node, axis] = max(high[2 * node, axis], high[2 * node + 1, axis])
            elif node >= first_leaf + len(leaves):
                low[node, axis], high[node, axis] = np.inf, -np.inf
