"""What selection decides, in a form that applies to rows which it never saw."""

from typing import NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._geometry.warp import Warp
from fastkde._models.estimate import Estimate
from fastkde._selection.factors import Factors
from fastkde._selection.floors import floor_rungs, is_rounded
from fastkde._selection.guard import Guard
from fastkde._selection.rounding import Rounding
from fastkde._selection.warped_rows import placed


class RungRule(NamedTuple):
    """A row's rung, which depends only on its values. It is small, and can be pickled."""

    warp: Warp | None
    domain: Domain | None  # the image, with its cycles cut where those of the `factors` are
    factors: Factors | None
    rounding: tuple[Rounding, ...]
    unit: Bandwidth  # the Gaussian kernel on rung 0, against which steps are measured
    guard: Guard | None = None
    highest_floor: int = 127

    @property
    def is_always_zero(self) -> bool:
        return self.factors is None and self.guard is None and not is_rounded(self.rounding)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(n,) int8 rungs of (n, d) samples, before any warp."""
        if self.factors is None or not len(points):
            rungs = np.zeros(len(points), np.int8)
        else:
            rungs = self.factors.rungs(placed(points, self.warp, self.domain))
            for column, own in zip(points.T, self.rounding, strict=True):
                if len(own.heaps):  # the reference has no heaps, and so takes them for sparse
                    rungs[own.on_heap(column) & (rungs > 0)] = 0
        if is_rounded(self.rounding):
            floors = floor_rungs(points, self.rounding, self.warp, self.unit)
            np.maximum(rungs, np.minimum(floors, np.int8(self.highest_floor)), out=rungs)
        if self.guard is not None:
            rows = self.guard.rows(points)
            rungs[rows] = np.maximum(rungs[rows], self.guard.rung)
        return rungs


class Choice(NamedTuple):
    bandwidth: Bandwidth
    warp: Warp | None = None
    rungs: RungRule | None = None

    def estimate(self, points: np.ndarray) -> Estimate:
        """The estimate on (n, d) samples, which may be any part of the data."""
        rungs = None if self.rungs is None else self.rungs(points)
        return Estimate(self.bandwidth, self.warp, rungs if np.any(rungs) else None)
