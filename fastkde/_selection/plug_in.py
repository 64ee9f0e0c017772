"""Plug-in selectors for one column: estimate the roughness R of f″, and take h⁵ = 1 / (2√π n R).

Inside this module, lengths are in units of the column's robust scale.
"""

import math
from collections.abc import Callable

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._selection.column import SMOOTH_STEPS, ColumnSummary, summarise_column
from fastkde._selection.distinct_rows import (
    DistinctRows,
    combine_samples,
    narrowing,
    subsample,
    with_safe_weights,
)
from fastkde._selection.roughness import Positions, Roughness
from fastkde._selection.samples import Samples

_FIRST_DRAW = 8192  # observations from which the scale is found, and whether there are ties
_DRAW_WITH_TIES = 1 << 16  # observations, where ties must be sorted out
_NARROWEST = 1e-9
_WIDEST_SCALE = 3.0  # how far the standard deviation may exceed the robust scale and still count
_OVERSMOOTHED = 1.144  # no density of deviation 1 wants more than this times n^(−1/5) (Terrell)
_FARTHEST_ROOT = 10.0  # times that
_PILOT_STEPS = 1.5  # high derivatives of a narrower Gaussian would see the lattice of rounded data
_CLUMPED = 2.0  # a dispersion that chance seldom gives
_FAR_WALL = 1e3
_ISJ_ORDER = 7


class _Equation:
    """What both rules need to solve h = implied(h): the size, the roughness and h's range."""

    def __init__(self, samples: Samples, name: str) -> None:
        if samples.columns.width > 1:
            raise ValueError(
                f"bandwidth={name!r} is for one column, and X has {samples.columns.width}. "
                "Use 'auto', 'likelihood_cv' or 'least_squares_cv'."
            )
        samples = with_safe_weights(samples)
        drawn, column, whole = _summarise_draw(
            samples, _FIRST_DRAW, slack=2
        )  # a draw is slower than a sort
        self._narrowing = samples.thinning() ** -0.2
        if not whole and _can_bin_directly(samples, drawn, column):
            values, weights, self.size = samples.points[:, 0], samples.weights, samples.size()
        else:
            if not whole:
                drawn, column, whole = _summarise_draw(samples, _DRAW_WITH_TIES)
            if not whole:
                self._narrowing = narrowing(samples, drawn, rounded=column.step > 0)
            values, weights = column.distinct.points[:, 0], column.distinct.weights
            self.size = column.distinct.size()
        self._column, step = column, column.step / column.scale
        self.reference = (4 / 3 / self.size) ** 0.2
        self._pilots = max(_PILOT_STEPS * step, _NARROWEST), 100 * max(step, 1)
        self._roughness = Roughness(_positions(samples, column, values, weights), self.reference)
        if step and (dispersion := self._dispersion()) > _CLUMPED:
            self.size = max(self.size / dispersion, 2.0)
        self.lowest = max(SMOOTH_STEPS * step, _NARROWEST)
        spread = min(column.std / column.scale, _WIDEST_SCALE)
        self.oversmoothed = max(_OVERSMOOTHED * spread * self.size**-0.2, self.lowest)

    def roughness(self, order: int, pilot: float) -> float:
        return self._roughness(order, min(max(pilot, self._pilots[0]), self._pilots[1]))

    def _dispersion(self) -> float:
        """How much more the counts vary from step to step than those of independent samples do.

        Prices, for one, come in clumps, and each clump is worth one observation and not a mode.
        """
        pilot, power = self._pilots[0], 2 * _ISJ_ORDER + 1
        own_pairs = math.prod(range(1, power, 2)) / math.sqrt(math.tau) / pilot**power / self.size
        return self.roughness(_ISJ_ORDER, pilot) / own_pairs

    def best_for(self, roughness: float) -> float:
        """The h of least asymptotic error, if this is the roughness of f″."""
        return (2 * math.sqrt(math.pi) * self.size * roughness) ** -0.2

    def solve(self, implied: Callable[[float], float], start: float, highest: float) -> float:
        """The first h = implied(h) on the way from `start`, or the end of the range."""

        def excess(log_h: float) -> float:
            return math.log(implied(math.exp(log_h))) - log_h

        low, high = math.log(self.lowest), math.log(highest)
        b = min(max(math.log(start), low), high)
        at_b = excess(b)
        direction = math.copysign(1, at_b)
        a, at_a = b, at_b
        while direction * at_b > 0:
            a, at_a = b, at_b
            b = min(max(a + direction * max(abs(at_a), 0.2), low), high)
            if b == a:
                return math.exp(b)
            at_b = excess(b)
        for _ in range(5):  # false position, on a bracket in which `excess` is nearly straight
            if abs(at_b) < 1e-9:
                break
            c = b - at_b * (b - a) / (at_b - at_a)
            at_c = excess(c)
            a, at_a = (b, at_b) if at_c * at_b < 0 else (a, at_a)
            b, at_b = c, at_c
        return math.exp(b)

    def bandwidth(self, h: float) -> Bandwidth:
        h = max(h * self._narrowing, self.lowest)
        return Bandwidth(np.array([h * self._column.scale]) / self._column.unit)


def sheather_jones(samples: Samples) -> Bandwidth:
    """Sheather and Jones's (1991) solve-the-equation rule."""
    equation = _Equation(samples, "sheather_jones")
    return equation.bandwidth(_sheather_jones(equation))


def isj(samples: Samples, widest: float = 1.0) -> Bandwidth:
    """The improved Sheather-Jones rule of Botev, Grotowski and Kroese (2010).

    It stops at `widest` times Terrell's bound.
    """
    equation = _Equation(samples, "isj")
    return equation.bandwidth(_isj(equation, widest))


def _sheather_jones(equation: _Equation) -> float:
    n = equation.size
    second = equation.roughness(2, 1.24 * n ** (-1 / 7))
    third = equation.roughness(3, 1.23 * n ** (-1 / 9))
    factor = 1.357 * (second / third) ** (1 / 7)

    def implied(h: float) -> float:
        return equation.best_for(equation.roughness(2, factor * h ** (5 / 7)) * n / (n - 1))

    # Few or evenly spread values put the root beyond Terrell's bound, and R's bw.SJ follows it.
    return equation.solve(implied, equation.reference, _FARTHEST_ROOT * equation.oversmoothed)


def _isj(equation: _Equation, widest: float) -> float:
    """Each order's roughness sets the pilot for the order below, so no normal shape is assumed."""

    def implied(h: float) -> float:
        roughness = equation.roughness(_ISJ_ORDER, math.sqrt(2) * h)
        for s in range(_ISJ_ORDER - 1, 1, -1):
            constant = (1 + 0.5 ** (s + 0.5)) / 3 * math.prod(range(1, 2 * s, 2))
            time = (constant / (math.sqrt(math.pi / 2) * equation.size * roughness)) ** (
                1 / (s + 1.5)
            )
            roughness = equation.roughness(s, math.sqrt(2 * time))
        return equation.best_for(roughness)

    start = equation.reference / min(16, math.sqrt(equation.size))
    return equation.solve(implied, start, widest * equation.oversmoothed)


def _summarise_draw(
    samples: Samples, most: int, slack: float = 1
) -> tuple[DistinctRows, ColumnSummary, bool]:
    """About `most` observations, their summary, and whether they are all that there are."""
    part = subsample(samples, most, slack)
    drawn = combine_samples(part)
    return drawn, summarise_column(drawn), part.points is samples.points


def _can_bin_directly(samples: Samples, drawn: DistinctRows, column: ColumnSummary) -> bool:
    """Whether the samples can be binned as they are, since rounding explains their ties."""
    suspect = drawn.share_outside_heap() < 1 if column.step else slice(None)
    unexplained = DistinctRows(*(field[suspect] for field in drawn)).tie_chance()
    return unexplained * samples.size() < 0.1 and drawn.size() > 100


def _positions(
    samples: Samples, column: ColumnSummary, values: np.ndarray, weights: np.ndarray | None
) -> Positions:
    unit, scale = column.unit, column.scale
    first, last = (column.distinct.points[[0, -1], 0] * unit).tolist()
    values = values if unit == 1 else values * unit
    positions = Positions(values, weights, column.centre, scale, 1.5 * (last - first) / scale)
    if samples.domain is None:
        return positions
    period = float(samples.domain.period[0]) * unit / scale
    if period < 1e9:
        return positions._replace(period=period)
    low, high = (float(wall[0]) * unit for wall in samples.domain.walls)
    walls = [wall for wall in (low, high) if abs(wall - column.centre) < _FAR_WALL * scale]
    if not walls:
        return positions
    span = 3 * max(abs(first - walls[0]), abs(last - walls[0])) / scale
    period = 2 * (high - low) / scale if len(walls) == 2 else math.inf
    return positions._replace(origin=walls[0], span=span, period=period, mirrored=True)
