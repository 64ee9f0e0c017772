"""The least and greatest value of each column. NumPy is slow at this on narrow arrays."""

import numpy as np

from fastkde._core.parallel import parallel
from fastkde._core.simd import load, maximum, minimum, splat, store

ROWS_PER_STEP = 32


@parallel
def measure_columns(
    task: int, points: np.ndarray, rows_per_task: int, lows: np.ndarray, highs: np.ndarray
) -> None:
    """Fill `lows[task]` and `highs[task]`, each (ROWS_PER_STEP, d), from a task's rows."""
    n, d = points.shape
    step = ROWS_PER_STEP * d
    for offset in range(0, step, ROWS_PER_STEP):
        low, high = splat(np.inf, ROWS_PER_STEP), splat(-np.inf, ROWS_PER_STEP)
        for row in range(task * rows_per_task, min((task + 1) * rows_per_task, n), ROWS_PER_STEP):
            first = min(row, n - ROWS_PER_STEP) * d  # the last step overlaps the one before
            values = load(points, first + offset, ROWS_PER_STEP)
            low, high = minimum(values, low), maximum(values, high)
        store(lows, task * step + offset, low)
        store(highs, task * step + offset, high)
