"""Reading bounds, periods and other ranges, in which None stands for no limit."""

import contextlib
import math
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._inputs.by_label import by_column
from fastkde._inputs.columns import Columns
from fastkde._inputs.conversion import real_array


def read_domain(bounds: Any, period: Any, columns: Columns) -> Domain | None:
    """The domain that a user's arguments stand for, or None for all of space."""
    if bounds is None and period is None:
        return None
    d = columns.width
    bounds = by_column(bounds, columns, "bounds", default=None)
    period = by_column(period, columns, "period", default=None)
    (lows, highs), periods = read_ranges(bounds, d, "bounds"), _read_periods(period, d)
    for axis, (low, high, length) in enumerate(zip(lows, highs, periods, strict=True)):
        if not low < high:
            raise ValueError(
                f"bounds must have low < high, not ({low}, {high}) for {columns.label(axis)}."
            )
        if length < math.inf:
            lows[axis], highs[axis] = _cycle(low, high, length, columns, axis)
    if max(lows) == -math.inf and min(highs) == math.inf:
        return None
    return Domain(np.array(lows), np.array(highs), np.array(periods))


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


def read_ranges(ranges: Any, d: int, argument: str) -> tuple[list[float], list[float]]:
    """The ends of one `(low, high)` or None for each axis. An end that is None is infinite."""
    lows, highs = zip(*read_pairs(ranges, d, argument), strict=True)
    return read_ends(lows, -math.inf, argument), read_ends(highs, math.inf, argument)


def read_ends(values: Any, missing: float, argument: str) -> list[float]:
    """One number for each of `values`. Infinity is allowed, and None stands for `missing`."""
    filled = [missing if value is None else value for value in values]
    if all(type(value) in (int, float) and abs(value) >= 0 for value in filled):  # the usual case
        with contextlib.suppress(OverflowError):
            return list(map(float, filled))
    ends = real_array(filled, argument)
    if ends.ndim != 1 or any(map(math.isnan, numbers := ends.astype(np.float64).tolist())):
        raise ValueError(f"{argument} must hold numbers or None, not {list(values)!r}.")
    return numbers


def _read_periods(period: Any, d: int) -> list[float]:
    if period is None:
        return [math.inf] * d
    periods = read_ends(_as_list(period), math.inf, "period")
    if len(periods) != d:
        raise ValueError(
            f"period must hold a length or None for each of the {d} column(s), not {period!r}."
        )
    if min(periods) <= 0:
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
    in_order = type(value) in (list, tuple) or (
        np.iterable(value) and not isinstance(value, str | Mapping | Set)
    )
    return list(value) if in_order else [value]
