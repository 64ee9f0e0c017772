"""Every built-in kernel in one dimension, from cubic moments of the samples in short cells.

A kernel's jumps and kinks cut the cells into pieces. So by Taylor's theorem, samples of weight W in
a cell of length δ move a sum by at most W (δ/2)⁴ max|k⁗| / 24.
"""

import math

import numpy as np

from fastkde._grids.piece_loops import (
    LANES,
    MOMENTS,
    NARROW,
    Cells,
    add_moments,
    add_samples,
    cut_line,
    join_pieces,
    sum_cells,
)
from fastkde._grids.task import NO_ERRORS, BoundedSums, GridTask, accumulate
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._runtime.slices import run, task_count

_TAIL = 1e-8  # an unbounded kernel where it is cut off, as a share of the tolerance
_LONGEST_CELL = 0.5  # bandwidths
_SPARE_ROUGHNESS = 8  # the error bound over the peak, beyond what the fourth derivative gives
_SLOTS_PER_POINT = 2
_CACHED_CELLS, _MOST_CELLS = 1 << 15, 1 << 22
# Rough nanoseconds: for a cell, a grid point, a vector of a cell's terms, and one of a sample's.
_CELL_COST, _POINT_COST, _CELL_TERMS_COST, _SAMPLE_TERMS_COST = 6, 20, 8, 7
_CACHE_MISS_COST = 2
_VECTORS_PER_TASK = 1 << 14


def sum_by_pieces(task: GridTask) -> BoundedSums:
    """The sums on a grid of one axis, by cells' moments or by samples, whichever is cheaper."""
    (axis,), samples = task.axes, task.model.points.ravel()
    kernel, radius = task.model.kernel.on_a_line()
    radius, m, n = radius * task.model.bandwidth.scales.item(), len(axis), len(samples)
    shape, compact = kernel.shape, kernel.compact
    tail = 0.0 if compact else _TAIL * task.tol
    reach, length = 1.0 if compact else kernel.reach(-math.log(tail)), _LONGEST_CELL
    if roughness := kernel.cubic_remainder(0.0, reach):
        roughness *= 6 * _SPARE_ROUGHNESS if kernel is GAUSSIAN else _SPARE_ROUGHNESS
        length = min(length, 2 * (24 * task.tol / roughness) ** 0.25)
    # The cells at the two ends take all that is out of reach, so they are kept clear of it.
    origin, per_unit, first = axis.item(0), 1 / (length * radius), reach / length + 1.5
    last = float(math.ceil((axis.item(-1) - origin) * per_unit + 2 * first))
    cells = Cells(origin, per_unit, first, last, _SLOTS_PER_POINT * m / last)
    gaps = math.nextafter(-reach * radius, 0), reach * radius

    # With few samples, or on a grid that is coarse for the kernel, most cells would be wasted.
    in_reach = max(m * 2 * first / last, int(axis.searchsorted(origin + 2 * gaps[1])) - 1)
    per_sample = min(in_reach, 1 + in_reach / NARROW)
    per_vector = int(min(2 * first + LANES * last / m, last))
    by_cells = _CELL_COST * last + m * (_POINT_COST + _CELL_TERMS_COST * per_vector / LANES)
    by_cells += _CACHE_MISS_COST * n if last > _CACHED_CELLS else 0
    if last > _MOST_CELLS or _SAMPLE_TERMS_COST * n * per_sample < by_cells:
        knots, breaks, _, earlier = cut_line(axis, *gaps, (False, False, True), cells)
        arguments = (samples, task.weights, cells, breaks, earlier, shape, radius, knots)
        sums = accumulate(add_samples, n, 2 + int(8 * per_sample), knots.shape[1], *arguments)
        rounding = 1e-13 if compact and not shape.flat else 0.0
        return BoundedSums(sums[:m], NO_ERRORS, 1e-13, (tail + rounding) * task.total)

    cuts = (compact, shape.kinked, compact)
    knots, breaks, owners, earlier = cut_line(axis, *gaps, cuts, cells)
    size = MOMENTS * (int(last) + len(breaks))
    moments = accumulate(add_moments, n, 2, size, samples, task.weights, cells, breaks, earlier)
    parts = join_pieces(moments, cells, length, breaks, owners, knots.size)
    # Places are rounded on the scale of the whole line, and moments on that of one cell.
    error = kernel.cubic_remainder(length, reach) * (length / 2) ** 4 / 24
    error += 1e-13 + 5e-16 * (n + size + 8 * last * length)
    sums, errors = np.empty(knots.shape[1] - LANES), np.empty(knots.shape[1] - LANES)
    per_task = LANES * task_count(_VECTORS_PER_TASK, per_vector)
    sources = (shape, cells, length, knots, moments, parts)
    run(sum_cells, task_count(m, per_task), *sources, error, per_task, sums, errors)
    return BoundedSums(sums[:m], errors[:m], 0.0, tail * task.total)
