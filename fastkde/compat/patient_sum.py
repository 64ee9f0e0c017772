"""The drop-ins' kernel sums, which NumPy does while they are small and not compiled."""

import sys
from functools import cached_property
from typing import cast

import numpy as np
from scipy.spatial.distance import cdist

from fastkde._geometry.whitening import Whitening
from fastkde._geometry.whitening_loops import FARTHEST
from fastkde._inputs.tables import Table
from fastkde._inputs.weights import log_sum
from fastkde._kernels.base import RadialKernel
from fastkde._runtime.patience import if_compiled
from fastkde._sums.kernel_sum import KernelSum
from fastkde._sums.profile import Profile
from fastkde._tree.tree import CHEBYSHEV, EUCLIDEAN, MANHATTAN

_SECONDS_PER_PAIR, _SECONDS_PER_COORDINATE = 1e-8, 1e-9
_PAIRS_PER_BLOCK = 1 << 14  # so that every step works in the cache
_SCIPY_METRICS = {EUCLIDEAN: "euclidean", MANHATTAN: "cityblock", CHEBYSHEV: "chebyshev"}
_SHRINK = 2.0**-600  # brings every squared distance into range


class PatientSum(KernelSum):
    """A sum of a radial kernel, whose `score` may add up every pair with NumPy."""

    def score(self, queries: Table) -> np.ndarray:
        per_query = len(self.points) * _SECONDS_PER_PAIR
        per_query += self.points.size * _SECONDS_PER_COORDINATE
        logs = if_compiled(super().score, queries, seconds=len(queries.values) * per_query)
        return queries.map(self._plain_log_density) if logs is None else logs

    def _plain_log_density(self, queries: np.ndarray) -> np.ndarray:
        logs, step = np.empty(len(queries)), 1 + _PAIRS_PER_BLOCK // len(self.points)
        with np.errstate(all="ignore"):
            queries = self._placed(queries)
            for start in range(0, len(queries), step):
                logs[start : start + step] = self._log_sums(queries[start : start + step])
        return self._normalised(logs)

    def _log_sums(self, queries: np.ndarray) -> np.ndarray:
        kernel, weights = cast(RadialKernel, self.kernel), self.weights.centred
        radii = self._radii(queries)
        if kernel.compact:
            terms = kernel.value(radii)
            return np.log((terms if weights is None else terms * weights).sum(axis=1))
        terms = self._log_weights - kernel.depth(radii)
        return np.maximum(log_sum(terms.T), -sys.float_info.max)

    def _radii(self, queries: np.ndarray) -> np.ndarray:
        """(m, n) distances in bandwidths."""
        profile = cast(Profile, self._profile)
        metric = _SCIPY_METRICS[profile.metric]
        distances = cdist(queries, self._samples, metric)
        if profile.on_sphere:  # from chords to angles
            distances = 2 * np.arcsin(np.minimum(distances / 2, 1.0))
        elif (far := distances == np.inf).any():
            shrunk = cdist(queries * _SHRINK, self._samples * _SHRINK, metric)
            distances[far] = shrunk[far] / _SHRINK
        return np.divide(distances, profile.radius, out=distances)

    def _placed(self, points: np.ndarray) -> np.ndarray:
        if not isinstance(self._place, Whitening) or self._place.is_identity:
            return self._place(points)
        origin, scales, mixing = self._place.map
        scaled = ((0.5 * points - 0.5 * origin) / scales * 2.0).clip(-FARTHEST, FARTHEST)
        return scaled @ mixing if len(mixing) else scaled

    @cached_property
    def _samples(self) -> np.ndarray:
        return self._placed(self.points)

    @cached_property
    def _log_weights(self) -> np.ndarray | float:
        return 0.0 if self.weights.centred is None else np.log(self.weights.centred)
