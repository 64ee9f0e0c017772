"""The direct sum of a radial kernel: every query meets every sample."""

from functools import cached_property

import numpy as np

from fastkde._kernels.base import Kernel
from fastkde._sums import costs
from fastkde._sums.method import SumMethod
from fastkde._sums.pairs.pair_sum import PairSum
from fastkde._sums.problem import Request
from fastkde._sums.profile import Profile
from fastkde._tree.build import tree_in_order


class DirectMethod(SumMethod):
    algorithms = ("direct",)

    @staticmethod
    def supports(kernel: Kernel, profile: Profile | None, d: int) -> bool:
        return profile is not None

    def cost(self, request: Request) -> costs.Cost:
        return self.problem.size(request).direct()

    def evaluate(self, request: Request) -> np.ndarray:
        queries, extra, at_samples = request
        if at_samples:
            symmetric = len(queries) > costs.TOO_FEW_FOR_SYMMETRY
            return self.pairs.log_sums_at_samples(queries, extra, symmetric=symmetric)
        return self.pairs.log_sums(queries, np.arange(len(queries)), extra)

    @cached_property
    def pairs(self) -> PairSum:
        points, weights = self.problem.points, self.problem.weights
        tree = tree_in_order(points, np.arange(len(points)))
        return PairSum(tree, weights, *self.problem.radial, prune=False)
