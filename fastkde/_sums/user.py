"""Sums of a user's own kernel. Nothing is known of its shape, so every pair is computed."""

from typing import cast

import numpy as np

from fastkde._kernels.base import Kernel
from fastkde._kernels.user import UserKernel
from fastkde._kernels.user_values import kernel_values, user_sums
from fastkde._sums import costs
from fastkde._sums.method import SumMethod
from fastkde._sums.problem import Problem, Request
from fastkde._sums.profile import Profile


def peak_of(kernel: Kernel, d: int) -> float:
    """The value that the sums add for a sample of weight 1 that lies on the query."""
    if isinstance(kernel, UserKernel):
        return float(kernel_values(kernel.function, np.zeros((1, d)))[0])
    return 1.0


class UserKernelMethod(SumMethod):
    algorithms = ("direct",)

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._function = cast(UserKernel, problem.kernel).function

    @staticmethod
    def supports(kernel: Kernel, profile: Profile | None, d: int) -> bool:
        return isinstance(kernel, UserKernel)

    def cost(self, request: Request) -> costs.Cost:
        n, d = self.problem.points.shape
        return costs.user_kernel(n, d, len(request.queries))

    def evaluate(self, request: Request) -> np.ndarray:
        points, weights = self.problem.points, self.problem.weights
        weights = np.ones(len(points)) if weights is None else weights
        sums = user_sums(self._function, points, weights, request.queries, request.at_samples)
        own = weights if request.at_samples and request.extra is None else request.extra
        if own is not None:
            sums += peak_of(self.problem.kernel, points.shape[1]) * own
        with np.errstate(divide="ignore"):
            return np.log(sums)
