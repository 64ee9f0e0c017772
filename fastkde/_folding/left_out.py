"""Leaving a sample out on a domain, which leaves out its images too.

They are subtracted where they are a small part of the sum. The other rows, which are isolated or
heavy, are summed again without them.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._folding.images import Batch, Images
from fastkde._inputs.weights import Weights, log_sum
from fastkde._runtime.log_sums import add_logs
from fastkde._sums.kernel_sum import KernelSum

_MOST_PAIRS_AT_ONCE = 1 << 14


class Shares(NamedTuple):
    """For each row, the logs of some shares of the total weight."""

    whole: np.ndarray
    removed: np.ndarray  # when the row is left out
    kept: np.ndarray  # of its own
    remaining: np.ndarray  # of all rows


def log_shares(weights: np.ndarray | None, n: int, frequencies: bool) -> Shares:
    """The `Shares` of n rows, each (n,). A row of `frequencies` loses only one copy."""
    if weights is None:
        whole, remaining = np.full(n, -math.log(n)), np.full(n, math.log1p(-1 / n))
        return Shares(whole, whole, np.full(n, -np.inf), remaining)
    removed = np.minimum(weights, 1.0) if frequencies else weights
    with np.errstate(divide="ignore", under="ignore"):
        logs = np.log([weights, removed, weights - removed])
        whole, removed, kept = logs - Weights(weights, n).log_total
        remaining = np.log1p(-np.exp(np.minimum(removed, 0.0)))
    heaviest = np.argmax(whole)  # the only row whose subtraction can cancel
    remaining[heaviest] = log_sum(np.append(np.delete(whole, heaviest), kept[heaviest]))
    return Shares(whole, removed, kept, remaining)


class ImagesLeftOut:
    """Adds to leave-one-out densities the terms that come from the images of other samples."""

    def __init__(self, free: KernelSum, images: Images, shares: Shares) -> None:
        self._free, self._images, self._shares = free, images, shares
        origin = np.zeros((1, free.points.shape[1]))
        self._one_kernel = KernelSum(origin, None, free.kernel, free.bandwidth, 0.0)

    def added_to(self, direct: np.ndarray) -> np.ndarray:
        """The (n,) leave-one-out log-densities on the domain, from the `direct` ones without it."""
        points, shares = self._free.points, self._shares
        everyone, own = np.full((2, len(points)), -np.inf)
        for batch in self._images.batches(points, direct):
            batch.add(batch.log_density(self._free, direct), everyone[batch.rows])
            batch.add(self._own_terms(batch, points), own[batch.rows])

        logs = direct.copy()
        rows = np.flatnonzero(everyone > -np.inf)
        with np.errstate(under="ignore", over="ignore"):
            total = np.logaddexp(direct[rows], everyone[rows] - shares.remaining[rows])
            part = np.exp(own[rows] + (shares.removed - shares.remaining)[rows] - total)
        logs[rows] = total + np.log1p(-np.minimum(part, 0.5))
        hard = rows[part > 1 / 3]
        if len(hard):
            kept = own[hard] + shares.kept[hard]
            images = np.logaddexp(self._images_of_others(hard, direct[hard]), kept)
            logs[hard] = np.logaddexp(direct[hard], images - shares.remaining[hard])
        return logs

    def at(self, rows: np.ndarray) -> np.ndarray:
        """The leave-one-out log-densities on the domain at a few of the samples."""
        points, kept = self._free.points[rows], self._shares.kept[rows]
        own = self._one_kernel.log_density(np.zeros_like(points))
        others = self._sum_of_others(rows, points, np.arange(len(rows)))
        floors = np.logaddexp(others, own + kept)
        for batch in self._images.batches(points, floors):
            batch.add(self._own_terms(batch, points), own[batch.rows])
        others = np.logaddexp(others, self._images_of_others(rows, floors))
        return np.logaddexp(others, own + kept) - self._shares.remaining[rows]

    def _own_terms(self, batch: Batch, points: np.ndarray) -> np.ndarray:
        """At each image of one of the `points`, the log of that point's kernel."""
        return self._one_kernel.log_density(batch.points - points[batch.owners])

    def _images_of_others(self, rows: np.ndarray, floors: np.ndarray) -> np.ndarray:
        """For these samples, log Σ share · K over their images and all the other samples."""
        logs = np.full(len(rows), -np.inf)
        for batch in self._images.batches(self._free.points[rows], floors):
            owners = batch.owners - batch.rows.start
            batch.add(self._sum_of_others(rows[batch.rows], batch.points, owners), logs[batch.rows])
        return logs

    def _sum_of_others(
        self, rows: np.ndarray, queries: np.ndarray, owners: np.ndarray
    ) -> np.ndarray:
        """log Σ share · K at each query, over all the samples but `rows[owner]`."""
        logs = self._sum_among(rows, queries, owners)
        rest = np.delete(np.arange(len(self._shares.whole)), rows)
        if len(rest):
            add_logs(logs, self._sum_over(rest, queries))
        return logs

    def _sum_among(self, rows: np.ndarray, queries: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """The sum over `rows` at each query, without `rows[owner]`: each half serves the other."""
        if len(rows) == 1 or not len(queries):
            return np.full(len(queries), -np.inf)
        if len(rows) * len(queries) <= _MOST_PAIRS_AT_ONCE:
            gaps = (queries - self._free.points[rows, None]).reshape(-1, queries.shape[1])
            terms = self._one_kernel.log_density(gaps).reshape(len(rows), -1)
            terms[owners, np.arange(len(queries))] = -np.inf
            return log_sum(terms + self._shares.whole[rows, None])
        logs = np.empty(len(queries))
        for half in (0, 1):
            asked = owners % 2 == half
            near = self._sum_among(rows[half::2], queries[asked], owners[asked] // 2)
            far = self._sum_over(rows[1 - half :: 2], queries[asked])
            logs[asked] = np.logaddexp(near, far)
        return logs

    def _sum_over(self, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
        free = self._free
        weights = free.weights.take(rows).given
        part = KernelSum(free.points[rows], weights, free.kernel, free.bandwidth, free.rtol)
        return part.log_density(queries) + log_sum(self._shares.whole[rows])
