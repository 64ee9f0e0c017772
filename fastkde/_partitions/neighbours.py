"""Nearest neighbours over partitions: the nearest of all are among the nearest of each."""

from typing import Any, NamedTuple

import numpy as np

from fastkde._geometry.copies import has_many_copies
from fastkde._neighbours.kdtree import total_weight
from fastkde._neighbours.knn import DensityFormula, distinct_search, neighbours_likely_needed
from fastkde._neighbours.search import NeighbourSearch
from fastkde._runtime.lazy import cached_property

_NEIGHBOURS_PER_BLOCK = 1 << 20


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
        enough = (self.weights.cumsum(axis=1) >= k) & (self.distances > 0)
        return int(enough.argmax(axis=1).max(initial=0)) + 1 if enough[:, -1].all() else None

    def first(self, count: int | None) -> "NearestSamples":
        return NearestSamples(*(field[:, :count].copy() for field in self))


class PartitionSearch:
    """One partition's samples, with `weights` that are None or positive frequencies."""

    def __init__(
        self, points: np.ndarray, weights: np.ndarray | None, formula: DensityFormula
    ) -> None:
        self._points, self._weights, self._formula = points, weights, formula
        self._total = total_weight(weights, len(points))
        # Merging copies costs more than the tree, so it waits until there prove to be some.
        self._search = None if has_many_copies(points) else NeighbourSearch(points, formula.metric)

    def nearest(self, queries: np.ndarray) -> NearestSamples:
        if not len(queries):
            return NearestSamples(np.empty((0, 1)), np.empty((0, 1)))
        found = self._search and self._among(self._search, self._weights, queries, distinct=False)
        return found or self._among(*self._distinct, queries, distinct=True)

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


def queries_per_block(formula: DensityFormula, rows: int) -> int:
    """How many queries go in a block, so that their neighbours are small enough to send."""
    return max(1, _NEIGHBOURS_PER_BLOCK // neighbours_likely_needed(formula.k, formula.total, rows))
