"""Corner plots: every column's density, and the credible regions of every pair."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb, to_rgba
from numpy.typing import ArrayLike

from fastkde._geometry.domain_arguments import read_domain
from fastkde._grids.axes import read_limits
from fastkde._grids.grid import Grid
from fastkde._inputs.by_label import by_column
from fastkde._inputs.columns import Columns
from fastkde._inputs.conversion import real_array
from fastkde._selection.samples import read_weighted
from fastkde.estimators.base import Density
from fastkde.estimators.questions import ModelDensity
from fastkde.plot.panels import CornerDensities, panels_of_model, panels_of_samples
from fastkde.plot.triangle import Triangle
from fastkde.plot.view import read_contour_masses

_MOST_COLUMNS = 30
_OPACITY_ON_TOP = 0.8
_TRUTH_STYLE = {"color": "0.15", "linewidth": 0.7, "linestyle": (0, (4, 2)), "zorder": 4}


def corner(
    data_or_model: Any,
    *,
    weights: ArrayLike | None = None,
    bounds: Any = None,
    mass: float | Sequence[float] = (0.68, 0.95),
    truths: Any = None,
    fig: Any = None,
    label: str | None = None,
    color: Any = None,
    labels: Any = None,
    limits: Any = None,
    period: Any = None,
    parse_math: bool = False,
) -> Any:
    """Draw each column's density on a diagonal, and the regions of each pair below it.

    Arguments with a value for each column go by position, or as a mapping by name, which may leave
    some columns out.

    Parameters
    ----------
    data_or_model : array-like of shape (n, d), or a fitted density
        Samples, such as a Markov chain in its own order, get a new estimate for each panel, and a
        contour encloses its share of them. A model's panels are its marginals. d is at most 30.
    weights : array-like of shape (n,), optional
        The samples' relative weights.
    bounds, period : optional
        The samples' bounds and periods, as for `KDE`.
    mass : float or sequence of float, default (0.68, 0.95)
        The masses that the contours enclose.
    truths : sequence of d floats, optional
        Values to mark with lines. None or NaN marks nothing.
    fig : matplotlib.figure.Figure, optional
        An empty figure, or an earlier corner plot to draw over. Named columns are matched to its
        columns by name, and may be only some of them.
    label : str, optional
        An entry for the legend.
    color : optional
        The default is the next colour of Matplotlib's cycle.
    labels : sequence of d strings, optional
        The text on the axes. The default is the columns' names.
    limits : sequence of d (low, high) pairs, optional
        The view, which by default leaves out far tails. An end or a pair may be None.
    parse_math : bool, default False
        Whether text between dollar signs in names and labels is set as mathematics.

    Returns
    -------
    matplotlib.figure.Figure
        ``fig.axes[i * d + j]`` is the panel in row i and column j.
    """
    masses = read_contour_masses(mass)
    source, columns = _read_source(data_or_model, weights, bounds, period)
    if (d := columns.width) > _MOST_COLUMNS:
        raise ValueError(f"A corner plot has at most {_MOST_COLUMNS} columns, not {d}. Pick some.")
    marks, texts = _read_truths(truths, columns), _each(labels, columns, "labels")
    view = read_limits(by_column(limits, columns, "limits", None), d)
    colour = None if color is None else to_rgba(color)
    triangle = Triangle.of(fig)
    places = list(range(d)) if triangle is None else triangle.places_of(columns)
    find_panels: Any = panels_of_model if isinstance(data_or_model, Density) else panels_of_samples
    panels = find_panels(source, masses, view)

    triangle = triangle or Triangle(fig, columns)
    colour = colour or to_rgba(f"C{triangle.count}")
    _draw(triangle, places, panels, colour)
    _mark(triangle, places, marks)
    for place, own, given, mark in zip(places, panels.limits, view, marks, strict=True):
        triangle.show(place, own, mark, given)
    triangle.finish(dict(zip(places, texts, strict=True)), label, colour, parse_math)
    return triangle.figure


def _read_source(data: Any, weights: Any, bounds: Any, period: Any) -> tuple[Any, Columns]:
    """A `Model` or `Samples`, and the columns."""
    if isinstance(data, Density):
        if not isinstance(data, ModelDensity):
            raise TypeError(f"A {type(data).__name__} has no marginals to draw. Pass the samples.")
        if not (weights is None and bounds is None and period is None):
            raise ValueError("weights, bounds and period are for samples. A model has its own.")
        columns = data._columns
        return data._model, columns
    samples, present = read_weighted(data, weights, "weights", copy=False)
    if (domain := read_domain(bounds, period, samples.columns)) is not None:
        domain.check(samples.points, samples.columns, present)
    return samples._replace(domain=domain), samples.columns


def _each(values: Any, columns: Columns, argument: str) -> list[Any]:
    """One entry for each column, which is None where there is none."""
    if values is None:
        return [None] * columns.width
    given = by_column(values, columns, argument, None)
    entries = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if len(entries) != columns.width:
        raise ValueError(
            f"{argument} needs {columns.width} entries, one a column, not {len(entries)}."
        )
    return entries


def _read_truths(truths: Any, columns: Columns) -> np.ndarray:
    entries = [math.nan if value is None else value for value in _each(truths, columns, "truths")]
    values = real_array(entries, "truths").astype(np.float64)
    if values.ndim > 1 or np.isinf(values).any():
        raise ValueError(
            f"truths must hold a finite number or None for each column, not {truths!r}."
        )
    return values


def _draw(triangle: Triangle, places: list[int], panels: CornerDensities, colour: Any) -> None:
    for place, ((axis,), density) in zip(places, panels.lines, strict=True):
        triangle.axes[place, place].plot(axis, density, color=colour, linewidth=1.3)
    for (first, second), (grid, levels) in panels.pairs.items():
        column, row = places[first], places[second]
        if column > row:
            column, row, grid = row, column, Grid(grid.axes[::-1], grid.density.T)
        _draw_regions(triangle.axes[row, column], grid, levels, colour, triangle.count > 0)


def _draw_regions(ax: Any, grid: Grid, levels: np.ndarray, colour: Any, on_top: bool) -> None:
    """All lines lie above all fills, so that no chain hides another."""
    levels = np.unique(levels[levels > 0]) * (1 - 1e-9)  # a plateau at a level is inside it
    if not len(levels):
        return
    strengths = np.linspace(0.8, 0.35, len(levels))[::-1, None]
    tints = 1 - strengths * (1 - np.array(to_rgb(colour)))  # unlike alpha, they never mix to mud
    fills = [to_rgba(tuple(tint), _OPACITY_ON_TOP if on_top else 1.0) for tint in tints]
    top = 2 * max(levels[-1], grid.density.max())
    ax.contourf(*grid.axes, grid.density.T, [*levels, top], colors=fills, zorder=1)
    ax.contour(*grid.axes, grid.density.T, levels, colors=[colour], linewidths=0.7, zorder=2)


def _mark(triangle: Triangle, places: list[int], marks: np.ndarray) -> None:
    for place, mark in zip(places, marks.tolist(), strict=True):
        if not math.isnan(mark):
            for ax in triangle.axes[place:, place]:
                ax.axvline(mark, **_TRUTH_STYLE)
            for ax in triangle.axes[place, :place]:
                ax.axhline(mark, **_TRUTH_STYLE)
