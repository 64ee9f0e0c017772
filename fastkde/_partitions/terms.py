"""A kernel density as a mixture of its partitions' densities pₖ, by their shares sₖ of weight.

Terms within a relative tolerance give a sum within it. But a far tail is the dearest thing to
compute, and if the data are sorted nearly every term is one. So a term is dropped where a ceiling
on it, from its partition's box, is negligible beside a floor on p, from the surveyed rows.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._geometry.warp import Warp
from fastkde._grids.task import Axes
from fastkde._inputs.weights import log_sum
from fastkde._kernels.base import RadialKernel
from fastkde._kernels.catalogue import read_kernel
from fastkde._models.estimate import build_model
from fastkde._models.model import Model
from fastkde._partitions.survey import Survey
from fastkde._selection.choice import Choice, RungRule
from fastkde._selection.samples import Samples

ROWS_FOR_FLOORS = 1 << 14
DROPPED_SHARE = 0.01  # of the tolerance
_LEAST_DROPPED = 1e-14  # well inside the contract's allowance for rounding
_ROUNDING = 1e-12  # which a model may add to its tolerance
_FLOOR_RTOL = 1e-3
_NEAR = 3.0  # bandwidths from a box, within which no term could be dropped
_SLACK = 1 + 1e-9  # for the rounding of distances
_SPENT_ON_IMAGES = 0.1  # of the kernel's exponent


class NoHistory(dict[int, float]):
    """`early_calls` that remembers none. Tasks reach a model in any order, and must not sway one
    another's method, which would change the last digits from run to run."""

    def __init__(self, reused: bool) -> None:
        """A model that is `reused` chooses methods as if its set-up will serve many calls."""
        super().__init__({-1: math.inf} if reused else {})

    def __reduce__(self) -> tuple[Any, ...]:
        return NoHistory, (bool(self),)

    def __setitem__(self, checksum: int, cost: float) -> None:
        pass


class KernelSettings(NamedTuple):
    """All that makes a kernel density, but for its samples."""

    domain: Domain | None
    kernel: Any  # a name or a function
    bandwidth: Bandwidth
    rtol: float
    algorithm: str = "auto"
    reused: bool = False  # whether a set-up will serve many calls
    warp: Warp | None = None
    rungs: RungRule | None = None

    def on(self, points: np.ndarray, weights: np.ndarray | None) -> Model:
        """The model with these settings on (n, d) points."""
        history = NoHistory(self.reused)
        estimate = Choice(self.bandwidth, self.warp, self.rungs).estimate(points)
        setting = (self.domain, points, weights, read_kernel(self.kernel), self.rtol)
        return build_model(estimate, *setting, algorithm=self.algorithm, early_calls=history)


class PartitionTerms:
    """Decides which partitions' terms matter at a query, and computes those.

    Partitions are numbered in the order of the survey's extents.
    """

    def __init__(self, settings: KernelSettings, survey: Survey) -> None:
        self.settings = settings._replace(rtol=settings.rtol * (1 - DROPPED_SHARE))
        log_weights = np.array([extent.log_weight for extent in survey.extents])
        log_total = float(log_sum(log_weights))
        self.log_shares = log_weights - log_total
        self._boxes = np.array([extent.ranges for extent in survey.extents])
        self._shared_box = self._boxes[:, 0].max(axis=0), self._boxes[:, 1].min(axis=0)
        self._droppable = self._log_droppable(settings.rtol)
        self._drawn = survey.draw.least(ROWS_FOR_FLOORS)
        self._log_drawn_share = float(log_sum(np.log(self._drawn.weights))) - log_total

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_drawn_model"}

    def thresholds(self, queries: np.ndarray) -> np.ndarray:
        """At each query, the log of a term that is too small to matter."""
        thresholds = np.full(len(queries), -np.inf)
        if self._fades:
            rows = np.flatnonzero(self._are_far(queries))
            with np.errstate(over="ignore"):
                floors = self._drawn_model.log_density(queries[rows]) + self._log_drawn_share
                thresholds[rows] = floors - np.abs(floors) * (_SLACK - 1) + self._droppable
        return thresholds

    def log_terms(
        self, index: int, model: Model, queries: np.ndarray, thresholds: np.ndarray
    ) -> np.ndarray:
        """log sₖ pₖ for one partition, or −inf where it does not matter."""
        if not self._fades or thresholds.max(initial=-np.inf) > -np.inf:
            distances = self._distances(self._boxes[index], queries, queries)
            wanted = self._matters(self.log_shares[index], distances, thresholds)
            if not wanted.all():
                terms = np.full(len(queries), -np.inf)
                if wanted.any():
                    terms[wanted] = model.log_density(queries[wanted]) + self.log_shares[index]
                return terms
        return model.log_density(queries) + self.log_shares[index]

    def near(self, box: np.ndarray, threshold: float) -> list[int]:
        """The partitions whose terms may pass the threshold in a (2, d) box; at least one."""
        matters = self._matters(self.log_shares, self._distances_to_all(box), threshold)
        return np.flatnonzero(matters).tolist() or [0]

    def near_grid(self, axes: Axes, tol: float) -> list[int]:
        """The partitions that matter to a grid's peak, given `DROPPED_SHARE` of `tol`."""
        box = np.array([axis[[0, -1]] for axis in axes]).T
        if not self._distances_to_all(box).any():
            return list(range(len(self.log_shares)))
        some = tuple(axis[:: 1 + len(axis) // round(4096 ** (1 / len(axes)))] for axis in axes)
        peak = self._drawn_model.on_grid(tuple(map(np.ascontiguousarray, some)), 0.01).max()
        floor = math.log(peak) + self._log_drawn_share if 0 < peak < np.inf else -np.inf
        return self.near(box, floor + self._log_droppable(tol))

    def _are_far(self, queries: np.ndarray) -> np.ndarray:
        """Whether each query is far enough from some partition for a floor to be of use."""
        return self._distances(self._shared_box, queries, queries) > _NEAR

    @cached_property
    def _drawn_model(self) -> Model:
        """The model of the surveyed rows. Times their share of the weight, it is a floor on p."""
        settings = self.settings._replace(rtol=_FLOOR_RTOL, algorithm="auto", reused=False)
        return settings.on(self._drawn.points, self._drawn.weights)

    @property
    def _fades(self) -> bool:
        """Whether the kernel is known to fall off with distance, without ever reaching 0."""
        kernel = read_kernel(self.settings.kernel)
        return isinstance(kernel, RadialKernel) and not kernel.compact

    def _log_droppable(self, tolerance: float) -> float:
        """The share of p that one term may lose. A half of it allows for the floor's own error."""
        return math.log((tolerance * DROPPED_SHARE + _LEAST_DROPPED) / 2 / len(self.log_shares))

    def _distances_to_all(self, box: np.ndarray) -> np.ndarray:
        return self._distances(box, self._boxes[:, 0], self._boxes[:, 1])

    def _distances(self, box: Any, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Lower bounds, in bandwidths, on the distances from a `box` to (m, d) boxes and images."""
        domain, (scales, factor) = self.settings.domain, self.settings.bandwidth
        squares = np.zeros(len(low))
        with np.errstate(over="ignore", under="ignore"):
            for axis, scale in enumerate(scales):
                if domain is None or not domain.periodic[axis]:
                    gaps = np.maximum(box[0][axis] - high[:, axis], low[:, axis] - box[1][axis])
                    gaps = np.square(np.maximum(gaps, 0.0) / scale)
                    squares = squares + gaps if factor is None else np.maximum(squares, gaps)
        return np.sqrt(squares) / _SLACK

    def _matters(self, log_shares: Any, distances: np.ndarray, thresholds: Any) -> np.ndarray:
        domain, bandwidth = self.settings.domain, self.settings.bandwidth
        kernel, d = read_kernel(self.settings.kernel), len(bandwidth.scales)
        if not isinstance(kernel, RadialKernel) or kernel.compact:
            return ~(distances >= kernel.support(d)) | (kernel.support(d) == math.inf)
        log_peak = -bandwidth.log_volume() - kernel.log_volume(d)
        with np.errstate(over="ignore", under="ignore"):
            depths = kernel.depth(distances)
            if domain is not None:
                # Over the images, Σ k ≤ max k^(1−ε) · Σ k^ε, and that sum is bounded axis by axis.
                depths *= 1 - _SPENT_ON_IMAGES
                counts = 2 + bandwidth.scales / domain.lengths * (2 * d / _SPENT_ON_IMAGES)
                log_peak += np.log(counts[domain.confined]).sum()
            return ~(log_shares + log_peak - np.minimum(depths, 1e300) < thresholds)


class UnboundedTerms(PartitionTerms):
    """For a warped or adaptive estimate, whose kernels a partition's box does not bound.

    Every partition is asked, and is told a floor below which it need not be accurate.
    """

    def log_terms(
        self, index: int, model: Model, queries: np.ndarray, thresholds: np.ndarray
    ) -> np.ndarray:
        log_share, floors = self.log_shares[index], None
        if thresholds.max(initial=-np.inf) > -np.inf:
            floors = thresholds - log_share - math.log(self.settings.rtol + _ROUNDING)
        return model.log_density(queries, floors) + log_share

    def near(self, box: np.ndarray, threshold: float) -> list[int]:
        return list(range(len(self.log_shares)))

    def near_grid(self, axes: Axes, tol: float) -> list[int]:
        return list(range(len(self.log_shares)))

    def _are_far(self, queries: np.ndarray) -> np.ndarray:
        low, high = self._shared_box
        return ((queries < low) | (queries > high)).any(axis=1)


def add_terms(terms: list[np.ndarray]) -> np.ndarray:
    """The log of the sum of some terms, each given as (m,) logs."""
    return terms[0] if len(terms) == 1 else log_sum(np.array(terms))


def outline_model(settings: KernelSettings, drawn: Samples, survey: Survey) -> Model:
    """A small model with the ranges and quantiles of the whole, from which grids get their axes."""
    if survey.is_whole:
        return settings.on(drawn.points, drawn.weights)
    weights = np.ones(len(drawn.points)) if drawn.weights is None else drawn.weights
    slight = np.full(2, weights.min())
    return settings.on(np.vstack([drawn.points, survey.ranges]), np.append(weights, slight))
