"""The sum of a radial kernel over a KD-tree, without the nodes that cannot matter."""

from functools import cached_property

import numpy as np

from fastkde._kernels.base import Kernel
from fastkde._sums import costs
from fastkde._sums.method import SumMethod
from fastkde._sums.pairs.pair_sum import PairSum
from fastkde._sums.problem import Request
from fastkde._sums.profile import Profile
from fastkde._tree.build import kd_order


class TreeMethod(SumMethod):
    algorithms = ("tree",)

    @staticmethod
    def supports(kernel: Kernel, profile: Profile | None, d: int) -> bool:
        return profile is not None

    def least_cost(self, request: Request) -> costs.Cost:
        return self.problem.size(request).tree(0.0)

    def cost(self, request: Request) -> costs.Cost:
        return self.problem.size(request).tree(self.problem.share_visited(request))

    def evaluate(self, request: Request) -> np.ndarray:
        queries, extra, at_samples = request
        if at_samples:
            size = self.problem.size(request)
            symmetric = not costs.adds_whole_nodes(size.profile, size.d) or costs.symmetry_pays(
                size, self.problem.share_visited(request)
            )
            return self.pairs.log_sums_at_samples(queries, extra, symmetric=symmetric)
        order, logs = kd_order(queries), np.empty(len(queries))
        logs[order] = self.pairs.log_sums(queries, order, extra)
        return logs

    @cached_property
    def pairs(self) -> PairSum:
        problem = self.problem
        return PairSum(problem.kd_tree, problem.weights, *problem.radial, prune=True)
