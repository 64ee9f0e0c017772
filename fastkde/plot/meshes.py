"""The grid that a plot of a density draws: its view, its levels, and the share out of view."""

import contextlib
import math
from typing import Any

import numpy as np

from fastkde._grids.axes import read_axes_within, read_limits
from fastkde._grids.bulk import bulk_range
from fastkde._grids.grid import Grid
from fastkde.estimators.gaussian import GaussianDensity
from fastkde.estimators.knn_density import KNNDensity
from fastkde.estimators.questions import ModelDensity
from fastkde.plot.rescaled import rescaled_density, rescaled_grid, typical_points
from fastkde.plot.scales import Scale, shortest_half
from fastkde.plot.view import (
    around,
    mesh_points,
    refuse_undrawable,
    share_outside,
)

_GAUSSIAN_REACH = 4.5  # standard deviations
_MASS_MISSING_FROM_GRID = 0.002
_PRICE_OF_FAINT_MASS, _PRICE_OF_FAR_MASS = 200.0, 14.0  # see `bulk_range`
_AMPLE = 12.0  # lengths of the shortest interval that holds half of the mass
_QUANTILES = np.arange(0.5, 4096) / 4096
_MARGIN = 0.08  # of the bulk, on each side
_SHOWN = {1: 0.998, 2: 0.99}  # the mass whose densest region stays in view, by dimension
_WELL_FILLED = 0.85  # of an axis
_ENOUGH_POINTS = {1: 800, 2: 160}  # on each axis, by dimension
_DRAWS = 1 << 18
_LEAST_NOTED = 0.001  # of the mass
_LEAST_NOTED_FROM_GRID = 0.02  # a grid's sum is rough where the kernel has an edge


def on_linear_axes(
    model: Any, masses: np.ndarray, size: Any, limits: Any
) -> tuple[Grid, Any, float]:
    """A grid, the levels that enclose the masses if it is 2-D, and the share out of view."""
    grid = _grid(model, size, limits)
    refuse_undrawable(grid.density.max(), [float(axis[-1]) - float(axis[0]) for axis in grid.axes])
    levels = _levels(model, grid, masses) if len(grid.axes) > 1 else None
    if (
        limits is None
        and isinstance(model, ModelDensity)
        and not isinstance(model, GaussianDensity)
    ):
        shown = _levels_on_grid(grid, np.array([_SHOWN[len(grid.axes)]]))[0][0]
        closer = _around_level(grid, shown if levels is None else min(shown, levels[0]))
        grid = _closed_in(model, grid, size, closer)
    return grid, levels, _share_out_of_view(model, grid)


def on_log_axes(
    model: Any, masses: np.ndarray, size: Any, limits: Any, scales: list[Scale]
) -> tuple[Grid, Any, float]:
    """As `on_linear_axes`, for the density of the rescaled variables."""
    points = typical_points(model)
    grid = rescaled_grid(model, points, scales, size, limits)
    if isinstance(model, KNNDensity):
        levels = _levels_on_grid(grid, masses)[0]
    else:
        heights = rescaled_density(model, points, scales)
        levels = np.quantile(heights, 1 - masses)
        shown = np.quantile(heights[heights > 0], 1 - _SHOWN[len(scales)])
        if len(scales) > 1 and levels[0] > 0:
            shown = min(shown, levels[0])
        if limits is None and (closer := _around_level(grid, shown)):
            grid = rescaled_grid(model, points, scales, size, closer)
    hidden = share_outside(points, np.array([axis[[0, -1]] for axis in grid.axes]))
    return grid, levels, hidden if hidden >= _LEAST_NOTED else 0.0


def _grid(model: Any, size: Any, limits: Any) -> Grid:
    if not isinstance(model, GaussianDensity | KNNDensity):
        grid = model.grid(size, limits=limits)
        closer = _closer_limits(grid, read_limits(limits, len(grid.axes)))
        return _closed_in(model, grid, size, closer)
    if isinstance(model, GaussianDensity):
        reach = _GAUSSIAN_REACH * np.sqrt(model.covariance_.diagonal())
        extent = np.column_stack([model.mean_ - reach, model.mean_ + reach])
    else:
        extent = around(typical_points(model))
    axes = read_axes_within(extent, size, limits)
    return Grid(axes, model.pdf(mesh_points(axes)).reshape([len(axis) for axis in axes]))


def _closed_in(model: Any, grid: Grid, size: Any, limits: list[Any] | None) -> Grid:
    """The grid within any closer limits: a part of it if that has enough points, or a new one."""
    if limits is None:
        return grid
    parts = tuple(
        slice(axis.searchsorted(low), axis.searchsorted(high, "right"))
        for axis, (low, high) in zip(grid.axes, limits, strict=True)
    )
    density = grid.density[parts]
    if size is None and min(density.shape) >= _ENOUGH_POINTS[density.ndim]:
        return Grid(tuple(axis[part] for axis, part in zip(grid.axes, parts, strict=True)), density)
    return model.grid(size, limits=limits)


def _closer_limits(grid: Grid, given: list[tuple[Any, Any]]) -> list[tuple[float, float]] | None:
    """Limits around the bulk of a grid's mass, or None if that fills the grid well enough."""
    if not 0 < (peak := grid.density.max()) < np.inf:
        return None
    whole = [(axis.item(0), axis.item(-1)) for axis in grid.axes]
    limits, values = whole.copy(), grid.density / peak
    for number, (axis, (first, last)) in enumerate(zip(grid.axes, given, strict=True)):
        lines = np.moveaxis(values, number, 0)
        start, end = _bulk_of(lines.reshape(len(axis), -1).sum(axis=1))
        if end - start < len(axis) / 2 and None in (first, last):
            margin = 2 + _MARGIN * (end - start)
            start = start - margin if first is None else 0
            end = end + margin if last is None else len(axis)
            low, high = np.interp([start, end], np.arange(len(axis)), axis).tolist()
            limits[number] = low, high
            lines[: max(0, int(start))] = lines[int(end) + 1 :] = 0  # for the next axis
    return None if limits == whole else limits


def _around_level(grid: Grid, level: float) -> list[tuple[float, float]] | None:
    """Limits around all that reaches a level, or None if that fills the grid well enough."""
    places, limits, gains = np.nonzero(grid.density >= level), [], False
    for axis, own in zip(grid.axes, places, strict=True):
        if not len(own):
            return None
        margin = 2 + _MARGIN * np.ptp(own)
        ends = np.clip([own.min() - margin, own.max() + margin], 0, len(axis) - 1)
        gains |= np.ptp(ends) < _WELL_FILLED * len(axis)
        limits.append(tuple(np.interp(ends, np.arange(len(axis)), axis).tolist()))
    return limits if gains else None


def _bulk_of(masses: np.ndarray) -> tuple[float, float]:
    """The first and last of some places that are worth showing.

    A faint tail always goes. Real mass goes only if it would squeeze the densest half to a sliver.
    """
    below = masses.cumsum()
    places = below.searchsorted(_QUANTILES * below[-1])
    faint = bulk_range(places, 1.0, 0.0, _PRICE_OF_FAINT_MASS)
    far = bulk_range(places, 1.0, _AMPLE * shortest_half(places), _PRICE_OF_FAR_MASS)
    return max(faint[0], far[0]), min(faint[1], far[1])


def _share_out_of_view(model: Any, grid: Grid) -> float:
    """Of the mass, or of a k-NN density's samples. It is 0 if too small to mention."""
    limits = np.array([axis[[0, -1]] for axis in grid.axes])
    if isinstance(model, KNNDensity):
        return share_outside(model.samples_, limits)
    if isinstance(model, GaussianDensity):
        share = share_outside(model.sample(_DRAWS, random_state=0), limits)
        return share if share >= _LEAST_NOTED else 0.0
    mass: Any = grid.density
    for axis in grid.axes:  # the trapezoid rule
        mass = np.tensordot(np.diff(axis), mass[1:] / 2 + mass[:-1] / 2, 1)
    share, least = 1 - float(mass), _LEAST_NOTED_FROM_GRID
    if abs(share) >= _LEAST_NOTED:
        with contextlib.suppress(ValueError):  # not every kernel has the mass of a box
            corners = limits.T if len(limits) > 1 else limits[0]
            share, least = 1 - model.probability(*corners), _LEAST_NOTED
    return share if share >= least else 0.0


def _levels(model: Any, grid: Grid, masses: np.ndarray) -> np.ndarray:
    if isinstance(model, GaussianDensity):
        return model.pdf([model.mean_]) * (1 - masses)
    levels, mass_in_view = _levels_on_grid(grid, masses)
    # A user's kernel cannot be sampled, which `levels` needs, so it gets shares of the view too.
    exact = not (isinstance(model, KNNDensity) or callable(getattr(model, "kernel", None)))
    if exact and abs(mass_in_view - 1) > _MASS_MISSING_FROM_GRID:
        return model.levels(masses)
    return levels


def _levels_on_grid(grid: Grid, masses: np.ndarray) -> tuple[np.ndarray, float]:
    """The densities whose regions hold these shares of a grid's mass, and that mass."""
    values = np.sort(grid.density, axis=None)[::-1]
    inside = values.cumsum()
    cell = math.prod(float(np.ptp(axis)) / max(len(axis) - 1, 1) for axis in grid.axes)
    return values[inside.searchsorted(masses * inside[-1])], inside[-1] * cell
