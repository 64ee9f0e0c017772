"""A kernel estimate in which row i has the bandwidth λᵢ² H: a mixture with one part for each λ.

The factors are powers of √2, and a row's rung is that power.
"""

import math
from collections.abc import Callable

import numpy as np

from fastkde._folding.left_out import log_shares
from fastkde._inputs.weights import Weights
from fastkde._models.mixture import Mixture
from fastkde._models.model import Model

BuildPart = Callable[[np.ndarray, np.ndarray | None, float], Model]  # from points, weights and λ


def factors_of(rungs: np.ndarray) -> np.ndarray:
    return np.exp2(np.asarray(rungs, np.float64) / 2)


class Adaptive(Mixture):
    """`points` is (n, d), `weights` None or (n,), and `rungs` (n,) small integers."""

    def __init__(
        self, points: np.ndarray, weights: np.ndarray | None, rungs: np.ndarray, build: BuildPart
    ) -> None:
        self._points, self._weights = points, Weights(weights, len(points))
        order, counts = np.argsort(rungs, kind="stable"), np.bincount(rungs - np.int64(rungs.min()))
        self._members = np.split(order, counts[counts > 0].cumsum()[:-1])[::-1]  # widest first
        parts, log_totals = [], []
        for rows in self._members:
            own = self._weights.take(rows)
            parts.append(
                build(points.take(rows, axis=0), own.given, factors_of(rungs[rows[0]]).item())
            )
            log_totals.append(own.log_total)
        super().__init__(parts, np.array(log_totals))

    def log_density_left_out(self, *, frequencies: bool = False) -> np.ndarray:
        n, weights = len(self._points), self._weights
        sums = np.full(n, -np.inf)  # of the other rows' shares of the weight, times their kernels
        parts = list(zip(self.parts, self._members, self.log_shares, strict=True))
        for part, rows, log_share in parts:
            given = weights.take(rows).given
            if len(rows) > 1 or (frequencies and given is not None and given[0] > 1):
                remaining = log_shares(given, len(rows), frequencies).remaining
                sums[rows] = (
                    part.log_density_left_out(frequencies=frequencies) + remaining + log_share
                )
        for part, rows, log_share in parts:
            others = np.delete(np.arange(n), rows)
            floors = sums[others] - (math.log(len(parts)) + log_share)
            logs = part.log_density(self._points.take(others, axis=0), floors)
            with np.errstate(under="ignore"):
                sums[others] = np.logaddexp(sums[others], logs + log_share)
        return sums - log_shares(weights.given, n, frequencies).remaining
