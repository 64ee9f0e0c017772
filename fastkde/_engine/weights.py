"""Arithmetic on positive weights that neither overflows nor cancels."""

import math
import sys

import numpy as np

from fastkde._core.weights import weight_range, weight_sums

_HEAVIEST = 900  # log₂ of the largest centred weight, which leaves room for sums
_NEAR_ENOUGH = 32  # powers of two from the centre, which are not worth a copy


def centred(weights: np.ndarray | None) -> np.ndarray | None:
    """Weights times a power of two that centres their range near 1, or None if they are equal."""
    if weights is None:
        return None
    lightest, heaviest = weight_range(weights)
    if lightest == heaviest:
        return None
    low, high = math.frexp(lightest)[1], math.frexp(heaviest)[1]
    power = min(max((low + high) // 2, high - _HEAVIEST, -1000), 1000)
    if abs(power) < _NEAR_ENOUGH and high - low < _HEAVIEST:
        return weights
    if low - power > sys.float_info.min_exp:
        return weights * 2.0**-power
    with np.errstate(under="ignore"):
        return np.maximum(weights * 2.0**-power, sys.float_info.min)


def weight_of_others(weights: np.ndarray) -> np.ndarray:
    """For each row, the total of the other rows, even where its own weight dwarfs theirs."""
    top = int(weights.argmax())
    rest = weight_sums(weights[:top], 1.0)[0] + weight_sums(weights[top + 1 :], 1.0)[0]
    others = (rest + weights[top]) - weights
    others[top] = rest
    return others


def group_totals(weights: np.ndarray | None, groups: np.ndarray) -> np.ndarray:
    """Each group's weight. Long sums are made in runs, which keeps their rounding small."""
    size = int(groups.max()) + 1
    step = len(groups) if weights is None else max(4096, 4 * size)
    totals = np.zeros(size)
    for start in range(0, len(groups), step):
        rows = slice(start, start + step)
        totals += np.bincount(groups[rows], None if weights is None else weights[rows], size)
    return totals


def rest_of_group(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`weight_of_others` within each group."""
    totals = group_totals(weights, groups)[groups]
    dominant = weights > 0.75 * totals
    if not dominant.any():
        return totals - weights
    minor = group_totals(np.where(dominant, 0.0, weights), groups)[groups]
    return np.where(dominant, minor, totals - weights)
