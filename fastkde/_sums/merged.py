"""What `KernelSum` asks of a method, and two methods that are built on others."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from fastkde._geometry.groups import distinct_rows
from fastkde._inputs.weights import group_totals, rest_of_group
from fastkde._sums.window.windows import Windows


class Summer(Protocol):
    def log_sums(self, queries: np.ndarray, extra: np.ndarray | None) -> np.ndarray:
        """log(sum + extra) at each query. Only unbounded radial kernels are given an `extra`."""

    def log_sums_at_samples(self, kept: np.ndarray | None) -> np.ndarray:
        """The log sum at each sample, whose own weight counts as `kept` if that is given."""


class WindowSum:
    def __init__(self, points: np.ndarray, weights: np.ndarray | None, sides: np.ndarray) -> None:
        self._points, self._windows = points, Windows(points, weights, sides)

    def log_sums(self, queries: np.ndarray, extra: np.ndarray | None) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self._windows.total(queries))

    def log_sums_at_samples(self, kept: np.ndarray | None) -> np.ndarray:
        if kept is None:
            return self.log_sums(self._points, None)
        with np.errstate(divide="ignore"):
            return np.log(self._windows.total_of_others() + kept)


class MergedSum:
    """A sum over the distinct rows, each with the weight of all its copies."""

    def __init__(
        self,
        points: np.ndarray,
        weights: np.ndarray | None,
        peak: float,
        make_summer: Callable[[np.ndarray, np.ndarray], Summer],
    ) -> None:
        distinct, self._groups = distinct_rows(points)
        self._weights, self._peak = weights, peak
        self._totals = group_totals(weights, self._groups)
        self._inner = make_summer(distinct, self._totals)

    def log_sums(self, queries: np.ndarray, extra: np.ndarray | None) -> np.ndarray:
        return self._inner.log_sums(queries, extra)

    def log_sums_at_samples(self, kept: np.ndarray | None) -> np.ndarray:
        if kept is None:
            return self._inner.log_sums_at_samples(None).take(self._groups)
        if self._weights is None and not kept.any():
            return self._inner.log_sums_at_samples(self._totals - 1).take(self._groups)
        weights = np.ones(len(kept)) if self._weights is None else self._weights
        own = rest_of_group(weights, self._groups) + kept
        # Each group keeps the least that any of its rows does, and the rows add the difference.
        least = np.full(len(self._totals), np.inf)
        np.minimum.at(least, self._groups, own)
        logs = self._inner.log_sums_at_samples(least)[self._groups]
        with np.errstate(divide="ignore"):
            return np.logaddexp(logs, np.log((own - least[self._groups]) * self._peak))
