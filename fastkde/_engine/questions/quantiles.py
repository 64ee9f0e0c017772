"""The inverse of a distribution function, solved in whichever tail is nearer."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastkde._core.kernels import TOPHAT
from fastkde._engine.inputs import real_array
from fastkde._engine.limits import check_size
from fastkde._engine.questions.cumulative import Cumulative

_MOST_KNOTS = 1 << 14
_CLOSE_ENOUGH = 2e-14  # of the mass in the tail
_SIGN_FREE = np.int64(2**63 - 1)


def read_masses(masses: Any, argument: str) -> np.ndarray:
    """Probabilities in an array of any shape."""
    values = real_array(masses, argument)
    check_size(values.size, 1, argument)
    values = np.array(values, dtype=np.float64)
    valid = (values >= 0) & (values <= 1)
    if not valid.all():
        raise ValueError(f"{argument} must be from 0 to 1, not {values[~valid][0]}.")
    return values


def quantiles(line: Cumulative, masses: np.ndarray) -> np.ndarray:
    """The points with these masses below them. 0 and 1 give the ends of the support."""
    low, high = float(line.domain.low[0]), float(line.domain.high[0])
    values, largest = line.values, sys.float_info.max
    reach = float(line.unfolded.reach(0.0)) * line.scale
    first, last = max(low, -largest), min(high, largest)
    if line.domain.periodic[0]:
        values = line.domain.wrap(values[:, None])[:, 0]
    elif line.unfolded.domain.confined[0] == line.domain.confined[0]:  # the axis is not flat
        first, last = max(first, float(values[0]) - reach), min(last, float(values[-1]) + reach)
        if line.unfolded.shape >= TOPHAT:
            low, high = first, last
    picked = values[:: 1 + len(values) // min(64 + len(masses) // 8, _MOST_KNOTS)]
    with np.errstate(over="ignore"):
        tails = np.array([-8, -4, -2, -1, -0.5, 0, 0.5, 1, 2, 4, 8])[:, None] * line.scale
        knots = np.concatenate([picked, (values[[0, -1]] + tails).ravel(), [first, last]])
    knots = np.unique(knots.clip(first, last))

    def below(x: np.ndarray) -> np.ndarray:
        return line.between(np.full(len(x), -np.inf), x)

    def above_negated(x: np.ndarray) -> np.ndarray:
        return line.between(-x, np.full(len(x), np.inf))

    order = np.argsort(masses)
    ordered, points = masses[order], np.where(masses == 0, low, high)
    lower, upper = (ordered > 0) & (ordered <= 0.5), (ordered > 0.5) & (ordered < 1)
    if lower.any():
        points[order[lower]] = _solve(below, knots, ordered[lower])
    if upper.any():
        points[order[upper]] = -_solve(above_negated, -knots[::-1], 1 - ordered[upper])
    points[order] = np.maximum.accumulate(points[order])
    return points


def _solve(
    function: Callable[[np.ndarray], np.ndarray], knots: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Where a rising function meets the targets, by secants of its logarithm within brackets.

    A step that does not halve the miss is followed by a bisection of the floats in the bracket, of
    which there can be 64 at most.
    """
    table = np.maximum.accumulate(function(knots))
    right = table.searchsorted(targets).clip(max=len(knots) - 1)
    left = np.maximum(right - 1, 0)
    roots, rows = np.empty(len(targets)), np.arange(len(targets))
    low, high = knots[left], knots[right]
    with np.errstate(all="ignore"):
        older, older_miss = low, np.log(table[left] / targets)
        newer, newer_miss = high, np.log(table[right] / targets)
        stalled = np.zeros(len(targets), np.bool_)
        while len(rows):
            x = newer - (newer - older) * (newer_miss / (newer_miss - older_miss))
            # A secant that stays put asks for the next float, which closes the bracket.
            x = np.where(x == newer, np.nextafter(x, np.where(newer_miss < 0, high, low)), x)
            x = np.where(np.isfinite(older_miss), x, np.nan)
            astray = np.flatnonzero(~((low < x) & (x < high)))
            x[astray] = low[astray] / 2 + high[astray] / 2
            x[stalled] = _middle_float(low[stalled], high[stalled])
            miss = np.log(function(x) / targets)
            low, high = np.where(miss < 0, x, low), np.where(miss < 0, high, x)
            met = np.abs(miss) <= _CLOSE_ENOUGH
            roots[rows] = np.where(met, x, high)
            stalled = ~stalled & ~(np.abs(miss) < np.abs(newer_miss) / 2)
            state = (rows, targets, low, high, newer, newer_miss, x, miss, stalled)
            going = ~met & (np.nextafter(low, high) < high)
            if not going.all():
                state = tuple(part[going] for part in state)
            rows, targets, low, high, older, older_miss, newer, newer_miss, stalled = state
    return roots


def _middle_float(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The float with equally many floats between it and each end."""
    a, b = (_signed_order(end.view(np.int64)) for end in (low, high))
    return _signed_order((a >> 1) + (b >> 1) + (a & b & 1)).view(np.float64)


def _signed_order(bits: np.ndarray) -> np.ndarray:
    """Between the bits of floats and integers in the same order; it is its own inverse."""
    return np.where(bits < 0, bits ^ _SIGN_FREE, bits)
