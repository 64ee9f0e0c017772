"""Sums of a user's own kernel. Nothing is known of its shape, so every pair is computed."""

from collections.abc import Callable

import numpy as np

from fastkde._kernels.user_values import user_sums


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
            return np.log(user_sums(self._function, self._points, self._weights, queries, False))

    def log_sums_at_samples(self, kept: np.ndarray | None) -> np.ndarray:
        others = user_sums(self._function, self._points, self._weights, self._points, True)
        with np.errstate(divide="ignore"):
            return np.log(others + self._peak * (self._weights if kept is None else kept))
