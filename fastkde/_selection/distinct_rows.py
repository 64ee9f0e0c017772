"""Samples as the data-driven selectors see them: distinct rows, each with its observations.

Frequency weights and repeated rows give the same `DistinctRows`, and so the same bandwidth.
"""

from typing import NamedTuple

import numpy as np

from fastkde._moments.moments import beyond_rounding, refuse_constant
from fastkde._selection.rules import WAY_OUT
from fastkde._selection.samples import Samples

_SEED = 0
_LIGHTEST = 1e-100  # beside the heaviest weight; products of two stay in range
_MOST_POSITIONS = 2.0**62
_TALLEST_HEAP = 4.0  # times the copies of the rows beside it


class DistinctRows(NamedTuple):
    """m different rows, each of which was observed one or more times."""

    points: np.ndarray  # (m, d), distinct and sorted
    weights: np.ndarray  # (m,), of all the observations at a row; they add up to 1
    weight_of_one: np.ndarray  # (m,), of one observation there, which leaving one out removes

    @property
    def copies(self) -> np.ndarray:
        return self.weights / self.weight_of_one

    def size(self) -> float:
        """The effective number of observations."""
        return 1 / float((self.weights * self.weight_of_one).sum())

    def tie_chance(self) -> float:
        """The chance that two different observations are at the same row."""
        return float((self.weights * (self.weights - self.weight_of_one)).sum())

    def has_ties(self) -> bool:
        return bool(self.copies.max() > 1.01)

    def only(self, kept: np.ndarray) -> DistinctRows:
        """The rows of an (m,) mask, or all the rows if it marks fewer than two."""
        if not 2 <= np.count_nonzero(kept) < len(kept):
            return self
        total = self.weights[kept].sum()
        return DistinctRows(
            self.points[kept], self.weights[kept] / total, self.weight_of_one[kept] / total
        )

    def share_outside_heap(self) -> np.ndarray:
        """(m,): 1, or for a row with far more copies than its neighbours, the share to keep."""
        copies = self.copies
        beside = np.maximum(np.append(copies[1:], 0), np.append(0, copies[:-1]))
        return np.minimum(1, _TALLEST_HEAP * (beside + 1) / copies)

    def without_heaps(self) -> DistinctRows:
        """With each heap cut down to a few times the height of the rows beside it.

        A heap is a value that is far commoner than its neighbours, such as 0 in rainfall. Left
        whole, it would draw every selector towards a bandwidth of 0.
        """
        weights = self.weights * self.share_outside_heap()
        return DistinctRows(
            self.points, weights / weights.sum(), self.weight_of_one / weights.sum()
        )

    def without_ties(self) -> DistinctRows:
        """With the copies of a row as one heavier observation."""
        weights = without_majority(self.weights)
        weights = weights / weights.sum()
        return DistinctRows(self.points, weights, weights)


def with_safe_weights(samples: Samples) -> Samples:
    """The samples with weights that are safe to square, and that amount to two or more samples."""
    weights = samples.weights
    if weights is None:
        return samples
    heaviest = weights.max()
    if samples.frequencies and heaviest > 1:
        if heaviest > 1 / _LIGHTEST:
            weights = weights / (heaviest * _LIGHTEST)
        return samples._replace(weights=np.maximum(weights, _LIGHTEST))
    if weights.min() == heaviest:
        return samples._replace(weights=None)
    weights = without_majority(np.maximum(weights / heaviest, _LIGHTEST))
    return samples._replace(weights=weights, frequencies=False)


def combine_samples(samples: Samples) -> DistinctRows:
    return combine_equal_rows(samples.points, samples.weights, _weights_of_one(samples))


def combine_equal_rows(
    points: np.ndarray, weights: np.ndarray | None, weight_of_one: np.ndarray | None
) -> DistinctRows:
    """Sort (n, d) points and add up the weights of equal ones.

    `weights` and `weight_of_one` are (n,), on one scale. If None, each row is one observation.
    """
    n, d = points.shape
    if d == 1 and weights is None:
        rows = np.sort(points, axis=0)
    else:
        order = np.argsort(points[:, 0])
        first = points[order, 0]
        if d > 1 and (first[1:] == first[:-1]).any():
            order = np.lexsort(points.T[::-1])
        rows = points[order]
    is_new = rows[1:, 0] != rows[:-1, 0] if d == 1 else (rows[1:] != rows[:-1]).any(axis=1)
    if weights is None and is_new.all():
        return DistinctRows(rows, shares := np.full(n, 1 / n), shares)
    starts = np.flatnonzero(np.append(True, is_new))
    if weights is None or weight_of_one is None:
        return DistinctRows(
            rows[starts], np.diff(starts, append=n) / n, np.full(len(starts), 1 / n)
        )
    totals = np.add.reduceat(weights[order], starts)
    squares = np.add.reduceat((weights * weight_of_one)[order], starts)
    return DistinctRows(rows[starts], totals / totals.sum(), squares / totals / totals.sum())


def subsample(samples: Samples, most: int, slack: float = 1) -> Samples:
    """About `most` observations, drawn with a fixed seed, in which no column is constant.

    All are kept if they are within `slack` times that. A strided or stratified draw would follow a
    period in the rows, or be too even on sorted ones.
    """
    points, weights = samples.points, samples.weights
    total = samples.size() if samples.frequencies else len(points)
    if max(total, len(points)) > most * slack:
        rows, counts = draw_rows(samples, most)
        kept = points[rows]
        constant = np.flatnonzero(~_differ(kept, kept[0]).any(axis=0))
        if len(constant):  # a column may differ in a few rows only
            others = np.unique([np.argmax(_differ(points[:, j], kept[0, j])) for j in constant])
            kept, counts = (
                np.vstack([kept, points[others]]),
                np.append(counts, np.ones(len(others))),
            )
        points, weights = kept, None if weights is None else counts
    varies = np.asarray(_differ(points, points[0]).any(axis=0))
    refuse_constant(varies, samples.columns, WAY_OUT)
    return samples._replace(points=points, weights=weights)


def narrowing(samples: Samples, drawn: DistinctRows, *, rounded: bool) -> float:
    """The factor (m / n)^(1/(d+4)) from the bandwidth for a subsample to that for all the samples.

    Heaps count in neither size, and other ties only if the data are `rounded`.
    """
    growth = samples.size() * samples.thinning() / drawn.size()
    if not rounded:  # the reciprocal of a size then gains the chance of a tie
        kept = drawn.without_heaps()
        ties = kept.tie_chance() * kept.size()
        growth = (1 + ties) / (1 / growth + ties)
    return max(growth, 1.0) ** (-1 / (samples.columns.width + 4))


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    return weighted_quantile(values, weights, 0.5)


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The least of (n,) values, with (n,) weights, at or below which lies that share of them."""
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(below, (share - 1e-5) * below[-1])]])


def _differ(values: np.ndarray, first: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore"):
        return beyond_rounding(np.abs(values - first), first)


def draw_rows(samples: Samples, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of up to `size` rows, drawn by weight, and how often each was drawn."""
    generator = np.random.default_rng(_SEED)
    if samples.weights is None:
        return generator.choice(len(samples.points), size, False, shuffle=False), np.ones(size)
    ends = np.cumsum(samples.weights)
    if samples.frequencies and size <= ends[-1] < _MOST_POSITIONS:  # as if rows were repeated
        positions = generator.choice(int(ends[-1]), size, False, shuffle=False) + 0.5
    else:
        positions = generator.random(size) * ends[-1]
    rows, counts = np.unique(np.searchsorted(ends, np.sort(positions)), return_counts=True)
    return rows, counts.astype(np.float64)


def _weights_of_one(samples: Samples) -> np.ndarray | None:
    if samples.weights is None or not samples.frequencies:
        return samples.weights
    return np.minimum(samples.weights, 1.0)


def without_majority(weights: np.ndarray) -> np.ndarray:
    """Cut a weight that outweighs all the others together, since one sample has no spread."""
    top = int(weights.argmax())
    rest = weights[:top].sum() + weights[top + 1 :].sum()
    return np.minimum(weights, rest) if weights[top] > rest else weights
