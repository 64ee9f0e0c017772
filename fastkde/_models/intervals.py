"""The highest-density intervals of one variable.

The density and the distribution function are tabulated, and the level is solved for in the table.
Cells in which the density crosses it are split until straight lines will do. The true mass of the
intervals then corrects the level.
"""

import numpy as np

from fastkde._grids.uneven import axis_across
from fastkde._models.model import Model

_FIRST_SIZE = 1 << 13
_SPLITS = np.arange(1, 8) / 8
_MOST_ROUNDS, _MOST_POINTS = 20, 1 << 21
_MOST_CORRECTIONS = 8
_MASS_ERROR = 1e-7  # of the mass inside or outside, whichever is less
# On a plateau any part would do. Heights fall by so much away from the peak, which picks one.
_TILT = 1e-5
_MOST_NATS = 300.0  # on either side of the level's first guess
_HIDDEN_NATS = 0.1


def highest_intervals(model: Model, mass: float, points: np.ndarray) -> np.ndarray:
    """(k, 2) ascending intervals, for a model with these (n,) typical points.

    One that runs round the end of a cycle comes last, and has low > high.
    """
    table, allowed = _Table(model, points, mass), _MASS_ERROR * min(mass, 1 - mass) + 1e-14
    for _ in range(_MOST_ROUNDS):
        if not table.split_about(table.level(mass), allowed):
            break
    aim = mass
    for _ in range(_MOST_CORRECTIONS):
        ends = table.ends(table.level(aim))
        lacking = mass - np.diff(model.mass_below(ends))[::2].sum()
        if abs(lacking) <= allowed:
            break
        aim += lacking
    low, high, period = (values[0] for values in model.domain)
    if period < np.inf and len(ends) > 2 and ends[0] == low and ends[-1] == high:
        ends = np.append(ends[2:-1], ends[1])
    return ends.reshape(-1, 2)


class _Table:
    """At ascending points x: the log-density, less a guess at the level's, and the mass below."""

    def __init__(self, model: Model, points: np.ndarray, mass: float) -> None:
        low, high, period = (float(values[0]) for values in model.domain)
        x, self._model, self._cyclic = (
            axis_across(points, low, high, _FIRST_SIZE),
            model,
            period < np.inf,
        )
        self._x = x = np.union1d(x, [low, high]) if self._cyclic else x
        logs, self._below = model.log_density(x[:, None]), model.mass_below(x)
        typical = logs.take(x.searchsorted(points), mode="clip")
        self._guess = np.quantile(typical[typical > -np.inf], 1 - mass)
        self._logs, self._peak = logs - self._guess, self._below[logs.argmax()]
        self._derive()

    def level(self, mass: float) -> float:
        """The height above which the cells hold a mass, if heights are linear in each."""
        heights, masses = self._heights, self._masses
        lows, highs = np.minimum(heights[1:], heights[:-1]), np.maximum(heights[1:], heights[:-1])
        least, most = float(lows.min()), float(highs.max())
        while least < (middle := float(np.sqrt(least * most))) < most:
            whole = 1.0 * (lows >= middle)
            shares = np.divide(highs - middle, highs - lows, out=whole, where=highs > lows)
            if masses @ shares.clip(0, 1) >= mass:
                least, kept = middle, highs >= middle
            else:
                most, kept = middle, lows < middle
                mass -= masses[~kept].sum()
            lows, highs, masses = lows[kept], highs[kept], masses[kept]
        return least

    def ends(self, level: float) -> np.ndarray:
        """(2k,): where the intervals that reach a level start and stop."""
        x, heights, inside = self._x, self._heights, self._heights >= level
        cells = np.flatnonzero(inside[1:] != inside[:-1])
        shares = (level - heights[cells]) / (heights[cells + 1] - heights[cells])
        crossings = x[cells] + shares * (x[cells + 1] - x[cells])
        return np.concatenate([x[:1][inside[:1]], crossings, x[-1:][inside[-1:]]])

    def split_about(self, level: float, allowed: float) -> bool:
        """Split the cells that leave over an `allowed` mass in doubt. False if there are none."""
        x, heights, masses, model = self._x, self._heights, self._masses, self._model
        inside = heights >= level
        # Finer cells than these would show the errors of the sums, as many crossings.
        steep = np.abs(np.diff(np.log(heights))) > min(100 * model.rtol, 0.1) + 1e-8
        with np.errstate(divide="ignore"):
            means = np.log(masses) - np.log(np.diff(x)) - (self._guess + np.log(level))
        # A cell's mean density shows a dip or a peak that its ends have missed.
        hidden = (np.where(inside[1:], -means, means) > _HIDDEN_NATS) & (masses > 1e-13)
        cells = np.flatnonzero((steep & (inside[1:] != inside[:-1])) | hidden)
        if masses[cells].sum() <= allowed or len(x) > _MOST_POINTS:
            return False
        if not len(finer := np.setdiff1d(x[cells, None] + np.diff(x)[cells, None] * _SPLITS, x)):
            return False
        places = x.searchsorted(finer)
        self._x = np.insert(x, places, finer)
        self._logs = np.insert(self._logs, places, model.log_density(finer[:, None]) - self._guess)
        self._below = np.insert(self._below, places, model.mass_below(finer))
        self._derive()
        return True

    def _derive(self) -> None:
        distances = np.abs(self._below - self._peak)
        if self._cyclic:
            distances = np.minimum(distances, 1 - distances)
        self._heights = np.exp(self._logs.clip(-_MOST_NATS, _MOST_NATS) - _TILT * distances)
        self._masses = np.diff(self._below).clip(0)
