"""Direct sums of an upright Gaussian on a domain, without visiting its images one by one.

Σ over the images y of Πⱼ k(yⱼ − xⱼ) is Πⱼ Σ k(yⱼ − xⱼ), so a pair costs the sum of the axes' image
counts and not their product. Each term is kept as factor · 2^power, so no tail underflows.
"""

import math

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._geometry.image_loops import Edges, cells_meeting, image_in
from fastkde._inputs.scan import largest_magnitude
from fastkde._runtime.elementary import LOG2_E, exp2, log2_below
from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    Vector,
    floor,
    fma,
    lane_numbers,
    load,
    max_lanes,
    maximum,
    splat,
    sum_lanes,
    where,
)
from fastkde._runtime.slices import run, task_count
from fastkde._sums.kernel_sum import KernelSum
from fastkde._tree.build import tree_in_order
from fastkde._tree.tree import LEAF

_VALUES_PER_TASK = 1 << 18
_DEEPEST = 1e300
_NOTHING = np.empty(0)
NO_POWER = -1e307
_LOWEST_POWER = -1e301  # of one axis, so that their sum stays above `NO_POWER`
_SPARE = 9.0  # bandwidths past a sample's nearest image, where the rest hold under 1e-17 of it
_FARTHEST_CELL = 31  # a Gaussian wide enough to reach beyond is flat, and has no images
_AXES_PER_RESCALING = 64


class FoldedProducts:
    """The density of a `free` sum, added up over all the images of each query."""

    def __init__(self, free: KernelSum, domain: Domain) -> None:
        n, weights = len(free.points), free.weights.centred
        tree = tree_in_order(free.points, np.arange(n))
        self._powers = np.full(len(tree.leaves) * LEAF, NO_POWER)
        self._powers[:n] = 0.0 if weights is None else np.log2(weights)
        self._axes = np.array([*domain, tree.low[1], tree.high[1], free.bandwidth.scales])
        self._leaves, self._free = tree.leaves, free

    def log_density(
        self,
        queries: np.ndarray,
        reaches: np.ndarray | None = None,
        log_kept: np.ndarray | None = None,
    ) -> np.ndarray | None:
        """None if some query is so far out that its terms leave the loop's range.

        With `reaches`, images beyond so many bandwidths are left out.
        With `log_kept` the queries are the samples, and that is each one's share in its own sum.
        """
        log_total, kept = self._free.weights.log_centred_total, _NOTHING
        if log_kept is not None:
            kept = np.maximum((log_kept + log_total) * LOG2_E, NO_POWER)
        reaches = np.full(len(queries), math.inf) if reaches is None else reaches
        logs, step = np.empty(len(queries)), task_count(_VALUES_PER_TASK, self._leaves.size)
        arguments = (self._axes, self._leaves, self._powers, queries, reaches, kept, step, logs)
        run(sum_folded, task_count(len(queries), step), *arguments)
        logs -= log_total + self._free.log_volume
        return logs if largest_magnitude(logs[None]) < _DEEPEST else None


@inline
def _power(x: Vector, image: float, inverse_scale: float) -> Vector:
    gap = (x - image) * inverse_scale
    return maximum(gap * gap * (-0.5 * LOG2_E), _LOWEST_POWER)


@parallel
def sum_folded(
    task: int,
    axes: np.ndarray,
    blocks: np.ndarray,
    powers: np.ndarray,
    queries: np.ndarray,
    reaches: np.ndarray,
    kept: np.ndarray,
    per_task: int,
    logs: np.ndarray,
) -> None:
    """log Σ 2^power · k over samples in `blocks` of shape (d, LEAF).

    `axes` has the rows low, high and period, the samples' least and greatest, and the bandwidth.
    If `kept` is not empty the queries are the samples, and it replaces each one's own power.
    """
    d = axes.shape[1]
    images, counts = np.empty((d, 2 * _FARTHEST_CELL + 2)), np.empty(d, np.int64)
    inverse_scales = np.empty(d)
    for row in range(task * per_task, min((task + 1) * per_task, len(queries))):
        for j in range(d):
            q, scale = queries[row, j], axes[5, j]
            edges = Edges(axes[0, j], axes[1, j], axes[2, j])
            nearest = min(edges.high - edges.low, edges.period / 2)  # image, to any sample
            distance = min(reaches[row] * scale, nearest + _SPARE * scale)
            start, stop = axes[3, j] - distance, axes[4, j] + distance
            images[j, 0], counts[j], inverse_scales[j] = q, 1, 1 / scale
            cell, last = cells_meeting(edges, start, stop)
            cell, last = max(cell, -_FARTHEST_CELL), min(last, _FARTHEST_CELL)  # they may overflow
            while cell <= last:
                images[j, counts[j]] = image_in(edges, q, cell)
                counts[j] += cell != 0 and start <= images[j, counts[j]] <= stop
                cell += 1

        highest, total = splat(NO_POWER, LEAF), splat(0.0, LEAF)
        for block in range(len(blocks)):
            power, factor = load(powers, block * LEAF, LEAF), splat(1.0, LEAF)
            if len(kept) and block == row // LEAF:
                power = where(lane_numbers(LEAF) == row % LEAF, kept[row], power)
            for j in range(d):
                x = load(blocks, (block * d + j) * LEAF, LEAF)
                top = _power(x, images[j, 0], inverse_scales[j])
                if counts[j] > 1:
                    terms = splat(1.0, LEAF)
                    for k in range(1, counts[j]):
                        rise = _power(x, images[j, k], inverse_scales[j]) - top
                        ratio = exp2(-abs(rise))
                        terms = where(rise > 0.0, fma(terms, ratio, 1.0), terms + ratio)
                        top = maximum(top, _power(x, images[j, k], inverse_scales[j]))
                    factor *= terms
                power += top
                if j % _AXES_PER_RESCALING == _AXES_PER_RESCALING - 1:
                    excess = floor(log2_below(factor))
                    power, factor = power + excess, factor * exp2(-excess)
            ratio = exp2(-abs(power - highest))
            total = where(power > highest, fma(total, ratio, factor), fma(factor, ratio, total))
            highest = maximum(highest, power)
        peak = max_lanes(highest)
        logs[row] = math.log(sum_lanes(total * exp2(highest - peak))) + peak / LOG2_E
