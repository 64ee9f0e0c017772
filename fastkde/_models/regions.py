"""The region in which a density of two variables reaches a level.

An even grid cannot show both the core and the tails of a skewed density. So the axes here are
uneven, and are refined until the grid puts the typical points on their true side of the level.
"""

import math

import numpy as np

from fastkde._grids.polygons import MultiPolygon, polygons_above
from fastkde._grids.task import Axes
from fastkde._grids.uneven import axis_across, interpolate, places_on
from fastkde._models.model import Model

_FIRST_SIZE = 192
_MOST_POINTS = 1 << 24
_MOST_ROUNDS, _LEAST_GROWTH = 12, 1.05
_MISPLACED_AIM, _MISPLACED_LIMIT = 5e-4, 0.02  # shares of the mass, or of the rest if that is less
_LEVEL_ERROR = 1e-3  # what the grid's values may be off by near the level, as a share of it
_PLATEAU = 1e-9  # a density this near to the level is at it


def region_above(model: Model, level: float, points: np.ndarray, logs: np.ndarray) -> MultiPolygon:
    """`logs` is the log-density at (n, 2) typical `points`, of which some reach the `level`."""
    with np.errstate(over="ignore", under="ignore"):
        heights = np.exp(logs - np.log(level))
    inside, clear = heights >= 1 - _PLATEAU, np.abs(heights - 1) > 2 * _LEVEL_ERROR
    walls = zip(points[inside].T, *model.domain[:2], strict=True)
    axes = tuple(axis_across(values, low, high, _FIRST_SIZE) for values, low, high in walls)
    mass = float(inside.mean())
    aim = _MISPLACED_AIM * min(1.0, 10 * mass, 10 * (1 - mass)) + 2 / len(points)
    grid = _heights_on(model, axes, level)
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        places = list(map(places_on, axes, points.T, strict=True))
        guesses = interpolate(grid, *places)
        misplaced = ((guesses >= 1 - _PLATEAU) != inside) & (clear | (np.abs(guesses - 1) > 0.1))
        if misplaced.mean() <= aim or not rounds_left:
            break
        if (finer := _halved(axes, [own.cells[misplaced] for own in places])) is None:
            break
        grid, axes = _extended(model, grid, axes, finer, level), finer
    if misplaced.mean() > _MISPLACED_LIMIT:
        raise ValueError(
            f"This region has more detail than a grid of {_MOST_POINTS:,} points can show. "
            "Use a wider bandwidth, or fit a part of the data at a time."
        )
    return MultiPolygon(polygons_above(axes, grid, 1.0))


def _heights_on(model: Model, axes: Axes, level: float) -> np.ndarray:
    """The density over the level on a grid."""
    with np.errstate(over="ignore", under="ignore"):
        return np.nan_to_num(
            model.grid_with_floor(axes, _LEVEL_ERROR / 2, level) / level, copy=False
        )


def _extended(model: Model, grid: np.ndarray, axes: Axes, finer: Axes, level: float) -> np.ndarray:
    """The heights on finer axes, of which only the new rows and columns are computed."""
    for number in (0, 1):
        if len(added := np.setdiff1d(finer[number], axes[number])):
            heights = _heights_on(model, (finer[0], added) if number else (added, axes[1]), level)
            order = np.append(axes[number], added).argsort()
            grid = np.concatenate([grid, heights], axis=number).take(order, axis=number)
    return grid


def _halved(axes: Axes, cells: list[np.ndarray]) -> Axes | None:
    """The axes with some cells halved, or those named most often if the grid would be too large.

    None if there is hardly any room left.
    """
    counts = list(map(np.bincount, cells))
    growths = [
        1 + np.count_nonzero(own) / len(axis) for own, axis in zip(counts, axes, strict=True)
    ]
    if (room := _MOST_POINTS / len(axes[0]) / len(axes[1])) < _LEAST_GROWTH:
        return None
    power, finer = min(1.0, math.log(room) / math.log(math.prod(growths))), []
    for axis, own, growth in zip(axes, counts, growths, strict=True):
        worst = np.argsort(-own, kind="stable")[: round((growth**power - 1) * len(axis))]
        finer.append(np.union1d(axis, axis[worst] / 2 + axis[worst + 1] / 2))
    return tuple(finer)
