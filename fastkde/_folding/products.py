"""Direct sums of an upright Gaussian on a domain, without visiting its images one by one."""

import math

import numpy as np

from fastkde._folding.product_loops import NO_POWER, sum_folded
from fastkde._geometry.domain import Domain
from fastkde._inputs.scan import largest_magnitude
from fastkde._runtime.elementary import LOG2_E
from fastkde._runtime.slices import run, task_count
from fastkde._sums.kernel_sum import KernelSum
from fastkde._tree.build import tree_in_order
from fastkde._tree.tree import LEAF

_VALUES_PER_TASK = 1 << 18
_DEEPEST = 1e300
_NOTHING = np.empty(0)


class FoldedProducts:
    """The density of a `free` sum, added up over all the images of each query."""

    def __init__(self, free: KernelSum, domain: Domain) -> None:
        n, weights = len(free.points), free.weights.centred
        tree = tree_in_order(free.points, np.arange(n))
        self._powers = np.full(len(tree.leaves) * LEAF, NO_POWER)
        self._powers[:n] = 0.0 if weights is None else np.log2(weights)
        self._axes = np.array([*domain, tree.low[1], tree.high[1], free.bandwidth.scales])
        self._leaves, self._free = tree.leaves, free

    def log_density(
        self,
        queries: np.ndarray,
        reaches: np.ndarray | None = None,
        log_kept: np.ndarray | None = None,
    ) -> np.ndarray | None:
        """None if some query is so far out that its terms leave the loop's range.

        With `reaches`, images beyond so many bandwidths are left out.
        With `log_kept` the queries are the samples, and that is each one's share in its own sum.
        """
        log_total, kept = self._free.weights.log_centred_total, _NOTHING
        if log_kept is not None:
            kept = np.maximum((log_kept + log_total) * LOG2_E, NO_POWER)
        reaches = np.full(len(queries), math.inf) if reaches is None else reaches
        logs, step = np.empty(len(queries)), task_count(_VALUES_PER_TASK, self._leaves.size)
        arguments = (self._axes, self._leaves, self._powers, queries, reaches, kept, step, logs)
        run(sum_folded, task_count(len(queries), step), *arguments)
        logs -= log_total + self._free.log_volume
        return logs if largest_magnitude(logs[None]) < _DEEPEST else None
