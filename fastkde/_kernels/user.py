"""A user's own kernel, of which nothing is known but its values."""

import math
from collections.abc import Callable

import numpy as np

from fastkde._kernels.base import Kernel, RadialKernel
from fastkde._kernels.user_values import user_kernel_spread


class UserKernel(Kernel):
    """A function of the vector u that is a density."""

    name = "user"

    def __init__(self, function: Callable[..., float]) -> None:
        self.function = function

    def spread(self, d: int) -> float:
        return user_kernel_spread(self.function, d)

    def support(self, d: int) -> float:
        return math.inf

    def draw(self, n: int, d: int, generator: np.random.Generator) -> np.ndarray:
        raise ValueError("Drawing points, as sample and levels do, needs a built-in kernel.")

    def on_a_line(self) -> tuple[RadialKernel, float]:
        raise ValueError(
            "probability, cdf and ppf need a built-in kernel, whose integral is known."
        )
