"""Arithmetic on positive weights that neither overflows nor cancels."""

import math
import sys

import numpy as np

from fastkde._inputs.picking import VALUES_PER_TASK, count_ends, index_bins
from fastkde._inputs.weight_loops import unit_of_weights, weight_range, weight_sums
from fastkde._runtime.slices import run, task_count

_HEAVIEST = 900  # log₂ of the largest centred weight, which leaves room for sums
_FEWEST_TO_INDEX = 1024  # values to look up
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


def running_totals(weights: np.ndarray) -> np.ndarray:
    """Cumulative sums, scaled by a power of two so that they stay finite."""
    with np.errstate(under="ignore"):
        totals = weights / unit_of_weights(weight_range(weights)[1])
    return np.cumsum(totals, out=totals)


def rows_at(totals: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The rows at which running totals pass these values: `searchsorted`, short of the end."""
    if len(values) < max(_FEWEST_TO_INDEX, len(totals) // 32):
        return totals[:-1].searchsorted(values, "right")
    starts, rows = np.zeros(len(totals) + 2, np.int32), np.empty(len(values), np.int64)
    index_bins(totals, starts)
    n_tasks = task_count(len(values), VALUES_PER_TASK)
    run(count_ends, n_tasks, totals, starts, values, rows)
    return rows


def evenly_by_weight(weights: np.ndarray, count: int) -> np.ndarray:
    """The rows at the middles of so many equal shares of the running weight."""
    totals = running_totals(weights)
    return totals[:-1].searchsorted(np.arange(0.5, count) * (totals[-1] / count), "right")


def log_sum(logs: np.ndarray) -> np.ndarray:
    """log Σ exp over the first axis."""
    top = np.maximum(logs.max(axis=0), np.finfo(float).min)
    with np.errstate(divide="ignore", under="ignore"):
        return top + np.log(np.exp(logs - top).sum(axis=0))
