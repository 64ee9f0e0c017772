"""The k-nearest-neighbour density, p = k / (n V).

V is the volume of the smallest ball around the query that holds a weight of k. Where c ≥ k samples
lie at the query itself, that ball is a point. They are then spread over a cube whose side s is the
distance to the nearest other sample, p = c / (n sᵈ), which is exact for a full lattice.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastkde._geometry.copies import has_many_copies, once_each
from fastkde._geometry.groups import distinct_rows
from fastkde._inputs.parameters import read_choice
from fastkde._inputs.tables import read_queries, read_samples
from fastkde._neighbours.counting import ROUNDING, finish_densities, weigh_neighbours
from fastkde._neighbours.kdtree import read_neighbour_count
from fastkde._neighbours.search import NeighbourSearch
from fastkde._tree.build import METRICS

_NONE_LEFT_OUT, _ONE_LEFT_OUT = np.zeros(1), np.ones(1)
_FEW_ROWS = 512  # among so few, copies and rows without weight cost less than removing them


def knn_density(
    X: ArrayLike, Q: ArrayLike, k: int, *, metric: str = "euclidean", log: bool = False
) -> np.ndarray:
    """Estimate the density as k / (n V), where the ball of volume V reaches the k-th neighbour.

    Where c ≥ k samples coincide with a query, the estimate is c / (n sᵈ) instead, with s the
    distance to the nearest other sample, or 1 if there is none.

    Parameters
    ----------
    X : array-like of shape (n, d) or (n,)
        The samples.
    Q : array-like of shape (m, d) or (m,)
        The queries.
    k : int
    metric : {"euclidean", "manhattan", "chebyshev"}, default "euclidean"
    log : bool, default False
        Return the log-density, which neither overflows nor underflows.

    Returns
    -------
    ndarray of shape (m,)

    Examples
    --------
    >>> knn_density([0, 1, 2, 4], [0.5, 3], k=2)
    array([0.5 , 0.25])
    """
    samples = read_samples(X)
    queries = read_queries(Q, samples.columns, "knn_density")
    n, d = samples.values.shape
    formula = DensityFormula(
        read_neighbour_count(k, "k", n), n, d, read_choice(metric, METRICS, "metric")
    )
    points = samples.points()
    density = NeighbourDensity(points, None, formula)
    values = density.log_density(points) if Q is X else queries.map(density.log_density)
    with np.errstate(over="ignore", under="ignore"):
        return values if log else np.exp(values, out=values)


def automatic_k(total: float, effective_size: float, d: int) -> float:
    """√n, or from d = 4 the smaller n^(4 / (d + 4)), the order that minimises the squared error.

    n is the `total` weight. Light weights, such as those that add up to 1, understate how many
    samples there are. Then n is Kish's `effective_size`, and k is the weight of so many samples.
    """
    n = effective_size if effective_size > total * (1 + ROUNDING) else total
    count = max(1, round(n ** min(0.5, 4 / (d + 4))))
    return count if n == total else total * (count / n)


class DensityFormula(NamedTuple):
    """Turns neighbours' distances into log-densities, however the neighbours were found."""

    k: float  # the weight within the ball; an integer if there are no weights
    total: float  # the number of samples, or their weight
    d: int
    metric: str

    def from_radii(
        self, radii: np.ndarray, coincident: np.ndarray, left_out: np.ndarray = _NONE_LEFT_OUT
    ) -> np.ndarray:
        """The (m,) log-densities, from the result of `NeighbourSearch.kth_positive_distance`.

        They overwrite `radii`. `left_out`, (1,) or (m,), is a weight at the query itself that does
        not count.
        """
        k, total, d, metric = self
        if metric == "euclidean":
            log_ball = d / 2 * math.log(math.pi) - math.lgamma(d / 2 + 1)
        else:
            log_ball = d * math.log(2) - math.lgamma(d + 1) * (metric == "manhattan")
        logs = np.log(radii, radii)
        finish_densities(logs, coincident, left_out, float(k), float(total), d, log_ball)
        return logs

    def from_neighbours(
        self,
        distances: np.ndarray,
        weights: np.ndarray,
        complete: bool,
        left_out: np.ndarray = _NONE_LEFT_OUT,
    ) -> np.ndarray:
        """The (m,) log-densities, from neighbours' rising distances and weights, both (m, any).

        A query that needs more neighbours gets NaN, unless they are the `complete` set.
        """
        found = np.empty(len(distances)), np.empty(len(distances))
        weigh_neighbours(distances, weights, float(self.k), left_out, complete, *found)
        return self.from_radii(*found, left_out)


def neighbours_likely_needed(k: float, total: float, n: int) -> int:
    """How many of n weighted samples usually hold a weight of k, and reach past the query."""
    mean = k / total * n
    return min(n, math.ceil(mean + math.sqrt(mean)) + 1)


class NeighbourDensity:
    """The density of `points`, which it keeps, with `weights` that are None or frequencies."""

    def __init__(
        self, points: np.ndarray, weights: np.ndarray | None, formula: DensityFormula
    ) -> None:
        self._points, self._weights, self._formula = points, weights, formula
        # Without weights the k-th distance is enough, but merging many copies is quicker still.
        counts_rows = weights is None and (formula.d == 1 or not has_many_copies(points))
        self._search = NeighbourSearch(points, formula.metric) if counts_rows else None

    def log_density(self, queries: np.ndarray) -> np.ndarray:
        return once_each(self._log_density, queries)

    def leave_one_out(self) -> np.ndarray:
        """The log-density at each sample without one repeat of it, or all of a weight below 1."""
        most = 1.0 if self._weights is None else min(self._weights.max(), 1.0)
        if self._formula.k * (1 - ROUNDING) > (others := self._formula.total - most):
            raise ValueError(
                f"n_neighbors is {self._formula.k:.10g}, "
                f"but leaving one out keeps only {others:g} samples."
            )
        if self._weights is None:
            return once_each(lambda once: self._log_density(once, _ONE_LEFT_OUT), self._points)
        return self._log_density(self._points, np.minimum(self._weights, 1.0))

    def _log_density(
        self, queries: np.ndarray, left_out: np.ndarray = _NONE_LEFT_OUT
    ) -> np.ndarray:
        formula = self._formula
        if self._search is not None:
            k = int(formula.k + left_out[0])
            return formula.from_radii(*self._search.kth_positive_distance(queries, k), left_out)
        search = self._weighted[0]
        k = neighbours_likely_needed(formula.k, formula.total, search.n)
        radii = search.radii_holding(queries, (formula.k + left_out) * (1 - ROUNDING), k)
        if radii is None:
            return self._by_lists(queries, k, left_out)
        logs = formula.from_radii(radii, np.zeros(len(queries)), left_out)
        if len(rows := np.flatnonzero(np.isnan(logs))):
            own = left_out[rows] if len(left_out) > 1 else left_out
            logs[rows] = self._by_lists(queries[rows], k, own)
        return logs

    def _by_lists(self, queries: np.ndarray, k: int, left_out: np.ndarray) -> np.ndarray:
        """From the weights of the k nearest distinct samples, or more where those fall short."""
        formula, (search, weights) = self._formula, self._weighted

        def densities(batch: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
            own = left_out[batch] if len(left_out) > 1 else left_out
            return formula.from_neighbours(distances, weights[rows], rows.shape[1] == search.n, own)

        return search.map_nearest(queries, k, densities, np.empty(len(queries)))

    @cached_property
    def _weighted(self) -> tuple[NeighbourSearch, np.ndarray]:
        if self._weights is not None and len(self._points) <= _FEW_ROWS:
            return NeighbourSearch(self._points, self._formula.metric, self._weights), self._weights
        return distinct_search(self._points, self._weights, self._formula.metric)


def distinct_search(
    points: np.ndarray, weights: np.ndarray | None, metric: str
) -> tuple[NeighbourSearch, np.ndarray]:
    """A search among the distinct points that have weight, and the total weight of each."""
    points, groups = distinct_rows(points)
    totals = np.bincount(groups, weights).astype(np.float64, copy=False)
    if not totals.all():
        points, totals = points[totals > 0], totals[totals > 0]
    return NeighbourSearch(points, metric, totals), totals
