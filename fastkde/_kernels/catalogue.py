"""The built-in kernels. A kernel that is listed in `KERNELS` works throughout the library."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from fastkde._kernels.base import Kernel, RadialKernel
from fastkde._kernels.exponential import Exponential
from fastkde._kernels.gaussian import Gaussian
from fastkde._kernels.polynomial import PolynomialKernel, power_kernel
from fastkde._kernels.user import UserKernel
from fastkde._runtime.elementary import COSINE_RATIO


class Hypercube(Kernel):
    """1 where every |uⱼ| < 1/2."""

    name = "hypercube"

    def spread(self, d: int) -> float:
        return math.sqrt(1 / 12)

    def support(self, d: int) -> float:
        return math.sqrt(d) / 2

    def draw(self, n: int, d: int, generator: np.random.Generator) -> np.ndarray:
        return generator.uniform(-0.5, 0.5, (n, d))

    def on_a_line(self) -> tuple[RadialKernel, float]:
        return TOPHAT, 0.5


def _cosine_radii(n: int, d: int, generator: np.random.Generator) -> np.ndarray:
    """By rejection: the cosine lies under Epanechnikov's kernel, and holds at least π/4 of it."""
    radii = EPANECHNIKOV.draw_radii(n, d, generator)
    rejected = generator.random(n) * (1 - radii * radii) > np.cos(np.pi / 2 * radii)
    if count := int(np.count_nonzero(rejected)):
        radii[rejected] = _cosine_radii(count, d, generator)
    return radii


# cos(π r / 2) to rounding, as a polynomial in 1 − r².
_COSINE = [0.0, *Polynomial(COSINE_RATIO[::-1])(Polynomial([1, -1])).coef]

GAUSSIAN, EXPONENTIAL, HYPERCUBE = Gaussian(), Exponential(), Hypercube()
TOPHAT = power_kernel("tophat", 2, 0, roughness=(0.0, 0.0))
EPANECHNIKOV = power_kernel("epanechnikov", 2, 1, roughness=(0.0, 0.0))

_BUILT_IN: list[Kernel] = [
    GAUSSIAN,
    HYPERCUBE,
    TOPHAT,
    EPANECHNIKOV,
    EXPONENTIAL,
    power_kernel("linear", 1, 1, roughness=(0.0, 3.0)),
    PolynomialKernel("cosine", _COSINE, _cosine_radii, kinked=False, roughness=(6.1, 0.0)),
    power_kernel("biweight", 2, 2, roughness=(24.0, 0.0)),
    power_kernel("triweight", 2, 3, roughness=(288.0, 0.0)),
    power_kernel("tricube", 3, 3, roughness=(1944.0, 2.0)),
]
KERNELS = {kernel.name: kernel for kernel in _BUILT_IN}


def read_kernel(kernel: Any) -> Kernel:
    """The kernel that a user's argument, a name or a function, stands for."""
    if callable(kernel):
        return UserKernel(kernel)
    if isinstance(kernel, str) and kernel in KERNELS:
        return KERNELS[kernel]
    names = ", ".join(map(repr, KERNELS))
    raise ValueError(f"kernel must be a function or one of {names}, not {kernel!r}.")
