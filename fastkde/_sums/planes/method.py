"""Gaussian sums in four dimensions: by planes in a box, and by a tree for the queries it misses."""

import math

import numpy as np

from fastkde._kernels.base import Kernel
from fastkde._runtime.arrays import scattered
from fastkde._sums import costs
from fastkde._sums.method import SumMethod
from fastkde._sums.mixed.tree import MixedTreeMethod
from fastkde._sums.planes.design import DIMENSION, SMALLEST_TOLERANCE, stencil_for, survey_weight
from fastkde._sums.planes.sweep import nodes_for, sums_by_planes
from fastkde._sums.problem import Problem, Request
from fastkde._sums.profile import Profile, is_plain_gaussian, tolerance_for
from fastkde._tree.build import kd_order

_PROBES = 4096  # queries that place the box
_SHARES_CUT_OFF = (0.001, 0.01, 0.05)  # at each end of each axis, until the box fits in memory
_PADDING = 6.0  # bandwidths of samples around those queries
_ROUNDING = 1e-11  # of positions and factors, besides that of adding n terms


class PlanesMethod(SumMethod):
    algorithms = ()

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._tree, self._tolerance = MixedTreeMethod(problem), tolerance_for(problem.rtol)
        self._stencil = stencil_for(self._tolerance)
        self._cell = self._stencil.spacing * problem.radial[1].radius

    @staticmethod
    def supports(kernel: Kernel, profile: Profile | None, d: int) -> bool:
        if profile is None or not is_plain_gaussian(profile, d):
            return False
        return d == DIMENSION and profile.log2_tolerance > math.log2(SMALLEST_TOLERANCE)

    def least_cost(self, request: Request) -> costs.Cost:
        return self.problem.size(request).planes(self._stencil.widths, 0.0)

    def cost(self, request: Request) -> costs.Cost:
        if (box := self._box(request.queries)) is None:
            return costs.Cost(0.0, math.inf)
        _, cells, outside = box
        own = self.problem.size(request).planes(self._stencil.widths, float(np.prod(cells)))
        tree = self._tree.cost(request)
        return costs.Cost(tree.setup, own.call + (outside + costs.SHARE_MISSED) * tree.call)

    def evaluate(self, request: Request) -> np.ndarray:
        rows, sums = np.empty(0, np.int64), np.empty(0)
        if (box := self._box(request.queries)) is not None:
            rows, sums = self._sums_in_box(request, *box[:2])
        logs = np.full(len(request.queries), np.nan)
        logs[rows] = np.log(sums, out=sums)
        del sums
        if len(rows := np.flatnonzero(np.isnan(logs))):
            rows = rows[kd_order(request.queries[rows])]
            logs[rows] = self._tree.log_sums(request, rows)
        return logs

    def _sums_in_box(
        self, request: Request, low: np.ndarray, cells: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the queries whose error is within the tolerance, and their sums."""
        problem, stencil, tolerance = self.problem, self._stencil, self._tolerance
        samples, inside = self._place(problem.points, low, cells)
        queries, wanted = samples, inside
        if not request.at_samples:
            queries, wanted = self._place(request.queries, low, cells)
        errors, guesses = survey_weight(stencil, cells, samples, problem.weights, inside, queries)
        removed = problem.weight_removed(request)
        removed = np.broadcast_to(0.0 if removed is None else removed, len(queries))
        relative = (stencil.aliasing + _ROUNDING + len(samples) * 2.0**-52) * (1 + 2 * tolerance)
        allowed = tolerance / (1 + tolerance)

        def is_accurate(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return relative * values + errors[rows] <= allowed * (values - removed[rows])

        rows = np.flatnonzero(wanted)
        rows = rows[is_accurate(costs.GUESS_MARGIN * guesses[rows], rows)]
        del guesses
        if not (inside.any() and costs.planes_still_pay(len(rows), len(queries))):
            return rows[:0], np.empty(0)
        del samples, queries  # placing some again is cheap, and two copies would not fit
        weights = np.ones(inside.sum()) if problem.weights is None else problem.weights[inside]
        values = sums_by_planes(
            stencil,
            cells,
            self._to_cells(problem.points[inside], low),
            weights,
            self._to_cells(request.queries[rows], low),
        )
        accurate = is_accurate(values, rows)
        return rows[accurate], (values - removed[rows])[accurate]

    def _place(
        self, points: np.ndarray, low: np.ndarray, cells: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The points' positions in cells, and which are in the box."""
        positions = self._to_cells(points.copy(), low)
        within = (positions >= 0) & (positions < cells)
        return positions, np.logical_and.reduce(tuple(within.T))

    def _to_cells(self, points: np.ndarray, low: np.ndarray) -> np.ndarray:
        """Overwrites the points with their positions."""
        with np.errstate(over="ignore", under="ignore"):
            points -= low
            points /= self._cell
        return points

    def _box(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray, float] | None:
        """The low corner and the cells of a box around most queries, and the share left outside."""
        probes = scattered(queries, _PROBES)
        ranked, padding = np.sort(probes, axis=0), _PADDING / self._stencil.spacing
        for share in _SHARES_CUT_OFF:
            cut = int(share * len(probes))
            with np.errstate(over="ignore", under="ignore"):
                low = ranked[cut] - padding * self._cell
                spans = (ranked[-1 - cut] - low) / self._cell + padding
            if spans.max() < costs.MOST_CELLS_ON_AN_AXIS:
                cells = spans.astype(np.int64) + 1
                if costs.planes_at_once(np.prod(nodes_for(self._stencil, cells)[1:])):
                    return low, cells, 1 - self._place(probes, low, cells)[1].mean()
        return None
