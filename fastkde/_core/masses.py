"""The mass that a one-dimensional kernel of radius 1 gives to an interval, and sums over boxes.

Every formula keeps its relative accuracy in the tails and on narrow intervals. For the latter an
interval comes with its width, which its two ends may have lost in rounding.
"""

import math

import numpy as np

from fastkde._core.jit import helper, inline
from fastkde._core.kernels import EPANECHNIKOV, EXPONENTIAL, GAUSSIAN, LINEAR, TOPHAT
from fastkde._core.parallel import parallel

SAMPLES_PER_TASK = 4096
_ROOT_HALF, _NORMAL_PEAK = math.sqrt(0.5), 1 / math.sqrt(2 * math.pi)


@inline
def normal_density(z: float) -> float:
    return _NORMAL_PEAK * math.exp(-0.5 * z * z)


@inline
def normal_below(z: float) -> float:
    return 0.5 * math.erfc(-_ROOT_HALF * z)


@helper
def normal_between(a: float, b: float, width: float) -> float:
    if a > -b:
        a, b = -b, -a
    if width * (1 - a) < 0.1:  # the Taylor series about the middle, in Hermite polynomials
        middle = a + width / 2
        m, w = middle * middle, width * width
        sixth = (((m - 15) * m + 45) * m - 15) / 322560
        series = 1 + w * ((m - 1) / 24 + w * (((m - 6) * m + 3) / 1920 + w * sixth))
        return width * normal_density(middle) * series if middle > -40 else 0.0
    upper = 1.0 if b > 8.3 else normal_below(b)
    return upper if a * a - min(b, 0.0) ** 2 > 76 else upper - normal_below(a)


@inline
def mass_below(shape: int, z: float) -> float:
    if shape == GAUSSIAN:
        return normal_below(z)
    if shape == EXPONENTIAL:
        return 0.5 * math.exp(z) if z < 0 else 1 - 0.5 * math.exp(-z)
    t = min(max(z + 1, 0.0), 2.0)
    if shape == TOPHAT:
        return t / 2
    if shape == EPANECHNIKOV:
        return t * t * (3 - t) / 4
    if shape == LINEAR:
        return t * t / 2 if t < 1 else 1 - (2 - t) ** 2 / 2
    return math.sin(math.pi / 4 * t) ** 2


@helper
def mass_between(shape: int, a: float, b: float, width: float) -> float:
    if shape == GAUSSIAN:
        return normal_between(a, b, width)
    if a > -b:
        a, b = -b, -a
    if shape == EXPONENTIAL:
        if b <= 0:
            return -0.5 * math.exp(b) * math.expm1(-width)
        return -0.5 * (math.expm1(a) + math.expm1(-b if width > 1 else -(width + a)))
    if a <= -1:
        return mass_below(shape, b)
    edge = (a + 1) + width / 2  # from the middle to the end of the support
    if shape == TOPHAT:
        return width / 2
    if shape == EPANECHNIKOV:
        return width * (0.75 * edge * (2 - edge) - width * width / 16)
    if shape == LINEAR:
        return width * edge if b <= 0 else width - (a * a + b * b) / 2
    return math.sin(math.pi / 2 * edge) * math.sin(math.pi / 4 * width)


@parallel
def sum_products(
    task: int,
    shape: int,
    points: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    intervals: np.ndarray,
    reach: float,
    sums: np.ndarray,
) -> None:
    """Σ w Πⱼ (the mass in the intervals `starts[j]:starts[j + 1]` of the column `columns[j]`).

    Intervals are rows of (low, high, width). Those more than `reach` bandwidths away count as 0.
    """
    total = 0.0
    for row in range(task * SAMPLES_PER_TASK, min((task + 1) * SAMPLES_PER_TASK, len(points))):
        product = weights[row] if len(weights) else 1.0
        for j in range(len(columns)):
            x, scale, mass = points[row, columns[j]], scales[columns[j]], 0.0
            for k in range(starts[j], starts[j + 1]):
                a, b = (intervals[k, 0] - x) / scale, (intervals[k, 1] - x) / scale
                if a < reach and b > -reach:
                    mass += mass_between(shape, a, b, intervals[k, 2] / scale)
            product *= mass
            if product == 0:
                break
        total += product
    sums[task] = total
