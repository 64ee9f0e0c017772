"""Sums of the hypercube kernel, which are the total weights in windows."""

from functools import cached_property

import numpy as np

from fastkde._kernels.base import Kernel
from fastkde._kernels.catalogue import Hypercube
from fastkde._sums import costs
from fastkde._sums.method import SumMethod
from fastkde._sums.problem import Request
from fastkde._sums.profile import Profile
from fastkde._sums.window.windows import Windows


class WindowMethod(SumMethod):
    algorithms = ("direct", "tree")  # it is exact, so it stands in for both

    @staticmethod
    def supports(kernel: Kernel, profile: Profile | None, d: int) -> bool:
        return isinstance(kernel, Hypercube)

    def cost(self, request: Request) -> costs.Cost:
        n, d = self.problem.points.shape
        return costs.windows(n, d, len(request.queries))

    def evaluate(self, request: Request) -> np.ndarray:
        windows = self._windows
        totals = windows.total_of_others() if request.skips_own else windows.total(request.queries)
        with np.errstate(divide="ignore"):
            return np.log(totals if request.extra is None else totals + request.extra)

    @cached_property
    def _windows(self) -> Windows:
        return Windows(self.problem.points, self.problem.weights, self.problem.sides)
