"""Kernel sums on a line, from samples merged into short pieces.

The line is cut into equal cells, and again at each break: a place where the kernel around some grid
point has a jump or a kink. A sample's piece is its cell plus the number of breaks at or below it.
Both only grow along the line, so that sum names each piece once.
"""

from typing import NamedTuple

import numpy as np

from fastkde._core.elementary import exp2
from fastkde._core.jit import compiled, inline
from fastkde._core.kernels import TOPHAT, Profile, compact_kernel, log2_kernel
from fastkde._core.parallel import parallel
from fastkde._core.simd import fma, lane_numbers, load, splat, store, sum_lanes, where
from fastkde._core.tree import LEAF

_BATCH = 256  # samples whose cells are found together, in a loop that vectorises


class Cells(NamedTuple):
    start: float
    per_unit: float
    last: float  # the first and last cells also take whatever lies beyond them


@inline
def _position(cells: Cells, x: float) -> float:
    return min(max((x - cells.start) * cells.per_unit, 0.0), cells.last)


@compiled
def find_edges(centres: np.ndarray, gap: float, edges: np.ndarray) -> None:
    """The least float x with x − centre ≥ gap, after rounding, for each centre. By bisection."""
    for i in range(len(centres)):
        centre = centres[i]
        slack = 1e-15 * (abs(centre) + abs(gap))
        below, above = centre + gap - slack, centre + gap + slack
        middle = centre + gap
        while below < middle < above:
            if middle - centre >= gap:
                above = middle
            else:
                below = middle
            middle = below + 0.5 * (above - below)
        edges[i] = above


@compiled
def index_breaks(cells: Cells, breaks: np.ndarray, earlier: np.ndarray, pieces: np.ndarray) -> None:
    """Count the breaks before each cell, and name the piece that starts at each break."""
    done = 0
    for rank in range(len(breaks)):
        cell = int(_position(cells, breaks[rank]))
        pieces[rank] = cell + rank + 1
        while done <= cell:
            earlier[done] = rank
            done += 1


@parallel
def merge_samples(
    task: int,
    first: int,
    stop: int,
    tallies: np.ndarray,
    samples: np.ndarray,
    weights: np.ndarray,
    cells: Cells,
    breaks: np.ndarray,
    earlier: np.ndarray,
) -> None:
    """Add to each piece's Σ w and Σ w · (place within its cell). `breaks` ends with infinity."""
    tally = tallies[task]
    homes, terms = np.empty(_BATCH, np.uint32), np.empty((_BATCH, 2))
    share = -((first - stop) // len(tallies))
    stop = min(first + (task + 1) * share, stop)
    for start in range(first + task * share, stop, _BATCH):
        batch = samples[start : min(start + _BATCH, stop)]
        batch_weights = weights[start:]
        for i in range(len(batch)):
            position = _position(cells, batch[i])
            homes[i] = np.int32(position)
            weight = batch_weights[i] if len(weights) else 1.0
            terms[i, 0], terms[i, 1] = weight, weight * (position - np.floor(position))
        for i in range(len(batch)):
            piece = np.uint64(homes[i])
            if len(breaks) > 1:
                x, rank = batch[i], np.uint64(earlier[piece])
                rank += np.uint64(x >= breaks[rank])
                while x >= breaks[rank]:
                    rank += np.uint64(1)
                piece += rank
            offset = 2 * np.int64(piece)
            store(tally, offset, load(tally, offset, 2) + load(terms, 2 * i, 2))


@parallel
def sum_pieces(
    task: int,
    profile: Profile,
    centroids: np.ndarray,
    masses: np.ndarray,
    centres: np.ndarray,
    spans: np.ndarray,
    per_task: int,
    out: np.ndarray,
) -> None:
    """For each centre, over its span of pieces: the kernel sum in `out[0]`, the mass in `out[1]`.

    `centroids` and `masses` are padded with a vector of zeros.
    """
    for point in range(task * per_task, min((task + 1) * per_task, len(centres))):
        total, total_mass = splat(0.0, LEAF), splat(0.0, LEAF)
        stop = spans[1, point]
        for piece in range(spans[0, point], stop, LEAF):
            mass = where(lane_numbers(LEAF) < stop - piece, load(masses, piece, LEAF), 0.0)
            gap = load(centroids, piece, LEAF) - centres[point]
            if profile.shape < TOPHAT:
                total = fma(mass, exp2(log2_kernel(profile, gap * gap, splat(0.0, LEAF))), total)
            elif profile.shape > TOPHAT:
                total = fma(mass, compact_kernel(profile, gap * gap), total)
            total_mass += mass
        out[1, point] = sum_lanes(total_mass)
        out[0, point] = out[1, point] if profile.shape == TOPHAT else sum_lanes(total)
