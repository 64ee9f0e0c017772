"""Grids on a domain: the free density on a grid extended by its images, folded back."""

import math

import numpy as np

from fastkde._folding.domain_sum import DomainSum
from fastkde._folding.images import Reach
from fastkde._geometry.ranges import column_ranges
from fastkde._grids.grid import density_at, grid_density
from fastkde._grids.task import Axes

_MOST_EXTENDED_POINTS = 1 << 25
_DROPPED_SHARE = 0.1  # of the tolerance


def folded_grid(model: DomainSum, axes: Axes, tol: float, floor: float | None = None) -> np.ndarray:
    """Images are chosen for the floor, or for a guess at the peak and again if that is lower."""
    free, (low, high) = model.free, model.domain.walls
    inside = [np.flatnonzero((x >= a) & (x <= b)) for x, a, b in zip(axes, low, high, strict=True)]
    density = np.zeros(tuple(map(len, axes)))
    if not all(map(len, inside)):
        return density
    reach = Reach(model.kernel, free.bandwidth, model.folding, _DROPPED_SHARE * tol + 1e-14)
    ranges = column_ranges(free.points)
    with np.errstate(over="ignore"):
        log_peak = -float(np.log(ranges[1] - ranges[0] + 10 * free.bandwidth.scales).sum()) - 2
    if floor is not None:
        log_peak = math.log(max(floor, math.ulp(0.0)))
    values = [x[rows] for x, rows in zip(axes, inside, strict=True)]
    for _ in range(2):
        radius = reach(np.array([log_peak]))[0]
        with np.errstate(over="ignore"):
            margins = radius * reach.widths
        folded = _folded(model, values, ranges, margins, tol * (1 - _DROPPED_SHARE), floor)
        log_peak = math.log(max(folded.max() / (1 + tol), math.ulp(0.0)))
        if floor is not None or reach(np.array([log_peak]))[0] <= radius:
            break
    density[np.ix_(*inside)] = folded
    return density


def _folded(
    model: DomainSum,
    axes: list[np.ndarray],
    ranges: np.ndarray,
    margins: np.ndarray,
    tol: float,
    floor: float | None,
) -> np.ndarray:
    """The sum over each point's images within the margins of the samples' ranges."""
    extended, sources = [], []
    for axis, values in enumerate(axes):
        points = np.zeros((len(values), len(axes)))
        points[:, axis] = values
        cells = model.folding.cells(axis, margins[axis])
        if len(cells) * len(values) > _MOST_EXTENDED_POINTS:
            return _point_by_point(model, axes, tol)
        images = model.folding.images(axis, model.place(points)[:, axis], cells)
        near = np.maximum(ranges[0, axis] - images, images - ranges[1, axis]) <= margins[axis]
        near &= np.isfinite(images)
        coordinates, places = np.unique(images[near], return_inverse=True)
        source = np.full(images.shape, -1)
        source[near] = places
        extended.append(coordinates)
        sources.append(source[near.any(axis=1)])
    if not all(map(len, extended)):
        return np.zeros(tuple(map(len, axes)))
    if math.prod(map(len, extended)) > _MOST_EXTENDED_POINTS:
        return _point_by_point(model, axes, tol)
    most_images = math.prod(int((source >= 0).sum(axis=0).max()) for source in sources)
    accuracy = (tol / most_images, None) if floor is None else (tol, floor / most_images)
    density = grid_density(model.free, tuple(extended), *accuracy)
    for axis, source in enumerate(sources):
        unfolded = np.moveaxis(density, axis, 0)
        density = np.zeros((source.shape[1], *unfolded.shape[1:]))
        for places in source:
            rows = np.flatnonzero(places >= 0)
            with np.errstate(over="ignore"):  # as in `pdf`, too large a density is infinite
                density[rows] += unfolded[places[rows]]
        density = np.moveaxis(density, 0, axis)
    return density


def _point_by_point(model: DomainSum, axes: list[np.ndarray], tol: float) -> np.ndarray:
    """For a grid whose images would not fit in memory."""
    setting = (model.points, model.weights.given, model.kernel, model.bandwidth)
    exact, shape = DomainSum(model.domain, *setting, math.log1p(tol)), tuple(map(len, axes))
    return density_at(exact.log_density, tuple(axes), np.arange(math.prod(shape))).reshape(shape)
