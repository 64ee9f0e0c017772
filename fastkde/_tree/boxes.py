"""Distances to the boxes of a tree's nodes. Queries lie across the lanes of a vector.

A gap is rounded as a point's own difference from the query is, and rounding is monotone. So no
point in a box is ever computed to be nearer than the box, or farther than its far corner.
"""

import numpy as np

from fastkde._runtime.jit import inline
from fastkde._runtime.simd import Vector, load, maximum, minimum, splat
from fastkde._tree.tree import LEAF, Tree, extend_distance


@inline
def gap_to_box(tree: Tree, node: int, axis: int, coordinates: Vector) -> Vector:
    """On one axis, the box's nearest coordinate less each query's; infinite for an empty node."""
    row = np.uint64(node)
    return maximum(minimum(coordinates, tree.high[row, axis]), tree.low[row, axis]) - coordinates


@inline
def gap_to_far_side(tree: Tree, node: int, axis: int, coordinates: Vector) -> Vector:
    """On one axis, the distance from each query to the farther end of the box."""
    row = np.uint64(node)
    return maximum(coordinates - tree.low[row, axis], tree.high[row, axis] - coordinates)


@inline
def distance_to_box(metric: int, tree: Tree, node: int, block: np.ndarray) -> Vector:
    """From the queries in `block`, flattened (d, LEAF), to the box. Squared if Euclidean."""
    distance = splat(0.0, LEAF)
    for axis in range(len(block) // LEAF):
        gap = gap_to_box(tree, node, axis, load(block, axis * LEAF, LEAF))
        distance = extend_distance(metric, distance, gap)
    return distance


@inline
def distance_to_far_corner(metric: int, tree: Tree, node: int, block: np.ndarray) -> Vector:
    """Like `distance_to_box`, to the farthest point of the box."""
    distance = splat(0.0, LEAF)
    for axis in range(len(block) // LEAF):
        gap = gap_to_far_side(tree, node, axis, load(block, axis * LEAF, LEAF))
        distance = extend_distance(metric, distance, gap)
    return distance


@inline
def distance_between_boxes(metric: int, tree: Tree, a: int, b: int) -> Vector:
    """The least distance between two nodes' boxes, in every lane. Squared if Euclidean."""
    low, high, distance = tree.low, tree.high, splat(0.0, LEAF)
    for axis in range(low.shape[1]):
        gap = max(low[a, axis] - high[b, axis], low[b, axis] - high[a, axis], 0.0)
        distance = extend_distance(metric, distance, splat(gap, LEAF))
    return distance
