"""Samples packed so that the logarithm of a Gaussian term is a dot product.

A panel is a run of samples with a centre. Offsets from it, x for a sample and t for a query, are
scaled so that the kernel is 2^(−|t − x|²/2). With 2^top a bound on the panel's weights,

    log₂ (w k) = b + t · x + (top − |t|²/2),    b = log₂ w − top − |x|²/2.

The three parts cancel, and `exponent_error` bounds what that costs.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fastkde._runtime.arrays import aligned_empty
from fastkde._runtime.elementary import LOG2_E
from fastkde._runtime.jit import compiled, inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    REGISTER_LANES,
    Vector,
    fma,
    load,
    max_lanes,
    maximum,
    splat,
    store,
    to_cache_line,
    where,
    widen,
)
from fastkde._runtime.slices import run, task_count

STRIP = 64 if REGISTER_LANES == 8 else 16  # samples whose products with a few queries fit registers
UNIT = 2.0**-24  # the relative error of one rounding in float32
FARTHEST = 1e15  # offsets are held within this, so that their squares are finite
_STEPS_BESIDES_AXES = 9  # with the row of b, d + 10 roundings
_VALUES_PER_TASK = 1 << 16


class Panels(NamedTuple):
    """N panels of `size` samples. The last is padded with samples whose b is −inf."""

    strips: (
        np.ndarray
    )  # (N · size / STRIP, 1 + d, STRIP) float32 or float64: b, and then x axis by axis
    centres: np.ndarray  # (N, d), or (1, d) if all share one
    tops: np.ndarray  # (N,) float32, whole numbers
    extents: np.ndarray  # (N,) float32: the largest |b|, plus the largest |x|²/2
    log2_weights: np.ndarray  # (N · size,)
    size: int
    scale: float  # of offsets
    unit: float  # the relative error of one rounding in the type of `strips`


def pack_panels(
    points: np.ndarray,
    weights: np.ndarray | None,
    order: np.ndarray,
    centres: np.ndarray,
    size: int,
    radius: float,
    dtype: type,
) -> Panels:
    """The rows `order` of `points` and `weights`, for a kernel of this radius."""
    n, d = points.shape
    n_panels = task_count(n, size)
    log2_weights = aligned_empty((n_panels * size,))
    log2_weights[:n] = 0.0 if weights is None else np.log2(weights[order])
    log2_weights[n:] = -np.inf
    tops = np.ceil(log2_weights.reshape(-1, size).max(axis=1)).astype(np.float32)
    strips = aligned_empty((n_panels * size // STRIP, 1 + d, STRIP), dtype)
    scale, unit = math.sqrt(LOG2_E) / radius, float(np.finfo(dtype).eps) / 2
    panels = Panels(strips, centres, tops, np.empty_like(tops), log2_weights, size, scale, unit)
    per_task = task_count(_VALUES_PER_TASK, size * d)
    run(_fill_panels, task_count(n_panels, per_task), points, order, panels, per_task)
    return panels


@inline
def scaled_offset(value: float, centre: float, scale: float) -> float:
    return min(max((value - centre) * scale, -FARTHEST), FARTHEST)


@parallel
def _fill_panels(
    task: int, points: np.ndarray, order: np.ndarray, panels: Panels, per_task: int
) -> None:
    d, size, spare = points.shape[1], panels.size, np.empty(STRIP)
    for panel in range(task * per_task, min((task + 1) * per_task, len(panels.tops))):
        centre = panels.centres[min(panel, len(panels.centres) - 1)]
        deepest = widest = splat(0.0, STRIP)
        for first in range(panel * size, (panel + 1) * size, STRIP):
            strip = panels.strips[first // STRIP]
            for lane in range(STRIP):
                row = points[order[min(first + lane, len(order) - 1)]]
                for axis in range(np.uint64(d)):
                    offset = scaled_offset(row[axis], centre[axis], panels.scale)
                    strip[axis + np.uint64(1), np.uint64(lane)] = offset
            squares = splat(0.0, STRIP)
            for axis in range(1, d + 1):
                x = widen(load(strip, axis * STRIP, STRIP))
                squares = fma(x, x, squares)
            b = fma(squares, -0.5, load(panels.log2_weights, first, STRIP) - panels.tops[panel])
            store(spare, 0, b)
            for lane in range(STRIP):
                strip[0, lane] = spare[lane]
            deepest, widest = (
                maximum(deepest, where(b > -np.inf, -b, 0.0)),
                maximum(widest, squares),
            )
        panels.extents[panel] = max_lanes(deepest) + max_lanes(widest) / 2


@inline
def exponent_error(panels: Panels, panel: int, squared: Vector, lift: Vector) -> Vector:
    """The most that rounding can change log₂ (w k) + shift. docs/accuracy.md derives it.

    `squared` is |t|², and `lift` is top + shift. Both are vectors, or both numbers.
    """
    steps = panels.strips.shape[1] + _STEPS_BESIDES_AXES
    per_step = panels.unit * (1 + 2 * steps * UNIT)
    return (squared + panels.extents[panel]) * (steps * per_step) + abs(lift) * (2 * per_step)


@partial(compiled, no_cpython_wrapper=True)
def scratch_for(strips: np.ndarray, size: int) -> np.ndarray:
    """(size,) zeros of the strips' type that start on a cache line."""
    memory = np.zeros(size + 16, strips.dtype)
    return memory[to_cache_line(memory) :][:size]
