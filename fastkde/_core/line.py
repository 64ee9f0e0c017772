"""The k-th distance in one dimension, where the k nearest points are a run of the sorted values."""

import numpy as np

from fastkde._core.bins import at
from fastkde._core.parallel import parallel

QUERIES_PER_TASK = 1 << 12
_TOGETHER = 32  # bisections that advance in step, so that their cache misses overlap


@parallel
def kth_on_line(
    task: int, values: np.ndarray, queries: np.ndarray, k: int, distances: np.ndarray
) -> None:
    """Bisect for the first run that would gain nothing by moving right."""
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
            distances[at(first + i)] = max(abs(query - left), abs(right - query))
