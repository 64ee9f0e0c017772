"""Where a density lives: each axis is free, bounded on one or both sides, or a cycle."""

import functools
from typing import NamedTuple

import numpy as np

from fastkde._geometry.domain_loops import centre_cycles, mark_inside, within_cycles, wrap_rows
from fastkde._geometry.image_loops import MOST_IMAGES
from fastkde._inputs.columns import Columns
from fastkde._runtime.arrays import for_loops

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
    def free(d: int) -> Domain:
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

    def without(self, axes: np.ndarray) -> Domain:
        """The domain with the axes of a mask set free."""
        return Domain(*np.where(axes, self.free(len(axes)), self))

    def on_axes(self, axes: np.ndarray) -> Domain:
        """The domain of the axes with these numbers."""
        return Domain(self.low[axes], self.high[axes], self.period[axes])

    def outside(self, points: np.ndarray) -> np.ndarray | None:
        """A mask of the rows beyond the bounds, or None if there are none."""
        inside = np.empty(len(points), np.bool_)
        return ~inside if mark_inside(points, *self, inside) else None

    def check(self, points: np.ndarray, columns: Columns, present: np.ndarray | None) -> None:
        """Refuse samples out of bounds. `present` marks which of the user's rows these are."""
        if (outside := self.outside(points)) is None:
            return
        row, (low, high) = int(outside.argmax()), self.walls
        axis = int(np.argmax((points[row] < low) | (points[row] > high)))
        number = row if present is None else np.flatnonzero(present)[row]
        raise ValueError(
            f"X is {points[row, axis]} at row {number}, {columns.label(axis)}, outside the bounds "
            f"({low[axis]}, {high[axis]}); drop that row or widen the bounds."
        )

    def wrap(self, points: np.ndarray) -> np.ndarray:
        """The points, moved by whole periods into the cycles."""
        if within_cycles(wrapped := for_loops(points), self.low, self.period):
            return points
        wrap_rows(wrapped := wrapped.copy(), self.low, self.period)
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

    def mirrors(self, points: np.ndarray) -> np.ndarray:
        """A mask of the coordinates that `fold` reflects an odd number of times."""
        low, high = self.walls
        beyond = np.maximum(low - points, points - high)
        with np.errstate(over="ignore", invalid="ignore"):
            return (beyond > 0) & (np.fmod(beyond, 2 * (high - low)) <= high - low)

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

    def centred(self, points: np.ndarray, weights: np.ndarray | None) -> Domain:
        """The domain with each cycle moved to have the points' circular mean in its middle."""
        moved = Domain(self.low.copy(), self.high.copy(), self.period)
        step = 1 + len(points) // _ROWS_FOR_CENTRE
        centre_cycles(points, np.empty(0) if weights is None else weights, step, *moved)
        return moved
