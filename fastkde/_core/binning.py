"""Linear binning on a circle, for the bandwidth selectors."""

import numpy as np
from numba import uint64

from fastkde._core.parallel import parallel

_FARTHEST = 2.0**50  # in bins; beyond it a position has no fraction, and soon fits no integer


@parallel
def bin_on_circle(
    task: int,
    values_per_task: int,
    values: np.ndarray,
    weights: np.ndarray,
    origin: float,
    bins_per_unit: float,
    all_bins: np.ndarray,
) -> None:
    """Share each weight between the two bins around its value, modulo the length of the circle.

    That length is a power of two, and a row of `all_bins` has one more place, which stands for
    bin 0. Empty `weights` mean 1.
    """
    bins = all_bins[task]
    mask = len(bins) - 2
    start = task * values_per_task
    for i in range(uint64(start), uint64(min(start + values_per_task, len(values)))):
        position = (values[i] - origin) * bins_per_unit
        if abs(position) < _FARTHEST:
            below = np.floor(position)
            weight = weights[i] if len(weights) else 1.0
            upper = weight * (position - below)
            place = uint64(np.int64(below) & mask)
            bins[place] += weight - upper
            bins[place + uint64(1)] += upper
