"""The input and output of every route to a grid, and the parallel accumulation that they share."""

from typing import Any, NamedTuple

import numpy as np

from fastkde._runtime.arrays import aligned_empty
from fastkde._runtime.parallel import parallel
from fastkde._runtime.slices import run
from fastkde._runtime.threads import thread_count
from fastkde._sums.kernel_sum import KernelSum

Axes = tuple[np.ndarray, ...]

NO_ERRORS = np.empty(0)
_SAMPLES_PER_TASK = 1 << 22  # at the cost of one addition each
_LEAST_WORK_TO_SHARE = 1 << 16
_MOST_COPIES, _MOST_COPIED_VALUES = 32, 1 << 24
_WORK_TO_HIDE_A_COPY = 24  # additions for each of its values
_WORK_TO_HIDE_A_TASK = 1 << 18
_CACHED_VALUES = 1 << 15


class GridTask(NamedTuple):
    """Σ w k(H^(-1/2) (q − x)) at each point q of a grid, where k(0) = 1."""

    model: KernelSum
    weights: np.ndarray  # empty if all are 1
    total: float  # of the weights
    axes: Axes
    tol: float  # what to aim for, as a share of the largest sum
    floor: float | None = None  # if given, the aim is `tol` times each sum plus this


class BoundedSums(NamedTuple):
    """A grid's flat sums, with a bound on their errors.

    Sum i is off by at most `errors[i] + share * sums[i] + amount`.
    """

    sums: np.ndarray
    errors: np.ndarray  # or `NO_ERRORS`
    share: float
    amount: float


def copy_count(work: int, size: int) -> int:
    """How many tasks share so many additions, if each needs its own copy of `size` totals.

    The order of the additions decides the last bits, so this must not depend on the threads. Two
    copies are made as soon as they pay, and more only where they cost one thread next to nothing.
    """
    if work < 2 * max(size, _LEAST_WORK_TO_SHARE) or 2 * size > _MOST_COPIED_VALUES:
        return 1
    cheap = work // max(_WORK_TO_HIDE_A_COPY * size, _WORK_TO_HIDE_A_TASK)
    count = max(2, min(cheap, _MOST_COPIES, _MOST_COPIED_VALUES // size))
    return 1 << (count.bit_length() - 1)  # which the usual numbers of threads divide


def accumulate(loop: parallel, n: int, cost: int, size: int, *args: Any) -> np.ndarray:
    """Add n samples, at `cost` additions each, into `size` zeros. Each task has its own copy.

    The loop's signature is `(task, bounds, copies, *args)`. It adds the samples from `bounds[task]`
    until `bounds[task + 1]` into `copies[task]`.
    """
    count = copy_count(n * cost, size)
    step = count * max(_SAMPLES_PER_TASK // cost, 1 << 15)
    rounds = [
        np.array([first + min(step, n - first) * task // count for task in range(count + 1)])
        for first in range(0, n, step)
    ]
    # Fresh memory is slow, so tasks take turns at a few copies. They are added up in order.
    at_once = count if count * size <= _CACHED_VALUES else min(count, thread_count())
    copies = aligned_empty((at_once, size))
    total = copies[0] if at_once == count else np.zeros(size)
    for first in range(0, count, at_once):
        own = copies[: count - first]
        own.fill(0.0)
        for bounds in rounds:
            run(loop, len(own), bounds[first:], own, *args)
        for copy in own[1:] if at_once == count else own:
            total += copy
    return total
