"""Uneven axes, which show both the core and the tails of a skewed density."""

import sys
from typing import NamedTuple

import numpy as np

_MARGIN = 4.0  # lengths of the values' range, on each side
_GROWTH = 1.5  # from a cell to the next, into a gap or a margin


class Places(NamedTuple):
    """Where n values lie on an axis. Each field is (n,)."""

    cells: np.ndarray
    shares: np.ndarray  # of the way across the cell
    within: np.ndarray  # whether the axis reaches the value


def axis_across(values: np.ndarray, low: float, high: float, size: int) -> np.ndarray:
    """An axis across some values and well beyond them, from `low` to `high` at most.

    About `size` points are evenly spaced, and as many again are spread like the values.
    """
    values = np.sort(values)
    if not (length := float(values[-1]) - float(values[0])) < sys.float_info.max / 100:
        raise ValueError("In these units the density is beyond the range of float64. Rescale X.")
    core = blended_axis(values, values[0], values[-1], 2 * size)
    margin = _MARGIN * max(length, abs(np.spacing(values[0])))
    ends = [values[0] - margin, values[-1] + margin]
    return np.unique(_graded(np.union1d(core, ends)).clip(low, high))


def blended_axis(values: np.ndarray, low: float, high: float, size: int) -> np.ndarray:
    """`size` points from `low` to `high`, spread half evenly and half like some sorted values."""
    values = np.concatenate([[low], values[(values > low) & (values < high)], [high]])
    shares = np.linspace(0, 1, 2 * size)
    crowded = np.interp(shares, np.linspace(0, 1, len(values)), values)
    points = np.sort(np.append(crowded, np.linspace(low, high, 2 * size)))
    return points[np.linspace(0, len(points) - 1, size).astype(np.intp)]


def places_on(axis: np.ndarray, values: np.ndarray) -> Places:
    cells = (axis.searchsorted(values) - 1).clip(0, len(axis) - 2)
    shares = (values.clip(axis[0], axis[-1]) - axis[cells]) / np.diff(axis)[cells]
    return Places(cells, shares, (values >= axis[0]) & (values <= axis[-1]))


def interpolate(grid: np.ndarray, rows: Places, columns: Places) -> np.ndarray:
    """A 2-D grid's bilinear value at some points, which is 0 outside it."""
    flat, width, t = grid.ravel(), grid.shape[1], columns.shares
    corners = rows.cells * width + columns.cells
    near, far = (
        (1 - t) * flat[start:].take(corners) + t * flat[start + 1 :].take(corners)
        for start in (0, width)
    )
    return (near + rows.shares * (far - near)) * (rows.within & columns.within)


def _graded(axis: np.ndarray) -> np.ndarray:
    """The axis with more points, so that no cell is many times longer than its neighbour."""
    while True:
        cells = np.diff(axis)
        steps = _GROWTH * cells
        after = (axis[1:-1] + steps[:-1])[cells[1:] > 3 * steps[:-1]]
        before = (axis[1:-1] - steps[1:])[cells[:-1] > 3 * steps[1:]]
        size, axis = len(axis), np.union1d(axis, np.append(after, before))
        if len(axis) == size:
            return axis
