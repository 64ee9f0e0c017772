"""Sums over samples with many ties, in which each distinct row is computed once."""

from collections.abc import Callable

import numpy as np

from fastkde._geometry.groups import distinct_rows
from fastkde._inputs.weights import group_totals, rest_of_group
from fastkde._sums.planner import Planner
from fastkde._sums.problem import Request


class MergedRows:
    """The distinct rows of `points`, (n, d), each with the weight of all its copies.

    `plan(rows, weights)` makes the planner of their sum, and `peak` is the kernel's value at 0.
    """

    def __init__(
        self,
        points: np.ndarray,
        weights: np.ndarray | None,
        peak: float,
        plan: Callable[[np.ndarray, np.ndarray], Planner],
    ) -> None:
        distinct, self._groups = distinct_rows(points)
        self._weights, self._peak = weights, peak
        self._totals = group_totals(weights, self._groups)
        self.planner = plan(distinct, self._totals)

    def log_sums_at_samples(self, kept: np.ndarray | None) -> np.ndarray:
        """(n,) logs of the sums at the original rows, whose own weights count as `kept`, (n,)."""
        if kept is None:
            return self._at_distinct_rows(None)
        if self._weights is None and not kept.any():
            return self._at_distinct_rows(self._totals - 1)
        weights = np.ones(len(kept)) if self._weights is None else self._weights
        own = rest_of_group(weights, self._groups) + kept
        # Each group keeps the least that any of its rows does, and the rows add the difference.
        least = np.full(len(self._totals), np.inf)
        np.minimum.at(least, self._groups, own)
        logs = self._at_distinct_rows(least)
        with np.errstate(divide="ignore"):
            return np.logaddexp(logs, np.log((own - least[self._groups]) * self._peak))

    def _at_distinct_rows(self, kept: np.ndarray | None) -> np.ndarray:
        request = Request(self.planner.problem.points, kept, at_samples=True)
        return self.planner.evaluate(request).take(self._groups)
