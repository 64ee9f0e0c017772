"""Whole small searches in one call, where setting up packets would cost more than searching.

They measure and rank as `nearest.py` does, so they give the same bits. Both leave extreme
magnitudes to it, and give False for those. NaN and infinity count as extreme, so their queries need
not have been checked.
"""

import math
from functools import partial

import numpy as np

from fastkde._core.bins import at
from fastkde._core.candidates import NO_ROW, precedes
from fastkde._core.jit import compiled, inline
from fastkde._core.nearest import Signposts
from fastkde._core.packets import (
    Metric,
    distances_of,
    extend,
    filled_lanes,
    finish,
    is_ordinary,
    is_squared,
    largest_measure,
    measure_leaf,
    squares_are_safe,
)
from fastkde._core.simd import (
    bits,
    lanes_of,
    load,
    lowest_bit,
    maximum,
    min_lanes,
    minimum,
    splat,
    store,
    to_cache_line,
    where,
)
from fastkde._core.tree import LEAF, Tree

LANES = 32


@compiled
def scan_all(
    metric: Metric,
    points: np.ndarray,
    queries: np.ndarray,
    k: int,
    distances: np.ndarray,
    rows: np.ndarray,
    coincident: np.ndarray,
) -> bool:
    """Offer every point to every query, with no tree. The outputs are those of an `Answer`.

    Each lane holds a query and its sorted list. Points come in row order, so a tie stays ahead.
    """
    (n, d), m = points.shape, len(queries)
    if not (squares_are_safe(points) and squares_are_safe(queries)):
        return False
    memory = np.empty((d + 2 * k + 3) * LANES)
    packet = memory[to_cache_line(memory) :]
    best, best_rows = packet[d * LANES :], packet[(d + k + 1) * LANES :]
    for first in range(0, m, LANES):
        for lane in range(LANES):
            for axis in range(d):
                packet[at(axis * LANES + lane)] = queries[at(min(first + lane, m - 1)), axis]
        for rank in range(k):
            store(best, rank * LANES, splat(np.inf, LANES))
        copies, nearest_other = splat(0.0, LANES), splat(np.inf, LANES)
        for row in range(n):
            zero = splat(0.0, LANES)
            sums = zero, zero, zero
            for axis in range(d):
                sums = extend(metric, sums, points[row, axis] - load(packet, axis * LANES, LANES))
            distance = distances_of(metric, finish(metric, sums))
            if len(coincident):
                copies = where(distance == 0.0, copies + 1.0, copies)
                nearest_other = minimum(where(distance == 0.0, np.inf, distance), nearest_other)
            moved = distance
            own = moved_rows = splat(float(row), LANES)
            for rank in range(min(row + 1, k)):
                held = load(best, rank * LANES, LANES)
                store(best, rank * LANES, minimum(moved, held))
                moved = maximum(held, distance)
                if rows.shape[1]:
                    held_rows = load(best_rows, rank * LANES, LANES)
                    store(best_rows, rank * LANES, where(held > distance, moved_rows, held_rows))
                    moved_rows = where(held > distance, held_rows, own)

        store(best, k * LANES, nearest_other)
        store(best_rows, k * LANES, copies)
        for lane in range(min(LANES, m - first)):
            query, lowest = at(first + lane), k - distances.shape[1]
            for rank in range(distances.shape[1]):
                distances[query, rank] = best[at((lowest + rank) * LANES + lane)]
            for rank in range(rows.shape[1]):
                rows[query, rank] = best_rows[at(rank * LANES + lane)]
            if len(coincident):
                coincident[query] = best_rows[at(k * LANES + lane)]
                distances[query, 0] = max(distances[query, 0], best[at(k * LANES + lane)])
    return True


@inline
def _box_distance(metric: Metric, tree: Tree, node: int, query: np.ndarray) -> float:
    zero = splat(0.0, 1)
    sums = zero, zero, zero
    for axis in range(len(query)):
        along = splat(query[axis, 0], 1)
        nearest = maximum(minimum(along, tree.high[at(node), axis]), tree.low[at(node), axis])
        sums = extend(metric, sums, nearest - along)
    return min_lanes(distances_of(metric, finish(metric, sums)))


@inline
def _offer_leaf(
    metric: Metric,
    tree: Tree,
    leaf: int,
    query: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Insert a leaf's points in one query's sorted list, nearest first, while they may count."""
    last = len(rows) - 1
    measures, hits = measure_leaf(metric, tree, leaf, query, np.int64(0)), filled_lanes(tree, leaf)
    while True:
        hits &= bits(measures <= largest_measure(metric, distances[last]))
        if not hits:
            return
        least = min_lanes(where(lanes_of(hits, LEAF), measures, np.inf))
        distance = math.sqrt(least) if is_squared(metric) else least
        tied = hits & bits(measures == least)
        hits ^= tied
        while tied:
            row, place = tree.order[at(leaf * LEAF + lowest_bit(tied))], last
            tied &= tied - 1
            while place >= 0 and precedes(distance, row, distances[at(place)], rows[at(place)]):
                if place < last:
                    distances[at(place + 1)] = distances[at(place)]
                    rows[at(place + 1)] = rows[at(place)]
                place -= 1
            if place < last:
                distances[at(place + 1)], rows[at(place + 1)] = distance, row


@partial(compiled, _nrt=False)  # counting references to its arguments would double a call's cost
def descend_each(
    metric: Metric,
    tree: Tree,
    signposts: Signposts,
    queries: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
) -> bool:
    """Walk the tree for one query at a time. `distances` and `rows` are both (m, k).

    Bit j of `waiting` says that the sibling of the ancestor j levels up is yet to be visited.
    """
    first_leaf, last = len(tree.low) // 2, rows.shape[1] - 1
    for number in range(len(queries)):
        query, best, best_rows = queries[number : number + 1].T, distances[number], rows[number]
        for axis in range(len(query)):
            if not is_ordinary(query[axis, 0]):
                return False
        for rank in range(last + 1):
            best[rank], best_rows[rank] = np.inf, NO_ROW
        node, waiting = 1, 0
        while True:
            radius, worst_row = best[last], best_rows[last]
            gap = _box_distance(metric, tree, node, query) if radius < np.inf else radius
            if precedes(gap, signposts.first_row[at(node)], radius, worst_row):
                # The nearer child of a node in reach nearly always is too, so it is not tested.
                while node < first_leaf:
                    along = query[at(signposts.axis[at(node)]), 0]
                    node, waiting = 2 * node + (along > signposts.plane[at(node)]), 2 * waiting + 1
                _offer_leaf(metric, tree, node - first_leaf, query, best, best_rows)
            # Copies of the query are met from the left, and so in row order: no later one can win.
            if not waiting or best[last] == 0:
                break
            up = lowest_bit(waiting)
            node, waiting = node >> up ^ 1, waiting >> up ^ 1
    return True
