"""How coarsely each value of a column was recorded, and which values are heaps."""

from typing import NamedTuple

import numpy as np

from fastkde._selection.column import summarise_column
from fastkde._selection.distinct_rows import combine_equal_rows

_COMMON = 10  # copies, from which a value is a heap or has a step of its own
_BESIDE = 10  # values on each side that it is compared with
_PEER_RATIO = 3  # a peer has at least this fraction's inverse of its copies
_TWO_VALUES = 0.57  # of their distance, so that the kernels on them stay apart


class Rounding(NamedTuple):
    """One column's steps. Class midpoints, for one, are further apart among the larger values."""

    step: float = 0.0  # of any value but those below, or 0 if it is exact
    coarse: np.ndarray = np.empty(0)  # (k,) sorted values with a longer step
    coarse_steps: np.ndarray = np.empty(0)  # (k,)
    heaps: np.ndarray = np.empty(0)  # sorted values that are far commoner than any near them

    def steps_at(self, values: np.ndarray) -> np.ndarray:
        """The step of each of (n,) values."""
        if not len(self.coarse):
            return np.full(len(values), self.step)
        places = self.coarse[:-1].searchsorted(values)
        return np.where(self.coarse[places] == values, self.coarse_steps[places], self.step)

    def on_heap(self, values: np.ndarray) -> np.ndarray:
        return np.isin(values, self.heaps)


def find_rounding(column: np.ndarray) -> Rounding:
    """The rounding of (n,) observations."""
    distinct = combine_equal_rows(column[:, None], None, None)
    values, copies = distinct.points[:, 0], np.rint(distinct.copies)
    if not 1 < len(values) < len(column):
        return Rounding()
    summary = summarise_column(distinct)
    step = summary.step / summary.unit
    if len(values) == 2:
        return Rounding(_TWO_VALUES * float(values[1] - values[0]))
    common = np.flatnonzero(copies >= _COMMON)
    beside = common[:, None] + np.r_[-_BESIDE:0, 1 : _BESIDE + 1]
    exists = (beside >= 0) & (beside < len(values))
    beside = beside.clip(0, len(values) - 1)
    gaps = np.where(exists, np.abs(values[beside] - values[common, None]), np.inf)
    # A common value stands for all that lies up to the next one about as common.
    peers = (_PEER_RATIO * copies[beside] >= copies[common, None]) | (len(values) <= 2 * _BESIDE)
    to_peer = np.where(peers, gaps, np.inf).min(axis=1, initial=np.inf)
    heaped = to_peer == np.inf
    to_peer[heaped] = 0.0
    steps = np.zeros(len(values))
    steps[common] = to_peer
    within = gaps < 0.499 * to_peer[:, None]
    np.maximum.at(steps, beside[within], to_peer[within.nonzero()[0]])
    coarse = steps > 1.01 * step
    return Rounding(step, values[coarse], steps[coarse], values[common[heaped]])
