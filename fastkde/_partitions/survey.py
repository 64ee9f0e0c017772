"""What one pass learns of partitioned samples: sizes, ranges, moments and a bounded subsample."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastkde._geometry.ranges import column_ranges
from fastkde._inputs.weights import Weights
from fastkde._moments.moments import Moments, merge_moments, moments_of
from fastkde._selection.samples import Population, Samples


class Extent(NamedTuple):
    """The size, weight and bounding box of one partition that has weight."""

    number: int
    rows: int
    log_weight: float
    ranges: np.ndarray  # (2, d)
    checksums: np.ndarray  # (d,)

    def matches(self, points: np.ndarray) -> bool:
        """Whether a second reading has the rows of the first. A shuffle may reorder them."""
        return len(points) == self.rows and np.array_equal(_checksums(points), self.checksums)


class PrioritySample(NamedTuple):
    """The rows with the least keys u / w, for uniform u: Duffield's priority sampling.

    The least keys of a union are among the least of its parts, so draws merge.
    """

    points: np.ndarray
    weights: np.ndarray
    log_keys: np.ndarray

    def least(self, size: int) -> PrioritySample:
        if len(self.log_keys) <= size:
            return self
        rows = np.argpartition(self.log_keys, size - 1)[:size]
        return PrioritySample(*(field.take(rows, axis=0) for field in self))


class Survey(NamedTuple):
    """A summary of some partitions, which hold at least one row between them.

    The `total` of the weights and that of their `squares` are in a `unit`, so they cannot overflow.
    """

    extents: tuple[Extent, ...]
    unit: float  # a power of two
    total: float
    squares: float
    moments: Moments | None
    draw: PrioritySample
    most_drawn: int

    @property
    def rows(self) -> int:
        return sum(extent.rows for extent in self.extents)

    @property
    def is_whole(self) -> bool:
        """Whether the draw holds every row, in order."""
        return self.rows < self.most_drawn

    @property
    def ranges(self) -> np.ndarray:
        lows, highs = zip(*(extent.ranges for extent in self.extents), strict=True)
        return np.array([np.min(lows, axis=0), np.max(highs, axis=0)])

    def only(self, axes: np.ndarray) -> Survey:
        """The survey of some of the columns, for one without moments."""
        extents = tuple(
            extent._replace(ranges=extent.ranges[:, axes], checksums=extent.checksums[axes])
            for extent in self.extents
        )
        draw = self.draw._replace(points=self.draw.points.take(axes, axis=1))
        return self._replace(extents=extents, draw=draw)

    def subsample(self, like: Samples) -> Samples:
        """All the samples if they are few, and otherwise a fair draw that knows its population."""
        points, weights, log_keys = self.draw
        if self.is_whole:
            return like._replace(points=points, weights=None if like.weights is None else weights)
        # With τ the largest key, a row is drawn with chance min(1, w τ), and counts max(1, w τ).
        drawn = log_keys < log_keys.max()
        points, counts = points[drawn], None
        if like.weights is not None:
            logs = np.maximum(np.log(weights[drawn]) + log_keys.max(), 0.0)
            if like.frequencies:  # fractions of a copy stay fractions
                logs -= max(log_keys.max(), 0.0)
            counts = np.exp(np.minimum(logs, 700.0))
        for values, (low, high) in zip(points.T, self.ranges.T, strict=True):
            if (values == values[0]).all():  # a column may differ in a few rows only
                values[0] = high if values[0] == low else low
        size = self.total * (self.unit if like.frequencies else self.total / self.squares)
        population = Population(min(size, 1e300), self.moments)
        return like._replace(points=points, weights=counts, population=population)


def survey_of(samples: Samples, number: int, most_drawn: int, *, moments: bool) -> Survey | None:
    """The survey of one partition, whose `number` seeds its draw. None if it has no rows."""
    points, weights = samples.points, samples.weights
    if not (n := len(points)):
        return None
    scaled = Weights(weights, n)
    extent = Extent(number, n, scaled.log_total, column_ranges(points), _checksums(points))
    draw = _draw(points, weights, most_drawn, np.random.default_rng(number))
    found = moments_of(points, scaled.relative) if moments else None
    return Survey((extent,), scaled.unit, *scaled.sums, found, draw, most_drawn)


def merge_surveys(surveys: Sequence[Survey | None]) -> Survey | None:
    """The survey of these partitions in a row."""
    parts = [survey for survey in surveys if survey is not None]
    if len(parts) < 2:
        return parts[0] if parts else None
    unit, most_drawn = max(part.unit for part in parts), parts[0].most_drawn
    totals = [part.total * (part.unit / unit) for part in parts]
    moments = [
        part.moments._replace(weight=total)
        for part, total in zip(parts, totals, strict=True)
        if part.moments is not None
    ]
    fields = zip(*(part.draw for part in parts), strict=True)
    return Survey(
        tuple(extent for part in parts for extent in part.extents),
        unit,
        math.fsum(totals),
        math.fsum(part.squares * (part.unit / unit) ** 2 for part in parts),
        functools.reduce(merge_moments, moments) if moments else None,
        PrioritySample(*map(np.concatenate, fields)).least(most_drawn),
        most_drawn,
    )


def _checksums(points: np.ndarray) -> np.ndarray:
    """Each column's bits, added as integers so that the order of the rows does not matter."""
    return np.einsum("ij->j", points.view(np.uint64))


def _draw(
    points: np.ndarray, weights: np.ndarray | None, size: int, generator: np.random.Generator
) -> PrioritySample:
    n = len(points)
    if weights is not None or n < 4 * size:
        weights = np.ones(n) if weights is None else weights
        return PrioritySample(
            points, weights, np.log1p(-generator.random(n)) - np.log(weights)
        ).least(size)
    # The least of n uniform keys are spaced like exponentials, so the rest need not be made.
    keys = generator.standard_exponential(size).cumsum()
    keys /= keys[-1] + generator.standard_gamma(n + 1 - size)
    return PrioritySample(
        points.take(generator.choice(n, size, False), axis=0), np.ones(size), np.log(keys)
    )
