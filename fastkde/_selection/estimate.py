"""From a user's arguments and samples to a kernel estimate: its warp, bandwidth and factors."""

from collections.abc import Sequence
from typing import Any

from fastkde._kernels.base import Kernel
from fastkde._models.estimate import Estimate, warped_samples
from fastkde._selection.named_warps import named_warp
from fastkde._selection.samples import Samples
from fastkde._selection.selectors import choose


def select(
    samples: Samples,
    kernel: Kernel,
    bandwidth: Any,
    warp: Sequence[str | None],
    adaptive: bool | str,
) -> Estimate:
    """`samples.domain` is the user's, and the samples lie within its bounds."""
    chosen = named_warp(warp, samples.domain, samples.columns)
    if chosen is not None:
        image, images = warped_samples(chosen, samples.domain, samples.points)
        samples = samples._replace(points=images, domain=image)
    if samples.domain is not None and isinstance(bandwidth, str):
        samples = samples._replace(points=samples.domain.unroll(samples.points, samples.weights))
    return Estimate(choose(bandwidth, samples, kernel), chosen)
