"""Adding all of a tree node's samples at once, where the kernel has a closed form across it.

With W the node's weight, c its centre of strength, S = Σ w |x − c|² and R the radius, a node inside
the support adds W to a tophat and Σ w (R² − |q − x|²) = W (R² − |q − c|²) − S to an Epanechnikov
sum. A row of `moments` is (W, S, c − low): from the box's corner, c keeps its digits at an offset.

On a line the other kernels but the Gaussian have such a form too:

- A polynomial kernel's sum over a node no wider than R is a polynomial in the gap between the edge
  of the support and the node's farther end. A row holds its coefficients, highest power first, for
  the low end and then for the high end. A kernel with a kink needs the node on one side.
- Exponential, for a node on one side: its sum at its nearer end, times k of the gap to that end.
  The row is then (log₂ of the sum at the low end, and at the high end).
"""

import math

import numpy as np

from fastkde._runtime.bins import at
from fastkde._runtime.elementary import LOG2_E, exp2
from fastkde._runtime.jit import compiled, helper, inline
from fastkde._runtime.simd import (
    Vector,
    bits,
    fma,
    lane_numbers,
    lanes_of,
    load,
    max_lanes,
    maximum,
    minimum,
    splat,
    store,
    sum_lanes,
    where,
)
from fastkde._sums.pairs.terms import SHIFT_SLACK
from fastkde._sums.profile import Profile, squared_distance
from fastkde._tree.boxes import distance_to_far_corner
from fastkde._tree.tree import LEAF, Tree


@helper
def add_whole_node(
    profile: Profile,
    tree: Tree,
    moments: np.ndarray,
    node: int,
    block: np.ndarray,
    sums: np.ndarray,
    shifts: np.ndarray,
    lanes: int,
) -> int:
    """Add a node to the sums of those of the queries that can take it whole; return the others."""
    wanted, q = lanes_of(lanes, LEAF), load(block, 0, LEAF)
    below, above = tree.low[node, 0] - q, q - tree.high[node, 0]
    beside = maximum(below, above)
    if not profile.shape.compact:
        taken = wanted & (beside >= 0.0) & (beside * beside < np.inf)
        at_end = where(above >= 0.0, splat(moments[node, 1], LEAF), moments[node, 0])
        power = fma(beside, -LOG2_E / profile.radius, at_end)
        so_far, shift = load(sums, 0, LEAF), load(shifts, 0, LEAF)
        moved = where(taken & ((so_far == 0.0) | (power + shift > SHIFT_SLACK)), -power, shift)
        so_far *= exp2(minimum(moved - shift, 0.0))
        store(sums, 0, so_far + where(taken, exp2(minimum(power + moved, SHIFT_SLACK)), 0.0))
        store(shifts, 0, moved)
        return lanes & ~bits(taken)

    if profile.shape.quadratic:
        farthest = distance_to_far_corner(profile.metric, tree, node, block)
        to_centre = splat(0.0, LEAF)
        for axis in range(len(block) // LEAF):
            gap = load(block, axis * LEAF, LEAF) - tree.low[node, axis] - moments[node, 2 + axis]
            to_centre = fma(gap, gap, to_centre)
        taken = wanted & (squared_distance(profile, farthest) < profile.edge)
        total = splat(moments[node, 0], LEAF)
        if not profile.shape.flat:
            total = total * (profile.edge - to_centre) - moments[node, 1]
            total = maximum(total, 0.0) / profile.edge
    else:
        if not tree.high[node, 0] - tree.low[node, 0] <= profile.radius:
            return lanes
        t = (profile.radius + minimum(below, above)) / profile.radius
        taken, total = wanted & (t > 0.0), splat(0.0, LEAF)
        if profile.shape.kinked:
            taken &= beside >= 0.0
        count = moments.shape[1] // 2
        for j in range(count):
            term = where(below < above, splat(moments[node, j], LEAF), moments[node, count + j])
            total = fma(total, t, term)
    store(sums, 0, load(sums, 0, LEAF) + where(taken, total, 0.0))
    return lanes & ~bits(taken)


@compiled
def fill_quadratic_moments(tree: Tree, weights: np.ndarray, moments: np.ndarray) -> None:
    """Fill the `moments` of a quadratic kernel, which start as zeros, from the leaves up."""
    n_leaves, d, _ = tree.leaves.shape
    first_leaf = len(tree.low) // 2
    stride = LEAF if len(weights) > LEAF else 0
    for leaf in range(n_leaves):
        node = first_leaf + leaf
        filled = lane_numbers(LEAF) < len(tree.order) - leaf * LEAF
        w = where(filled, load(weights, leaf * stride, LEAF), 0.0)
        moments[node, 0] = total = sum_lanes(w)
        for axis in range(d):
            x = load(tree.leaves, (leaf * d + axis) * LEAF, LEAF) - tree.low[node, axis]
            x = where(filled, x, 0.0)
            moments[node, 2 + axis] = centre = sum_lanes(w * x) / total
            moments[node, 1] += sum_lanes(w * (x - centre) * (x - centre))
    for node in range(first_leaf - 1, 0, -1):
        left, right = 2 * node, 2 * node + 1
        moments[node, 0] = total = moments[left, 0] + moments[right, 0]
        moments[node, 1] = moments[left, 1] + moments[right, 1]
        for axis in range(d):
            a = moments[left, 2 + axis] + (tree.low[left, axis] - tree.low[node, axis])
            b = moments[right, 2 + axis] + (tree.low[right, axis] - tree.low[node, axis])
            moments[node, 2 + axis] = a
            if moments[right, 0] > 0:
                share_a, share_b = moments[left, 0] / total, moments[right, 0] / total
                moments[node, 2 + axis] = share_a * a + share_b * b
                moments[node, 1] += moments[left, 0] * share_b * (b - a) * (b - a)


@compiled
def fill_polynomial_moments(
    tree: Tree, weights: np.ndarray, radius: float, taylor: np.ndarray, moments: np.ndarray
) -> None:
    """The same for a polynomial kernel on a line. `taylor[k]` holds its k-th derivative over k!."""
    first_leaf, stride = len(tree.low) // 2, LEAF if len(weights) > LEAF else 0
    low, high, count = tree.low[:, 0], tree.high[:, 0], len(taylor)
    for node in range(len(low) - 1, 0, -1):
        if not 0 <= high[node] - low[node] <= radius:
            continue
        for end in range(2):
            row, leaf = moments[node, end * count : (end + 1) * count], node - first_leaf
            if leaf >= 0:
                x = load(tree.leaves, leaf * LEAF, LEAF)
                offsets = where(x < np.inf, high[node] - x if end else x - low[node], 0.0) / radius
                powers = where(x < np.inf, load(weights, leaf * stride, LEAF), 0.0)
                for k in range(count):
                    moment, powers = sum_lanes(powers), powers * offsets
                    for j in range(count):
                        row[at(j)] += moment * taylor[at(k), at(j)]
                continue
            # One child shares this end. The other's polynomial is shifted to it, by Horner's rule.
            edges, near, far = high if end else low, 2 * node, 2 * node + 1
            if edges[near] != edges[node]:
                near, far = far, near
            shift = abs(edges[far] - edges[node]) / radius if low[far] <= high[far] else 0.0
            for j in range(count):
                row[j] = moments[far, end * count + j]
            for stop in range(count, 1, -1):
                for j in range(1, stop):
                    row[at(j)] += row[at(j - 1)] * shift
            for j in range(count):
                row[j] += moments[near, end * count + j]


@inline
def _log2_sum(powers: Vector) -> float:
    top = max_lanes(powers)
    return top + math.log2(sum_lanes(exp2(powers - top)))


@compiled
def fill_exponential_moments(
    tree: Tree, powers: np.ndarray, radius: float, moments: np.ndarray
) -> None:
    """The same for the exponential kernel on a line, from log₂ of the weights."""
    first_leaf, stride = len(tree.low) // 2, LEAF if len(powers) > LEAF else 0
    low, high, rate = tree.low[:, 0], tree.high[:, 0], LOG2_E / radius
    for node in range(len(low) - 1, 0, -1):
        leaf, left, right = node - first_leaf, 2 * node, 2 * node + 1
        if low[node] > high[node]:
            moments[node, 0] = moments[node, 1] = -np.inf
        elif leaf >= 0:
            x, own = load(tree.leaves, leaf * LEAF, LEAF), load(powers, leaf * stride, LEAF)
            moments[node, 0] = _log2_sum(where(x < np.inf, own - (x - low[node]) * rate, -np.inf))
            moments[node, 1] = _log2_sum(where(x < np.inf, own - (high[node] - x) * rate, -np.inf))
        else:
            for end, edges in enumerate((low, high)):
                a = moments[left, end] - abs(edges[left] - edges[node]) * rate
                b = moments[right, end] - abs(edges[right] - edges[node]) * rate
                moments[node, end] = max(a, b) + math.log2(1 + 2.0 ** -abs(a - b))
