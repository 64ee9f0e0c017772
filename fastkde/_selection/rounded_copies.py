"""Telling repeated rows from those that rounding has made equal by chance.

Spreading the copies of a row apart along its rounded column would leave them sharing their finer
columns, and held-out likelihood would then reward a ridge through each.
"""

import numpy as np

from fastkde._selection.rounding import Rounding

_LARGEST_GROUP = 8  # more equal rows than this are a peak of the density
_FEWEST_VALUES = 32  # in the finest column
_EXCESS = 3.0  # of equal rows, over those that chance gives


def first_recorded_copies(recorded: np.ndarray, rounding: list[Rounding]) -> np.ndarray | None:
    """(m,): the number of each (m, d) row's first copy, or None if chance explains equal rows."""
    if recorded.shape[1] == 1 or not any(own.step for own in rounding):
        return None
    n_values = [len(np.unique(column)) for column in recorded.T]
    finest = int(np.argmax(n_values))
    if n_values[finest] < _FEWEST_VALUES or len(rounding[finest].coarse):
        return None
    # In this order, a row is followed by its copies and then by its neighbour in the finest column.
    others = np.delete(recorded, finest, axis=1)
    order = np.lexsort([recorded[:, finest], *others.T])
    aligned = (others[order[1:]] == others[order[:-1]]).all(axis=1)
    gaps = np.where(aligned, np.diff(recorded[order, finest]), np.inf)
    starts = np.flatnonzero(np.append(True, gaps > 0))
    sizes = np.diff(starts, append=len(order))
    small = sizes * (sizes <= _LARGEST_GROUP)
    # Chance puts as many pairs on one value as on two that are a step apart.
    adjacent = gaps[starts[1:] - 1] < 1.5 * rounding[finest].step
    if (small * (small - 1)).sum() <= _EXCESS * (1 + (small[:-1] * small[1:])[adjacent].sum()):
        return None
    firsts = np.empty(len(order), np.int64)
    firsts[order] = np.where(small.repeat(sizes) > 0, order[starts].repeat(sizes), order)
    return firsts
