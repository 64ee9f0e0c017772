"""Uneven axes, which show both the core and the tails of a skewed density."""

import sys

import numpy as np

_MARGIN = 4.0  # lengths of the values' range, on each side
_GROWTH = 1.5  # from a cell to the next, into a gap or a margin


def axis_across(values: np.ndarray, low: float, high: float, size: int) -> np.ndarray:
    """An axis across some values and well beyond them, from `low` to `high` at most.

    About `size` points are evenly spaced, and as many again are spread like the values.
    """
    values, shares = np.sort(values), np.linspace(0, 1, 4 * size)
    if not (length := float(values[-1]) - float(values[0])) < sys.float_info.max / 100:
        raise ValueError("In these units the density is beyond the range of float64. Rescale X.")
    crowded = np.interp(shares, np.linspace(0, 1, len(values)), values)
    core = np.sort(np.append(crowded, values[0] + shares * length))
    core = core[np.linspace(0, len(core) - 1, 2 * size).astype(np.intp)]
    margin = _MARGIN * max(length, abs(np.spacing(values[0])))
    ends = [values[0] - margin, values[-1] + margin]
    return np.unique(_graded(np.union1d(core, ends)).clip(low, high))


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
