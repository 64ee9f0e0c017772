"""Logarithmic axes: which a plot takes, and the variable u whose density it then draws.

Drawing the density of x over a log axis would mislead, since areas would no longer be masses.
"""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import (
    FuncFormatter,
    Locator,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    NullLocator,
)

_TAIL = 0.005  # the share at each end that a view need not show
_SQUEEZED = {"log": 0.125, "asinh": 0.08}  # the densest half's share of a linear axis
_LEAST_GAIN = 1.5
_MOST_BELOW_ZERO = 0.02  # of the mass, which a log axis cannot show


class Scale(NamedTuple):
    """u = x if "linear", log(x) to the base `parameter` if "log", or asinh(x / `parameter`)."""

    name: str = "linear"
    parameter: float = 10.0

    def apply(self, x: np.ndarray) -> np.ndarray:
        """A logarithm takes all that is not positive to −inf."""
        with np.errstate(divide="ignore", over="ignore"):
            if self.name == "log":
                return np.log(np.maximum(x, 0.0)) / math.log(self.parameter)
            return np.arcsinh(x / self.parameter) if self.name == "asinh" else x

    def inverse(self, u: np.ndarray) -> np.ndarray:
        if self.name == "log":
            return self.parameter**u
        return self.parameter * np.sinh(u) if self.name == "asinh" else u

    def log_stretch(self, x: np.ndarray) -> np.ndarray:
        """log dx/du, which turns a log-density of x into one of u."""
        if self.name == "log":
            return (self.apply(x) * math.log(self.parameter)) + math.log(math.log(self.parameter))
        return np.log(np.hypot(x, self.parameter)) if self.name == "asinh" else np.zeros(len(x))

    def describe(self, variable: str) -> str:
        if self.name == "asinh":
            return f"asinh({variable} / {self.parameter:g})"
        return (
            f"ln({variable})" if self.parameter == math.e else f"log{self.parameter:g}({variable})"
        )

    def put_on(self, ax: Any, which: str) -> None:
        """Give the "x" or the "y" axis this scale, unless it has it already."""
        axis, set_scale = getattr(ax, f"{which}axis"), getattr(ax, f"set_{which}scale")
        if self == scale_of(axis):
            return
        options = {"log": {"base": self.parameter}, "asinh": {"linear_width": self.parameter}}
        set_scale(self.name, **options.get(self.name, {}))
        if self.name == "asinh" or self == Scale("log"):
            axis.set_major_locator(_RoundTicks(self))
            axis.set_major_formatter(FuncFormatter(_short_number))
            axis.set_minor_formatter(NullFormatter())
        if self.name == "asinh":
            axis.set_minor_locator(NullLocator())


LINEAR = Scale()


def scale_of(axis: Any) -> Scale:
    """That of a Matplotlib axis. Any other than these two counts as linear."""
    name, transform = axis.get_scale(), axis.get_transform()
    if name == "log":
        return Scale(name, float(transform.base))
    return Scale(name, float(transform.linear_width)) if name == "asinh" else LINEAR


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
            scales[number] = scale_of(axis)
    return scales


def _read_scale(value: Any) -> Scale | None:
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return Scale("log") if value else LINEAR
    if not (isinstance(value, numbers.Real) and 1 < float(value) < math.inf):
        raise ValueError(f"log_scale takes True, False, None or a base above 1, not {value!r}.")
    return Scale("log", float(value))


def best_scale(values: np.ndarray, *, logged: bool) -> Scale:
    """Linear, unless that squeezes the densest half of (n,) draws and another scale does not.

    For a variable that was `logged` to estimate its density, any gain in room is enough.
    """
    values = np.sort(values)
    if np.mean(values <= 0) <= _MOST_BELOW_ZERO:
        scale = Scale("log")
    else:  # like a logarithm in both tails, and straight across the bulk
        typical = float(np.median(np.abs(values)))
        scale = Scale("asinh", 10.0 ** math.floor(math.log10(typical or 1.0)))
    linear, scaled = _room(values), scale.apply(values)
    room = _room(scaled[np.isfinite(scaled)])
    squeezed = linear < _SQUEEZED[scale.name] and room > _LEAST_GAIN * linear
    return scale if squeezed or (logged and room > linear) else LINEAR


def shortest_half(values: np.ndarray) -> float:
    """The length of the shortest interval that holds half of some sorted values."""
    half = len(values) // 2
    return float((values[half:] - values[: len(values) - half]).min())


def _room(values: np.ndarray) -> float:
    """The share of an axis that the densest half of some sorted values would fill."""
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL])
    return shortest_half(values) / (high - low) if high > low else 1.0


def _short_number(value: float, position: Any) -> str:
    if value and not 1e-3 <= abs(value) < 1e5:
        text = np.format_float_scientific(value, 6, trim="-", exp_digits=1).replace("+", "")
    else:
        text = f"{value:g}"
    return text.replace("-", "\N{MINUS SIGN}")


class _RoundTicks(Locator):
    """As many round numbers as have room. Matplotlib's own ticks collide in a narrow range."""

    def __init__(self, scale: Scale) -> None:
        self._scale = scale

    def __call__(self) -> Any:
        axis: Any = self.axis
        view, scale = np.sort(axis.get_view_interval()), self._scale
        least = view[0] if scale.name == "log" else scale.parameter
        first, last = np.floor(np.log10([least, max(np.abs(view).max(), least)])).astype(int)
        crowding = 1 if max(-first, last) < 10 else 1.5  # long exponents
        room = min(max(axis.get_tick_space() / crowding, 3), 9)
        choices = [((1, 2, 5), 1), ((1, 3), 1), *(((1,), step) for step in range(1, 700))]
        for digits, step in choices:
            powers = range(first + (scale.name == "asinh") * (step - 1), last + 1, step)
            ticks = np.array([float(f"{digit}e{power}") for power in powers for digit in digits])
            if scale.name == "asinh":
                ticks = np.concatenate([-ticks[::-1], [0.0], ticks])
            if len(ticks := ticks[(ticks >= view[0]) & (ticks <= view[1])]) <= room:
                break
        return ticks if len(ticks) > 2 or step > 1 else MaxNLocator(4).tick_values(*view)

    def nonsingular(self, vmin: float, vmax: float) -> tuple[float, float]:
        usual = LogLocator() if self._scale.name == "log" else Locator()
        usual.set_axis(self.axis)
        return usual.nonsingular(vmin, vmax)
