"""The two loops of a Gaussian model: sums of products, and quadratic forms.

Both read a matrix where it lies, in float32 or float64 and by rows or by columns. A block of rows
is laid out axis by axis in a scratch array, so that the lanes of a vector hold different rows.
"""

import numpy as np
from numba import uint64

from fastkde._moments.algebra import Arrays, finish_moments
from fastkde._runtime.jit import compiled, helper
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    REGISTER_LANES,
    fma,
    load,
    max_lanes,
    maximum,
    splat,
    sqrt,
    store,
    sum_lanes,
    to_cache_line,
)

# Each tile keeps eight accumulators, which fit in registers only at the hardware's own width.
_LANES = REGISTER_LANES
WIDE = 2 * _LANES
TILE = 4  # axes are padded with zeros to a multiple of this
BLOCK = 256  # rows
_CACHED_AXES = 128  # a block of this many stays in the cache, so independent axes go in such strips
PITCH = BLOCK + 8  # not a power of two, which would map every axis to the same cache sets
SUM, SQUARES, LARGEST, PRODUCTS = range(4)  # the rows of a task's `sums`
_CENTRE_SAMPLE = 15  # rows
DONE, OFF_CENTRE, OUT_OF_RANGE = range(3)


# (values, n, d, row_step, column_step): entry (i, j) is values[i·row_step + j·column_step].
# Numba takes several times longer to find the type of a named tuple.
Matrix = tuple[np.ndarray, int, int, int, int]


@helper
def lay_out(
    matrix: Matrix,
    rows: tuple[int, int],
    axes: tuple[int, int],
    unit: np.ndarray,
    shift: np.ndarray,
    block: np.ndarray,
) -> None:
    """Put x·unit − shift for two ranges in `block`, with rows of zeros up to a whole vector."""
    values, _, _, row_step, column_step = matrix
    step, count = uint64(row_step), rows[1] - rows[0]
    padded = (count + WIDE - 1) // WIDE * WIDE
    for axis in range(axes[0], axes[1]):
        source = uint64(rows[0] * row_step + axis * column_step)
        target, factor, offset = uint64((axis - axes[0]) * PITCH), unit[axis], shift[axis]
        if padded > count:
            store(block, np.int64(target) + padded - WIDE, splat(0.0, WIDE))
        for i in range(uint64(count)):
            block[target + i] = values[source + i * step] * factor - offset


@helper
def add_products(block: np.ndarray, count: int, sums: np.ndarray) -> None:
    """Add the lower triangle of block·blockᵀ, in tiles of 4 × 2 axes."""
    for j in range(0, len(sums) - PRODUCTS, TILE):
        for k in range(0, j + TILE, 2):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0, _LANES)
            for i in range(0, count, _LANES):
                a, b = (
                    load(block, k * PITCH + i, _LANES),
                    load(block, (k + 1) * PITCH + i, _LANES),
                )
                x = load(block, j * PITCH + i, _LANES)
                a0, b0 = fma(x, a, a0), fma(x, b, b0)
                x = load(block, (j + 1) * PITCH + i, _LANES)
                a1, b1 = fma(x, a, a1), fma(x, b, b1)
                x = load(block, (j + 2) * PITCH + i, _LANES)
                a2, b2 = fma(x, a, a2), fma(x, b, b2)
                x = load(block, (j + 3) * PITCH + i, _LANES)
                a3, b3 = fma(x, a, a3), fma(x, b, b3)
            row = PRODUCTS + j
            for a, b in ((a0, b0), (a1, b1), (a2, b2), (a3, b3)):
                sums[uint64(row), uint64(k)] += sum_lanes(a)
                sums[uint64(row), uint64(k + 1)] += sum_lanes(b)
                row += 1


@compiled
def _sum_rows(
    matrix: Matrix,
    rows: tuple[int, int],
    unit: np.ndarray,
    shift: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """With y = x·unit − shift, add up Σ w y, Σ w y², max √w |y| and, if there is room, Σ w y yᵀ.

    Empty `weights` mean 1.
    """
    d = len(shift)
    width = sums.shape[1] if len(sums) > PRODUCTS else min(d, _CACHED_AXES)
    roots = width * PITCH  # √w follows the axes in the block
    memory = np.zeros(roots + PITCH + 8)
    block = memory[to_cache_line(memory) :]
    for start in range(rows[0], rows[1], BLOCK):
        count = min(BLOCK, rows[1] - start)
        if len(weights):
            for row in range(uint64(count)):
                block[uint64(roots) + row] = weights[uint64(start) + row]
            for i in range(0, count, WIDE):
                store(block, roots + i, sqrt(load(block, roots + i, WIDE)))
        for first in range(0, d, width):
            last = min(d, first + width)
            lay_out(matrix, (start, start + count), (first, last), unit, shift, block)
            for axis in range(first, last):
                own = (axis - first) * PITCH
                total = squares = largest = splat(0.0, WIDE)
                for i in range(0, count, WIDE):
                    y = load(block, own + i, WIDE)
                    if len(weights):
                        root = load(block, roots + i, WIDE)
                        y *= root
                        store(block, own + i, y)
                        total = fma(y, root, total)
                    else:
                        total += y
                    squares, largest = fma(y, y, squares), maximum(abs(y), largest)
                sums[SUM, axis] += sum_lanes(total)
                sums[SQUARES, axis] += sum_lanes(squares)
                sums[LARGEST, axis] = max(sums[LARGEST, axis], max_lanes(largest))
        add_products(block, count, sums)


@parallel
def sum_products(
    task: int,
    rows_per_task: int,
    matrix: Matrix,
    unit: np.ndarray,
    shift: np.ndarray,
    weights: np.ndarray,
    all_sums: np.ndarray,
) -> None:
    """Apply `_sum_rows` to one task's rows, adding to `all_sums[task]`."""
    rows = task * rows_per_task, min(matrix[1], (task + 1) * rows_per_task)
    _sum_rows(matrix, rows, unit, shift, weights, all_sums[task])


@compiled
def guess_centre(matrix: Matrix, shift: np.ndarray) -> None:
    """The mean of a few rows, taken about the first, so that a constant column sums to just 0."""
    values, n, d, row_step, column_step = matrix
    count = min(n, _CENTRE_SAMPLE)
    step = n // count * row_step
    for axis in range(d):
        first, total = np.float64(values[uint64(axis * column_step)]), 0.0
        for i in range(1, count):
            total += values[uint64(axis * column_step + i * step)] - first
        shift[axis] = first + total / count


@compiled
def from_sums(sums: np.ndarray, weight: float, unit: np.ndarray, moments: Arrays) -> int:
    """Fill `moments`, whose mean holds the shift, from their sums, unless that would lose digits.

    Returns `DONE`, `OUT_OF_RANGE` if the squares left the range of floats, or `OFF_CENTRE` if the
    shift was too far from the mean. It has then been moved there, for another attempt.
    """
    shift, offset, variances, covariance = moments
    status = DONE
    for j in range(len(shift)):
        offset[j], squares = sums[SUM, j] / weight, sums[SQUARES, j] / weight
        constant = squares == 0 and sums[LARGEST, j] == 0
        if not (constant or (squares < 1e280 and squares * min(weight, 1.0) > 1e-280)):
            return OUT_OF_RANGE
        if offset[j] * offset[j] > 0.9 * squares:  # more than one digit would cancel
            status = OFF_CENTRE
        variances[j] = squares - offset[j] * offset[j]
    if status == OFF_CENTRE:
        for j in range(len(shift)):
            shift[j] += offset[j]
        return status
    for j in range(len(covariance)):
        for k in range(j):
            covariance[j, k] = sums[PRODUCTS + j, k] / weight - offset[j] * offset[k]
    finish_moments(moments, unit)
    return status


# (unit, shift, A, b) for |A (x·unit − shift) + b|². A is lower triangular and padded to whole
# tiles, or else a single row that stands for a diagonal matrix.
QuadraticForm = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@helper
def add_diagonal_form(
    form: QuadraticForm, block: np.ndarray, count: int, axes: tuple[int, int], totals: np.ndarray
) -> None:
    _, _, A, b = form
    for i in range(0, count, WIDE):
        total = load(totals, i, WIDE)
        for axis in range(axes[0], axes[1]):
            y = load(block, (axis - axes[0]) * PITCH + i, WIDE)
            z = fma(y, A[0, uint64(axis)], b[uint64(axis)])
            total = fma(z, z, total)
        store(totals, i, total)


@helper
def add_triangular_form(
    form: QuadraticForm, block: np.ndarray, count: int, totals: np.ndarray
) -> None:
    _, _, A, b = form
    for j in range(0, len(A), TILE):
        for i in range(0, count, WIDE):
            z0, z1 = splat(b[j], WIDE), splat(b[j + 1], WIDE)
            z2, z3 = splat(b[j + 2], WIDE), splat(b[j + 3], WIDE)
            for k in range(uint64(j + TILE)):
                y = load(block, np.int64(k) * PITCH + i, WIDE)
                z0, z1 = fma(y, A[j, k], z0), fma(y, A[j + 1, k], z1)
                z2, z3 = fma(y, A[j + 2, k], z2), fma(y, A[j + 3, k], z3)
            total = fma(z0, z0, z1 * z1) + fma(z2, z2, z3 * z3)
            store(totals, i, load(totals, i, WIDE) + total)


@parallel
def quadratic_forms(
    task: int,
    rows_per_task: int,
    matrix: Matrix,
    form: QuadraticForm,
    slope: float,
    intercept: float,
    out: np.ndarray,
) -> None:
    """Set `out` to slope·form(x) + intercept for each row x."""
    (_, n, d, _, _), (unit, shift, A, _) = matrix, form
    diagonal = len(A) == 1
    width = min(d, _CACHED_AXES) if diagonal else len(A)
    memory = np.zeros((width + 1) * PITCH + 8)
    block = memory[to_cache_line(memory) :]
    totals = block[width * PITCH :]
    stop = min(n, (task + 1) * rows_per_task)
    # The block is read once for each tile of A, so a wide one is cut short to stay in the cache.
    rows_per_block = BLOCK if width <= _CACHED_AXES else BLOCK // 4
    for start in range(task * rows_per_task, stop, rows_per_block):
        count = min(rows_per_block, stop - start)
        for i in range(0, count, WIDE):
            store(totals, i, splat(0.0, WIDE))
        for first in range(0, d, width):
            axes = first, min(d, first + width)
            lay_out(matrix, (start, start + count), axes, unit, shift, block)
            if diagonal:
                add_diagonal_form(form, block, count, axes, totals)
            else:
                add_triangular_form(form, block, count, totals)
        for row in range(uint64(count)):
            out[uint64(start) + row] = totals[row] * slope + intercept
