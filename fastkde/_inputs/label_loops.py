"""Numbering integer labels by counting, which beats sorting them."""

import numpy as np

from fastkde._runtime.bins import at
from fastkde._runtime.jit import compiled


@compiled
def number_integers(values: np.ndarray, classes: np.ndarray, codes: np.ndarray) -> int:
    """Write the distinct values in order, and each value's place among them. Give their count.

    Gives 0 if they span more integers than `classes` has room for.
    """
    low = high = values[0]
    for i in range(len(values)):
        low, high = min(low, values[i]), max(high, values[i])
    if at(high) - at(low) >= at(len(classes)):
        return 0
    places, count = np.zeros(high - low + 1, np.int64), 0
    for i in range(len(values)):
        places[at(values[i] - low)] = 1
    for offset in range(len(places)):
        if places[offset]:
            classes[count], places[offset] = low + offset, count
            count += 1
    for i in range(len(values)):
        codes[i] = places[at(values[i] - low)]
    return count
