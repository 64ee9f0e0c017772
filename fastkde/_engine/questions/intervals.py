"""Boxes on a domain, as the boxes in free space whose masses add up to theirs."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastkde._core.scan import largest_magnitude
from fastkde._engine.by_label import by_column
from fastkde._engine.columns import Columns
from fastkde._engine.conversion import real_array
from fastkde._engine.domains.arguments import read_ends
from fastkde._engine.domains.domain import Domain
from fastkde._engine.domains.domain_sum import DomainSum, Model
from fastkde._engine.inputs import read_queries
from fastkde._engine.limits import BANDWIDTHS_FOR_MASSES
from fastkde._engine.sums.kernel_sum import KernelSum
from fastkde._kernels.base import RadialKernel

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


def unfold(model: Model) -> Unfolded:
    kernel, radius = model.kernel.on_a_line()
    if isinstance(model, DomainSum):
        free, domain = model.free, model.folding
    else:
        free, domain = model, Domain.free(model.points.shape[1])
    (least, most), scales = BANDWIDTHS_FOR_MASSES, free.bandwidth.scales.tolist()
    if min(scales) < least or max(scales) > most:
        raise ValueError(
            f"probability, cdf and ppf need a bandwidth from {least} to {most}. Rescale X."
        )
    return Unfolded(free, domain, kernel, free.bandwidth.scales * radius)


def confine(model: Model, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Boxes as (m, d, 3) of (low, high, width) in the domain, and a factor for each one's mass.

    A side that holds all of its axis becomes infinite. So does one on a flat axis, which gives its
    share to the factor.
    """
    factors = np.ones(len(low))
    if not isinstance(model, DomainSum):
        return _boxes(low, high), factors
    domain, periodic = model.domain, model.domain.periodic
    low = np.where(periodic & np.isfinite(low), low, low.clip(domain.low, domain.high))
    high = np.where(periodic & np.isfinite(high), high, high.clip(domain.low, domain.high))
    widths = _boxes(low, high)[..., 2]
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


def read_boxes(
    low: Any, high: Any, columns: Columns, domain: Domain | None
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The corners of a user's boxes, each (m, d), and whether it was a single box."""
    corners = (
        _read_corner(low, -np.inf, columns, "low"),
        _read_corner(high, np.inf, columns, "high"),
    )
    single = corners[0].ndim == corners[1].ndim == 1
    try:
        lows, highs = (
            (corners[0][None], corners[1][None]) if single else np.broadcast_arrays(*corners)
        )
    except ValueError:
        counts = " and ".join(str(len(corner)) for corner in corners)
        raise ValueError(f"low and high must hold equally many corners, not {counts}.") from None
    backwards = lows > highs
    if domain is not None:
        backwards &= ~domain.periodic
    if np.count_nonzero(backwards):
        row, axis = np.argwhere(backwards)[0]
        raise ValueError(
            f"low must not be above high, but they are {lows[row, axis]} and {highs[row, axis]} "
            f"at row {row}, {columns.label(axis)}."
        )
    return lows, highs, single


def read_positions(values: Any, columns: Columns, argument: str) -> np.ndarray:
    """Queries that may be infinite."""
    table = read_queries(values, columns, "KDE", argument)
    points = table.points(check=False)
    if math.isnan(largest_magnitude(points)):
        raise table.non_finite_error(np.where(np.isnan(points), np.nan, 0.0), 0)
    return points


def _read_corner(corner: Any, missing: float, columns: Columns, argument: str) -> np.ndarray:
    """Shape (d,) for the corner of one box, and (m, d) for many."""
    d = columns.width
    # A frame holds many corners, and so does a Series if there is one variable.
    if isinstance(corner, Mapping) or (d > 1 and getattr(corner, "ndim", None) == 1):
        corner = by_column(corner, columns, argument, default=None)
    if corner is None or (isinstance(corner, int | float) and not math.isnan(corner)):
        return np.array([missing if corner is None else corner] * d, np.float64)
    if isinstance(corner, list | tuple) and any(value is None for value in corner):
        corner = read_ends(corner, missing, argument)
    values = real_array(corner, argument)
    if values.ndim == 0:
        return read_positions(np.full((1, d), values), columns, argument)[0]
    if values.ndim == 1 and d > 1:
        if len(values) != d:
            raise ValueError(
                f"{argument} needs a value for each of {d} columns, not {len(values)}."
            )
        return read_positions(values[None], columns, argument)[0]
    return read_positions(corner, columns, argument)


def _boxes(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    boxes = np.zeros((*low.shape, 3))
    boxes[..., 0], boxes[..., 1] = low, high
    with np.errstate(over="ignore"):
        np.subtract(high, low, out=boxes[..., 2], where=low != high)
    return boxes
