"""Logarithmic axes: which a plot takes, and the variable u whose density it then draws.

Drawing the density of x over a log axis would mislead, since areas would no longer be masses.
"""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

_TAIL = 0.005  # the share at each end that a view need not show
_MOST_NEGATIVE = 0.02  # of the values
_PRICE_OF_ZEROS = 10.0  # in nats of gain, for all the values; a log axis cannot show zeros
_CHARACTERS_IN_A_TICK = 4.5  # of the room that Matplotlib allows for one on the x axis


class Scale(NamedTuple):
    """u is the logarithm of x to a `base`, or x itself if that is None."""

    base: float | None

    def apply(self, x: np.ndarray) -> np.ndarray:
        """A logarithm takes all that is not positive to −inf."""
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(x, 0.0)) / math.log(self.base) if self.base else x

    def inverse(self, u: np.ndarray) -> np.ndarray:
        return self.base**u if self.base else u

    def log_stretch(self, x: np.ndarray) -> np.ndarray:
        """log dx/du, which turns a log-density of x into one of u."""
        if not self.base:
            return np.zeros(len(x))
        return self.apply(x) * math.log(self.base) + math.log(math.log(self.base))

    def density_label(self, variable: str) -> str:
        if not self.base:
            return "density"
        return f"density of {'ln' if self.base == math.e else f'log{self.base:g}'}({variable})"

    def put_on(self, ax: Any, which: str) -> None:
        """Give the "x" or the "y" axis this scale, unless it has it already."""
        axis, set_scale = getattr(ax, f"{which}axis"), getattr(ax, f"set_{which}scale")
        if self == _scale_of(axis):
            return
        if not self.base:
            set_scale("linear")
            return
        set_scale("log", base=self.base)
        if self == LOG:
            axis.set_major_locator(_RoundTicks())
            axis.set_major_formatter(FuncFormatter(lambda value, _: _short_number(value)))
            axis.set_minor_formatter(NullFormatter())


LINEAR, LOG = Scale(None), Scale(10.0)


def read_log_scale(log_scale: Any, d: int, ax: Any) -> list[Scale | None]:
    """The scales of the x and the y axis, with None where the plot may choose.

    Axes that are in use, or that the user has scaled, keep their scales. `ax` may be None.
    """
    pair = list(log_scale) if isinstance(log_scale, list | tuple) else [log_scale] * d + [None]
    if isinstance(log_scale, list | tuple) and len(pair) != 2:
        raise ValueError(f"log_scale must be one value, or a pair for x and y, not {log_scale!r}.")
    scales = [_read_scale(value) for value in pair[:2]]
    for number, axis in enumerate(() if ax is None else (ax.xaxis, ax.yaxis)):
        if scales[number] is None and (ax.has_data() or axis.get_scale() != "linear"):
            scales[number] = _scale_of(axis)
    return scales


def log_gain(values: np.ndarray) -> float:
    """How many times more of a log axis than of a linear one the densest half of (n,) values fills.

    It is 0 for signed values: an axis that is logarithmic both ways would split one peak into two.
    Zeros count against it.
    """
    if np.mean(values < 0) > _MOST_NEGATIVE or not (values > 0).any():
        return 0.0
    discount = math.exp(-_PRICE_OF_ZEROS * np.mean(values == 0))
    values = np.sort(values[values > 0])
    linear = _room(values)
    return discount * _room(np.log(values)) / linear if linear else 0.0


def shortest_half(values: np.ndarray) -> float:
    """The length of the shortest interval that holds half of some sorted values."""
    half = len(values) // 2
    return float((values[half:] - values[: len(values) - half]).min())


def _room(values: np.ndarray) -> float:
    """The share of an axis that the densest half of some sorted values would fill."""
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL])
    return shortest_half(values) / (high - low) if high > low else 1.0


def _scale_of(axis: Any) -> Scale:
    return Scale(float(axis.get_transform().base)) if axis.get_scale() == "log" else LINEAR


def _read_scale(value: Any) -> Scale | None:
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return LOG if value else LINEAR
    if not (isinstance(value, numbers.Real) and 1 < float(value) < math.inf):
        raise ValueError(f"log_scale takes True, False, None or a base above 1, not {value!r}.")
    return Scale(float(value))


def _short_number(value: float) -> str:
    if 1e-4 <= value < 1e6:
        return f"{value:,.10g}"
    text = np.format_float_scientific(value, 6, trim="-", exp_digits=1)
    return text.replace("+", "").replace("-", "\N{MINUS SIGN}")


class _RoundTicks(LogLocator):
    """As many round numbers as have room. Matplotlib's own ticks collide in a narrow range."""

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = np.sort(axis.get_view_interval())
        first, last = np.floor(np.log10([low, high])).astype(int)
        room = max(min(axis.get_tick_space(), 14), 1) / max(math.log(high) - math.log(low), 1e-15)
        for digits, step in [((1, 2, 5), 1), ((1, 3), 1), *(((1,), k) for k in range(1, 700))]:
            powers = range(first - first % step, last + 1, step)
            ticks = np.array([float(f"{digit}e{power}") for power in powers for digit in digits])
            if len(ticks := ticks[(ticks >= low) & (ticks <= high)]) < 2:
                break
            width = (1 + max(len(_short_number(tick)) for tick in ticks)) / _CHARACTERS_IN_A_TICK
            if np.diff(np.log(ticks)).min() * room >= (width if axis.axis_name == "x" else 1):
                break
        if len(ticks) < 3 and high < 10 * low:
            return [tick for tick in MaxNLocator(4).tick_values(low, high) if tick > 0]
        return ticks
