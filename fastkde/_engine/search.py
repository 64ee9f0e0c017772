"""Exact searches around checked queries: the k nearest samples, and those within a radius."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastkde._core import line
from fastkde._core.balls import Balls, find_within
from fastkde._core.nearest import Answer, Signposts, find_nearest, place_signposts
from fastkde._core.packets import PACKET, WIDE_EUCLIDEAN, Metric, Queries, squares_are_safe
from fastkde._core.sketch import Sketch, sketch_leaves
from fastkde._core.tree import CHEBYSHEV, EUCLIDEAN, LEAF, LEAVES_PER_TASK, MANHATTAN, Tree
from fastkde._engine.arrays import aligned_empty
from fastkde._engine.slices import Progress, run, task_count
from fastkde._engine.trees import kd_order, kd_tree

METRICS = {"euclidean": EUCLIDEAN, "manhattan": MANHATTAN, "chebyshev": CHEBYSHEV}

_CANDIDATES_PER_PACKET = 1 << 14  # so that they stay in the second-level cache
_GAPS_PER_PACKET = 1 << 32  # if nothing is pruned; keeps Ctrl-C prompt
_VALUES_PER_BATCH = 1 << 19
_SAMPLES_WORTH_ORDERED_QUERIES = 4 * LEAF
# Brute force is considered from these sizes up, by trying a few of the queries on the tree.
_PROBE_DIMENSION, _PROBE_QUERIES, _PROBE_SAMPLES = 8, 48, 512
_PROBES = 8
_SHARE_WORTH_SKETCH, _SHARE_NOT_WORTH_PRUNING = 0.15, 0.4  # of the leaves, met by one query


class Search:
    """Searches among `points`, finite float64 of shape (n, d), which must not change afterwards.

    Neighbours are ranked by (distance, row), with the same bits whichever route finds them.
    """

    def __init__(self, points: np.ndarray, metric: str) -> None:
        self.points, self.metric = points, metric
        self.n, self.d = points.shape
        self._squares_are_safe = squares_are_safe(points.reshape(-1))

    @cached_property
    def tree(self) -> Tree:
        return kd_tree(self.points)

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances and rows of the k nearest samples, each of shape (m, k)."""
        answer = self._find(queries, self._order(queries), k, all_ranks=True)
        return answer.distances, answer.rows

    def kth_distance(self, queries: np.ndarray, k: int) -> np.ndarray:
        if self.d > 1:
            return self._find(queries, self._order(queries), k, all_ranks=False).distances[:, 0]
        distances = np.empty(len(queries))
        n_tasks = task_count(len(queries), line.QUERIES_PER_TASK)
        run(line.kth_on_line, n_tasks, self._sorted_values, queries.reshape(-1), k, distances)
        return distances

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
                    answer = self._find(part, np.arange(len(batch)), k, all_ranks=True)
                    result[batch] = function(batch, answer.distances, answer.rows)
            if k == self.n:
                break
            pending = pending[np.isnan(result.reshape(len(result), -1)[:, 0])[pending]]
            k = min(2 * k, self.n)
        return result

    def count_within(self, queries: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """How many samples are in the closed ball around each query."""
        counts = np.zeros(len(queries), np.int64)
        self._visit_balls(queries, radii, counts, np.empty(0, np.int64))
        return counts

    def rows_within(self, queries: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """An object array that holds, for each query, those samples' rows in rising order."""
        counts = self.count_within(queries, radii)
        stops = np.cumsum(counts)
        starts, rows = stops - counts, np.empty(counts.sum(), np.int64)
        self._visit_balls(queries, radii, starts.copy(), rows)
        parts = [rows[run] for run in map(slice, starts.tolist(), stops.tolist())]
        for part in parts:
            part.sort()
        return np.fromiter(parts, object, len(parts))

    def _order(self, queries: np.ndarray) -> np.ndarray:
        if queries is self.points:
            return self.tree.order
        worthwhile = len(queries) > PACKET and self.n > _SAMPLES_WORTH_ORDERED_QUERIES
        return kd_order(queries) if worthwhile else np.arange(len(queries))

    def _is_ordinary(self, queries: np.ndarray) -> bool:
        return self._squares_are_safe and squares_are_safe(queries.reshape(-1))

    def _metric_for(self, queries: np.ndarray) -> Metric:
        code = METRICS[self.metric]
        if code == EUCLIDEAN and not self._is_ordinary(queries):
            code = WIDE_EUCLIDEAN
        return (0,) * (code + 1)

    def _packets(self, queries: np.ndarray, order: np.ndarray, k: int) -> tuple[int, Queries]:
        most = min(PACKET, _CANDIDATES_PER_PACKET // k, _GAPS_PER_PACKET // self.points.size)
        size = 1 << max(most.bit_length() - 1, 0)  # a power of two keeps to the order's cells
        return task_count(len(order), size), Queries(queries, order, size)

    def _find(self, queries: np.ndarray, order: np.ndarray, k: int, *, all_ranks: bool) -> Answer:
        share = self._share_met(queries, k)
        sketched = share > _SHARE_WORTH_SKETCH and self._is_ordinary(queries)
        sketch = self._sketch if sketched else None
        return self._walk(queries, order, k, all_ranks, sketch, share < _SHARE_NOT_WORTH_PRUNING)

    def _walk(
        self,
        queries: np.ndarray,
        order: np.ndarray,
        k: int,
        all_ranks: bool,
        sketch: Sketch | None,
        prune: bool,
    ) -> Answer:
        m = len(queries)
        n_tasks, packets = self._packets(queries, order, k)
        distances = np.empty((m, k if all_ranks else 1))
        rows = np.empty((m, k if all_ranks else 0), np.int64)
        answer = Answer(k, distances, rows, np.empty(n_tasks, np.int64))
        metric = self._metric_for(queries)
        run(
            find_nearest,
            n_tasks,
            metric,
            self.tree,
            self._signposts,
            sketch,
            packets,
            answer,
            prune,
        )
        return answer

    def _share_met(self, queries: np.ndarray, k: int) -> float:
        """The share of the leaves that pruning leaves to a query, or 0 if not worth finding out."""
        if self.d < _PROBE_DIMENSION or len(queries) < _PROBE_QUERIES or self.n < _PROBE_SAMPLES:
            return 0.0
        probes = queries[:: len(queries) // _PROBES][:_PROBES].copy()
        scans = self._walk(probes, np.arange(_PROBES), k, False, None, True).scans.sum()
        return float(scans / _PROBES / len(self.tree.leaves))

    def _visit_balls(
        self, queries: np.ndarray, radii: np.ndarray, cursors: np.ndarray, rows: np.ndarray
    ) -> None:
        metric = self._metric_for(queries)
        limits = _largest_squares(radii) if len(metric) - 1 == EUCLIDEAN else radii
        n_tasks, packets = self._packets(queries, self._order(queries), 1)
        run(find_within, n_tasks, metric, self.tree, packets, Balls(limits, cursors, rows))

    @cached_property
    def _sorted_values(self) -> np.ndarray:
        return np.sort(self.points, axis=None)

    @cached_property
    def _signposts(self) -> Signposts:
        n_nodes = len(self.tree.low)
        first_rows, axes = np.empty(n_nodes, np.int64), np.empty(n_nodes, np.int64)
        signposts = Signposts(first_rows, axes, np.empty(n_nodes))
        place_signposts(self.tree, signposts)
        return signposts

    @cached_property
    def _sketch(self) -> Sketch:
        leaves = self.tree.leaves
        sample = self.points[:: max(1, self.n // LEAF)]
        centre = np.sort(sample, axis=0)[len(sample) // 2]
        spread = np.sort(np.abs(sample - centre).max(axis=1))[len(sample) // 2]
        scale = 1 / float(spread) if spread else 1.0
        rough = aligned_empty((leaves.size // 2,)).view(np.float32).reshape(leaves.shape)
        sketch = Sketch(rough, centre.copy(), scale)
        run(sketch_leaves, task_count(len(leaves), LEAVES_PER_TASK), leaves, sketch)
        return sketch


def _largest_squares(radii: np.ndarray) -> np.ndarray:
    """The largest floats whose square roots round to at most `radii`."""
    with np.errstate(over="ignore", under="ignore"):
        squares = radii * radii
        for _ in range(2):  # at most three floats share a root
            larger = np.nextafter(squares, np.inf)
            squares = np.where(np.sqrt(larger) <= radii, larger, squares)
    return squares
