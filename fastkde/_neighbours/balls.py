"""The points of a tree within a radius of each query."""

from typing import NamedTuple

import numpy as np

from fastkde._neighbours.packets import (
    DEEPEST,
    GROUP,
    GROUP_BITS,
    PACKET,
    Metric,
    Queries,
    filled_lanes,
    is_squared,
    load_packet,
    measure_box,
    measure_far_corner,
    measure_leaf,
)
from fastkde._runtime.bins import at
from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import bit_count, bits, lanes_of, load, lowest_bit, store, where
from fastkde._tree.tree import LEAF, Tree


class Balls(NamedTuple):
    """The (m,) radii of a search, and the arrays that take its counts or rows."""

    radii: np.ndarray  # per query
    cursors: np.ndarray  # per query: advanced by one for each point inside
    rows: np.ndarray  # takes those points' rows at the cursors, unless it is empty


@inline
def _largest_square(radius: float) -> float:
    """The largest float whose square root rounds to at most `radius`."""
    square = radius * radius
    for _ in range(2):  # at most three floats share a root
        larger = np.nextafter(square, np.inf)
        square = larger if np.sqrt(larger) <= radius else square
    return square


@parallel
def find_within(task: int, metric: Metric, tree: Tree, queries: Queries, balls: Balls) -> None:
    """Answer one packet of queries. When only counting, a box inside a ball is taken whole.

    Rows are listed in the tree's order.
    """
    first_leaf, n = len(tree.low) // 2, len(tree.order)
    members = queries.order[task * queries.per_packet : (task + 1) * queries.per_packet]
    packet = np.empty((tree.low.shape[1], PACKET))
    limits, cursors = np.empty(PACKET), np.empty(PACKET, np.int64)
    for lane in range(PACKET):
        row = members[min(lane, len(members) - 1)]
        limits[lane] = _largest_square(balls.radii[row]) if is_squared(metric) else balls.radii[row]
        cursors[lane] = balls.cursors[row]

    stack = np.empty(3 * DEEPEST, np.int64)  # a node, its room for points, and its queries
    stack[0], stack[1], stack[2] = 1, first_leaf * LEAF, load_packet(queries, members, packet)
    depth = 3
    while depth:
        depth -= 3
        node, span, untested = stack[at(depth)], stack[at(depth + 1)], stack[at(depth + 2)]
        size = min(span, n - (node * span - first_leaf * LEAF))
        active = 0
        while untested and size > 0:
            first = lowest_bit(untested) & -GROUP
            limit = load(limits, first, GROUP)
            cut = untested >> first & bits(
                measure_box(metric, tree, node, packet, first, GROUP) <= limit
            )
            untested &= ~(GROUP_BITS << first)
            if cut and len(balls.rows) == 0:
                whole = cut & bits(measure_far_corner(metric, tree, node, packet, first) <= limit)
                counts = load(cursors, first, GROUP)
                store(cursors, first, where(lanes_of(whole, GROUP), counts + size, counts))
                cut ^= whole
            active |= cut << first
        if active and node < first_leaf:
            for child in (2 * node + 1, 2 * node):
                stack[at(depth)], stack[at(depth + 1)] = child, span >> 1
                stack[at(depth + 2)] = active
                depth += 3
            continue
        leaf = node - first_leaf
        while active:
            lane = lowest_bit(active)
            active &= active - 1
            hits = bits(measure_leaf(metric, tree, leaf, packet, lane) <= limits[at(lane)])
            hits &= filled_lanes(tree, leaf)
            place = cursors[at(lane)]
            cursors[at(lane)] = place + bit_count(hits)
            while len(balls.rows) and hits:
                balls.rows[at(place)] = tree.order[at(leaf * LEAF + lowest_bit(hits))]
                place += 1
                hits &= hits - 1

    for lane in range(len(members)):
        balls.cursors[members[lane]] = cursors[lane]
