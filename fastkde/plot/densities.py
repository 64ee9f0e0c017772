"""Plots of a fitted density."""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import ArrayLike

from fastkde._grids.axes import read_axes_within, read_limits
from fastkde._grids.bulk import bulk_range
from fastkde._grids.grid import Grid
from fastkde._inputs.by_label import by_column
from fastkde._inputs.tables import Table, read_samples
from fastkde._models.mixture import Mixture
from fastkde._models.warped import Warped
from fastkde.estimators.base import Density
from fastkde.estimators.gaussian import GaussianDensity
from fastkde.estimators.kde import KDE
from fastkde.estimators.knn_density import KNNDensity
from fastkde.estimators.questions import ModelDensity
from fastkde.estimators.spherical import SphericalKDE
from fastkde.plot.contours import draw_contours
from fastkde.plot.maps import draw_map
from fastkde.plot.rescaled import rescaled_density, rescaled_grid, typical_points
from fastkde.plot.scales import LINEAR, Scale, best_scale, read_log_scale, shortest_half
from fastkde.plot.view import (
    PLAIN_TEXT,
    around,
    labelled,
    mesh_points,
    note_out_of_view,
    read_contour_masses,
    refuse_undrawable,
    share_outside,
    space_ticks,
)

_GAUSSIAN_REACH = 4.5  # standard deviations
_MASS_MISSING_FROM_GRID = 0.002
_PRICE_OF_FAINT_MASS, _PRICE_OF_FAR_MASS = 200.0, 14.0  # see `bulk_range`
_AMPLE = 12.0  # lengths of the shortest interval that holds half of the mass
_QUANTILES = np.arange(0.5, 4096) / 4096
_MARGIN = 0.08  # of the bulk, on each side
_SHOWN = np.array([0.99])  # the mass whose contour stays in view, whichever are drawn
_WELL_FILLED = 0.7  # of an axis
_MOST_DECADES = 6  # on a log axis of the density
_DRAWS = 1 << 18
_LEAST_NOTED = 0.001  # of the mass
_LEAST_NOTED_FROM_GRID = 0.02  # a grid's sum is rough where the kernel has an edge


def density(
    model: Density | ArrayLike,
    ax: Any = None,
    *,
    mass: Sequence[float] = (0.99, 0.95, 0.8, 0.68, 0.5, 0.25),
    limits: Any = None,
    size: Any = None,
    log_scale: Any = None,
    **style: Any,
) -> Any:
    """Draw a density: a curve in 1-D, or in 2-D filled contours labelled by the mass inside.

    Parameters
    ----------
    model : fitted density, or array-like of shape (n,), (n, 1) or (n, 2)
        Data are fitted by `KDE()`. A `SphericalKDE` is drawn as a map. A k-NN density has no
        finite total, so its contours enclose shares of the mass in view.
    ax : matplotlib.axes.Axes, optional
        The default is the current axes. A map may also go on polar or geographic axes.
    mass : sequence of float
        The masses that the contours enclose, between 0 and 1.
    limits, size
        As for the model's `grid`. By default the view closes in on the bulk of the mass. A note
        on the plot says what share is out of view.
    log_scale : bool or number, or a pair of them for the x and the y axis, optional
        True or a base gives a log axis, over which the density of the logarithm is drawn. By
        default, axes that are in use keep their scales, and a warped or adaptive estimate takes a
        log axis if that shows it better.
    **style
        Passed to `Axes.plot` or `Axes.contourf`. Contours also take a curve's `color`, `label`,
        `linewidth` and `linestyle`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    masses = read_contour_masses(mass)
    source: Any = _read_source(model)
    columns = source.columns if isinstance(source, Table) else source._columns
    if (d := columns.width) > 2:
        raise ValueError(f"A density plot needs 1 or 2 columns, not {d}. Use plot.corner.")
    size, limits = by_column(size, columns, "size"), by_column(limits, columns, "limits", None)
    if isinstance(source, SphericalKDE):
        if np.any(log_scale):
            raise ValueError("log_scale does not apply to a map.")
        return draw_map(source, ax, masses, size, limits, style)
    asked = read_log_scale(log_scale, d, plt.gca() if ax is None and _has_axes() else ax)
    fitted = _fit(source, asked[:d]) if isinstance(source, Table) else source
    scales = _choose_scales(fitted, asked[:d], limits)
    drawing = _linear if set(scales) == {LINEAR} else functools.partial(_rescaled, scales=scales)
    grid, levels, hidden = drawing(fitted, masses, size, limits)
    ax = labelled(ax, columns)
    for which, scale in zip("xy", [*scales, asked[1]], strict=False):
        if scale is not None:
            scale.put_on(ax, which)
    if d == 1:
        colour = _draw_curve(ax, fitted, grid, scales[0], style)
    else:
        colour = draw_contours(ax, grid, levels, masses, style)
    note_out_of_view(ax, hidden, "data" if isinstance(fitted, KNNDensity) else "mass", colour)
    space_ticks(ax)
    return ax


def _draw_curve(ax: Any, model: Any, grid: Grid, scale: Scale, style: dict[str, Any]) -> Any:
    """Returns its colour."""
    x, heights = grid.axes[0], grid.density
    if ax.get_yscale() == "log":  # a grid's tails are right only beside its peak
        heights = rescaled_density(model, x[:, None], [scale])
        heights[heights < heights.max() / 10**_MOST_DECADES] = np.nan
    (curve,) = ax.plot(x, heights, **style)
    curve.sticky_edges.y.append(0)
    of = "" if scale == LINEAR else f" of {scale.describe(ax.get_xlabel() or 'x')}"
    ax.set_ylabel(f"density{of}", **PLAIN_TEXT)
    return curve.get_color()


def _has_axes() -> bool:
    """Whether there are current axes, found without opening a figure."""
    return bool(plt.get_fignums() and plt.gcf().axes)


def _read_source(model: Any) -> Density | Table:
    if isinstance(model, Density):
        return model
    if isinstance(model, type) or hasattr(model, "fit") or callable(model):
        kind = type(model).__name__
        raise TypeError(f"model must be data or a fitted density of fastkde's, not a {kind}.")
    return read_samples(model)


def _fit(table: Any, scales: list[Scale | None]) -> KDE:
    """`KDE()`, but of the logarithm of a positive column whose axis is known to be logarithmic."""
    positive = table.points().min(axis=0) > 0
    logs = [scale is not None and scale.name == "log" for scale in scales]
    return KDE(warp=["log" if log else "auto" for log in positive & logs]).fit(table)


def _choose_scales(model: Any, asked: list[Scale | None], limits: Any) -> list[Scale]:
    """An estimate with one bandwidth throughout looks worse on a log axis, not better."""
    if isinstance(model, KDE):
        varies = bool(model.warp_) or model._estimate.rungs is not None
    else:
        varies = isinstance(model._engine, Warped | Mixture)
    if not (varies and None in asked):
        return [scale or LINEAR for scale in asked]
    scales, warps = [], getattr(model._engine, "warp", None)
    ranges = read_limits(limits, len(asked))
    for axis, (scale, values) in enumerate(zip(asked, typical_points(model).T, strict=True)):
        if scale is None:
            logged = warps is not None and warps.columns[axis].support == (0, math.inf)
            low, high = ranges[axis]
            scale = best_scale(values, logged=logged) if (low, high) == (None, None) else LINEAR
        scales.append(scale)
    return scales


def _linear(model: Any, masses: np.ndarray, size: Any, limits: Any) -> tuple[Grid, Any, float]:
    """A grid, the levels that enclose the masses if it is 2-D, and the share out of view."""
    grid = _grid(model, size, limits)
    refuse_undrawable(grid.density.max(), [float(axis[-1]) - float(axis[0]) for axis in grid.axes])
    levels = _levels(model, grid, masses) if len(grid.axes) > 1 else None
    if levels is not None and limits is None and isinstance(model, ModelDensity):
        closer = _around_contours(grid, min(levels[0], _levels_on_grid(grid, _SHOWN)[0][0]))
        grid = grid if closer is None else model.grid(size, limits=closer)
    return grid, levels, _share_out_of_view(model, grid)


def _rescaled(
    model: Any, masses: np.ndarray, size: Any, limits: Any, scales: list[Scale]
) -> tuple[Grid, Any, float]:
    """As `_linear`, for the density of the rescaled variables."""
    points = typical_points(model)
    grid, levels = rescaled_grid(model, points, scales, size, limits), None
    hidden = share_outside(points, np.array([axis[[0, -1]] for axis in grid.axes]))
    if len(scales) > 1 and isinstance(model, KNNDensity):
        levels = _levels_on_grid(grid, masses)[0]
    elif len(scales) > 1:
        levels = np.quantile(rescaled_density(model, points, scales), 1 - masses)
    return grid, levels, hidden if hidden >= _LEAST_NOTED else 0.0


def _grid(model: Any, size: Any, limits: Any) -> Grid:
    if not isinstance(model, GaussianDensity | KNNDensity):
        grid = model.grid(size, limits=limits)
        closer = _closer_limits(grid, read_limits(limits, len(grid.axes)))
        return grid if closer is None else model.grid(size, limits=closer)
    if isinstance(model, GaussianDensity):
        reach = _GAUSSIAN_REACH * np.sqrt(model.covariance_.diagonal())
        extent = np.column_stack([model.mean_ - reach, model.mean_ + reach])
    else:
        extent = around(typical_points(model))
    axes = read_axes_within(extent, size, limits)
    return Grid(axes, model.pdf(mesh_points(axes)).reshape([len(axis) for axis in axes]))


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


def _around_contours(grid: Grid, level: float) -> list[tuple[float, float]] | None:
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
