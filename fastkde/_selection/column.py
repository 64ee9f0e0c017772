"""The centre, the spread and the rounding step of one column."""

import math
from typing import NamedTuple

import numpy as np

from fastkde._moments.algebra import unit_for
from fastkde._selection.distinct_rows import DistinctRows, combine_equal_rows, weighted_median

# A Gaussian of this many steps leaves a ripple of 2 exp(−2π² 0.7²) = 1e-4 on a lattice.
SMOOTH_STEPS = 0.7
_NORMAL_IQR = 1.349
_WIDEST_STEP = 1e6  # scales
_SMALLEST_SCALE = 1e-290
_NOISE = 1e-10  # of the spread
# Thresholds are off round numbers, which data would hit exactly and leave rounding to decide.
_ALIKE = 0.9009  # the ratio of two gaps that count as equal; 5% of continuous data's gaps do
_LATTICE_SHARE = 0.2002
_HEAVY_SHARE = 0.8999


class ColumnSummary(NamedTuple):
    """Lengths are those of the values times `unit`, a power of two that keeps them in range."""

    unit: float
    centre: float  # the median
    std: float
    scale: float  # the smaller of `std` and what the quartiles imply, so outliers do not count
    step: float  # to which the values were rounded, or 0
    distinct: DistinctRows  # without heaps, and with ties only if rounding explains them


def summarise_column(distinct: DistinctRows) -> ColumnSummary:
    """Summarise the (m, 1) distinct values of a column, for m ≥ 2."""
    values = distinct.points[:, 0]
    # Gaps between the largest floats overflow, and so do reciprocals of the smallest.
    size = max(-values[0], values[-1])
    unit = 0.125 if size > 1e300 else 1.0 if size > 1e-100 else unit_for(size)
    values = values * unit
    step = 0.0
    if distinct.has_ties():
        distinct = _without_float_noise(values, distinct)
        values = distinct.points[:, 0] * unit
        step = _step(values, distinct)
        distinct = distinct.without_heaps()
    if not step or distinct.size() < 2:
        distinct = distinct.without_ties()
    low, centre, high = _quartiles(values, distinct)
    offsets = values - centre
    reach = max(-offsets[0], offsets[-1])
    offsets /= reach
    offsets -= (distinct.weights * offsets).sum()
    variance = (distinct.weights * offsets * offsets).sum() / (1 - 1 / distinct.size())
    std = float(reach * math.sqrt(variance))
    # The selectors divide by the scale, and raise the step over it to high powers.
    scale = max(min(std, (high - low) / _NORMAL_IQR or std), step / _WIDEST_STEP, _SMALLEST_SCALE)
    return ColumnSummary(unit, centre, std, scale, step, distinct)


def _without_float_noise(values: np.ndarray, distinct: DistinctRows) -> DistinctRows:
    """Join values such as 0.3 and 0.1 + 0.2, which arithmetic on rounded data leaves."""
    quarter = len(values) // 4
    apart = np.append(True, np.diff(values) > _NOISE * (values[-1 - quarter] - values[quarter]))
    if apart.all():
        return distinct
    return combine_equal_rows(
        distinct.points[apart][np.cumsum(apart) - 1], distinct.weights, distinct.weight_of_one
    )


def _step(values: np.ndarray, distinct: DistinctRows) -> float:
    """The step to which (m,) sorted values were rounded, or 0 if their gaps are irregular.

    Duplicated rows have ties too, but no regular gaps.
    The most common values go first, since a few may have been recorded with more digits.
    """
    weights = distinct.weights
    ranked = np.sort(weights)[::-1]
    lightest = ranked[np.searchsorted(np.cumsum(ranked), _HEAVY_SHARE)]
    common = weights > 0.999 * lightest
    for chosen, shares in ((values[common], weights[common]), (values, weights)):
        gaps, shares = np.diff(chosen), shares[1:-1]
        shorter, longer = np.minimum(gaps[1:], gaps[:-1]), np.maximum(gaps[1:], gaps[:-1])
        even = shorter > _ALIKE * longer
        if shares[even].sum() > _LATTICE_SHARE * shares.sum():
            return weighted_median(longer[even], shares[even])
    # On a sparse lattice the smallest gap recurs, about twice as often as a tie.
    smallest = np.count_nonzero(0.999 * gaps < gaps.min())
    return (
        float(gaps.min())
        if smallest > max(2, np.count_nonzero(distinct.copies > 1.01) / 2)
        else 0.0
    )


def _quartiles(values: np.ndarray, distinct: DistinctRows) -> list[float]:
    """The three quartiles, interpolated as `numpy.quantile` does it for repeated rows."""
    ends = np.cumsum(distinct.weights) - (distinct.weight_of_one + distinct.weight_of_one[0]) / 2
    levels = np.array([0.25, 0.5, 0.75]) * ends[-1]
    after = ends.searchsorted(levels).clip(1, len(ends) - 1)
    # A value holds from its start until its end, and the next is approached from there.
    starts, before = (
        ends[after] - (distinct.weights[after] - distinct.weight_of_one[after]),
        ends[after - 1],
    )
    ranks = after - 1 + ((levels - before) / np.maximum(starts - before, 1e-300)).clip(0, 1)
    ranks = ranks.round(9)  # lest a rounding error take a part of the gap to an outlier
    below, above = values[np.floor(ranks).astype(int)], values[np.ceil(ranks).astype(int)]
    return (below + (above - below) * (ranks % 1)).tolist()
