"""A standardised subsample on which bandwidths of any dimension are tried.

Products over the rows use `einsum`, since BLAS would leave threads spinning beside the kernel sums.
"""

import math

import numpy as np

from fastkde._folding.domain_sum import DomainSum
from fastkde._geometry.bandwidth import Bandwidth, inverse_factor
from fastkde._geometry.domain import Domain
from fastkde._inputs.weights import weight_of_others
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._models.folded import kernel_model
from fastkde._selection.column import SMOOTH_STEPS, ColumnSummary, summarise_column
from fastkde._selection.distinct_rows import (
    DistinctRows,
    combine_equal_rows,
    combine_samples,
    narrowing,
    subsample,
    weighted_median,
    with_safe_weights,
)
from fastkde._selection.neighbourhoods import Neighbourhoods
from fastkde._selection.samples import Samples
from fastkde._sums.kernel_sum import KernelSum

_FARTHEST = 1e4  # robust scales from the median
_WIDEST_CORRELATED = 96  # columns
_COLLINEAR = 1e-12  # the variance of a combination of standardised columns
_COLLINEAR_WIDTH = 0.25  # of the width that independent columns would get
_NO_FLOOR = 1e-12  # robust scales; no search comes near, and dividing by less could overflow
_HEAPED = 0.005  # the chance of a tie, beyond which a column's ties sway the likelihood
_ISOLATED = 18.0  # nats below a lone kernel's peak, which is 6 bandwidths from any other sample
FEW_EDGES = 4  # bounded or periodic axes; with more, the search ignores them
_WIDEST_SHARE = 1 / 8  # of a cycle, or of the distance between bounds
_RTOL, _RTOL_WITH_IMAGES = 1e-6, 1e-4


class SearchSample:
    """At most `most` rows of the samples, on which to compare bandwidths by leave-one-out.

    `points` is (n, d) and `weights` (n,). Points and bandwidths are in units of each column's
    robust scale, and `reference` is Scott's rule on a covariance that outliers do not sway.

    The first `len(shares)` points are one observation of each distinct row, and `shares` is the
    weight of all its copies. The other copies follow as points of their own, so leaving out one of
    the first points leaves out one observation. With `use_engine`, or on a domain, the sums come
    from the library's fast methods, and otherwise from a direct loop that compiles sooner.
    Bandwidths are diagonal unless they may be `tilted`.
    """

    def __init__(
        self, samples: Samples, most: int, *, use_engine: bool, tilted: bool = True
    ) -> None:
        self.d = d = samples.columns.width
        self._use_engine = use_engine
        samples = with_safe_weights(samples)
        domain = samples.domain
        if domain is not None:  # each axis with an edge about doubles the images to sum over
            edges = int(np.count_nonzero(np.isfinite(domain.low) | np.isfinite(domain.high)))
            if edges > FEW_EDGES:
                domain = None
            else:
                most = int(most / 2 ** ((edges - 1) / 3))
        part = subsample(samples, most)
        rows = combine_samples(part)
        columns, self._floors = _describe_columns(rows)
        frames = [(column.unit, column.centre, column.scale) for column in columns]
        self._units, self._centres, self._scales = np.array(frames).T
        rounded = all(column.step for column in columns)
        whole = part.points is samples.points and samples.population is None
        self._narrowing = 1.0 if whole else narrowing(samples, rows, rounded=rounded)
        rows = rows.without_heaps()
        if not rounded or rows.size() < 2:
            rows = rows.without_ties()
        self.size = rows.size()
        rows = rows._replace(points=self._standardised(rows.points))
        rows = rows.only((np.abs(rows.points) < _FARTHEST).all(axis=1))
        rows = rows._replace(points=rows.points.clip(-_FARTHEST, _FARTHEST))
        self._ranges = np.maximum(np.ptp(rows.points, axis=0), 1.0)
        self._set_points(rows)

        self.correlated = tilted and 1 < d <= _WIDEST_CORRELATED
        multiple = self.size ** (-1 / (d + 4))  # Scott's
        if self.correlated:
            covariance, null_space = self._covariance(rows.points)
            self.reference = from_matrix(covariance).times(multiple)
            floored = self._floors > _NO_FLOOR
            self._limits = [
                (np.eye(d)[:, floored], self._floors[floored]),
                (null_space, np.full(null_space.shape[1], _COLLINEAR_WIDTH * multiple)),
            ]
        else:
            self.reference = Bandwidth(np.full(d, multiple))
        self._domain: Domain | None = None
        if (near_others := rows.only(self._not_isolated())) is not rows or domain is not None:
            self._set_points(near_others)
        if domain is not None:
            self._domain = self._standard_domain(domain)
            if d > 1:  # even data would ask for ever wider kernels, and with them ever more images
                widest = np.maximum(self._domain.lengths * _WIDEST_SHARE, self.reference.scales)
                self._ranges = np.minimum(self._ranges, widest)

    def limited(self, bandwidth: Bandwidth) -> Bandwidth:
        """The bandwidth, cut to the data's range and widened to hide ties and collinearity."""
        bandwidth = Bandwidth(np.minimum(bandwidth.scales, self._ranges), bandwidth.factor)
        if not self.correlated:
            return Bandwidth(np.maximum(bandwidth.scales, self._floors))
        for directions, least in self._limits:
            if len(least):
                bandwidth = widened(bandwidth, directions, least)
        return bandwidth

    def left_out(self, bandwidth: Bandwidth) -> np.ndarray:
        """(m,): at each distinct row, the log-density of all the observations but one there."""
        scales, factor = bandwidth
        key = scales.tobytes(), None if factor is None else factor.tobytes()
        if key not in self._left_out:  # searches come back to the same bandwidths
            m = len(self.shares)
            if self._use_engine or self._domain is not None:
                logs = self._kernel_sum(bandwidth).log_density_left_out()[:m]
            else:
                logs = self.neighbourhoods(bandwidth).log_sums() + self._log_peak(bandwidth)
                logs -= np.log(weight_of_others(self.weights)[:m])
            self._left_out[key] = logs
        return self._left_out[key]

    def at_rows(self, bandwidth: Bandwidth) -> np.ndarray:
        """(m,): at each distinct row, the log-density of all the observations."""
        m = len(self.shares)
        if self._use_engine or self._domain is not None:
            return self._kernel_sum(bandwidth).log_density_at_samples()[:m]
        sums = np.logaddexp(self.neighbourhoods(bandwidth).log_sums(), np.log(self.weights[:m]))
        return sums + self._log_peak(bandwidth)

    def neighbourhoods(self, bandwidth: Bandwidth) -> Neighbourhoods:
        return Neighbourhoods(self.points, self.weights, self.shares, bandwidth)

    def for_all_samples(self, bandwidth: Bandwidth) -> Bandwidth:
        """The bandwidth in the data's units, narrowed as n^(−1/(d+4)) if this is a subsample."""
        scales, factor = self.limited(bandwidth.times(self._narrowing))
        return Bandwidth(scales * self._scales / self._units, factor)

    def _kernel_sum(self, bandwidth: Bandwidth) -> KernelSum | DomainSum:
        rtol = _RTOL if self._domain is None else _RTOL_WITH_IMAGES
        return kernel_model(self._domain, self.points, self.weights, GAUSSIAN, bandwidth, rtol).sums

    def _log_peak(self, bandwidth: Bandwidth) -> float:
        return -bandwidth.log_volume() - GAUSSIAN.log_volume(self.d)

    def _set_points(self, rows: DistinctRows) -> None:
        tied = rows.copies > 1 + 1e-9
        self.shares = rows.weights
        self._left_out: dict[tuple[bytes, bytes | None], np.ndarray] = {}
        self.points = np.vstack([rows.points, rows.points[tied]])
        self.weights = np.append(rows.weight_of_one, (rows.weights - rows.weight_of_one)[tied])

    def _not_isolated(self) -> np.ndarray:
        """An (m,) mask without the far outliers, one of which would decide the likelihood alone."""
        reference = self.limited(self.reference)
        depths = self._log_peak(reference) - math.log(self.size) - self.left_out(reference)
        return depths < _ISOLATED + 3 * max(weighted_median(depths, self.shares), 0)

    def _standardised(self, points: np.ndarray) -> np.ndarray:
        return (points * self._units - self._centres) / self._scales

    def _standard_domain(self, domain: Domain) -> Domain:
        """The domain in standard units, less the bounds and periods too far away to matter."""
        walls = self._standardised(np.array(domain.walls))
        low, high = np.where(np.abs(walls) < _FARTHEST, walls, [[-np.inf], [np.inf]])
        period = domain.period * self._units / self._scales
        cyclic = period < _FARTHEST
        return Domain(
            np.where(cyclic, -period / 2, low),
            np.where(cyclic, period / 2, high),
            np.where(cyclic, period, np.inf),
        )

    def _covariance(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A (d, d) covariance that far points do not sway, and its (d, k) null directions."""
        d = self.d
        # Few rows say little about correlations, and no more than d of them are always collinear.
        trust = 1 - math.exp(-self.size / (2 * d))
        whitened = centred = points
        for _ in range(3):
            squares = np.einsum("ij,ij->i", whitened, whitened)
            typical = max(weighted_median(squares, self.shares), d / 2)
            limit = typical * (1 + 8 / math.sqrt(d) + 8 / d)
            weights = self.shares * (limit / np.maximum(squares, limit)) ** 2
            weights /= weights.sum()
            centred = points - np.einsum("i,ij->j", weights, points)
            covariance = np.einsum("ij,ik", centred * weights[:, None], centred)
            variances = np.maximum(covariance.diagonal(), 1e-2)
            values, vectors = np.linalg.eigh(covariance)
            null_space = vectors[:, values < _COLLINEAR * values[-1]]
            covariance = trust * covariance + null_space @ null_space.T * _COLLINEAR_WIDTH**2
            covariance.flat[:: d + 1] += (1 - trust) * variances + self._floors**2
            whitened = np.einsum("ik,jk", centred, inverse_factor(from_matrix(covariance).root()))
        return covariance, null_space


def from_matrix(matrix: np.ndarray) -> Bandwidth:
    """The bandwidth of a (d, d) matrix H that is positive definite but for rounding."""
    d, scales = len(matrix), np.sqrt(matrix.diagonal())
    correlation = matrix / scales / scales[:, None] * (1 - d * 1e-14)
    correlation.flat[:: d + 1] = 1.0
    return Bandwidth(scales, np.linalg.cholesky(correlation))


def widened(bandwidth: Bandwidth, directions: np.ndarray, least: np.ndarray) -> Bandwidth:
    """The bandwidth, widened to the (k,) lengths `least` along (d, k) orthonormal directions."""
    marginal = directions.T @ bandwidth.root() / least[:, None]
    axes, ratios, _ = np.linalg.svd(marginal, full_matrices=False)
    if ratios[-1] >= 1:
        return bandwidth
    lacking = (directions * least) @ axes * np.sqrt(1 - np.minimum(ratios, 1) ** 2)
    return from_matrix(bandwidth.matrix() + lacking @ lacking.T)


def _describe_columns(rows: DistinctRows) -> tuple[list[ColumnSummary], np.ndarray]:
    """Each column, and the least bandwidth that keeps a search from collapsing onto its ties."""
    columns, floors = [], []
    for values in rows.points.T:
        alone = (
            rows
            if len(rows.points.T) == 1
            else combine_equal_rows(values[:, None], rows.weights, rows.weights)
        )
        column = summarise_column(alone)
        floor = SMOOTH_STEPS * column.step / column.scale
        if len(rows.points.T) > 1 and (ties := alone.tie_chance()) > _HEAPED:
            size = column.distinct.size()
            if not column.step:  # uneven levels; two of them get 0.4 of their distance
                floor = 2.1 / size
            if ties - alone.without_heaps().tie_chance() > _HEAPED:
                floor = max(floor, 1.4 * size**-0.4)
        columns.append(column)
        floors.append(floor)
    return columns, np.array(floors)
