"""For the plug-in selectors: linear binning on a circle, and sums over the bins' spectrum."""

import numpy as np

from fastkde._runtime.elementary import ROUNDER
from fastkde._runtime.jit import compiled
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import fma, lane_numbers, load, splat, store, where

LAGS_AT_ONCE = 64
_BATCH = 256
_MOST_BINS = 2.0**50  # in bins; beyond it a position has no fraction, and soon fits no integer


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
    """Add each weight to the bin below its value, and beside it the part owed to the next bin.

    `all_bins[task]` is (length, 2), and the circle's length a power of two. Empty `weights` mean 1.
    """
    bins, mask = all_bins[task], all_bins.shape[1] - 1
    places, fractions = np.empty(_BATCH, np.uint32), np.empty(_BATCH)
    stop, second = min((task + 1) * values_per_task, len(values)), lane_numbers(2) > 0
    for start in range(task * values_per_task, stop, _BATCH):
        batch = values[start : min(start + _BATCH, stop)]
        for i in range(len(batch)):  # apart from the scattered additions, so that it vectorises
            position = (batch[i] - origin) * bins_per_unit
            below = np.floor(position) if abs(position) < _MOST_BINS else 0.0
            places[i] = np.float64(below + ROUNDER).view(np.int64) & mask
            fractions[i] = position - below if abs(position) < _MOST_BINS else -1.0
        for i in range(len(batch)):
            if fractions[i] >= 0:
                weight = weights[np.uint64(start + i)] if len(weights) else 1.0
                shares, place = where(second, splat(fractions[i], 2), 1.0), 2 * np.int64(places[i])
                store(bins, place, fma(shares, weight, load(bins, place, 2)))


@compiled
def correlate(bins: np.ndarray, products: np.ndarray) -> None:
    """products[lag] = Σᵢ bins[i] · bins[i + lag], for all i that leave room for every lag.

    `LAGS_AT_ONCE` divides the number of lags.
    """
    occupied, count = np.empty(len(bins), np.uint32), 0
    for i in range(len(bins) - len(products)):
        occupied[np.uint64(count)] = i
        count += bins[i] != 0
    for lag in range(0, len(products), LAGS_AT_ONCE):
        total = splat(0.0, LAGS_AT_ONCE)
        for i in occupied[:count]:
            total = fma(load(bins, i + lag, LAGS_AT_ONCE), bins[i], total)
        store(products, lag, total)


@compiled
def damped_moment(power: np.ndarray, order: int, width: float) -> float:
    """Σ power · ω^(2 order) · exp(−(ω width)² / 2), for ω in equal steps from 0 to π."""
    step = np.pi / (len(power) - 1)
    ratio = np.exp(-0.5 * (step * width) ** 2)
    total, damping, fall = 0.0, 1.0, ratio  # the Gaussian's successive ratios are geometric
    for k in range(len(power)):
        if damping < 1e-44:
            break
        total += power[k] * ((k * step) ** 2) ** order * damping
        damping, fall = damping * fall, fall * ratio * ratio
    return total
