"""From grids that are accurate down to a floor, to grids that are accurate beside their peak.

An error of t (p + floor) is within tol times the peak P, if t = 0.6 tol and floor ≤ 2/3 P.
"""

import math
import sys
from collections.abc import Callable

import numpy as np

from fastkde._grids.task import Axes

WithFloor = Callable[[Axes, float, float], np.ndarray]  # axes, tol, floor

_SHARE_OF_TOLERANCE, _HIGHEST_FLOOR = 0.6, 2 / 3
_GLANCE_POINTS, _GLANCE_TOLERANCE = 1024, 0.01


def within_peak(compute: WithFloor, axes: Axes, tol: float, guess: float) -> np.ndarray:
    """A grid within `tol` times its peak. It takes one pass, unless the `guess` at that is high."""
    tol, floor = _SHARE_OF_TOLERANCE * tol, guess / 2
    density = compute(axes, tol, floor)
    if floor > _HIGHEST_FLOOR * (peak := _least_peak(density, tol, floor)):
        density = compute(axes, tol, _HIGHEST_FLOOR * peak)
    return density


def glance_at_peak(compute: WithFloor, axes: Axes) -> float:
    """A lower bound on a grid's peak from a few of its points, which crowd towards its edges."""
    count = max(1, int(_GLANCE_POINTS ** (1 / max(len(axes), 1.3))))
    shares = (1 - np.cos(np.linspace(0, math.pi, count))) / 2
    few = tuple(axis[np.unique(np.rint(shares * (len(axis) - 1)).astype(np.intp))] for axis in axes)
    volume = math.prod(axis.item(-1) - axis.item(0) for axis in axes)
    # The first floor is the mean density of a grid that holds all of the mass.
    for floor in (1 / volume if sys.float_info.min < volume < math.inf else 0.0, 0.0):
        if peak := _least_peak(compute(few, _GLANCE_TOLERANCE, floor), _GLANCE_TOLERANCE, floor):
            break
    return peak


def _least_peak(density: np.ndarray, tol: float, floor: float) -> float:
    return max(min(float(density.max()), sys.float_info.max) - tol * floor, 0.0) / (1 + tol)
