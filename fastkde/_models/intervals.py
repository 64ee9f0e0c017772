"""The highest-density intervals of one variable.

The density and the distribution function are tabulated, and the level is solved for in the table.
Cells in which the density crosses it are then split, until together they hold next to no mass.
"""

import numpy as np

from fastkde._grids.uneven import axis_across
from fastkde._models.model import Model

_FIRST_SIZE = 1 << 13
_SPLITS = np.arange(1, 16) / 16
_MOST_ROUNDS, _MOST_POINTS = 16, 1 << 21
_UNSURE_MASS = 1e-7  # of the mass inside or outside, whichever is less
# On a plateau any part would do. Heights fall by so much away from the peak, which picks one.
_TILT = 1e-5
_MOST_NATS = 300.0  # on either side of the level's first guess


def highest_intervals(model: Model, mass: float, points: np.ndarray) -> np.ndarray:
    """(k, 2) ascending intervals, for a model with these (n,) typical points.

    One that runs round the end of a cycle comes last, and has low > high.
    """
    low, high, period = (float(values[0]) for values in model.domain)
    x = axis_across(points, low, high, _FIRST_SIZE)
    if period < np.inf:
        x = np.union1d(x, [low, high])
    logs, below = model.log_density(x[:, None]), model.mass_below(x)
    peak = below[logs.argmax()]
    guess = np.quantile(
        logs[x.searchsorted(points).clip(max=len(x) - 1)], 1 - mass, method="higher"
    )
    for _ in range(_MOST_ROUNDS):
        distances = np.abs(below - peak)
        if period < np.inf:
            distances = np.minimum(distances, 1 - distances)
        heights = np.exp((logs - guess).clip(-_MOST_NATS, _MOST_NATS) - _TILT * distances)
        masses = np.diff(below).clip(0)
        level = _level(heights, masses, mass)
        inside = heights >= level
        crossed = inside[1:] != inside[:-1]
        with np.errstate(divide="ignore"):
            excess = np.log(masses) - np.log(np.diff(x)) - (guess + np.log(level))
        # A cell's mean density shows a dip or a peak that its ends have missed.
        hidden = np.where(inside[1:], excess < -0.1, excess > 0.1) & (masses > 1e-13)
        cells = np.flatnonzero(crossed | hidden)
        if masses[cells].sum() <= _UNSURE_MASS * min(mass, 1 - mass) or len(x) > _MOST_POINTS:
            break
        finer = np.setdiff1d(x[cells, None] + np.diff(x)[cells, None] * _SPLITS, x)
        if not len(finer) or _ == _MOST_ROUNDS - 1:
            break
        places = x.searchsorted(finer)
        x = np.insert(x, places, finer)
        logs = np.insert(logs, places, model.log_density(finer[:, None]))
        below = np.insert(below, places, model.mass_below(finer))
    cells = np.flatnonzero(crossed)
    shares = (level - heights[cells]) / (heights[cells + 1] - heights[cells])
    crossings = x[cells] + shares * (x[cells + 1] - x[cells])
    ends = np.concatenate([x[:1][inside[:1]], crossings, x[-1:][inside[-1:]]])
    if period < np.inf and inside[0] and inside[-1] and len(ends) > 2:
        ends = np.append(ends[2:-1], ends[1])
    return ends.reshape(-1, 2)


def _level(heights: np.ndarray, masses: np.ndarray, mass: float) -> float:
    """The height above which the cells hold a `mass`, if heights are linear in each."""
    lows, highs = np.minimum(heights[1:], heights[:-1]), np.maximum(heights[1:], heights[:-1])
    least, most = float(lows.min()), float(highs.max())
    while least < (middle := float(np.sqrt(least * most))) < most:
        shares = np.divide(
            highs - middle, highs - lows, out=1.0 * (lows >= middle), where=highs > lows
        )
        if masses @ shares.clip(0, 1) >= mass:
            least = middle
            kept = highs >= middle
        else:
            most = middle
            kept = lows < middle
            mass -= masses[~kept].sum()
        lows, highs, masses = lows[kept], highs[kept], masses[kept]
    return least
