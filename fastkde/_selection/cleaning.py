"""The rows that selection sees: independent, distinct, and off any lattice or heap.

Held-out likelihood rewards a spike on every row that has a copy or a near copy, that shares a
rounded value, or that is one step along a chain. So choices are made without those, although every
row stays in the estimate.
"""

from typing import NamedTuple

import numpy as np

from fastkde._geometry.ranges import column_ranges
from fastkde._inputs.weights import Weights
from fastkde._selection.chains import independent_lag
from fastkde._selection.distinct_rows import draw_rows, with_safe_weights, without_majority
from fastkde._selection.near_copies import first_copies
from fastkde._selection.rounded_copies import first_recorded_copies
from fastkde._selection.rounding import Rounding, find_rounding
from fastkde._selection.samples import Population, Samples

_FEWEST_OFF_HEAPS, _LEAST_SHARE_OFF_HEAPS = 30, 0.1
_NEGLIGIBLE = 0.01  # observations, which the lightest rows may add up to and be dropped


class Cleaned(NamedTuple):
    """m independent observations in random order, so that the first few are a sample too."""

    points: np.ndarray  # (m, d), spread evenly over their rounding steps, and within the domain
    rows: np.ndarray  # (m,) numbers of the samples; one repeats if its weight is a frequency
    weights: np.ndarray | None  # (m,) relative, and including those of a row's copies
    size: float  # how many such observations all the samples, or their population, amount to
    rounding: tuple[Rounding, ...]  # for each column; `heaps` has only those that were set aside
    ranges: np.ndarray  # (2, d): the least and the greatest values of all the samples
    lag: int  # only one in so many rows was looked at, since they form a chain
    misleading: bool  # whether a chain, near copies or heaps were set aside

    @property
    def shares(self) -> np.ndarray:
        """(m,) weights that add up to 1."""
        return Weights(self.weights, len(self.rows)).shares()

    @property
    def own_size(self) -> float:
        """The effective number of these m observations."""
        return Weights(self.weights, len(self.rows)).effective_size

    @property
    def steps(self) -> np.ndarray:
        """(d,): the step to which each column was rounded, or 0."""
        return np.array([own.step for own in self.rounding])

    def first(self, count: int) -> Cleaned:
        weights = None if self.weights is None else without_majority(self.weights[:count])
        return self._replace(points=self.points[:count], rows=self.rows[:count], weights=weights)

    def as_samples(self, like: Samples, points: np.ndarray) -> Samples:
        """(m, d) points with these weights, for a selector that should choose for `size` rows."""
        population = Population(self.size, None) if self.size > 1.001 * self.own_size else None
        return Samples(points, self.weights, False, like.columns, like.domain, population)


def clean(samples: Samples, most: int) -> Cleaned:
    """At most about `most` observations of samples whose differences do not overflow.

    The result is deterministic and free of units. Frequency weights give that of repeated rows.
    """
    samples, generator = with_safe_weights(samples), np.random.default_rng(0)
    # The rows of a survey are no longer in their order.
    lag = 1 if samples.population else independent_lag(samples.points)
    thinned = samples._replace(
        points=samples.points[::lag],
        weights=None if samples.weights is None else samples.weights[::lag].copy(),
    )
    rows, weights, whole = _observations(thinned, most, generator)
    points, drawn = thinned.points[rows], _effective_size(weights)
    growth = samples.thinning() * (1.0 if whole else max(thinned.size() / drawn, 1.0))

    rounding = [find_rounding(column) for column in points.T]
    kept = _off_heaps(points, rounding)
    if not (heaped := not kept.all()):
        rounding = [own._replace(heaps=np.empty(0)) for own in rounding]
    rows, points, weights = rows[kept], points[kept], weights[kept]
    originals = first_recorded_copies(points, rounding)
    for column, own in zip(points.T, rounding, strict=True):
        if own.step or len(own.coarse):
            column += own.steps_at(column) * (generator.random(len(column)) - 0.5)
    if originals is not None:
        points = points[originals]
    if samples.domain is not None:
        points = samples.domain.fold(points)

    firsts, before = first_copies(points), _effective_size(weights)
    near_copies = bool((points[firsts] != points).any())
    kept = firsts == np.arange(len(rows))
    weights = np.bincount(firsts, weights, len(rows))[kept]
    weights = without_majority(weights) if len(weights) > 1 else weights
    # A draw shows only its share of each row's copies.
    copies = max(before / _effective_size(weights) - 1, 0.0)
    size = _effective_size(weights) * (1 + copies) / (1 / growth + copies)
    return Cleaned(
        points[kept],
        rows[kept] * lag,
        None if weights.min() == weights.max() else weights / weights.max(),
        size,
        tuple(rounding),
        column_ranges(samples.points),
        lag,
        lag > 1 or heaped or near_copies,
    )


def _observations(
    samples: Samples, most: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The shuffled rows of some observations, their weights, and whether they are all of them."""
    n, weights = len(samples.points), samples.weights
    counts = np.ceil(weights) if weights is not None and samples.frequencies else None
    whole = (n if counts is None else counts.sum()) <= most
    if whole:
        rows = np.lexsort(samples.points.T[::-1])  # so that the order of the rows does not matter
        weights = np.ones(n) if weights is None else weights[rows]
        counts = None if counts is None else counts[rows]
    else:
        rows, weights = draw_rows(samples, most)
        if weights.sum() == len(rows) or samples.frequencies:
            order = np.argsort(rows)
            rows, weights = rows[order], weights[order]
        counts = weights if samples.frequencies and samples.size() >= most else None
    if counts is not None:
        repeats = counts.astype(np.int64)
        rows, weights = rows.repeat(repeats), (weights / counts).repeat(repeats)
    if weights.min() < weights.max():
        ranked = np.sort(weights)
        light = np.cumsum(ranked).searchsorted(
            _NEGLIGIBLE * weights.sum() / _effective_size(weights)
        )
        kept = weights >= ranked[light]
        rows, weights = rows[kept], weights[kept]
    order = generator.permutation(len(rows))
    return rows[order], weights[order], whole


def _off_heaps(points: np.ndarray, rounding: list[Rounding]) -> np.ndarray:
    """A mask of the rows on no heap, or of all the rows if those are too few to choose from."""
    kept = np.ones(len(points), np.bool_)
    for column, own in zip(points.T, rounding, strict=True):
        if len(own.heaps):
            kept &= ~own.on_heap(column)
    enough = kept.sum() >= max(_FEWEST_OFF_HEAPS, _LEAST_SHARE_OFF_HEAPS * len(points))
    if enough and (kept.all() or np.ptp(points[kept], axis=0).all()):
        return kept
    return np.ones(len(points), np.bool_)


def _effective_size(weights: np.ndarray) -> float:
    return Weights(weights, len(weights)).effective_size
