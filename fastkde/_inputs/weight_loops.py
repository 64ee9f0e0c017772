"""The range and sums of (n,) weights, each in one compiled pass."""

import math

import numpy as np

from fastkde._runtime.jit import compiled
from fastkde._runtime.simd import fma, load, splat, sum_lanes

_LANES = 16
_RUN = 64 * _LANES  # long sums are made in runs, which keeps their rounding small


@compiled
def weight_range(weights: np.ndarray) -> tuple[float, float]:
    """The least and the largest. The least is negative or NaN if any weight is, or is infinite."""
    # Floats that are not negative are ordered as their bits are, and integer extremes vectorise.
    low, high = np.int64(np.iinfo(np.int64).max), np.int64(0)
    for i in range(len(weights)):
        word = np.float64(weights[i] + 0.0).view(np.int64)  # -0 becomes 0
        low, high = min(low, word), max(high, word)
    lightest, heaviest = np.int64(low).view(np.float64), np.int64(high).view(np.float64)
    if not len(weights):
        return np.inf, 0.0
    return lightest if heaviest < np.inf else np.nan, heaviest


@compiled
def unit_of_weights(heaviest: float) -> float:
    """The largest power of two up to `heaviest`. Weights divided by it have finite sums."""
    return math.ldexp(0.5, math.frexp(heaviest)[1])


@compiled
def weight_sums(weights: np.ndarray, unit: float) -> tuple[float, float]:
    """Σ w / unit and Σ (w / unit)², for a `unit` that is a power of two."""
    first = math.ldexp(1.0, -math.frexp(unit)[1] >> 1)  # 1 / unit may overflow, so it is two steps
    second = 1 / (unit * first)
    whole = len(weights) & -_LANES
    totals = all_squares = splat(0.0, _LANES)
    for start in range(0, whole, _RUN):
        total = squares = splat(0.0, _LANES)
        for i in range(start, min(start + _RUN, whole), _LANES):
            share = load(weights, i, _LANES) * first * second
            total, squares = total + share, fma(share, share, squares)
        totals, all_squares = totals + total, all_squares + squares
    rest = rest_squared = 0.0
    for i in range(whole, len(weights)):
        last = weights[i] * first * second
        rest, rest_squared = rest + last, rest_squared + last * last
    return sum_lanes(totals) + rest, sum_lanes(all_squares) + rest_squared
