"""Kernel sums pair by pair, over all the samples or over those that pruning leaves.

A block of `LEAF` queries walks the tree together, one query to a lane. At the bottom, each query
that still needs a node meets its samples `LEAF` at a time. With no pruning that is the direct sum.

A query's sum is kept as `sums · 2^-shifts`, and its shift follows the largest term, so the sum
neither underflows nor overflows however far out the query is. Compact kernels need no shift.
"""

from typing import NamedTuple

import numpy as np

from fastkde._runtime.elementary import log2_below
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    Vector,
    bits,
    fma,
    load,
    lowest_bit,
    max_lanes,
    maximum,
    minimum,
    splat,
    store,
    sum_lanes,
    to_cache_line,
    where,
)
from fastkde._sums.pairs.terms import SHIFT_SLACK, SMALLEST_SUM, leaf_distances, sum_terms
from fastkde._sums.pairs.whole_nodes import add_whole_node
from fastkde._sums.profile import Profile, log2_kernel, squared_distance
from fastkde._tree.tree import EUCLIDEAN, LEAF, Tree, extend_distance

ONE_SIDED = -1
_WORTH_A_DETOUR = 8.0  # log₂ of the gain in its sum for which a query leaves its block's order
_NARROWEST_DETOUR = 128  # leaves. Below it, only a query that has no sum yet leaves that order
_STACK = 128  # two pending nodes for each level


class Sources(NamedTuple):
    tree: Tree
    # In tree order: weights, as log₂ for an unbounded kernel. Or one leaf of them, for all.
    strengths: np.ndarray
    # For each node, log₂ of its weight over its share of the error, and in the unused place 0, log₂
    # of the mean weight. Empty for a direct sum.
    log2_loads: np.ndarray
    moments: np.ndarray  # a row for each node: see `whole_nodes.py`; empty if the kernel has no use
    run: int  # the most leaves that a query meets in one go, which then stay in cache
    least_run: int  # a node with no more leaves is not split
    compact_size: float  # nor is one with a smaller squared diagonal


class Targets(NamedTuple):
    points: np.ndarray  # (m, d)
    order: np.ndarray  # (m,): the rows of `points`, neighbours together
    own: np.ndarray  # like a row of `sums`: where in the tree a sample to skip is; or empty
    sums: np.ndarray  # (roots, m padded to whole blocks), in that order
    shifts: np.ndarray  # likewise. For a compact kernel, a plain factor on every term
    floors: np.ndarray  # for each node, log₂ of a lower bound on its samples' sums; symmetric only


@inline
def _log2_bound(profile: Profile, tree: Tree, node: int, block: np.ndarray) -> Vector:
    """For each query, log₂ of the most that the kernel can be in the node's box."""
    distance = splat(0.0, LEAF)
    for axis in range(len(block) // LEAF):
        q = load(block, axis * LEAF, LEAF)
        gap = maximum(maximum(tree.low[node, axis] - q, q - tree.high[node, axis]), 0.0)
        distance = extend_distance(profile.metric, distance, gap)
    return log2_kernel(profile, squared_distance(profile, distance), splat(0.0, LEAF))


@helper
def _add_leaves(
    profile: Profile,
    sources: Sources,
    targets: Targets,
    first: int,
    stop: int,
    block: np.ndarray,
    start: int,
    row: int,
    lanes: int,
    received: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add some leaves to the sums of the queries `start + lane`, for each bit in `lanes`.

    With a `received` the sum is symmetric, and a query meets only the samples after it.
    """
    leaves, strengths = sources.tree.leaves, sources.strengths
    strengths = strengths[first * LEAF :] if len(strengths) > LEAF else strengths
    sums, shifts = targets.sums[row], targets.shifts[row]
    symmetric, size = len(received) > 0, (stop - first) * LEAF
    shifting = not symmetric and not profile.shape.compact
    received, scratch = received[first * LEAF & (len(received) - 1) :], scratch[: 2 * size]
    turn = 0
    while lanes:
        lane, others = lowest_bit(lanes), lanes & (lanes - 1)
        if turn == 0:
            two = (lane, lowest_bit(others or lanes))
            if profile.metric == EUCLIDEAN:  # as a constant, it takes the branch out of the loop
                leaf_distances(EUCLIDEAN, leaves, first, stop, block, two, scratch)
            else:
                leaf_distances(profile.metric, leaves, first, stop, block, two, scratch)
        distances = scratch[turn * size : (turn + 1) * size]
        query = np.uint64(start + lane)
        own = start + lane if symmetric else targets.own[query] if len(targets.own) else -1
        own -= first * LEAF
        if 0 <= own < size:
            for i in range(0 if symmetric else own, own + 1):
                distances[i] = np.inf

        shift = shifts[query]
        total, peak = sum_terms(profile, distances, strengths, shift, received)
        if shifting and (bits(peak > SHIFT_SLACK - shift) or sums[query] + total < SMALLEST_SUM):
            top = max_lanes(peak)
            if top > -np.inf:
                if sums[query] > 0:
                    sums[query] *= 2.0 ** (-top - shift)
                shifts[query] = -top
                continue  # the same query again
            total = 0.0
        sums[query] += total
        lanes, turn = others, 1 - turn


@inline
def _is_terminal(sources: Sources, node: int, n_leaves: int) -> bool:
    if n_leaves <= sources.least_run or n_leaves > sources.run:
        return n_leaves <= sources.least_run
    size = 0.0
    for axis in range(sources.tree.low.shape[1]):
        side = sources.tree.high[node, axis] - sources.tree.low[node, axis]
        size += side * side
    return size <= sources.compact_size


@inline
def _boxes_matter(profile: Profile, sources: Sources, floors: np.ndarray, a: int, b: int) -> bool:
    """Whether any sample under node a can matter to any under node b, or the reverse."""
    low, high = sources.tree.low, sources.tree.high
    distance = splat(0.0, LEAF)
    for axis in range(low.shape[1]):
        gap = max(low[a, axis] - high[b, axis], low[b, axis] - high[a, axis], 0.0)
        distance = extend_distance(profile.metric, distance, splat(gap, LEAF))
    bound = log2_kernel(
        profile, squared_distance(profile, distance), splat(sources.log2_loads[1], LEAF)
    )
    return bits(bound > min(floors[a], floors[b]) + profile.log2_tolerance) != 0


# A query drops a node when  K_max · W_node ≤ tolerance · (its sum so far) · share(node).  Shares of
# disjoint nodes add up to 1 at most, so all that is dropped is within the tolerance of the sum.
#
# Tasks are (group of query blocks, root) pairs, where the roots are the nodes `n_roots + i`. In a
# symmetric sum the queries are the samples, group i is root i, and `round_number` names one round of a
# tournament: i meets i XOR round_number. No two tasks of a round then write to the same sums.
@parallel
def sum_pairs(
    task: int,
    profile: Profile,
    sources: Sources,
    targets: Targets,
    n_roots: int,
    blocks_per_group: int,
    round_number: int,
) -> None:
    tree, log2_loads, floors = sources.tree, sources.log2_loads, targets.floors
    n_leaves, d, _ = tree.leaves.shape
    first_leaf = len(tree.low) // 2
    prune, symmetric = len(log2_loads) > 0, round_number != ONE_SIDED
    if symmetric:
        group, root, row = task, task ^ round_number, 0
        if root < group or root * blocks_per_group >= n_leaves:
            return
        if prune and not _boxes_matter(profile, sources, floors, n_roots + group, n_roots + root):
            return
    else:
        group, root = divmod(task, len(targets.sums))
        row = root

    scratch = np.empty((d + _STACK + 2 * sources.run + 1) * LEAF)
    scratch = scratch[to_cache_line(scratch) :]
    bounds, distances = scratch[: _STACK * LEAF], scratch[(_STACK + d) * LEAF :]
    block = scratch[_STACK * LEAF : (_STACK + d) * LEAF]
    stack = np.empty((_STACK, 3), np.int64)  # node, its width in leaves, the lanes that want it
    m = len(targets.order)
    group_size = blocks_per_group * LEAF
    # What the root's samples receive is gathered apart, which keeps rounding small in long sums.
    received = np.empty(group_size + LEAF if symmetric else 0)
    received = received[to_cache_line(received) :][:group_size]
    for i in range(len(received)):
        received[i] = 0.0
    for start in range(group * group_size, min((group + 1) * group_size, m), LEAF):
        filled = min(LEAF, m - start)
        for lane in range(LEAF):
            source = targets.order[start + min(lane, filled - 1)]
            for axis in range(d):
                block[axis * LEAF + lane] = targets.points[source, axis]
        sums, shifts = targets.sums[row, start:], targets.shifts[row, start:]
        stack[0, 0], stack[0, 1] = n_roots + root, first_leaf // n_roots
        stack[0, 2] = (1 << filled) - 1
        store(bounds, 0, splat(0.0, LEAF))
        top = 1
        while top:
            top -= 1
            node, width, lanes = stack[top, 0], stack[top, 1], stack[top, 2]
            first = node * width - first_leaf
            stop = min(first + width, n_leaves)
            if symmetric:
                first = max(first, start // LEAF)
            if first >= stop:
                continue

            reached = splat(0.0, LEAF)  # log₂ of a lower bound on each query's sum
            if prune:
                if not profile.shape.compact:
                    so_far = load(sums, 0, LEAF)
                    reached = where(so_far > 0.0, log2_below(so_far), -np.inf)
                    reached -= load(shifts, 0, LEAF)
                # Rounding must not hide a tolerance that is small beside a huge logarithm.
                negligible = fma(abs(reached), -1e-15, reached + profile.log2_tolerance)
                if symmetric:
                    negligible = minimum(negligible, floors[node] + profile.log2_tolerance)
                lanes &= bits(load(bounds, top * LEAF, LEAF) + log2_loads[node] > negligible)
                if lanes and len(sources.moments):
                    hosts = 0  # a query must open the nodes that hold the sample it skips
                    if len(targets.own):
                        own = load(targets.own, start, LEAF)
                        hosts = lanes & bits((own >= first * LEAF) & (own < stop * LEAF))
                    lanes = hosts | add_whole_node(
                        profile, tree, sources.moments, node, block, sums, shifts, lanes & ~hosts
                    )
                if not lanes:
                    continue
            if _is_terminal(sources, node, width):
                _add_leaves(
                    profile,
                    sources,
                    targets,
                    first,
                    stop,
                    block,
                    start,
                    row,
                    lanes,
                    received,
                    distances,
                )
                continue

            # The child that most queries prefer goes first, since larger sums prune more. A query
            # that would gain much from the other child visits that one before both.
            near, far, detour = 2 * node, 2 * node + 1, 0
            if prune:
                for child in range(2):
                    bound = _log2_bound(profile, tree, near + child, block)
                    store(bounds, (top + 1 - child) * LEAF, bound)
                to_far, to_near = (
                    load(bounds, top * LEAF, LEAF),
                    load(bounds, (top + 1) * LEAF, LEAF),
                )
                if sum_lanes(where(to_far > to_near, splat(1.0, LEAF), 0.0)) > sum_lanes(
                    where(to_far < to_near, splat(1.0, LEAF), 0.0)
                ):
                    near, far, to_near, to_far = far, near, to_far, to_near
                    store(bounds, top * LEAF, to_far)
                    store(bounds, (top + 1) * LEAF, to_near)
                store(bounds, (top + 2) * LEAF, to_far)
                if not symmetric:
                    gain = to_far + log2_loads[0] - reached
                    eager = (
                        gain > _WORTH_A_DETOUR if width >= _NARROWEST_DETOUR else reached == -np.inf
                    )
                    detour = lanes & bits((to_far > to_near) & eager)
            for child, wanting in ((far, lanes & ~detour), (near, lanes), (far, detour)):
                stack[top, 0], stack[top, 1], stack[top, 2] = child, width // 2, wanting
                top += 1
            top -= detour == 0
    for i in range(min(len(received), m - root * group_size)):
        targets.sums[0, root * group_size + i] += received[i]
