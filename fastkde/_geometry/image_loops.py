"""Finding the mirror images and periodic copies of a query that are near the samples.

Walls and periods tile an axis with numbered cells: cell 0 is the domain, and each other cell holds
one image of a coordinate. The search fixes one axis after another, as a sphere decoder does: with a
triangular whitening, the axes fixed so far leave an interval in which the next must lie.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel

MOST_IMAGES = 100_000  # that the search may visit for one query
_PAD = 1e-15


class Edges(NamedTuple):
    """A domain on one axis."""

    low: float
    high: float
    period: float


class SearchAxis(NamedTuple):
    """One row of `ImageSearch.axes`. Whitened coordinates have the origin `first`."""

    low: float
    high: float
    period: float
    first: float  # the samples' range
    last: float
    width: float  # how far the kernel extends along the axis, for a reach of 1
    extent: float  # and the most that matters, whatever the reach
    scale: float
    near: float  # the samples' whitened range
    far: float


class ImageSearch(NamedTuple):
    """What `find_images` needs to know of the domain, the samples and the bandwidth."""

    columns: np.ndarray  # (d,) the order of the axes; those with endless images come last
    axes: np.ndarray  # (d, 10), in that order
    factor: np.ndarray  # (d, d), the Cholesky factor of the correlations in that order, or empty
    first_endless: int
    endless_reach: float  # a bound on the distance within those axes alone


@inline
def _axis_at(axes: np.ndarray, j: int) -> SearchAxis:
    return SearchAxis(
        axes[j, 0], axes[j, 1], axes[j, 2], axes[j, 3], axes[j, 4],
        axes[j, 5], axes[j, 6], axes[j, 7], axes[j, 8], axes[j, 9],
    )  # fmt: skip


@inline
def cells_meeting(axis: SearchAxis | Edges, start: float, stop: float) -> tuple[float, float]:
    """The first and last cell that meet an interval."""
    length = axis.high - axis.low
    if length < np.inf:
        return np.ceil((start - axis.high) / length), np.floor((stop - axis.low) / length)
    below, above = -np.inf < axis.low >= start, np.inf > axis.high <= stop
    return -1.0 if below else 0.0, 1.0 if above else 0.0


@inline
def image_in(axis: SearchAxis | Edges, x: float, cell: float) -> float:
    """The image of the coordinate x in a numbered cell."""
    if cell == 0:
        return x
    if axis.period < np.inf:
        return x + cell * axis.period
    if np.floor(cell / 2) == cell / 2:
        return x + cell * (axis.high - axis.low)
    wall = axis.high if cell > 0 else axis.low
    mirrored = wall + (wall - x)
    if abs(cell) == 1:
        return mirrored
    return mirrored + (cell - math.copysign(1.0, cell)) * (axis.high - axis.low)


@inline
def _is_alone(axis: SearchAxis, x: float, reach: float) -> bool:
    """A quick test that no other image of a coordinate is in reach, which is true of most."""
    distance = reach * axis.width
    below, above = image_in(axis, x, -1.0), image_in(axis, x, 1.0)
    return (below < axis.first - distance) & (above > axis.last + distance)


@parallel
def find_images(
    task: int,
    search: ImageSearch,
    queries: np.ndarray,
    reaches: np.ndarray,
    per_task: int,
    places: np.ndarray,
    images: np.ndarray,
    overflow: np.ndarray,
) -> None:
    """Find each query's images, itself apart, that may be within its reach of a sample.

    If `images` is empty, write their number over the zeros in `places`. Otherwise write them to
    the rows between consecutive `places`.
    """
    columns, axes, factor, first_endless, endless_reach = search
    d = len(columns)
    state = np.empty((9, d + 1))
    point, whitened, centre, room = state[0], state[1], state[2], state[3]
    start, stop, cell, cells_left, moved = state[4], state[5], state[6], state[7], state[8]
    for row in range(task * per_task, min((task + 1) * per_task, len(queries))):
        reach, alone = reaches[row], True
        if len(images):
            alone = places[row] == places[row + 1]
        else:
            for j in range(d):
                alone &= _is_alone(_axis_at(axes, j), queries[row, columns[j]], reach)
        if alone:
            continue
        room[0], moved[0] = reach * reach, 0.0
        found, visited, j, entering = 0, 0, 0, True
        while j >= 0:
            axis = _axis_at(axes, j)
            slope = factor[j, j] if len(factor) else 1.0
            if entering:
                if j == first_endless:
                    room[j] = min(room[j], endless_reach * endless_reach)
                centre[j] = 0.0
                for k in range(min(j, len(factor))):
                    centre[j] += factor[j, k] * whitened[k]
                radius = math.sqrt(room[j])
                below = axis.first + axis.scale * (centre[j] + slope * (axis.near - radius))
                above = axis.first + axis.scale * (centre[j] + slope * (axis.far + radius))
                extent = min(reach * axis.width, axis.extent)
                below, above = max(below, axis.first - extent), min(above, axis.last + extent)
                start[j], stop[j] = below - _PAD * abs(below), above + _PAD * abs(above)
                cell[j], last = cells_meeting(axis, start[j], stop[j])
                cells_left[j], entering = last - cell[j] + 1, False
            if not cells_left[j] > 0:
                j -= 1
                continue
            point[j] = image_in(axis, queries[row, columns[j]], cell[j])
            moved[j + 1] = moved[j] + abs(cell[j])
            visited += cell[j] != 0
            cell[j] += 1
            cells_left[j] -= 1
            if visited > MOST_IMAGES or overflow[0]:
                overflow[0] = True
                return
            if not (start[j] <= point[j] <= stop[j] and abs(point[j]) < np.inf):
                continue
            if j + 1 < d:
                whitened[j] = ((point[j] - axis.first) / axis.scale - centre[j]) / slope
                gap = max(axis.near - whitened[j], whitened[j] - axis.far, 0.0)
                room[j + 1] = max(room[j] - gap * gap, 0.0)
                j, entering = j + 1, True
            elif moved[d]:
                for k in range(d if len(images) else 0):
                    images[places[row] + found, columns[k]] = point[k]
                found += 1
        if not len(images):
            places[row] = found


@parallel
def add_runs(
    task: int, values: np.ndarray, places: np.ndarray, per_task: int, logs: np.ndarray
) -> None:
    """Add the terms `values[places[i]:places[i + 1]]` to the sum `logs[i]`, all in logs."""
    for row in range(task * per_task, min((task + 1) * per_task, len(logs))):
        top = logs[row]
        for k in range(places[row], places[row + 1]):
            top = max(top, values[k])
        if places[row] < places[row + 1] and top > -np.inf:
            total = math.exp(logs[row] - top)
            for k in range(places[row], places[row + 1]):
                total += math.exp(values[k] - top)
            logs[row] = top + math.log(total)
