"""Repeated rows that cleaning misses, because it spread them apart along a rounded column.

They still share their finer columns, so held-out likelihood would reward a ridge through each.
"""

import numpy as np

from fastkde._selection.cleaning import Cleaned

_LARGEST_GROUP = 8  # more equal rows than this are a peak of the density
_FEWEST_VALUES = 32  # in the finest column
_EXCESS = 3.0  # of equal rows, over those that chance gives


def with_copies_merged(cleaned: Cleaned, recorded: np.ndarray) -> Cleaned:
    """If equal rows among the (m, d) `recorded` are no accident, one of each takes their weight."""
    if recorded.shape[1] == 1 or not any(own.step for own in cleaned.rounding):
        return cleaned
    n_values = [len(np.unique(column)) for column in recorded.T]
    finest = int(np.argmax(n_values))
    if n_values[finest] < _FEWEST_VALUES or len(cleaned.rounding[finest].coarse):
        return cleaned
    # In this order, a row is followed by its copies and then by its neighbour in the finest column.
    others = np.delete(recorded, finest, axis=1)
    order = np.lexsort([recorded[:, finest], *others.T])
    aligned = (others[order[1:]] == others[order[:-1]]).all(axis=1)
    gaps = np.where(aligned, np.diff(recorded[order, finest]), np.inf)
    starts = np.flatnonzero(np.append(True, gaps > 0))
    sizes = np.diff(starts, append=len(order))
    small = sizes * (sizes <= _LARGEST_GROUP)
    # Chance puts as many pairs on one value as on two that are a step apart.
    adjacent = gaps[starts[1:] - 1] < 1.5 * cleaned.rounding[finest].step
    if (small * (small - 1)).sum() <= _EXCESS * (1 + (small[:-1] * small[1:])[adjacent].sum()):
        return cleaned
    firsts = np.empty(len(order), np.int64)
    firsts[order] = np.where(small.repeat(sizes) > 0, order[starts].repeat(sizes), order)
    kept = firsts == np.arange(len(firsts))
    weights = np.bincount(firsts, cleaned.shares, len(firsts))[kept]
    merged = cleaned._replace(
        points=cleaned.points[kept], rows=cleaned.rows[kept], weights=weights / weights.max()
    )
    return merged._replace(size=cleaned.size * merged.own_size / cleaned.own_size)
