"""How coarsely each value of a column was recorded, and which values are heaps."""

from typing import NamedTuple

import numpy as np

from fastkde._selection.column import summarise_column
from fastkde._selection.distinct_rows import combine_equal_rows

_COMMON = 10  # copies, from which a value is a heap or has a step of its own
_FEW_VALUES = 20  # so few are classes, whatever their counts
_DILUTION = 4.0  # rows for each copy
_MOST_GAPS = 2.0  # to the nearest peer, in the step of a favoured value
_PEER_RATIO = 3  # the most that its copies exceed those of a peer by
_BESIDE = 12  # values on each side, among which its peers are sought
_MOST_BETWEEN, _LARGEST_SHARE = 10, 0.2  # rows up to a peer: over its copies, and over all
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
    common, steps = np.flatnonzero(copies >= _COMMON), np.zeros(len(values))
    heaps = np.empty(0)
    if len(values) <= _FEW_VALUES:
        gaps = np.diff(values, prepend=-np.inf, append=np.inf)
        steps[common] = np.minimum(gaps[:-1], gaps[1:])[common]
    elif len(common):
        steps[common] = _steps_of_common_values(values, copies, common)
        heaps = values[heaped := steps == np.inf]
        steps[heaped] = 0.0
        # Other values within a step, such as those recorded with more digits, share it.
        own = steps.copy()
        for place in common[own[common] > 1.01 * step]:
            reach = 0.499 * own[place] * np.array([-1, 1])
            within = slice(*values.searchsorted(values[place] + reach))
            np.maximum(steps[within], own[place], out=steps[within])
    coarse = steps > 1.01 * step
    return Rounding(step, values[coarse], steps[coarse], heaps)


def _steps_of_common_values(
    values: np.ndarray, copies: np.ndarray, common: np.ndarray
) -> np.ndarray:
    """A common value is judged by its peers, which are about as common.

    On a lattice few rows lie before the next peer, and the step reaches to it. Where people favour
    round figures, many come between, and the step takes in enough rows to dilute the copies.
    A value with no peers near it is a heap, and its step is infinite.
    """
    own, below = copies[common, None], np.cumsum(copies) - copies / 2

    def gaps_to_peers(among: np.ndarray, most_between: np.ndarray) -> np.ndarray:
        beside = among.searchsorted(common)[:, None] + np.r_[-_BESIDE:0, 1 : _BESIDE + 1]
        others = among[beside.clip(0, len(among) - 1)]
        between = np.abs(below[others] - below[common, None]) - (own + copies[others]) / 2
        peers = (others != common[:, None]) & (_PEER_RATIO * copies[others] >= own)
        gaps = np.abs(values[others] - values[common, None])
        return np.where(peers & (between < most_between), gaps, np.inf).min(axis=1)

    on_lattice = gaps_to_peers(np.arange(len(values)), own / 2)
    most_between = np.minimum(_MOST_BETWEEN * own, _LARGEST_SHARE * copies.sum())
    favoured = gaps_to_peers(common, most_between)
    ends = np.interp(below[common, None] + _DILUTION * own * [-1, 1], below, values, np.inf, np.inf)
    diluted = np.abs(ends - values[common, None]).min(axis=1)
    diluted = np.where(favoured < np.inf, np.minimum(diluted, _MOST_GAPS * favoured), np.inf)
    return np.where(on_lattice < np.inf, on_lattice, diluted)
