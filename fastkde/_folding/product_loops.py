"""Direct sums of an upright Gaussian on a domain, which folds axis by axis.

Σ over the images y of Πⱼ k(yⱼ − xⱼ) is Πⱼ Σ k(yⱼ − xⱼ), so a pair costs the sum of the axes' image
counts and not their product. Each term is kept as factor · 2^power, so no tail underflows.
"""

import math

import numpy as np

from fastkde._geometry.image_loops import Edges, cells_meeting, image_in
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
from fastkde._tree.tree import LEAF

NO_POWER = -1e307
_LOWEST_POWER = -1e301  # of one axis, so that their sum stays above `NO_POWER`
_SPARE = 9.0  # bandwidths past a sample's nearest image, where the rest hold under 1e-17 of it
_FARTHEST_CELL = 31  # a Gaussian wide enough to reach beyond is flat, and has no images
_AXES_PER_RESCALING = 64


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
