"""The points of a grid, from a user's size and limits."""

import math
from typing import Any

import numpy as np

from fastkde._geometry.domain_arguments import read_pairs
from fastkde._grids.task import Axes
from fastkde._inputs.conversion import real_array
from fastkde._inputs.parameters import read_count

MAX_GRID_POINTS = 1 << 28  # 2 GB
MAX_GRID_AXES = 32
_DEFAULT_SIZES = {1: 1024, 2: 256}
_DEFAULT_POINTS = 64**3


def read_axes_within(extent: np.ndarray, size: Any, limits: Any) -> Axes:
    """Evenly spaced axes, both limits included. `extent` is (d, 2), and has the default limits."""
    return spaced(read_sizes(size, len(extent)), read_limits(limits, len(extent)), extent.tolist())


def spaced(sizes: list[int], given: list[Any], defaults: list[Any]) -> Axes:
    """Axes between the limits that were given, or the defaults where an end is None."""
    axes = []
    for axis, (pair, default, count) in enumerate(zip(given, defaults, sizes, strict=True)):
        low = default[0] if pair[0] is None else pair[0]
        high = default[1] if pair[1] is None else pair[1]
        if pair != (None, None) and (low > high or (low == high and count > 1)):
            raise ValueError(f"limits must have low < high, but axis {axis} has ({low}, {high}).")
        axes.append(evenly(low, high, count))
    return tuple(axes)


def evenly(low: float, high: float, count: int) -> np.ndarray:
    """`np.linspace(low, high, count)`, but faster, and with no overflow on the widest spans."""
    if count == 1 or not 1e-290 < high - low < 1e308:
        scale = 4.0 if high - low >= 1e308 else 1.0
        return np.linspace(low / scale, high / scale, count) * scale
    axis = np.arange(float(count))
    axis *= (high - low) / (count - 1)
    axis += low
    axis[-1] = high
    return axis


def usual_size(d: int) -> int:
    """The points on each of d axes, unless the user or the kernel asks for another number."""
    return _DEFAULT_SIZES.get(d, max(2, int(_DEFAULT_POINTS ** (1 / d) + 1e-9)))


def read_sizes(size: Any, d: int) -> list[int]:
    if d > MAX_GRID_AXES:
        raise ValueError(f"A grid has at most {MAX_GRID_AXES} axes, and X has {d} columns.")
    if size is None:
        size = usual_size(d)
    one_for_all = isinstance(size, int) or not np.iterable(size)
    sizes = [read_count(count, "size") for count in ([size] * d if one_for_all else size)]
    if len(sizes) != d:
        raise ValueError(f"size must be an integer, or one for each of the {d} columns.")
    if (count := math.prod(sizes)) > MAX_GRID_POINTS:
        raise ValueError(
            f"size asks for a grid of {count:,} points, which is too large for memory: the limit "
            f"is {MAX_GRID_POINTS:,} points, or 2 GB. Pass a smaller size."
        )
    return sizes


def read_limits(limits: Any, d: int) -> list[tuple[Any, Any]]:
    """A (low, high) of floats for each axis, with None for an end that is left open."""
    if limits is None:
        return [(None, None)] * d
    return [(_read_end(low), _read_end(high)) for low, high in read_pairs(limits, d, "limits")]


def _read_end(end: Any) -> float | None:
    if end is None:
        return None
    value = real_array(end, "limits")
    if value.ndim or not math.isfinite(value):
        raise ValueError(f"limits must hold finite numbers or None, not {end!r}.")
    return float(value)
