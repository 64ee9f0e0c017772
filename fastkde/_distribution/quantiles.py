"""The inverse of a distribution function, solved in whichever tail is nearer."""

import math
import sys
from collections.abc import Callable

import numpy as np

from fastkde._distribution.cumulative import Cumulative
from fastkde._distribution.roots import COLUMNS, narrow_brackets, open_brackets

_MOST_KNOTS = 1 << 14
_TAIL_KNOTS = [(0, -8), (0, -3), (0, -1), (-1, 0), (-1, 1), (-1, 3), (-1, 8)]  # sample, bandwidths
_SIDES = np.array([0, 0.5, math.nextafter(1, 0)])  # of the masses that each tail serves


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
        if line.unfolded.kernel.compact:
            low, high = first, last
    wanted = min(4 * math.isqrt(len(masses)) + len(masses) // 8 + 1, _MOST_KNOTS)
    tails = [float(values[end]) + distance * line.scale for end, distance in _TAIL_KNOTS]
    knots = np.concatenate([values[:: 1 + len(values) // wanted], [*tails, first, last]])
    knots = np.sort(np.minimum(np.maximum(knots, first), last))

    order = masses.argsort()
    ordered = masses[order]
    start, middle, stop = ordered.searchsorted(_SIDES, "right").tolist()
    found = np.empty(len(masses))
    found[:start], found[stop:] = low, high
    if start < middle:
        found[start:middle] = _solve(line.below, knots, ordered[start:middle])
    if middle < stop:
        tail_masses = 1 - ordered[middle:stop][::-1]
        found[middle:stop] = -_solve(line.above_negated, -knots[::-1], tail_masses)[::-1]
    points = np.empty(len(masses))
    points[order] = np.maximum.accumulate(found)
    return points


def _solve(
    function: Callable[[np.ndarray], np.ndarray], knots: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Where a rising function meets ascending targets."""
    count = len(targets)
    states, trials, roots = np.empty((count, COLUMNS)), np.empty(count), np.empty(count)
    open_brackets(knots, np.maximum.accumulate(function(knots)), targets, states, trials)
    while count:
        count = narrow_brackets(function(trials[:count]), states, trials, roots)
    return roots
