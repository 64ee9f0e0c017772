"""The one way into the kernel sums: a weighted density, in logs, to a tolerance."""

import math
import sys
from collections.abc import Callable
from typing import Protocol

import numpy as np

from fastkde._core.kernels import TOPHAT
from fastkde._core.small_sum import sum_small
from fastkde._core.tree import EUCLIDEAN
from fastkde._engine.copies import has_many_copies
from fastkde._engine.groups import distinct_rows
from fastkde._engine.inputs import Table
from fastkde._engine.kernels import Hypercube, Kernel, RadialKernel, UserKernel
from fastkde._engine.lazy import cached_property
from fastkde._engine.sums import costs
from fastkde._engine.sums.pair_sum import make_profile
from fastkde._engine.sums.radial_sum import EarlyCalls, RadialSum, can_transform
from fastkde._engine.sums.window import Windows
from fastkde._engine.trees import METRICS
from fastkde._engine.user_kernel import UserSum, kernel_values
from fastkde._engine.whitening import Bandwidth, Whitening, on_unit_sphere, radius_on_sphere

ALGORITHMS = ("auto", "direct", "tree", "transform")
_NO_WEIGHTS = np.empty(0)
_HEAVIEST = 900  # log₂ of the largest scaled weight, which leaves room for sums


class _Summer(Protocol):
    def log_sums(self, queries: np.ndarray, extra: np.ndarray | None) -> np.ndarray:
        """log(sum + extra) at each query. Only unbounded radial kernels are given an `extra`."""

    def log_sums_at_samples(self, kept: np.ndarray | None) -> np.ndarray:
        """The log sum at each sample, whose own weight counts as `kept` if that is given."""


class KernelSum:
    """p(q) = Σ wᵢ K(H^(-1/2) (q − xᵢ)) / (|H|^½ Σ wᵢ), with log p within `rtol` at every query.

    It keeps `points`, finite float64 of shape (n, d), and `weights`, None or positive. Trees and
    grids are built when a call first needs them. A `metric` changes the distance in a radial kernel
    and, as in scikit-learn, not its normalisation. A model that is pickled passes and stores
    `early_calls`, so that its copy answers with the same bits.
    """

    def __init__(
        self,
        points: np.ndarray,
        weights: np.ndarray | None,
        kernel: Kernel,
        bandwidth: Bandwidth,
        rtol: float,
        *,
        algorithm: str = "auto",
        metric: str = "euclidean",
        early_calls: EarlyCalls | None = None,
    ) -> None:
        self.points, self.weights, self.kernel, self.bandwidth = points, weights, kernel, bandwidth
        self.rtol, self.algorithm = rtol, algorithm
        self._early_calls = {} if early_calls is None else early_calls
        d = points.shape[1]
        self._log_volume = bandwidth.log_volume() + kernel.log_volume(d)

        # A window along the axes is compared in the data's own units: whitening could move an edge.
        self._sides = np.ones(d)
        self._place: Callable[[np.ndarray], np.ndarray]
        if isinstance(kernel, Hypercube) and bandwidth.factor is None:
            self._place, self._sides = np.asarray, bandwidth.scales
        elif metric == "haversine":
            self._place, radius = on_unit_sphere, radius_on_sphere(bandwidth)
        else:
            self._place = Whitening(points, bandwidth, radial=isinstance(kernel, RadialKernel))
            radius = self._place.radius
        self._profile = None
        if isinstance(kernel, RadialKernel):
            on_sphere = metric == "haversine"
            code = EUCLIDEAN if on_sphere else METRICS[metric]  # chords between unit vectors
            self._profile = make_profile(kernel.shape, code, on_sphere, radius, rtol)
        self._refuse_unfit_algorithm()
        self._peak = 1.0
        if isinstance(kernel, UserKernel):  # this compiles it, so a faulty one fails in `fit`
            self._peak = float(kernel_values(kernel.function, np.zeros((1, d)))[0])

    def score(self, queries: Table) -> np.ndarray:
        """The log-density at a user's queries, which are checked and summed in slices."""
        if same_rows(queries.values, self.points):
            return self.log_density_at_samples()
        return queries.map(self.log_density)

    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None = None) -> np.ndarray:
        """At checked (m, d) queries, which may be none.

        With `log_floors`, the error may be `rtol` times the density plus that floor. This saves the
        slow work in the tails when the density is only one part of a larger sum.
        """
        if not len(queries):
            return np.empty(0)
        if (logs := self._in_one_call(queries)) is not None:
            return logs
        summer = self._summer_for(len(queries))
        may_merge = self._merges(len(queries), len(self.points))
        if may_merge and has_many_copies(queries, **costs.TIES_WORTH_MERGING):
            distinct, copies = distinct_rows(queries)
            logs = summer.log_sums(self._place(distinct), None)[copies]
        elif log_floors is None or self._profile is None or self._profile.shape >= TOPHAT:
            logs = summer.log_sums(self._place(queries), None)
        else:
            with np.errstate(under="ignore", divide="ignore"):
                extra = np.exp(np.minimum(log_floors + self._log_volume, 0) + self._log_total)
                logs = summer.log_sums(self._place(queries), extra)
                logs += np.log(-np.expm1(np.minimum(np.log(extra) - logs, 0)))
        return self._normalised(logs, self._log_total)

    def log_density_at_samples(self) -> np.ndarray:
        if (logs := self._in_one_call(self.points)) is not None:
            return logs
        logs = self._summer_for(len(self.points)).log_sums_at_samples(None)
        return self._normalised(logs, self._log_total)

    def log_density_left_out(self, *, frequencies: bool = False) -> np.ndarray:
        """At each sample, the density without it, or without one copy if `frequencies`."""
        n = len(self.points)
        weights = np.ones(n) if self._weights is None else self._weights
        kept = np.zeros(n)
        if frequencies and self.weights is not None:
            kept = weights * (np.maximum(self.weights - 1, 0) / self.weights)
        remaining = _rest_of_group(weights, np.zeros(n, np.int64)) + kept
        if not remaining.all():
            raise ValueError("Leaving one sample out needs at least two samples with weight.")
        return self._normalised(self._summer_for(n).log_sums_at_samples(kept), np.log(remaining))

    @cached_property
    def _weights(self) -> np.ndarray | None:
        return _scaled(self.weights)

    @cached_property
    def _log_total(self) -> float:
        return math.log(len(self.points) if self._weights is None else self._weights.sum())

    def _in_one_call(self, queries: np.ndarray) -> np.ndarray | None:
        """The log-density, if the sum is small and of a radial kernel in flat space."""
        place, profile = self._place, self._profile
        small = costs.is_small(len(self.points), *queries.shape)
        if not (small and profile and self.algorithm == "auto" and isinstance(place, Whitening)):
            return None
        weights = _NO_WEIGHTS if self._weights is None else self._weights
        logs, divisor = np.empty(len(queries)), self._log_total + self._log_volume
        done = sum_small(profile, self.points, weights, queries, *place.map, divisor, logs)
        return logs if done else None

    def _merges(self, rows: int, others: int) -> bool:
        return self.algorithm != "direct" and costs.merging_pays(rows, others)

    def _summer_for(self, n_queries: int) -> _Summer:
        return self._merged if self._merges(len(self.points), n_queries) else self._plain

    @cached_property
    def _plain(self) -> _Summer:
        return self._make_summer(self.points, self._weights)

    @cached_property
    def _merged(self) -> _Summer:
        if not has_many_copies(self.points, **costs.TIES_WORTH_MERGING):
            return self._plain
        return _MergedSum(self.points, self._weights, self._peak, self._make_summer)

    def _make_summer(self, points: np.ndarray, weights: np.ndarray | None) -> _Summer:
        points = self._place(points)
        if isinstance(self.kernel, UserKernel):
            return UserSum(points, weights, self.kernel.function, self._peak)
        if self._profile is None:
            return _WindowSum(points, weights, self._sides)
        return RadialSum(
            points, weights, self._profile, self.rtol, self.algorithm, self._early_calls
        )

    def _normalised(self, logs: np.ndarray, log_total: float | np.ndarray) -> np.ndarray:
        logs -= log_total + self._log_volume
        return logs

    def _refuse_unfit_algorithm(self) -> None:
        d = self.points.shape[1]
        if self.algorithm == "transform" and not (
            self._profile and can_transform(self._profile, d)
        ):
            raise ValueError(
                "algorithm='transform' needs the Gaussian kernel and at most "
                f"{costs.HIGHEST_TRANSFORM_DIMENSION} columns, not the {self.kernel.name} kernel "
                f"and {d}. Use algorithm='auto'."
            )
        if self.algorithm == "tree" and isinstance(self.kernel, UserKernel):
            raise ValueError(
                "algorithm='tree' needs a bound on the kernel, which a function does not give. "
                "Use algorithm='auto'."
            )


def same_rows(queries: np.ndarray, points: np.ndarray) -> bool:
    """Whether the queries, of any real type, are the samples, which can halve the work."""
    if queries.shape != points.shape or queries[-1, -1] != points[-1, -1]:
        return False
    return queries is points or bool((queries == points).all())


class _WindowSum:
    def __init__(self, points: np.ndarray, weights: np.ndarray | None, sides: np.ndarray) -> None:
        self._points, self._windows = points, Windows(points, weights, sides)

    def log_sums(self, queries: np.ndarray, extra: np.ndarray | None) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self._windows.total(queries))

    def log_sums_at_samples(self, kept: np.ndarray | None) -> np.ndarray:
        if kept is None:
            return self.log_sums(self._points, None)
        with np.errstate(divide="ignore"):
            return np.log(self._windows.total_of_others() + kept)


class _MergedSum:
    """A sum over the distinct rows, each with the weight of all its copies."""

    def __init__(
        self,
        points: np.ndarray,
        weights: np.ndarray | None,
        peak: float,
        make_summer: Callable[[np.ndarray, np.ndarray], _Summer],
    ) -> None:
        distinct, self._groups = distinct_rows(points)
        self._weights, self._peak, self._n_distinct = weights, peak, len(distinct)
        self._inner = make_summer(distinct, _group_totals(weights, self._groups))

    def log_sums(self, queries: np.ndarray, extra: np.ndarray | None) -> np.ndarray:
        return self._inner.log_sums(queries, extra)

    def log_sums_at_samples(self, kept: np.ndarray | None) -> np.ndarray:
        if kept is None:
            return self._inner.log_sums_at_samples(None)[self._groups]
        weights = np.ones(len(kept)) if self._weights is None else self._weights
        own = _rest_of_group(weights, self._groups) + kept
        # Each group keeps the least that any of its rows does, and the rows add the difference.
        least = np.full(self._n_distinct, np.inf)
        np.minimum.at(least, self._groups, own)
        logs = self._inner.log_sums_at_samples(least)[self._groups]
        with np.errstate(divide="ignore"):
            return np.logaddexp(logs, np.log((own - least[self._groups]) * self._peak))


def _scaled(weights: np.ndarray | None) -> np.ndarray | None:
    """Weights times the power of two that centres their range on 1, or None if they are equal."""
    if weights is None or (lightest := weights.min()) == (heaviest := weights.max()):
        return None
    low, high = math.frexp(lightest)[1], math.frexp(heaviest)[1]
    with np.errstate(under="ignore"):
        scaled = np.ldexp(weights, -max((low + high) // 2, high - _HEAVIEST))
    return np.maximum(scaled, sys.float_info.min, out=scaled)


def _group_totals(weights: np.ndarray | None, groups: np.ndarray) -> np.ndarray:
    """Each group's weight. Long sums are made in runs, which keeps their rounding small."""
    size = int(groups.max()) + 1
    step = len(groups) if weights is None else max(4096, 4 * size)
    totals = np.zeros(size)
    for start in range(0, len(groups), step):
        rows = slice(start, start + step)
        totals += np.bincount(groups[rows], None if weights is None else weights[rows], size)
    return totals


def _rest_of_group(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the weight of the others in its group, even where its own dwarfs theirs."""
    totals = _group_totals(weights, groups)[groups]
    dominant = weights > 0.75 * totals
    if not dominant.any():
        return totals - weights
    minor = _group_totals(np.where(dominant, 0.0, weights), groups)[groups]
    return np.where(dominant, minor, totals - weights)
