"""The Gaussian sum over one sample, which is a formula. A normal density is such a sum."""

import math

import numpy as np

from fastkde._kernels.base import Kernel
from fastkde._sums.costs import Cost
from fastkde._sums.method import SumMethod
from fastkde._sums.problem import Request
from fastkde._sums.profile import Profile, is_plain_gaussian


class SingleSampleMethod(SumMethod):
    algorithms = ()

    @staticmethod
    def supports(kernel: Kernel, profile: Profile | None, d: int) -> bool:
        return is_plain_gaussian(profile, d)

    def cost(self, request: Request) -> Cost:
        applies = len(self.problem.points) == 1 and request.extra is None
        return Cost(0.0, request.queries.size if applies else math.inf)

    def evaluate(self, request: Request) -> np.ndarray:
        problem = self.problem
        with np.errstate(over="ignore", under="ignore"):
            offsets = request.queries - problem.points
            offsets *= math.sqrt(0.5) / problem.radial[1].radius
            depths = np.einsum("ij,ij->i", offsets, offsets)
        log_weight = 0.0 if problem.weights is None else math.log(problem.weights.item())
        return np.subtract(log_weight, depths, out=depths)
