"""Boxes on a domain, as the boxes in free space whose masses add up to theirs."""

from typing import Any, NamedTuple

import numpy as np

from fastkde._folding.domain_sum import DomainSum
from fastkde._geometry.domain import Domain
from fastkde._inputs.limits import BANDWIDTHS_FOR_MASSES
from fastkde._kernels.base import RadialKernel
from fastkde._sums.kernel_sum import KernelSum

SMALLEST_MASS = 1e-305  # relative accuracy ends here, just above the subnormal numbers


class Unfolded(NamedTuple):
    """A model as a free density and the domain that it is folded onto."""

    free: KernelSum
    domain: Domain
    kernel: RadialKernel  # in one dimension
    scales: np.ndarray  # its radius on each axis

    def reach(self, mass: Any) -> Any:
        """The bandwidths beyond which one tail of the kernel holds less than this mass."""
        return self.kernel.reach(abs(np.log(mass + 1e-323)))


def unfold(free: KernelSum, domain: Domain) -> Unfolded:
    kernel, radius = free.kernel.on_a_line()
    (least, most), scales = BANDWIDTHS_FOR_MASSES, free.bandwidth.scales.tolist()
    if min(scales) < least or max(scales) > most:
        raise ValueError(
            f"probability, cdf and ppf need a bandwidth from {least} to {most}. Rescale X."
        )
    return Unfolded(free, domain, kernel, free.bandwidth.scales * radius)


def confine(model: DomainSum, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Boxes as (m, d, 3) of (low, high, width) in the domain, and a factor for each one's mass.

    A side that holds all of its axis becomes infinite. So does one on a flat axis, which gives its
    share to the factor.
    """
    factors = np.ones(len(low))
    domain, periodic = model.domain, model.domain.periodic
    low = np.where(periodic & np.isfinite(low), low, low.clip(domain.low, domain.high))
    high = np.where(periodic & np.isfinite(high), high, high.clip(domain.low, domain.high))
    widths = as_boxes(low, high)[..., 2]
    whole = np.where(periodic, widths >= domain.period, (low == domain.low) & (high == domain.high))
    if periodic.any():
        widths = np.where(widths < 0, np.mod(np.clip(widths, -1e308, 0), domain.period), widths)
        low = model.folding.wrap(low)
        high[:, periodic] = low[:, periodic] + widths[:, periodic]
    if model.flat.any():
        lengths = domain.lengths[model.flat]
        factors = (np.minimum(widths[:, model.flat], lengths) / lengths).prod(axis=1)
    boxes = np.stack([low, high, widths], axis=-1)
    boxes[whole | model.flat] = -np.inf, np.inf, np.inf
    return boxes, factors


def interval_images(domain: Domain, axis: int, sides: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """(len(cells), m, 3): the images of m intervals (low, high, width) in each of these cells."""
    low, high = (domain.images(axis, ends, cells) for ends in sides.T[:2])
    widths = np.broadcast_to(sides[:, 2], low.shape)
    return np.stack([np.minimum(low, high), np.maximum(low, high), widths], axis=-1)


def as_boxes(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """(m, d, 3) of (low, high, width), from (m, d) corners."""
    boxes = np.zeros((*low.shape, 3))
    boxes[..., 0], boxes[..., 1] = low, high
    with np.errstate(over="ignore"):
        np.subtract(high, low, out=boxes[..., 2], where=low != high)
    return boxes
