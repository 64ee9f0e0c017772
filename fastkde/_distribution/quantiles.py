"""The inverse of a distribution function, solved in whichever tail is nearer."""

import math
from collections.abc import Callable

import numpy as np

from fastkde._distribution.roots import COLUMNS, narrow_brackets, open_brackets

_MOST_KNOTS = 1 << 14
_SIDES = np.array([0, 0.5, math.nextafter(1, 0)])  # of the masses that each tail serves


def quantiles(
    masses: np.ndarray,
    below: Callable[[np.ndarray], np.ndarray],
    above: Callable[[np.ndarray], np.ndarray],
    find_knots: Callable[[int], np.ndarray],
    support: Callable[[], tuple[float, float]],
) -> np.ndarray:
    """The points with these (m,) masses below them. The functions are those of a `Model`."""
    wanted = min(4 * math.isqrt(len(masses)) + len(masses) // 8 + 1, _MOST_KNOTS)
    knots, (low, high) = np.sort(find_knots(wanted)), support()
    order = masses.argsort()
    ordered = masses[order]
    start, middle, stop = ordered.searchsorted(_SIDES, "right").tolist()
    found = np.empty(len(masses))
    found[:start], found[stop:] = low, high
    if start < middle:
        found[start:middle] = _solve(below, knots, ordered[start:middle])
    if middle < stop:
        tail_masses = 1 - ordered[middle:stop][::-1]
        found[middle:stop] = -_solve(lambda x: above(-x), -knots[::-1], tail_masses)[::-1]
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
