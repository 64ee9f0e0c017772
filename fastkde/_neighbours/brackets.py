"""The k-th distance without listing the k nearest points, for queries that lie close together.

A query's distance is bracketed by two radii, guessed from the nearest query that is solved. Nodes
inside the smaller are counted whole, and only the leaves that meet the ring between the two are
measured. If the counts show that the bracket misses, it is moved. Guesses steer only the speed:
the answer is always the measure of a point, computed as in `nearest.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._neighbours.guesses import Guesses, guess, learn, next_bracket
from fastkde._neighbours.packets import (
    DEEPEST,
    GROUP,
    GROUP_BITS,
    PACKET,
    Metric,
    Queries,
    is_squared,
    load_packet,
    measure_box,
    measure_far_corner,
    measure_leaf,
)
from fastkde._neighbours.rings import Edge, Ring, select_in_ring, weight_of
from fastkde._neighbours.sketch import (
    Sketch,
    may_reach,
    prefetch_rows,
    set_thresholds,
    sketch_packet,
)
from fastkde._runtime.bins import at
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    bit_count,
    bits,
    lanes_of,
    load,
    lowest_bit,
    splat,
    sqrt,
    store,
    to_cache_line,
    where,
)
from fastkde._tree.tree import LEAF, Tree

_MOST_TRIES = 10
_WIDTH = 3.0  # of half a first bracket, in mean errors of the latest guesses
_MEMORY = 24  # about how many guesses that mean is over
_FIRST_PACKET = 4  # later packets double in size, since the first guesses are poor
_SCAN = 64  # entries of the list of leaves that are read at once
_AHEAD = 3  # leaves, at which memory is asked for
_HIGHEST = 1e300  # above any ordinary measure, and below that of an empty node or lane


class Goals(NamedTuple):
    """What the queries ask for, and how they are shared out."""

    weights: np.ndarray  # (m,), or (1,) for all: what the ball around each query must hold
    seeds: np.ndarray  # (tasks,): about the distance of each task's first query
    per_task: int
    room: int  # how many leaves a ring may have


class _Lanes(NamedTuple):
    """For each query of a packet, its bracket in measures and the weight of the nodes inside."""

    low: np.ndarray
    high: np.ndarray
    inner: np.ndarray
    radius: np.ndarray  # `high` as a distance


@inline
def _push(stack: np.ndarray, depth: int, first: int, count: int, active: int) -> int:
    for node in range(first + count - 1, first - 1, -1):
        stack[at(depth)], stack[at(depth + 1)] = node, active
        depth += 2
    return depth


@helper
def _list_leaves(
    metric: Metric,
    tree: Tree,
    sketch: Sketch | None,
    nodes: np.ndarray,
    packet: np.ndarray,
    rough: np.ndarray,
    lanes: _Lanes,
    asking: int,
    stack: np.ndarray,
    listed: np.ndarray,
) -> int:
    """Fill `lanes.inner`, and give the number of other leaves that are in reach of some queries.

    The two rows of `listed` take those leaves, and the set of those queries for each.
    """
    first_leaf, length = len(tree.low) // 2, 0
    store(lanes.inner, 0, splat(0.0, PACKET))
    # Every other level is skipped, since most nodes in reach have children in reach.
    top = 1 + (lowest_bit(first_leaf) & 1)
    depth = _push(stack, 0, top, top, asking)
    while depth:
        depth -= 2
        node, untested, active = stack[at(depth)], stack[at(depth + 1)], 0
        while untested:
            first = lowest_bit(untested) & -GROUP
            near = measure_box(metric, tree, node, packet, first, GROUP)
            cut = untested >> first & bits(near <= load(lanes.high, first, GROUP))
            untested &= ~(GROUP_BITS << first)
            if sketch is None:  # with so many columns, hardly any box lies inside a ball
                far = measure_far_corner(metric, tree, node, packet, first)
                whole = cut & bits(far <= load(lanes.low, first, GROUP))
                inner = load(lanes.inner, first, GROUP)
                inner = where(lanes_of(whole, GROUP), inner + nodes[at(node)], inner)
                store(lanes.inner, first, inner)
                cut ^= whole
            active |= cut << first
        if node < first_leaf:
            if sketch is not None and active and 4 * node < first_leaf:
                prefetch_rows(tree.low, 16 * node, 16)
                prefetch_rows(tree.high, 16 * node, 16)
            depth = _push(stack, depth, 4 * node, 4 * (active != 0), active)
            continue
        listed[0, at(length)], listed[1, at(length)] = node - first_leaf, active
        length += active != 0
    if sketch is not None:
        return _screen(metric, tree, sketch, rough, lanes, listed, length)
    return length


@helper
def _screen(
    metric: Metric,
    tree: Tree,
    sketch: Sketch,
    rough: np.ndarray,
    lanes: _Lanes,
    listed: np.ndarray,
    length: int,
) -> int:
    """Keep in the list only the queries that may have a point in each leaf. Give its new length."""
    high, kept = load(lanes.high, 0, PACKET), 0
    store(lanes.radius, 0, sqrt(high) if is_squared(metric) else high)
    set_thresholds(metric, sketch, lanes.radius, rough)
    for i in range(length):
        prefetch_rows(sketch.leaves, listed[0, min(i + _AHEAD, length - 1)], 1)
        leaf = listed[0, i]
        active = may_reach(metric, sketch, None, leaf, rough, listed[1, i])
        listed[0, at(kept)], listed[1, at(kept)] = leaf, active
        kept += active != 0
    return kept


@inline
def _measure_ring(
    metric: Metric,
    tree: Tree,
    weights: np.ndarray | None,
    packet: np.ndarray,
    lanes: _Lanes,
    lane: int,
    leaves: np.ndarray,
    ring: Ring,
) -> tuple[int, float, Edge, Edge]:
    """Fill the ring from one query's `leaves`, until it is full. Gives what `select` takes."""
    low, high, inner = lanes.low[lane], lanes.high[lane], lanes.inner[lane]
    size = low_count = high_count = 0
    low_weight = high_weight = 0.0
    for i in range(len(leaves)):
        leaf = leaves[i]
        measures = measure_leaf(metric, tree, leaf, packet, lane)
        below, within = bit_count(bits(measures <= low)), bit_count(bits(measures <= high))
        store(ring.measures, size * LEAF, measures)
        ring.leaves[at(size)], kept = leaf, within > below
        weight = weight_of(measures <= low, weights, leaf)
        inner, low_weight = inner + weight * (not kept), low_weight + weight * kept
        high_weight += weight_of(measures <= high, weights, leaf) * kept
        low_count, high_count = low_count + below * kept, high_count + within * kept
        size += kept
        if size == len(ring.leaves):
            break
    low_edge = Edge(low, inner + low_weight, low_count)
    return size, inner, low_edge, Edge(high, inner + high_weight, high_count)


@inline
def _leaves_of(lane: int, listed: np.ndarray, length: int, leaves: np.ndarray) -> int:
    """Pick one query's leaves from the list, and count them."""
    count = 0
    for start in range(0, length, _SCAN):
        own = bits(load(listed, listed.shape[1] + start, _SCAN) & (1 << lane) != 0)
        own &= ~(-2 << (min(length - start, _SCAN) - 1))
        while own:
            leaves[at(count)] = listed[0, at(start + lowest_bit(own))]
            count, own = count + 1, own & (own - 1)
    return count


@parallel
def find_kth(
    task: int,
    metric: Metric,
    tree: Tree,
    nodes: np.ndarray,
    weights: np.ndarray | None,
    sketch: Sketch | None,
    queries: Queries,
    goals: Goals,
    distances: np.ndarray,
) -> None:
    """Write the least distance within which the weight reaches the goal, for a run of queries.

    Where that is 0 or is not bracketed in a few tries, nothing is written. `nodes` holds the weight
    under each node, and `weights` that of each point in the order of the leaves.
    """
    (n_leaves, d, _), room = tree.leaves.shape, goals.room
    packet, rough = np.empty((d, PACKET)), np.empty((d + 2, PACKET), np.float32)
    lanes = _Lanes(np.empty(PACKET), np.empty(PACKET), np.empty(PACKET), np.empty(PACKET))
    stack, listed = np.empty(4 * DEEPEST, np.int64), np.empty((2, n_leaves + _SCAN), np.int64)
    leaves, memory = np.empty(n_leaves, np.int64), np.empty(room * LEAF + 8)
    scratch = np.empty(room + 2 * LEAF, np.int64), np.empty(2 * LEAF)
    ring = Ring(memory[to_cache_line(memory) :], np.empty(room, np.int64), *scratch)

    rows = queries.order[task * goals.per_task : (task + 1) * goals.per_task]
    power = 1 + is_squared(metric)
    slope = power / d
    guesses = Guesses(np.empty((d + 1, PACKET)), np.empty((PACKET, d + 1)), np.empty(d), slope)
    for axis in range(d):
        store(guesses.solved, axis * PACKET, splat(queries.points[rows[0], axis], PACKET))
        guesses.gradient[axis] = 0.0
    store(guesses.solved, d * PACKET, splat(math.log(goals.seeds[task]) * power, PACKET))
    for lane in range(PACKET):
        lanes.low[lane] = lanes.high[lane] = 0.0

    start, n_solved, error = 0, 0, 0.05 * power
    while start < len(rows):
        members = rows[start : start + min(max(start, _FIRST_PACKET), queries.per_packet)]
        asking, start = load_packet(queries, members, packet), start + len(members)
        above = below = math.exp(_WIDTH * error + 1e-9)
        if sketch is not None:
            sketch_packet(sketch, packet, rough)
            below *= above * above  # no node is counted whole, so a wide ring costs little
        for lane in range(len(members)):
            middle = math.exp(guess(guesses, packet, lane))
            lanes.low[lane], lanes.high[lane] = middle / below, min(middle * above, _HIGHEST)

        misses = 0
        while asking and misses < _MOST_TRIES:
            arguments = nodes, packet, rough, lanes, asking, stack, listed
            length, waiting, asking = _list_leaves(metric, tree, sketch, *arguments), asking, 0
            while waiting:
                lane, waiting = lowest_bit(waiting), waiting & (waiting - 1)
                row, own = members[lane], leaves[: _leaves_of(lane, listed, length, leaves)]
                goal = goals.weights[min(row, len(goals.weights) - 1)]
                found = _measure_ring(metric, tree, weights, packet, lanes, lane, own, ring)
                size, inner, low, high = found
                if size == room:
                    bracket = low.measure, math.sqrt(low.measure) * math.sqrt(high.measure)
                elif not low.weight < goal <= high.weight:
                    bracket = next_bracket(low, high, goal, slope, misses)
                else:
                    measure = select_in_ring(ring, size, weights, inner, low, high, goal)
                    if measure < np.inf:
                        distances[row] = math.sqrt(measure) if is_squared(metric) else measure
                        off = learn(guesses, packet, lane, math.log(measure), n_solved)
                        error += ((off if off < slope / 2 else slope / 2) - error) / _MEMORY
                        n_solved += 1
                    continue
                lanes.low[lane], lanes.high[lane] = bracket
                asking |= (bracket[0] < bracket[1] < _HIGHEST) << lane
            misses += 1
