"""A standardised subsample on which bandwidths of any dimension are tried."""

import math

import numpy as np

from fastkde._engine.domain import Domain
from fastkde._engine.domain_sum import DomainSum, kernel_sum_on
from fastkde._engine.kernel_sum import KernelSum
from fastkde._engine.kernels import KERNELS
from fastkde._engine.samples import Samples
from fastkde._engine.whitening import Bandwidth
from fastkde.bandwidth.column import SMOOTH_STEPS, Column, describe
from fastkde.bandwidth.tally import Tally, merge, observations, subsample, tally, weighted_median

_FARTHEST = 1e4  # robust scales from the median
_WIDEST_CORRELATED = 128  # columns
_COLLINEAR = 1e-12  # the variance of a combination of standardised columns
_COLLINEAR_WIDTH = 0.25  # of the width that independent columns would get
_HEAPED = 0.005  # the chance of a tie that rounding does not explain
_RTOL = 1e-6


class Cloud:
    """Points in units of each column's robust scale, in which the bandwidths here are too.

    The first `len(shares)` points are one observation of each distinct row, and `shares` is the
    weight of all its copies. The other copies follow as points of their own, so leaving out one of
    the first points leaves out one observation.
    """

    def __init__(self, samples: Samples, most: int) -> None:
        samples = observations(samples)
        part = subsample(samples, most)
        rows = tally(part)
        self.d = d = samples.columns.width
        self._columns, self._floors = _describe_columns(rows)
        drawn = rows.size()
        if rows.copies.max() > 1.01:
            rows = rows.without_heaps()
        full_size = rows.size() * samples.size() / drawn if part.points is not samples.points else 0
        if not all(column.step for column in self._columns) or rows.size() < 2:
            full_size = full_size / (1 + full_size * rows.tie_chance())
            rows = rows.without_ties()
        self.size = rows.size()
        self._shrinking = min(self.size / (full_size or self.size), 1) ** (1 / (d + 4))

        points = self._standardised(rows.points)
        self.shares = rows.weights
        self.in_range = (np.abs(points) < _FARTHEST).all(axis=1)
        points = points.clip(-_FARTHEST, _FARTHEST)
        tied = rows.copies > 1 + 1e-9
        self.points = np.vstack([points, points[tied]])
        self.weights = np.append(rows.single, (rows.weights - rows.single)[tied])
        self._domain = None if samples.domain is None else self._standard_domain(samples.domain)

        self.correlated = 1 < d <= _WIDEST_CORRELATED
        multiple = self.size ** (-1 / (d + 4))  # Scott's
        if self.correlated:
            covariance, null_space = self._covariance(points)
            self.reference = from_matrix(covariance).times(multiple)
            self._least = np.hstack([np.diag(self._floors), null_space * _COLLINEAR_WIDTH * multiple])
        else:
            self.reference = Bandwidth(np.full(d, multiple))

    def floored(self, bandwidth: Bandwidth) -> Bandwidth:
        """Widened just enough, in every direction, not to show rounding, heaps or collinearity."""
        if not self.correlated:
            return Bandwidth(np.maximum(bandwidth.scales, self._floors))
        if not self._least.any():
            return bandwidth
        root = bandwidth.root()
        directions, ratios, _ = np.linalg.svd(np.linalg.solve(root, self._least), False)
        if ratios[0] <= 1:
            return bandwidth
        root = root @ directions * np.maximum(ratios, 1)
        return from_matrix(root @ root.T)

    def kernel_sum(self, bandwidth: Bandwidth, algorithm: str) -> KernelSum | DomainSum:
        arguments = (self.points, self.weights, KERNELS["gaussian"], bandwidth, _RTOL)
        return kernel_sum_on(self._domain, *arguments, algorithm=algorithm)

    def for_all_samples(self, bandwidth: Bandwidth) -> Bandwidth:
        """In the data's units, and narrowed as n^(−1/(d+4)) if this is a subsample."""
        scales, factor = self.floored(bandwidth.times(self._shrinking))
        unit, scale = np.array([(column.unit, column.scale) for column in self._columns]).T
        return Bandwidth(scales * scale / unit, factor)

    def _standardised(self, points: np.ndarray) -> np.ndarray:
        unit, centre, scale = np.array([(c.unit, c.centre, c.scale) for c in self._columns]).T
        return (points * unit - centre) / scale

    def _standard_domain(self, domain: Domain) -> Domain:
        low, high = self._standardised(np.array([domain.low, domain.high]))
        return Domain(low, high, np.where(domain.periodic, high - low, np.inf))

    def _covariance(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A covariance that far points do not sway, and the directions in which it was zero."""
        d, weights = self.d, self.shares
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
            covariance = (centred.T * weights) @ centred
            variances = np.maximum(covariance.diagonal(), 1e-2)
            values, vectors = np.linalg.eigh(covariance)
            null_space = vectors[:, values < _COLLINEAR * values[-1]]
            covariance = trust * covariance + null_space @ null_space.T * _COLLINEAR_WIDTH**2
            covariance.flat[:: d + 1] += (1 - trust) * variances + self._floors**2
            whitened = centred @ np.linalg.inv(from_matrix(covariance).root()).T
        return covariance, null_space


def from_matrix(matrix: np.ndarray) -> Bandwidth:
    """For a matrix that is positive definite but for rounding."""
    d, scales = len(matrix), np.sqrt(matrix.diagonal())
    correlation = matrix / scales / scales[:, None] * (1 - d * 1e-14)
    correlation.flat[:: d + 1] = 1.0
    return Bandwidth(scales, np.linalg.cholesky(correlation))


def _describe_columns(rows: Tally) -> tuple[list[Column], np.ndarray]:
    """Each column, and the least bandwidth for it: cross-validation would collapse onto its ties."""
    columns, floors = [], []
    for values in rows.points.T:
        alone = rows if len(rows.points.T) == 1 else merge(values[:, None], rows.weights, rows.weights)
        column = describe(alone)
        floor = SMOOTH_STEPS * column.step / column.scale
        if len(rows.points.T) > 1 and alone.tie_chance() - column.tally.tie_chance() > _HEAPED:
            # For two values this is 0.4 of their distance, at which a density equals a probability.
            floor = max(floor, 1.4 * column.tally.size() ** -0.4)
        columns.append(column)
        floors.append(floor)
    return columns, np.array(floors)
