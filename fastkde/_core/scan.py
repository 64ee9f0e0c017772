"""One pass over a large input that checks it and, if asked, copies it."""

import numpy as np

from fastkde._core.parallel import parallel

VALUES_PER_TASK = 1 << 18  # 2 MB, so that each huge page of a copy is first touched by one thread


@parallel
def check_and_copy(task: int, values: np.ndarray, copy: np.ndarray, finite: np.ndarray) -> None:
    """Set `finite[task]`. An empty `copy` is left alone."""
    start = task * VALUES_PER_TASK
    source = values[start : start + VALUES_PER_TASK]
    target = copy[start : start + VALUES_PER_TASK]
    all_finite = True
    for i in range(len(source)):
        all_finite &= abs(source[i]) < np.inf
        if len(target):
            target[i] = source[i]
    finite[task] = all_finite
