"""Where a density lives: each axis is free, bounded on one or both sides, or a cycle."""

import functools
import math
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from fastkde._core.images import MOST_IMAGES
from fastkde._engine.inputs import Columns, check_labels, real_array

TOO_MANY_IMAGES = (
    f"The bounds and periods give a point more than {MOST_IMAGES:,} images within the kernel's "
    "reach. Use a smaller bandwidth, bound fewer columns, or use the Gaussian kernel with one "
    "bandwidth for each column."
)
_ROWS_FOR_CENTRE = 1 << 12


class Domain(NamedTuple):
    """Arrays of shape (d,). On a periodic axis, `low` and `high` are the ends of one cycle."""

    low: np.ndarray  # -inf where there is no bound
    high: np.ndarray  # +inf where there is no bound
    period: np.ndarray  # +inf where the axis is not periodic

    @staticmethod
    @functools.lru_cache(maxsize=8)
    def free(d: int) -> "Domain":
        return Domain(*np.array([[-np.inf] * d, [np.inf] * d, [np.inf] * d]))

    @property
    def periodic(self) -> np.ndarray:
        return self.period < np.inf

    @property
    def confined(self) -> np.ndarray:
        """Which axes have a bound or a period."""
        return (self.low > -np.inf) | (self.high < np.inf)

    @property
    def lengths(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.where(self.periodic, self.period, self.high - self.low)

    @property
    def walls(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds that reflect: `low` and `high`, but infinite on periodic axes."""
        periodic = self.periodic
        return np.where(periodic, -np.inf, self.low), np.where(periodic, np.inf, self.high)

    def without(self, axes: np.ndarray) -> "Domain":
        """The domain with the axes of a mask set free."""
        return Domain(*np.where(axes, self.free(len(axes)), self))

    def contains(self, points: np.ndarray) -> np.ndarray:
        """For each row, whether it is within the bounds or on them."""
        inside = np.ones(len(points), np.bool_)
        for values, low, high in zip(points.T, *self.walls, strict=True):
            if low > -np.inf:
                inside &= values >= low
            if high < np.inf:
                inside &= values <= high
        return inside

    def check(self, points: np.ndarray, columns: Columns, present: np.ndarray | None) -> None:
        """Refuse samples out of bounds. `present` marks which of the user's rows these are."""
        inside = self.contains(points)
        if inside.all():
            return
        row, (low, high) = int(np.argmin(inside)), self.walls
        axis = int(np.argmax((points[row] < low) | (points[row] > high)))
        number = row if present is None else np.flatnonzero(present)[row]
        raise ValueError(
            f"X is {points[row, axis]} at row {number}, {columns.label(axis)}, outside the bounds "
            f"({low[axis]}, {high[axis]}); drop that row or widen the bounds."
        )

    def wrap(self, points: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """The points, moved by whole periods into the cycle that begins at `start`, or at `low`."""
        start = self.low if start is None else start
        wrapped = points
        for axis in np.flatnonzero(self.periodic):
            values, period = points[:, axis], self.period[axis]
            low, high = start[axis], start[axis] + period
            rows = np.flatnonzero((values < low) | (values >= high))
            if len(rows):
                rest = np.fmod(values[rows], period)  # exact, however many turns away
                rest -= np.floor((rest - low) / period) * period
                wrapped = points.copy() if wrapped is points else wrapped
                wrapped[rows, axis] = rest.clip(low, np.nextafter(high, low))
        return wrapped

    def fold(self, points: np.ndarray) -> np.ndarray:
        """Any points, reflected and wrapped into the domain. It may overwrite them."""
        for values, low, high in zip(points.T, *self.walls, strict=True):
            rows = np.flatnonzero((values < low) | (values > high))
            under = values[rows] < low
            with np.errstate(over="ignore"):
                beyond = np.where(under, low - values[rows], values[rows] - high)
                if (lap := 2 * (high - low)) < np.inf:
                    beyond = np.fmod(beyond, lap)
                    beyond = np.minimum(beyond, lap - beyond)
            values[rows] = np.where(under, low + beyond, high - beyond).clip(low, high)
        return self.wrap(points)

    def cells(self, axis: int, distance: float) -> np.ndarray:
        """The copies of the domain within a distance of it, nearest first. It is number 0."""
        length = float(self.lengths[axis])
        if length == np.inf:
            return np.array([0, -1, 1])[np.isfinite([0.0, self.low[axis], self.high[axis]])]
        # One more, since an interval on a cycle may run on into the next.
        count = float(distance) / length + 1 + bool(self.periodic[axis])
        if not count < MOST_IMAGES / 2:
            raise ValueError(TOO_MANY_IMAGES)
        numbers = np.arange(1, 2 * int(count) + 2)
        return numbers // 2 * (numbers % 2 * 2 - 1)

    def images(self, axis: int, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """(len(cells), len(values)): coordinates in the domain, as they appear in those copies."""
        cells, length = cells[:, None], self.lengths[axis]
        with np.errstate(over="ignore", invalid="ignore"):
            if self.periodic[axis]:
                return values + cells * length
            walls = np.where(cells > 0, self.high[axis], self.low[axis])
            laps = np.where(np.abs(cells) > 1, (cells - np.fmod(cells, 2)) * length, 0.0)
            return np.where(cells % 2, walls + (walls - values), values) + laps

    def unroll(self, points: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """The points with each cycle cut opposite their circular mean, so moments make sense."""
        return self.centred(points, weights).wrap(points)

    def centred(self, points: np.ndarray, weights: np.ndarray | None) -> "Domain":
        """The domain with each cycle moved to have the points' circular mean in its middle."""
        if not self.periodic.any():
            return self
        step = 1 + len(points) // _ROWS_FOR_CENTRE
        shares = 1.0 if weights is None else weights[::step] / weights.max()
        low, high = self.low.copy(), self.high.copy()
        for axis in np.flatnonzero(self.periodic):
            period = self.period[axis]
            turns = np.fmod(points[::step, axis], period) / period
            mean = np.angle((shares * np.exp(2j * np.pi * turns)).sum()) / (2 * np.pi)
            low[axis], high[axis] = (mean - 0.5) * period, (mean + 0.5) * period
        return Domain(low, high, self.period)


def read_domain(bounds: Any, period: Any, columns: Columns) -> Domain | None:
    """The domain that a user's arguments stand for, or None for all of space."""
    if bounds is None and period is None:
        return None
    d = columns.width
    check_labels(bounds, columns, "bounds")
    check_labels(period, columns, "period")
    low, high = read_ranges(bounds, d, "bounds")
    periods = _read_periods(period, d)
    for axis in range(d):
        if not low[axis] < high[axis]:
            raise ValueError(
                f"bounds must have low < high, not ({low[axis]}, {high[axis]}) "
                f"for {columns.label(axis)}."
            )
        if periods[axis] < np.inf:
            low[axis], high[axis] = _cycle(low[axis], high[axis], periods[axis], columns, axis)
    if np.isinf(low).all() and np.isinf(high).all():
        return None
    return Domain(low, high, periods)


def read_pairs(ranges: Any, d: int, argument: str) -> list[list[Any]]:
    """One unchecked `[low, high]` for each axis. None stands for a pair of them, or for all."""
    pairs: list[Any] = [None] * d if ranges is None else _as_list(ranges)
    if d == 1 and len(pairs) == 2:
        pairs = [pairs]
    pairs = [[None, None] if pair is None else _as_list(pair) for pair in pairs]
    if len(pairs) != d or any(len(pair) != 2 for pair in pairs):
        raise ValueError(
            f"{argument} must hold one (low, high) for each of the {d} column(s), not {ranges!r}."
        )
    return pairs


def read_ranges(ranges: Any, d: int, argument: str) -> tuple[np.ndarray, np.ndarray]:
    """The ends of one `(low, high)` or None for each axis. An end that is None is infinite."""
    lows, highs = zip(*read_pairs(ranges, d, argument), strict=True)
    return read_ends(lows, -np.inf, argument), read_ends(highs, np.inf, argument)


def read_ends(values: Any, missing: float, argument: str) -> np.ndarray:
    """One number for each of `values`. Infinity is allowed, and None stands for `missing`."""
    filled = [missing if value is None else value for value in values]
    ends = np.array(real_array(filled, argument), dtype=np.float64)
    if ends.ndim != 1 or np.isnan(ends).any():
        raise ValueError(f"{argument} must hold numbers or None, not {list(values)!r}.")
    return ends


def _read_periods(period: Any, d: int) -> np.ndarray:
    periods = read_ends([None] * d if period is None else _as_list(period), np.inf, "period")
    if len(periods) != d:
        raise ValueError(
            f"period must hold a length or None for each of the {d} column(s), not {period!r}."
        )
    if not (periods > 0).all():
        raise ValueError(f"period must be positive, not {period!r}.")
    return periods


def _cycle(
    low: float, high: float, period: float, columns: Columns, axis: int
) -> tuple[float, float]:
    """The ends of the cycle, which starts at 0 unless bounds place it."""
    if low == -np.inf:
        low = 0.0 if high == np.inf else high - period
    elif high < np.inf and not math.isclose(high - low, period, rel_tol=1e-6):
        raise ValueError(
            f"{columns.label(axis)} has the period {period} and the bounds ({low}, {high}). "
            "On a periodic axis, bounds say where the cycle starts and must be one period apart."
        )
    return low, low + period


def _as_list(value: Any) -> list[Any]:
    in_order = np.iterable(value) and not isinstance(value, str | Mapping | Set)
    return list(value) if in_order else [value]
