"""The Gaussian kernel, k(r) = exp(−r²/2)."""

import math
from typing import Any

import numpy as np

from fastkde._kernels.base import SERIES_SPAN, Formulas, RadialKernel, Shape
from fastkde._kernels.normal import normal_below, normal_between, normal_density
from fastkde._runtime.elementary import LOG2_E, exp2
from fastkde._runtime.jit import inline
from fastkde._runtime.simd import Vector, fma


@inline
def _log2_value(shape: Shape, squared: Vector, radius: float, offset: Vector) -> Vector:
    return fma(squared, -0.5 * LOG2_E / (radius * radius), offset)


@inline
def _cubic_sum(
    shape: Shape, u: Vector, side: Vector, m0: Vector, m1: Vector, m2: Vector, m3: Vector
) -> tuple[Vector, Vector]:
    square = u * u
    k, odd = exp2(square * (-0.5 * LOG2_E)), fma(3.0 - square, m3, -m1)
    return k * fma(u, odd, fma(square - 1.0, m2, m0)), k * m0 * fma(square, square, 3.0)


@inline
def _mass_below(shape: Shape, z: float) -> float:
    return normal_below(z)


@inline
def _mass_between(shape: Shape, a: float, b: float, width: float) -> float:
    return normal_between(a, b, width)


@inline
def _has_series(shape: Shape, low: float, high: float) -> bool:
    return (high - low) * (3 + max(-low, 0.0)) <= SERIES_SPAN


@inline
def _differentiate(shape: Shape, z: float, count: int, out: np.ndarray) -> None:
    out[0], before, current = normal_below(z), 0.0, normal_density(z)
    for k in range(1, count):  # the recurrence of the Hermite polynomials
        out[k] = current
        before, current = current, -z * current - (k - 1) * before


class Gaussian(RadialKernel):
    name = "gaussian"
    shape = Shape(code=0, compact=False, kinked=False)
    formulas = Formulas(
        _log2_value, None, _cubic_sum, _mass_below, _mass_between, _has_series, _differentiate
    )

    def value(self, r: Any) -> Any:
        return np.exp(-self.depth(r))

    def depth(self, r: Any) -> Any:
        return 0.5 * r * r

    def reach(self, depth: Any, slope: float = 0.0) -> Any:
        return (2 * depth + slope**2) ** 0.5 + slope

    def log_moment(self, a: int) -> float:
        return (a / 2 - 1) * math.log(2) + math.lgamma(a / 2)

    def cubic_remainder(self, length: float, reach: float) -> float:
        # |k⁗| ≤ (3 + u⁴) k, whose logarithm has a slope under |u| + 1.8.
        return math.exp((reach + length + 1.8) * length / 2)

    def spread(self, d: int) -> float:
        return 1.0

    def draw_radii(self, n: int, d: int, generator: np.random.Generator) -> np.ndarray:
        return np.sqrt(generator.chisquare(d, n))

    def draw(self, n: int, d: int, generator: np.random.Generator) -> np.ndarray:
        return generator.standard_normal((n, d))
