"""A kernel estimate in which row i has the bandwidth λᵢ² H: a mixture with one part for each λ.

The factors are powers of √2, and a row's rung is that power.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from fastkde._folding.left_out import log_shares
from fastkde._geometry.copies import has_many_copies, on_distinct_rows
from fastkde._inputs.tables import Table
from fastkde._inputs.weights import Weights
from fastkde._models.kernel import KernelModel
from fastkde._models.mixture import Mixture
from fastkde._models.query_blocks import PartBounds, QueryBlocks
from fastkde._runtime.log_sums import add_logs
from fastkde._runtime.slices import Progress
from fastkde._sums.kernel_sum import same_rows
from fastkde._sums.profile import tolerance_for
from fastkde._tree.tree import LEAF

BuildPart = Callable[[np.ndarray, np.ndarray | None, float], KernelModel]  # points, weights, λ

_LEAST_QUERIES_IN_BLOCKS = 4096
_SHARE_NOT_WORTH_PICKING = 0.8  # of the queries
_ROWS_PER_SLICE = 1 << 17
_GUESS_MARGIN = 4.0  # nats


def factors_of(rungs: np.ndarray | int) -> np.ndarray:
    return np.exp2(np.asarray(rungs, np.float64) / 2)


def _distinct(rungs: np.ndarray) -> list[int]:
    """In ascending order. There are few, so this is quicker than sorting."""
    return [rung for rung in range(rungs.min(), int(rungs.max()) + 1) if (rungs == rung).any()]


class Adaptive(Mixture):
    """`points` is (n, d), `weights` None or (n,), and `rungs` (n,) small integers."""

    parts: Sequence[KernelModel]

    def __init__(
        self, points: np.ndarray, weights: np.ndarray | None, rungs: np.ndarray, build: BuildPart
    ) -> None:
        self._points, self._weights, self._rungs = points, Weights(weights, len(points)), rungs
        self._present = _distinct(rungs)[::-1]  # the rung of each part, widest first
        parts, log_totals = [], []
        for rung in self._present:
            own = self._weights.take(rows := np.flatnonzero(rungs == rung))
            parts.append(build(points.take(rows, axis=0), own.given, factors_of(rung).item()))
            log_totals.append(own.log_total)
        super().__init__(parts, np.array(log_totals))

    def score(self, queries: Table) -> np.ndarray:
        if same_rows(queries.values, self._points):
            return self.log_density_at_samples()
        return queries.map(self.log_density)

    def log_density_at_samples(self) -> np.ndarray:
        return self._at_samples(KernelModel.log_density_at_samples)

    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None = None) -> np.ndarray:
        if not self._blocks_pay(len(queries)):
            return super().log_density(queries, log_floors)
        if log_floors is None and has_many_copies(queries, copies=2):
            return on_distinct_rows(self._with_guessed_floors, queries)
        return self._with_guessed_floors(queries, log_floors)

    def log_density_left_out(self, *, frequencies: bool = False) -> np.ndarray:
        def left_out(part: KernelModel) -> np.ndarray:
            n, given = len(part.sums.points), part.sums.weights.given
            if n == 1 and not (frequencies and given is not None and given[0] > 1):
                return np.array([-np.inf])
            remaining = log_shares(given, n, frequencies).remaining
            return part.log_density_left_out(frequencies=frequencies) + remaining

        remaining = log_shares(self._weights.given, len(self._points), frequencies).remaining
        return self._at_samples(left_out) - remaining

    def marginal(self, axes: np.ndarray) -> Adaptive:
        parts = (part.marginal(axes) for part in self.parts)  # in the order that they are built
        points = self._points.take(axes, axis=1)
        return Adaptive(points, self._weights.given, self._rungs, lambda *_: next(parts))

    def _blocks_pay(self, m: int) -> bool:
        large_parts = sum(len(part.sums.points) > LEAF for part in self.parts)
        return m >= _LEAST_QUERIES_IN_BLOCKS and large_parts > 1

    def _at_samples(self, own_logs: Callable[[KernelModel], np.ndarray]) -> np.ndarray:
        """(n,): `own_logs(part)` of each row's own part, which is a floor, plus the other parts."""
        points, rungs, found = self._points, self._rungs, list(map(own_logs, self.parts))
        totals = np.empty(len(points))
        for rung, log_share in zip(self._present, self.log_shares, strict=True):
            found[0] += log_share
            totals[rungs == rung] = found.pop(0)
        if not self._blocks_pay(len(points)):
            for start in range(0, len(points), _ROWS_PER_SLICE):
                rows = slice(start, start + _ROWS_PER_SLICE)
                self._add_parts(points[rows], totals[rows], None, None, rungs[rows])
            return totals
        blocks = self._bounds.blocks(points)
        order = blocks.order
        ordered = totals.take(order)
        self._add_parts(points.take(order, axis=0), ordered, None, blocks, rungs.take(order))
        totals[order] = ordered
        return totals

    def _with_guessed_floors(
        self, queries: np.ndarray, log_floors: np.ndarray | None = None
    ) -> np.ndarray:
        """A block's density is guessed from its first query and the next block's.

        The guess is a floor for every part. Queries that turn out to lie below it are done again.
        """
        blocks = self._bounds.blocks(queries)
        queries, totals = queries.take(blocks.order, axis=0), np.full(len(queries), -np.inf)
        given = np.broadcast_to(-np.inf, len(queries))
        if log_floors is not None:
            given = log_floors.take(blocks.order)
        probes = self.log_density(queries[blocks.starts], given[blocks.starts])
        guesses = np.minimum(probes, np.append(probes[1:], np.inf)) - _GUESS_MARGIN
        floors = np.maximum(blocks.each_query(guesses), given)
        self._add_parts(queries, totals, floors, blocks)
        wrong = np.flatnonzero((totals - 1 < floors) & (floors > given))
        # A total that is well above the error that its floor allowed is a true floor, less a nat.
        error = floors[wrong] + math.log(8 * tolerance_for(self.parts[0].sums.rtol))
        sure = np.where(totals[wrong] > error, totals[wrong] - 1, -np.inf)
        totals[wrong] = super().log_density(queries[wrong], np.maximum(sure, given[wrong]))
        logs = np.empty(len(totals))
        logs[blocks.order] = totals
        return logs

    def _add_parts(
        self,
        queries: np.ndarray,
        totals: np.ndarray,
        log_floors: np.ndarray | None,
        blocks: QueryBlocks | None,
        own_rungs: np.ndarray | None = None,
    ) -> None:
        """Add each part to the (m,) `totals`, except at the queries that are on its own rung.

        Without `log_floors`, the totals so far are the floors.
        """
        floors = totals if log_floors is None else log_floors
        with Progress(len(self.parts)) as progress:
            for k, (part, log_share) in enumerate(zip(self.parts, self.log_shares, strict=True)):
                progress.reach(k)
                spared = math.log(len(self.parts)) + log_share
                wanted = floors <= self._bounds.ample_floors(k, blocks) + spared
                if own_rungs is not None:
                    wanted &= own_rungs != self._present[k]
                if np.count_nonzero(wanted) > _SHARE_NOT_WORTH_PICKING * len(totals):
                    logs = part.log_density(queries, floors - spared)
                    np.putmask(logs, ~wanted, -np.inf)
                    add_logs(totals, logs, log_share)
                    continue
                rows = np.flatnonzero(wanted)
                logs = part.log_density(queries.take(rows, axis=0), floors.take(rows) - spared)
                sums = totals.take(rows)
                add_logs(sums, logs, log_share)
                totals[rows] = sums

    @cached_property
    def _bounds(self) -> PartBounds:
        return PartBounds(self.parts)
