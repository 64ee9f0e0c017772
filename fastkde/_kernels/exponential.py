"""The exponential kernel, k(r) = exp(−r)."""

import math
from typing import Any

import numpy as np

from fastkde._kernels.base import SERIES_SPAN, Formulas, RadialKernel, Shape
from fastkde._runtime.elementary import LOG2_E, exp2
from fastkde._runtime.jit import inline
from fastkde._runtime.simd import Vector, fma, sqrt


@inline
def _log2_value(shape: Shape, squared: Vector, radius: float, offset: Vector) -> Vector:
    return fma(sqrt(squared), -LOG2_E / radius, offset)


@inline
def _cubic_sum(
    shape: Shape, u: Vector, side: Vector, m0: Vector, m1: Vector, m2: Vector, m3: Vector
) -> tuple[Vector, Vector]:
    k = exp2(side * u * -LOG2_E)
    return k * (m0 + m2 - side * (m1 + m3)), k * m0


@inline
def _mass_below(shape: Shape, z: float) -> float:
    return 0.5 * math.exp(z) if z < 0 else 1 - 0.5 * math.exp(-z)


@inline
def _mass_between(shape: Shape, a: float, b: float, width: float) -> float:
    if b <= 0:
        return -0.5 * math.exp(b) * math.expm1(-width)
    return -0.5 * (math.expm1(a) + math.expm1(-b if width > 1 else -(width + a)))


@inline
def _has_series(shape: Shape, low: float, high: float) -> bool:
    return high - low <= SERIES_SPAN and not low < 0 < high


@inline
def _differentiate(shape: Shape, z: float, count: int, out: np.ndarray) -> None:
    tail = 0.5 * math.exp(-abs(z))
    out[0] = tail if z < 0 else 1 - tail
    for k in range(1, count):
        out[k] = tail if z < 0 or k % 2 else -tail


class Exponential(RadialKernel):
    name = "exponential"
    shape = Shape(code=1, compact=False, kinked=True)
    formulas = Formulas(
        _log2_value, None, _cubic_sum, _mass_below, _mass_between, _has_series, _differentiate
    )

    def value(self, r: Any) -> Any:
        return np.exp(-r)

    def depth(self, r: Any) -> Any:
        return r

    def reach(self, depth: Any, slope: float = 0.0) -> Any:
        return depth / (1 - slope)

    def log_moment(self, a: int) -> float:
        return math.lgamma(a)

    def cubic_remainder(self, length: float, reach: float) -> float:
        return math.exp(1.5 * length)

    def draw_radii(self, n: int, d: int, generator: np.random.Generator) -> np.ndarray:
        return generator.standard_gamma(d, n)
