"""Plots of a fitted density."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import ArrayLike

from fastkde._grids.axes import read_limits
from fastkde._grids.grid import Grid
from fastkde._inputs.by_label import by_column
from fastkde._inputs.tables import Table, read_samples
from fastkde._models.kernel import KernelModel
from fastkde._models.model import Model
from fastkde._models.warped import Warped
from fastkde.estimators.base import Density
from fastkde.estimators.kde import KDE
from fastkde.estimators.knn_density import KNNDensity
from fastkde.estimators.spherical import SphericalKDE
from fastkde.plot.contours import draw_contours
from fastkde.plot.maps import draw_map
from fastkde.plot.meshes import on_linear_axes, on_log_axes
from fastkde.plot.rescaled import rescaled_density, samples_of, typical_points
from fastkde.plot.scales import LINEAR, LOG, Scale, log_gain, read_log_scale
from fastkde.plot.view import (
    PLAIN_TEXT,
    labelled,
    note_out_of_view,
    read_contour_masses,
    space_ticks,
)

_GAIN_FOR_LOG, _GAIN_BESIDE_LOG = 2.0, 1.3  # see `log_gain`; one log axis invites the other
_MOST_LEAKED = 0.01  # of the mass
_MOST_DECADES = 6  # on a log axis of the density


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
    if isinstance(source, Table) and scales != asked[:d] and _leaks(fitted, scales):
        fitted = _fit(source, list(scales))
    if set(scales) == {LINEAR}:
        grid, levels, hidden = on_linear_axes(fitted, masses, size, limits)
    else:
        grid, levels, hidden = on_log_axes(fitted, masses, size, limits, scales)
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
    else:
        ax.update_datalim([(x[0], 0)])
    (curve,) = ax.plot(x, heights, **style)
    curve.sticky_edges.y.append(0)
    ax.set_ylabel(scale.density_label(ax.get_xlabel() or "x"), **PLAIN_TEXT)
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
    logs = [scale not in (None, LINEAR) for scale in scales]
    return KDE(warp=["log" if log else "auto" for log in positive & logs]).fit(table)


def _leaks(model: KDE, scales: list[Scale]) -> bool:
    """Whether log axes would miss much of the mass, because it lies at or below 0."""
    logs = [scale != LINEAR for scale in scales]
    return (
        any(logs) and float((typical_points(model)[:, logs] <= 0).any(axis=1).mean()) > _MOST_LEAKED
    )


def _choose_scales(model: Any, asked: list[Scale | None], limits: Any) -> list[Scale]:
    """An estimate with one bandwidth throughout looks worse on a log axis, not better."""
    if isinstance(model, KDE):
        varies = bool(model.warp_) or model._estimate.rungs is not None
    else:
        varies = isinstance(model._engine, Model) and not isinstance(model._engine, KernelModel)
    if not (varies and None in asked):
        return [scale or LINEAR for scale in asked]
    gains = list(map(log_gain, samples_of(model).T))
    needed = [_GAIN_BESIDE_LOG if max(gains) > _GAIN_FOR_LOG else _GAIN_FOR_LOG] * len(gains)
    if isinstance(model._engine, Warped):
        for axis, warp in enumerate(model._engine.warp.columns):
            needed[axis] = 1.0 if warp.support == (0, math.inf) else needed[axis]
    ranges = read_limits(limits, len(asked))
    return [
        scale or (LOG if gain > least and pair == (None, None) else LINEAR)
        for scale, gain, least, pair in zip(asked, gains, needed, ranges, strict=True)
    ]
