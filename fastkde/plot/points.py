"""Plots of samples: coloured by their density, or over a classifier's regions."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from fastkde._grids.axes import read_axes_within
from fastkde._inputs.columns import Columns, check_columns
from fastkde._inputs.labels import read_labels
from fastkde._inputs.parameters import read_count
from fastkde._inputs.tables import read_samples
from fastkde.estimators.base import Estimator
from fastkde.one_call import kde
from fastkde.plot.view import (
    PLAIN_TEXT,
    around,
    labelled,
    mesh_points,
    note_out_of_view,
    refuse_undrawable,
    share_outside,
    space_ticks,
)

_MOST_SEPARATE_COLOURS = 20_000  # points
_COLOUR_BANDS = 64
_MOST_DECADES = 6
_MOST_POINTS_SHOWN = 5000
_MOST_LEGEND_ENTRIES = 20


def scatter(
    X: ArrayLike,
    ax: Any = None,
    *,
    bandwidth: ArrayLike | str = "auto",
    colorbar: bool = True,
    **style: Any,
) -> Any:
    """Draw every point, coloured by its density on a logarithmic scale, with the densest on top.

    Parameters
    ----------
    X : array-like of shape (n, 2)
    ax : matplotlib.axes.Axes, optional
        The default is the current axes.
    bandwidth
        As for `KDE`.
    colorbar : bool, default True
    **style
        Passed to `Axes.scatter`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    points, columns = _two_columns(X)
    values = kde(X, bandwidth=bandwidth, rtol=1e-3)
    order = np.argsort(values)
    points, values = points[order], values[order]
    refuse_undrawable(values[-1], [] if values[-1] else [math.inf])
    top = values[-1] * 1.01
    norm = style.pop("norm", LogNorm(max(values[0], top / 10**_MOST_DECADES), top))
    colours = plt.cm.ScalarMappable(norm, style.pop("cmap", "viridis"))
    style = {"s": np.clip(2e4 / len(points), 0.5, 20), "linewidths": 0, **style}
    ax = labelled(ax, columns)
    if len(points) <= _MOST_SEPARATE_COLOURS:
        ax.scatter(*points.T, c=values, norm=colours.norm, cmap=colours.cmap, **style)
    else:
        # Matplotlib draws markers of one colour many times faster than markers of many.
        bands = (np.asarray(colours.norm(values)).clip(0, 1) * _COLOUR_BANDS).astype(int)
        for rows in np.split(np.arange(len(points)), np.flatnonzero(np.diff(bands)) + 1):
            colour = colours.to_rgba(values[rows[len(rows) // 2]])
            ax.scatter(*points[rows].T, color=colour, **{"rasterized": True, **style})
    _frame(ax, points, around(points))
    if colorbar:
        ax.figure.colorbar(colours, ax=ax, label="density")
    return ax


def decision_regions(
    classifier: Any, X: ArrayLike, y: Any, ax: Any = None, *, size: int = 400
) -> Any:
    """Shade the class that a classifier predicts at each place, under the labelled samples.

    Parameters
    ----------
    classifier : object with `predict`
        Fitted to two columns. It may be any scikit-learn classifier or pipeline.
    X : array-like of shape (n, 2)
        They set the limits, but for far outliers. Of many samples, 5,000 are drawn.
    y : array-like of shape (n,)
    ax : matplotlib.axes.Axes, optional
        The default is the current axes.
    size : int, default 400
        The number of places on each axis.

    Returns
    -------
    matplotlib.axes.Axes
    """
    points, columns = _two_columns(X)
    labels = read_labels(y, len(points))
    limits = around(points)
    axes = read_axes_within(limits, read_count(size, "size", minimum=2), None)
    mesh = _as_fitted(classifier, mesh_points(axes), type(X), columns)
    predicted = read_labels(classifier.predict(mesh), size * size, "The prediction")
    classes = list(dict.fromkeys([*labels.classes, *predicted.classes]))
    regions = np.array([classes.index(label) for label in predicted.classes])[predicted.codes]
    colours = _class_colours(len(classes))

    ax = labelled(ax, columns)
    shading = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(classes) - 0.5}
    ax.pcolormesh(*axes, regions.reshape(size, size).T, alpha=0.3, rasterized=True, **shading)
    shown = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS_SHOWN]
    area = np.clip(5e3 / len(shown), 3, 20)
    ax.scatter(*points[shown].T, c=colours[labels.codes[shown]], s=area, linewidths=0)
    _frame(ax, points, limits)
    if len(classes) <= _MOST_LEGEND_ENTRIES:
        # The texts are set afterwards, since a legend drops labels that start with an underscore.
        patches = [Patch(color=colour, label="class") for colour in colours]
        legend = ax.legend(handles=patches, loc="upper right", fontsize="small")
        for text, label in zip(legend.get_texts(), classes, strict=True):
            text.set(text=str(label), **PLAIN_TEXT)
    return ax


def _as_fitted(classifier: Any, mesh: np.ndarray, frame: Any, columns: Columns) -> Any:
    """The mesh with the samples' labels, which pipelines pick columns by and estimators check."""
    if isinstance(classifier, Estimator):
        check_columns(columns, classifier._columns, type(classifier).__name__, "X")
        return mesh
    # Text labels would draw a warning from a classifier that was fitted without them.
    unwanted = columns.feature_names and not hasattr(classifier, "feature_names_in_")
    if columns.names is None or unwanted or len(set(columns.names)) < 2:
        return mesh
    return frame(dict(zip(columns.names, mesh.T, strict=True)))


def _frame(ax: Any, points: np.ndarray, limits: np.ndarray) -> None:
    """Keep the view to (2, 2) limits if some points lie beyond them, and say so."""
    if hidden := share_outside(points, limits):
        ax.set(xlim=limits[0], ylim=limits[1])
        note_out_of_view(ax, hidden, "data")
    space_ticks(ax)


def _two_columns(X: ArrayLike) -> tuple[np.ndarray, Columns]:
    table = read_samples(X)
    if table.columns.width != 2:
        raise ValueError(f"This plot needs X with 2 columns, not {table.columns.width}.")
    return table.points(), table.columns


def _class_colours(count: int) -> np.ndarray:
    if count <= 10:
        return plt.get_cmap("tab10")(np.arange(count))
    return plt.get_cmap("turbo")(np.linspace(0, 1, count))
