"""Leave-one-out sums over a small set of points, with the offsets to the neighbours behind them.

The engine's sums give no offsets. They also take seconds to compile, which a first call with the
default bandwidth would pay even where scoring needs only the Gauss transform.
"""

import math

import numpy as np

from fastkde._core.neighbourhoods import WIDTH, weigh_neighbours
from fastkde._engine.arrays import aligned_empty
from fastkde._engine.slices import run, task_count
from fastkde._engine.whitening import Bandwidth, Whitening

_ROWS_PER_TASK = 128
_TO_POWERS_OF_TWO = math.sqrt(0.5 / math.log(2))  # exp(−u² / 2) = 2^(−(this · u)²)


class Neighbourhoods:
    """The first `len(shares)` points are left out in turn, and u = `bandwidth.root()`⁻¹ x."""

    def __init__(
        self, points: np.ndarray, weights: np.ndarray, shares: np.ndarray, bandwidth: Bandwidth
    ) -> None:
        n, d = points.shape
        padded = WIDTH * task_count(n, WIDTH)
        whitening = Whitening(points, bandwidth, radial=True)
        self._axes = aligned_empty((d, padded))
        self._axes[:, :n] = whitening(points).T * (_TO_POWERS_OF_TWO / whitening.radius)
        self._axes[:, n:] = 0.0
        self._log2_weights = np.append(np.log2(weights), np.full(padded - n, -np.inf))
        self._shares = shares

    def log_sums(self) -> np.ndarray:
        """log Σⱼ wⱼ exp(−|uⱼ − uᵢ|² / 2), over j ≠ i."""
        return self._weigh(offsets=False)[0][:, 0] * math.log(2)

    def offsets(self) -> tuple[np.ndarray, float]:
        """C = Σᵢ shareᵢ Σⱼ rᵢⱼ (uⱼ − uᵢ)(uⱼ − uᵢ)ᵀ, and how many neighbours carry a typical sum."""
        axes, shares, m = self._axes, self._shares, len(self._shares)
        results, received = self._weigh(offsets=True)
        masses = received.sum(axis=0)
        masses[:m] += shares
        # BLAS would leave its threads spinning beside Numba's.
        crossed = np.einsum("ji,ik", axes[:, :m] * shares, results[:, 2:])
        spread = np.einsum("ji,ki", axes * masses, axes) - crossed - crossed.T
        return spread / _TO_POWERS_OF_TWO**2, 1 / float((shares * results[:, 1]).sum())

    def _weigh(self, *, offsets: bool) -> tuple[np.ndarray, np.ndarray]:
        (d, padded), m = self._axes.shape, len(self._shares)
        n_tasks = task_count(m, _ROWS_PER_TASK)
        results, received = np.empty((m, 2 + d * offsets)), np.zeros((n_tasks * offsets, padded))
        arguments = (self._axes, self._log2_weights, self._shares, results, received)
        run(weigh_neighbours, n_tasks, _ROWS_PER_TASK, *arguments)
        return results, received
