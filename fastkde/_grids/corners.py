"""The upright hypercube in two and three dimensions, in linear time whatever its size.

Each sample's window covers a block of grid points. Its weight is added at the block's corners, with
alternating signs, and running sums along every axis then turn those differences into totals.
"""

import math

import numpy as np

from fastkde._grids.task import NO_ERRORS, BoundedSums, GridTask, accumulate
from fastkde._runtime.bins import at
from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel

_EPSILON = 2.0**-53


def sum_by_corners(task: GridTask) -> BoundedSums:
    """The weight of the windows that cover each grid point."""
    axes, points = task.axes, task.model.points
    (n, d), halves = points.shape, (task.model.bandwidth.scales / 2).tolist()
    fenced = tuple(np.concatenate([[-np.inf], axis, [np.inf]]) for axis in axes)
    per_units = [(len(axis) - 1) / max(axis.item(-1) - axis.item(0), 1e-100) for axis in axes]
    gaps = np.array([(math.nextafter(-half, 0), half) for half in halves])
    shape = [len(axis) + 1 for axis in axes]
    arguments = (points, task.weights, fenced, np.array(per_units), gaps)
    sums = accumulate(_add_corners, n, 2**d * 4, math.prod(shape), *arguments).reshape(shape)
    for axis in range(d):
        np.cumsum(sums, axis, out=sums)
    # Counts are exact. With weights, no corner passes through more additions than this.
    rounding = (n + sum(shape) + 64) * 2**d * _EPSILON * task.total if len(task.weights) else 0.0
    return BoundedSums(sums[(slice(-1),) * d].ravel(), NO_ERRORS, 0.0, rounding)


@inline
def _first_reaching(axis: np.ndarray, per_unit: float, x: float, gap: float) -> int:
    """The first point q with q − x ≥ gap, as rounded. `axis` is fenced by infinities.

    Even spacing gives a guess, and bisection mends a wrong one.
    """
    position = (x + gap - axis[1]) * per_unit + 2
    guess = int(min(position, len(axis) - 1.0)) if position > 1 else 1
    if (axis[at(guess)] - x >= gap) & (axis[at(guess - 1)] - x < gap):
        return guess - 1
    low, high = 0, len(axis) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (low, middle) if axis[at(middle)] - x >= gap else (middle, high)
    return low


@parallel
def _add_corners(
    task: int,
    bounds: np.ndarray,
    differences: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    axes: tuple[np.ndarray, ...],
    per_units: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Add a task's samples to `differences[task]`, a flat grid with a spare place on each axis.

    `points` is (n, d), with d = 2 or 3. A window holds the grid points q with `gaps[j, 0] ≤ q − x <
    gaps[j, 1]` on every axis j.
    """
    own, d = differences[task], len(axes)
    for row in range(bounds[task], bounds[task + 1]):
        # The ends of the block on the last three axes, as flat offsets.
        a0 = a1 = b0 = b1 = c0 = c1 = 0
        for j in range(d):
            axis, x = axes[j], points[at(row), j]
            pitch = len(axis) - 1
            a0, a1, b0, b1 = b0 * pitch, b1 * pitch, c0 * pitch, c1 * pitch
            c0 = _first_reaching(axis, per_units[j], x, gaps[j, 0])
            c1 = _first_reaching(axis, per_units[j], x, gaps[j, 1])
        if (b0 == b1) | (c0 == c1) | ((a0 == a1) & (d == 3)):
            continue
        weight = weights[at(row)] if len(weights) else 1.0
        for _ in range(d - 1):
            own[at(a0 + b0 + c0)] += weight
            own[at(a0 + b0 + c1)] -= weight
            own[at(a0 + b1 + c0)] -= weight
            own[at(a0 + b1 + c1)] += weight
            a0, weight = a1, -weight
