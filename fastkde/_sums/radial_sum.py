"""Sums of a radial kernel: chooses among direct, tree and transform, and keeps what they build."""

import math
import zlib
from typing import Any

import numpy as np

from fastkde._kernels.base import RadialKernel
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._runtime.arrays import scattered
from fastkde._runtime.elementary import LOG2_E
from fastkde._runtime.lazy import cached_property
from fastkde._sums import costs, probes
from fastkde._sums.costs import Job
from fastkde._sums.pairs.pair_sum import PairSum, tolerance_for
from fastkde._sums.profile import Profile
from fastkde._sums.transform.design import TransformDesign, design_transform
from fastkde._sums.transform.gauss_transform import GaussTransform
from fastkde._tree.build import kd_order, kd_tree, tree_in_order
from fastkde._tree.tree import EUCLIDEAN, LEAF

EarlyCalls = dict[int, float]  # see `RadialSum._calls_to_come`


def can_transform(profile: Profile, d: int) -> bool:
    flat = (profile.metric == EUCLIDEAN or d == 1) and not profile.on_sphere
    return profile.shape is GAUSSIAN.shape and flat and d <= costs.HIGHEST_TRANSFORM_DIMENSION


class RadialSum:
    """log Σ w k(|q − x|), with k(0) = 1."""

    def __init__(
        self,
        points: np.ndarray,
        weights: np.ndarray | None,
        kernel: RadialKernel,
        profile: Profile,
        rtol: float,
        algorithm: str,
        early_calls: EarlyCalls,
    ) -> None:
        self._points, self._weights, self._profile = points, weights, profile
        self._rtol, self._algorithm, self._early_calls = rtol, algorithm, early_calls
        self._kernel, (self._n, self._d) = kernel, points.shape

    def log_sums(self, queries: np.ndarray, extra: np.ndarray | None) -> np.ndarray:
        """The sum at each query, plus its `extra` if that is given."""
        method = self.method_for(queries)
        if method == "transform":
            return self._by_transform(queries, extra, skip_own=False)
        if method == "direct":
            return self._direct.log_sums(queries, np.arange(len(queries)), extra)
        order = kd_order(queries)
        logs = np.empty(len(queries))
        logs[order] = self._tree.log_sums(queries, order, extra)
        return logs

    def log_sums_at_samples(self, kept: np.ndarray | None) -> np.ndarray:
        """The sum at each sample, whose own weight counts as `kept` if that is given."""
        method = self.method_for(self._points)
        if method == "transform":
            return self._by_transform(self._points, kept, skip_own=kept is not None)
        if method == "direct":
            symmetric = self._n > costs.TOO_FEW_FOR_SYMMETRY
            return self._direct.log_sums_at_samples(self._points, kept, symmetric=symmetric)
        whole_nodes = costs.adds_whole_nodes(self._profile, self._d)
        symmetric = not whole_nodes or costs.symmetry_pays(self._job(self._points), self._own_share)
        return self._tree.log_sums_at_samples(self._points, kept, symmetric=symmetric)

    def method_for(self, queries: np.ndarray) -> str:
        if self._algorithm != "auto":
            return self._algorithm
        job = self._job(queries)
        options = {"direct": job.direct()}
        if options["direct"].call < costs.TRIVIAL:
            return "direct"
        calls = self._calls_to_come(job, queries)
        if options["direct"].call * calls < costs.least_setup(job):
            return "direct"
        options["tree"] = job.tree(0.0)
        if can_transform(self._profile, self._d):
            design = self._design()
            options["transform"] = job.transform(
                design.order, design.tiling.side, self._tiles_in_use
            )

        def cheapest() -> str:
            return min(options, key=lambda name: options[name].setup / calls + options[name].call)

        if cheapest() == "tree":  # even with every term pruned it may lose, which saves the probe
            few = job.at_samples or job.m <= LEAF
            options["tree"] = job.tree(self._own_share if few else self._share(job, queries))
        return cheapest()

    def _calls_to_come(self, job: Job, queries: np.ndarray) -> int:
        """How many calls will share a set-up: this one alone, until calls have cost a set-up.

        Methods differ in the last digits, so the calls before that point are remembered by a
        checksum, and get the same method whenever they are repeated.
        """
        if job.at_samples:
            return 1
        checksum = zlib.crc32(queries[:: 1 + job.m // LEAF].tobytes(), job.m)
        if checksum not in self._early_calls:
            if sum(self._early_calls.copy().values()) > costs.kd_build(self._n, self._d):
                return costs.CALLS_IN_A_LOOP
            self._early_calls[checksum] = job.direct().call
        return 1

    def _by_transform(
        self, queries: np.ndarray, extra: np.ndarray | None, *, skip_own: bool
    ) -> np.ndarray:
        """Use the transform where its bound holds, longer ones where they pay, and last a tree."""
        removed = None
        if extra is not None:
            own: Any = (1.0 if self._weights is None else self._weights) if skip_own else 0.0
            removed = own if own is self._weights and not extra.any() else own - extra
        sums, missed = self._transform.sums(queries, removed)
        work = self._pair_work(queries, missed)
        for level in range(1, len(costs.TRANSFORM_REACHES[self._d])):
            if work < costs.least_setup(self._job(queries)):
                break
            design = self._design(level)
            if work > costs.longer_transform(
                self._job(queries[missed]), design.order, design.tiling.side
            ):
                longer = GaussTransform(self._points, self._weights, self._profile.radius, design)
                longer.fill_in(queries, missed, removed, sums)
                missed = missed[sums[missed] < 0]
                work = self._pair_work(queries, missed)
        if not len(missed):
            return np.log(sums, out=sums)

        sums[missed] = 1.0
        logs = np.log(sums, out=sums)
        fine = costs.fine_tree_pays(work, self._n, self._d)
        if costs.nearby_tiles_pay(len(missed), len(queries), self._transform.n_tiles, self._n):
            missed = self._by_nearby_tiles(queries, missed, extra, skip_own, logs)
            if not len(missed):
                return logs
        tree = self._tree if fine else self._tile_tree
        if fine or len(missed) < costs.MANY_TO_SORT:
            missed = missed[kd_order(queries[missed])]
        else:
            missed = self._transform.sort(queries, missed).order
        logs[missed] = tree.log_sums(queries, missed, extra, self._places(tree, missed, skip_own))
        return logs

    def _places(self, summer: PairSum, rows: np.ndarray, skip_own: bool) -> np.ndarray | None:
        """Where these samples are in a tree, or -1, if they are to be skipped."""
        if not skip_own:
            return None
        places = np.zeros(self._n, np.int64)
        places[summer.tree.order] = np.arange(1, len(summer.tree.order) + 1)
        return places[rows] - 1

    def _by_nearby_tiles(
        self,
        queries: np.ndarray,
        rows: np.ndarray,
        extra: np.ndarray | None,
        skip_own: bool,
        logs: np.ndarray,
    ) -> np.ndarray:
        """Sum over the samples near some queries. Return those to which the rest may matter.

        What is near depends on the sums. The first try guesses them, and the second knows enough.
        """
        transform, log_tolerance = self._transform, math.log(tolerance_for(self._rtol) / 2)
        profile = self._profile._replace(rough=False, log2_tolerance=log_tolerance * LOG2_E)
        logs[rows] = math.log(costs.SMALLEST_USUAL_SUM * transform.total_weight / self._n)
        for spare in (0.0, math.log(2 * transform.n_tiles)):
            near, rest = transform.samples_near(queries[rows], logs[rows] + log_tolerance - spare)
            if not 0 < len(near) <= costs.most_nearby_samples(self._n):
                break
            nearby = PairSum(
                tree_in_order(self._points, near), self._weights, self._kernel, profile, prune=True
            )
            logs[rows] = nearby.log_sums(queries, rows, extra, self._places(nearby, rows, skip_own))
            if not len(rows := rows[rest > logs[rows] + log_tolerance]):
                break
        return rows

    def _pair_work(self, queries: np.ndarray, rows: np.ndarray) -> float:
        """The cost of a tree's terms for these queries, if that could be much."""
        job = Job(self._profile, self._n, len(rows), self._d)
        most = job.direct().call
        if most < costs.least_setup(job):
            return 0.0
        return most * self._share(job, queries[scattered(rows, LEAF)])

    def _job(self, queries: np.ndarray) -> Job:
        return Job(self._profile, self._n, len(queries), self._d, queries is self._points)

    def _design(self, level: int = 0) -> TransformDesign:
        reach = costs.TRANSFORM_REACHES[self._d][level]
        return design_transform(self._d, tolerance_for(self._rtol) / 2, reach)

    def _share(self, job: Job, queries: np.ndarray) -> float:
        return probes.share_visited(
            self._kernel, self._profile, self._points, queries, costs.probe_size(job)
        )

    @cached_property
    def _own_share(self) -> float:
        return self._share(self._job(self._points), self._points)

    @cached_property
    def _tiles_in_use(self) -> float:
        tile_size = self._design().tiling.tile_size * self._profile.radius
        return probes.tiles_in_use(
            self._points, tile_size, costs.probe_size(self._job(self._points))
        )

    @cached_property
    def _direct(self) -> PairSum:
        tree = tree_in_order(self._points, np.arange(self._n))
        return PairSum(tree, self._weights, self._kernel, self._profile, prune=False)

    @cached_property
    def _tree(self) -> PairSum:
        return PairSum(
            kd_tree(self._points), self._weights, self._kernel, self._profile, prune=True
        )

    @cached_property
    def _tile_tree(self) -> PairSum:
        """A tree in the transform's order: coarse, but several times cheaper than a KD-tree."""
        tree = tree_in_order(self._points, self._transform.samples.order)
        return PairSum(tree, self._weights, self._kernel, self._profile, prune=True)

    @cached_property
    def _transform(self) -> GaussTransform:
        design = self._design()
        return GaussTransform(self._points, self._weights, self._profile.radius, design)
