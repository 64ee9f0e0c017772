"""Sums of a compact kernel on an even grid, pair by pair in single precision.

The grid is covered by patches of `PATCH` points, one to a lane, and space by cells of the same
span. Samples are sorted by cell and measured from its centre, so that few digits suffice. The way
from a cell to the points of a patch depends only on their offset, and is tabulated in a stencil.

Where the kernel is smooth across a crowded cell, a few proxies act for all of its samples.
"""

from typing import NamedTuple

import numpy as np

from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    Vector,
    fma,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    where,
    widen,
)

PATCH = 16
RUN = 64  # terms added in single precision before the sum is widened
LEAST_WEIGHT = 1e-25  # smaller ones are raised to it, since subnormal products are slow

# How a pair's offset u becomes z, which is −1 at the kernel's centre and 1 at its edge and beyond:
SQUARED, WIDEST, ROOTED = range(3)  # |u|² − 1, max |uᵢ| − 1, |u| − 1
FADING = 3  # as ROOTED, and the kernel is the polynomial's fourth power: accurate in a long tail


class PatchLayout(NamedTuple):
    """How space is cut into cells, and the grid into patches."""

    shape: tuple[int, ...]  # cells on each axis
    origin: np.ndarray  # (d,): the first point of the grid
    per_unit: np.ndarray  # (d,): cells per unit of the data
    first: np.ndarray  # (d,): where that point is, in cells
    matrix: np.ndarray  # (d, d): from cells to u


class Stencil(NamedTuple):
    """The cells within reach of a patch, as offsets from its own."""

    deltas: np.ndarray  # (k,) int64: from a patch's own cell to each cell within reach
    points: np.ndarray  # (k, d, PATCH) float32: u from that cell's centre to the patch's points
    smooth: np.ndarray  # (k,) bool: the cell's proxies will do, or for a flat kernel its mass
    errors: np.ndarray  # (k, 2): for each unit of the cell's mass, without proxies and with them


class SortedSamples(NamedTuple):
    """The samples in the order of their cells, measured from each cell's centre."""

    records: np.ndarray  # (n, d + 1) float32: u from the cell's centre, and the weight
    starts: np.ndarray  # (n_cells + 1,) int64
    masses: np.ndarray  # (n_cells,)
    proxies: np.ndarray  # (n_cells,) int64: the first of a cell's 4^d proxy records, or 0


@inline
def _position(tiling: PatchLayout, points: np.ndarray, row: int, axis: int) -> float:
    offset = points[np.uint64(row), axis] - tiling.origin[axis]
    return offset * tiling.per_unit[axis] + tiling.first[axis]


@parallel
def count_cells(
    task: int,
    tiling: PatchLayout,
    points: np.ndarray,
    weights: np.ndarray,
    homes: np.ndarray,
    counts: np.ndarray,
    masses: np.ndarray,
) -> None:
    """Find the cell of each of a task's rows. The last cell takes those that are out of reach."""
    share = -(-len(points) // len(counts))
    for row in range(task * share, min((task + 1) * share, len(points))):
        cell, within = 0.0, True
        for axis in range(len(tiling.shape)):
            position = _position(tiling, points, row, axis)
            within &= (position >= 0) & (position < tiling.shape[axis])
            cell = cell * tiling.shape[axis] + np.floor(position)
        homes[np.uint64(row)] = home = np.uint32(cell if within else counts.shape[1] - 1)
        counts[task, home] += 1
        if len(weights):
            masses[task, home] += weights[row]


@parallel
def place_records(
    task: int,
    tiling: PatchLayout,
    points: np.ndarray,
    weights: np.ndarray,
    homes: np.ndarray,
    cursors: np.ndarray,
    records: np.ndarray,
) -> None:
    """Write each of a task's rows where its cell's cursor stands."""
    d = len(tiling.shape)
    share = -(-len(points) // len(cursors))
    for row in range(task * share, min((task + 1) * share, len(points))):
        home = homes[np.uint64(row)]
        if home == cursors.shape[1] - 1:
            continue
        slot = np.uint64(cursors[task, home])
        cursors[task, home] += 1
        for component in range(d):
            u = 0.0
            for axis in range(d):
                position = _position(tiling, points, row, axis)
                u += tiling.matrix[component, axis] * (position - np.floor(position) - 0.5)
            records[slot, component] = u
        records[slot, d] = max(weights[row], LEAST_WEIGHT) if len(weights) else 1.0


@parallel
def make_proxies(
    task: int,
    samples: SortedSamples,
    cells: np.ndarray,
    to_cells: np.ndarray,
    places: np.ndarray,
    cubics: np.ndarray,
    per_task: int,
) -> None:
    """Share out the weight of each of some cells among its proxies, by Lagrange's rule.

    `places` is (d, 4^d), and `cubics` (4, d, 4^d) has each proxy's polynomial on each axis.
    """
    records, (d, count) = samples.records, places.shape
    shares = np.empty(PATCH)
    for cell in cells[task * per_task : (task + 1) * per_task]:
        for group in range(0, count, PATCH):
            total = splat(0.0, PATCH)
            for row in range(samples.starts[cell], samples.starts[cell + 1]):
                share = splat(np.float64(records[np.uint64(row), d]), PATCH)
                for axis in range(d):
                    offset = 0.0
                    for component in range(d):
                        offset += to_cells[axis, component] * records[np.uint64(row), component]
                    value = load(cubics, axis * count + group, PATCH)
                    for power in range(1, 4):
                        term = load(cubics, (power * d + axis) * count + group, PATCH)
                        value = fma(value, offset, term)
                    share *= value
                total += share
            store(shares, 0, total)
            for lane in range(PATCH):
                row = samples.proxies[cell] + group + lane
                for component in range(d):
                    records[row, component] = places[component, group + lane]
                records[row, d] = shares[lane]


@inline
def _extend(measure: np.int64, z: Vector, gap: Vector) -> Vector:
    return maximum(z, abs(gap)) if measure == WIDEST else fma(gap, gap, z)


@inline
def _z(
    measure: np.int64, d: int, lanes: tuple[Vector, ...], records: np.ndarray, row: int
) -> Vector:
    z = splat(np.float32(-1.0 if measure == SQUARED else 0.0), PATCH)
    z = _extend(measure, z, lanes[0] - records[np.uint64(row), 0])
    z = _extend(measure, z, lanes[1] - records[np.uint64(row), 1])
    if d == 3:  # written out, since LLVM does not unroll a loop over a tuple
        z = _extend(measure, z, lanes[2] - records[np.uint64(row), 2])
    if measure == SQUARED:
        return z
    return (sqrt(z) if measure >= ROOTED else z) - 1.0


@inline
def _add_run(
    measure: np.int64,
    coefficients: tuple[np.float32, ...] | None,
    blur: float,
    d: int,
    lanes: tuple[Vector, ...],
    records: np.ndarray,
    first: int,
    stop: int,
) -> tuple[Vector, Vector]:
    """A sum over some samples, and its error. A flat kernel counts half within `blur` of z = 1."""
    zero = splat(np.float32(0.0), PATCH)
    inner, outer, spare = zero, zero, zero
    for row in range(first, stop):
        z, weight = _z(measure, d, lanes, records, row), records[np.uint64(row), d]
        if coefficients is None:
            inner = where(z < 1.0 - blur, inner + weight, inner)
            outer = where(z < 1.0 + blur, outer + weight, outer)
        else:
            z = minimum(z, 1.0)
            value = splat(coefficients[0], PATCH)
            for power in range(1, len(coefficients)):
                value = fma(value, z, coefficients[power])
            if measure == FADING:
                value = (value * value) * (value * value)
            # Three sums take turns, so that no addition waits for the one before.
            inner, outer, spare = outer, spare, fma(value, weight, inner)
    if coefficients is None:
        return (outer + inner) * 0.5, (outer - inner) * 0.5
    return inner + outer + spare, zero


@parallel
def sum_patches(
    task: int,
    tiling: PatchLayout,
    samples: SortedSamples,
    stencil: Stencil,
    own_cells: np.ndarray,
    measure: int,
    coefficients: tuple[np.float32, ...] | None,
    blur: float,
    per_task: int,
    sums: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Fill some rows of `sums` and `errors`, both (n_patches, PATCH).

    The kernel is a polynomial in z, highest power first. Without `coefficients` it is 1 where
    z < 1, and `blur` bounds the error of z.
    """
    d, records = len(tiling.shape), samples.records
    for patch in range(task * per_task, min((task + 1) * per_task, len(own_cells))):
        total, error_bound, error = splat(0.0, PATCH), splat(0.0, PATCH), 0.0
        for entry in range(len(stencil.deltas)):
            cell = np.uint64(own_cells[patch] + stencil.deltas[entry])
            start, stop = samples.starts[cell], samples.starts[cell + np.uint64(1)]
            if start == stop:
                continue
            by_proxy = 0
            if stencil.smooth[entry]:
                if coefficients is None:
                    total += samples.masses[cell]
                    continue
                if samples.proxies[cell]:
                    start, stop, by_proxy = samples.proxies[cell], samples.proxies[cell] + 4**d, 1
            error += samples.masses[cell] * stencil.errors[entry, by_proxy]
            lanes = (
                load(stencil.points, entry * d * PATCH, PATCH),
                load(stencil.points, (entry * d + 1) * PATCH, PATCH),
                load(stencil.points, (entry * d + d - 1) * PATCH, PATCH),
            )
            for first in range(start, stop, RUN):
                run = (d, lanes, records, first, min(first + RUN, stop))
                # A loop for each measure, so that none is tested inside it.
                if measure == SQUARED:
                    part, unsure = _add_run(np.int64(SQUARED), coefficients, blur, *run)
                elif coefficients is None:
                    part, unsure = _add_run(np.int64(WIDEST), coefficients, blur, *run)
                elif measure == ROOTED:
                    part, unsure = _add_run(np.int64(ROOTED), coefficients, blur, *run)
                else:
                    part, unsure = _add_run(np.int64(FADING), coefficients, blur, *run)
                total += widen(part)
                error_bound += widen(unsure)
        store(sums, patch * PATCH, total)
        store(errors, patch * PATCH, error_bound + error)
