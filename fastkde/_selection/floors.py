"""No kernel is so narrow that it shows the rounding of its row.

H takes the typical step, and a row with a longer one, or where the warp is steep, a higher rung.
"""

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.warp import Warp
from fastkde._selection.column import SMOOTH_STEPS
from fastkde._selection.distinct_rows import weighted_quantile
from fastkde._selection.rounding import Rounding
from fastkde._selection.search_sample import widened
from fastkde._selection.warped_rows import WarpedRows

NO_FLOOR, _HIGHEST = -100, 40
_LENIENCE = 0.2501  # rungs; a kernel this much too narrow still hides the steps


def is_rounded(rounding: tuple[Rounding, ...]) -> bool:
    return any(own.step or len(own.coarse) for own in rounding)


def is_uneven(rounding: tuple[Rounding, ...], warp: Warp | None) -> bool:
    """Whether some column's steps differ in length, which the plain selectors do not expect."""
    axes = [] if warp is None else warp.axes
    return any(len(own.coarse) or (own.step and j in axes) for j, own in enumerate(rounding))


def floored_bandwidth(rows: WarpedRows, bandwidth: Bandwidth, share: float) -> Bandwidth:
    """The bandwidth, widened until it hides the steps of this share of the rows in each column."""
    recorded, least = rows.recorded, np.zeros(len(bandwidth.scales))
    for axis, own in enumerate(rows.cleaned.rounding):
        if is_rounded((own,)):
            lengths = _least_lengths(recorded, own, rows.warp, axis)
            least[axis] = weighted_quantile(lengths, rows.shares, share)
    scales = np.maximum(bandwidth.scales, least * 1e-3)  # the ratios below stay in range
    ratios = least / scales
    if bandwidth.factor is None or not len(axes := np.flatnonzero(ratios > 1e-6)):
        return Bandwidth(np.maximum(scales, least), bandwidth.factor)
    unit = Bandwidth(np.ones(len(scales)), bandwidth.factor)
    wider = widened(unit, np.eye(len(scales))[:, axes], ratios[axes] * (1 - 1e-6))
    return Bandwidth(wider.scales * scales, wider.factor)


def floor_rungs(
    points: np.ndarray, rounding: tuple[Rounding, ...], warp: Warp | None, bandwidth: Bandwidth
) -> np.ndarray:
    """(n,): the lowest rung that hides the steps of each of (n, d) samples, before any warp."""
    ratios = np.zeros(len(points))
    with np.errstate(all="ignore"):
        for axis, own in enumerate(rounding):
            if is_rounded((own,)):
                lengths = _least_lengths(points, own, warp, axis)
                np.maximum(ratios, lengths / bandwidth.scales[axis], out=ratios)
        return np.ceil(2 * np.log2(ratios) - _LENIENCE).clip(NO_FLOOR, _HIGHEST).astype(np.int8)


def _least_lengths(points: np.ndarray, own: Rounding, warp: Warp | None, axis: int) -> np.ndarray:
    values = points[:, axis]
    lengths = SMOOTH_STEPS * own.steps_at(values)
    if warp is None or axis not in warp.axes:
        return lengths
    with np.errstate(all="ignore"):
        return lengths * np.exp(warp.columns[axis].log_slope(values))
