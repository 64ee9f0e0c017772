"""The mass of a box under correlated normals, where at most three of its axes matter to each.

A normal's first axis is integrated numerically, over the mass that the other axes have given that
coordinate. All terms are positive, so the result keeps its relative accuracy in the tails.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastkde._kernels.normal import normal_between, normal_density
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.parallel import parallel

SAMPLES_PER_TASK = 16
TOO_MANY_AXES = -1.0

# Kronrod's 15-point rule on [0, 1], and its difference from the 7-point Gauss rule within it.
_HALF_NODES = (
    0.991455371120812639, 0.949107912342758525, 0.864864423359769073, 0.741531185599394440,
    0.586087235467691130, 0.405845151377397167, 0.207784955007898468, 0.0,
)  # fmt: skip
_HALF_WEIGHTS = (
    0.022935322010529225, 0.063092092629978553, 0.104790010322250184, 0.140653259715525919,
    0.169004726639267903, 0.190350578064785410, 0.204432940075298892, 0.209482141084727828,
)  # fmt: skip
_NODES = 0.5 + 0.5 * np.concatenate([np.negative(_HALF_NODES), _HALF_NODES[-2::-1]])
_WEIGHTS = 0.5 * np.concatenate([_HALF_WEIGHTS, _HALF_WEIGHTS[-2::-1]])
_EXCESS = _WEIGHTS.copy()
_EXCESS[1::2] -= 0.5 * np.polynomial.legendre.leggauss(7)[1]
_LONGEST_STEP = 4.0  # standard deviations
_MOST_HALVINGS = 12


class Accuracy(NamedTuple):
    """What one normal's mass may miss by: an amount, or a share of itself."""

    amount: float
    share: float
    reach: float  # standard deviations, beyond which less than the amount lies


class Side(NamedTuple):
    """An interval of a standard normal."""

    low: float
    high: float
    width: float


class Follower(NamedTuple):
    """An interval of a second normal: `slope` times the first, plus noise of deviation `rest`."""

    side: Side
    slope: float
    rest: float


@inline
def _follower(side: Side, correlation: float) -> Follower:
    return Follower(side, correlation, math.sqrt(max((1 - correlation) * (1 + correlation), 1e-32)))


@inline
def _given(follower: Follower, u: float) -> Side:
    (low, high, width), slope, rest = follower
    return Side((low - slope * u) / rest, (high - slope * u) / rest, width / rest)


@inline
def _safe_step(follower: Follower, u: float, reach: float) -> float:
    """A step that resolves the follower's mass where it changes, or else stops short of there."""
    if abs(follower.slope) <= follower.rest:
        return _LONGEST_STEP
    deviation, step = follower.rest / abs(follower.slope), _LONGEST_STEP
    for end in (follower.side.low, follower.side.high):
        ahead = end / follower.slope - u
        if ahead > -reach * deviation:
            step = min(step, max(ahead - reach * deviation, _LONGEST_STEP * deviation))
    return step


def _integral(inner: Callable[..., float]) -> Any:
    """∫ φ(u) inner(u) du over a side, in steps that halve until the two rules agree."""

    @helper
    def integrate(
        side: Side, second: Follower, third: Follower, partial: float, accuracy: Accuracy
    ) -> float:
        start, stop = max(side.low, -accuracy.reach), min(side.high, accuracy.reach)
        length = side.width if start == side.low and stop == side.high else stop - start
        total, done, shrink = 0.0, 0.0, 1.0
        while done < length:
            u = start + done
            step = min(_safe_step(second, u, accuracy.reach), _safe_step(third, u, accuracy.reach))
            step = min(max(step * shrink, 1e-12), length - done)
            part, error = 0.0, 0.0
            for k in range(len(_NODES)):
                node = u + step * _NODES[k]
                value = normal_density(node) * inner(node, second, third, partial, accuracy)
                part += _WEIGHTS[k] * value
                error += _EXCESS[k] * value
            allowed = max(accuracy.amount, accuracy.share * (total + step * part))
            if step * abs(error) > allowed and shrink > 0.5**_MOST_HALVINGS:
                shrink /= 2
                continue
            total += step * part
            done = length if step == length - done else done + step
            shrink = min(1.5 * shrink, 1.0)
        return total

    return integrate


@inline
def _one_left(u: float, second: Follower, _: Follower, partial: float, accuracy: Accuracy) -> float:
    return normal_between(*_given(second, u))


_two_axes = _integral(_one_left)


@inline
def _two_left(
    u: float, second: Follower, third: Follower, partial: float, accuracy: Accuracy
) -> float:
    last = _follower(_given(third, u), partial)
    return _two_axes(_given(second, u), last, last, partial, accuracy)


_three_axes = _integral(_two_left)


@inline
def _side(box: np.ndarray, points: np.ndarray, scales: np.ndarray, row: int, j: int) -> Side:
    x, scale = points[row, j], scales[j]
    return Side((box[j, 0] - x) / scale, (box[j, 1] - x) / scale, box[j, 2] / scale)


@parallel
def masses_by_quadrature(
    task: int,
    points: np.ndarray,
    scales: np.ndarray,
    correlations: np.ndarray,
    box: np.ndarray,
    accuracy: Accuracy,
    masses: np.ndarray,
) -> None:
    """Each sample's mass in a box of (low, high, width) rows, or else `TOO_MANY_AXES`."""
    cut = np.empty(len(box), np.int64)
    for row in range(task * SAMPLES_PER_TASK, min((task + 1) * SAMPLES_PER_TASK, len(points))):
        count, mass = 0, 1.0
        for j in range(len(box)):
            low, high, _ = _side(box, points, scales, row, j)
            if low > accuracy.reach or high < -accuracy.reach:
                count, mass = 0, 0.0
                break
            if low > -accuracy.reach or high < accuracy.reach:
                cut[count] = j
                count += 1
        if count == 1:
            mass = normal_between(*_side(box, points, scales, row, cut[0]))
        elif count > 3:
            mass = TOO_MANY_AXES
        elif count:
            i, j, k = cut[0], cut[1], cut[count - 1]
            first = _side(box, points, scales, row, i)
            second = _follower(_side(box, points, scales, row, j), correlations[i, j])
            third = _follower(_side(box, points, scales, row, k), correlations[i, k])
            if count == 2:
                mass = _two_axes(first, second, third, 0.0, accuracy)
            else:
                shared = correlations[j, k] - second.slope * third.slope
                partial = min(max(shared / (second.rest * third.rest), -1.0), 1.0)
                mass = _three_axes(first, second, third, partial, accuracy)
        masses[row] = mass
