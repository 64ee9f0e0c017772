"""The cleaned rows as a kernel estimate under one warp would see them."""

import math
from functools import cached_property

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._geometry.warp import Warp
from fastkde._geometry.whitening import Whitening
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._models.estimate import warped_samples
from fastkde._selection import cross_validation
from fastkde._selection.cleaning import Cleaned
from fastkde._selection.plug_in import isj
from fastkde._selection.samples import Samples
from fastkde._selection.selectors import choose

_COLLINEAR = 1e-11
_WIDEST_REFLECTED = 3.0  # times Terrell's bound, which does not hold for reflected kernels
_ROWS_PER_SQUARE = 16  # consecutive rows of the spatial order that span a square
_NEAR_A_BOUND, _DENSE_SHARE = 0.3, 0.07  # mean deviations, and of the rows
_MOST_BANDWIDTHS = 1e100  # bandwidths; squared distances stay finite


class WarpedRows:
    """`points` is (m, d), in the image `domain`, whose cycles are cut opposite most of the rows."""

    def __init__(self, samples: Samples, cleaned: Cleaned, warp: Warp | None) -> None:
        self.samples, self.cleaned, self.warp = samples, cleaned, warp
        self.points, self.shares = cleaned.points, cleaned.shares
        self.domain: Domain | None = samples.domain
        self.log_slopes = np.zeros(len(self.points))
        if warp is not None:
            self.domain, self.points = warped_samples(warp, samples.domain, cleaned.points)
            self.log_slopes = warp.log_slope(cleaned.points)
        if self.domain is not None:
            self.domain = self.domain.centred(self.points, cleaned.weights)
            self.points = self.domain.wrap(self.points)

    @property
    def recorded(self) -> np.ndarray:
        """(m, d): the rows as they were given, before they were spread over their steps."""
        return self.samples.points[self.cleaned.rows]

    @property
    def narrowing(self) -> float:
        """The factor from a bandwidth for these m rows to that for all the observations."""
        growth = max(self.cleaned.size / self.cleaned.own_size, 1.0)
        return growth ** (-1 / (self.points.shape[1] + 4))

    def are_dense_at_a_bound(self) -> bool:
        """Whether there is one column, and many of its values lie just inside a bound."""
        if self.points.shape[1] > 1 or self.domain is None or self.domain.periodic[0]:
            return False
        x, (low, high) = self.points[:, 0], self.domain.walls
        deviation = np.einsum("i,i", self.shares, np.abs(x - np.einsum("i,i", self.shares, x)))
        with np.errstate(over="ignore"):
            near = np.minimum(x - low, high - x) < _NEAR_A_BOUND * deviation
        return bool(self.shares[near].sum() > _DENSE_SHARE)

    @cached_property
    def spatial_order(self) -> np.ndarray:
        """(m,) numbers of the rows, along the last column within strips of the first."""
        order = np.argsort(self.points[:, 0])
        if self.points.shape[1] > 1:
            for strip in np.array_split(order, 1 + math.isqrt(len(order) // _ROWS_PER_SQUARE)):
                strip[:] = strip[np.argsort(self.points[strip, -1])]
        return order

    def are_collinear(self) -> bool:
        """Whether the rows lie in a subspace, where the likelihood would favour ever less width."""
        offsets = self.points - self.points[0]
        with np.errstate(under="ignore"):
            offsets = offsets / np.maximum(np.abs(offsets).max(axis=0), np.finfo(float).tiny)
            offsets /= np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-300)
            offsets /= np.maximum(np.linalg.norm(offsets, axis=0), 1e-300)
            return bool(np.linalg.eigvalsh(np.einsum("ij,ik", offsets, offsets))[0] < _COLLINEAR)

    def plain_bandwidth(self, *, any_size: bool = False) -> Bandwidth:
        """The one bandwidth for all the observations, which comes sooner if `any_size` will do."""
        part = self.cleaned.as_samples(self.samples._replace(domain=self.domain), self.points)
        if any_size and self.points.shape[1] > 1:
            return cross_validation.auto(part, sharpened=False)
        if self.are_dense_at_a_bound():
            return isj(part, _WIDEST_REFLECTED)
        return choose("auto", part, GAUSSIAN)


def in_bandwidths(bandwidth: Bandwidth, *arrays: np.ndarray) -> list[np.ndarray]:
    """Each (n, d) array as H^(−1/2) x, about one origin that lies among the rows of the first."""
    whitening = Whitening(arrays[0], bandwidth, radial=True)
    with np.errstate(over="ignore", under="ignore"):
        scaled = [whitening(points) / whitening.radius for points in arrays]
    return [points.clip(-_MOST_BANDWIDTHS, _MOST_BANDWIDTHS, out=points) for points in scaled]


def placed(points: np.ndarray, warp: Warp | None, domain: Domain | None) -> np.ndarray:
    """Any (n, d) samples, in the coordinates of `WarpedRows` with this warp and image domain."""
    points = points if warp is None else warp(points)
    return points if domain is None else domain.wrap(points)
