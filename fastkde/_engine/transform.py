"""The Gauss transform over sparse tiles. It answers the queries whose error it can bound."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastkde._core.transform import (
    NO_TILE,
    QUERIES_PER_TASK,
    Lattice,
    filter_axis,
    gather,
    spread,
)
from fastkde._engine import costs
from fastkde._engine.arrays import aligned_empty
from fastkde._engine.groups import Groups, RowIndex, sort_by_cell, unrolled
from fastkde._engine.slices import run, task_count
from fastkde._engine.transform_plan import Plan

_NOTHING = np.empty(0)
_FARTHEST_TILE = 2.0**40  # beyond it, rounding could put a point well outside its own tile
_TILES_PER_LOOKUP = 1 << 13


class _Field(NamedTuple):
    """The filtered nodes of some tiles, and for each tile the least sum that can be trusted."""

    tiles: RowIndex
    nodes: np.ndarray
    floors: np.ndarray


class GaussTransform:
    """Sums of w · exp(−|q − x|² / 2 radius²), to twice the plan's relative error.

    A negative result marks a query that it cannot answer that well, or not as fast as a tree.
    """

    def __init__(
        self, points: np.ndarray, weights: np.ndarray | None, radius: float, plan: Plan
    ) -> None:
        self._plan, self._d = plan, points.shape[1]
        tile_size = plan.tile_size * radius
        self._lattice = Lattice(tile_size, 1 / tile_size, plan.cells, plan.side, plan.spline)
        self._shape = (self._lattice, unrolled(points), (0,) * plan.order)
        self._nodes_per_tile = plan.side**self._d
        self._most_tiles = costs.tile_budget(points.size, self._nodes_per_tile)

        self.samples = self.sort(points)
        self._points = points
        self._occupied = RowIndex(self.samples.keys)
        self._weights = _NOTHING if weights is None else weights[self.samples.order]
        # Index -1, which stands for an empty tile, reads the 0 at the end.
        self._counts = self._masses = np.append(self.samples.counts, 0.0)
        if weights is not None:
            self._masses = np.append(np.add.reduceat(self._weights, self.samples.starts[:-1]), 0.0)

    def sort(self, points: np.ndarray) -> Groups:
        return sort_by_cell(points, self._lattice.tiles_per_unit)

    def sums(self, queries: np.ndarray, removed: np.ndarray | None = None) -> np.ndarray:
        """Answer from the tiles kept around the samples, and make others where they pay."""
        if costs.sorting_pays(len(queries), self._d):
            return self.fresh_sums(queries, removed, self._kept)
        sums = self._gather(self._kept, queries, removed)
        if len(queries) >= costs.FEWEST_QUERIES_FOR_A_TILE:
            rest = np.flatnonzero(sums == NO_TILE)
            if len(rest) >= costs.FEWEST_QUERIES_FOR_A_TILE:
                sums[rest] = self.fresh_sums(queries[rest], _rows(removed, rest))
        return sums

    def fresh_sums(
        self, queries: np.ndarray, removed: np.ndarray | None, kept: _Field | None = None
    ) -> np.ndarray:
        """Answer tile by tile, making the fields that `kept` lacks and dropping them after use."""
        groups = self.samples if queries is self._points else self.sort(queries)
        removed = _rows(removed, groups.order)
        wanted = self._gains(groups) > 0
        if kept is None:
            sums = np.full(len(queries), NO_TILE)
        else:
            sums = self._gather(kept, groups.rows, removed)
            wanted &= kept.tiles.find(groups.keys) < 0
        for batch in self._batches(groups.keys, np.flatnonzero(wanted)):
            span = slice(groups.starts[batch[0]], groups.starts[batch[-1] + 1])
            field = self._field(groups.keys[batch])
            part = self._gather(field, groups.rows[span], _rows(removed, span))
            np.maximum(sums[span], part, out=sums[span])
        result = np.empty_like(sums)
        result[groups.order] = sums
        return result

    @functools.cached_property
    def _kept(self) -> _Field:
        """The field where queries that lie like the samples gain most, as far as memory allows."""
        keys, gains = self.samples.keys, self._gains(self.samples)
        best = np.argsort(-gains, kind="stable")[: min(self._most_tiles, (gains > 0).sum())]
        while not self._fits(keys[best]):
            best = best[: len(best) * 3 // 4]
        return self._field(keys[np.sort(best)])

    def _gains(self, groups: Groups) -> np.ndarray:
        """The time that a field for each group's tile would save over the tree."""
        counts = groups.counts
        usable = np.abs(groups.keys).max(axis=1) < _FARTHEST_TILE
        usable &= counts >= costs.FEWEST_QUERIES_FOR_A_TILE
        neighbours = self._around(groups.keys[usable], self._counts, np.ones(3**self._d), 1)
        gains = np.full(len(counts), -1.0)
        gains[usable] = costs.tile_gain(counts[usable], neighbours, self._d, self._plan.side)
        return gains

    def _batches(self, keys: np.ndarray, wanted: np.ndarray) -> Iterator[np.ndarray]:
        """Split the wanted tiles into runs whose fields fit in memory."""
        if len(wanted) > 1 and not self._fits(keys[wanted]):
            for half in np.array_split(wanted, 2):
                yield from self._batches(keys, half)
        elif len(wanted):
            yield wanted

    def _fits(self, tiles: np.ndarray) -> bool:
        if len(tiles) * 3**self._d <= self._most_tiles:
            return True
        sizes = [len(stage) for stage in self._stages(tiles)]
        return max(map(sum, itertools.pairwise(sizes))) <= self._most_tiles

    def _stages(self, tiles: np.ndarray) -> list[np.ndarray]:
        """The tiles that are needed and not all zero before each pass of the filter, then `tiles`."""
        needed = [tiles]
        for axis in reversed(range(self._d)):
            needed.insert(0, RowIndex(_beside(needed[0], axis)).keys)
        stages = [needed[0][self._occupied.find(needed[0]) >= 0]]
        for axis, candidates in enumerate(needed[1:-1]):
            stages.append(candidates[_neighbours(stages[-1], candidates, axis).max(axis=1) >= 0])
        return [*stages, tiles]

    def _field(self, tiles: np.ndarray) -> _Field:
        stages = self._stages(tiles)
        nodes = self._spread(self._occupied.find(stages[0]))
        for axis, (sources, targets) in enumerate(itertools.pairwise(stages)):
            neighbours = _neighbours(sources, targets, axis)
            out = aligned_empty((len(targets), self._nodes_per_tile))
            run(filter_axis, len(out), self._lattice, self._plan.taps, nodes, neighbours, out)
            nodes = out
        return _Field(RowIndex(tiles), nodes, self._floors(tiles))

    def _spread(self, tiles: np.ndarray) -> np.ndarray:
        """The nodes of these occupied tiles. A crowded tile is shared among several tasks."""
        starts, stops = self.samples.starts[tiles], self.samples.starts[tiles + 1]
        step = costs.samples_per_spread(len(self._points))
        crowded = np.flatnonzero(stops - starts > step)
        extras = [(i, first) for i in crowded for first in range(starts[i] + step, stops[i], step)]
        owners, extra_starts = np.array(extras, np.int64).reshape(-1, 2).T
        starts, stops = np.append(starts, extra_starts), np.append(stops, stops[owners])
        spans = np.column_stack([starts, np.minimum(starts + step, stops)])
        nodes = aligned_empty((len(spans), self._nodes_per_tile))
        run(spread, len(spans), *self._shape, self.samples.rows, self._weights, spans, nodes)
        for owner, extra in zip(owners, nodes[len(tiles) :], strict=True):
            nodes[owner] += extra
        return nodes

    def _floors(self, tiles: np.ndarray) -> np.ndarray:
        """For each tile, a bound on all errors that are not relative, over the relative error.

        Samples in adjacent tiles err by the plan's absolute error. The rest are dropped, which errs
        by the kernel at the gap between the tiles: two tiles or more outside the ring looked up.
        """
        plan = self._plan
        gaps = np.maximum(np.abs(_offsets(self._d, 2)) - 1, 0) * plan.tile_size
        with np.errstate(under="ignore"):
            errors = np.where(gaps.any(axis=1), np.exp(-0.5 * (gaps**2).sum(axis=1)), plan.absolute)
            beyond = self._masses.sum() * max(np.exp(-2 * plan.tile_size**2), 1e-300)
            floors = (self._around(tiles, self._masses, errors, 2) + beyond) / plan.relative
        return np.maximum(floors, 1e-280)

    def _around(
        self, tiles: np.ndarray, values: np.ndarray, factors: np.ndarray, rings: int
    ) -> np.ndarray:
        """For each tile, Σ factor · value over the occupied tiles within some rings of it."""
        offsets = _offsets(self._d, rings)
        totals = np.empty(len(tiles))
        for start in range(0, len(tiles), _TILES_PER_LOOKUP):
            part = slice(start, start + _TILES_PER_LOOKUP)
            found = self._occupied.find((tiles[part, None] + offsets).reshape(-1, self._d))
            totals[part] = np.einsum("ij,j->i", values[found].reshape(-1, len(offsets)), factors)
        return totals

    def _gather(self, field: _Field, queries: np.ndarray, removed: np.ndarray | None) -> np.ndarray:
        tiles = field.tiles.find(queries, self._lattice.tiles_per_unit)
        sums = np.empty(len(queries))
        arguments = (field.nodes, field.floors, queries, tiles)
        own = _NOTHING if removed is None else removed
        run(gather, task_count(len(sums), QUERIES_PER_TASK), *self._shape, *arguments, own, sums)
        return sums


def _rows(values: np.ndarray | None, rows: np.ndarray | slice) -> np.ndarray | None:
    return None if values is None else values[rows]


@functools.cache
def _offsets(d: int, rings: int) -> np.ndarray:
    return np.array(list(itertools.product(range(-rings, rings + 1), repeat=d)), np.float64)


def _beside(tiles: np.ndarray, axis: int) -> np.ndarray:
    """Three rows for each tile: the one before it on the axis, itself and the one after."""
    rows = np.repeat(tiles[:, None], 3, axis=1)
    rows[:, :, axis] += (-1, 0, 1)
    return rows.reshape(-1, tiles.shape[1])


def _neighbours(sources: np.ndarray, targets: np.ndarray, axis: int) -> np.ndarray:
    """(targets, 3): where the tiles `_beside` each target are among the sources, or -1."""
    return RowIndex(sources).find(_beside(targets, axis)).reshape(-1, 3)
