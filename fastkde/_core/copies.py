"""Finding the rows that are copies of one another, with a hash table."""

import numpy as np

from fastkde._core.bins import at
from fastkde._core.jit import compiled

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@compiled
def group_copies(
    points: np.ndarray, table: np.ndarray, groups: np.ndarray, first_rows: np.ndarray
) -> int:
    """Number the distinct rows in order of appearance, and return how many there are.

    `table` is zeroed, and its length is a power of two above `len(points)`.
    """
    n, d = points.shape
    last_slot, half = at(len(table) - 1), at(32)
    # Hashing first leaves the second loop short enough to overlap its cache misses.
    for row in range(n):
        code = at(0)
        for axis in range(d):
            code ^= np.float64(points[row, axis] + 0.0).view(np.uint64)  # −0 + 0 is +0
            code = (code ^ code >> half) * _GOLDEN
        groups[row] = ((code ^ code >> half) * _GOLDEN >> at(24)) & last_slot
    count = 0
    for row in range(n):
        slot = at(groups[row])
        while table[slot]:
            other, same = at(first_rows[at(table[slot] - 1)]), True
            for axis in range(d):
                same &= points[row, axis] == points[other, axis]
            if same:
                break
            slot = (slot + at(1)) & last_slot
        if not table[slot]:
            first_rows[count] = row
            table[slot] = count = count + 1
        groups[row] = table[slot] - 1
    return count
