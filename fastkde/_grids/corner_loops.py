"""Upright windows on a grid. Each covers a block of points, so marking its corners is enough.

Running sums along every axis then turn the marks, whose signs alternate, into the totals.
"""

import numpy as np

from fastkde._runtime.bins import at
from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel


@inline
def _first_reaching(axis: np.ndarray, per_unit: float, x: float, gap: float) -> int:
    """The first point q with q − x ≥ gap, as rounded. `axis` is fenced by infinities.

    Even spacing gives a guess, and bisection mends a wrong one.
    """
    position = (x + gap - axis[1]) * per_unit + 2
    guess = int(min(position, len(axis) - 1.0)) if position > 1 else 1
    if (axis[at(guess)] - x >= gap) & (axis[at(guess - 1)] - x < gap):
        return guess - 1
    low, high = 0, len(axis) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (low, middle) if axis[at(middle)] - x >= gap else (middle, high)
    return low


@parallel
def add_corners(
    task: int,
    bounds: np.ndarray,
    differences: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    axes: tuple[np.ndarray, ...],
    per_units: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Mark a task's samples on 2 or 3 axes, each with one place more than it has points.

    A window holds the points q with `gaps[j, 0] ≤ q − x < gaps[j, 1]` on every axis j.
    """
    own, d = differences[task], len(axes)
    for row in range(bounds[task], bounds[task + 1]):
        # The ends of the block on the last three axes, as flat offsets.
        a0 = a1 = b0 = b1 = c0 = c1 = 0
        for j in range(d):
            axis, x = axes[j], points[at(row), j]
            pitch = len(axis) - 1
            a0, a1, b0, b1 = b0 * pitch, b1 * pitch, c0 * pitch, c1 * pitch
            c0 = _first_reaching(axis, per_units[j], x, gaps[j, 0])
            c1 = _first_reaching(axis, per_units[j], x, gaps[j, 1])
        if (b0 == b1) | (c0 == c1) | ((a0 == a1) & (d == 3)):
            continue
        weight = weights[at(row)] if len(weights) else 1.0
        for _ in range(d - 1):
            own[at(a0 + b0 + c0)] += weight
            own[at(a0 + b0 + c1)] -= weight
            own[at(a0 + b1 + c0)] -= weight
            own[at(a0 + b1 + c1)] += weight
            a0, weight = a1, -weight
