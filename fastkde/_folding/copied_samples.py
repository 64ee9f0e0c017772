"""A Gaussian sum on a domain as one free sum, over the samples and their images near the edges.

Mirroring samples in place of queries gives the same terms if the mirror leaves the kernel as it is.
For many queries it is quicker, since no query needs a search or a second sum.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._folding.images import Reach
from fastkde._geometry.domain import Domain
from fastkde._geometry.domain_loops import append_copies
from fastkde._sums.kernel_sum import KernelSum

MOST_GROWTH = 3  # times the samples
_SPARE_DEPTH = 6.0  # nats below the peak of one sample's own term, down to which the copies suffice


class CopiedSamples(NamedTuple):
    """A free sum over the samples and their mirror images, which stands for the folded one."""

    free: KernelSum
    log_growth: float  # of the total weight
    log_floor: float  # a lower density may owe too much to images that were not copied

    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None) -> np.ndarray:
        floors = None if log_floors is None else log_floors - self.log_growth
        logs = self.free.log_density(queries, floors)
        logs += self.log_growth
        return logs


def copy_samples(
    free: KernelSum, domain: Domain, reach: Reach, rtol: float
) -> CopiedSamples | None:
    """A `CopiedSamples`, or None if mirroring would tilt the kernel or make too many copies."""
    if free.bandwidth.factor is not None and (domain.confined > domain.periodic).any():
        return None
    (n, d), weights = free.points.shape, free.weights.centred
    log_floor = reach.log_peak - math.log(n) - _SPARE_DEPTH
    margins = reach(np.array([log_floor])) * reach.widths
    points = np.empty((MOST_GROWTH * n, d))  # memory that is never touched costs nothing
    shares = np.empty(0 if weights is None else len(points))
    points[:n] = free.points
    if weights is not None:
        shares[:n] = weights
    count = append_copies(points, shares, n, *domain, margins)
    if count < 0:
        return None
    growth = count / n if weights is None else shares[:count].sum() / shares[:n].sum()
    copied = free.like(points[:count], None if weights is None else shares[:count], rtol)
    return CopiedSamples(copied, math.log(growth), log_floor)
