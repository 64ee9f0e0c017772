"""The points of a grid, from a user's size and limits or from the samples."""

import math
import sys
from typing import Any

import numpy as np

from fastkde._core.kernels import EXPONENTIAL, GAUSSIAN
from fastkde._core.ranges import measure_columns
from fastkde._engine.arrays import scattered
from fastkde._engine.conversion import real_array
from fastkde._engine.domains.arguments import read_pairs
from fastkde._engine.grids.task import Axes
from fastkde._engine.kernels import Hypercube, RadialKernel
from fastkde._engine.parameters import read_count
from fastkde._engine.slices import run, task_count
from fastkde._engine.sums.kernel_sum import KernelSum
from fastkde._engine.weights import evenly_by_weight

MAX_GRID_POINTS = 1 << 28  # 2 GB
MAX_GRID_AXES = 32
_DEFAULT_SIZES = {1: 1024, 2: 256}
_DEFAULT_POINTS = 64**3
_VALUES_PER_TASK, _LEAST_ROWS_PER_TASK = 1 << 17, 256
_TAIL_SHARE = 0.01
_QUANTILE_SAMPLE = 1 << 14
_SUPPORT_MARGIN = 1.01  # so that no point of the grid is on the edge, where rounding decides
_HEAVY_TAILED_MARGIN = 10.0  # bandwidths, for a user's kernel that has no variance


def read_axes(model: KernelSum, size: Any, limits: Any) -> Axes:
    """Evenly spaced points on each axis, both limits included."""
    sizes = _read_sizes(size, model.points.shape[1])
    given = _read_limits(limits, len(sizes))
    defaults = _default_limits(model, sizes) if any(None in pair for pair in given) else given
    return _spaced(sizes, given, defaults)


def read_axes_within(extent: np.ndarray, size: Any, limits: Any) -> Axes:
    """The same for any other model, whose `extent` has a default (low, high) for each axis."""
    return _spaced(
        _read_sizes(size, len(extent)), _read_limits(limits, len(extent)), extent.tolist()
    )


def _spaced(sizes: list[int], given: list[Any], defaults: list[Any]) -> Axes:
    axes = []
    for axis, (pair, default, count) in enumerate(zip(given, defaults, sizes, strict=True)):
        low = default[0] if pair[0] is None else pair[0]
        high = default[1] if pair[1] is None else pair[1]
        if pair != (None, None) and (low > high or (low == high and count > 1)):
            raise ValueError(f"limits must have low < high, but axis {axis} has ({low}, {high}).")
        axes.append(evenly(low, high, count))
    return tuple(axes)


def evenly(low: float, high: float, count: int) -> np.ndarray:
    """As `np.linspace`, which takes several times as long, and overflows on the widest spans."""
    if count == 1 or not 1e-290 < high - low < 1e308:
        scale = 4.0 if high - low >= 1e308 else 1.0
        return np.linspace(low / scale, high / scale, count) * scale
    axis = np.arange(float(count))
    axis *= (high - low) / (count - 1)
    axis += low
    axis[-1] = high
    return axis


def column_ranges(points: np.ndarray) -> np.ndarray:
    """(2, d): the least and the greatest value in each column."""
    n, d = points.shape
    per_task = max(_VALUES_PER_TASK // d, _LEAST_ROWS_PER_TASK)
    ranges = np.empty((task_count(n, per_task), 2, d))
    run(measure_columns, len(ranges), points, per_task, ranges)
    if len(ranges) == 1:
        return ranges[0]
    return np.array([ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)])


def _read_sizes(size: Any, d: int) -> list[int]:
    if d > MAX_GRID_AXES:
        raise ValueError(f"A grid has at most {MAX_GRID_AXES} axes, and X has {d} columns.")
    if size is None:
        size = _DEFAULT_SIZES.get(d, max(2, int(_DEFAULT_POINTS ** (1 / d) + 1e-9)))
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


def _read_limits(limits: Any, d: int) -> list[tuple[Any, Any]]:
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


def _default_limits(model: KernelSum, sizes: list[int]) -> list[tuple[float, float]]:
    """The samples and a margin; less the far outliers, where they would hide the rest."""
    limits, central = [], None
    ranges = column_ranges(model.points).T.tolist()
    for axis, ((low, high), margin) in enumerate(zip(ranges, _margins(model), strict=True)):
        if high - low > margin * sizes[axis]:
            central = central or _central_ranges(model)
            inner_low, inner_high = central[axis]
            slack = inner_high / 2 - inner_low / 2
            low, high = max(low, inner_low - slack), min(high, inner_high + slack)
        largest = sys.float_info.max
        limits.append((max(low - margin, -largest), min(high + margin, largest)))
    return limits


def _margins(model: KernelSum) -> list[float]:
    """How far from a sample, on each axis, its kernel has all or nearly all of its mass."""
    kernel, bandwidth, d = model.kernel, model.bandwidth, model.points.shape[1]
    if isinstance(kernel, Hypercube):
        return [_SUPPORT_MARGIN / 2 * side for side in bandwidth.cube_extents().tolist()]
    if isinstance(kernel, RadialKernel):
        reach = 4.0 if kernel.shape == GAUSSIAN else _SUPPORT_MARGIN
        if kernel.shape == EXPONENTIAL:
            reach = 6 * kernel.spread(d)
    else:
        try:
            reach = 4 * kernel.spread(d)
        except ValueError:
            reach = _HEAVY_TAILED_MARGIN
    return [reach * scale for scale in bandwidth.scales.tolist()]


def _central_ranges(model: KernelSum) -> list[list[float]]:
    """On each axis, the values with about `_TAIL_SHARE` of the weight beyond them."""
    if model.weights is None:
        sample = scattered(model.points, _QUANTILE_SAMPLE)
    else:
        rows = evenly_by_weight(model.weights, _QUANTILE_SAMPLE)
        sample = model.points.take(rows, axis=0)
    skipped = math.ceil(_TAIL_SHARE * len(sample)) if len(sample) >= 1 / _TAIL_SHARE else 0
    return np.sort(sample, axis=0)[[skipped, -1 - skipped]].T.tolist()
