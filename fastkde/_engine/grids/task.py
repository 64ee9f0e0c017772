"""What every route takes and gives."""

from typing import Any, NamedTuple

import numpy as np

from fastkde._core.parallel import parallel, thread_count
from fastkde._engine.slices import run
from fastkde._engine.sums.kernel_sum import KernelSum

Axes = tuple[np.ndarray, ...]

_SAMPLES_PER_TASK = 1 << 22  # at the cost of one addition each
_LEAST_WORK_TO_SHARE = 1 << 16
_MOST_COPIED_VALUES = 1 << 24


class GridTask(NamedTuple):
    """Σ w k(H^(-1/2) (q − x)) at each point q of a grid, where k(0) = 1."""

    model: KernelSum
    weights: np.ndarray  # at most 1; empty if all are 1
    total: float  # of the weights
    axes: Axes
    tol: float  # what to aim for, as a share of the largest sum


class Estimate(NamedTuple):
    sums: np.ndarray
    errors: np.ndarray  # of the same shape: a bound on the error of each sum


def tally(loop: parallel, n: int, cost: int, size: int, *args: Any) -> np.ndarray:
    """Add n samples, at `cost` additions each, into `size` zeros. Each thread has its own copy.

    The loop's signature is `(copy, first sample, stop, all the copies, *args)`.
    """
    affordable = min(n * cost // max(size, _LEAST_WORK_TO_SHARE), _MOST_COPIED_VALUES // size)
    copies = np.zeros((max(1, min(thread_count(), affordable)), size))
    step = len(copies) * max(_SAMPLES_PER_TASK // cost, 1 << 15)
    for first in range(0, n, step):
        run(loop, len(copies), first, min(first + step, n), copies, *args)
    for copy in copies[1:]:
        copies[0] += copy
    return copies[0]
