"""Equal bins over a range of any magnitude, for counting sorts."""

from typing import Any

import numpy as np

from fastkde._runtime.jit import inline

Bins = tuple[float, float, float, float]


@inline
def at(index: int | np.integer) -> Any:
    """An index that Numba need not test for being negative."""
    return np.uint64(index)


@inline
def equal_bins(low: float, high: float, count: int) -> Bins:
    """At least two bins, of which `low` falls in the first and a larger `high` in the last."""
    unit = 2.0**600 if high - low < 1e-290 else 0.5  # keeps the scale finite
    return unit, low * unit, count / (high * unit - low * unit), count - 1.0


@inline
def bin_of(value: float, bins: Bins) -> np.int64:
    """Values outside the range go to the nearer end, and infinity to the last bin."""
    unit, origin, scale, last = bins
    position = (value * unit - origin) * scale
    position = position if position < last else last
    return np.int64(position if position > 0.0 else 0.0)
