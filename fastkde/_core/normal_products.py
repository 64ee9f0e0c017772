"""`sum_products` for the Gaussian on vectors: faster, but with an absolute error of 4e-15."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from fastkde._core.elementary import exp2
from fastkde._core.jit import inline
from fastkde._core.kernels import LOG2_E
from fastkde._core.masses import SAMPLES_PER_TASK
from fastkde._core.parallel import parallel
from fastkde._core.simd import Vector, bits, fma, load, minimum, splat, sum_lanes, where

_LANES = 32
_LAST = 9.0  # the tail beyond holds 1e-19
_BEND = 4.0


def _fit_tail_ratio() -> np.ndarray:
    """Φ(−z) exp(z²/2) as a polynomial in s = (stretch · z − bend) / (z + bend), on [−1, 1]."""

    def ratios(nodes: Any) -> Any:
        zs = (_BEND * (1 + nodes) / (_STRETCH - nodes)).tolist()
        return np.array([math.erfc(z * math.sqrt(0.5)) * math.exp(z * z / 2) / 2 for z in zs])

    return chebyshev.cheb2poly(chebyshev.chebinterpolate(ratios, 16))[::-1].copy()


_STRETCH = 1 + 2 * _BEND / _LAST
_TAIL_RATIO = _fit_tail_ratio()


@inline
def _below(z: Vector) -> Vector:
    distance = minimum(abs(z), _LAST)
    s, ratio = fma(distance, _STRETCH, -_BEND) / (distance + _BEND), splat(0.0, _LANES)
    for k in range(len(_TAIL_RATIO)):
        ratio = fma(ratio, s, _TAIL_RATIO[k])
    tail = ratio * exp2(distance * distance * (-0.5 * LOG2_E))
    return where(z < 0.0, tail, 1.0 - tail)


@parallel
def sum_normal_products(
    task: int,
    points: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    intervals: np.ndarray,
    sums: np.ndarray,
) -> None:
    block, total = np.zeros(_LANES), splat(0.0, _LANES)
    stop = min((task + 1) * SAMPLES_PER_TASK, len(points))
    for first in range(task * SAMPLES_PER_TASK, stop, _LANES):
        filled = min(_LANES, stop - first)
        for lane in range(_LANES):
            block[lane] = 0.0 if lane >= filled else weights[first + lane] if len(weights) else 1.0
        product = load(block, 0, _LANES)
        for j in range(len(columns)):
            for lane in range(filled):
                block[lane] = points[first + lane, columns[j]]
            x, scale, mass = load(block, 0, _LANES), scales[columns[j]], splat(0.0, _LANES)
            for k in range(starts[j], starts[j + 1]):
                a, b = (intervals[k, 0] - x) / scale, (intervals[k, 1] - x) / scale
                if bits((a < _LAST) & (b > -_LAST)):
                    mass += _below(b) - _below(a)
            product *= mass
        total += product
    sums[task] = sum_lanes(total)
