"""What a sum method is given: a `Problem` once, and a `Request` for each call."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastkde._kernels.base import Kernel, RadialKernel
from fastkde._sums import costs, probes
from fastkde._sums.profile import Profile
from fastkde._tree.build import kd_tree
from fastkde._tree.tree import LEAF, Tree


class Request(NamedTuple):
    """Where the sums are wanted.

    `extra` is the weight of one more sample that lies on each query and counts for it alone. With
    `at_samples` it takes the place of the sample's own weight, so zeros leave each sample out.
    """

    queries: np.ndarray  # (m, d) with m ≥ 1, in the coordinates of `Problem.points`
    extra: np.ndarray | None = None  # (m,), not negative
    at_samples: bool = False  # whether the queries are `Problem.points`

    @property
    def skips_own(self) -> bool:
        """Whether query i leaves sample i out."""
        return self.at_samples and self.extra is not None

    def own_positions(self, rows: np.ndarray, order: np.ndarray) -> np.ndarray | None:
        """Where the sample that each query of `rows` skips is among the samples `order`, or -1."""
        if not self.skips_own:
            return None
        positions = np.full(len(self.queries), -1)
        positions[order] = np.arange(len(order))
        return positions[rows]


@dataclass(eq=False)
class Problem:
    """The sum Σ wᵢ k(q − xᵢ) as a function of q, and what several methods may share to find it.

    Nothing is normalised. A built-in kernel has k(0) = 1.
    """

    points: np.ndarray  # (n, d), finite, already whitened or put on the unit sphere
    weights: np.ndarray | None  # (n,), positive, with a range centred on 1; None if all are 1
    kernel: Kernel
    profile: Profile | None  # of a radial kernel, with its radius and metric
    sides: np.ndarray  # (d,): of the hypercube kernel's window
    rtol: float

    @property
    def radial(self) -> tuple[RadialKernel, Profile]:
        """The kernel and its profile, for a method that supports only radial kernels."""
        assert isinstance(self.kernel, RadialKernel) and self.profile is not None
        return self.kernel, self.profile

    @cached_property
    def kd_tree(self) -> Tree:
        return kd_tree(self.points)

    def size(self, request: Request) -> costs.SumSize:
        n, d = self.points.shape
        return costs.SumSize(self.radial[1], n, len(request.queries), d, request.at_samples)

    def weight_removed(self, request: Request) -> np.ndarray | None:
        """(m,): what to take from the sums over all the samples to honour `request.extra`."""
        if request.extra is None:
            return None
        if not request.skips_own:
            return -request.extra
        if self.weights is None:
            return 1.0 - request.extra
        return self.weights - request.extra if request.extra.any() else self.weights

    def share_visited(self, request: Request) -> float:
        """About what share of the samples a pruned sum visits for one of the queries."""
        if request.at_samples or len(request.queries) <= LEAF:
            return self._share_at_samples
        size = costs.probe_size(len(self.points), len(request.queries))
        return probes.share_visited(*self.radial, self.points, request.queries, size)

    def terms_that_matter(self, request: Request, error: Callable[[float], float]) -> float:
        """About how many Gaussian terms of a query are too large to be taken with some error.

        That relative `error` is a function of the samples' squared spread, in bandwidths.
        """
        profile, size = self.radial[1], costs.probe_size(len(self.points), len(request.queries))
        own = float(request.at_samples and not request.skips_own)

        def rest(spread: float) -> float:
            return 2.0**profile.log2_tolerance / (2 * error(spread))

        arguments = (request.queries, own, profile.radius, rest, size)
        return probes.terms_that_matter(self.points, self.weights, *arguments)

    @cached_property
    def _share_at_samples(self) -> float:
        size = costs.probe_size(len(self.points), len(self.points))
        return probes.share_visited(*self.radial, self.points, self.points, size)
