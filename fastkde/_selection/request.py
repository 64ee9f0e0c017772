"""The arguments that say which kernel estimate a user wants."""

from typing import Any, NamedTuple

import numpy as np

from fastkde._inputs.by_label import by_column
from fastkde._inputs.columns import Columns
from fastkde._inputs.parameters import read_lengths
from fastkde._kernels.base import Kernel
from fastkde._models.estimate import Estimate
from fastkde._selection.choice import Choice
from fastkde._selection.estimate import select
from fastkde._selection.named_warps import check_support, named_warp
from fastkde._selection.samples import Samples
from fastkde._selection.scorable import scorable

_NAMES = ("log", "logit", "auto")


class EstimateSettings(NamedTuple):
    bandwidth: Any  # not checked yet
    warp: list[str | None]  # None, "log", "logit" or "auto" for each column
    adaptive: bool | str
    adjustment: float

    def check(self, samples: Samples) -> None:
        """Refuse samples that a warp which was asked for cannot take."""
        if (warp := named_warp(self.warp, samples.domain, samples.columns)) is not None:
            check_support(warp, samples.points, samples.columns)

    def estimate(self, samples: Samples, kernel: Kernel) -> Estimate:
        return self.choice(samples, kernel).estimate(samples.points)

    def choice(self, samples: Samples, kernel: Kernel) -> Choice:
        """What to use for these samples, or for the population that they were drawn from."""
        self.check(samples)
        chosen = select(samples, kernel, self.bandwidth, self.warp, self.adaptive)
        if isinstance(self.bandwidth, str) and self.bandwidth == "auto":
            chosen = scorable(chosen, samples)
        with np.errstate(over="ignore", under="ignore"):
            bandwidth = chosen.bandwidth.times(self.adjustment)
        if not all(0 < scale < np.inf for scale in bandwidth.scales.tolist()):
            raise ValueError("bw_adjust takes the bandwidth beyond the range of float64.")
        return chosen._replace(bandwidth=bandwidth)


def read_request(
    bandwidth: Any, warp: Any, adaptive: Any, bw_adjust: Any, columns: Columns
) -> EstimateSettings:
    warps = _read_warp(warp, columns)
    return EstimateSettings(bandwidth, warps, _read_adaptive(adaptive), _read_adjustment(bw_adjust))


def _read_warp(warp: Any, columns: Columns) -> list[str | None]:
    """A column that a mapping omits is not warped."""
    given = by_column(warp, columns, "warp", default=None)
    one_for_all = isinstance(given, str) or not np.iterable(given)
    names = [given] * columns.width if one_for_all else list(given)
    known = all(name is None or (isinstance(name, str) and name in _NAMES) for name in names)
    if not known or len(names) != columns.width:
        raise ValueError(
            'warp must be None, "log", "logit" or "auto", or one of those for each of the '
            f"{columns.width} column(s), not {warp!r}."
        )
    return names


def _read_adaptive(adaptive: Any) -> bool | str:
    if isinstance(adaptive, bool | np.bool_):
        return bool(adaptive)
    if not (isinstance(adaptive, str) and adaptive == "auto"):
        raise ValueError(f'adaptive must be True, False or "auto", not {adaptive!r}.')
    return adaptive


def _read_adjustment(bw_adjust: Any) -> float:
    if np.ndim(bw_adjust):
        raise ValueError(f"bw_adjust must be one positive number, not {bw_adjust!r}.")
    return read_lengths(bw_adjust, 1, "bw_adjust").item()
