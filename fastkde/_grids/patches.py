"""Short kernels in two and three dimensions: every pair in reach, in single precision."""

import itertools
import math

import numpy as np

from fastkde._grids.patch_loops import (
    LEAST_WEIGHT,
    PATCH,
    RUN,
    SQUARED,
    WIDEST,
    PatchLayout,
    SortedSamples,
    Stencil,
    count_cells,
    make_proxies,
    place_records,
    sum_patches,
)
from fastkde._grids.polynomials import FLOOR, SINGLE_ROUNDING, KernelPolynomial, radial_shape
from fastkde._grids.task import Axes, BoundedSums, GridTask, copy_count
from fastkde._kernels.base import RadialKernel
from fastkde._runtime.slices import run, task_count

_PATCH_SHAPES = {2: (4, 4), 3: (2, 2, 4)}
_RUN_ROUNDING = (RUN + 8) * SINGLE_ROUNDING
_CELLS_TO_REPAY_PROXIES = 16
_WIDEST_STRIDE, _FEWEST_CELLS_IN_REACH, _ENOUGH_IN_A_CELL = 4, 3.0, 8.0
_MOST_CELLS = 1 << 23
_MOST_STENCIL_CELLS = 1 << 15
_SAMPLES_PER_SORT_TASK = (1 << 15, 1 << 22)  # least and most
_VISITS_PER_TASK = 1 << 17  # of a patch by a sample, on average

# Proxies stand at the four Chebyshev points of a cell's every axis. Cubic interpolation through
# them errs by at most `_CUBIC_ERROR` max|f⁗|, and magnifies other errors at most `_LEBESGUE` times.
_NODES = 0.5 * np.cos(np.pi * np.arange(0.5, 4) / 4)
_LAGRANGE = np.linalg.inv(np.vander(_NODES))  # column j: the cubic that is 1 at node j alone
_CUBIC_ERROR = 2 / 4**4 / 24
_LEBESGUE = 1.85


def sum_by_patches(task: GridTask) -> BoundedSums | None:
    """The sums of a built-in kernel, or None if this route does not suit the grid."""
    kernel = task.model.kernel
    if not isinstance(kernel, RadialKernel):
        return sum_shape(task, KernelPolynomial(WIDEST, 0.5))
    estimate = sum_shape(task, radial_shape(kernel))
    if estimate is None or kernel.compact:
        return estimate
    return estimate._replace(amount=estimate.amount + FLOOR * task.total)


def sum_shape(task: GridTask, shape: KernelPolynomial) -> BoundedSums | None:
    """The sums of a kernel given as a polynomial, or None if this route does not suit the grid."""
    axes, d = task.axes, len(task.axes)
    lengths, steps = np.array([len(axis) for axis in axes]), grid_steps(task)
    if steps is None:
        return None
    root = task.model.bandwidth.root(symmetric=shape.measure == WIDEST)
    to_steps = root * (shape.radius / shape.edge) / steps[:, None]
    extents = np.linalg.norm(to_steps, 1 if shape.measure == WIDEST else 2, axis=1)
    stride = _stride(task, shape.edge * extents)
    patch = stride * np.array(_PATCH_SHAPES[d])  # the grid points that a cell spans
    matrix = np.linalg.inv(to_steps) * patch
    slip, blur = _rounding(task.axes, steps, patch, matrix, shape)
    reaches = (shape.edge + slip) * extents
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
    tiling = PatchLayout(cells, origin, 1 / (steps * patch), pads + 0.5 / patch, matrix)
    stencil = _stencil(tiling, pads, patch, shape, slip, blur, task.tol)
    proxies_pay = np.count_nonzero(stencil.smooth) > _CELLS_TO_REPAY_PROXIES
    samples = _sorted(task, tiling, shape.coefficients is not None and bool(proxies_pay))
    own_cells = np.arange(math.prod(cells)).reshape(cells)
    own_cells = own_cells[tuple(map(slice, pads, pads + n_patches, strict=True))].flatten()
    sums, errors = np.empty((2, stride**d, len(own_cells), PATCH))
    visits = len(stencil.deltas) * (4 + len(task.model.points) // len(own_cells))
    per_task = 1 + _VISITS_PER_TASK // visits
    options = (own_cells, shape.measure, shape.coefficients, blur, per_task)
    n_tasks = task_count(len(own_cells), per_task)
    first_phase = stride * np.indices(_PATCH_SHAPES[d]).reshape(d, -1).T
    for phase, shift in enumerate(itertools.product(range(stride), repeat=d)):
        lanes = (first_phase + shift + 0.5) / patch - 0.5
        points = np.ascontiguousarray(stencil.points + matrix @ lanes.T, np.float32)
        sources = (tiling, samples, stencil._replace(points=points))
        run(sum_patches, n_tasks, *(sources + options), sums[phase], errors[phase])

    def as_grid(tiles: np.ndarray) -> np.ndarray:
        tiles = tiles.reshape(*[stride] * d, *n_patches, *_PATCH_SHAPES[d])
        interleaved = [axis + d * level for axis in range(d) for level in (1, 2, 0)]
        return tiles.transpose(interleaved).reshape(n_patches * patch)[tuple(map(slice, lengths))]

    share = 0.0 if shape.coefficients is None else task.tol / 4
    amount = LEAST_WEIGHT * len(task.weights)
    return BoundedSums(
        as_grid(sums).ravel(), as_grid(errors).ravel(), share + _RUN_ROUNDING, amount
    )


def _stride(task: GridTask, reaches: np.ndarray) -> int:
    """The grid steps between a patch's points, where the kernel reaches so many on each axis.

    A wide kernel on few samples would visit cells that are nearly empty. Wider patches, which
    interleave, have larger cells.
    """
    d, stride = len(reaches), 1
    crowding = len(task.model.points) * PATCH / math.prod(map(len, task.axes))
    cells_in_reach = float((reaches / _PATCH_SHAPES[d]).min())
    while (
        stride < _WIDEST_STRIDE
        and cells_in_reach / (2 * stride) >= _FEWEST_CELLS_IN_REACH
        and crowding * stride**d < _ENOUGH_IN_A_CELL
    ):
        stride *= 2
    return stride


def grid_steps(task: GridTask) -> np.ndarray | None:
    """The spacing on each axis, unless an axis has none."""
    steps = np.array([(axis[-1] - axis[0]) / max(len(axis) - 1, 1) for axis in task.axes])
    return steps if (steps > 1e-6 * task.model.bandwidth.scales).all() else None


def _rounding(
    axes: Axes, steps: np.ndarray, patch: np.ndarray, matrix: np.ndarray, shape: KernelPolynomial
) -> tuple[float, float]:
    """How far rounding, of the samples and of the grid's own points, can move u; and z."""
    strays = [
        np.abs(axis - axis[0] - step * np.arange(len(axis))).max() / step + 1e-15 * len(axis)
        for axis, step in zip(axes, steps, strict=True)
    ]
    slips = np.divide(strays, patch) + 2 * SINGLE_ROUNDING
    slip = math.hypot(*np.abs(matrix) @ slips) + 2 * SINGLE_ROUNDING * shape.edge
    blur = slip * (2 * shape.edge + slip if shape.measure == SQUARED else 1)
    return slip, blur + 3 * len(axes) * SINGLE_ROUNDING


def _stencil(
    tiling: PatchLayout,
    pads: np.ndarray,
    patch: np.ndarray,
    shape: KernelPolynomial,
    slip: float,
    blur: float,
    tol: float,
) -> Stencil:
    """Its `points` are only the patch's centre, to which each lane's offset is yet to be added."""
    d, matrix, edge = len(pads), tiling.matrix, shape.edge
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
    strides = [math.prod(tiling.shape[axis + 1 :]) for axis in range(d)]
    points = centres[kept, :, None]
    smooth, errors = farthest[kept] < edge - slip, np.zeros((len(points), 2))
    if shape.coefficients is not None:
        (a, b), radii = shape.roughness, np.maximum(nearest[kept] / edge, 1e-30)
        sides_to_the_fourth = float((((matrix / edge) ** 2).sum(axis=0) ** 2).sum())
        per_derivative = _CUBIC_ERROR * sides_to_the_fourth * _LEBESGUE ** (d - 1)
        interpolation = (a + b / radii**3) * per_derivative
        smooth &= a * per_derivative < tol / 32  # all cells share this part; few have much of b's
        errors[:, 0] = shape.error_beyond(tol / 4, blur)
        if smooth.any():
            rounding = shape.error_beyond(0.0, blur) + (4**d / 3 + 8) * SINGLE_ROUNDING
            errors[smooth, 1] = interpolation[smooth] + _LEBESGUE**d * rounding
            smooth &= errors[:, 1] < tol / 4
    return Stencil(offsets[kept] @ strides, points, smooth, errors)


def _sorted(task: GridTask, tiling: PatchLayout, with_proxies: bool) -> SortedSamples:
    """A counting sort, in which each task has its own run of places in every cell."""
    points, weights, (least, most) = task.model.points, task.weights, _SAMPLES_PER_SORT_TASK
    (n, d), n_cells = points.shape, math.prod(tiling.shape) + 1
    n_tasks = max(copy_count(2 * n, 2 * n_cells), task_count(n, most))
    homes = np.empty(n, np.uint32)
    counts = np.zeros((n_tasks, n_cells), np.int64)
    masses = np.zeros((n_tasks, n_cells if len(weights) else 0))
    run(count_cells, n_tasks, tiling, points, weights, homes, counts, masses)
    sizes = counts.sum(axis=0)
    cursors = np.empty_like(counts)
    cursors[0] = starts = np.cumsum(sizes) - sizes
    for later in range(1, n_tasks):
        cursors[later] = cursors[later - 1] + counts[later - 1]
    crowded = np.flatnonzero(sizes[:-1] >= 2 * 4**d) if with_proxies else sizes[:0]
    records = np.empty((starts[-1] + 4**d * len(crowded), d + 1), np.float32)
    run(place_records, n_tasks, tiling, points, weights, homes, cursors, records)
    proxies = np.zeros(n_cells, np.int64)
    proxies[crowded] = starts[-1] + 4**d * np.arange(len(crowded))
    samples = SortedSamples(
        records, starts, masses.sum(axis=0) if len(weights) else sizes.astype(float), proxies
    )
    if len(crowded):
        corners = np.indices((4,) * d).reshape(d, -1)
        places, cubics = (
            tiling.matrix @ _NODES[corners],
            np.ascontiguousarray(_LAGRANGE[:, corners]),
        )
        per_task = 1 + least * len(crowded) // n
        arguments = (samples, crowded, np.linalg.inv(tiling.matrix), places, cubics, per_task)
        run(make_proxies, task_count(len(crowded), per_task), *arguments)
    return samples
