"""What is chosen for a kernel estimate, and the model that those choices make."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._geometry.warp import Warp
from fastkde._kernels.base import Kernel
from fastkde._models.adaptive import Adaptive, factors_of
from fastkde._models.folded import kernel_model
from fastkde._models.kernel import KernelModel
from fastkde._models.model import Model
from fastkde._models.warped import Warped


class Estimate(NamedTuple):
    """p(x) = |g′(x)| Σ wᵢ K((λᵢ² H)^(−1/2) (g(x) − g(xᵢ))) / (λᵢᵈ |H|^½ Σ wᵢ)."""

    bandwidth: Bandwidth  # H, in the units of g(x)
    warp: Warp | None = None  # g
    rungs: np.ndarray | None = None  # (n,) int8: λ = 2^(rung / 2)

    def state(self) -> dict[str, Any]:
        """Plain values, for a pickle."""
        warp = None if self.warp is None else self.warp.state()
        return {**self.bandwidth._asdict(), "warp": warp, "rungs": self.rungs}

    @staticmethod
    def from_state(state: dict[str, Any]) -> Estimate:
        warp = None if state["warp"] is None else Warp.from_state(state["warp"])
        return Estimate(Bandwidth(state["scales"], state["factor"]), warp, state["rungs"])


def build_model(
    estimate: Estimate,
    domain: Domain | None,
    points: np.ndarray,
    weights: np.ndarray | None,
    kernel: Kernel,
    rtol: float,
    **options: Any,
) -> Model:
    """The estimate on (n, d) samples in the `domain`. The `options` are those of `KernelSum`."""
    bandwidth, warp, rungs = estimate
    if warp is not None and warp.axes:
        image, images = warped_samples(warp, domain, points)
        plain = estimate._replace(warp=None)
        inner = build_model(plain, image, images, weights, kernel, rtol, **options)
        return Warped(inner, warp, domain, points)
    if rungs is None or rungs.min() == rungs.max():
        bandwidth = bandwidth if rungs is None else bandwidth.times(factors_of(rungs[0]).item())
        return kernel_model(domain, points, weights, kernel, bandwidth, rtol, **options)
    # Every part chooses its methods as if it will be reused, so that it needs no history of calls.
    options = {**options, "early_calls": {-1: math.inf}}

    def part(own: np.ndarray, own_weights: np.ndarray | None, factor: float) -> KernelModel:
        widened = bandwidth.times(factor)
        return kernel_model(domain, own, own_weights, kernel, widened, rtol / 2, **options)

    return Adaptive(points, weights, rungs, part)


def warped_samples(
    warp: Warp, domain: Domain | None, points: np.ndarray
) -> tuple[Domain | None, np.ndarray]:
    """The image of a domain, or None if that is all of space, and the samples' images in it."""
    image, images = None if domain is None else warp.image(domain), warp(points)
    if image is None or not image.confined.any():
        return None, images
    return image, images.clip(*image.walls, out=images)
