"""What the rest of the library may ask of a kernel. Lengths are in bandwidths throughout."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

TERMS = 20  # of a Taylor series that does not end by itself
SERIES_SPAN = 1.5  # the most that it spans, times the function's rate of change: 1.5²⁰/20! ≈ 1e-15


class Kernel(ABC):
    """A density K(u) of the offset u from a sample."""

    name: str

    def log_volume(self, d: int) -> float:
        """The log of the integral, over d dimensions, of the values that the sums add up."""
        return 0.0

    @abstractmethod
    def spread(self, d: int) -> float:
        """The standard deviation on each axis."""

    @abstractmethod
    def support(self, d: int) -> float:
        """The radius outside which the kernel is 0, or infinity if none is known."""

    @abstractmethod
    def draw(self, n: int, d: int, generator: np.random.Generator) -> np.ndarray:
        """(n, d) independent offsets."""

    @abstractmethod
    def on_a_line(self) -> tuple[RadialKernel, float]:
        """The radial kernel that this one is in one dimension, and its radius."""


class Shape(NamedTuple):
    """A radial kernel as compiled loops take it. They pass it to the functions in `dispatch`."""

    code: int  # which class's `Formulas` apply
    compact: bool  # whether k is 0 from r = 1 on
    kinked: bool  # whether k(|u|) has a kink at the centre
    flat: bool = False  # whether k is 1 throughout its support
    quadratic: bool = False  # whether it is a + b r² there
    coefficients: np.ndarray = np.empty(0)  # these two are for the formulas' own use
    derivatives: np.ndarray = np.empty((0, TERMS))


class Formulas(NamedTuple):
    """The compiled functions of one class of kernels. Each takes the `Shape` first.

    k(r) is the kernel at a distance r, with k(0) = 1, and G is its distribution function on a line.
    """

    # (squared, radius, offset) ↦ offset + log₂ k(√squared / radius), on vectors. Unbounded only.
    log2_value: Callable[..., Any] | None
    # (squared, radius, edge, weight) ↦ weight · k, on vectors, with `edge` = radius². Compact only.
    compact_value: Callable[..., Any] | None
    # (u, side, m0, m1, m2, m3) ↦ Σ mⱼ k⁽ʲ⁾(u) and m₀ times the scale of its errors, on vectors.
    # k is taken on one `side` of its centre, −1 or 1, and continued smoothly past both ends.
    cubic_sum: Callable[..., Any]
    # (z) ↦ G(z), with relative accuracy in the lower tail.
    mass_below: Callable[..., Any]
    # (a, b, width) ↦ G(b) − G(a) for a ≤ −b, with relative accuracy. The `width` is b − a, which
    # the two ends may have lost in rounding.
    mass_between: Callable[..., Any]
    # (low, high) ↦ whether the Taylor series of G about `low` holds, to rounding, up to `high`.
    has_series: Callable[..., Any]
    # (z, count, out): writes G(z) and its derivatives from the right, `count` values in all.
    differentiate: Callable[..., Any]


class RadialKernel(Kernel):
    """A kernel k(|u|) that falls from k(0) = 1."""

    formulas: ClassVar[Formulas]
    shape: Shape
    series_terms = TERMS  # how many derivatives of G, itself included, a Taylor series needs
    # At a distance r from the centre, a fourth derivative along any line is at most a + b / r³.
    roughness: tuple[float, float] = (math.inf, 0.0)

    @property
    def compact(self) -> bool:
        return self.shape.compact

    @abstractmethod
    def value(self, r: Any) -> Any:
        """k(r), for a number or an array."""

    @abstractmethod
    def depth(self, r: Any) -> Any:
        """A lower bound on −log k at all distances from r on."""

    @abstractmethod
    def reach(self, depth: Any, slope: float = 0.0) -> Any:
        """The r past which k(r) exp(slope · r), and one tail's mass, are under exp(−depth)."""

    @abstractmethod
    def log_moment(self, a: int) -> float:
        """log ∫ k(r) r^(a−1) dr."""

    @abstractmethod
    def cubic_remainder(self, length: float, reach: float) -> float:
        """A bound on |k⁗| in a cell this long, over the scale that `cubic_sum` gives its centre."""

    @abstractmethod
    def draw_radii(self, n: int, d: int, generator: np.random.Generator) -> np.ndarray:
        """(n,) distances with a density in proportion to r^(d−1) k(r)."""

    def log_volume(self, d: int) -> float:
        log_sphere = math.log(2) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)
        return log_sphere + self.log_moment(d)

    def spread(self, d: int) -> float:
        return math.sqrt(math.exp(self.log_moment(d + 2) - self.log_moment(d)) / d)

    def support(self, d: int) -> float:
        return 1.0 if self.compact else math.inf

    def draw(self, n: int, d: int, generator: np.random.Generator) -> np.ndarray:
        if self.shape.flat and d == 1:
            return generator.uniform(-1.0, 1.0, (n, d))
        offsets = generator.standard_normal((n, d))
        lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        offsets *= (self.draw_radii(n, d, generator) / np.maximum(lengths, 1e-150))[:, None]
        return offsets

    def on_a_line(self) -> tuple[RadialKernel, float]:
        return self, 1.0
