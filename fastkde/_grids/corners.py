"""The upright hypercube in two and three dimensions, in linear time whatever its size."""

import math

import numpy as np

from fastkde._grids.corner_loops import add_corners
from fastkde._grids.task import NO_ERRORS, BoundedSums, GridTask, accumulate

_EPSILON = 2.0**-53


def sum_by_corners(task: GridTask) -> BoundedSums:
    axes, points = task.axes, task.model.points
    (n, d), halves = points.shape, (task.model.bandwidth.scales / 2).tolist()
    fenced = tuple(np.concatenate([[-np.inf], axis, [np.inf]]) for axis in axes)
    per_units = [(len(axis) - 1) / max(axis.item(-1) - axis.item(0), 1e-100) for axis in axes]
    gaps = np.array([(math.nextafter(-half, 0), half) for half in halves])
    shape = [len(axis) + 1 for axis in axes]
    arguments = (points, task.weights, fenced, np.array(per_units), gaps)
    sums = accumulate(add_corners, n, 2**d * 4, math.prod(shape), *arguments).reshape(shape)
    for axis in range(d):
        np.cumsum(sums, axis, out=sums)
    # Counts are exact. With weights, no corner passes through more additions than this.
    rounding = (n + sum(shape) + 64) * 2**d * _EPSILON * task.total if len(task.weights) else 0.0
    return BoundedSums(sums[(slice(-1),) * d].ravel(), NO_ERRORS, 0.0, rounding)
