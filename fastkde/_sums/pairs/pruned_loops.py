"""The loops of the tree sum. A block of queries walks the tree together, one query to a lane.

A query drops a node when  K_max · W_node ≤ tolerance · (its sum so far) · share(node),  where K_max
bounds the kernel in the node's box. Shares of disjoint nodes add up to 1 at most, so all that is
dropped is within the tolerance of the sum. W_node / share(node) is called the node's load.
"""

from typing import Any, NamedTuple

import numpy as np

from fastkde._runtime.elementary import log2_below
from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    Vector,
    bit_count,
    bits,
    fma,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from fastkde._sums.pairs.leaves import (
    Sources,
    Targets,
    add_leaves,
    add_leaves_both_ways,
    aligned_scratch,
    load_block,
)
from fastkde._sums.pairs.whole_nodes import add_whole_node
from fastkde._sums.profile import Profile, log2_kernel, squared_distance
from fastkde._tree.boxes import distance_between_boxes, distance_to_box
from fastkde._tree.tree import LEAF, Tree

_WORTH_A_DETOUR = 8.0  # log₂ of the gain in its sum for which a query leaves its block's order
_NARROWEST_DETOUR = 128  # leaves. Below it, only a query that has no sum yet leaves that order
_STACK = 128  # two pending nodes for each level


class Pruning(NamedTuple):
    log2_loads: np.ndarray  # (n_nodes,)
    log2_mean_weight: float
    fewest_leaves: int  # a node with no more leaves is not split
    smallest_box: float  # nor is one with a smaller squared diagonal, if its leaves fit in cache


@inline
def _log2_bound(profile: Profile, distance: Vector) -> Vector:
    """log₂ of the most that the kernel can be, from these distances to a box."""
    return log2_kernel(profile, squared_distance(profile, distance), splat(0.0, LEAF))


@inline
def _log2_sums(profile: Profile, sums: np.ndarray, shifts: np.ndarray) -> Vector:
    """Lower bounds on log₂ of a block's sums. They are 0 for a compact kernel, which needs none."""
    if profile.shape.compact:
        return splat(0.0, LEAF)
    so_far = load(sums, 0, LEAF)
    return where(so_far > 0.0, log2_below(so_far), -np.inf) - load(shifts, 0, LEAF)


@inline
def _log2_negligible(profile: Profile, log2_sums: Vector) -> Vector:
    # Rounding must not hide a tolerance that is small beside a huge logarithm.
    return fma(abs(log2_sums), -1e-15, log2_sums + profile.log2_tolerance)


@inline
def _is_summed_unsplit(sources: Sources, pruning: Pruning, node: int, n_leaves: int) -> bool:
    if n_leaves <= pruning.fewest_leaves or n_leaves > sources.most_leaves:
        return n_leaves <= pruning.fewest_leaves
    size = 0.0
    for axis in range(sources.tree.low.shape[1]):
        side = sources.tree.high[node, axis] - sources.tree.low[node, axis]
        size += side * side
    return size <= pruning.smallest_box


@inline
def _leaves_under(tree: Tree, node: int, width: int) -> tuple[int, int]:
    """The first leaf under a node that has room for `width`, and one past its last."""
    first = node * width - len(tree.low) // 2
    return first, min(first + width, len(tree.leaves))


@parallel
def sum_pruned(
    task: int,
    profile: Profile,
    sources: Sources,
    pruning: Pruning,
    moments: np.ndarray | None,
    targets: Targets,
    blocks_per_task: int,
) -> None:
    """Sum for one group of queries. With `moments`, nodes are added whole where they can be."""
    tree, d = sources.tree, sources.tree.low.shape[1]
    block, scratch = aligned_scratch(d * LEAF), aligned_scratch(2 * sources.most_leaves * LEAF)
    stack = np.empty((_STACK, 3), np.int64)  # node, its width in leaves, the lanes that want it
    bounds = aligned_scratch(_STACK * LEAF)  # each pending node's `_log2_bound`
    size = blocks_per_task * LEAF
    part: Any = np.int64(0)  # a literal would compile `add_leaves` again
    for start in range(task * size, min((task + 1) * size, len(targets.order)), LEAF):
        sums, shifts = targets.sums[0, start:], targets.shifts[0, start:]
        stack[0, 0], stack[0, 1] = 1, len(tree.low) // 2
        stack[0, 2] = load_block(targets, start, block)
        store(bounds, 0, splat(0.0, LEAF))
        top = 1
        while top:
            top -= 1
            node, width, lanes = stack[top, 0], stack[top, 1], stack[top, 2]
            first, stop = _leaves_under(tree, node, width)
            if first >= stop:
                continue
            reached = _log2_sums(profile, sums, shifts)
            most = load(bounds, top * LEAF, LEAF) + pruning.log2_loads[node]
            lanes &= bits(most > _log2_negligible(profile, reached))
            if moments is not None and lanes:
                skipping = 0  # a query must open the nodes that hold the sample it skips
                if len(targets.own):
                    own = load(targets.own, start, LEAF)
                    skipping = lanes & bits((own >= first * LEAF) & (own < stop * LEAF))
                lanes = skipping | add_whole_node(
                    profile, tree, moments, node, block, sums, shifts, lanes & ~skipping
                )
            if not lanes:
                continue
            if _is_summed_unsplit(sources, pruning, node, width):
                add_leaves(
                    profile, sources, targets, first, stop, start, lanes, part, block, scratch
                )
                continue

            # The child that most queries prefer goes first, since larger sums prune more. A query
            # that would gain much from the other child makes a detour: it visits that one first.
            near, far = 2 * node, 2 * node + 1
            for child in range(2):
                distance = distance_to_box(profile.metric, tree, near + child, block)
                store(bounds, (top + 1 - child) * LEAF, _log2_bound(profile, distance))
            to_far, to_near = load(bounds, top * LEAF, LEAF), load(bounds, (top + 1) * LEAF, LEAF)
            if bit_count(bits(to_far > to_near)) > bit_count(bits(to_far < to_near)):
                near, far, to_near, to_far = far, near, to_far, to_near
                store(bounds, top * LEAF, to_far)
                store(bounds, (top + 1) * LEAF, to_near)
            store(bounds, (top + 2) * LEAF, to_far)
            gain = to_far + pruning.log2_mean_weight - reached
            eager = gain > _WORTH_A_DETOUR if width >= _NARROWEST_DETOUR else reached == -np.inf
            detour = lanes & bits((to_far > to_near) & eager)
            for child, wanting in ((far, lanes & ~detour), (near, lanes), (far, detour)):
                stack[top, 0], stack[top, 1], stack[top, 2] = child, width // 2, wanting
                top += 1
            top -= detour == 0


# Parts meet in rounds, as in `sum_directly_both_ways`, and each is a node. A dropped pair is lost
# to both its samples, and a node's own load says nothing of what a heavy query would have given it.
# So shares go by weight alone, which gives every node the root's load.
@parallel
def sum_pruned_both_ways(
    task: int,
    profile: Profile,
    sources: Sources,
    pruning: Pruning,
    floors: np.ndarray,
    targets: Targets,
    leaves_per_part: int,
    round_number: int,
) -> None:
    """Add each pair between two parts to the sums of both its samples, if it matters to either.

    `floors`, (n_nodes,), holds log₂ of a lower bound on the sums of each node's samples.
    """
    tree, d, log2_load = sources.tree, sources.tree.low.shape[1], pruning.log2_loads[1]
    first_leaf = len(tree.low) // 2
    n_parts = first_leaf // leaves_per_part
    ours, theirs = n_parts + task, n_parts + (task ^ round_number)
    begin, end = _leaves_under(tree, theirs, leaves_per_part)
    if theirs < ours or begin >= end:
        return
    most = _log2_bound(profile, distance_between_boxes(profile.metric, tree, ours, theirs))
    if not bits(most + log2_load > min(floors[ours], floors[theirs]) + profile.log2_tolerance):
        return
    block, scratch = aligned_scratch(d * LEAF), aligned_scratch(2 * sources.most_leaves * LEAF)
    stack = np.empty((_STACK, 3), np.int64)  # node, its width in leaves, the lanes that want it
    received = aligned_scratch((end - begin) * LEAF)
    for i in range(len(received)):
        received[i] = 0.0
    for leaf in range(task * leaves_per_part, min((task + 1) * leaves_per_part, len(tree.leaves))):
        start = leaf * LEAF
        reached = _log2_sums(profile, targets.sums[0, start:], targets.shifts[0, start:])
        negligible = _log2_negligible(profile, maximum(reached, floors[first_leaf + leaf]))
        stack[0, 0], stack[0, 1] = theirs, leaves_per_part
        stack[0, 2] = load_block(targets, start, block)
        top = 1
        while top:
            top -= 1
            node, width, lanes = stack[top, 0], stack[top, 1], stack[top, 2]
            first, stop = _leaves_under(tree, node, width)
            first = max(first, leaf)
            if first >= stop:
                continue
            most = _log2_bound(profile, distance_to_box(profile.metric, tree, node, block))
            to_both = minimum(negligible, floors[node] + profile.log2_tolerance)
            lanes &= bits(most + log2_load > to_both)
            if not lanes:
                continue
            if _is_summed_unsplit(sources, pruning, node, width):
                gains = received[(first - begin) * LEAF :]
                add_leaves_both_ways(
                    profile, sources, targets, first, stop, start, lanes, gains, block, scratch
                )
                continue
            for child in (2 * node + 1, 2 * node):
                stack[top, 0], stack[top, 1], stack[top, 2] = child, width // 2, lanes
                top += 1
    for i in range(len(received)):
        targets.sums[0, begin * LEAF + i] += received[i]
