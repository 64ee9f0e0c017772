"""The direct sum of a user's own kernel, compiled for that kernel."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from fastkde._runtime.parallel import parallel

_RUN = 1024  # terms are added in runs, which keeps rounding small in long sums


@functools.lru_cache(maxsize=64)
def user_loop(function: Callable[..., float]) -> parallel:
    """Compile `function`, which raises if Numba cannot, and return the loop around it."""
    kernel: Any = function
    if not numba.extending.is_jitted(function):
        # Checked bounds turn a kernel written for another dimension into an error.
        kernel = numba.njit(function, error_model="numpy", boundscheck=True)

    def sum_user_kernel(
        task: int,
        points: np.ndarray,
        weights: np.ndarray,
        queries: np.ndarray,
        skip_own: bool,
        queries_per_task: int,
        sums: np.ndarray,
    ) -> None:
        """Fill `sums[part]` from that part of the samples. A negative term makes the sum NaN."""
        n, d = points.shape
        group, part = divmod(task, len(sums))
        first, stop = n * part // len(sums), n * (part + 1) // len(sums)
        u = np.empty(d)
        for q in range(group * queries_per_task, min((group + 1) * queries_per_task, len(queries))):
            total = 0.0
            for start in range(first, stop, _RUN):
                subtotal = 0.0
                for i in range(start, min(start + _RUN, stop)):
                    if not (skip_own and i == q):
                        for axis in range(d):
                            u[axis] = queries[q, axis] - points[i, axis]
                        value = np.float64(kernel(u))
                        subtotal += weights[i] * value if value >= 0 else np.nan
                total += subtotal
            sums[part, q] = total

    return parallel(sum_user_kernel)
