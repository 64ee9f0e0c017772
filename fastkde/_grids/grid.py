"""Densities on a grid, with an error of at most `tol` times the grid's peak.

Given a floor, the error is instead at most `tol` times the sum of the density and that floor. That
is what the parts of a mixture and the inside of a warp need, whose own peaks say little.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastkde._grids.acceptance import NO_FLOOR, UNSURE, accept_sums
from fastkde._grids.corners import sum_by_corners
from fastkde._grids.exponential import sum_exponentials
from fastkde._grids.lattice import sum_gaussians
from fastkde._grids.patches import sum_by_patches
from fastkde._grids.pieces import sum_by_pieces
from fastkde._grids.task import Axes, BoundedSums, GridTask
from fastkde._kernels.catalogue import EXPONENTIAL, GAUSSIAN, Hypercube
from fastkde._kernels.user import UserKernel
from fastkde._runtime.slices import map_rows
from fastkde._sums.kernel_sum import KernelSum

_MOST_POINTS_AT_ONCE = 1 << 24  # a fast route holds several arrays of the grid's size
_MOST_POINTS_ON_LINE = 1 << 20  # and in one dimension, about 40
_FEWEST_POINTS = 16  # a direct sum at fewer is as fast as any pass over the samples
_LEAST_TOLERANCE = 1e-10
_UNSURE_WORTH_A_PASS = 1 / 256  # of the points
_PLAIN = 1e50  # the fast routes take lengths up to this, and bandwidths down to its inverse
_NO_PLACES = np.empty(0, np.intp)


class _GridFields(NamedTuple):
    axes: tuple[np.ndarray, ...]
    density: np.ndarray


class Grid(_GridFields):
    """A density on a regular grid. It unpacks as ``(axes, density)``.

    Attributes
    ----------
    axes : tuple of d ndarrays
        The coordinates of the grid's points on each axis, in ascending order.
    density : ndarray of shape (len(axes[0]), ..., len(axes[d - 1]))
        ``density[i, j]`` is at ``(axes[0][i], axes[1][j])``, as ``np.meshgrid(*axes,
        indexing="ij")`` lays them out. Matplotlib wants its transpose.
    names : tuple of d labels, or None
        The columns' names, if they have any.
    """

    __module__ = "fastkde"  # the name in pickles

    names: tuple[Any, ...] | None = None

    def named(self, names: Sequence[Any] | None) -> Grid:
        """The same grid with these names for its axes."""
        grid = Grid(*self)
        grid.names = None if names is None else tuple(names)
        return grid

    def to_xarray(self) -> Any:
        """Return the grid as an `xarray.DataArray`, with a dimension named after each column.

        Columns that have no names, or share one, are called x0, x1 and so on.
        """
        try:
            import xarray
        except ImportError as error:
            raise ImportError("Grid.to_xarray needs xarray: pip install xarray") from error
        names = [str(name) for name in self.names or ()]
        if len(set(names)) != len(self.axes):
            names = [f"x{axis}" for axis in range(len(self.axes))]
        label = "density_" if "density" in names else "density"  # a file needs distinct names
        return xarray.DataArray(
            self.density, dict(zip(names, self.axes, strict=True)), names, label
        )


def grid_density(
    model: KernelSum, axes: Axes, tol: float, floor: float | None = None
) -> np.ndarray:
    """The density of a model with the Euclidean metric, at every combination of the `axes`.

    Each axis is contiguous, finite and ascending; even spacing is faster.
    """
    shape = tuple(map(len, axes))
    built_in = not isinstance(model.kernel, UserKernel)
    if floor and tol and built_in and -model.log_volume < math.log(tol) + math.log(floor):
        return np.zeros(shape)  # not even the kernel's peak would show
    most = _MOST_POINTS_AT_ONCE if len(axes) > 1 else _MOST_POINTS_ON_LINE
    if math.prod(shape) > most:
        return _in_slabs(model, axes, tol, floor, most)
    density, unsure = bounded_density(model, axes, tol, floor)
    if len(unsure):
        # A fresh sum: the model's own may be looser than `tol`, or slower for being tighter.
        rtol = 0.99 * math.log1p(tol)
        exact = KernelSum(model.points, model.weights.given, model.kernel, model.bandwidth, rtol)
        density[unsure] = density_at(exact.log_density, axes, unsure, floor)
    return density.reshape(shape)


def density_at(
    log_density: Callable[[np.ndarray, np.ndarray | None], np.ndarray],
    axes: Axes,
    places: np.ndarray,
    floor: float | None = None,
) -> np.ndarray:
    """Point by point, at some flat places in a grid. `log_density` is like a `Model`'s."""

    def logs(start: int, stop: int) -> np.ndarray:
        indices = np.unravel_index(places[start:stop], tuple(map(len, axes)))
        queries = np.column_stack(list(map(np.take, axes, indices, strict=True)))
        return log_density(queries, np.full(len(queries), math.log(floor)) if floor else None)

    with np.errstate(over="ignore", under="ignore"):
        return np.exp(map_rows(logs, len(places), 2 * len(axes)))


def bounded_density(
    model: KernelSum, axes: Axes, tol: float, floor: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A flat density from a fast route, and the places in it where the bound misses `tol`."""
    size, (n, d) = math.prod(map(len, axes)), model.points.shape
    if size < _FEWEST_POINTS or (route := _route(model, axes, tol)) is None:
        return np.empty(size), np.arange(size)
    total = model.weights.total
    scale = math.exp(-model.bandwidth.log_volume() - model.kernel.log_volume(d)) / total
    task = GridTask(model, model.weights.for_loops, total, axes, tol, floor and floor / scale)

    def attempt(aim: float) -> tuple[np.ndarray, np.ndarray] | None:
        with np.errstate(under="ignore"):
            if (bounded := route(task._replace(tol=aim))) is None:
                return None
        sums, errors, share, amount = bounded
        # Rounding in the sums, and terms that underflowed, take their share of the tolerance.
        bounds = share, amount + 1e-290 * n * total, tol - 2.3e-16 * n
        if accept_sums(
            sums, errors, *bounds, NO_FLOOR if task.floor is None else task.floor, scale
        ):
            return sums, np.flatnonzero(sums == UNSURE)
        return sums, _NO_PLACES

    density, unsure = attempt(tol) or (np.full(size, UNSURE), np.arange(size))
    # Only the lattice heeds a floor. The other routes aim at the peak, so they must aim lower.
    if floor and route is not sum_gaussians and len(unsure) > _UNSURE_WORTH_A_PASS * size:
        peak = float(density.max())
        if peak > floor and (again := attempt(max(tol * floor / peak, _LEAST_TOLERANCE))):
            return again
    return density, unsure


def _route(
    model: KernelSum, axes: Axes, tol: float
) -> Callable[[GridTask], BoundedSums | None] | None:
    kernel, scales = model.kernel, model.bandwidth.scales.tolist()
    ends = [max(-axis.item(0), axis.item(-1)) for axis in axes]
    plain = max(*scales, 1 / min(scales), *ends) <= _PLAIN
    if isinstance(kernel, UserKernel) or len(axes) > 3 or tol < _LEAST_TOLERANCE or not plain:
        return None
    if len(axes) == 1:
        return sum_by_pieces
    if isinstance(kernel, Hypercube):
        return sum_by_corners if model.bandwidth.factor is None else sum_by_patches
    if kernel is GAUSSIAN:
        return sum_gaussians
    return sum_exponentials if kernel is EXPONENTIAL else sum_by_patches


def _in_slabs(
    model: KernelSum, axes: Axes, tol: float, floor: float | None, most: int
) -> np.ndarray:
    """Cut the longest axis. Each part is within `tol` of its own peak, which is no higher."""
    density = np.empty(tuple(map(len, axes)))
    longest = int(np.argmax(density.shape))
    thickness = max(1, most * density.shape[longest] // density.size)
    for start in range(0, density.shape[longest], thickness):
        slab = (*[slice(None)] * longest, slice(start, start + thickness))
        part = (*axes[:longest], axes[longest][slab[-1]], *axes[longest + 1 :])
        density[slab] = grid_density(model, part, tol, floor)
    return density
