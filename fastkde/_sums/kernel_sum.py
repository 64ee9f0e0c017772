"""The one way into the kernel sums: a weighted density, in logs, to a tolerance."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.copies import has_many_copies, on_distinct_rows
from fastkde._geometry.whitening import Whitening, on_unit_sphere, radius_on_sphere
from fastkde._inputs.tables import Table
from fastkde._inputs.weights import Weights, weight_of_others
from fastkde._kernels.base import Kernel, RadialKernel
from fastkde._kernels.catalogue import Hypercube
from fastkde._kernels.user import UserKernel
from fastkde._runtime.log_sums import subtract_logs
from fastkde._sums import costs
from fastkde._sums.merged import MergedRows
from fastkde._sums.pairs.small_sum import sum_small
from fastkde._sums.planner import EarlyCalls, Planner
from fastkde._sums.problem import Problem, Request
from fastkde._sums.profile import make_profile
from fastkde._sums.transform.method import TransformMethod
from fastkde._sums.user import peak_of
from fastkde._tree.build import METRICS
from fastkde._tree.tree import EUCLIDEAN, LEAF

ALGORITHMS = ("auto", "direct", "tree", "transform")
_NOTHING = np.empty(0)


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
        self.points, self.kernel, self.bandwidth = points, kernel, bandwidth
        self.weights = Weights(weights, len(points))
        self.rtol, self.algorithm = rtol, algorithm
        self._early_calls = {} if early_calls is None else early_calls
        d = points.shape[1]
        self.log_volume = bandwidth.log_volume() + kernel.log_volume(d)

        # A window along the axes is compared in the data's own units: whitening could move an edge.
        self._place: Callable[[np.ndarray], np.ndarray]
        if isinstance(kernel, Hypercube) and bandwidth.factor is None:
            self._place = np.asarray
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
        self._peak = peak_of(kernel, d)  # this compiles a user's kernel, so faults show in `fit`

    def like(self, points: np.ndarray, weights: np.ndarray | None, rtol: float) -> KernelSum:
        """The same Euclidean sum over other samples."""
        options: Any = {"algorithm": self.algorithm, "early_calls": self._early_calls}
        return KernelSum(points, weights, self.kernel, self.bandwidth, rtol, **options)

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
        merged = self._merged_for(len(queries))
        planner = self._planner if merged is None else merged.planner

        def log_sums(rows: np.ndarray, extra: np.ndarray | None = None) -> np.ndarray:
            return planner.evaluate(Request(self._place(rows), extra))

        may_merge = self._merges(len(queries), len(self.points))
        if may_merge and has_many_copies(queries, **costs.TIES_WORTH_MERGING):
            logs = on_distinct_rows(log_sums, queries)
        elif log_floors is None or not self._has_slow_tails:
            logs = log_sums(queries)
        else:
            log_extra = np.minimum(log_floors + self.log_volume, 0)
            log_extra += self.weights.log_centred_total
            with np.errstate(under="ignore", divide="ignore"):
                extra = np.exp(log_extra)
                np.log(extra, out=log_extra)  # which differs where `extra` has underflowed
            logs = log_sums(queries, extra)
            subtract_logs(logs, log_extra)
        return self._normalised(logs)

    def log_density_at_samples(self) -> np.ndarray:
        if (logs := self._in_one_call(self.points)) is not None:
            return logs
        return self._normalised(self._log_sums_at_samples(None))

    def log_density_left_out(self, *, frequencies: bool = False) -> np.ndarray:
        """At each sample, the density without it, or without one copy if `frequencies`."""
        n, weights = len(self.points), self.weights.centred
        kept = self.weights.kept_when_left_out(frequencies=frequencies)
        remaining = np.array([n - 1.0]) if weights is None else weight_of_others(weights)
        if frequencies:
            remaining = remaining + kept
        if n == 1 and not remaining.all():
            raise ValueError("Leaving one sample out needs at least two samples with weight.")
        if (logs := self._in_one_call(self.points, kept)) is None:
            logs = self._normalised(self._log_sums_at_samples(kept))
        logs -= np.log(remaining, out=remaining)
        logs += self.weights.log_centred_total
        return logs

    def _in_one_call(self, queries: np.ndarray, kept: np.ndarray = _NOTHING) -> np.ndarray | None:
        """The log-density, if the sum is small and of a radial kernel in flat space."""
        place, profile = self._place, self._profile
        small = costs.is_small(len(self.points), *queries.shape)
        if not (small and profile and self.algorithm == "auto" and isinstance(place, Whitening)):
            return None
        weights = _NOTHING if self.weights.centred is None else self.weights.centred
        logs, divisor = np.empty(len(queries)), self.weights.log_centred_total + self.log_volume
        done = sum_small(profile, self.points, weights, queries, kept, *place.map, divisor, logs)
        return logs if done else None

    @property
    def _has_slow_tails(self) -> bool:
        return bool(self._profile and not self._profile.shape.compact and len(self.points) > LEAF)

    def _merges(self, rows: int, others: int) -> bool:
        return self.algorithm != "direct" and costs.merging_pays(rows, others)

    def _log_sums_at_samples(self, kept: np.ndarray | None) -> np.ndarray:
        """(n,) logs of the sums at the samples, whose own weights count as `kept` if given."""
        if merged := self._merged_for(len(self.points)):
            return merged.log_sums_at_samples(kept)
        return self._planner.evaluate(Request(self._planner.problem.points, kept, at_samples=True))

    def _merged_for(self, n_queries: int) -> MergedRows | None:
        return self._merged if self._merges(len(self.points), n_queries) else None

    @cached_property
    def _planner(self) -> Planner:
        return self._make_planner(self.points, self.weights.centred)

    @cached_property
    def _merged(self) -> MergedRows | None:
        if not has_many_copies(self.points, **costs.TIES_WORTH_MERGING):
            return None
        return MergedRows(self.points, self.weights.centred, self._peak, self._make_planner)

    def _make_planner(self, points: np.ndarray, weights: np.ndarray | None) -> Planner:
        upright, scales = self.bandwidth.factor is None, self.bandwidth.scales
        sides = scales if upright else np.ones(len(scales))
        points = self._place(points)
        problem = Problem(points, weights, self.kernel, self._profile, sides, self.rtol)
        return Planner(problem, self.algorithm, self._early_calls)

    def _normalised(self, logs: np.ndarray) -> np.ndarray:
        logs -= self.weights.log_centred_total + self.log_volume
        return logs

    def _refuse_unfit_algorithm(self) -> None:
        d = self.points.shape[1]
        if self.algorithm == "transform" and not TransformMethod.supports(
            self.kernel, self._profile, d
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
