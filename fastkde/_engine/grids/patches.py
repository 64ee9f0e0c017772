"""Compact kernels in two and three dimensions: every pair in reach, in single precision."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from fastkde._core.kernels import COSINE, EPANECHNIKOV, LINEAR, TOPHAT
from fastkde._core.parallel import thread_count
from fastkde._core.patches import (
    FADING,
    LEAST_WEIGHT,
    PATCH,
    ROOTED,
    RUN,
    SQUARED,
    WIDEST,
    Sorted,
    Stencil,
    Tiling,
    count_cells,
    sort_by_cell,
    sum_patches,
)
from fastkde._engine.grids.task import Estimate, GridTask
from fastkde._engine.kernels import RadialKernel
from fastkde._engine.slices import run, task_count

_PATCH_SHAPES = {2: (4, 4), 3: (2, 2, 4)}
_SINGLE_ROUNDING = 2.0**-24
_MOST_CELLS = 1 << 23
_MOST_STENCIL_CELLS = 1 << 15
_SAMPLES_PER_SORT_TASK = (1 << 15, 1 << 22)  # least and most
_VISITS_PER_TASK = 1 << 17  # of a patch by a sample, on average
_CHECK_POINTS = np.linspace(-1, 1, 1025)


class Shape(NamedTuple):
    """A kernel that is 0 from `radius` bandwidths on. See `sum_patches`."""

    measure: int
    radius: float
    coefficients: tuple[np.float32, ...] | None = None
    # At each of `_CHECK_POINTS`: the value, its error with that of rounding, and the slope in z.
    checks: tuple[np.ndarray, ...] = ()

    def error_beyond(self, share: float, blur: float) -> float:
        """The most by which a value's error exceeds that `share` of it, if z is off by `blur`."""
        values, errors, slopes = self.checks
        return max(0.0, 1.01 * float((errors + blur * slopes - share * values).max()))


def polynomial_shape(
    measure: int, radius: float, kernel: Callable[[Any], Any], degree: int
) -> Shape:
    """Interpolate a smooth function of z, and measure the error on a much finer set of points."""
    power = 4 if measure == FADING else 1
    series = chebyshev.chebinterpolate(lambda z: kernel(z) ** (1 / power), degree)
    coefficients = chebyshev.cheb2poly(series).astype(np.float32)
    # Horner's rule, and the running bound on its rounding.
    roots, rounding = np.zeros((2, len(_CHECK_POINTS)))
    for coefficient in coefficients[::-1].tolist():
        product = roots * _CHECK_POINTS
        roots = product + coefficient
        rounding = rounding * np.abs(_CHECK_POINTS) + np.abs(product) + np.abs(roots)
    values = roots**power
    errors = np.abs(values - kernel(_CHECK_POINTS))
    errors += (np.abs(roots) + _SINGLE_ROUNDING * rounding) ** power - np.abs(values)
    errors[-1] += abs(kernel(_CHECK_POINTS[-1:])[0])  # beyond the edge, the value should be 0
    slopes = np.abs(np.gradient(values, _CHECK_POINTS))
    return Shape(measure, radius, tuple(coefficients[::-1]), (values, errors, slopes))


@functools.cache
def _radial_shape(code: int) -> Shape:
    if code == TOPHAT:
        return Shape(SQUARED, 1.0)
    if code == COSINE:
        return polynomial_shape(SQUARED, 1.0, lambda z: np.cos(np.pi / 2 * np.sqrt((z + 1) / 2)), 4)
    return polynomial_shape(
        {EPANECHNIKOV: SQUARED, LINEAR: ROOTED}[code], 1.0, lambda z: (1 - z) / 2, 1
    )


def sum_compact(task: GridTask) -> Estimate | None:
    kernel = task.model.kernel
    if isinstance(kernel, RadialKernel):
        return sum_shape(task, _radial_shape(kernel.shape))
    return sum_shape(task, Shape(WIDEST, 0.5))


def sum_shape(task: GridTask, shape: Shape) -> Estimate | None:
    axes, d = task.axes, len(task.axes)
    lengths, patch = np.array([len(axis) for axis in axes]), np.array(_PATCH_SHAPES[d])
    steps = grid_steps(task)
    if steps is None:
        return None
    edge = math.sqrt(2) if shape.measure == SQUARED else 2.0  # the length of u where z is 1
    root = task.model.bandwidth.root(symmetric=shape.measure == WIDEST) * (shape.radius / edge)
    to_steps = root / steps[:, None]
    matrix = np.linalg.inv(to_steps) * patch

    # How far rounding, of the samples and of the grid's own points, can move u; and then z.
    stray = [
        np.abs(axis - axis[0] - step * np.arange(len(axis))).max() / step
        for axis, step in zip(axes, steps, strict=True)
    ]
    slips = (stray + 1e-15 * lengths) / patch + 2 * _SINGLE_ROUNDING
    slip = np.linalg.norm(np.abs(matrix) @ slips) + 2 * _SINGLE_ROUNDING * edge
    blur = slip * (2 * edge + slip if shape.measure == SQUARED else 1) + 3 * d * _SINGLE_ROUNDING
    reaches = (edge + slip) * np.linalg.norm(to_steps, 1 if shape.measure == WIDEST else 2, axis=1)
    pads = np.ceil((reaches - 0.5) / patch)
    n_patches = -(-lengths // patch)
    if not (
        blur < task.tol / 4
        and np.prod(2 * pads + 1) <= _MOST_STENCIL_CELLS
        and np.prod(2 * pads + n_patches) <= _MOST_CELLS
    ):
        return None

    pads = pads.astype(np.int64)
    cells = tuple((n_patches + 2 * pads).tolist())
    origin = np.array([axis[0] for axis in axes])
    tiling = Tiling(cells, origin, 1 / (steps * patch), pads + 0.5 / patch, matrix)
    stencil = _stencil(tiling, pads, shape, edge, slip)
    samples = _sorted(task, tiling)
    own_cells = np.arange(math.prod(cells)).reshape(cells)
    own_cells = own_cells[tuple(map(slice, pads, pads + n_patches))].flatten()
    share = (RUN + 8) * _SINGLE_ROUNDING
    if shape.coefficients is not None:
        share, blur = share + task.tol / 4, shape.error_beyond(task.tol / 4, blur)
    sums, errors = np.empty((2, len(own_cells), PATCH))
    visits = len(stencil.deltas) * (4 + len(task.model.points) // len(own_cells))
    per_task = 1 + _VISITS_PER_TASK // visits
    arguments = (own_cells, shape.measure, shape.coefficients, float(blur), per_task, sums, errors)
    run(sum_patches, task_count(len(own_cells), per_task), tiling, samples, stencil, *arguments)

    def as_grid(tiles: np.ndarray) -> np.ndarray:
        interleaved = [axis + d * inner for axis in range(d) for inner in range(2)]
        grid = tiles.reshape(*n_patches, *patch).transpose(interleaved).reshape(n_patches * patch)
        return grid[tuple(map(slice, lengths))]

    errors += np.abs(sums) * share
    if len(task.weights):
        errors += LEAST_WEIGHT * len(task.weights)
    return Estimate(as_grid(sums), as_grid(errors))


def grid_steps(task: GridTask) -> np.ndarray | None:
    """The spacing on each axis, unless an axis has none."""
    steps = np.array([(axis[-1] - axis[0]) / max(len(axis) - 1, 1) for axis in task.axes])
    return steps if (steps > 1e-6 * task.model.bandwidth.scales).all() else None


def _stencil(tiling: Tiling, pads: np.ndarray, shape: Shape, edge: float, slip: float) -> Stencil:
    d, matrix = len(pads), tiling.matrix
    patch = np.array(_PATCH_SHAPES[d])
    offsets = np.indices(2 * pads + 1).reshape(d, -1).T - pads
    centres = -offsets @ matrix.T
    sides = matrix * (1 - 0.5 / patch)  # a pair's u is its centres' plus at most each column
    signs = np.array(list(itertools.product((-1, 1), repeat=d)))
    norm = np.inf if shape.measure == WIDEST else 2
    farthest = np.linalg.norm(centres[:, None] + signs @ sides.T, norm, axis=2).max(axis=1)
    if shape.measure == WIDEST:
        nearest = (np.abs(centres) - np.abs(sides).sum(axis=1)).max(axis=1)
    else:
        distances = np.linalg.norm(centres, axis=1)
        nearest = distances - np.abs(centres @ sides).sum(axis=1) / np.maximum(distances, 1e-100)
    kept = nearest < edge + slip
    lanes = (np.indices(_PATCH_SHAPES[d]).reshape(d, -1).T + 0.5) / patch - 0.5
    strides = [math.prod(tiling.shape[axis + 1 :]) for axis in range(d)]
    points = np.ascontiguousarray(centres[kept, :, None] + matrix @ lanes.T, np.float32)
    whole = (farthest[kept] < edge - slip) & (shape.coefficients is None)
    return Stencil(offsets[kept] @ strides, points, whole)


def _sorted(task: GridTask, tiling: Tiling) -> Sorted:
    """A counting sort, in which each task has its own run of places in every cell."""
    points, weights, (least, most) = task.model.points, task.weights, _SAMPLES_PER_SORT_TASK
    (n, d), n_cells = points.shape, math.prod(tiling.shape) + 1
    n_tasks = max(min(thread_count(), n // max(least, n_cells)), task_count(n, most))
    homes = np.empty(n, np.uint32)
    counts = np.zeros((n_tasks, n_cells), np.int64)
    masses = np.zeros((n_tasks, n_cells if len(weights) else 0))
    run(count_cells, n_tasks, tiling, points, weights, homes, counts, masses)
    sizes = counts.sum(axis=0)
    cursors = np.empty_like(counts)
    cursors[0] = starts = np.cumsum(sizes) - sizes
    for later in range(1, n_tasks):
        cursors[later] = cursors[later - 1] + counts[later - 1]
    records = np.empty((starts[-1], d + 1), np.float32)
    run(sort_by_cell, n_tasks, tiling, points, weights, homes, cursors, records)
    return Sorted(records, starts, masses.sum(axis=0) if len(weights) else sizes.astype(float))
