"""The one way into the kernel sums: a weighted density, in logs, to a tolerance."""

from collections.abc import Callable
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
from fastkde._kernels.user_values import kernel_values
from fastkde._runtime.lazy import cached_property
from fastkde._sums import costs
from fastkde._sums.merged import MergedSum, Summer, WindowSum
from fastkde._sums.pairs.pair_sum import make_profile
from fastkde._sums.pairs.small_sum import sum_small
from fastkde._sums.radial_sum import EarlyCalls, RadialSum, can_transform
from fastkde._sums.user import UserSum
from fastkde._tree.build import METRICS
from fastkde._tree.tree import EUCLIDEAN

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
        self._peak = 1.0
        if isinstance(kernel, UserKernel):  # this compiles it, so a faulty one fails in `fit`
            self._peak = float(kernel_values(kernel.function, np.zeros((1, d)))[0])

    def like(self, points: np.ndarray, weights: np.ndarray | None, rtol: float) -> "KernelSum":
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
        summer = self._summer_for(len(queries))
        may_merge = self._merges(len(queries), len(self.points))
        if may_merge and has_many_copies(queries, **costs.TIES_WORTH_MERGING):
            logs = on_distinct_rows(lambda once: summer.log_sums(self._place(once), None), queries)
        elif log_floors is None or self._profile is None or self._profile.shape.compact:
            logs = summer.log_sums(self._place(queries), None)
        else:
            with np.errstate(under="ignore", divide="ignore"):
                extra = np.exp(
                    np.minimum(log_floors + self.log_volume, 0) + self.weights.log_centred_total
                )
                logs = summer.log_sums(self._place(queries), extra)
                logs += np.log(-np.expm1(np.minimum(np.log(extra) - logs, 0)))
        return self._normalised(logs)

    def log_density_at_samples(self) -> np.ndarray:
        if (logs := self._in_one_call(self.points)) is not None:
            return logs
        logs = self._summer_for(len(self.points)).log_sums_at_samples(None)
        return self._normalised(logs)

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
            logs = self._normalised(self._summer_for(n).log_sums_at_samples(kept))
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

    def _merges(self, rows: int, others: int) -> bool:
        return self.algorithm != "direct" and costs.merging_pays(rows, others)

    def _summer_for(self, n_queries: int) -> Summer:
        return self._merged if self._merges(len(self.points), n_queries) else self._plain

    @cached_property
    def _plain(self) -> Summer:
        return self._make_summer(self.points, self.weights.centred)

    @cached_property
    def _merged(self) -> Summer:
        if not has_many_copies(self.points, **costs.TIES_WORTH_MERGING):
            return self._plain
        return MergedSum(self.points, self.weights.centred, self._peak, self._make_summer)

    def _make_summer(self, points: np.ndarray, weights: np.ndarray | None) -> Summer:
        points = self._place(points)
        if isinstance(self.kernel, UserKernel):
            return UserSum(points, weights, self.kernel.function, self._peak)
        if self._profile is None or not isinstance(self.kernel, RadialKernel):
            upright, scales = self.bandwidth.factor is None, self.bandwidth.scales
            return WindowSum(points, weights, scales if upright else np.ones(len(scales)))
        return RadialSum(
            points,
            weights,
            self.kernel,
            self._profile,
            self.rtol,
            self.algorithm,
            self._early_calls,
        )

    def _normalised(self, logs: np.ndarray) -> np.ndarray:
        logs -= self.weights.log_centred_total + self.log_volume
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
