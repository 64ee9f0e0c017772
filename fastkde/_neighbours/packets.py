"""Distances from a packet of nearby queries to the boxes and leaves of a tree.

A packet walks the tree as one, with the queries that still care about a node held as the bits of
an integer. A box is tested with queries across the lanes, and a leaf with its points across them.

Distances are compared as *measures*, which for the Euclidean metric are their squares. Boxes and
points are measured by the same monotonic operations, so rounding never hides a point in a box.
"""

from typing import NamedTuple

import numpy as np

from fastkde._runtime.jit import compiled, inline
from fastkde._runtime.simd import Vector, bits, load, splat, sqrt, where
from fastkde._tree.boxes import gap_to_box, gap_to_far_side
from fastkde._tree.tree import EUCLIDEAN, LEAF, Tree, extend_distance

PACKET = 64
GROUP = 16  # queries tested against a box at once
GROUP_BITS = (1 << GROUP) - 1
DEEPEST = 64
_PAIRS = PACKET - 1
# Several squares round to the same distance. All of them lie within this factor of its square.
SLACK = 1 + 2.0**-50

# Euclidean, for data whose squares would leave the range of float64. Its measures are distances.
WIDE_EUCLIDEAN = 3
_UP, _DOWN, _TINY = 2.0**600, 2.0**-600, 2.0**-900

# A metric travels as a tuple whose length less 1 is its code. The length is part of the type, so
# each metric is compiled when first used, with no test for it left in the loops.
Metric = tuple[int, ...]


class Queries(NamedTuple):
    """The (m, d) queries, the order to take them in, and how many go in a packet."""

    points: np.ndarray  # (m, d)
    order: np.ndarray  # (m,): the rows, with neighbours together
    per_packet: int  # at most PACKET


@inline
def is_ordinary(value: float) -> bool:
    """Whether differences between such values can be squared and summed with no loss."""
    size = abs(value)
    return (size < 1e140) & ((size > 1e-115) | (size == 0.0))


@compiled
def squares_are_safe(points: np.ndarray) -> bool:
    safe = True
    for value in points.flat:
        safe &= is_ordinary(value)
    return safe


@inline
def load_packet(queries: Queries, rows: np.ndarray, packet: np.ndarray) -> int:
    """Copy queries into `packet`, of shape (d, PACKET), and return the set of lanes in use."""
    for lane in range(PACKET):
        row = rows[min(lane, len(rows) - 1)]
        for axis in range(len(packet)):
            packet[axis, lane] = queries.points[row, axis]
    return ~(-2 << (len(rows) - 1))


@inline
def repeated_lanes(packet: np.ndarray) -> int:
    """The set of lanes whose query is the same as the one before."""
    same = -1
    for axis in range(len(packet)):
        start = axis * PACKET
        same &= bits(load(packet, start, _PAIRS) == load(packet, start + 1, _PAIRS))
    return same << 1


@inline
def is_squared(metric: Metric) -> bool:
    return len(metric) - 1 == EUCLIDEAN


@inline
def distances_of(metric: Metric, measures: Vector) -> Vector:
    return sqrt(measures) if is_squared(metric) else measures


@inline
def largest_measure(metric: Metric, radius: float) -> float:
    """No point with a larger measure is within `radius`."""
    return radius * radius * SLACK if is_squared(metric) else radius


@inline
def extend(metric: Metric, sums: Vector, gap: Vector) -> Vector:
    """Take one more axis into three sums: as it is, scaled up and scaled down."""
    plain, raised, lowered = sums
    code = (len(metric) - 1) % WIDE_EUCLIDEAN
    return (
        extend_distance(code, plain, gap),
        extend_distance(code, raised, gap * _UP),
        extend_distance(code, lowered, gap * _DOWN),
    )


@inline
def finish(metric: Metric, sums: Vector) -> Vector:
    """The measure from those sums. LLVM drops the scaled ones where they are not read."""
    plain, raised, lowered = sums
    if len(metric) - 1 != WIDE_EUCLIDEAN:
        return plain
    large = where(plain < np.inf, sqrt(plain), sqrt(lowered) * _UP)
    return where(plain < _TINY, sqrt(raised) * _DOWN, large)


@inline
def measure_box(
    metric: Metric, tree: Tree, node: int, packet: np.ndarray, first: int, lanes: int
) -> Vector:
    """From so many queries, starting at lane `first`, to the nearest point of a node's box."""
    zero = splat(0.0, lanes)
    sums = zero, zero, zero
    for axis in range(len(packet)):
        query = load(packet, axis * PACKET + first, lanes)
        sums = extend(metric, sums, gap_to_box(tree, node, axis, query))
    return finish(metric, sums)


@inline
def measure_far_corner(
    metric: Metric, tree: Tree, node: int, packet: np.ndarray, first: int
) -> Vector:
    """Like `measure_box`, to the box's farthest point."""
    zero = splat(0.0, GROUP)
    sums = zero, zero, zero
    for axis in range(len(packet)):
        query = load(packet, axis * PACKET + first, GROUP)
        sums = extend(metric, sums, gap_to_far_side(tree, node, axis, query))
    return finish(metric, sums)


@inline
def measure_leaf(metric: Metric, tree: Tree, leaf: int, packet: np.ndarray, lane: int) -> Vector:
    """From one query to each point of a leaf."""
    zero = splat(0.0, LEAF)
    sums = zero, zero, zero
    d = len(packet)
    for axis in range(d):
        gap = load(tree.leaves, (leaf * d + axis) * LEAF, LEAF) - packet[axis, np.uint64(lane)]
        sums = extend(metric, sums, gap)
    return finish(metric, sums)


@inline
def filled_lanes(tree: Tree, leaf: int) -> int:
    """The set of a leaf's lanes that hold a point."""
    return (1 << min(LEAF, len(tree.order) - leaf * LEAF)) - 1
