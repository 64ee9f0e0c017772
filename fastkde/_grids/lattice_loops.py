"""Gaussian sums on a grid, by way of a lattice in coordinates where the kernel is round.

Lengths here are in lattice steps, and a Gaussian of decay c is 2^(c t²), with c < 0.
"""

import numpy as np

from fastkde._runtime.elementary import exp2
from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import Vector, fma, load, splat, store, sum_lanes

STENCIL = 12  # nodes on each axis that a sample is spread over
TAPS = 8  # nodes that a filter reads at a time
_BEHIND = STENCIL // 2 - 1  # of a stencil's nodes, those before the sample's own cell
_BATCH = 64
_RUN = 32  # values of a row that stay in registers while it is filtered
_STEPS = np.arange(STENCIL, dtype=np.float64)


@inline
def _add_square(
    lattice: np.ndarray, corner: int, pitch: int, bells: np.ndarray, first_row: int, row: Vector
) -> None:
    for step in range(STENCIL):
        offset = corner + step * pitch
        share = bells[np.uint64(first_row + step)]
        store(lattice, offset, fma(row, share, load(lattice, offset, STENCIL)))


@parallel
def spread_samples(
    task: int,
    bounds: np.ndarray,
    lattices: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    origin: np.ndarray,
    matrix: np.ndarray,
    shape: tuple[int, ...],
    decay: float,
) -> None:
    """Add a Gaussian around each sample to `lattices[task]`, which has 2 or 3 axes.

    A sample's stencil starts at node ⌊matrix (x − origin) + shape / 2⌋ − `_BEHIND`. A sample whose
    stencil does not fit is left out.
    """
    lattice, d = lattices[task], len(shape)
    corners, bells = np.empty(_BATCH, np.int64), np.empty(_BATCH * d * STENCIL)
    steps = load(_STEPS, 0, STENCIL) - _BEHIND
    for start in range(bounds[task], bounds[task + 1], _BATCH):
        count = min(_BATCH, bounds[task + 1] - start)
        for i in range(count):
            corner, fits = 0.0, True
            for axis in range(d):
                position = 0.5 * shape[axis]
                for column in range(axis + 1):
                    offset = points[np.uint64(start + i), column] - origin[column]
                    position += matrix[axis, column] * offset
                cell = np.floor(position)
                fits &= (cell >= _BEHIND) & (cell - _BEHIND + STENCIL <= shape[axis])
                corner = corner * shape[axis] + (cell - _BEHIND)
                gaps = steps - (position - cell)
                store(bells, (i * d + axis) * STENCIL, exp2(gaps * gaps * decay))
            corners[i] = int(corner) if fits else -1
        for i in range(count):
            if corners[i] < 0:
                continue
            last = (i * d + d - 1) * STENCIL
            row = load(bells, last, STENCIL) * (weights[start + i] if len(weights) else 1.0)
            for layer in range(STENCIL if d == 3 else 1):
                corner = corners[i] + layer * shape[-2] * shape[-1]
                scaled = row * bells[i * d * STENCIL + layer] if d == 3 else row
                _add_square(lattice, corner, shape[-1], bells, last - STENCIL, scaled)


@inline
def _add_rows(
    source: np.ndarray, depth: int, first: int, taps: np.ndarray, out: np.ndarray, at: int
) -> None:
    """Add to a row of `out` the consecutive rows of `source` from `first`, each times its tap."""
    whole = depth - depth % _RUN
    for column in range(0, whole, _RUN):
        total = load(out, at + column, _RUN)
        for tap in range(len(taps)):
            total = fma(load(source, first + tap * depth + column, _RUN), taps[tap], total)
        store(out, at + column, total)
    for tap in range(len(taps)):
        for column in range(whole, depth):
            out[np.uint64(at + column)] += (
                taps[tap] * source[np.uint64(first + tap * depth + column)]
            )


@parallel
def convolve_axis(
    task: int,
    source: np.ndarray,
    shifts: np.ndarray,
    places: np.ndarray,
    decay: float,
    height: float,
    n_taps: int,
    per_task: int,
    out: np.ndarray,
) -> None:
    """out[p, i, :] += height Σ_l source[p, l, :] 2^(decay (l − shifts[p] − places[i])²).

    `out` is flat. Only the `n_taps` nodes l nearest to the centre count.
    """
    _, length, depth = source.shape
    steps = load(_STEPS, 0, TAPS)
    # Without a shear every line has the same taps, so each place remembers its last ones.
    taps = np.empty((min(len(places), per_task), n_taps))
    centres = np.empty(len(taps))
    for slot in range(len(centres)):
        centres[slot] = np.nan
    start, slot, values = task * per_task, 0, source.reshape(-1)
    line, place = divmod(start, len(places))
    for entry in range(start, min(start + per_task, len(shifts) * len(places))):
        centre = shifts[np.uint64(line)] + places[np.uint64(place)]
        nearest = np.floor(centre) - (n_taps // 2 - 1)
        first = int(min(nearest, length - n_taps)) if nearest > 0 else 0
        if centre != centres[np.uint64(slot)]:
            centres[np.uint64(slot)] = centre
            for tap in range(0, n_taps, TAPS):
                gaps = steps + (first + tap - centre)
                store(taps, slot * n_taps + tap, exp2(gaps * gaps * decay) * height)
        if depth == 1:
            total = splat(0.0, TAPS)
            for tap in range(0, n_taps, TAPS):
                nodes = load(values, line * length + first + tap, TAPS)
                total = fma(load(taps, slot * n_taps + tap, TAPS), nodes, total)
            out[np.uint64(entry)] += sum_lanes(total)
        else:
            _add_rows(
                values, depth, (line * length + first) * depth, taps[slot], out, entry * depth
            )
        slot = slot + 1 if slot + 1 < len(taps) else 0
        place += 1
        if place == len(places):
            line, place = line + 1, 0
