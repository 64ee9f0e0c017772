"""Maps of a density on the sphere."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.projections.geo import GeoAxes
from matplotlib.ticker import Formatter, MaxNLocator

from fastkde._grids.axes import read_limits
from fastkde._grids.grid import Grid
from fastkde.estimators.spherical import SphericalKDE
from fastkde.plot.contours import draw_contours
from fastkde.plot.rescaled import typical_points
from fastkde.plot.view import around, note_out_of_view, share_outside

_LEAST_NOTED = 0.001  # of the mass
_POLAR_LATITUDE = 45.0  # mass that is all beyond it, and all round the pole, gets a polar map
_FAINT = 0.002  # of the mass, which may lie elsewhere all the same
_WIDEST_GAP = 150.0  # degrees of longitude without mass, in a ring round the pole
_NEARLY_EVEN, _CLEAR_RISE = 2.0, 1.15  # ratios of densities
_GRATICULE: dict[str, Any] = {"color": "0.5", "alpha": 0.3, "linewidth": 0.4}


def draw_map(
    model: SphericalKDE, ax: Any, masses: np.ndarray, size: Any, limits: Any, style: dict[str, Any]
) -> Any:
    """Draw contours on plain, polar or geographic axes. Returns the axes."""
    places, given = typical_points(model), read_limits(limits, 2)
    pole = math.copysign(1, np.median(places[:, 0]))
    if ax is None:
        wants_polar = limits is None and not plt.gcf().axes and _surrounds_pole(places, pole)
        ax = plt.subplot(projection="polar") if wants_polar else plt.gca()
    if ax.name == "polar":
        rim = max(90 - 1.1 * (90 - np.quantile(pole * places[:, 0], _FAINT / 4)), -90.0)
        grid = model.grid(
            size, limits=_filled(given, [sorted([pole * rim, pole * 90]), (-180, 180)])
        )
        drawn = _on_polar_axes(ax, grid, pole)
    elif isinstance(ax, GeoAxes):
        grid = model.grid(size, limits=_filled(given, [(-90, 90), (-180, 180)]))
        drawn = Grid(tuple(np.radians(axis) for axis in grid.axes[::-1]), grid.density.T)
        ax.tick_params(axis="x", label1On=False)  # they would lie along the equator, over the data
    else:
        grid = _closed_in(model, places, size, given)
        drawn = _on_plain_axes(ax, grid)
    ax.grid(visible=True, **_GRATICULE)
    levels, masses = _distinct_levels(model.levels(masses), masses, grid.density.min())
    colour = draw_contours(ax, drawn, levels, masses, style, key=True)
    view = np.array([axis[[0, -1]] for axis in grid.axes])
    share = share_outside(_east_of(view[1, 0], places), view)
    note_out_of_view(ax, share if share >= _LEAST_NOTED else 0.0, "mass", colour)
    return ax


def _distinct_levels(
    levels: np.ndarray, masses: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """The ascending levels and their masses, unless they would draw an even density as hills.

    Then all of the map is filled, and only levels that clearly rise are kept.
    """
    if levels[-1] > _NEARLY_EVEN * least or levels[0] < least:
        return levels, masses
    kept = [(least, 1.0)]
    for level, mass in zip(levels, masses, strict=True):
        if level > _CLEAR_RISE * kept[-1][0]:
            kept.append((level, mass))
    levels, masses = np.array(kept).T
    return levels, masses


def _surrounds_pole(places: np.ndarray, pole: float) -> bool:
    longitudes = np.sort(places[:: 1 + int(_FAINT * len(places)), 1])
    gaps = np.diff(longitudes, append=longitudes[0] + 360)
    return np.quantile(pole * places[:, 0], _FAINT) > _POLAR_LATITUDE and gaps.max() < _WIDEST_GAP


def _filled(given: list[tuple[Any, Any]], defaults: Any) -> list[list[float]]:
    """The limits that were given, and the defaults for ends that are None."""
    return [
        [default if end is None else end for end, default in zip(*pairs, strict=True)]
        for pairs in zip(given, defaults, strict=True)
    ]


def _east_of(west: float, places: np.ndarray) -> np.ndarray:
    """The places with longitudes in the turn that starts at `west`."""
    return np.column_stack([places[:, 0], west + (places[:, 1] - west) % 360])


def _closed_in(model: SphericalKDE, places: np.ndarray, size: Any, given: list[Any]) -> Grid:
    """The model's own grid, or a closer one if stray places would squeeze the rest."""
    grid = model.grid(size, limits=given)
    whole = np.array([axis[[0, -1]] for axis in grid.axes])
    places = _east_of(whole[1, 0], places)
    places = places[((places >= whole[:, 0]) & (places <= whole[:, 1])).all(axis=1)]
    if not len(places):
        return grid
    bulk = around(places).clip(whole[:, :1], whole[:, 1:])
    if (np.ptp(bulk, axis=1) > np.ptp(whole, axis=1) / 2).all():
        return grid
    return model.grid(size, limits=_filled(given, bulk))


def _on_plain_axes(ax: Any, grid: Grid) -> Grid:
    """Longitude across and latitude up, in degrees, with shapes that are true in the middle."""
    latitudes, longitudes = grid.axes
    if not ax.has_data():
        middle = (latitudes[0] + latitudes[-1]) / 2
        # A map of much of the globe, or of a pole, has no one true scale.
        if np.ptp(longitudes) < 180:
            ax.set_aspect(1 / math.cos(math.radians(middle)))
        elif np.ptp(latitudes) > 45:
            ax.set_aspect(1.0)
    ax.set(xlabel="longitude", ylabel="latitude")
    for axis, values, letters in [(ax.xaxis, longitudes, "WE"), (ax.yaxis, latitudes, "SN")]:
        steps = [1, 1.5, 3, 6, 10] if np.ptp(values) > 60 else [1, 2, 5, 10]
        axis.set_major_locator(MaxNLocator(4 if np.ptp(values) < 2 else 7, steps=steps))
        axis.set_major_formatter(_Degrees(letters))
    return Grid((longitudes, latitudes), grid.density.T)


def _on_polar_axes(ax: Any, grid: Grid, pole: float) -> Grid:
    """The view from above a pole: the angle is the longitude, and the radius the latitude."""
    latitudes, longitudes = grid.axes
    ax.set_theta_zero_location("S" if pole > 0 else "N")
    ax.set_theta_direction(int(pole))
    ax.set_rlim(90 * pole, latitudes[0 if pole > 0 else -1])
    ax.set_xticks(np.radians(np.arange(0, 360, 45)))
    ax.xaxis.set_major_formatter(_Degrees("WE", math.degrees(1)))
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], prune="both"))
    ax.yaxis.set_major_formatter(_Degrees("SN"))
    return Grid((np.radians(longitudes), latitudes), grid.density.T)


class _Degrees(Formatter):
    """Ticks such as 170°W, for an axis whose unit is so many degrees."""

    def __init__(self, letters: str, unit: float = 1.0) -> None:
        self._letters, self._unit = letters, unit

    def __call__(self, x: float, pos: int | None = None) -> str:
        degrees = round((float(x) * self._unit + 180) % 360 - 180, 10)
        letter = self._letters[degrees > 0] if degrees % 180 else ""
        return f"{np.format_float_positional(abs(degrees), trim='-')}°{letter}"
