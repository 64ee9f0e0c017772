"""Plots of a fitted density."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastkde._grids.axes import read_axes_within, read_limits
from fastkde._grids.bulk import bulk_range
from fastkde._grids.grid import Grid
from fastkde._inputs.by_label import by_column
from fastkde._inputs.parameters import read_fraction
from fastkde.estimators.base import Density
from fastkde.estimators.gaussian import GaussianDensity
from fastkde.estimators.kde import KDE
from fastkde.estimators.knn_density import KNNDensity
from fastkde.plot.contours import draw_contours
from fastkde.plot.view import (
    around,
    labelled,
    mesh_points,
    note_out_of_view,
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
_DRAWS = 1 << 18
_LEAST_NOTED = 0.001  # of the mass
_LEAST_NOTED_FROM_GRID = 0.02  # a grid's sum is rough where the kernel has an edge


def density(
    model: Density,
    ax: Any = None,
    *,
    mass: Sequence[float] = (0.99, 0.95, 0.8, 0.68, 0.5, 0.25),
    limits: Any = None,
    size: Any = None,
    **style: Any,
) -> Any:
    """Draw a density: a curve in 1-D, or in 2-D filled contours labelled by the mass inside.

    Parameters
    ----------
    model : KDE, GaussianDensity or KNNDensity
        Fitted to one or two columns. A k-NN density has no finite total, so its contours enclose
        shares of the mass in view.
    ax : matplotlib.axes.Axes, optional
        The default is the current axes.
    mass : sequence of float
        The masses that the contours enclose, between 0 and 1.
    limits, size
        As for `KDE.grid`. By default the view closes in on the bulk of the mass. A note on the
        plot says what share is out of view.
    **style
        Passed to `Axes.plot` or `Axes.contourf`. Contours also take a curve's `color`, `label`,
        `linewidth` and `linestyle`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(model, KDE | GaussianDensity | KNNDensity):
        kinds = "a KDE, GaussianDensity or KNNDensity"
        raise TypeError(f"model must be {kinds}, not a {type(model).__name__}.")
    columns = model._columns
    if columns.width > 2:
        raise ValueError(f"A density plot needs 1 or 2 columns, and the model has {columns.width}.")
    masses = np.unique([read_fraction(share, "mass") for share in np.ravel(mass).tolist()])[::-1]
    if not (len(masses) and masses[0] < 1 and masses[-1] > 0):
        raise ValueError(f"mass must hold numbers strictly between 0 and 1, not {mass!r}.")
    size, limits = by_column(size, columns, "size"), by_column(limits, columns, "limits", None)
    grid = _grid(model, size, limits)
    refuse_undrawable(grid.density.max(), [float(axis[-1]) - float(axis[0]) for axis in grid.axes])
    ax = labelled(ax, columns)
    if columns.width == 1:
        (curve,) = ax.plot(grid.axes[0], grid.density, **style)
        curve.sticky_edges.y.append(0)
        ax.set_ylabel("density")
        colour = curve.get_color()
    else:
        colour = draw_contours(ax, grid, _levels(model, grid, masses), masses, style)
    whole = "data" if isinstance(model, KNNDensity) else "mass"
    note_out_of_view(ax, _share_out_of_view(model, grid), whole, colour)
    space_ticks(ax)
    return ax


def _grid(model: Any, size: Any, limits: Any) -> Grid:
    if isinstance(model, KDE):
        grid = model.grid(size, limits=limits)
        closer = _closer_limits(grid, read_limits(limits, len(grid.axes)))
        return grid if closer is None else model.grid(size, limits=closer)
    if isinstance(model, GaussianDensity):
        reach = _GAUSSIAN_REACH * np.sqrt(model.covariance_.diagonal())
        extent = np.column_stack([model.mean_ - reach, model.mean_ + reach])
    elif hasattr(model, "samples_"):
        extent = around(model.samples_)
    else:
        raise ValueError("A KNNDensity fitted on Dask cannot be drawn; evaluate its pdf on a mesh.")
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


def _bulk_of(masses: np.ndarray) -> tuple[float, float]:
    """The first and last of some places that are worth showing.

    A faint tail always goes. Real mass goes only if it would squeeze the densest half to a sliver.
    """
    below = masses.cumsum()
    places = below.searchsorted(_QUANTILES * below[-1])
    half = len(places) // 2
    shortest_half = (places[half:] - places[:half]).min()
    faint = bulk_range(places, 1.0, 0.0, _PRICE_OF_FAINT_MASS)
    far = bulk_range(places, 1.0, _AMPLE * shortest_half, _PRICE_OF_FAR_MASS)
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
    exact = isinstance(model, KDE) and isinstance(model.kernel, str)
    if exact and abs(mass_in_view - 1) > _MASS_MISSING_FROM_GRID:
        return model.levels(masses)
    return levels


def _levels_on_grid(grid: Grid, masses: np.ndarray) -> tuple[np.ndarray, float]:
    """The densities whose regions hold these shares of a grid's mass, and that mass."""
    values = np.sort(grid.density, axis=None)[::-1]
    inside = values.cumsum()
    cell = math.prod(float(np.ptp(axis)) / max(len(axis) - 1, 1) for axis in grid.axes)
    return values[inside.searchsorted(masses * inside[-1])], inside[-1] * cell
