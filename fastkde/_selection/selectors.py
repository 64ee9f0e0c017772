"""Bandwidth selectors. Each chooses for the Gaussian kernel, and `choose` converts the result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth, read_bandwidth
from fastkde._inputs.by_label import bandwidth_by_column
from fastkde._inputs.parameters import read_choice
from fastkde._kernels.base import Kernel
from fastkde._kernels.user import UserKernel
from fastkde._kernels.user_values import check_unit_mass
from fastkde._selection import cross_validation, plug_in, rules
from fastkde._selection.samples import Samples


def _auto(samples: Samples) -> Bandwidth:
    return plug_in.isj(samples) if samples.columns.width == 1 else cross_validation.auto(samples)


SELECTORS: dict[str, Callable[[Samples], Bandwidth]] = {
    "auto": _auto,
    "scott": rules.scott,
    "silverman": rules.silverman,
    "sheather_jones": plug_in.sheather_jones,
    "isj": plug_in.isj,
    "likelihood_cv": cross_validation.likelihood_cv,
    "least_squares_cv": cross_validation.least_squares_cv,
}


def choose(bandwidth: Any, samples: Samples, kernel: Kernel) -> Bandwidth:
    """The bandwidth that a user's argument stands for.

    A selector's choice is scaled so that the kernel has the covariance that a Gaussian would.
    """
    d = samples.columns.width
    if isinstance(kernel, UserKernel):  # every fit comes here, and a stored model does not
        check_unit_mass(kernel.function, d)
    if bandwidth is not None and not isinstance(bandwidth, str):
        bandwidth = bandwidth_by_column(bandwidth, samples.columns)
        return read_bandwidth(bandwidth, d)
    selector = SELECTORS[read_choice(bandwidth, SELECTORS, "A bandwidth that is not numbers")]
    if len(samples.points) < 2:
        raise ValueError(f"bandwidth={bandwidth!r} cannot be chosen from 1 sample. {rules.WAY_OUT}")
    with np.errstate(over="ignore", under="ignore"):
        chosen = selector(samples).times(1 / kernel.spread(d))
    if not all(0 < scale < np.inf for scale in chosen.scales.tolist()):
        raise ValueError(f"bandwidth={bandwidth!r} is beyond the range of float64. Rescale X.")
    return chosen
