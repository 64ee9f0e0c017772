"""Direct sums of an upright Gaussian on a domain with too many images to visit one by one."""

import numpy as np

from fastkde._core.folded_products import LANES, NO_POWER, sum_folded
from fastkde._core.kernels import LOG2_E
from fastkde._engine.domains.images import Images
from fastkde._engine.slices import run, task_count

_VALUES_PER_TASK = 1 << 18


class FoldedProducts:
    """log Σ share · k over the samples and all their images, where k(0) = 1."""

    def __init__(self, points: np.ndarray, log_shares: np.ndarray, images: Images) -> None:
        (n, d), self._images = points.shape, images
        rows = np.arange(n + -n % LANES).clip(max=n - 1)
        padded = points[rows][:, images.search.columns]
        self._blocks = np.ascontiguousarray(padded.reshape(-1, LANES, d).transpose(0, 2, 1))
        self._powers = np.append(log_shares * LOG2_E, np.full(-n % LANES, NO_POWER))

    def log_sums(
        self, queries: np.ndarray, floors: np.ndarray, log_kept: np.ndarray | None = None
    ) -> np.ndarray:
        """At queries whose log-densities are at least `floors`.

        With `log_kept` they are the samples, and that is each one's share in its own sum.
        """
        kept = np.empty(0) if log_kept is None else np.maximum(log_kept * LOG2_E, NO_POWER)
        logs, step = np.empty(len(queries)), task_count(_VALUES_PER_TASK, self._blocks.size)
        sources = (self._images.search, self._blocks, self._powers)
        targets = (queries, self._images.reach(floors), kept, step, logs)
        run(sum_folded, task_count(len(queries), step), *sources, *targets)
        return logs
