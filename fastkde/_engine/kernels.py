"""What is known about each kernel: its volume and its spread, at a bandwidth of 1."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fastkde._core.kernels import COSINE, EPANECHNIKOV, EXPONENTIAL, GAUSSIAN, LINEAR, TOPHAT
from fastkde._engine.user_kernel import user_kernel_spread


class RadialKernel(NamedTuple):
    """A kernel k(|u|) with k(0) = 1."""

    name: str
    shape: int
    log_moment: Callable[[int], float]  # a ↦ log ∫ k(r) r^(a−1) dr

    def log_volume(self, d: int) -> float:
        log_sphere = math.log(2) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)
        return log_sphere + self.log_moment(d)

    def spread(self, d: int) -> float:
        """The standard deviation on each axis."""
        if self.shape == GAUSSIAN:
            return 1.0
        return math.sqrt(math.exp(self.log_moment(d + 2) - self.log_moment(d)) / d)


class Hypercube(NamedTuple):
    """1 where every |uⱼ| < 1/2."""

    name: str = "hypercube"

    def log_volume(self, d: int) -> float:
        return 0.0

    def spread(self, d: int) -> float:
        return math.sqrt(1 / 12)


class UserKernel(NamedTuple):
    """A function of the vector u that is a density."""

    function: Callable[..., float]
    name: str = "user"

    def log_volume(self, d: int) -> float:
        return 0.0

    def spread(self, d: int) -> float:
        return user_kernel_spread(self.function, d)


Kernel = RadialKernel | Hypercube | UserKernel


def _cosine_log_moment(a: int) -> float:
    """∫ sin(πt/2) (1 − t)^(a−1) dt, term by term: Σⱼ (−1)ʲ (π/2)^(2j+1) / (a (a+1) ⋯ (a+2j+1))."""
    term, total = math.pi / 2 / (a * (a + 1)), 0.0
    for j in range(1, 16):
        total += term
        term *= -((math.pi / 2) ** 2) / ((a + 2 * j) * (a + 2 * j + 1))
    return math.log(total)


_BUILT_IN: list[Kernel] = [
    RadialKernel("gaussian", GAUSSIAN, lambda a: (a / 2 - 1) * math.log(2) + math.lgamma(a / 2)),
    Hypercube(),
    RadialKernel("tophat", TOPHAT, lambda a: -math.log(a)),
    RadialKernel("epanechnikov", EPANECHNIKOV, lambda a: math.log(2 / (a * (a + 2)))),
    RadialKernel("exponential", EXPONENTIAL, math.lgamma),
    RadialKernel("linear", LINEAR, lambda a: -math.log(a * (a + 1))),
    RadialKernel("cosine", COSINE, _cosine_log_moment),
]
KERNELS = {kernel.name: kernel for kernel in _BUILT_IN}


def read_kernel(kernel: Any) -> Kernel:
    if callable(kernel):
        return UserKernel(kernel)
    if isinstance(kernel, str) and kernel in KERNELS:
        return KERNELS[kernel]
    names = ", ".join(map(repr, KERNELS))
    raise ValueError(f"kernel must be a function or one of {names}, not {kernel!r}.")
