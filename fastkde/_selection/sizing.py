"""The size of H at which an estimate with given rungs best predicts the rows left out of it."""

import math
from typing import NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._selection.floors import floor_rungs, floored_bandwidth, is_rounded
from fastkde._selection.ladder import SIZES, ladder_scores
from fastkde._selection.warped_rows import WarpedRows

_ABOVE = 3  # sizes on the ladder that are wider than the one it starts from
_MOST_MOVES = 4
_FAR_APART = 30.0  # nats
_MOST_SMOOTHING, SPARE_LIKELIHOOD = 1.2, 0.005  # times, and nats a row


class Size(NamedTuple):
    bandwidth: Bandwidth
    scores: np.ndarray  # (m,) leave-one-out log-densities
    curvature: float = 0.0  # at t times the bandwidth, their mean is less by this · (log t)²

    def smoothed(self) -> Bandwidth:
        """A little wider, as far as that costs next to nothing. Curves and maps look better so."""
        if len(self.bandwidth.scales) > 2:
            return self.bandwidth
        affordable = math.sqrt(SPARE_LIKELIHOOD / max(self.curvature, 1e-9))
        return self.bandwidth.times(math.exp(min(affordable, math.log(_MOST_SMOOTHING))))


class Sizing:
    """Scores the first `count` rows against all of them.

    Each score includes one row's worth of a wide Cauchy density, or an outlier would decide alone.
    """

    def __init__(self, rows: WarpedRows, count: int) -> None:
        self._rows, self._count = rows, min(count, len(rows.points))
        self.shares = rows.shares[:count] / rows.shares[:count].sum()
        cleaned = rows.cleaned
        self._background = _log_cauchy(cleaned.points, count) - math.log(cleaned.own_size)

    def at(self, bandwidth: Bandwidth, rungs: np.ndarray) -> Size:
        return self._floored(Size(bandwidth, self._ladder(bandwidth, rungs)[_ABOVE]), rungs)

    def best(self, start: Bandwidth, rungs: np.ndarray) -> Size:
        """The best multiple of `start`, with its scores under the floors."""
        return self._floored(self.peak(start, rungs), rungs)

    def peak(self, start: Bandwidth, rungs: np.ndarray) -> Size:
        """The best multiple of `start`, if no floors applied."""
        multiple = 1.0
        for _ in range(_MOST_MOVES):
            scores = self._ladder(start.times(multiple), rungs)
            best = int(np.einsum("si,i->s", scores, self.shares).argmax())
            multiple *= 2 ** ((_ABOVE - best) / 2)
            if 0 < best < SIZES - 1:
                return _peak(start.times(multiple), scores[best - 1 : best + 2], self.shares)
        return Size(start.times(multiple), scores[best])

    def _floored(self, size: Size, rungs: np.ndarray) -> Size:
        """With the scores that remain under the floors of rounded rows, which may undo a gain."""
        rows = self._rows
        if not is_rounded(rounding := rows.cleaned.rounding):
            return size
        wider = floored_bandwidth(rows, size.bandwidth, 0.5)
        floors = floor_rungs(rows.recorded, rounding, rows.warp, wider)
        if (floors > rungs).any() or (wider.scales > 1.01 * size.bandwidth.scales).any():
            return size._replace(scores=self._ladder(wider, np.maximum(rungs, floors))[_ABOVE])
        return size

    def _ladder(self, middle: Bandwidth, rungs: np.ndarray) -> np.ndarray:
        logs = ladder_scores(self._rows, middle.times(2 ** (_ABOVE / 2)), rungs, self._count)
        # This is `np.logaddexp`, which is vectorised only in its parts and in single precision.
        gaps = np.abs(logs - self._background).clip(max=_FAR_APART).astype(np.float32)
        return np.maximum(logs, self._background) + np.log(1 + np.exp(-gaps))


def _peak(middle: Bandwidth, scores: np.ndarray, shares: np.ndarray) -> Size:
    """From (3, m) scores at the multiples t = √2, 1 and 1 / √2 of a bandwidth, the best size.

    A Gaussian's log-density has the form c + a (1 − t⁻²) − b log₂ t, which is fitted to each row.
    """
    wider, narrower = scores[0] - scores[1], scores[2] - scores[1]
    a = -2 * (wider + narrower)
    b = a - 2 * wider
    mean_a, mean_b = float((shares * a).sum()), float((shares * b).sum())
    square = 2 * math.log(2) * mean_a / mean_b if min(mean_a, mean_b) > 0 else 1.0
    square = min(max(square, 0.5), 2.0)
    at_peak = scores[1] + a * (1 - 1 / square) - b * math.log2(square) / 2
    return Size(middle.times(math.sqrt(square)), at_peak, max(mean_b, 0.0) / math.log(2))


def _log_cauchy(points: np.ndarray, count: int) -> np.ndarray:
    """At the first of (m, d) points, the log-density of Cauchy columns with their quartiles."""
    ranked = np.sort(points, axis=0)
    low, middle, high = ranked[np.arange(1, 4) * len(points) // 4]
    scales = np.where(high > low, high - low, ranked[-1] - ranked[0])
    scales[scales == 0] = 1.0
    with np.errstate(over="ignore", under="ignore"):
        offsets = np.abs((points[:count] - middle) / scales).clip(max=1e150)
        return -(np.log1p(offsets * offsets) + np.log(scales) + math.log(math.pi)).sum(axis=1)
