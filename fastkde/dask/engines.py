"""Engines whose samples stay in their partitions. They stand behind the ordinary estimators."""

import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from fastkde._geometry.ranges import column_ranges
from fastkde._grids.floors import glance_at_peak, within_peak
from fastkde._grids.task import Axes
from fastkde._inputs.tables import Table
from fastkde._models.mixture import Mixture
from fastkde._models.model import Model, Outline
from fastkde._neighbours.knn import DensityFormula
from fastkde._partitions.neighbours import (
    NearestSamples,
    Rest,
    Share,
    bounds_on_kth,
    complete,
    merge_nearest,
    merge_rests,
    merge_shares,
    queries_per_block,
    two_rounds_pay,
)
from fastkde._partitions.survey import Survey
from fastkde._partitions.terms import DROPPED_SHARE, PartitionTerms, add_terms
from fastkde._runtime.arrays import for_loops
from fastkde.dask.graphs import Blocks, Graph, Key

BYTES_PER_VALUE = 32  # a sample's coordinate, with its share of the trees that queries build
_VALUES_PER_BLOCK = 1 << 20


class Partition:
    """One partition's model. When Dask spills or moves it, its trees are left to be built again."""

    def __init__(
        self, build: Callable[..., Any], points: np.ndarray, weights: np.ndarray | None
    ) -> None:
        points, weights = for_loops(points), None if weights is None else for_loops(weights)
        self._arguments = (build, points, weights)
        self.model = build(points, weights)
        self.lock = threading.Lock()  # so that two threads do not both build a tree

    def __reduce__(self) -> tuple[Any, ...]:
        return Partition, self._arguments

    def __sizeof__(self) -> int:
        """Dask reads this to spill in time, and to send queries to samples and not the reverse."""
        return self._arguments[1].size * BYTES_PER_VALUE


class Partitioned:
    """What the engines share. `partitions` are those with weight, and may be `kept` on workers."""

    why_not_pickled = (
        "A model fitted by fastkde.dask.fit cannot be pickled or copied, since its samples stay in "
        "Dask. Save its results, or fit an AutoDensity, which does not need the samples."
    )
    rows_per_block: int
    needs_small_blocks = False

    def __init__(self, partitions: Blocks, *, kept: bool) -> None:
        self.partitions, self.kept = partitions, kept

    def schedule(self, graph: Graph, blocks: list[Key]) -> list[Key]:
        """Add the log-densities at blocks of checked queries to a graph that has the partitions."""
        raise NotImplementedError

    def score(self, queries: Table) -> np.ndarray:
        return queries.map(self.log_density)

    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None = None) -> np.ndarray:
        if not len(queries):
            return np.empty(0)
        graph = Graph(self.partitions)
        blocks = np.split(queries, range(self.rows_per_block, len(queries), self.rows_per_block))
        return np.concatenate(graph.compute(*self._schedule_arrays(graph, blocks)))

    def _schedule_arrays(self, graph: Graph, blocks: list[np.ndarray]) -> list[Key]:
        return self.schedule(graph, [graph.share(block) for block in blocks])

    def leave_one_out(self, **options: Any) -> NoReturn:
        _refuse("loo_score_samples", "fastkde.dask.score_samples(model, X) includes each row.")

    log_density_left_out = leave_one_out

    def _in_turn(self, graph: Graph, blocks: list[Key]) -> list[Key]:
        """Hold blocks back until all are ready, if partitions are read for this call alone.

        A partition can then serve them all and go. Otherwise it would wait in memory for the last.
        """
        if self.kept or len(blocks) == 1:
            return blocks
        ready = graph.reduce(_ready, [graph.call(_ready, block) for block in blocks])
        return [graph.call(_release, block, ready) for block in blocks]


class PartitionedNeighbours(Partitioned):
    """The engine of a `KNNDensity`."""

    needs_small_blocks = True  # a query's answer from a partition is k values, and not one

    def __init__(
        self, partitions: Blocks, formula: DensityFormula, survey: Survey, *, kept: bool
    ) -> None:
        super().__init__(partitions, kept=kept)
        self._formula, self.rows_per_block = formula, queries_per_block(formula, survey.rows)
        # A second round would hold in memory a partition that is read for one call alone.
        self._two_rounds = kept and two_rounds_pay(formula, survey)

    def schedule(self, graph: Graph, blocks: list[Key]) -> list[Key]:
        results = []
        for block in self._in_turn(graph, blocks):
            merged = self._nearest_of_all(graph, block)
            results.append(graph.call(_neighbour_density, merged, formula=self._formula))
        return results

    def _nearest_of_all(self, graph: Graph, block: Key) -> Key:
        keys, k = self.partitions.keys, self._formula.k
        if not self._two_rounds:
            parts = [graph.call(_nearest, partition, block) for partition in keys]
            return graph.reduce(merge_nearest, parts, k=k)
        shares = [graph.call(_share, partition, block) for partition in keys]
        merged = graph.reduce(merge_shares, shares, k=k)
        bounds, pairs = graph.call(bounds_on_kth, merged, k=k), zip(keys, shares, strict=True)
        rests = [graph.call(_rest, partition, block, share, bounds) for partition, share in pairs]
        return graph.call(complete, merged, graph.reduce(merge_rests, rests, k=k), k=k)


class PartitionedMixture(Partitioned, Mixture):
    """The model of a kernel estimator: a mixture whose parts are asked where they lie."""

    def __init__(
        self, partitions: Blocks, bounds: PartitionTerms, outline_model: Model, *, kept: bool
    ) -> None:
        super().__init__(partitions, kept=kept)
        self._bounds, self._outline_model = bounds, outline_model
        self.log_shares, self.domain = bounds.log_shares, outline_model.domain
        self.rtol = outline_model.rtol
        self.rows_per_block = max(1, _VALUES_PER_BLOCK // self.width)

    def schedule(self, graph: Graph, blocks: list[Key]) -> list[Key]:
        bounds, everyone = graph.share(self._bounds), list(range(len(self.log_shares)))
        asked = [graph.call(_with_thresholds, bounds, block) for block in blocks]
        return [self._sum(graph, bounds, block, everyone) for block in self._in_turn(graph, asked)]

    def _schedule_arrays(self, graph: Graph, blocks: list[np.ndarray]) -> list[Key]:
        """With the queries at hand, partitions that are far from all of them need not be read."""
        bounds = graph.share(self._bounds)
        asked = [_with_thresholds(self._bounds, block) for block in blocks]
        keys = self._in_turn(graph, [graph.share(block) for block in asked])
        return [
            self._sum(graph, bounds, key, self._bounds.near(column_ranges(points), least.min()))
            for key, (points, least) in zip(keys, asked, strict=True)
        ]

    def _sum(self, graph: Graph, bounds: Key, block: Key, indices: list[int]) -> Key:
        partitions = self.partitions.keys
        terms = [graph.call(_log_terms, partitions[i], bounds, block, index=i) for i in indices]
        return graph.reduce(add_terms, terms)

    def on_grid(self, axes: Axes, tol: float) -> np.ndarray:
        """The drawn rows give the guess at the peak, which saves a pass over the partitions."""
        compute = functools.partial(self._grid_of, self._bounds.near_grid(axes, tol))
        guess = glance_at_peak(self._outline_model.grid_with_floor, axes)
        return within_peak(compute, axes, tol * (1 - DROPPED_SHARE), guess)

    def outline(self) -> Outline:
        return self._outline_model.outline()

    def typical_points(self, count: int) -> Iterator[np.ndarray]:
        yield self.draw(count, np.random.default_rng(0))  # in one pass over the partitions

    def knots(self, count: int) -> NoReturn:
        _refuse("ppf", "Interpolate cdf at the points of a grid.")

    def marginal(self, axes: np.ndarray) -> NoReturn:
        _refuse("A marginal density", "Fit a model to those columns alone.")

    def section(self, axes: np.ndarray, values: np.ndarray) -> NoReturn:
        _refuse("A conditional density", "Fit a model in memory to the rows near the values.")

    def _combine(
        self,
        term: Callable[..., Any],
        shared: Any,
        calls: Mapping[int, tuple[Any, ...]],
        add: Callable[[list[Any]], Any],
    ) -> Any:
        graph, keys = Graph(self.partitions), self.partitions.keys
        common = graph.share(shared)
        terms = [graph.call(_ask, keys[k], common, term=term, own=own) for k, own in calls.items()]
        return graph.compute(graph.reduce(add, terms))[0]


def _refuse(method: str, way_out: str) -> NoReturn:
    raise NotImplementedError(
        f"{method} needs the samples in one place, and this model was fitted on Dask. {way_out}"
    )


def _ready(values: Any) -> None:
    pass


def _release(block: Any, ready: None) -> Any:
    return block


def _nearest(partition: Partition, queries: np.ndarray) -> NearestSamples:
    with partition.lock:
        return partition.model.nearest(for_loops(queries))


def _share(partition: Partition, queries: np.ndarray) -> Share:
    with partition.lock:
        return partition.model.share(for_loops(queries))


def _rest(partition: Partition, queries: np.ndarray, share: Share, bounds: np.ndarray) -> Rest:
    with partition.lock:
        return partition.model.rest(for_loops(queries), share.edges, bounds)


def _neighbour_density(nearest: NearestSamples, formula: DensityFormula) -> np.ndarray:
    return formula.from_neighbours(for_loops(nearest.distances), for_loops(nearest.weights), True)


def _with_thresholds(bounds: PartitionTerms, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return queries, bounds.thresholds(for_loops(queries))


def _log_terms(
    partition: Partition, bounds: PartitionTerms, asked: tuple[np.ndarray, np.ndarray], index: int
) -> np.ndarray:
    with partition.lock:
        return bounds.log_terms(index, partition.model, for_loops(asked[0]), asked[1])


def _ask(partition: Partition, shared: Any, term: Callable[..., Any], own: tuple[Any, ...]) -> Any:
    return term(partition.model, shared, *own)
