"""The least and greatest value of each column. NumPy is slow at this on narrow arrays."""

import numpy as np

from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import load, maximum, minimum, splat, store
from fastkde._runtime.slices import run, task_count

_ROWS_PER_STEP = 32


@parallel
def measure_columns(task: int, points: np.ndarray, rows_per_task: int, ranges: np.ndarray) -> None:
    """Fill `ranges[task]`, which is (2, d), with the least and greatest of a task's rows."""
    n, d = points.shape
    first, stop = task * rows_per_task, min((task + 1) * rows_per_task, n)
    whole, lanes = stop - (stop - first) % _ROWS_PER_STEP, np.empty((2, _ROWS_PER_STEP))
    lows, highs = ranges[task, 0], ranges[task, 1]
    for column in range(d):
        lows[column] = highs[column] = points[first, column]
    for row in range(whole, stop):
        for column in range(d):
            lows[column] = min(lows[column], points[row, column])
            highs[column] = max(highs[column], points[row, column])
    # A step of rows is d vectors, and a lane of each stays in one column.
    for offset in range(0, _ROWS_PER_STEP * d, _ROWS_PER_STEP):
        low, high = splat(np.inf, _ROWS_PER_STEP), splat(-np.inf, _ROWS_PER_STEP)
        for row in range(first, whole, _ROWS_PER_STEP):
            values = load(points, row * d + offset, _ROWS_PER_STEP)
            low, high = minimum(values, low), maximum(values, high)
        store(lanes, 0, low)
        store(lanes, _ROWS_PER_STEP, high)
        for lane in range(_ROWS_PER_STEP):
            column = (offset + lane) % d
            lows[column] = min(lows[column], lanes[0, lane])
            highs[column] = max(highs[column], lanes[1, lane])


_VALUES_PER_TASK, _LEAST_ROWS_PER_TASK = 1 << 17, 256


def column_ranges(points: np.ndarray) -> np.ndarray:
    """(2, d): the least and the greatest value in each column."""
    n, d = points.shape
    per_task = max(_VALUES_PER_TASK // d, _LEAST_ROWS_PER_TASK)
    ranges = np.empty((task_count(n, per_task), 2, d))
    run(measure_columns, len(ranges), points, per_task, ranges)
    if len(ranges) == 1:
        return ranges[0]
    return np.array([ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)])
