"""Nearest neighbours over partitions: the nearest of all are among the nearest of each.

For a large k, each partition first gives only its likely share of the k. Together those show how
far the k-th neighbour can be, and a second round asks for any others that lie within that.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastkde._geometry.copies import has_many_copies
from fastkde._neighbours.kdtree import total_weight
from fastkde._neighbours.knn import DensityFormula, distinct_search, neighbours_likely_needed
from fastkde._neighbours.search import NeighbourSearch
from fastkde._partitions.survey import Survey

_NEIGHBOURS_PER_BLOCK = 1 << 20
_LEAST_FOR_TWO_ROUNDS = 64  # neighbours
_SPARE = 5  # standard deviations, by which a share exceeds its mean


class NearestSamples(NamedTuple):
    """For each query, the rising distances and the weights of some samples, both (m, any).

    They reach a weight of k and a positive distance, unless they are all that there are.
    """

    distances: np.ndarray
    weights: np.ndarray

    def needed(self, k: float) -> int | None:
        """The fewest columns that reach a weight of k and a positive distance for every query.

        None if all of them do not.
        """
        enough = self.reaching(k)
        return int(enough.argmax(axis=1).max(initial=0)) + 1 if enough.any(axis=1).all() else None

    def reaching(self, k: float) -> np.ndarray:
        """A mask of the samples at which a ball could end. A weight of 0 marks an empty place."""
        return (self.weights.cumsum(axis=1) >= k) & (self.distances > 0) & (self.weights > 0)

    def first(self, count: int | None) -> NearestSamples:
        return NearestSamples(*(field[:, :count].copy() for field in self))


class Share(NamedTuple):
    """The first round's answer for m queries, from one partition or from several."""

    samples: NearestSamples  # which may fall short of a weight of k
    edges: np.ndarray  # (m,): every nearer sample is among them


class Rest(NamedTuple):
    """The second round's answer, for the queries that need one."""

    rows: np.ndarray  # those queries, rising
    samples: NearestSamples


class PartitionSearch:
    """One partition's samples, with `weights` that are None or positive frequencies."""

    def __init__(
        self, points: np.ndarray, weights: np.ndarray | None, formula: DensityFormula
    ) -> None:
        self._points, self._weights, self._formula = points, weights, formula
        self._total = total_weight(weights, len(points))
        # Merging copies costs more than the tree, so it waits until there prove to be some.
        many = has_many_copies(points)
        self._search = None if many else NeighbourSearch(points, formula.metric, weights)

    def nearest(self, queries: np.ndarray) -> NearestSamples:
        if not len(queries):
            return NearestSamples(np.empty((0, 1)), np.empty((0, 1)))
        found = self._search and self._among(self._search, self._weights, queries, distinct=False)
        return found or self._among(*self._distinct, queries, distinct=True)

    def share(self, queries: np.ndarray) -> Share:
        """As many samples as this partition is likely to have among the k nearest of all."""
        search, (k, total, *_) = self._search or self._distinct[0], self._formula
        mean = k / total * search.n
        count = min(search.n, math.ceil(mean + _SPARE * math.sqrt(mean)) + _SPARE)
        distances, rows = search.nearest(queries, count)
        edges = np.full(len(queries), np.inf) if count == search.n else distances[:, -1].copy()
        weights = 1.0 if search.weights is None else search.weights[rows]
        return Share(NearestSamples(distances, weights * (distances < edges[:, None])), edges)

    def rest(self, queries: np.ndarray, edges: np.ndarray, bounds: np.ndarray) -> Rest:
        """What may matter within `bounds`, of the samples that a share with `edges` lacks."""
        rows = np.flatnonzero(edges <= bounds)
        found = self.nearest(queries[rows])
        weights = found.weights * (found.distances >= edges[rows, None])
        return Rest(rows, found._replace(weights=weights))

    def _among(
        self,
        search: NeighbourSearch,
        weights: np.ndarray | None,
        queries: np.ndarray,
        *,
        distinct: bool,
    ) -> Any:
        """A `NearestSamples`, or None if copies of a query crowd out its other neighbours."""
        k = self._formula.k
        count = neighbours_likely_needed(min(k, self._total), self._total, search.n)
        while True:
            distances, rows = search.nearest(queries, count)
            found = NearestSamples(
                distances, np.ones(rows.shape) if weights is None else weights[rows]
            )
            if (needed := found.needed(k)) or count == search.n:
                return found.first(needed)
            if not (distinct or distances[:, -1].all()):
                return None
            count = min(2 * count, search.n)

    @cached_property
    def _distinct(self) -> tuple[NeighbourSearch, np.ndarray]:
        return distinct_search(self._points, self._weights, self._formula.metric)


def merge_nearest(parts: list[NearestSamples], k: float) -> NearestSamples:
    """The nearest samples of several partitions together, cut to those that a weight of k needs."""
    distances, weights = map(np.hstack, zip(*parts, strict=True))
    order = np.argsort(distances, axis=1, kind="stable")  # it merges the sorted runs
    merged = NearestSamples(
        *(np.take_along_axis(field, order, axis=1) for field in (distances, weights))
    )
    return merged.first(merged.needed(k))


def merge_shares(parts: list[Share], k: float) -> Share:
    samples, edges = zip(*parts, strict=True)
    return Share(merge_nearest(list(samples), k), np.min(edges, axis=0))


def merge_rests(parts: list[Rest], k: float) -> Rest:
    """Each query's samples are packed side by side, so a part takes room only in its own rows."""
    rows = np.unique(np.concatenate([part.rows for part in parts]))
    used, places = np.zeros(len(rows), np.int64), []
    for part in parts:
        own, width = rows.searchsorted(part.rows), part.samples.distances.shape[1]
        places.append((own[:, None], used[own, None] + np.arange(width)))
        used[own] += width
    shape = (len(rows), int(used.max(initial=1)))
    packed = NearestSamples(np.full(shape, np.inf), np.zeros(shape))
    for part, place in zip(parts, places, strict=True):
        packed.distances[place], packed.weights[place] = part.samples
    return Rest(rows, merge_nearest([packed], k))


def complete(merged: Share, rest: Rest, k: float) -> NearestSamples:
    """The nearest samples of all, from both rounds."""
    if not len(rest.rows):
        return merged.samples
    return merge_rests([Rest(np.arange(len(merged.edges)), merged.samples), rest], k).samples


def bounds_on_kth(merged: Share, k: float) -> np.ndarray:
    """(m,) distances beyond which no sample matters, from the shares of all the partitions."""
    samples = merged.samples
    return samples.distances.min(axis=1, initial=np.inf, where=samples.reaching(k))


def two_rounds_pay(formula: DensityFormula, survey: Survey) -> bool:
    """Whether k is large and most partitions overlap. Sorted ones hold all of the k or none."""
    lows, highs = np.array([extent.ranges for extent in survey.extents]).swapaxes(0, 1)
    middle = np.quantile(lows / 2 + highs / 2, 0.5, axis=0, method="lower")
    overlapping = np.count_nonzero(((lows <= middle) & (middle <= highs)).all(axis=1))
    count = neighbours_likely_needed(formula.k, formula.total, survey.rows)
    return bool(overlapping > max(2, len(lows) / 2)) and count >= _LEAST_FOR_TWO_ROUNDS


def queries_per_block(formula: DensityFormula, rows: int) -> int:
    """How many queries go in a block, so that their neighbours are small enough to send."""
    return max(1, _NEIGHBOURS_PER_BLOCK // neighbours_likely_needed(formula.k, formula.total, rows))
