"""Compact kernels. Each is a polynomial in v = 1 − r², or in v = 1 − r, inside r < 1.

Measuring from the edge keeps the relative accuracy of small values and of small masses. On a line
every formula follows from one table: the derivatives of G, as polynomials in t = 1 − |z|.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from fastkde._kernels.base import TERMS, Formulas, RadialKernel, Shape
from fastkde._runtime.jit import inline
from fastkde._runtime.simd import Vector, fma, lane_numbers, load, maximum, sqrt, store, where

# A series across the centre has terms that cancel, too much so if the polynomial has more rows.
_MOST_ROWS_ACROSS_CENTRE = 4

RadiusSampler = Callable[[int, int, np.random.Generator], np.ndarray]


@inline
def _value(shape: Shape, squared: Vector, radius: float, edge: float, weight: Vector) -> Vector:
    if shape.flat:
        return where(squared < edge, weight, 0.0)
    if shape.kinked:
        v = maximum(radius - sqrt(squared), 0.0) * (1.0 / radius)
    else:
        v = maximum(edge - squared, 0.0) * (1.0 / edge)
    terms = shape.coefficients  # highest power first; the last is 0, so that k is 0 outside
    if len(terms) == 2:
        return v * weight
    ratio = fma(v, terms[0], terms[1])
    for power in range(2, len(terms) - 1):
        ratio = fma(ratio, v, terms[np.uint64(power)])
    return ratio * (v * weight)


@inline
def _cubic_sum(
    shape: Shape, u: Vector, side: Vector, m0: Vector, m1: Vector, m2: Vector, m3: Vector
) -> tuple[Vector, Vector]:
    table, t, m1, m3 = shape.derivatives, 1.0 - side * u, -side * m1, -side * m3
    total, peak = m0 * 0.0, 0.0
    for row in range(1, len(table)):
        even = fma(m0, table[row, 1], m2 * table[row, 3])
        total = fma(total, t, fma(m1, table[row, 2], fma(m3, table[row, 4], even)))
        peak += table[row, 1]
    return total * (1 / peak), m0


@inline
def _mass_below(shape: Shape, z: float) -> float:
    t, tail = max(1 - abs(z), 0.0), 0.0
    for row in range(len(shape.derivatives) if t else 0):
        tail = tail * t + shape.derivatives[row, 0]
    return tail if z < 0 else 1 - tail


@inline
def _rise(shape: Shape, t: float, width: float) -> float:
    """What G gains from t to t + width ≤ 1, by Horner's rule for the divided difference."""
    value = slope = 0.0
    for row in range(len(shape.derivatives)):
        slope = slope * (t + width) + value
        value = value * t + shape.derivatives[row, 0]
    return slope * width


@inline
def _mass_between(shape: Shape, a: float, b: float, width: float) -> float:
    if a <= -1:
        return _mass_below(shape, b)
    left = min(width, -a)
    right = width - left
    return _rise(shape, a + 1, left) + (_rise(shape, 1 - right, right) if right else 0.0)


@inline
def _has_series(shape: Shape, low: float, high: float) -> bool:
    one_sided = shape.kinked or len(shape.derivatives) > _MOST_ROWS_ACROSS_CENTRE
    return low >= -1 and high <= 1 and not (one_sided and low < 0 < high)


@inline
def _differentiate(shape: Shape, z: float, count: int, out: np.ndarray) -> None:
    t, values = 1 - abs(z), load(shape.derivatives, 0, TERMS)
    for row in range(1, len(shape.derivatives)):
        values = fma(values, t, load(shape.derivatives, row * TERMS, TERMS))
    if z >= 0:  # G(z) = 1 − G(−z)
        values = where((lane_numbers(TERMS) & 1) > 0, values, -values)
        values = where(lane_numbers(TERMS) == 0, values + 1.0, values)
    store(out, 0, values)


class PolynomialKernel(RadialKernel):
    """k = Σⱼ `coefficients[j]` vʲ, where v = 1 − r if it is `kinked`, and otherwise 1 − r².

    Unless k is constant, the first coefficient is 0. They add up to 1.
    """

    formulas = Formulas(
        None, _value, _cubic_sum, _mass_below, _mass_between, _has_series, _differentiate
    )

    def __init__(
        self,
        name: str,
        coefficients: Sequence[float],
        draw_radii: RadiusSampler,
        *,
        kinked: bool,
        roughness: tuple[float, float],
    ) -> None:
        self.name, self.roughness, self._draw_radii = name, roughness, draw_radii
        self.in_v = Polynomial(coefficients)
        self.in_t = self.in_v if kinked else self.in_v(Polynomial([0, 2, -1]))
        self.series_terms = self.in_t.degree() + 2
        table, derivative = np.zeros((self.series_terms, TERMS)), self.in_t.integ()
        for order in range(self.series_terms):
            table[order:, order], derivative = derivative.coef[::-1], derivative.deriv()
        # Row j is the j-th derivative of k over j!, in t, highest power first.
        factorials = np.cumprod(np.arange(self.series_terms - 1.0).clip(1))
        self.taylor = np.ascontiguousarray((table[1:, 1 : self.series_terms] / factorials).T)
        table /= 2 * table[:, 0].sum()
        highest_first = self.in_v.coef[::-1].copy()
        flat, quadratic = len(coefficients) == 1, len(coefficients) <= 2 and not kinked
        self.shape = Shape(2, True, kinked, flat, quadratic, highest_first, table)

    def value(self, r: Any) -> Any:
        return np.where(r < 1, self.in_v(1 - (r if self.shape.kinked else r * r)), 0.0)

    def depth(self, r: Any) -> Any:
        return np.where(r < 1, 0.0, np.inf)

    def reach(self, depth: Any, slope: float = 0.0) -> Any:
        return np.ones(np.shape(depth))[()]

    def log_moment(self, a: int) -> float:
        # Term by term, ∫ tʲ (1 − t)^(a−1) dt = j! / (a (a + 1) ⋯ (a + j)).
        terms, integral = [], 1 / a
        for j, coefficient in enumerate(map(float, self.in_t.coef)):
            terms.append(coefficient * integral)
            integral *= (j + 1) / (a + j + 1)
        return math.log(math.fsum(terms))

    def cubic_remainder(self, length: float, reach: float) -> float:
        if self.in_t.degree() < 4:
            return 0.0
        t = np.linspace(-length / 2, 1 + length / 2, 65)
        return 1.01 * float(np.abs(self.in_t.deriv(4)(t)).max())

    def draw_radii(self, n: int, d: int, generator: np.random.Generator) -> np.ndarray:
        return self._draw_radii(n, d, generator)


def power_kernel(name: str, p: int, q: int, roughness: tuple[float, float]) -> PolynomialKernel:
    """The kernel (1 − rᵖ)^q."""

    def draw_radii(n: int, d: int, generator: np.random.Generator) -> np.ndarray:
        # rᵖ is Beta(d / p, q + 1), which is the product of the U^(1 / (d / p + j)) for j ≤ q.
        return np.exp(-sum(generator.standard_exponential(n) / (d + p * j) for j in range(q + 1)))

    kinked = p % 2 == 1
    in_v = (1 - Polynomial([1, -1]) ** (p if kinked else p // 2)) ** q
    return PolynomialKernel(
        name, list(map(float, in_v.coef)), draw_radii, kinked=kinked, roughness=roughness
    )
