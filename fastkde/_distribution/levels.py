"""The density thresholds of the smallest regions that hold given masses."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastkde._distribution.arguments import read_masses
from fastkde._distribution.even_points import lattice_steps
from fastkde._distribution.sampling import displace, kernel_root
from fastkde._folding.domain_sum import DomainSum, Model
from fastkde._geometry.ranges import column_ranges
from fastkde._grids.axes import evenly
from fastkde._grids.folded import density_on
from fastkde._grids.grid import Grid
from fastkde._inputs.weights import evenly_by_weight
from fastkde._kernels.base import RadialKernel
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._runtime.slices import map_rows
from fastkde._tree.build import kd_order

_EVEN_DRAWS, _RANDOM_DRAWS = 1 << 16, 1 << 17
_MOST_EVEN_COLUMNS = 32  # a lattice gains nothing beyond
_LINE_DEPTH = 14.0  # nats below its peak, at which a kernel is cut off on a line
_POINTS_PER_BANDWIDTH = 64
_LEAST_LINE_POINTS, _MOST_LINE_POINTS = 2048, 1 << 20
_LEAST_QUANTILES = 1 << 14
_LINE_TOLERANCE = 1e-5  # a nearly flat density turns a small error into much mass


def log_densities_by_mass(model: Model) -> np.ndarray:
    """The log-density at a fixed set of points that are spread like the density, descending."""
    logs = _along_a_line(model) if model.points.shape[1] == 1 else None
    return np.sort(_at_draws(model) if logs is None else logs)[::-1]


def _along_a_line(model: Model) -> np.ndarray | None:
    """At evenly spaced quantiles, which a grid finds, unless no grid can resolve it."""
    kernel, scale = model.kernel, model.bandwidth.scales.item()
    if not isinstance(kernel, RadialKernel) or kernel.shape.flat:  # plateaus need exact values
        return None
    reach = float(kernel.reach(_LINE_DEPTH))
    low, high = column_ranges(model.points).ravel().tolist()
    low, high = low - reach * scale, high + reach * scale
    if isinstance(model, DomainSum):
        first, last, period = (values.item() for values in model.domain)
        low, high = (first, last) if period < math.inf else (max(low, first), min(high, last))
    size = max((high - low) / scale * _POINTS_PER_BANDWIDTH, _LEAST_LINE_POINTS)
    if not (size <= _MOST_LINE_POINTS and (high - low) / size > 1e-9 * max(-low, high, 1e-200)):
        return None
    axis = evenly(low, high, int(size))
    density = density_on(model, (axis,), _LINE_TOLERANCE)
    if not 1e-280 < density.max() < 1e280:
        return None
    below = np.append(0.0, np.cumsum(density[1:] + density[:-1]))
    count = max(_LEAST_QUANTILES, len(axis) // 2)
    quantiles = np.interp(np.arange(0.5, count), below * (count / below[-1]), axis)
    if kernel is GAUSSIAN:
        values = np.interp(quantiles, axis, density / density.max()) * density.max()
    else:  # no line follows a kink
        values = density_on(model, (np.maximum.accumulate(quantiles),), _LINE_TOLERANCE)
    with np.errstate(divide="ignore"):
        return np.log(values)


def _at_draws(model: Model) -> np.ndarray:
    """Neighbouring samples share the draws out evenly.

    That leaves little more than the kernel's own noise, and for a Gaussian a lattice removes most
    of that.
    """
    (n, d), generator = model.points.shape, np.random.default_rng(1)
    even = model.kernel is GAUSSIAN and d <= _MOST_EVEN_COLUMNS
    size = _EVEN_DRAWS if even else _RANDOM_DRAWS
    order = kd_order(model.points)
    if model.weights is None:
        rows = order[np.arange(1, 2 * size, 2) * n // (2 * size)]
    else:
        rows = order[evenly_by_weight(model.weights[order], size)]

    def log_density(start: int, stop: int) -> np.ndarray:
        if even:
            offsets = _even_normals(d)[start:stop].copy()
        else:
            offsets = model.kernel.draw(stop - start, d, generator)
        points = displace(model, kernel_root(model), rows[start:stop], offsets, generator)
        return model.log_density(points.clip(-sys.float_info.max, sys.float_info.max, out=points))

    return map_rows(log_density, size, 2 * d)


@functools.lru_cache(maxsize=1)
def _even_normals(d: int) -> np.ndarray:
    from scipy.special import ndtri

    shifts = np.random.default_rng(0).random(1 + d)[1:]
    uniforms = np.arange(_EVEN_DRAWS)[:, None] * lattice_steps(d) + shifts
    return ndtri((uniforms - np.floor(uniforms)).clip(1e-16, None))


def read_levels(mass: Any, descending_logs: Callable[[], np.ndarray]) -> Any:
    """The highest densities that at least these shares of the points reach; 0 for a mass of 1."""
    masses, logs = read_masses(mass, "mass"), descending_logs()
    ranks = np.maximum(np.ceil(masses * len(logs)).astype(np.int64) - 1, 0)
    with np.errstate(over="ignore", under="ignore"):
        levels = np.where(masses == 1, 0.0, np.exp(logs[ranks]))
    return levels if masses.ndim else float(levels)


def levels_on_grid(grid: Grid, masses: np.ndarray) -> tuple[np.ndarray, float]:
    """The densities whose regions hold these shares of a grid's mass, and that mass."""
    values = np.sort(grid.density, axis=None)[::-1]
    inside = values.cumsum()
    cell = math.prod(float(np.ptp(axis)) / max(len(axis) - 1, 1) for axis in grid.axes)
    return values[inside.searchsorted(masses * inside[-1])], inside[-1] * cell
