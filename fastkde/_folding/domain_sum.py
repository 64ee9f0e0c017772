"""Kernel sums on a domain: the kernel's mass is reflected at bounds and wrapped round periods.

Folding space onto the domain gives p(q) = Σ f(g q) over the images g q of the query, where f is the
free density. Moving the query and not the samples also mirrors a tilted or lopsided kernel, so the
mass is 1 for any kernel and any H.
"""

import math
import operator
from functools import cached_property
from typing import Any

import numpy as np

from fastkde._folding import route_costs
from fastkde._folding.copied_samples import CopiedSamples, copy_samples
from fastkde._folding.images import Images, Reach
from fastkde._folding.left_out import ImagesLeftOut, log_shares
from fastkde._folding.products import FoldedProducts
from fastkde._folding.series import LEAST_RTOL, FoldedSeries
from fastkde._geometry.bandwidth import Bandwidth, inverse_factor, on_axes
from fastkde._geometry.domain import Domain
from fastkde._inputs.limits import MAX_MAGNITUDE_ON_A_DOMAIN
from fastkde._inputs.scan import largest_magnitude
from fastkde._inputs.tables import Table
from fastkde._kernels.base import Kernel
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._sums import costs
from fastkde._sums.kernel_sum import KernelSum, same_rows

_IMAGES_PER_COLUMN = 2  # about what a direct sum of folded products costs
_MOST_MISSED = 1 / 16  # of the rows, for which leaving out row by row still beats doing them all


def flat_axes(domain: Domain, kernel: Kernel, bandwidth: Bandwidth, tolerance: float) -> np.ndarray:
    """Where a Gaussian is so wide that it folds to a constant.

    By Poisson's formula, its sum over a lattice of step P is within 2 exp(−2π² σ² / P²) of that.
    """
    d = len(bandwidth.scales)
    lengths = map(operator.sub, domain.high.tolist(), domain.low.tolist(), strict=True)
    if kernel is not GAUSSIAN or 10 * max(bandwidth.scales.tolist()) < min(lengths):
        return np.zeros(d, np.bool_)
    widths = bandwidth.scales / np.where(domain.periodic, 1, 2)
    if bandwidth.factor is not None:
        widths = widths / np.linalg.norm(inverse_factor(bandwidth.factor), axis=0)
    with np.errstate(over="ignore"):
        return widths * (math.pi / math.sqrt(math.log(2 * d / tolerance) / 2)) > domain.lengths


class DomainSum:
    """The methods of `KernelSum`, with the same accuracy, on a domain.

    Half of `rtol` goes to the free sums, a tenth to the images left out, a tenth to a floor
    under the others, and the rest to the subtraction in `log_density_left_out`. A series
    has all of it.
    """

    def __init__(
        self,
        domain: Domain,
        points: np.ndarray,
        weights: np.ndarray | None,
        kernel: Kernel,
        bandwidth: Bandwidth,
        rtol: float,
        **options: Any,
    ) -> None:
        _refuse_huge(largest_magnitude(points))
        self.domain, self.points = domain, points
        self.kernel, self.bandwidth, self.rtol = kernel, bandwidth, rtol
        self._tolerance = min(rtol, 0.1) / 10 + 5e-14
        self.flat = flat_axes(domain, kernel, bandwidth, self._tolerance / 10)
        self.folding, self._any_flat = domain.centred(points, weights), np.count_nonzero(self.flat)
        if self._any_flat:
            self.folding = self.folding.without(self.flat)
            bandwidth = _flattened(bandwidth, self.flat, domain.lengths)
        _refuse_huge(max(bandwidth.scales.tolist()))  # only now: a flat Gaussian has no images
        self._upright = kernel is GAUSSIAN and bandwidth.factor is None
        self.free = KernelSum(self.place(points), weights, kernel, bandwidth, rtol / 2, **options)
        self.weights = self.free.weights

    @staticmethod
    def around(free: KernelSum, domain: Domain) -> DomainSum:
        """A free sum, folded onto a domain that holds its samples."""
        setting = (free.points, free.weights.given, free.kernel, free.bandwidth, free.rtol)
        return DomainSum(domain, *setting, algorithm=free.algorithm)

    def score(self, queries: Table) -> np.ndarray:
        if same_rows(queries.values, self.points):
            return self.log_density_at_samples()
        return queries.map(self.log_density)

    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None = None) -> np.ndarray:
        if (outside := self.domain.outside(queries)) is None:
            return self._at_placed(self.place(queries), log_floors)
        logs, rows = np.full(len(queries), -np.inf), np.flatnonzero(~outside)
        logs[rows] = self._at_placed(self.place(queries[rows]), _of_rows(log_floors, rows))
        return logs

    def log_density_at_samples(self) -> np.ndarray:
        return self._at_placed(self.free.points)

    def log_density_left_out(self, *, frequencies: bool = False) -> np.ndarray:
        """At each sample, the density of the others, without any image of that sample."""
        points = self.free.points
        if self._is_small(points) and len(points) > 1:
            shares = log_shares(self.weights.given, len(points), frequencies)
            if (logs := self._products.log_density(points, None, shares.kept)) is not None:
                return logs - shares.remaining
        if (logs := self._left_out_by_series(frequencies)) is not None:
            return logs
        direct = self.free.log_density_left_out(frequencies=frequencies)
        shares = log_shares(self.weights.given, len(points), frequencies)
        if (logs := self._by_products(points, direct, shares.kept)) is not None:
            return logs - shares.remaining
        return ImagesLeftOut(self.free, self._images, shares).added_to(direct)

    def place(self, points: np.ndarray) -> np.ndarray:
        """Points of the domain, in the coordinates of the `free` sum."""
        points = self.folding.wrap(points)
        return np.where(self.flat, 0.0, points) if self._any_flat else points

    def _at_placed(self, queries: np.ndarray, floors: np.ndarray | None = None) -> np.ndarray:
        if self._is_small(queries) and (logs := self._products.log_density(queries)) is not None:
            return logs
        if (series := self._series_for(len(queries))) is None:
            return self._by_free_sums(queries, floors)
        logs = series.log_density(queries, floors)
        if len(rows := np.flatnonzero(np.isnan(logs))):
            logs[rows] = self._by_free_sums(queries[rows], _of_rows(floors, rows))
        return logs

    def _left_out_by_series(self, frequencies: bool) -> np.ndarray | None:
        n = len(self.points)
        if n == 1 or (series := self._series_for(n)) is None:
            return None
        shares = log_shares(self.weights.given, n, frequencies)
        logs = series.log_density_left_out(shares)
        if len(rows := np.flatnonzero(np.isnan(logs))):
            if len(rows) > _MOST_MISSED * n or self._reach.may_find_too_many:
                return None
            logs[rows] = ImagesLeftOut(self.free, self._images, shares).at(rows)
        return logs

    def _series_for(self, m: int) -> FoldedSeries | None:
        n, d = self.points.shape
        series = self._series if route_costs.series_may_pay(n, m, d) else None
        return series if series is not None and series.serves(m) else None

    def _by_free_sums(self, queries: np.ndarray, floors: np.ndarray | None) -> np.ndarray:
        gains = costs.copying_samples_pays(len(self.points), *queries.shape)
        if not (gains and self.kernel is GAUSSIAN and (copied := self._copied)):
            return self._by_images(queries, floors)
        logs = copied.log_density(queries, floors)
        levels = _at_least(logs, floors)
        if len(rows := np.flatnonzero(levels < copied.log_floor)):
            rows = rows[self._images.counts(queries[rows], levels[rows]) > 0]
        if len(rows):
            logs[rows] = self._by_images(queries[rows], _of_rows(floors, rows))
        return logs

    def _is_small(self, queries: np.ndarray) -> bool:
        small = costs.is_small(len(self.points), *queries.shape)
        return small and self._upright and self.free.algorithm == "auto"

    def _by_products(
        self, queries: np.ndarray, floors: np.ndarray, log_kept: np.ndarray | None = None
    ) -> np.ndarray | None:
        """A direct sum of products, if it applies and beats visiting the images one by one."""
        d = queries.shape[1]
        wide = self._upright and d > costs.HIGHEST_TRANSFORM_DIMENSION
        if not (wide and self._images.exceed(_IMAGES_PER_COLUMN * d, queries, floors)):
            return None
        return self._products.log_density(queries, self._reach(floors), log_kept)

    def _by_images(self, queries: np.ndarray, floors: np.ndarray | None) -> np.ndarray:
        free, own = self.free, queries is self.free.points and floors is None
        logs = free.log_density_at_samples() if own else free.log_density(queries, floors)
        levels = _at_least(logs, floors)
        if (folded := self._by_products(queries, levels)) is not None:
            return folded
        for batch in self._images.batches(queries, levels):
            batch.add(batch.log_density(free, levels), logs[batch.rows])
        return logs

    @cached_property
    def _reach(self) -> Reach:
        return Reach(self.kernel, self.free.bandwidth, self.folding, self._tolerance * 0.9)

    @cached_property
    def _images(self) -> Images:
        return Images(self.free.points, self.folding, self._reach)

    @cached_property
    def _copied(self) -> CopiedSamples | None:
        return copy_samples(self.free, self.folding, self._reach, 0.8 * self.rtol)

    @cached_property
    def _series(self) -> FoldedSeries | None:
        applies = self.kernel is GAUSSIAN and self.free.algorithm == "auto"
        closed = applies and self.rtol > LEAST_RTOL and np.isfinite(self.folding.lengths).all()
        return FoldedSeries(self.free, self.folding, self.rtol) if closed else None

    @cached_property
    def _products(self) -> FoldedProducts:
        return FoldedProducts(self.free, self.folding)


def _of_rows(floors: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if floors is None else floors[rows]


def _at_least(logs: np.ndarray, floors: np.ndarray | None) -> np.ndarray:
    """The levels against which what is left out of these sums is measured."""
    return logs if floors is None else np.maximum(logs, floors)


def _refuse_huge(length: float) -> None:
    if length > MAX_MAGNITUDE_ON_A_DOMAIN:
        raise ValueError(
            "With bounds or a period, X and the bandwidth must be within "
            f"±{MAX_MAGNITUDE_ON_A_DOMAIN:.0e}, or their images would overflow. Rescale X."
        )


def _flattened(bandwidth: Bandwidth, flat: np.ndarray, lengths: np.ndarray) -> Bandwidth:
    """The marginal on the other axes, times a Gaussian with the peak 1 / length on flat ones."""
    scales = np.where(flat, lengths / math.sqrt(2 * math.pi), bandwidth.scales)
    others = np.flatnonzero(~flat)
    marginal = on_axes(bandwidth, others).factor
    if marginal is None:
        return Bandwidth(scales)
    factor = np.eye(len(flat))
    factor[np.ix_(others, others)] = marginal
    return Bandwidth(scales, factor)
