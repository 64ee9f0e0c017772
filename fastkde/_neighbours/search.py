"""Exact searches around checked queries: the k nearest samples, and those within a radius."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastkde._inputs.limits import check_size
from fastkde._neighbours import line
from fastkde._neighbours.balls import Balls, find_within
from fastkde._neighbours.bracketing import SKETCHED_DIMENSION, Bracketing, bracketing_pays
from fastkde._neighbours.nearest import NeighbourOutput, NodeSplits, find_nearest, find_node_splits
from fastkde._neighbours.packets import PACKET, WIDE_EUCLIDEAN, Metric, Queries, squares_are_safe
from fastkde._neighbours.sketch import Sketch, sketch_leaves
from fastkde._runtime.arrays import aligned_empty, rough_median, scattered
from fastkde._runtime.parallel import thread_count
from fastkde._runtime.slices import Progress, run, task_count
from fastkde._tree.build import METRICS, TOO_FEW_TO_PRUNE, kd_tree, query_order, tree_in_order
from fastkde._tree.tree import LEAF, LEAVES_PER_TASK, Tree

_CANDIDATES_PER_PACKET = 1 << 14  # so that they stay in the second-level cache
_GAPS_PER_PACKET = 1 << 32  # if nothing is pruned; keeps Ctrl-C prompt
_VALUES_PER_BATCH = 1 << 19
# Brute force is considered from these sizes up, by trying a few of the queries on the tree.
_PROBE_DIMENSION, _PROBE_QUERIES, _PROBE_SAMPLES = 8, 48, 512
_PROBES = 8
_SHARE_WORTH_SKETCH, _SHARE_NOT_WORTH_PRUNING = 0.15, 0.4  # of the leaves, met by one query
_SHARE_WORTH_BRACKETS = 0.2  # at most
# From this width up, sorting the samples costs as much as scanning them all for so many queries.
_WIDE, _QUERIES_WORTH_SORTING = 16, 512
_QUERIES_WORTH_SKETCH, _SAMPLES_WORTH_SKETCH = 16, 512
# A few queries in a large tree share hardly any leaves, unless there are many columns.
_MOST_APART, _SAMPLES_PER_QUERY_APART = 128, 4096
_NOT_COUNTED = np.empty(0)
_METRIC_TYPES = {name: (0,) * (code + 1) for name, code in METRICS.items()}

Neighbours = tuple[np.ndarray, np.ndarray]


class _Index:
    """A tree over `points`, and what the searches derive from it when they first need it."""

    def __init__(self, points: np.ndarray, tree: Tree) -> None:
        self._points, self.tree = points, tree
        n_nodes = len(tree.low)
        first_rows, axes = np.empty(n_nodes, np.int64), np.empty(n_nodes, np.int64)
        self.splits = NodeSplits(first_rows, axes, np.empty(n_nodes))
        find_node_splits(tree, self.splits)

    @cached_property
    def sketch(self) -> Sketch:
        leaves = self.tree.leaves
        centre = rough_median(self._points, LEAF)
        spread = rough_median(np.abs(scattered(self._points, LEAF) - centre).max(axis=1), LEAF)
        scale = 1 / float(spread) if spread else 1.0
        rough = aligned_empty((leaves.size // 2,)).view(np.float32).reshape(leaves.shape)
        sketch = Sketch(rough, centre, scale)
        run(sketch_leaves, task_count(len(leaves), LEAVES_PER_TASK), leaves, sketch)
        return sketch


class NeighbourSearch:
    """Searches among `points`, finite float64 of shape (n, d), which must not change afterwards.

    Neighbours are ranked by (distance, row), with the same bits whichever route finds them. Only
    `radii_holding` reads the `weights`.
    """

    def __init__(self, points: np.ndarray, metric: str, weights: np.ndarray | None = None) -> None:
        self.points, self.metric, self.weights = points, metric, weights
        self.n, self.d = points.shape
        self._metric = _METRIC_TYPES[metric if self.d > 1 else "manhattan"]  # which needs no root
        self._queries_before_sorting = _QUERIES_WORTH_SORTING * (
            self.d >= _WIDE and self.n > _PROBE_SAMPLES
        )

    def prepare(self) -> None:
        """Build what the first query needs."""
        _ = self._unsorted if self._queries_before_sorting else self._sorted

    def nearest(self, queries: np.ndarray, k: int) -> Neighbours:
        """The distances and rows of the k nearest samples, each of shape (m, k)."""
        check_size(len(queries), k, "Listing k neighbours of each query")
        return self._find(queries, self._order(queries), k, all_ranks=True)[1:3]

    def kth_distance(self, queries: np.ndarray, k: int) -> np.ndarray:
        """The (m,) distances from (m, d) queries to their k-th nearest samples."""
        return self._kth_distance(queries, k, _NOT_COUNTED)

    def kth_positive_distance(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The k-th distances and a count of the samples at each query, both (m,).

        Where k or more samples lie at the query, the count is exact, and the distance is to the
        nearest other sample, or infinite. Elsewhere the count is only known to be below k.
        """
        coincident = np.zeros(len(queries))
        return self._kth_distance(queries, k, coincident), coincident

    def radii_holding(self, queries: np.ndarray, goals: np.ndarray, k: int) -> np.ndarray | None:
        """The (m,) least radii that hold the weights `goals`, (m,) or (1,), in about k samples.

        A radius of 0, and a few others, are NaN. It gives None if listing neighbours is quicker.
        """
        held = k
        if self.weights is not None and len(
            goals
        ):  # among light samples, a ball holds far more than k
            some = np.maximum(scattered(self.weights, _PROBE_SAMPLES), goals[0] / self.n)
            held = max(k, int((goals[0] / some).mean())) if some.all() else k
        may_pay = self.d < _WIDE and bracketing_pays(len(queries), held)
        if (
            not (may_pay and self._is_ordinary(queries))
            or self._share_met(queries, k) > _SHARE_WORTH_BRACKETS
        ):
            return None

        def estimate(few: np.ndarray) -> np.ndarray:
            return self._listed_kth(few, k, np.zeros(len(few)))

        sketch = self._sorted.sketch if self.d >= SKETCHED_DIMENSION else None
        order = self._order(queries)
        return self._bracketing.distances(self._metric, sketch, queries, order, goals, k, estimate)

    def map_nearest(
        self,
        queries: np.ndarray,
        k: int,
        function: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
        result: np.ndarray,
    ) -> np.ndarray:
        """Set `result[batch] = function(batch, distances, rows)` for small batches of the queries.

        Where that leaves NaN in a query's first value, it is asked again with more neighbours.
        """
        pending = self._order(queries)
        while len(pending):
            size = max(PACKET, _VALUES_PER_BATCH // (k + self.d + result[0].size))
            with Progress(task_count(len(pending), size)) as progress:
                for start in range(0, len(pending), size):
                    progress.reach(start // size)
                    batch = pending[start : start + size]
                    part = queries.take(batch, axis=0)
                    found = self._find(part, np.arange(len(part)), k, all_ranks=True)[1:3]
                    result[batch] = function(batch, *found)
            if k == self.n:
                break
            pending = pending[np.isnan(result.reshape(len(result), -1)[:, 0])[pending]]
            k = min(2 * k, self.n)
        return result

    def count_within(self, queries: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """How many samples are in the closed ball around each query."""
        counts = np.zeros(len(queries), np.int64)
        self._ball_search(queries)(Balls(radii, counts, np.empty(0, np.int64)))
        return counts

    def rows_within(self, queries: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """An object array that holds, for each query, those samples' rows in rising order."""
        search, counts = self._ball_search(queries), np.zeros(len(queries), np.int64)
        search(Balls(radii, counts, np.empty(0, np.int64)))
        check_size(int(counts.sum()), 1, "Listing the samples within r")
        stops = counts.cumsum()
        starts, rows = stops - counts, np.empty(counts.sum(), np.int64)
        search(Balls(radii, starts.copy(), rows))
        parts = list(
            map(rows.__getitem__, map(slice, starts.tolist(), stops.tolist(), strict=True))
        )
        if self.n > TOO_FEW_TO_PRUNE:  # or else they were met in order
            for part in parts:
                part.sort()
        return np.fromiter(parts, object, len(parts))

    def _kth_distance(self, queries: np.ndarray, k: int, coincident: np.ndarray) -> np.ndarray:
        by_count = self.d > 1 and self.weights is None
        distances = self.radii_holding(queries, np.array([float(k)]), k) if by_count else None
        if distances is None:
            return self._listed_kth(queries, k, coincident)
        if len(rows := np.flatnonzero(np.isnan(distances))):
            counts = np.zeros(len(rows) if len(coincident) else 0)
            distances[rows] = self._listed_kth(queries[rows], k, counts)
            coincident[rows[: len(counts)]] = counts
        return distances

    def _listed_kth(self, queries: np.ndarray, k: int, coincident: np.ndarray) -> np.ndarray:
        if self.d == 1:
            distances = np.empty(len(queries))
            arguments = self._sorted_values, queries[:, 0], k, distances, coincident
            run(line.kth_on_line, task_count(len(queries), line.QUERIES_PER_TASK), *arguments)
            return distances
        return self._find(queries, self._order(queries), k, False, coincident).distances[:, 0]

    def _order(self, queries: np.ndarray) -> np.ndarray:
        return self._sorted.tree.order if queries is self.points else query_order(queries, self.n)

    @cached_property
    def _squares_are_safe(self) -> bool:
        return squares_are_safe(self.points)

    def _is_ordinary(self, queries: np.ndarray) -> bool:
        return self._squares_are_safe and squares_are_safe(queries)

    def _metric_for(self, queries: np.ndarray) -> Metric:
        if self.metric == "euclidean" and self.d > 1 and not self._is_ordinary(queries):
            return (0,) * (WIDE_EUCLIDEAN + 1)
        return self._metric

    def _packets(
        self, queries: np.ndarray, order: np.ndarray, k: int, prune: bool = True
    ) -> tuple[int, Queries]:
        m = len(order)
        most = min(PACKET, _CANDIDATES_PER_PACKET // k, _GAPS_PER_PACKET // self.points.size)
        size = 1 << max(most.bit_length() - 1, 0)  # a power of two keeps to the order's cells
        if not prune and m:  # packets take equally long, so each thread should get as many
            size = task_count(m, task_count(m, size * thread_count()) * thread_count())
        return task_count(m, size), Queries(queries, order, size)

    def _find(
        self,
        queries: np.ndarray,
        order: np.ndarray,
        k: int,
        all_ranks: bool,
        coincident: np.ndarray = _NOT_COUNTED,
    ) -> NeighbourOutput:
        m = len(queries)
        # A scan for a few queries reads as much memory as one for a whole packet.
        if self._queries_before_sorting > (cost := max(m, PACKET)):
            self._queries_before_sorting -= cost
            index, share = self._unsorted, 1.0
        else:
            index, share = self._sorted, self._share_met(queries, k)
        sketched = share > _SHARE_WORTH_SKETCH and m >= _QUERIES_WORTH_SKETCH
        sketched = sketched and self.n >= _SAMPLES_WORTH_SKETCH and self._is_ordinary(queries)
        prune = share < _SHARE_NOT_WORTH_PRUNING
        few = m * (1 + (self.d / 9) ** 3) <= _MOST_APART and m * _SAMPLES_PER_QUERY_APART <= self.n
        options = all_ranks, sketched, prune, coincident
        return self._walk(index, queries, order, k, *options, apart=few and prune)

    def _walk(
        self,
        index: _Index,
        queries: np.ndarray,
        order: np.ndarray,
        k: int,
        all_ranks: bool,
        sketched: bool,
        prune: bool,
        coincident: np.ndarray = _NOT_COUNTED,
        apart: bool = False,
    ) -> NeighbourOutput:
        """Search in packets of queries, or one query at a time if they are far `apart`."""
        m = len(queries)
        n_tasks, packets = (
            (m, Queries(queries, order, 1)) if apart else self._packets(queries, order, k, prune)
        )
        distances = np.empty((m, k if all_ranks else 1))
        rows = np.empty((m, k if all_ranks else 0), np.int64)
        answer = NeighbourOutput(k, distances, rows, coincident, np.empty(n_tasks, np.int64))
        samples = index.tree, index.splits, index.sketch if sketched else None
        run(find_nearest, n_tasks, self._metric_for(queries), *samples, packets, answer, prune)
        return answer

    def _share_met(self, queries: np.ndarray, k: int) -> float:
        """The share of the leaves that pruning leaves to a query, or 0 if not worth finding out."""
        if self.d < _PROBE_DIMENSION or len(queries) < _PROBE_QUERIES or self.n < _PROBE_SAMPLES:
            return 0.0
        index, probes = self._sorted, queries[:: len(queries) // _PROBES][:_PROBES].copy()
        scans = self._walk(index, probes, np.arange(_PROBES), k, False, False, True).scans.sum()
        return float(scans / _PROBES / len(index.tree.leaves))

    def _ball_search(self, queries: np.ndarray) -> Callable[[Balls], None]:
        n_tasks, packets = self._packets(queries, self._order(queries), 1)
        metric = self._metric_for(queries)
        index = self._sorted if self.n > TOO_FEW_TO_PRUNE else self._unsorted
        return lambda balls: run(find_within, n_tasks, metric, index.tree, packets, balls)

    @cached_property
    def _sorted(self) -> _Index:
        self._queries_before_sorting = 0
        vars(self).pop("_unsorted", None)
        return _Index(self.points, kd_tree(self.points))

    @cached_property
    def _bracketing(self) -> Bracketing:
        return Bracketing(self._sorted.tree, self.weights)

    @cached_property
    def _unsorted(self) -> _Index:
        return _Index(self.points, tree_in_order(self.points, np.arange(self.n)))

    @cached_property
    def _sorted_values(self) -> np.ndarray:
        return np.sort(self.points, axis=None)
