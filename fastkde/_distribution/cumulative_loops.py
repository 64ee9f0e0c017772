"""F(x) = Σ wᵢ G((x − xᵢ) / h) for sorted samples, where G is a kernel's distribution function.

An implicit binary tree holds each node's moments Mₖ = Σ wᵢ eᵢᵏ / k!, where eᵢ = (r − xᵢ) / h and r
is its last sample. A narrow node then adds Σ Mₖ G⁽ᵏ⁾((x − r) / h). In the lower tail those terms
are positive, which keeps the relative accuracy of F however small it is.

Close queries share one Taylor series of F. Except for the Gaussian, G is made of pieces, and the
few samples that pass from one piece to another between those queries are added one by one.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._kernels.base import SERIES_SPAN, TERMS, Shape
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._kernels.dispatch import differentiate, has_series, mass_below, mass_between
from fastkde._runtime.jit import compiled, helper
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import fma, load, splat, store, sum_lanes

SAMPLES_PER_LEAF = 32
LEAVES_PER_TASK = 1024
QUERIES_PER_TASK = 2048
_WIDEST = 2.0  # bandwidths; a wider node holds only its weight
_GROUP, _PASSING = 10, 256  # queries, if they are as many as the samples; samples
_LONGEST_WAY = 0.05  # bandwidths, so that the terms of a polynomial do not cancel
_GAUSSIAN = GAUSSIAN.shape.code
_NEGLIGIBLE = 1e-17
_INVERSE_FACTORIALS = np.array([1 / math.factorial(k) for k in range(TERMS)])


class MomentTree(NamedTuple):
    """Sorted samples of one variable, with the moments of each node of a binary tree on them."""

    shape: Shape
    scale: float
    values: np.ndarray  # ascending; the last is repeated to fill its leaf
    weights: np.ndarray  # 0 for those repeats
    moments: np.ndarray  # (nodes, terms); the root is node 1
    full: float  # bandwidths past which G rounds to 1
    empty: float  # and before which it underflows


@parallel
def measure_leaves(task: int, tree: MomentTree) -> None:
    """Fill in the moments of one task's leaves."""
    scale, values, weights, moments = tree.scale, tree.values, tree.weights, tree.moments
    for leaf in range(
        task * LEAVES_PER_TASK, min((task + 1) * LEAVES_PER_TASK, len(values) // SAMPLES_PER_LEAF)
    ):
        first, last = values[leaf * SAMPLES_PER_LEAF], values[(leaf + 1) * SAMPLES_PER_LEAF - 1]
        offsets = (last - load(values, leaf * SAMPLES_PER_LEAF, SAMPLES_PER_LEAF)) / scale
        powers = load(weights, leaf * SAMPLES_PER_LEAF, SAMPLES_PER_LEAF)
        for k in range(moments.shape[1] if (last - first) / scale <= _WIDEST else 1):
            moments[len(moments) // 2 + leaf, k] = sum_lanes(powers) * _INVERSE_FACTORIALS[k]
            powers = powers * offsets


@compiled
def merge_nodes(tree: MomentTree) -> None:
    """Give each inner node the moments of its children, moving the left one's to its end."""
    scale, values, moments = tree.scale, tree.values, tree.moments
    level, span, terms = len(moments) // 4, 2 * SAMPLES_PER_LEAF, moments.shape[1]
    while level:
        for node in range(level, level + (len(values) + span - 1) // span):
            start = (node - level) * span
            last = values[min(start + span, len(values)) - 1]
            shift = (last - values[min(start + span // 2, len(values)) - 1]) / scale
            used, power = terms if (last - values[start]) / scale <= _WIDEST else 1, 1.0
            for k in range(used):
                moments[node, k] += moments[2 * node + 1, k]
                for j in range(k, used):
                    moments[node, j] += power * _INVERSE_FACTORIALS[k] * moments[2 * node, j - k]
                power *= shift
        level, span = level // 2, span * 2


@helper
def _walk(
    tree: MomentTree,
    x: float,
    least: float,
    ahead: float,
    scratch: np.ndarray,
    series: np.ndarray,
    passing: np.ndarray,
) -> tuple[float, int]:
    """F(x) of the samples from `least` on, and a count of those left out of it.

    Its derivatives go to `series`, if they are wanted for so many bandwidths ahead. The samples
    that change pieces on that way are left out and listed in `passing`. If it fills, the walk ends.
    """
    shape, scale, values, weights, moments, full, empty = tree
    terms, total, derivatives = moments.shape[1], 0.0, splat(0.0, TERMS)
    count, way = 0, 0.0 if shape.code == _GAUSSIAN else ahead
    node, start, span = 1, 0, len(moments) // 2 * SAMPLES_PER_LEAF
    while start < len(values):
        last, whole = values[min(start + span, len(values)) - 1], values[start] >= least
        low, high = (x - last) / scale, (x - values[start]) / scale
        if last < least:
            pass
        elif whole and low >= full:
            total += moments[node, 0]
        elif high < 0 and moments[node, 0] * mass_below(shape, high + ahead) <= _NEGLIGIBLE * total:
            pass
        elif whole and has_series(shape, low, high + way):
            differentiate(shape, low, 2 * TERMS if ahead else terms, scratch)
            part = 0.0
            for k in range(terms):
                part += moments[node, k] * scratch[k]
            total += part
            for k in range(terms if ahead else 0):
                derivatives = fma(load(scratch, k, TERMS), moments[node, k], derivatives)
        elif span > SAMPLES_PER_LEAF:
            node, span = 2 * node, span // 2
            continue
        else:
            part = 0.0
            for i in range(start, start + SAMPLES_PER_LEAF):
                z = (x - values[i]) / scale
                if values[i] < least:
                    pass
                elif z >= full:
                    part += weights[i]
                elif z + ahead < -empty:
                    break
                elif way and not has_series(shape, z, z + way):
                    passing[count] = i
                    count += 1
                    if count == len(passing):
                        return total, count
                else:
                    part += weights[i] * mass_below(shape, z)
                    if ahead:
                        differentiate(shape, z, terms, scratch)
                        derivatives = fma(load(scratch, 0, TERMS), weights[i], derivatives)
            total += part
        start += span
        while node & 1 and node > 1:
            node, span = node // 2, span * 2
        node += 1
    store(series, 0, derivatives)
    return total, count


@parallel
def sum_below(
    task: int, tree: MomentTree, total: float, queries: np.ndarray, out: np.ndarray
) -> None:
    """F at ascending queries, over the `total` weight."""
    shape, scale = tree.shape, tree.scale
    scratch, series, passing = np.zeros(2 * TERMS), np.empty(TERMS), np.empty(_PASSING, np.int64)
    terms, is_smooth = tree.moments.shape[1], shape.code == _GAUSSIAN
    # This balances the walk that a group shares against the samples that pass while it lasts.
    group = int(min(_GROUP * math.sqrt(len(queries) / len(tree.values)), 4 * _GROUP))
    row, stop = task * QUERIES_PER_TASK, min((task + 1) * QUERIES_PER_TASK, len(queries))
    while row < stop:
        x, end, ahead = queries[row], row + 1, 0.0
        if not is_smooth and group > 2:
            end = min(row + group, stop)
            ahead = (queries[end - 1] - x) / scale
        elif is_smooth:
            share = _walk(tree, x, -np.inf, 0.0, scratch, series, passing)[0] / total
            # No sample that matters is farther away than one that held all the weight would be.
            ahead = SERIES_SPAN / (3 + math.sqrt(-2 * math.log(min(max(share, 1e-320), 1.0))))
            while end < stop and (queries[end] - x) / scale <= ahead:
                end += 1
            if end < row + 4:
                out[row] = share
                row += 1
                continue
        value, count = 0.0, _PASSING
        if ahead <= _LONGEST_WAY or is_smooth:
            value, count = _walk(tree, x, -np.inf, ahead, scratch, series, passing)
        for k in range(terms):
            series[k] *= _INVERSE_FACTORIALS[k]
        for own in range(row, end):
            if count == _PASSING:
                out[own] = _walk(tree, queries[own], -np.inf, 0.0, scratch, series, passing)[0]
            else:
                offset, rise = (queries[own] - x) / scale, 0.0
                for k in range(terms - 1 if ahead else 0, 0, -1):
                    rise = (rise + series[k]) * offset
                for j in range(count):
                    z = (queries[own] - tree.values[passing[j]]) / scale
                    rise += tree.weights[passing[j]] * mass_below(shape, z)
                out[own] = value + rise
            out[own] /= total
        row = end


@parallel
def sum_parts_below(
    task: int,
    tree: MomentTree,
    total: float,
    queries: np.ndarray,
    least: np.ndarray,
    out: np.ndarray,
) -> None:
    """F at any queries, each over only the samples from its `least` on."""
    scratch, series, passing = np.zeros(2 * TERMS), np.empty(TERMS), np.empty(1, np.int64)
    for row in range(task * QUERIES_PER_TASK, min((task + 1) * QUERIES_PER_TASK, len(queries))):
        out[row] = _walk(tree, queries[row], least[row], 0.0, scratch, series, passing)[0] / total


@parallel
def scan_intervals(
    task: int,
    tree: MomentTree,
    total: float,
    intervals: np.ndarray,
    nearest: np.ndarray,
    out: np.ndarray,
) -> None:
    """The mass in one (low, high, width), sample by sample outwards from `nearest[task]`."""
    shape, scale, values, weights = tree.shape, tree.scale, tree.values, tree.weights
    low, high, width = intervals[task, 0], intervals[task, 1], intervals[task, 2] / scale
    mass = 0.0
    for step in range(-1, 2, 2):
        leaf = nearest[task] // SAMPLES_PER_LEAF - (step < 0)
        while 0 <= leaf < len(values) // SAMPLES_PER_LEAF:
            part, a, b = 0.0, 0.0, 0.0
            for i in range(leaf * SAMPLES_PER_LEAF, (leaf + 1) * SAMPLES_PER_LEAF):
                a, b = (low - values[i]) / scale, (high - values[i]) / scale
                part += weights[i] * mass_between(shape, a, b, width)
            mass += part
            leaf += step
            if total * mass_below(shape, b if step > 0 else -a) <= _NEGLIGIBLE * mass:
                break
    out[task] = mass / total
