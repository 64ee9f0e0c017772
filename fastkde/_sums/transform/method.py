"""Gaussian sums in few dimensions: by the transform, and by a tree for the queries it misses."""

import math
from functools import cached_property

import numpy as np

from fastkde._kernels.base import Kernel
from fastkde._runtime.arrays import scattered
from fastkde._runtime.elementary import LOG2_E
from fastkde._sums import costs, probes
from fastkde._sums.method import SumMethod
from fastkde._sums.mixed.tree import MixedTreeMethod
from fastkde._sums.pairs.pair_sum import PairSum
from fastkde._sums.pairs.pruned import TreeMethod
from fastkde._sums.problem import Problem, Request
from fastkde._sums.profile import Profile, is_plain_gaussian, tolerance_for
from fastkde._sums.transform.design import TransformDesign, design_transform
from fastkde._sums.transform.gauss_transform import GaussTransform
from fastkde._tree.build import kd_order, tree_in_order
from fastkde._tree.tree import LEAF


class TransformMethod(SumMethod):
    algorithms = ("transform",)

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._n, self._d = problem.points.shape
        self._kernel, self._profile = problem.radial
        self._tree, self._mixed_tree = TreeMethod(problem), MixedTreeMethod(problem)

    @staticmethod
    def supports(kernel: Kernel, profile: Profile | None, d: int) -> bool:
        return is_plain_gaussian(profile, d) and d <= costs.HIGHEST_TRANSFORM_DIMENSION

    def cost(self, request: Request) -> costs.Cost:
        design, size = self._design(), self.problem.size(request)
        cost = size.transform(design.order, design.tiling.side, self._tiles_in_use)
        if request.at_samples or request.extra is None or size.m < costs.MANY_TO_SORT:
            return cost
        # Queries with floors are those of a whole mixture, and lie apart from this part's samples.
        tiles = self._tiles_of(request.queries)
        again = size.transform(design.order, design.tiling.side, tiles)
        return costs.Cost(0.0, again.setup + again.call)

    def evaluate(self, request: Request) -> np.ndarray:
        """Use the transform where its bound holds, longer ones where they pay, and last a tree."""
        queries, removed = request.queries, self.problem.weight_removed(request)
        points, weights = self.problem.points, self.problem.weights
        sums, missed = self.transform.sums(queries, removed)
        work = self._pair_work(queries, missed)
        for level in range(1, len(costs.TRANSFORM_REACHES[self._d])):
            if work < costs.least_setup(self._n, self._d, len(queries)):
                break
            design = self._design(level)
            if work > costs.longer_transform(self._size(missed), design.order, design.tiling.side):
                longer = GaussTransform(points, weights, self._profile.radius, design)
                longer.fill_in(queries, missed, removed, sums)
                missed = missed[sums[missed] < 0]
                work = self._pair_work(queries, missed)
        sums[missed] = 1.0
        logs = np.log(sums, out=sums)
        if len(missed) and costs.nearby_tiles_pay(
            len(missed), len(queries), self.transform.n_tiles, self._n
        ):
            missed = self._by_nearby_tiles(request, missed, logs)
        if len(missed):
            fine = costs.fine_tree_pays(work, self._n, self._d)
            if fine or len(missed) < costs.MANY_TO_SORT:
                missed = missed[kd_order(queries[missed])]
            else:
                missed = self.transform.sort(queries, missed).order
            if fine and self._float32_pays(queries, missed):
                logs[missed] = self._mixed_tree.log_sums(request, missed)
            else:
                pairs = self._tree.pairs if fine else self._tile_tree
                logs[missed] = self._by_pairs(pairs, request, missed)
        return logs

    def _float32_pays(self, queries: np.ndarray, rows: np.ndarray) -> bool:
        if not MixedTreeMethod.supports(self._kernel, self._profile, self._d):
            return False
        request = Request(queries[rows])
        return sum(self._mixed_tree.cost(request)) < sum(self._tree.cost(request))

    def _by_pairs(self, pairs: PairSum, request: Request, rows: np.ndarray) -> np.ndarray:
        """The log sums over a tree's samples at the queries `rows`, in that order."""
        own = request.own_positions(rows, pairs.tree.order)
        return pairs.log_sums(request.queries, rows, request.extra, own)

    def _by_nearby_tiles(self, request: Request, rows: np.ndarray, logs: np.ndarray) -> np.ndarray:
        """Set `logs[rows]` from the samples near them. Return the rows that may need the others.

        What is near depends on the sums. The first try guesses them, and the second knows enough.
        """
        transform, problem = self.transform, self.problem
        log_tolerance = math.log(tolerance_for(problem.rtol) / 2)
        profile = self._profile._replace(rough=False, log2_tolerance=log_tolerance * LOG2_E)
        logs[rows] = math.log(costs.SMALLEST_USUAL_SUM * transform.total_weight / self._n)
        for spare in (0.0, math.log(2 * transform.n_tiles)):
            log_floors = logs[rows] + log_tolerance - spare
            near, rest = transform.samples_near(request.queries[rows], log_floors)
            if not 0 < len(near) <= costs.most_nearby_samples(self._n):
                break
            tree = tree_in_order(problem.points, near)
            pairs = PairSum(tree, problem.weights, self._kernel, profile, prune=True)
            logs[rows] = self._by_pairs(pairs, request, rows)
            if not len(rows := rows[rest > logs[rows] + log_tolerance]):
                break
        return rows

    def _pair_work(self, queries: np.ndarray, rows: np.ndarray) -> float:
        """The cost of a tree's terms for the queries `rows`, if that could be much."""
        most = self._size(rows).direct().call
        if most < costs.least_setup(self._n, self._d, len(rows)):
            return 0.0
        some, size = queries[scattered(rows, LEAF)], costs.probe_size(self._n, len(rows))
        return most * probes.share_visited(*self.problem.radial, self.problem.points, some, size)

    def _size(self, rows: np.ndarray) -> costs.SumSize:
        return costs.SumSize(self._profile, self._n, len(rows), self._d)

    def _design(self, level: int = 0) -> TransformDesign:
        reach = costs.TRANSFORM_REACHES[self._d][level]
        return design_transform(self._d, tolerance_for(self.problem.rtol) / 2, reach)

    @cached_property
    def _tiles_in_use(self) -> float:
        return self._tiles_of(self.problem.points)

    def _tiles_of(self, points: np.ndarray) -> float:
        tiling, size = self._design().tiling, costs.probe_size(self._n, len(points))
        fewest = costs.fewest_for_a_tile(self._d, tiling.side)
        return probes.tiles_in_use(points, tiling.tile_size * self._profile.radius, size, fewest)

    @cached_property
    def _tile_tree(self) -> PairSum:
        """A tree in the transform's order: coarse, but several times cheaper than a KD-tree."""
        tree = tree_in_order(self.problem.points, self.transform.samples.order)
        return PairSum(tree, self.problem.weights, *self.problem.radial, prune=True)

    @cached_property
    def transform(self) -> GaussTransform:
        points, weights = self.problem.points, self.problem.weights
        return GaussTransform(points, weights, self._profile.radius, self._design())
