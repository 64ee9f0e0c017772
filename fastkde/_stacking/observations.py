"""The rows on which members are fitted and compared: cleaned ones, with the heaps put back."""

import itertools
from typing import NamedTuple

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._inputs.weights import Weights
from fastkde._selection.cleaning import Cleaned, clean
from fastkde._selection.rounding import Rounding, find_rounding
from fastkde._selection.samples import Samples

_HEAP_WIDTH = 0.25  # of a rule-of-thumb bandwidth
_MOST_COPIES = 1 << 18
_MOST_FOLDS, _FEWEST_FOLDS = 5, 3
_ROWS_FOR_FEWEST_FOLDS = 4000


class Blurred(NamedTuple):
    """The rows that a member is fitted to."""

    points: np.ndarray  # (m, d)
    weights: np.ndarray | None  # (m,), of moderate size
    rows: np.ndarray | None  # (m,) numbers of the samples, unless each is here once and in order

    def weights_left(self, left: np.ndarray) -> np.ndarray:
        """(m,) weights, when each of the n samples keeps this share of its own."""
        left = left if self.rows is None else left[self.rows]
        return left if self.weights is None else left * self.weights


class Blur(NamedTuple):
    """Random noise that hides rounding and heaps, on which a fitted density would grow spikes."""

    rounding: tuple[Rounding, ...]
    heap_widths: np.ndarray  # (d,) standard deviations
    domain: Domain | None

    def __call__(self, points: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """(n, d) blurred points, which are the same array if there is nothing to hide."""
        if not self._hides_any:
            return points
        points = points.copy()
        for column, own, width in zip(points.T, self.rounding, self.heap_widths, strict=True):
            heaped = np.flatnonzero(own.on_heap(column))
            if own.step or len(own.coarse):
                column += own.steps_at(column) * (generator.random(len(column)) - 0.5)
            column[heaped] += width * generator.standard_normal(len(heaped))
        return points if self.domain is None else self.domain.fold(points)

    def of_samples(self, samples: Samples, generator: np.random.Generator) -> Blurred:
        """All the samples. The copies that a frequency counts are blurred apart, up to a limit."""
        weights = Weights(samples.weights, len(samples.points)).relative
        if weights is None or not (samples.frequencies and self._hides_any):
            return Blurred(self(samples.points, generator), weights, None)
        copies = np.rint(weights * (min(samples.size(), _MOST_COPIES) / weights.sum()))
        copies = np.maximum(copies, 1).astype(np.int64)
        rows = np.arange(len(copies)).repeat(copies)
        return Blurred(self(samples.points[rows], generator), (weights / copies)[rows], rows)

    @property
    def _hides_any(self) -> bool:
        return any(own.step or len(own.coarse) or len(own.heaps) for own in self.rounding)


class Observations(NamedTuple):
    """m independent rows in random order, so that each run of them is a fold."""

    points: np.ndarray  # (m, d), blurred
    recorded: np.ndarray  # (m, d), as they were given
    rows: np.ndarray  # (m,) numbers of the samples
    counts: np.ndarray  # (m,) weights that add up to the effective number of these rows
    population: float  # how many observations all the samples amount to
    blur: Blur
    cleaned: Cleaned

    @property
    def size(self) -> float:
        return float(self.counts.sum())

    @property
    def weights(self) -> np.ndarray | None:
        return None if self.counts.min() == self.counts.max() else self.counts

    @property
    def training_size(self) -> float:
        """Of all the folds but one."""
        return self.size * (1 - 1 / len(self.folds()))

    def folds(self) -> list[slice]:
        m = len(self.points)
        count = min(m, _MOST_FOLDS if m < _ROWS_FOR_FEWEST_FOLDS else _FEWEST_FOLDS)
        return [
            slice(*ends) for ends in itertools.pairwise(m * k // count for k in range(count + 1))
        ]


def observe(samples: Samples, most: int, generator: np.random.Generator) -> Observations:
    """At most about `most` observations of the samples."""
    cleaned = clean(samples, most)
    recorded = samples.points[cleaned.rows]
    set_aside = any(len(own.heaps) for own in cleaned.rounding)
    rounding = cleaned.rounding
    if not set_aside:  # cleaning keeps quiet about heaps that hold nearly all the rows
        rounding = tuple(map(find_rounding, recorded.T))
        rounding = tuple(
            own._replace(heaps=found.heaps)
            for own, found in zip(cleaned.rounding, rounding, strict=True)
        )
    # A column may vary only in rows that were not drawn.
    constant, lengths = np.ptp(cleaned.points, axis=0) == 0, np.ptp(cleaned.ranges, axis=0)
    rounding = tuple(
        Rounding(lengths[axis] / 2) if constant[axis] else own for axis, own in enumerate(rounding)
    )
    widths = [
        _heap_width(column, own) if len(own.heaps) else 0.0
        for column, own in zip(recorded.T, rounding, strict=True)
    ]
    blur = Blur(rounding, np.array(widths), samples.domain)
    points, rows, shares, population = cleaned.points, cleaned.rows, cleaned.shares, cleaned.size
    if set_aside:
        heaped, heap_shares = _heap_rows(samples, cleaned, generator)
        kept = 1 - heap_shares.sum()
        points = np.vstack([points, blur(samples.points[heaped], generator)])
        rows, shares = np.append(rows, heaped), np.append(shares * kept, heap_shares)
        population /= kept
    elif any(widths) or constant.any():
        points = blur(recorded, generator)
    order = generator.permutation(len(rows))
    size = Weights(shares, len(rows)).effective_size
    counts = shares[order] * (size / shares.sum())
    return Observations(
        points[order],
        samples.points[rows[order]],
        rows[order],
        counts,
        max(population, size),
        blur,
        cleaned,
    )


def _heap_width(column: np.ndarray, rounding: Rounding) -> float:
    values = np.unique(column) if rounding.on_heap(column).mean() > 0.5 else column
    spread = float(np.subtract(*np.quantile(values, [0.75, 0.25])))
    return _HEAP_WIDTH * spread * len(values) ** -0.2


def _heap_rows(
    samples: Samples, cleaned: Cleaned, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows on heaps, in proportion to the cleaned rows, and their shares of all the weight."""
    heaped = np.zeros(len(samples.points), np.bool_)
    for column, own in zip(samples.points.T, cleaned.rounding, strict=True):
        if len(own.heaps):
            heaped |= own.on_heap(column)
    weights, rows = Weights(samples.weights, len(heaped)), np.flatnonzero(heaped)
    share = min(float(weights.shares()[rows].sum()), 0.99)
    count = max(round(cleaned.own_size * share / (1 - share)), 1)
    return rows[weights.take(rows).even_rows(count)], np.full(count, share / count)
