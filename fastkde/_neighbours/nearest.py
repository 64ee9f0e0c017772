"""The k nearest points of a tree, ranked by (distance, row).

Each query of a packet first descends on its own side of every split, until it holds k candidates
and so has a radius. From then on it follows the majority, into the boxes that its radius reaches.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._neighbours.candidates import (
    CHUNK,
    MOST_BINS,
    MOST_SORTED,
    NO_ROW,
    PADDING,
    Candidates,
    insert_sorted,
    precedes,
    sort_buffer,
    thin,
)
from fastkde._neighbours.packets import (
    DEEPEST,
    GROUP,
    GROUP_BITS,
    PACKET,
    SLACK,
    Metric,
    Queries,
    distances_of,
    filled_lanes,
    is_squared,
    largest_measure,
    load_packet,
    measure_box,
    measure_leaf,
    repeated_lanes,
)
from fastkde._neighbours.sketch import Sketch, may_reach, set_thresholds, sketch_packet
from fastkde._runtime.bins import at
from fastkde._runtime.jit import compiled, helper, inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import bit_count, bits, load, lowest_bit, min_lanes, splat, store, where
from fastkde._tree.tree import LEAF, Tree

_ALL_POINTS = (1 << LEAF) - 1
_ANY_ROW = NO_ROW - 1  # as a limit: there is a radius, and every point at that radius is welcome
_TRIALS = LEAF // 2


class NodeSplits(NamedTuple):
    """Each node's lowest row and splitting plane, which a search needs besides its box."""

    first_row: np.ndarray  # the lowest row under it, which decides whether a tie is worth a visit
    axis: np.ndarray
    plane: np.ndarray  # the right child lies beyond this along `axis`


class NeighbourOutput(NamedTuple):
    """The arrays that a search fills. Each takes as many of the last ranks as it has columns.

    If `coincident` is not empty, a k-th distance of 0 is replaced by the least positive one, or by
    infinity if there is none.
    """

    k: int
    distances: np.ndarray  # (m, k) or (m, 1)
    rows: np.ndarray  # (m, k) or (m, 0)
    coincident: np.ndarray  # (m,) or (0,): how many points lie at the query, if that is k or more
    scans: np.ndarray  # per task: how many times a query met a leaf


class _Limits(NamedTuple):
    """Per query, the k-th best candidate as last known: what a point has to beat."""

    radius: np.ndarray
    row: np.ndarray
    measure: np.ndarray  # the `largest_measure` for `radius`


@compiled
def find_node_splits(tree: Tree, splits: NodeSplits) -> None:
    """Fill `splits`, whose arrays are (nodes,), from the tree."""
    _, order, low, high = tree
    first_row, axes, planes = splits
    first_leaf = len(low) // 2
    for leaf in range(first_leaf):
        lowest = NO_ROW
        for place in range(leaf * LEAF, min((leaf + 1) * LEAF, len(order))):
            lowest = min(lowest, order[at(place)])
        first_row[first_leaf + leaf] = lowest
    for node in range(first_leaf - 1, 0, -1):
        left, right = 2 * node, 2 * node + 1
        first_row[node] = min(first_row[left], first_row[right])
        axes[node], planes[node], widest = 0, np.inf, 0.0
        for axis in range(low.shape[1]):
            width = high[right, axis] - low[left, axis]
            if high[left, axis] <= low[right, axis] and width > widest:
                axes[node], widest = axis, width
                planes[node] = 0.5 * high[left, axis] + 0.5 * low[right, axis]


@inline
def _tighten(metric: Metric, limits: _Limits, lane: int, radius: float, row: int) -> None:
    limits.radius[at(lane)], limits.row[at(lane)] = radius, row
    limits.measure[at(lane)] = largest_measure(metric, radius)


@inline
def _is_a_point(tree: Tree, node: int) -> bool:
    axis, d = 0, tree.low.shape[1]
    while axis < d and tree.low[at(node), axis] == tree.high[at(node), axis]:
        axis += 1
    return axis == d


@inline
def _reaching(
    metric: Metric,
    tree: Tree,
    node: int,
    first_row: int,
    packet: np.ndarray,
    limits: _Limits,
    active: int,
) -> int:
    """Those of the `active` queries for which this node may hold a better candidate."""
    if active == 1:  # one lane is quicker, and decides all but a tie
        measure = min_lanes(measure_box(metric, tree, node, packet, 0, 1))
        if not measure <= limits.measure[0] <= measure * SLACK**4:
            return 1 if measure <= limits.measure[0] else 0
    reaching, untested = 0, active
    while untested:
        first = lowest_bit(untested) & -GROUP
        untested &= ~(GROUP_BITS << first)
        measures = measure_box(metric, tree, node, packet, first, GROUP)
        limit = load(limits.measure, first, GROUP)
        inside = bits(measures <= limit)
        if inside & bits(measures * SLACK**2 >= limit):  # a tie, or within rounding of one
            distances, radius = distances_of(metric, measures), load(limits.radius, first, GROUP)
            earlier = load(limits.row, first, GROUP) > first_row
            inside = bits((distances < radius) | ((distances == radius) & earlier))
        reaching |= inside << first
    return reaching & active


@inline
def _offer_to_lists(
    metric: Metric,
    rows: np.ndarray,
    measures: np.ndarray,
    queue: np.ndarray,
    waiting: int,
    candidates: Candidates,
) -> None:
    """Insert hits into sorted lists. Queries take turns, so no insertion waits for the last."""
    head = 0
    while head < waiting:
        entry = queue[head & (PACKET - 1)]
        head += 1
        lane, point = entry >> LEAF, lowest_bit(entry)
        measure = measures[at(lane * LEAF + point)]
        distance = math.sqrt(measure) if is_squared(metric) else measure
        insert_sorted(candidates, lane * candidates.room, distance, rows[at(point)])
        entry &= entry - 1
        queue[waiting & (PACKET - 1)] = entry
        waiting += entry & _ALL_POINTS != 0


@inline
def _bound_on_kth(measures: np.ndarray, start: int, k: int) -> float:
    """A measure that k or slightly more of a leaf's are within: the best among half of them."""
    trials, counts = load(measures, start, _TRIALS), splat(0, _TRIALS)
    for point in range(LEAF):
        counts = where(trials >= measures[at(start + point)], counts + 1, counts)
    return min_lanes(where(counts >= k, trials, np.inf)) * SLACK


@helper
def _offer_to_buffers(
    metric: Metric,
    k: int,
    rows: np.ndarray,
    measures: np.ndarray,
    entries: np.ndarray,
    candidates: Candidates,
    limits: _Limits,
    sizes: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add hits to buffers, and cut back those that are full or can give a first radius."""
    for i in range(len(entries)):
        lane, hits = entries[i] >> LEAF, entries[i] & _ALL_POINTS
        start = lane * candidates.room
        stop, radius, worst_row = start + sizes[lane], limits.radius[lane], limits.row[lane]
        distances = distances_of(metric, load(measures, lane * LEAF, LEAF))
        store(measures, lane * LEAF, distances)
        if hits & bits(distances < radius) == _ALL_POINTS:
            store(candidates.distances, stop, distances)
            store(candidates.rows, stop, load(rows, 0, LEAF))
            stop, hits = stop + LEAF, 0
        while hits:
            point = lowest_bit(hits)
            hits &= hits - 1
            distance, row = measures[at(lane * LEAF + point)], rows[at(point)]
            candidates.distances[at(stop)], candidates.rows[at(stop)] = distance, row
            stop += precedes(distance, row, radius, worst_row)
        if stop + LEAF + PADDING > start + candidates.room:
            stop, radius = thin(candidates, start, stop, k, k >> 3)
            worst_row = _ANY_ROW
            if stop - start > k + (k >> 2):
                sort_buffer(candidates, start, stop, scratch)
                stop = start + k
                radius, worst_row = candidates.distances[stop - 1], candidates.rows[stop - 1]
            _tighten(metric, limits, lane, radius, worst_row)
        sizes[lane] = stop - start


@parallel
def find_nearest(
    task: int,
    metric: Metric,
    tree: Tree,
    splits: NodeSplits,
    sketch: Sketch | None,
    queries: Queries,
    answer: NeighbourOutput,
    prune: bool,
) -> None:
    """Answer one packet of queries. Without `prune`, every query meets every leaf."""
    k, d, first_leaf = answer.k, tree.low.shape[1], len(tree.low) // 2
    members = queries.order[task * queries.per_packet : (task + 1) * queries.per_packet]
    packet = np.empty((d, PACKET))
    asking = load_packet(queries, members, packet) & ~repeated_lanes(packet)
    if sketch is not None:
        rough = np.empty((d + 2, PACKET), np.float32)
        sketch_packet(sketch, packet, rough)

    in_lists = k <= MOST_SORTED
    room = (k + CHUNK - 1) & -CHUNK if in_lists else (2 * k + LEAF + PADDING) & -CHUNK
    size = (len(members) + 1) * room
    candidates = Candidates(np.empty(size), np.empty(size, np.int64), room)
    for i in range(size if in_lists else 0):
        candidates.distances[i], candidates.rows[i] = np.inf, NO_ROW
    limits = _Limits(np.empty(PACKET), np.empty(PACKET, np.int64), np.empty(PACKET))
    sizes, queue = np.empty(PACKET, np.int64), np.empty(PACKET, np.int64)
    copies = np.empty(PACKET, np.int64)  # points at the query, if those are counted and not listed
    for lane in range(PACKET):
        limits.radius[lane] = limits.measure[lane] = np.inf
        limits.row[lane], sizes[lane], copies[lane] = NO_ROW, 0, 0
    measures = np.empty(PACKET * LEAF)
    scratch = np.empty(0 if in_lists else MOST_BINS + 2 * room, np.int64)

    stack = np.empty(4 * DEEPEST, np.int64)  # pairs of a node and the queries to take there
    stack[0], stack[1] = 1, asking
    depth, scans = 2, 0
    while depth:
        depth -= 2
        node, active = stack[at(depth)], stack[at(depth + 1)]
        first_row = splits.first_row[at(node)]
        if prune:  # a tie can change which rows are nearest, but no distance
            tie_breaker = first_row if answer.rows.shape[1] else _ANY_ROW
            active = _reaching(metric, tree, node, tie_breaker, packet, limits, active)
        if active == 0 or first_row == NO_ROW:
            continue
        # The nearer child of a node in reach nearly always is too, so one query does not test it.
        while len(members) == 1 and node < first_leaf:
            axis, plane = splits.axis[at(node)], splits.plane[at(node)]
            node = 2 * node + (packet[at(axis), 0] > plane)
            stack[at(depth)], stack[at(depth + 1)] = node ^ 1, active
            depth += 2
        if node < first_leaf:
            along = load(packet, splits.axis[at(node)] * PACKET, PACKET)
            rightward = bits(along > splits.plane[at(node)]) & active
            to_right = 2 * bit_count(rightward) > bit_count(active)
            near, dissenters = 2 * node + to_right, active ^ rightward if to_right else rightward
            held_back = dissenters & bits(load(limits.row, 0, PACKET) == NO_ROW) if prune else 0
            stack[at(depth)], stack[at(depth + 1)] = near, held_back
            depth += 2 * (held_back != 0)
            stack[at(depth)], stack[at(depth + 1)] = near ^ 1, active
            stack[at(depth + 2)], stack[at(depth + 3)] = near, active ^ held_back
            depth += 4
            continue

        leaf = node - first_leaf
        scans += bit_count(active)
        if sketch is not None:
            active = may_reach(metric, sketch, tree.leaves, leaf, rough, active)
        filled, waiting, served = filled_lanes(tree, leaf), 0, 0
        if k < LEAF and _is_a_point(tree, node):
            filled &= (1 << k) - 1  # copies are stored in row order
        while active:
            lane = lowest_bit(active)
            active &= active - 1
            found = measure_leaf(metric, tree, leaf, packet, lane)
            hits = bits(found <= limits.measure[at(lane)]) & filled
            if len(answer.coincident):
                same = bits(found == 0.0)
                copies[at(lane)] += bit_count(same)
                found, hits = where(found == 0.0, np.inf, found), hits & ~same
            store(measures, lane * LEAF, found)
            if bit_count(hits) > k + 3:
                hits &= bits(found <= _bound_on_kth(measures, lane * LEAF, k))
            served |= (hits != 0) << lane
            queue[at(waiting)] = lane << LEAF | hits
            waiting += hits != 0
        if waiting == 0:
            continue
        rows = tree.order[leaf * LEAF : (leaf + 1) * LEAF]
        if in_lists:
            _offer_to_lists(metric, rows, measures, queue, waiting, candidates)
            while served:
                lane = lowest_bit(served)
                served &= served - 1
                kth = at(lane * room + max(k - copies[at(lane)], 1) - 1)
                _tighten(metric, limits, lane, candidates.distances[kth], candidates.rows[kth])
        else:
            entries = queue[:waiting]
            _offer_to_buffers(
                metric, k, rows, measures, entries, candidates, limits, sizes, scratch
            )
        if sketch is not None:
            set_thresholds(metric, sketch, limits.radius, rough)

    answer.scans[task] = scans
    source = 0  # the lane that was asked for this query
    for lane in range(len(members)):
        row, source = at(members[lane]), lane if asking >> lane & 1 else source
        start, wanted = source * room, max(k - copies[source], 1)
        first = start + wanted - answer.distances.shape[1]
        if source == lane and not in_lists:
            only_last = answer.rows.shape[1] == 0
            surplus = 0 if only_last else k >> 3
            stop, radius = thin(candidates, start, start + sizes[lane], wanted, surplus)
            if only_last and stop <= start + wanted:
                candidates.distances[first] = radius if stop > start else np.inf
            else:
                sort_buffer(candidates, start, stop, scratch)
        if len(answer.coincident):
            answer.coincident[row] = copies[source]
        for rank in range(answer.distances.shape[1]):
            answer.distances[row, rank] = candidates.distances[at(first + rank)]
        for rank in range(answer.rows.shape[1]):
            answer.rows[row, rank] = candidates.rows[at(first + rank)]
