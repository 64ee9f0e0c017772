"""One pass over an input that checks it and, if it is large, may copy it too."""

import numpy as np

from fastkde._runtime.jit import compiled
from fastkde._runtime.parallel import parallel

VALUES_PER_TASK = 1 << 18  # 2 MB, so that each huge page of a copy is first touched by one thread


@compiled
def largest_magnitude(points: np.ndarray) -> float:
    """The largest absolute value, or NaN if any value is NaN.

    Magnitudes are compared by their bits, since integer maxima vectorise.
    """
    largest = np.int64(0)
    for value in points.flat:
        largest = max(largest, np.float64(abs(value)).view(np.int64))
    return np.int64(largest).view(np.float64)


@parallel
def check_and_copy(task: int, values: np.ndarray, copy: np.ndarray, finite: np.ndarray) -> None:
    """Set `finite[task]` to whether a task's values are finite, and fill `copy` unless empty."""
    start = task * VALUES_PER_TASK
    source = values[start : start + VALUES_PER_TASK]
    target = copy[start : start + VALUES_PER_TASK]
    so_far = True
    for i in range(len(source)):
        so_far &= abs(source[i]) < np.inf
        if len(target):
            target[i] = source[i]
    finite[task] = so_far
