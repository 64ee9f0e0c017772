"""Picking many rows at random: `searchsorted` through an index of equal bins."""

import numpy as np

from fastkde._runtime.bins import at, bin_of, equal_bins
from fastkde._runtime.jit import compiled
from fastkde._runtime.parallel import parallel

VALUES_PER_TASK = 1 << 14
_BATCH = 64  # values whose cache misses overlap


@compiled
def index_bins(ends: np.ndarray, starts: np.ndarray) -> None:
    """Count in the zeroed `starts` how many of the ascending, positive `ends` precede each bin."""
    bins = equal_bins(0.0, ends[-1], len(starts) - 1)
    for row in range(len(ends)):
        starts[at(bin_of(ends[row], bins) + 1)] = row + 1
    most = starts[0]
    for number in range(len(starts)):
        starts[number] = most = max(most, starts[number])


@parallel
def count_ends(
    task: int,
    ends: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
) -> None:
    """How many `ends`, the last apart, are at or below each value."""
    bins, highs = equal_bins(0.0, ends[-1], len(starts) - 1), np.empty(_BATCH, np.int64)
    stop = min((task + 1) * VALUES_PER_TASK, len(values))
    for first in range(task * VALUES_PER_TASK, stop, _BATCH):
        batch, lows = values[first : min(first + _BATCH, stop)], counts[first:]
        for i in range(len(batch)):
            number = bin_of(batch[i], bins)
            lows[i], highs[i] = starts[at(number)], min(starts[at(number + 1)], len(ends) - 1)
        searching = True
        while searching:
            searching = False
            for i in range(len(batch)):
                low, high = min(lows[i], highs[i]), highs[i]
                middle = (low + high) >> 1
                end = ends[at(middle)]
                past = (low < high) & (end <= batch[i])
                lows[i], highs[i] = middle + 1 if past else low, high if past else middle
                searching |= lows[i] < highs[i]
