"""Adding all of a tree node's samples at once, where the kernel has a closed form across it.

With W the node's weight, c its centre of mass, S = Σ w |x − c|² and R the radius, a node inside
the support adds W to a tophat and Σ w (R² − |q − x|²) = W (R² − |q − c|²) − S to an Epanechnikov
sum. A row of `moments` is (W, S, c − low): from the box's corner, c keeps its digits at an offset.

On a line the other kernels have such a form too:
- Linear, for a node on one side of the query: W k(q − c).
- Cosine: a sum of shifted cosines is one cosine, whose height and centre take the place of W and c.
- Exponential, for a node on one side: its sum at its nearer end, times k of the gap to that end.
  The row is then (log₂ of the sum at the low end, and at the high end).
"""

import math

import numpy as np

from fastkde._core.elementary import exp2, quarter_cosine
from fastkde._core.jit import compiled, helper, inline
from fastkde._core.kernels import (
    EPANECHNIKOV,
    LINEAR,
    LOG2_E,
    TOPHAT,
    Profile,
    compact_kernel,
    squared_distance,
)
from fastkde._core.simd import (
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
from fastkde._core.terms import SHIFT_SLACK
from fastkde._core.tree import LEAF, Tree, extend_distance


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
    if profile.shape < TOPHAT:
        taken = wanted & (beside >= 0.0) & (beside * beside < np.inf)
        at_end = where(above >= 0.0, splat(moments[node, 1], LEAF), moments[node, 0])
        power = fma(beside, -LOG2_E / profile.radius, at_end)
        so_far, shift = load(sums, 0, LEAF), load(shifts, 0, LEAF)
        moved = where(taken & ((so_far == 0.0) | (power + shift > SHIFT_SLACK)), -power, shift)
        so_far *= exp2(minimum(moved - shift, 0.0))
        store(sums, 0, so_far + where(taken, exp2(minimum(power + moved, SHIFT_SLACK)), 0.0))
        store(shifts, 0, moved)
        return lanes & ~bits(taken)

    farthest, to_centre = splat(0.0, LEAF), splat(0.0, LEAF)
    for axis in range(len(block) // LEAF):
        q = load(block, axis * LEAF, LEAF)
        offset = q - tree.low[node, axis]
        farthest = extend_distance(
            profile.metric, farthest, maximum(offset, tree.high[node, axis] - q)
        )
        gap = offset - moments[node, 2 + axis]
        to_centre = fma(gap, gap, to_centre)
    taken = wanted & (squared_distance(profile, farthest) < profile.edge)
    if profile.shape == LINEAR:
        taken &= beside >= 0.0
    total = splat(moments[node, 0], LEAF)
    if profile.shape == EPANECHNIKOV:
        total = maximum(total * (profile.edge - to_centre) - moments[node, 1], 0.0) / profile.edge
    elif profile.shape != TOPHAT:
        total *= compact_kernel(profile, to_centre)
    store(sums, 0, load(sums, 0, LEAF) + where(taken, total, 0.0))
    return lanes & ~bits(taken)


@compiled
def measure_moments(tree: Tree, weights: np.ndarray, moments: np.ndarray) -> None:
    """Fill the `moments` of a polynomial kernel, which start as zeros, from the leaves up."""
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


@inline
def _set_cosine(
    moments: np.ndarray, node: int, origin: float, along: float, across: float, radius: float
) -> None:
    moments[node, 0] = math.hypot(along, across)
    moments[node, 2] = origin + math.atan2(across, along) * (radius * 2 / math.pi)


@compiled
def measure_cosines(tree: Tree, weights: np.ndarray, radius: float, moments: np.ndarray) -> None:
    """The same for the cosine kernel on a line. Rows of nodes wider than its support are unused."""
    first_leaf, stride = len(tree.low) // 2, LEAF if len(weights) > LEAF else 0
    for leaf in range(len(tree.leaves)):
        low, high = tree.low[first_leaf + leaf, 0], tree.high[first_leaf + leaf, 0]
        filled = lane_numbers(LEAF) < len(tree.order) - leaf * LEAF
        w, middle = where(filled, load(weights, leaf * stride, LEAF), 0.0), (high - low) / 2
        t = where(filled, (load(tree.leaves, leaf * LEAF, LEAF) - low - middle) / radius, 0.0)
        sine = quarter_cosine(1.0 - abs(t))
        along, across = sum_lanes(w * quarter_cosine(t)), sum_lanes(where(t < 0.0, -w, w) * sine)
        _set_cosine(moments, first_leaf + leaf, middle, along, across, radius)
    for node in range(first_leaf - 1, 0, -1):
        left, right = 2 * node, 2 * node + 1
        origin = moments[left, 2] + (tree.low[left, 0] - tree.low[node, 0])
        gap = moments[right, 2] + (tree.low[right, 0] - tree.low[node, 0]) - origin
        angle, height = (
            gap / radius * (math.pi / 2) if moments[right, 0] else 0.0,
            moments[right, 0],
        )
        along, across = moments[left, 0] + height * math.cos(angle), height * math.sin(angle)
        _set_cosine(moments, node, origin, along, across, radius)


@inline
def _log2_sum(powers: Vector) -> float:
    top = max_lanes(powers)
    return top + math.log2(sum_lanes(exp2(powers - top)))


@compiled
def measure_exponentials(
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
