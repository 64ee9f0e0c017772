"""Leave-one-out sums over a small set of points, with the offsets to the neighbours behind them.

The engine's sums give no offsets. They also take seconds to compile, which a first call with the
default bandwidth would pay even where scoring needs only the Gauss transform.
"""

import math

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.whitening import Whitening
from fastkde._runtime.arrays import aligned_empty
from fastkde._runtime.slices import run, task_count
from fastkde._selection.neighbourhood_loops import (
    LOWEST_POWER,
    WIDTH,
    share_among_neighbours,
    sum_both_ways,
)

_ROWS_PER_TASK, _MOST_SYMMETRIC_TASKS = 128, 8
_LEAST_SUM = 2.0 ** (LOWEST_POWER + 30)
_TO_POWERS_OF_TWO = math.sqrt(0.5 / math.log(2))  # exp(−u² / 2) = 2^(−(this · u)²)


class Neighbourhoods:
    """Gaussian sums over (n, d) points, of which the first m are left out in turn.

    The (n,) `weights` add up to 1, and the (m,) `shares` weigh the rows that are left out in an
    average. Below, u = `bandwidth.root()`⁻¹ x, and rᵢⱼ is sample j's part of the sum at sample i.
    """

    def __init__(
        self, points: np.ndarray, weights: np.ndarray, shares: np.ndarray, bandwidth: Bandwidth
    ) -> None:
        n, d = points.shape
        padded = WIDTH * task_count(n, WIDTH)
        whitening = Whitening(points, bandwidth, radial=True)
        self._axes = aligned_empty((d, padded))
        self._axes[:, :n] = whitening(points).T * (_TO_POWERS_OF_TWO / whitening.radius)
        self._axes[:, n:] = 0.0
        self._weights = np.zeros(padded)
        self._weights[:n] = weights
        self._shares = shares

    def log_sums(self) -> np.ndarray:
        """(m,): log Σⱼ wⱼ exp(−|uⱼ − uᵢ|² / 2), over j ≠ i."""
        m, padded = len(self._shares), len(self._weights)
        parts = aligned_empty((min(task_count(m, _ROWS_PER_TASK), _MOST_SYMMETRIC_TASKS), padded))
        parts.fill(0.0)
        run(sum_both_ways, len(parts), self._axes, self._weights, parts)
        sums = parts.sum(axis=0)[:m]
        logs = np.log(sums)
        if len(isolated := np.flatnonzero(sums < _LEAST_SUM)):
            logs[isolated] = self._weigh(isolated, offsets=False)[0][isolated, 0] * math.log(2)
        return logs

    def offsets(self) -> tuple[np.ndarray, float]:
        """(d, d) Σᵢ shareᵢ Σⱼ rᵢⱼ (uⱼ − uᵢ)(uⱼ − uᵢ)ᵀ, and the effective number of neighbours."""
        axes, shares, m = self._axes, self._shares, len(self._shares)
        results, received = self._weigh(np.arange(m), offsets=True)
        masses = received.sum(axis=0)
        masses[:m] += shares
        # BLAS would leave its threads spinning beside Numba's.
        crossed = np.einsum("ji,ik", axes[:, :m] * shares, results[:, 2:])
        spread = np.einsum("ji,ki", axes * masses, axes) - crossed - crossed.T
        return spread / _TO_POWERS_OF_TWO**2, 1 / float((shares * results[:, 1]).sum())

    def _weigh(self, rows: np.ndarray, *, offsets: bool) -> tuple[np.ndarray, np.ndarray]:
        (d, padded), m = self._axes.shape, len(self._shares)
        n_tasks = task_count(len(rows), _ROWS_PER_TASK)
        with np.errstate(divide="ignore"):
            powers = np.log2(self._weights)
        results, received = np.empty((m, 2 + d * offsets)), np.zeros((n_tasks * offsets, padded))
        arguments = (self._axes, powers, rows, self._shares, results, received)
        run(share_among_neighbours, n_tasks, _ROWS_PER_TASK, *arguments)
        return results, received
