"""The linear map into coordinates where the bandwidth is 1."""

import numpy as np

from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel

FARTHEST = 1e290  # coordinates are held within this, so that differences are never NaN


@inline
def whiten_rows(
    source: np.ndarray,
    origin: np.ndarray,
    scales: np.ndarray,
    mixing: np.ndarray,
    width: tuple[int, ...],
    spare: np.ndarray,
    target: np.ndarray,
) -> None:
    """target = ((source − origin) / scales) @ mixing on flattened rows.

    An empty `mixing` is the identity. The length of `width` is the number of columns, for the
    compiler to unroll, or 0 for any.
    """
    d = len(width) or len(origin)
    scaled = spare if len(mixing) else target
    for row in range(len(source) // d):
        for axis in range(d):
            # Halving is exact, and lets the difference of two huge values stay finite.
            value = (0.5 * source[row * d + axis] - 0.5 * origin[axis]) / scales[axis] * 2.0
            scaled[row * d + axis] = min(max(value, -FARTHEST), FARTHEST)
    for row in range(len(source) // d if len(mixing) else 0):
        for column in range(d):
            target[row * d + column] = scaled[row * d] * mixing[0, column]
        for axis in range(1, d):
            value = scaled[row * d + axis]
            for column in range(d):
                target[row * d + column] += value * mixing[axis, column]


@parallel
def whiten(
    task: int,
    points: np.ndarray,
    origin: np.ndarray,
    scales: np.ndarray,
    mixing: np.ndarray,
    width: tuple[int, ...],
    values_per_task: int,
    out: np.ndarray,
) -> None:
    """Apply `whiten_rows` to one task's part of the flattened `points`, writing to `out`."""
    span = slice(task * values_per_task, (task + 1) * values_per_task)
    spare = np.empty(len(points[span]) if len(mixing) else 0)
    whiten_rows(points[span], origin, scales, mixing, width, spare, out[span])
