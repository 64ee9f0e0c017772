"""Which images of a query matter: how far to look for them, and the search in batches."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth, inverse_factor, on_axes
from fastkde._geometry.domain import TOO_MANY_IMAGES, Domain
from fastkde._geometry.image_loops import MOST_IMAGES, ImageSearch, add_runs, find_images
from fastkde._geometry.ranges import column_ranges
from fastkde._kernels.base import Kernel, RadialKernel
from fastkde._kernels.catalogue import GAUSSIAN, Hypercube
from fastkde._kernels.user import UserKernel
from fastkde._kernels.user_values import kernel_values
from fastkde._runtime.arrays import scattered
from fastkde._runtime.slices import Progress, run, task_count
from fastkde._sums.kernel_sum import KernelSum

_VALUES_PER_BATCH = 1 << 23
_IMAGES_PER_TASK = 1 << 17
_LONGEST_REACH = 1e150  # its square is finite
_MARGIN = 1 + 1e-9  # keeps an image that rounding could put on either side of a support's edge
_PROBES = 32
_NO_FACTOR = np.empty((0, 0))


class Batch(NamedTuple):
    """The images of some queries. Those of the i-th are `points[places[i]:places[i + 1]]`."""

    rows: slice
    places: np.ndarray
    points: np.ndarray

    @property
    def owners(self) -> np.ndarray:
        """The query of each image."""
        return np.repeat(np.arange(self.rows.start, self.rows.stop), np.diff(self.places))

    def log_density(self, free: KernelSum, floors: np.ndarray) -> np.ndarray:
        """The free density at the images of queries whose log-densities are at least `floors`."""
        counts = np.diff(self.places)
        allowed = floors[self.rows] + np.log(0.2 / np.maximum(counts, 1))
        return free.log_density(self.points, np.repeat(allowed, counts))

    def add(self, values: np.ndarray, logs: np.ndarray) -> None:
        """Add a value for each image to the sums of these queries, all in logs."""
        per_task = task_count(len(logs), task_count(len(values), _IMAGES_PER_TASK // 8))
        run(add_runs, task_count(len(logs), per_task), values, self.places, per_task, logs)


class Reach:
    """How far from the samples to look for images, so that the rest hold under `tolerance`.

    At most N(r) = Π (2 + 2 r σⱼ / lengthⱼ) images lie within r bandwidths of a sample, where σⱼ is
    the conditional bandwidth. Its tangent, log N(r) ≤ a + b r, bounds the sum over all those beyond
    r by 2 exp(a + b r) k(r).
    """

    def __init__(
        self, kernel: Kernel, bandwidth: Bandwidth, domain: Domain, tolerance: float
    ) -> None:
        d, lengths = len(bandwidth.scales), domain.lengths
        self.n_endless = int(np.count_nonzero(lengths < np.inf))
        self.columns = np.argsort(lengths < np.inf, kind="stable")
        self.ordered = ordered = on_axes(bandwidth, self.columns)
        slopes = 1.0 if ordered.factor is None else ordered.factor.diagonal()

        # Only a radial kernel that never ends needs a reach that depends on the query.
        self._fading = kernel if isinstance(kernel, RadialKernel) and not kernel.compact else None
        self._support, self.widths = _support(kernel, bandwidth, self.n_endless > 0)
        self.log_peak = -bandwidth.log_volume() - kernel.log_volume(d)
        typical = (
            self._fading.reach(18.0 + 2 * d) if self._fading else min(self._support, _LONGEST_REACH)
        )
        with np.errstate(over="ignore", under="ignore"):
            rates = ordered.scales / lengths[self.columns] * slopes * 2
            counts = (1 + domain.confined[self.columns]) + rates * typical
        if not counts.max() < 100 * MOST_IMAGES:
            raise ValueError(TOO_MANY_IMAGES)
        self._growth, self.log_count = float((rates / counts).sum()), float(np.log(counts).sum())
        self.may_find_too_many = self.log_count > math.log(MOST_IMAGES / 10)
        self._margin = self.log_count - self._growth * typical + math.log(2 / tolerance)

        # A Gaussian factorises, and some image is within a cell of each sample on every axis.
        # If it is upright, that holds for each axis by itself.
        self.within_endless, self.extents = np.inf, np.full(d, np.inf)
        if kernel is GAUSSIAN and self.n_endless:
            with np.errstate(over="ignore", under="ignore", divide="ignore"):
                depths = 2 / rates[-self.n_endless :] ** 2
                self.within_endless = float(self._at_depth(depths.sum()))
                if bandwidth.factor is None:
                    endless, spared = self.columns[-self.n_endless :], math.log(self.n_endless)
                    self.extents[endless] = self._at_depth(depths + spared) * self.widths[endless]

    def __call__(self, logs: np.ndarray) -> np.ndarray:
        """The reach, in bandwidths, at queries whose log-densities are at least these."""
        if self._fading is None:
            return np.full(len(logs), min(self._support, _LONGEST_REACH))
        # The contract's slack grows with the depth, and at last covers any number of images.
        return self._at_depth(self.log_peak - logs * (1 - 1e-13))

    def _at_depth(self, depths: np.ndarray) -> np.ndarray:
        assert self._fading is not None
        depths = np.clip(depths + self._margin, 0.0, _LONGEST_REACH**2)
        return np.minimum(self._fading.reach(depths, self._growth), _LONGEST_REACH)


class Images:
    """Finds the images of queries that are within reach of some samples."""

    def __init__(self, points: np.ndarray, domain: Domain, reach: Reach) -> None:
        d, columns, ordered = points.shape[1], reach.columns, reach.ordered
        self.reach = reach
        self._per_task = 1 + int(_IMAGES_PER_TASK / d * math.exp(-reach.log_count))
        first, last = column_ranges(points)
        whitened = _whitened_ranges(points, first, last, ordered, columns)
        plain = np.array([*domain, first, last, reach.widths, reach.extents])[:, columns]
        axes = np.array([*plain, ordered.scales, *whitened]).T.copy()
        factor = _NO_FACTOR if ordered.factor is None else np.ascontiguousarray(ordered.factor)
        self._search = ImageSearch(columns, axes, factor, d - reach.n_endless, reach.within_endless)

    def batches(self, queries: np.ndarray, logs: np.ndarray) -> Iterator[Batch]:
        """The images of queries in the domain, whose log-densities are at least `logs`."""
        (m, d), reaches = queries.shape, self.reach(logs)
        places = np.zeros(m + 1, np.int64)
        self._find(queries, reaches, places[1:], np.empty((0, d)))
        np.cumsum(places, out=places)
        size = max(_VALUES_PER_BATCH // d, MOST_IMAGES)
        start, stop = 0, 0
        with Progress(max(1, int(places[-1]))) as progress:
            while places[stop] < places[-1]:
                progress.reach(int(places[stop]))
                start, stop = stop, int(np.searchsorted(places, places[stop] + size, "right")) - 1
                rows, local = slice(start, stop), places[start : stop + 1] - places[start]
                points = np.empty((local[-1], d))
                self._find(queries[rows], reaches[rows], local, points)
                yield Batch(rows, local, points)

    def exceed(self, count: float, queries: np.ndarray, logs: np.ndarray) -> bool:
        """Whether a typical query has more than so many images, or any might have too many."""
        if self.reach.may_find_too_many:
            return True
        probes = np.ascontiguousarray(scattered(queries, _PROBES))
        return bool(self.counts(probes, scattered(logs, _PROBES)).sum() > count * len(probes))

    def counts(self, queries: np.ndarray, logs: np.ndarray) -> np.ndarray:
        """How many images `batches` would give each query."""
        counts = np.zeros(len(queries), np.int64)
        self._find(queries, self.reach(logs), counts, queries[:0])
        return counts

    def _find(
        self, queries: np.ndarray, reaches: np.ndarray, places: np.ndarray, images: np.ndarray
    ) -> None:
        overflow, step = np.zeros(1, np.bool_), self._per_task
        arguments = (self._search, queries, reaches, step, places, images, overflow)
        run(find_images, task_count(len(queries), step), *arguments)
        if overflow[0]:
            raise ValueError(TOO_MANY_IMAGES)


def _whitened_ranges(
    points: np.ndarray, first: np.ndarray, last: np.ndarray, ordered: Bandwidth, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        extents = (last - first)[columns] / ordered.scales
        near, far = np.zeros(len(columns)), extents
        if ordered.factor is not None:
            mixing = np.zeros((len(columns), len(columns)))
            mixing[:, columns] = inverse_factor(ordered.factor) / ordered.scales
            whitened = mixing @ (points - first).T
            near, far = whitened.min(axis=1), whitened.max(axis=1)
        pad = 1e-12 * (far - near)
    finite = np.isfinite(pad)
    return np.where(finite, near - pad, -np.inf), np.where(finite, far + pad, np.inf)


def _support(kernel: Kernel, bandwidth: Bandwidth, endless: bool) -> tuple[float, np.ndarray]:
    """The radius of a ball around the kernel, and the kernel's extent on each axis over that."""
    d = len(bandwidth.scales)
    if isinstance(kernel, Hypercube):
        return _MARGIN * kernel.support(d), bandwidth.cube_extents() / math.sqrt(d)
    if isinstance(kernel, UserKernel):
        return _probed_support(kernel.function, d) if endless else np.inf, bandwidth.scales
    return _MARGIN * kernel.support(d), bandwidth.scales


def _probed_support(function: Callable[..., float], d: int) -> float:
    """A radius past which a user's kernel is 0 on many rays, with room for corners between them."""
    directions = np.vstack([np.eye(d), np.random.default_rng(0).standard_normal((32, d))])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    directions = np.vstack([directions, -directions])
    for radius in (radii := np.geomspace(1e4, 1e-4, 200)):
        if kernel_values(function, radius * directions).any():
            break
    if radius == radii[0]:
        raise ValueError(
            "A period, or bounds on both sides, needs a kernel that falls to 0 within 10,000 "
            "bandwidths, and this kernel does not. Use a kernel with lighter tails."
        )
    return 1.1 * math.sqrt(d) * float(radius)
