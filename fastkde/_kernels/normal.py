"""The standard normal's density φ, distribution function Φ and quantiles, for compiled loops.

The `normal_` functions take scalars, and keep their relative accuracy in the tails. The `vector_`
functions take vectors of `LANES` values, and trade a few digits for speed.
"""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np
from numpy.polynomial import chebyshev

from fastkde._runtime.elementary import LOG2_E, exp2, log
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.simd import Vector, fma, maximum, minimum, splat, sqrt, where

_ROOT_HALF, _NORMAL_PEAK = math.sqrt(0.5), 1 / math.sqrt(2 * math.pi)
LANES = 32
REACH, _FAR_REACH = 9.0, 37.0  # the tails beyond hold 1e-19 and 1e-299
_BEND = 4.0
_LEAST_MASS = 1e-300
# The range of log t, where t = √(−2 log p).
_LOW, _HIGH = (math.log(-2 * math.log(p)) / 2 for p in (0.5, _LEAST_MASS))


@inline
def normal_density(z: float) -> float:
    return _NORMAL_PEAK * math.exp(-0.5 * z * z)


@inline
def normal_below(z: float) -> float:
    return 0.5 * math.erfc(-_ROOT_HALF * z)


@helper
def normal_between(a: float, b: float, width: float) -> float:
    """Φ(b) − Φ(a). The `width` b − a is given too, since that subtraction may have cancelled."""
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


def _fit(function: Callable[[float], float], degree: int) -> np.ndarray:
    """A polynomial on [−1, 1], highest power first. Spare nodes average out the rounding.

    It uses no BLAS, whose last bits vary with the processor, and would then miss the cache.
    """
    count = 6 * degree
    cosines = [math.cos(math.pi * step / (2 * count)) for step in range(4 * count)]
    values = {step: function(cosines[step]) for step in range(1, 2 * count, 2)}
    series = [
        math.fsum(value * cosines[k * step % (4 * count)] for step, value in values.items())
        * ((2 if k else 1) / count)
        for k in range(degree + 1)
    ]
    return np.array(chebyshev.cheb2poly(series)[::-1], np.float64)


def _tail_ratio(reach: float) -> np.ndarray:
    """Φ(−z) exp(z²/2) in s = (stretch · z − bend) / (z + bend), where stretch makes `reach` 1."""

    def ratio(s: float) -> float:
        z = _BEND * (1 + s) / (1 + 2 * _BEND / reach - s)
        return math.erfc(z * math.sqrt(0.5)) * math.exp(z * z / 2) / 2

    return _fit(ratio, 16)


def _shortfall(s: float) -> float:
    """t (t + Φ⁻¹(p)), which is smooth in log t."""
    t = math.exp(_LOW + (_HIGH - _LOW) * (s + 1) / 2)
    return t * (t + NormalDist().inv_cdf(math.exp(-t * t / 2)))


_NEAR_RATIO, _FAR_RATIO = _tail_ratio(REACH), _tail_ratio(_FAR_REACH)
_SHORTFALL = _fit(_shortfall, 14)


@inline
def _evaluate(coefficients: np.ndarray, s: Vector) -> Vector:
    value = splat(0.0, LANES)
    for k in range(len(coefficients)):
        value = fma(value, s, coefficients[k])
    return value


@inline
def _tail(distance: Vector, reach: float, ratio: np.ndarray) -> Vector:
    distance = minimum(distance, reach)
    s = fma(distance, 1 + 2 * _BEND / reach, -_BEND) / (distance + _BEND)
    return _evaluate(ratio, s) * exp2(distance * distance * (-0.5 * LOG2_E))


@inline
def vector_below(z: Vector) -> Vector:
    """Φ(z), with an absolute error under 2e-15."""
    tail = _tail(abs(z), REACH, _NEAR_RATIO)
    return where(z < 0.0, tail, 1.0 - tail)


@inline
def vector_far_below(z: Vector) -> Vector:
    """Φ(z), with a relative error under 1e-10, down to 1e-299."""
    tail = where(abs(z) < _FAR_REACH, _tail(abs(z), _FAR_REACH, _FAR_RATIO), 0.0)
    return where(z < 0.0, tail, 1.0 - tail)


@inline
def vector_quantile(p: Vector) -> Vector:
    """Φ⁻¹(p), with an absolute error under 1e-8."""
    square = -2.0 * log(maximum(minimum(p, 1.0 - p), _LEAST_MASS))
    s = (log(square) - (_LOW + _HIGH)) * (1 / (_HIGH - _LOW))
    z = (square - _evaluate(_SHORTFALL, s)) / sqrt(square)
    return where(p < 0.5, -z, z)
