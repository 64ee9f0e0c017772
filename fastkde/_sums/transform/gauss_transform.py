"""The Gauss transform over sparse tiles. It answers the queries whose error it can bound."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fastkde._geometry.groups import Groups, RowIndex, sort_by_cell
from fastkde._runtime.arrays import aligned_empty, unrolled
from fastkde._runtime.slices import run, task_count
from fastkde._sums import costs
from fastkde._sums.transform.design import TransformDesign, tile_offsets
from fastkde._sums.transform.loops import (
    NO_TILE,
    QUERIES_PER_TASK,
    Field,
    filter_axis,
    gather,
    rows_on_line,
    spread_onto_line,
    spread_onto_tile,
)
from fastkde._tree.build import kd_order

_NOTHING = np.empty(0)
_EVERY_ROW = np.empty(0, np.int64)
_FARTHEST_TILE = 2.0**40  # beyond it, rounding could put a point well outside its own tile
_TILES_PER_LOOKUP = 1 << 12
_SUM_ROUNDING = 1e-14  # for each term of one long sum, with a margin of 100
_LOWEST_FLOOR = 1e-280  # smaller sums lose digits to underflow


class GaussTransform:
    """Sums of w · exp(−|q − x|² / 2 radius²), to twice the design's relative error.

    A negative sum marks a query that it cannot answer that well, or not as fast as a tree. Where
    `removed` is given, that weight is taken from each query's sum.
    """

    def __init__(
        self, points: np.ndarray, weights: np.ndarray | None, radius: float, design: TransformDesign
    ) -> None:
        self._points, self._design, self._d = points, design, points.shape[1]
        self._weights = _NOTHING if weights is None else weights
        tile_size = design.tiling.tile_size * radius
        self._tiling = design.tiling._replace(tile_size=tile_size, tiles_per_unit=1 / tile_size)
        self._shape = (self._tiling, unrolled(points), (0,) * design.order)
        self._nodes_per_tile = design.tiling.side**self._d
        self._most_tiles = costs.tile_budget(points.size, self._nodes_per_tile)

        # Samples on a short line are spread as they lie. Any others are first sorted by tile.
        self._line = self._spread_line() if self._d == 1 else None
        if self._line is None:
            keys, starts, order = self.samples
            strengths = counts = self.samples.counts
            if weights is not None:
                strengths = np.add.reduceat(weights[order], starts[:-1])
        else:
            keys, strengths = self._line[0], self._line[1].sum(axis=1)
            counts = np.full(len(keys), len(points) // len(keys))
        self._occupied, self.total_weight = RowIndex(keys), float(strengths.sum())
        self.n_tiles = len(keys)
        self._full_tiles: dict[int, np.ndarray] = {}
        # Index -1, which stands for an empty tile, reads the 0 at the end.
        self._counts, self._tile_weights = np.append(counts, 0.0), np.append(strengths, 0.0)

    @cached_property
    def samples(self) -> Groups:
        return self.sort(self._points)

    def sort(self, points: np.ndarray, rows: np.ndarray | None = None) -> Groups:
        """Some rows of `points`, or all, grouped by tile."""
        if rows is None:
            return sort_by_cell(points, self._tiling.tiles_per_unit)
        groups = self.sort(points[rows])
        return groups._replace(order=rows[groups.order])

    def sums(
        self, queries: np.ndarray, removed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sums, and the rows where they are negative."""
        sums, rows = np.empty(len(queries)), _EVERY_ROW
        if costs.sorting_pays(len(queries), self._d):
            rows = (self.samples if queries is self._points else self.sort(queries)).order
        self._gather(self._stored_field, queries, rows, removed, sums)
        missed = np.flatnonzero(sums < 0)
        if len(missed) and len(queries) > costs.TOO_FEW_FOR_NEW_TILES:
            self.fill_in(queries, missed[sums[missed] == NO_TILE], removed, sums)
            missed = missed[sums[missed] < 0]
        return sums, missed

    def fill_in(
        self, queries: np.ndarray, rows: np.ndarray, removed: np.ndarray | None, sums: np.ndarray
    ) -> None:
        """Answer some rows from fields that are made where they pay, and dropped after use."""
        if not costs.new_tiles_may_pay(len(rows), *self._points.shape):
            return
        groups = self.sort(queries, rows)
        for batch in self._batches(
            groups.keys, np.flatnonzero(self._gains(groups.keys, groups.counts) > 0)
        ):
            span = groups.order[groups.starts[batch[0]] : groups.starts[batch[-1] + 1]]
            self._gather(self._field(groups.keys[batch]), queries, span, removed, sums)

    def samples_near(
        self, queries: np.ndarray, log_floors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows that matter to some queries, and the log of a bound on what the rest add.

        Those are the tiles that may add more than a query's floor, and the one that may add most.
        """
        keys, per_unit = self._occupied.keys, self._tiling.tiles_per_unit
        slack = 0.5 + 1e-15 * np.abs(keys) + 1e-9  # half a tile, and its rounding
        with np.errstate(all="ignore"):
            gaps = np.fmax(np.abs(queries[:, None] * per_unit - (keys + 0.5)) - slack, 0)
            depths = 0.5 * ((gaps * self._design.tiling.tile_size) ** 2).sum(axis=2)
            bounds = np.log(self._tile_weights[:-1]) - depths
        most = bounds.max(axis=1)
        near = (bounds >= np.minimum(log_floors, most)[:, None]).any(axis=0)
        rest = bounds[:, ~near].max(axis=1, initial=-np.inf) + math.log(len(near))
        if self._line is not None:
            rows = rows_on_line(self._points.ravel(), per_unit, keys.item(0), near)
            return rows[kd_order(self._points[rows])], rest
        _, starts, order = self.samples
        spans = [order[starts[i] : starts[i + 1]] for i in np.flatnonzero(near)]
        return np.concatenate([_EVERY_ROW, *spans]), rest

    @cached_property
    def _stored_field(self) -> Field:
        """The field where queries that lie like the samples gain most, as far as memory allows."""
        keys = self._occupied.keys
        gains = self._gains(keys, self._counts[:-1])
        best = np.argsort(-gains, kind="stable")[: min(self._most_tiles, (gains > 0).sum())]
        while not self._fits(keys[best]):
            best = best[: len(best) * 7 // 8]
        return self._field(keys[np.sort(best)])

    def _gains(self, tiles: np.ndarray, queries: np.ndarray) -> np.ndarray:
        """The time that a field for each tile, with so many queries, would save over the tree."""
        usable = np.abs(tiles).max(axis=1, initial=0) < _FARTHEST_TILE
        neighbours = self._around(tiles[usable], self._counts, np.ones((3**self._d, 1)), 1)
        if len(self._weights) and self._line is None:
            neighbours[self._on_steep_slope(tiles[usable], neighbours[:, 0])] = 0.0
        gains = np.full(len(usable), -1.0)
        gains[usable] = costs.tile_gain(
            queries[usable], neighbours[:, 0], self._points.shape, self._tiling.side
        )
        return gains

    def _on_steep_slope(self, tiles: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """Where the samples around a tile are so much heavier that few queries would pass."""
        around = self._around(tiles, self._tile_weights, np.ones((3**self._d, 1)), 1)[:, 0]
        own = self._occupied.find(tiles)
        steepest = costs.steepest_slope(self._design.tiling.tile_size, self._design.reach)
        with np.errstate(all="ignore"):
            return around / neighbours > steepest * self._tile_weights[own] / self._counts[own]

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
        """The non-zero tiles that each pass of the filter needs, and last `tiles` itself."""
        needed = [tiles]
        for axis in reversed(range(self._d)):
            needed.insert(0, RowIndex(_beside(needed[0], axis)).keys)
        stages = [needed[0][self._occupied.find(needed[0]) >= 0]]
        for axis, candidates in enumerate(needed[1:-1]):
            stages.append(candidates[_neighbours(stages[-1], candidates, axis).max(axis=1) >= 0])
        return [*stages, tiles]

    def _field(self, tiles: np.ndarray) -> Field:
        stages = self._stages(tiles)
        nodes = self._spread(self._occupied.find(stages[0]))
        for axis, (sources, targets) in enumerate(itertools.pairwise(stages)):
            neighbours = _neighbours(sources, targets, axis)
            out = aligned_empty((len(targets), self._nodes_per_tile))
            run(filter_axis, len(out), self._tiling, self._design.taps, nodes, neighbours, out)
            nodes = out
        errors = self._around(tiles, self._tile_weights, self._design.absolute, 2).ravel()
        errors += self.total_weight * self._design.beyond
        floors = np.maximum(errors / self._design.relative, _LOWEST_FLOOR)
        index = RowIndex(tiles)
        return Field(index.table, index.keys, nodes, floors)

    def _spread(self, tiles: np.ndarray) -> np.ndarray:
        """The nodes of these occupied tiles. A crowded tile is shared among several tasks."""
        if self._line is not None:
            return self._line[1][tiles]
        starts, stops = self.samples.starts[tiles], self.samples.starts[tiles + 1]
        # A tile with more samples than nodes is worth keeping for the next field that needs it.
        full = np.flatnonzero(stops - starts > self._nodes_per_tile).tolist()
        kept = {i: self._full_tiles.get(tiles.item(i)) for i in full}
        stops[[i for i, nodes in kept.items() if nodes is not None]] = 0
        step = costs.samples_per_spreading_task(len(self._points))
        crowded = np.flatnonzero(stops - starts > step)
        extras = [(i, first) for i in crowded for first in range(starts[i] + step, stops[i], step)]
        owners, extra_starts = np.array(extras, np.int64).reshape(-1, 2).T
        starts, stops = np.append(starts, extra_starts), np.append(stops, stops[owners])
        spans = np.column_stack([starts, np.minimum(starts + step, stops)])
        nodes = aligned_empty((len(spans), self._nodes_per_tile))
        arguments = (self._points.ravel(), self._weights, self.samples.order, spans, nodes)
        run(spread_onto_tile, len(spans), *self._shape, *arguments)
        for owner, extra in zip(owners, nodes[len(tiles) :], strict=True):
            nodes[owner] += extra
        for i, known in kept.items():
            if known is None:
                self._full_tiles[tiles.item(i)] = nodes[i].copy()
            else:
                nodes[i] = known
        return nodes

    def _spread_line(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Every tile from the first sample to the last, and its nodes, if they are few enough."""
        tiling, p, points = self._tiling, self._design.order, self._points.ravel()
        first, last = (float(end) * tiling.tiles_per_unit for end in (points.min(), points.max()))
        if not -_FARTHEST_TILE < first <= last < _FARTHEST_TILE:
            return None
        tiles = np.arange(math.floor(first), min(math.floor(last), first + len(points)) + 1.0)
        n_tasks = costs.line_tasks(len(points), len(tiles) * tiling.cells * p)
        if not n_tasks or len(points) * _SUM_ROUNDING > self._design.relative:
            return None
        lines = aligned_empty((n_tasks, len(tiles), tiling.cells, p))
        run(spread_onto_line, n_tasks, tiling, (0,) * p, points, self._weights, tiles[0], lines)
        nodes, by_cell = np.zeros((len(tiles), tiling.side)), lines.sum(axis=0)
        for node in range(p):
            nodes[:, node : node + tiling.cells] += by_cell[:, :, node]
        return tiles[:, None], nodes

    def _around(
        self, tiles: np.ndarray, values: np.ndarray, factors: np.ndarray, rings: int
    ) -> np.ndarray:
        """For each tile, Σ value · `factors[offset]` over the tiles within some rings of it."""
        offsets = tile_offsets(self._d, rings)
        totals = np.empty((len(tiles), factors.shape[1]))
        for start in range(0, len(tiles), _TILES_PER_LOOKUP):
            part = slice(start, start + _TILES_PER_LOOKUP)
            found = self._occupied.find((tiles[part, None] + offsets).reshape(-1, self._d))
            # Not `@`: BLAS would leave its threads spinning beside ours.
            np.einsum(
                "ij,jk->ik", values[found].reshape(-1, len(offsets)), factors, out=totals[part]
            )
        return totals

    def _gather(
        self,
        field: Field,
        queries: np.ndarray,
        rows: np.ndarray,
        removed: np.ndarray | None,
        sums: np.ndarray,
    ) -> None:
        arguments = (field, queries.ravel(), rows, _NOTHING if removed is None else removed, sums)
        run(
            gather, task_count(len(rows) or len(sums), QUERIES_PER_TASK), *(self._shape + arguments)
        )


def _beside(tiles: np.ndarray, axis: int) -> np.ndarray:
    """Three rows for each tile: the one before it on the axis, itself and the one after."""
    rows = np.repeat(tiles[:, None], 3, axis=1)
    rows[:, :, axis] += (-1, 0, 1)
    return rows.reshape(-1, tiles.shape[1])


def _neighbours(sources: np.ndarray, targets: np.ndarray, axis: int) -> np.ndarray:
    """(targets, 3): where the tiles `_beside` each target are among the sources, or -1."""
    return RowIndex(sources).find(_beside(targets, axis)).reshape(-1, 3)
