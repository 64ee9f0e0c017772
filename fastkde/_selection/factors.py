"""Wider kernels where rows are sparse: λ = (r / the geometric mean of r)^power.

Here r is the distance to the k-th nearest of some reference rows, and λ is rounded to a power of
√2, its rung. In one dimension the power ½ is Abramson's (1982) square-root law.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.copies import once_each
from fastkde._selection.nearest_rows import kth_distances
from fastkde._selection.search_sample import FEW_EDGES
from fastkde._selection.warped_rows import WarpedRows, in_bandwidths

_NEIGHBOURS = 10
_RARE = 0.01  # the share of rows below the lowest rung, since each rung costs a pass when scoring
_SPLIT_STEPS = 8
_LOWEST, _HIGHEST = -16, 24
_WIDEST_SHARE = 1 / 4  # of a cycle, or of the distance between bounds
_HIGHEST_AMONG_WALLS = 2


class Law(NamedTuple):
    """How λ follows r. A jump suits data of two scales, such as a spike on a broad base."""

    power: float = 0.0
    jump: int = 0  # rungs that are added for the sparser of two groups of rows


class Factors(NamedTuple):
    """The rung of any point in the coordinates of the `reference` rows."""

    reference: np.ndarray  # (m, d)
    metric: Bandwidth  # the unit of distance
    k: int
    typical: float  # the mean of log₂ r
    law: Law
    split: float  # the log₂ r above which the law's jump applies
    lowest: int
    highest: int

    def rungs(self, points: np.ndarray) -> np.ndarray:
        """(n,) rungs of (n, d) points."""
        return self.rungs_at(_log_distances(self.reference, self.metric, self.k, points))

    def rungs_at(self, log_distances: np.ndarray) -> np.ndarray:
        rungs = np.rint((log_distances - self.typical) * (2 * self.law.power))
        if self.law.jump:
            rungs += self.law.jump * (log_distances > self.split)
        return rungs.clip(self.lowest, self.highest).astype(np.int8)


class Spacing:
    """How far apart two or more rows are, from which follow the factors of any law."""

    def __init__(self, rows: WarpedRows, metric: Bandwidth) -> None:
        self._rows, self._metric, self._reference = rows, metric, _by_weight(rows)
        m, d = self._reference.shape
        # A curve shows every jump in λ, so in one dimension more neighbours steady it.
        self._k = min(m, 1 + max(_NEIGHBOURS, math.isqrt(m) if d == 1 else 0))
        self._logs = _log_distances(self._reference, metric, self._k, rows.points)

    def factors(self, law: Law) -> tuple[Factors, np.ndarray]:
        """The rule, and the (m,) rungs that it gives these rows."""
        shares = self._rows.shares
        typical, highest = float((shares * self._logs).sum()), self._highest()
        split = _two_means_split(self._logs, shares, typical) if law.jump else math.inf
        rule = typical, law, split, _LOWEST, highest
        factors = Factors(self._reference, self._metric, self._k, *rule)
        rungs = factors.rungs_at(self._logs)
        below = np.cumsum(np.bincount(rungs - _LOWEST, shares))
        lowest = _LOWEST + int(below.searchsorted(_RARE * 1.0001))
        return factors._replace(lowest=lowest), np.maximum(rungs, np.int8(lowest))

    def _highest(self) -> int:
        """On a domain, a wide kernel has many images."""
        if (domain := self._rows.domain) is None:
            return _HIGHEST
        with np.errstate(over="ignore"):
            room = float((domain.lengths / self._metric.scales).min()) * _WIDEST_SHARE
        crowded = self._metric.factor is not None and domain.confined.sum() > FEW_EDGES
        return int(np.clip(2 * math.log2(room), 1, _HIGHEST_AMONG_WALLS if crowded else _HIGHEST))


def _two_means_split(values: np.ndarray, shares: np.ndarray, split: float) -> float:
    """The threshold that lies halfway between the means of the (m,) values on its two sides."""
    for _ in range(_SPLIT_STEPS):
        if (above := values > split).all() or not above.any():
            break
        split = sum(float(np.average(values[s], weights=shares[s])) for s in (above, ~above)) / 2
    return split


def _by_weight(rows: WarpedRows) -> np.ndarray:
    """Rows of equal standing: each is kept with a chance in proportion to its weight, up to 1."""
    if rows.cleaned.weights is None:
        return rows.points
    chances = rows.shares * rows.cleaned.own_size
    kept = np.diff(np.floor(np.cumsum(np.minimum(chances, 1)) + 0.5), prepend=0) > 0
    return rows.points[kept] if kept.sum() > 1 else rows.points


def _log_distances(
    reference: np.ndarray, metric: Bandwidth, k: int, points: np.ndarray
) -> np.ndarray:
    def distances(queries: np.ndarray) -> np.ndarray:
        rows, queries = in_bandwidths(metric, reference, queries)
        return kth_distances(rows, queries, k)

    return np.log2(np.maximum(once_each(distances, points), 1e-100))
