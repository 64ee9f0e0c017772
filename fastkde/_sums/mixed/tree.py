"""The Gaussian sum over a KD-tree's leaves in mixed precision."""

from functools import cached_property

import numpy as np

from fastkde._kernels.base import Kernel
from fastkde._runtime.slices import map_rows, run, task_count
from fastkde._sums import costs
from fastkde._sums.method import SumMethod
from fastkde._sums.mixed.boxes import Boxes, boxes_of
from fastkde._sums.mixed.budget import finish_sums, precision_for, start_sums
from fastkde._sums.mixed.panel_sums import LARGEST_GROUP, PANEL
from fastkde._sums.mixed.panels import Panels, pack_panels
from fastkde._sums.mixed.tree_loops import DEEPEST, sum_near_panels
from fastkde._sums.pairs.pruned import TreeMethod
from fastkde._sums.problem import Problem, Request
from fastkde._sums.profile import Profile, is_plain_gaussian
from fastkde._tree.build import kd_order
from fastkde._tree.tree import LEAF

_VALUES_PER_QUERY = 8  # of working memory


class MixedTreeMethod(SumMethod):
    algorithms = ()

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._tree = TreeMethod(problem)
        self._precision = precision_for(problem.radial[1], np.float32)

    @staticmethod
    def supports(kernel: Kernel, profile: Profile | None, d: int) -> bool:
        return is_plain_gaussian(profile, d) and d in costs.MIXED_TREE_DIMENSIONS

    def least_cost(self, request: Request) -> costs.Cost:
        return self.problem.size(request).mixed_tree(0.0, 0.0, self._precision.coarse)

    def cost(self, request: Request) -> costs.Cost:
        size, precision = self.problem.size(request), self._precision
        error = precision.typical_error(size.d, costs.PANEL_SPREAD * size.d)
        exact = self.problem.terms_that_matter(request, lambda _: error)
        return size.mixed_tree(self.problem.share_visited(request), exact, precision.coarse)

    def evaluate(self, request: Request) -> np.ndarray:
        rows = self.problem.kd_tree.order if request.at_samples else kd_order(request.queries)
        logs = np.empty(len(rows))
        logs[rows] = self.log_sums(request, rows)
        return logs

    def log_sums(self, request: Request, rows: np.ndarray) -> np.ndarray:
        """The log sums at the queries `rows`, whose order should keep neighbours together."""
        queries, extra, _ = request
        tree, precision = self.problem.kd_tree, self._precision
        skipped = request.own_positions(rows, tree.order)
        size = costs.group_size(len(rows), LARGEST_GROUP)

        def some(start: int, stop: int) -> np.ndarray:
            part, own = rows[start:stop], None if skipped is None else skipped[start:stop]
            running = start_sums(queries, part, extra, own, precision.tolerance, DEEPEST)
            arguments = (precision, *self._packed, tree.leaves, running, size)
            run(sum_near_panels, task_count(len(part), size), *arguments)
            logs, far = finish_sums(running)
            if len(far):
                own = None if own is None else own[far]
                logs[far] = self._tree.pairs.log_sums(queries, part[far], extra, own)
            return logs

        return map_rows(some, len(rows), _VALUES_PER_QUERY)

    @cached_property
    def _packed(self) -> tuple[Panels, Boxes]:
        problem, tree = self.problem, self.problem.kd_tree
        leaves = slice(len(tree.low) // 2, len(tree.low) // 2 + len(tree.leaves))
        firsts = np.arange(0, len(tree.leaves), PANEL // LEAF)
        low = np.minimum.reduceat(tree.low[leaves], firsts)
        high = np.maximum.reduceat(tree.high[leaves], firsts)
        with np.errstate(under="ignore"):
            centres, radius = low / 2 + high / 2, problem.radial[1].radius
        panels = pack_panels(
            problem.points, problem.weights, tree.order, centres, PANEL, radius, np.float32
        )
        return panels, boxes_of(panels, low, high)
