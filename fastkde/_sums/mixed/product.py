"""The Gaussian sum over all pairs as a matrix product, in float32 or in float64."""

from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from fastkde._kernels.base import Kernel
from fastkde._runtime.arrays import rough_median
from fastkde._runtime.slices import Progress, run, task_count
from fastkde._sums import costs
from fastkde._sums.method import SumMethod
from fastkde._sums.mixed.budget import finish_sums, precision_for, start_sums
from fastkde._sums.mixed.panels import Panels, pack_panels
from fastkde._sums.mixed.product_loops import DEEPEST, TOGETHER, sum_all_panels
from fastkde._sums.pairs.direct import DirectMethod
from fastkde._sums.problem import Problem, Request
from fastkde._sums.profile import Profile, is_plain_gaussian

_MEDIAN_SAMPLE = 127  # rows


class ProductMethod(SumMethod):
    algorithms = ()
    dtype: ClassVar[type] = np.float64

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._direct, self._itemsize = DirectMethod(problem), np.dtype(self.dtype).itemsize
        self._precision = precision_for(problem.radial[1], self.dtype)

    @staticmethod
    def supports(kernel: Kernel, profile: Profile | None, d: int) -> bool:
        return is_plain_gaussian(profile, d) and d in costs.PRODUCT_DIMENSIONS

    def least_cost(self, request: Request) -> costs.Cost:
        return self.problem.size(request).product(self._itemsize, 0.0)

    def cost(self, request: Request) -> costs.Cost:
        size = self.problem.size(request)
        exact = self.problem.terms_that_matter(
            request, partial(self._precision.typical_error, size.d)
        )
        return size.product(self._itemsize, exact)

    def evaluate(self, request: Request) -> np.ndarray:
        if request.at_samples and request.extra is None:  # a sum that starts large affords more
            weights = self.problem.weights
            request = request._replace(
                extra=np.ones(len(request.queries)) if weights is None else weights
            )
        queries, extra, _ = request
        points, precision = self.problem.points, self._precision
        rows, panels = np.arange(len(queries)), self._panels
        own = rows if request.skips_own else None
        running = start_sums(queries, rows, extra, own, precision.tolerance, DEEPEST)
        row_bytes, parts = panels.strips[0, :, 0].nbytes, (0,) * (self._itemsize // 4)
        size, step = costs.split_products(len(rows), row_bytes, panels.size, TOGETHER)
        with Progress(task_count(len(panels.tops), step)) as progress:
            for first in range(0, len(panels.tops), step):
                progress.reach(first // step)
                arguments = (precision, panels, parts, points, running, size, first, step)
                run(sum_all_panels, task_count(len(rows), size), *arguments)
        logs, far = finish_sums(running)
        if len(far):
            logs[far] = self._direct.pairs.log_sums(
                queries, far, extra, None if own is None else far
            )
        return logs

    @cached_property
    def _panels(self) -> Panels:
        points, weights, radius = (
            self.problem.points,
            self.problem.weights,
            self.problem.radial[1].radius,
        )
        centre, size = (
            rough_median(points, _MEDIAN_SAMPLE),
            costs.panel_size(len(points), points.shape[1] * self._itemsize),
        )
        return pack_panels(
            points, weights, np.arange(len(points)), centre[None], size, radius, self.dtype
        )


class MixedProductMethod(ProductMethod):
    dtype = np.float32
