"""Sums of a user's own kernel. Nothing is known of its shape, so every pair is computed."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from fastkde._core.user_sum import user_loop
from fastkde._engine.slices import run, task_count

_PAIRS_PER_TASK = 1 << 17
_DIRECTIONS = 128
_LOG_RADII = np.linspace(-25, 12, 3701)


class UserSum:
    """log Σ w K(q − x) for points in the coordinates where the bandwidth is 1."""

    def __init__(
        self,
        points: np.ndarray,
        weights: np.ndarray | None,
        function: Callable[..., float],
        peak: float,
    ) -> None:
        self._points, self._function, self._peak = points, function, peak
        self._weights = np.ones(len(points)) if weights is None else weights

    def log_sums(self, queries: np.ndarray, extra: np.ndarray | None) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(_sums(self._function, self._points, self._weights, queries, False))

    def log_sums_at_samples(self, kept: np.ndarray | None) -> np.ndarray:
        others = _sums(self._function, self._points, self._weights, self._points, True)
        with np.errstate(divide="ignore"):
            return np.log(others + self._peak * (self._weights if kept is None else kept))


def kernel_values(function: Callable[..., float], u: np.ndarray) -> np.ndarray:
    """The kernel at each row of u."""
    return _sums(function, np.zeros((1, u.shape[1])), np.ones(1), u, False)


@functools.lru_cache(maxsize=64)
def user_kernel_spread(function: Callable[..., float], d: int) -> float:
    """The root mean square of a coordinate under the kernel, by integrating along rays."""
    random = np.random.default_rng(0)
    mass, moment = np.zeros((2, len(_LOG_RADII)))
    for ray in range(_DIRECTIONS):
        direction = random.standard_normal(d)
        direction *= (-1) ** ray * np.sign(direction[0]) / np.linalg.norm(direction)
        # Each ray has its own offset, so that the edge of a support falls evenly between nodes.
        log_radii = _LOG_RADII + (_LOG_RADII[1] - _LOG_RADII[0]) * ray / _DIRECTIONS
        values = kernel_values(function, np.exp(log_radii)[:, None] * direction)
        with np.errstate(divide="ignore", under="ignore", over="ignore"):
            shell = np.exp(np.log(values) + d * log_radii - math.lgamma(d / 2))
            mass += shell
            moment += shell * np.exp(2 * log_radii)
    if not 0 <= moment[-1] < 1e-6 * moment.sum() < np.inf:
        raise ValueError(
            "A bandwidth selector needs a kernel with a finite variance, and this kernel shows "
            "none. Pass the bandwidth as a number."
        )
    return math.sqrt(moment.sum() / mass.sum() / d)


def _sums(
    function: Callable[..., float],
    points: np.ndarray,
    weights: np.ndarray,
    queries: np.ndarray,
    skip_own: bool,
) -> np.ndarray:
    per_task = max(1, _PAIRS_PER_TASK // len(points))
    parts = np.empty((task_count(len(points), _PAIRS_PER_TASK), len(queries)))
    n_tasks = len(parts) * task_count(len(queries), per_task)
    try:
        run(user_loop(function), n_tasks, points, weights, queries, skip_own, per_task, parts)
    except (NumbaError, UnsupportedBytecodeError, TypeError) as error:
        raise TypeError(
            "kernel must be a function that Numba can compile, from a float64 vector u to one "
            f"number. Numba says: {error}"
        ) from error
    except IndexError as error:
        raise ValueError(f"kernel reads past the {points.shape[1]} entries of u.") from error
    sums = parts.sum(axis=0)
    if not np.isfinite(sums).all():
        raise ValueError("kernel returned a negative, infinite or NaN value; it must be a density.")
    return sums
