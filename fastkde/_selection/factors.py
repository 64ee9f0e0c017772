"""Wider kernels where rows are sparse: λ = (r / the geometric mean of r)^power.

Here r is the distance to the k-th nearest of some reference rows, and λ is rounded to a power of
√2, its rung. In one dimension the power ½ is Abramson's (1982) square-root law.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.copies import once_each
from fastkde._selection.nearest_rows import kth_distances, nearby_rows
from fastkde._selection.search_sample import FEW_EDGES
from fastkde._selection.warped_rows import WarpedRows, in_bandwidths, placed

_NEIGHBOURS, _ROWS_PER_NEIGHBOUR_ON_LINE = 10, 32
_VALUES_TO_DITHER = 2.5  # within a kernel's width; with fewer, alternating rungs would show
_RARE = 0.01  # the share of rows below the lowest rung, since each rung costs a pass when scoring
_SPLIT_STEPS = 8
_MANY_ROWS, _FEW_COLUMNS = 8192, 3
_LOWEST, _HIGHEST = -16, 24
_WIDEST_SHARE = 1 / 4  # of a cycle, or of the distance between bounds
_HIGHEST_AMONG_WALLS = 2


class Law(NamedTuple):
    """How λ follows r. A jump suits data of two scales, such as a spike on a broad base."""

    power: float = 0.0
    jump: int = 0  # rungs that are added for the sparser of two groups of rows


class _Scale(NamedTuple):
    """From log₂ r to a rung that is not rounded yet."""

    law: Law
    typical: float  # the mean of log₂ r
    split: float  # the log₂ r above which the law's jump applies
    lowest: int
    highest: int

    def __call__(self, log_distances: np.ndarray) -> np.ndarray:
        rungs = (log_distances - self.typical) * (2 * self.law.power)
        if self.law.jump:
            rungs += self.law.jump * (log_distances > self.split)
        return rungs.clip(self.lowest, self.highest)


class FactorsInSpace(NamedTuple):
    reference: np.ndarray  # (m, d)
    metric: Bandwidth  # the unit of distance
    k: int
    scale: _Scale

    def rungs(self, points: np.ndarray) -> np.ndarray:
        """(n,) rungs of (n, d) points in the coordinates of the `reference` rows."""
        logs = _log_distances(self.reference, self.metric, self.k, points)
        return np.rint(self.scale(logs)).astype(np.int8)


class FactorsFromNearby(NamedTuple):
    """For many points in few columns: r² is that of a known row nearby, plus the distance²."""

    known: np.ndarray  # (m, d)
    metric: Bandwidth
    squares: np.ndarray  # (m,) r² at those rows
    scale: _Scale

    def rungs(self, points: np.ndarray) -> np.ndarray:
        """(n,) rungs of (n, d) points in the coordinates of the `known` rows."""
        squares, rows = nearby_rows(*in_bandwidths(self.metric, self.known, points))
        squares += self.squares.take(rows)
        return np.rint(self.scale(np.log2(squares) / 2)).astype(np.int8)


class FactorsOnLine(NamedTuple):
    edges: np.ndarray  # (m − 1,) ascending
    table: np.ndarray  # (m,) the rung between each two edges

    def rungs(self, points: np.ndarray) -> np.ndarray:
        """(n,) rungs of (n, 1) points."""
        return self.table[self.edges.searchsorted(points[:, 0])]


Factors = FactorsInSpace | FactorsFromNearby | FactorsOnLine


class Spacing:
    """How far apart two or more rows are, from which follow the factors of any law."""

    def __init__(self, rows: WarpedRows, metric: Bandwidth) -> None:
        self._rows, self._metric, self._reference = rows, metric, _by_weight(rows)
        (m, d), points, self._shares = self._reference.shape, rows.points, rows.shares
        # A curve shows all the noise in λ, so in one dimension more neighbours steady it.
        on_line = max(math.isqrt(2 * m), m // _ROWS_PER_NEIGHBOUR_ON_LINE) if d == 1 else 0
        self._k = min(m, 1 + max(_NEIGHBOURS, on_line))
        if d == 1:
            recorded = placed(rows.recorded, rows.warp, rows.domain)[:, 0]
            self._values, self._value_of_row = np.unique(recorded, return_inverse=True)
            points = self._values[:, None]
            self._shares = np.bincount(self._value_of_row, rows.shares)
        self._logs = _log_distances(self._reference, metric, self._k, points)

    def factors(self, law: Law) -> tuple[Factors, np.ndarray]:
        """The rule, and the (m,) rungs that it gives these rows."""
        logs, shares = self._logs, self._shares
        typical = float((shares * logs).sum())
        split = _two_means_split(logs, shares, typical) if law.jump else math.inf
        scale = _Scale(law, typical, split, _LOWEST, self._highest())
        below = np.cumsum(np.bincount(np.rint(scale(logs) - _LOWEST).astype(np.intp), shares))
        scale = scale._replace(lowest=_LOWEST + int(below.searchsorted(_RARE * 1.0001)))
        if (d := self._reference.shape[1]) > 1:
            rule: Factors = FactorsInSpace(self._reference, self._metric, self._k, scale)
            if len(logs) > _MANY_ROWS and d <= _FEW_COLUMNS:
                rule = FactorsFromNearby(self._rows.points, self._metric, np.exp2(2 * logs), scale)
            return rule, np.rint(scale(logs)).astype(np.int8)
        values, exact = self._values, scale(logs)
        widths = self._metric.scales * np.exp2(exact / 2)
        table = _dithered(exact, np.diff(values, prepend=-np.inf) * _VALUES_TO_DITHER < widths)
        return FactorsOnLine((values[1:] + values[:-1]) / 2, table), table[self._value_of_row]

    def _highest(self) -> int:
        """On a domain, a wide kernel has many images."""
        if (domain := self._rows.domain) is None:
            return _HIGHEST
        with np.errstate(over="ignore"):
            room = float((domain.lengths / self._metric.scales).min()) * _WIDEST_SHARE
        crowded = self._metric.factor is not None and domain.confined.sum() > FEW_EDGES
        return int(np.clip(2 * math.log2(room), 1, _HIGHEST_AMONG_WALLS if crowded else _HIGHEST))


def _dithered(exact: np.ndarray, dense: np.ndarray) -> np.ndarray:
    """(m,) whole rungs for values in order. The `dense` ones carry their rounding errors on.

    Where one rung gives way to the next all at once, a curve has a ripple of 8%.
    """
    carried = np.where(dense, exact, np.rint(exact))
    return np.diff(np.rint(np.cumsum(carried) + 0.001), prepend=0).astype(np.int8)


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
