"""The k-th distance in one dimension, where the k nearest points are a run of the sorted values."""

import numpy as np

from fastkde._runtime.bins import at
from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel

QUERIES_PER_TASK = 1 << 12
_TOGETHER = 32  # bisections that advance in step, so that their cache misses overlap


@inline
def _end_of_copies(values: np.ndarray, place: int, direction: int) -> int:
    """The last place, going in a direction of ±1, that holds the value at `place`."""
    value, step, growing = values[at(place)], 1, True
    while step:
        trial = place + direction * step
        same = 0 <= trial < len(values) and values[at(trial)] == value
        place, growing = trial if same else place, growing and same
        step = step * 2 if growing else step >> 1
    return place


@parallel
def kth_on_line(
    task: int,
    values: np.ndarray,
    queries: np.ndarray,
    k: int,
    distances: np.ndarray,
    coincident: np.ndarray,
) -> None:
    """Bisect for the first run that would gain nothing by moving right.

    `coincident` is as in `nearest.NeighbourOutput`.
    """
    starts = np.empty(_TOGETHER, np.int64)
    stop = min((task + 1) * QUERIES_PER_TASK, len(queries))
    for first in range(task * QUERIES_PER_TASK, stop, _TOGETHER):
        count = min(_TOGETHER, stop - first)
        for i in range(count):
            starts[i] = 0
        choices = len(values) - k + 1
        while choices > 1:
            half = choices >> 1
            choices -= half
            for i in range(count):
                query, dropped = queries[at(first + i)], starts[i] + half - 1
                gains = query - values[at(dropped)] > values[at(dropped + k)] - query
                starts[i] += half * gains
        for i in range(count):
            query = queries[at(first + i)]
            left, right = values[at(starts[i])], values[at(starts[i] + k - 1)]
            distance, copies = max(abs(query - left), abs(right - query)), 0
            if len(coincident):
                if distance == 0:
                    distance, copies = np.inf, -1
                    for direction in range(-1, 2, 2):
                        end = _end_of_copies(values, starts[i], direction)
                        copies += abs(end - starts[i]) + 1
                        if 0 <= end + direction < len(values):
                            distance = min(distance, abs(values[at(end + direction)] - query))
                coincident[at(first + i)] = copies
            distances[at(first + i)] = distance
