"""Engines whose samples stay in their partitions. They stand behind the ordinary estimators."""

import functools
import operator
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from fastkde._distribution.levels import read_levels
from fastkde._distribution.sampling import draw_samples
from fastkde._folding.domain_sum import Model
from fastkde._geometry.ranges import column_ranges
from fastkde._grids.folded import grid_axes
from fastkde._grids.grid import Grid
from fastkde._inputs.columns import Columns
from fastkde._inputs.tables import Table
from fastkde._models.questions import Questions
from fastkde._neighbours.knn import Rule
from fastkde._partitions.mixture import Mixture, add_grids, add_terms, grid_is_within
from fastkde._partitions.neighbours import Nearest, merge_nearest, queries_per_block
from fastkde._runtime.arrays import for_loops
from fastkde._runtime.lazy import cached_property
from fastkde.dask.graphs import Blocks, Graph, Key

BYTES_PER_VALUE = 32  # a sample's coordinate, with its share of the trees that queries build
_VALUES_PER_BLOCK = 1 << 20
_DRAWS_FOR_LEVELS = 1 << 17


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
        "Dask. Save its results, or its bandwidth_matrix_ or n_neighbors_ for fitting it again."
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

    def log_density(self, queries: np.ndarray) -> np.ndarray:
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

    def __init__(self, partitions: Blocks, rule: Rule, rows: int, *, kept: bool) -> None:
        super().__init__(partitions, kept=kept)
        self._rule, self.rows_per_block = rule, queries_per_block(rule, rows)

    def schedule(self, graph: Graph, blocks: list[Key]) -> list[Key]:
        results = []
        for block in self._in_turn(graph, blocks):
            parts = [graph.call(_nearest, partition, block) for partition in self.partitions.keys]
            merged = graph.reduce(merge_nearest, parts, k=self._rule.k)
            results.append(graph.call(_neighbour_density, merged, rule=self._rule))
        return results


class PartitionedKernelSum(Partitioned):
    """The engine of a `KDE`, which also answers its `Questions`."""

    def __init__(
        self, partitions: Blocks, mixture: Mixture, stand_in: Model, columns: Columns, *, kept: bool
    ) -> None:
        super().__init__(partitions, kept=kept)
        self._mixture, self._stand_in, self._columns = mixture, stand_in, columns
        self.bandwidth = mixture.recipe.bandwidth
        self.rows_per_block = max(1, _VALUES_PER_BLOCK // columns.width)
        self._shares = np.exp(mixture.log_shares)

    def schedule(self, graph: Graph, blocks: list[Key]) -> list[Key]:
        mixture, everyone = graph.share(self._mixture), list(range(len(self._shares)))
        asked = [graph.call(_with_thresholds, mixture, block) for block in blocks]
        return [self._sum(graph, mixture, block, everyone) for block in self._in_turn(graph, asked)]

    def _schedule_arrays(self, graph: Graph, blocks: list[np.ndarray]) -> list[Key]:
        """With the queries at hand, partitions that are far from all of them need not be read."""
        mixture = graph.share(self._mixture)
        asked = [_with_thresholds(self._mixture, block) for block in blocks]
        keys = self._in_turn(graph, [graph.share(block) for block in asked])
        return [
            self._sum(graph, mixture, key, self._mixture.near(column_ranges(points), least.min()))
            for key, (points, least) in zip(keys, asked, strict=True)
        ]

    def _sum(self, graph: Graph, mixture: Key, block: Key, indices: list[int]) -> Key:
        partitions = self.partitions.keys
        terms = [graph.call(_log_terms, partitions[i], mixture, block, index=i) for i in indices]
        return graph.reduce(add_terms, terms)

    def grid(self, size: Any, limits: Any, tol: float) -> Grid:
        axes = grid_axes(self._stand_in, size, limits)
        indices, partitions = self._mixture.near_grid(axes, tol), self.partitions.keys
        for tolerance in self._mixture.grid_tolerances(indices, tol):
            graph = Graph(self.partitions)
            shared = graph.share(self._mixture), graph.share(axes)
            terms = [
                graph.call(_grid_term, partitions[i], *shared, index=i, tol=tolerance)
                for i in indices
            ]
            ((density, error),) = graph.compute(graph.reduce(add_grids, terms))
            if grid_is_within(density, error, tol):
                break
        return Grid(axes, np.require(density, requirements="W"))

    def sample(self, n: int, generator: np.random.Generator) -> np.ndarray:
        counts = generator.multinomial(n, self._shares / self._shares.sum())
        seeds = generator.integers(2**63, size=len(counts))
        graph = Graph(self.partitions)
        draws = [
            graph.call(_draw, partition, n=int(count), seed=int(seed))
            for partition, count, seed in zip(self.partitions.keys, counts, seeds, strict=True)
            if count
        ]
        points = np.concatenate([np.empty((0, self._columns.width)), *graph.compute(*draws)])
        return points[generator.permutation(n)]

    def levels(self, mass: Any) -> Any:
        return read_levels(mass, lambda: self._logs_by_mass)

    @cached_property
    def _logs_by_mass(self) -> np.ndarray:
        draws = self.sample(_DRAWS_FOR_LEVELS, np.random.default_rng(0))
        return np.sort(self.log_density(np.nan_to_num(draws)))[::-1]

    def probability(self, low: Any, high: Any) -> Any:
        return self._mean_mass(Questions.probability, low, high)

    def cdf(self, x: Any) -> Any:
        return self._mean_mass(Questions.cdf, x)

    def ppf(self, q: Any) -> NoReturn:
        _refuse("ppf", "Interpolate cdf at the points of a grid.")

    def _mean_mass(self, question: Callable[..., Any], *arguments: Any) -> Any:
        graph = Graph(self.partitions)
        asked = graph.share((question, self._columns, arguments))
        terms = [
            graph.call(_mass, partition, asked, share=share)
            for partition, share in zip(self.partitions.keys, self._shares.tolist(), strict=True)
        ]
        # The shares add up to 1 only to rounding, and a certain event must have a mass of 1.
        ((mass, total),) = graph.compute(graph.reduce(_add_masses, terms))
        return mass / total


def _refuse(method: str, way_out: str) -> NoReturn:
    raise NotImplementedError(
        f"{method} needs the samples in one place, and this model was fitted on Dask. {way_out}"
    )


def _ready(values: Any) -> None:
    pass


def _release(block: Any, ready: None) -> Any:
    return block


def _nearest(partition: Partition, queries: np.ndarray) -> Nearest:
    with partition.lock:
        return partition.model.nearest(for_loops(queries))


def _neighbour_density(nearest: Nearest, rule: Rule) -> np.ndarray:
    return rule.from_neighbours(for_loops(nearest.distances), for_loops(nearest.weights), True)


def _with_thresholds(mixture: Mixture, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return queries, mixture.thresholds(for_loops(queries))


def _log_terms(
    partition: Partition, mixture: Mixture, asked: tuple[np.ndarray, np.ndarray], index: int
) -> np.ndarray:
    with partition.lock:
        return mixture.log_terms(index, partition.model, for_loops(asked[0]), asked[1])


def _grid_term(partition: Partition, mixture: Mixture, axes: Any, index: int, tol: float) -> Any:
    return mixture.grid_term(index, partition.model, tuple(map(for_loops, axes)), tol)


def _draw(partition: Partition, n: int, seed: int) -> np.ndarray:
    return draw_samples(partition.model, n, np.random.default_rng(seed))


def _mass(partition: Partition, asked: Any, share: float) -> tuple[Any, float]:
    question, columns, arguments = asked
    with np.errstate(under="ignore"):
        return share * question(Questions(partition.model, columns), *arguments), share


def _add_masses(terms: list[tuple[Any, float]]) -> tuple[Any, ...]:
    return tuple(functools.reduce(operator.add, field) for field in zip(*terms, strict=True))
