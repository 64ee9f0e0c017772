"""A kernel model whose mass is reflected at bounds and wrapped round periods.

Folding commutes with mixing, so `Model.folded` brings any model down to these.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastkde._distribution.intervals import confine
from fastkde._folding.domain_sum import DomainSum
from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._grids.folded import folded_grid
from fastkde._grids.task import Axes
from fastkde._inputs.limits import MAX_MAGNITUDE_ON_A_DOMAIN
from fastkde._kernels.base import Kernel
from fastkde._models.kernel import KernelModel
from fastkde._models.model import Section
from fastkde._sums.kernel_sum import KernelSum

_WIDEST_FOLD = 1e8  # bandwidths per length: past it, folding loses digits and is uniform anyway


def kernel_model(
    domain: Domain | None,
    points: np.ndarray,
    weights: np.ndarray | None,
    kernel: Kernel,
    bandwidth: Bandwidth,
    rtol: float,
    **options: Any,
) -> KernelModel:
    """The model of a `KernelSum` with these arguments, folded if there is a domain."""
    if domain is None:
        return KernelModel(KernelSum(points, weights, kernel, bandwidth, rtol, **options))
    return Folded(DomainSum(domain, points, weights, kernel, bandwidth, rtol, **options))


class Folded(KernelModel):
    sums: DomainSum

    def __init__(self, sums: DomainSum) -> None:
        self.sums, self._free = sums, sums.free
        self.domain, self._folding = sums.domain, sums.folding
        self.rtol = sums.rtol

    def mass_below(self, x: np.ndarray) -> np.ndarray:
        return self.interval_masses(np.full(len(x), -np.inf), x)

    def mass_above(self, x: np.ndarray) -> np.ndarray:
        return self.interval_masses(x, np.full(len(x), np.inf))

    def draw(self, n: int, generator: np.random.Generator) -> np.ndarray:
        return self._fold(super().draw(n, generator), generator)

    def typical_points(self, count: int) -> Iterator[np.ndarray]:
        generator = np.random.default_rng(2)
        return (self._fold(block, generator) for block in super().typical_points(count))

    def on_grid(self, axes: Axes, tol: float) -> np.ndarray:
        return folded_grid(self.sums, axes, tol)

    def grid_with_floor(self, axes: Axes, tol: float, floor: float) -> np.ndarray:
        return folded_grid(self.sums, axes, tol, floor)

    def section(self, axes: np.ndarray, values: np.ndarray) -> Section | None:
        flat = self.sums.flat[axes]
        if not flat.any() or self.domain.on_axes(axes).outside(values[None]) is not None:
            return None if flat.any() else super().section(axes, values)
        # The density is the same all along a flat axis, whose images would be too many to visit.
        others = np.delete(np.arange(self.width), axes[flat])
        model, log_length = self.marginal(others), np.log(self.domain.lengths[axes[flat]]).sum()
        found: Section | None = Section(model, 0.0)
        if not flat.all():
            found = model.section(others.searchsorted(axes[~flat]), values[~flat])
        return found and Section(found.model, found.log_weight - float(log_length))

    def _boxes(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return confine(self.sums, low, high)

    def _ends(self, reach: float) -> tuple[float, float]:
        if self.domain.periodic[0] or self.sums.flat[0]:
            return self.domain.low.item(), self.domain.high.item()
        return super()._ends(reach)

    def _fold(self, points: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Free draws, which it overwrites, as draws on the domain."""
        domain, scales = self.domain, self.sums.bandwidth.scales
        # Only a flat axis may have a bandwidth so large that its offsets overflow.
        uniform = (scales / _WIDEST_FOLD > domain.lengths) | (scales > MAX_MAGNITUDE_ON_A_DOMAIN)
        for axis in np.flatnonzero(uniform):
            points[:, axis] = generator.uniform(domain.low[axis], domain.high[axis], len(points))
        return domain.fold(points)
