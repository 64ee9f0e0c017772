"""The number, or total weight, of the samples x with |q − x| < half on every axis.

The rounded difference q − x is monotone in x. So testing the ends of a box with that same
difference tells exactly whether a window holds all of the box's points, or none of them.

A block of queries descends the tree level by level, one query to a lane. Each node carries the set
of queries whose windows cut its parent. A window that holds the node takes the node's total, and
only a window that cuts a leaf compares points, on the axes where it cuts.
"""

from typing import NamedTuple

import numpy as np

from fastkde._runtime.jit import compiled, helper, inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    bit_count,
    bits,
    lanes_of,
    load,
    lowest_bit,
    minimum,
    splat,
    store,
    sum_lanes,
    where,
)
from fastkde._tree.boxes import gap_to_far_side
from fastkde._tree.tree import LEAF, Tree

BLOCK = 32
_NODES_PER_ROUND = 128  # plain additions between compensated ones, which bounds the rounding
_AXES_PER_CHECK = 4  # between looks at whether any point of a leaf is left
_RECENT, _TOTAL, _LOST = range(3)  # rows of a block's sums


class WindowIndex(NamedTuple):
    tree: Tree
    node_totals: np.ndarray  # (n_nodes,): the count or weight under each node
    halves: np.ndarray  # (d,): half of each side


@compiled
def add_up_nodes(node_totals: np.ndarray) -> None:
    """Fill in the inner nodes from the leaves."""
    for node in range(len(node_totals) // 2 - 1, 0, -1):
        node_totals[node] = node_totals[2 * node] + node_totals[2 * node + 1]


@inline
def _compare_with_box(
    index: WindowIndex, node: int, block: np.ndarray, active: int, cut_axes: np.ndarray
) -> tuple[int, int, int]:
    """Which `active` windows hold the node and which cut it; how many `cut_axes` were listed."""
    holding, touching, n_cut = active, active, 0
    for axis in range(len(block)):
        centres, half = load(block, axis * BLOCK, BLOCK), index.halves[axis]
        above_low = centres - index.tree.low[np.uint64(node), axis]
        below_high = index.tree.high[np.uint64(node), axis] - centres
        spanning = bits(gap_to_far_side(index.tree, node, axis, centres) < half)
        touching &= bits(minimum(above_low, below_high) > -half)
        holding &= spanning
        cut_axes[n_cut] = axis
        n_cut += touching & ~spanning != 0
    return holding & touching, touching & ~holding, n_cut


@inline
def _add_to_lanes(sums: np.ndarray, lanes: int, amount: float) -> None:
    recent = load(sums, _RECENT * BLOCK, BLOCK)
    store(sums, _RECENT * BLOCK, where(lanes_of(lanes, BLOCK), recent + amount, recent))


@inline
def _carry_recent(sums: np.ndarray) -> None:
    """Move the recent sums into the totals by Kahan's rule."""
    addend = load(sums, _RECENT * BLOCK, BLOCK) + load(sums, _LOST * BLOCK, BLOCK)
    before = load(sums, _TOTAL * BLOCK, BLOCK)
    after = before + addend
    store(sums, _LOST * BLOCK, where(after < np.inf, addend - (after - before), 0.0))
    store(sums, _TOTAL * BLOCK, after)
    store(sums, _RECENT * BLOCK, splat(0.0, BLOCK))


@inline
def _total_in_leaf(weights: np.ndarray | None, leaf: int, points: int) -> float:
    """The total of a set of points in a leaf."""
    if weights is None:
        return bit_count(points)
    return sum_lanes(where(lanes_of(points, LEAF), load(weights, leaf * LEAF, LEAF), 0.0))


@inline
def _scan_leaf(
    index: WindowIndex,
    weights: np.ndarray | None,
    leaf: int,
    block: np.ndarray,
    cutting: int,
    cut_axes: np.ndarray,
    n_cut: int,
    first_own: int,
    sums: np.ndarray,
) -> None:
    """Compare a leaf's points with the `cutting` windows. Lane 0 is the point `first_own`."""
    leaves, halves, d = index.tree.leaves, index.halves, len(block)
    first_axis = cut_axes[0]
    first, first_half = load(leaves, (leaf * d + first_axis) * LEAF, LEAF), halves[first_axis]
    own_offset = first_own - leaf * LEAF
    if n_cut == 1 and not -BLOCK < own_offset < LEAF:
        while cutting:
            lane = lowest_bit(cutting)
            cutting &= cutting - 1
            inside = bits(abs(block[first_axis, lane] - first) < first_half)
            sums[_RECENT, lane] += _total_in_leaf(weights, leaf, inside)
        return
    while cutting:
        lane = lowest_bit(cutting)
        cutting &= cutting - 1
        within = abs(block[first_axis, lane] - first) < first_half
        for position in range(1, n_cut):
            if position % _AXES_PER_CHECK == 0 and bits(within) == 0:
                break
            axis = cut_axes[position]
            points = load(leaves, (leaf * d + axis) * LEAF, LEAF)
            within &= abs(block[axis, lane] - points) < halves[axis]
        inside = bits(within)
        if 0 <= own_offset + lane < LEAF:
            inside &= ~(1 << (own_offset + lane))
        sums[_RECENT, lane] += _total_in_leaf(weights, leaf, inside)


@helper
def _sum_block(
    index: WindowIndex,
    weights: np.ndarray | None,
    block: np.ndarray,
    filled: int,
    first_own: int,
    sums: np.ndarray,
    frontiers: np.ndarray,
    cut_axes: np.ndarray,
) -> None:
    """Leave the totals of a block's first `filled` windows in `sums`, which start at zero."""
    first_leaf = len(index.node_totals) // 2
    own_node = first_leaf + first_own // LEAF if first_own >= 0 else 0
    side, length = 0, 1
    frontiers[0, 0, 0], frontiers[0, 0, 1] = 1, (2 << (filled - 1)) - 1
    for height in range(lowest_bit(first_leaf), -1, -1):
        following = 0
        for entry in range(length):
            node, active = frontiers[side, entry, 0], frontiers[side, entry, 1]
            holding, cutting, n_cut = _compare_with_box(index, node, block, active, cut_axes)
            if node == own_node >> height:  # its total includes the weights to be left out
                holding, cutting = 0, holding | cutting
            _add_to_lanes(sums, holding, index.node_totals[node])
            if height:
                for child in range(2):
                    frontiers[1 - side, following + child, 0] = 2 * node + child
                    frontiers[1 - side, following + child, 1] = cutting
                following += 2 * (cutting != 0)
            elif cutting:
                leaf = node - first_leaf
                _scan_leaf(index, weights, leaf, block, cutting, cut_axes, n_cut, first_own, sums)
            if weights is not None and entry % _NODES_PER_ROUND == _NODES_PER_ROUND - 1:
                _carry_recent(sums)
        _carry_recent(sums)
        side, length = 1 - side, following


@parallel
def sum_windows(
    task: int,
    index: WindowIndex,
    weights: np.ndarray | None,
    queries: np.ndarray,
    order: np.ndarray,
    per_task: int,
    leave_own_out: bool,
    totals: np.ndarray,
) -> None:
    """Set `totals` for some of the rows `order` of `queries`. `weights` are in the tree's order.

    With `leave_own_out`, the queries and their order must be the tree's own.
    """
    d = queries.shape[1]
    block, sums = np.empty((d, BLOCK)), np.empty((3, BLOCK))
    frontiers = np.empty((2, len(index.tree.leaves) + 4, 2), np.int64)
    cut_axes = np.empty(d, np.int64)
    stop = min((task + 1) * per_task, len(order))
    for start in range(task * per_task, stop, BLOCK):
        filled = min(BLOCK, stop - start)
        for lane in range(BLOCK):
            row = order[start + min(lane, filled - 1)]
            for axis in range(d):
                block[axis, lane] = queries[row, axis]
        for part in range(len(sums)):
            store(sums, part * BLOCK, splat(0.0, BLOCK))
        first_own = start if leave_own_out else -BLOCK
        _sum_block(index, weights, block, filled, first_own, sums, frontiers, cut_axes)
        for lane in range(filled):
            totals[order[start + lane]] = sums[_TOTAL, lane]
