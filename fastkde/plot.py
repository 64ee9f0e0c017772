"""Plots of densities and classifiers. Needs Matplotlib, which the `plot` extra installs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkde._engine.columns import Columns
from fastkde._engine.grids.axes import read_axes_within
from fastkde._engine.grids.grid import Grid
from fastkde._engine.inputs import read_samples
from fastkde._engine.labels import read_labels
from fastkde._engine.parameters import read_count, read_fraction
from fastkde._engine.questions.levels import levels_on_grid
from fastkde.estimators.base import Density
from fastkde.estimators.gaussian import GaussianDensity
from fastkde.estimators.kde import KDE
from fastkde.estimators.knn_density import KNNDensity
from fastkde.one_call import kde

try:
    import matplotlib.pyplot as plt
    from matplotlib.colors import ListedColormap, LogNorm
    from matplotlib.patches import Patch
except ImportError as error:
    raise ImportError("fastkde.plot needs Matplotlib: pip install matplotlib") from error

_MARGIN = 0.05  # of the data's range, on each side
_GAUSSIAN_REACH = 4.5  # standard deviations
_MASS_MISSING_FROM_GRID = 0.002
_MOST_SEPARATE_COLOURS = 20_000  # points
_COLOUR_BANDS = 64
_MOST_DECADES = 6
_LARGEST_DRAWN = 1e305
_MOST_POINTS_SHOWN = 5000
_MOST_LEGEND_ENTRIES = 20
# Names and labels come from users' data, so dollar signs in them are not mathematics.
_PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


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
        As for `KDE.grid`.
    **style
        Passed to `Axes.plot` or `Axes.contourf`.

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
    grid = _grid(model, size, limits)
    _refuse_undrawable(grid.density.max(), [float(axis[-1]) - float(axis[0]) for axis in grid.axes])
    ax = _labelled(ax, columns)
    if columns.width == 1:
        ax.plot(grid.axes[0], grid.density, **style)[0].sticky_edges.y.append(0)
        ax.set_ylabel("density")
        return ax

    # A flat kernel can give several masses one level, which then encloses the largest of them.
    levels, first = np.unique(_levels(model, grid, masses), return_index=True)
    levels, masses = levels[levels > 0], masses[first][levels > 0]
    if not len(levels):
        return ax
    levels *= 1 - 1e-9  # so that a plateau at a level is inside its contour
    colours = plt.get_cmap(style.pop("cmap", "Blues"))(np.linspace(0.12, 0.68, len(levels)))
    top = 2 * max(levels[-1], grid.density.max())
    ax.contourf(*grid.axes, grid.density.T, [*levels, top], **{"colors": colours, **style})
    lines = ax.contour(*grid.axes, grid.density.T, levels, colors="0.25", linewidths=0.4)
    names = {level: f"{100 * share:.3g}%" for level, share in zip(levels, masses, strict=True)}
    ax.clabel(lines, fmt=names, fontsize="x-small", colors="black")
    return ax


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
    _refuse_undrawable(values[-1], [] if values[-1] else [math.inf])
    top = values[-1] * 1.01
    norm = style.pop("norm", LogNorm(max(values[0], top / 10**_MOST_DECADES), top))
    colours = plt.cm.ScalarMappable(norm, style.pop("cmap", "viridis"))
    style = {"s": np.clip(2e4 / len(points), 0.5, 20), "linewidths": 0, **style}
    ax = _labelled(ax, columns)
    if len(points) <= _MOST_SEPARATE_COLOURS:
        ax.scatter(*points.T, c=values, norm=colours.norm, cmap=colours.cmap, **style)
    else:
        # Matplotlib draws markers of one colour many times faster than markers of many.
        bands = (np.asarray(colours.norm(values)).clip(0, 1) * _COLOUR_BANDS).astype(int)
        for rows in np.split(np.arange(len(points)), np.flatnonzero(np.diff(bands)) + 1):
            colour = colours.to_rgba(values[rows[len(rows) // 2]])
            ax.scatter(*points[rows].T, color=colour, **{"rasterized": True, **style})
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
        They set the limits. Of many samples, 5,000 are drawn.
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
    axes = read_axes_within(_around(points), read_count(size, "size", minimum=2), None)
    mesh: Any = _mesh(axes)
    if columns.names and getattr(classifier, "feature_names_in_", None) is not None:
        frame: Any = type(X)  # pipelines may pick their columns by name
        mesh = frame(dict(zip(columns.names, mesh.T, strict=True)))
    predicted = read_labels(classifier.predict(mesh), size * size, "The prediction")
    classes = list(dict.fromkeys([*labels.classes, *predicted.classes]))
    regions = np.array([classes.index(label) for label in predicted.classes])[predicted.codes]
    colours = _class_colours(len(classes))

    ax = _labelled(ax, columns)
    shading = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(classes) - 0.5}
    ax.pcolormesh(*axes, regions.reshape(size, size).T, alpha=0.3, rasterized=True, **shading)
    shown = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS_SHOWN]
    area = np.clip(5e3 / len(shown), 3, 20)
    ax.scatter(*points[shown].T, c=colours[labels.codes[shown]], s=area, linewidths=0)
    if len(classes) <= _MOST_LEGEND_ENTRIES:
        # The texts are set afterwards, since a legend drops labels that start with an underscore.
        patches = [Patch(color=colour, label="class") for colour in colours]
        legend = ax.legend(handles=patches, loc="upper right", fontsize="small")
        for text, label in zip(legend.get_texts(), classes, strict=True):
            text.set(text=str(label), **_PLAIN_TEXT)
    return ax


def _grid(model: Any, size: Any, limits: Any) -> Grid:
    if isinstance(model, KDE):
        return model.grid(size, limits=limits)
    if isinstance(model, GaussianDensity):
        reach = _GAUSSIAN_REACH * np.sqrt(model.covariance_.diagonal())
        extent = np.column_stack([model.mean_ - reach, model.mean_ + reach])
    elif hasattr(model, "samples_"):
        extent = _around(model.samples_)
    else:
        raise ValueError("A KNNDensity fitted on Dask cannot be drawn; evaluate its pdf on a mesh.")
    axes = read_axes_within(extent, size, limits)
    return Grid(axes, model.pdf(_mesh(axes)).reshape([len(axis) for axis in axes]))


def _levels(model: Any, grid: Grid, masses: np.ndarray) -> np.ndarray:
    if isinstance(model, GaussianDensity):
        return model.pdf([model.mean_]) * (1 - masses)
    levels, mass_in_view = levels_on_grid(grid, masses)
    # A user's kernel cannot be sampled, which `levels` needs, so it gets shares of the view too.
    exact = isinstance(model, KDE) and isinstance(model.kernel, str)
    if exact and abs(mass_in_view - 1) > _MASS_MISSING_FROM_GRID:
        return model.levels(masses)
    return levels


def _refuse_undrawable(peak: float, spans: list[float]) -> None:
    """In units so extreme that densities overflow or underflow, there is nothing to draw."""
    if max(peak, math.prod(spans)) > _LARGEST_DRAWN:
        raise ValueError("In these units the density is beyond the range of float64. Rescale X.")


def _mesh(axes: Sequence[np.ndarray]) -> np.ndarray:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def _around(points: np.ndarray) -> np.ndarray:
    low, high = points.min(axis=0), points.max(axis=0)
    margin = _MARGIN * np.where(high > low, high - low, np.abs(low) + (low == 0))
    return np.column_stack([low - margin, high + margin])


def _two_columns(X: ArrayLike) -> tuple[np.ndarray, Columns]:
    table = read_samples(X)
    if table.columns.width != 2:
        raise ValueError(f"This plot needs X with 2 columns, not {table.columns.width}.")
    return table.points(), table.columns


def _labelled(ax: Any, columns: Columns) -> Any:
    ax = plt.gca() if ax is None else ax
    for set_label, name in zip(
        (ax.set_xlabel, ax.set_ylabel), columns.names or [columns.series_name], strict=False
    ):
        if name:
            set_label(name, **_PLAIN_TEXT)
    return ax


def _class_colours(count: int) -> np.ndarray:
    if count <= 10:
        return plt.get_cmap("tab10")(np.arange(count))
    return plt.get_cmap("turbo")(np.linspace(0, 1, count))
