"""Drawing from a kernel density: a sample by its weight, plus a draw from the kernel."""

import functools
from collections.abc import Iterator

import numpy as np

from fastkde._distribution.even_points import lattice_steps
from fastkde._folding.domain_sum import DomainSum
from fastkde._kernels.base import Kernel
from fastkde._kernels.catalogue import GAUSSIAN, Hypercube
from fastkde._runtime.slices import VALUES_PER_SLICE, for_slices
from fastkde._sums.kernel_sum import KernelSum
from fastkde._tree.build import kd_order

_VALUES_PER_BLOCK = 1 << 14  # so that every step works in the cache
_MOST_EVEN_COLUMNS = 32  # a lattice gains nothing beyond
_KEPT_EVEN_OFFSETS = 1 << 16

Sums = KernelSum | DomainSum


def draw_samples(sums: Sums, n: int, generator: np.random.Generator) -> np.ndarray:
    """(n, d) independent points from the density, before any folding."""
    # A generator seeded from the caller's, whose normal draws are the cheapest that NumPy has.
    generator = np.random.Generator(np.random.SFC64(generator.integers(2**63, size=4)))
    d, weights, root = sums.points.shape[1], sums.weights, _kernel_root(sums)
    points, step = np.empty((n, d)), 1 + _VALUES_PER_BLOCK // d

    def draw(start: int, stop: int) -> None:
        # Looking rows up by weight is faster for many at once.
        weighted = None if weights.given is None else weights.draw_rows(stop - start, generator)
        for first in range(start, stop, step):
            size = min(step, stop - first)
            offsets = sums.kernel.draw(size, d, generator)
            if weighted is None:
                rows = weights.draw_rows(size, generator)
            else:
                rows = weighted[first - start : first - start + size]
            points[first : first + size] = _displaced(sums.points, rows, offsets, root)

    for_slices(draw, n, 2)
    return points


def typical_samples(sums: Sums, count: int) -> Iterator[np.ndarray]:
    """Blocks of `count` points in all, spread like the density more evenly than draws are.

    Neighbouring samples share the points out evenly. That leaves little more than the kernel's own
    noise, and for a Gaussian a lattice removes most of that.
    """
    d, generator, root = sums.points.shape[1], np.random.default_rng(1), _kernel_root(sums)
    order = kd_order(sums.points)
    rows, step = order[sums.weights.take(order).even_rows(count)], 1 + VALUES_PER_SLICE // (2 * d)
    for start in range(0, count, step):
        stop = min(start + step, count)
        if has_even_offsets(sums.kernel, d):
            offsets = even_normals(d, count)[start:stop].copy()
        else:
            offsets = sums.kernel.draw(stop - start, d, generator)
        yield _displaced(sums.points, rows[start:stop], offsets, root)


def has_even_offsets(kernel: Kernel, d: int) -> bool:
    """Whether `typical_samples` has a lattice for this kernel, so that half as many will do."""
    return kernel is GAUSSIAN and d <= _MOST_EVEN_COLUMNS


def even_normals(d: int, count: int) -> np.ndarray:
    """(count, d) evenly spread standard normal points, which must not be changed."""
    return _even_normals(d, max(count, _KEPT_EVEN_OFFSETS))[:count]


@functools.lru_cache(maxsize=1)
def _even_normals(d: int, count: int) -> np.ndarray:
    from scipy.special import ndtri

    shifts = np.random.default_rng(0).random(1 + d)[1:]
    uniforms = np.arange(count)[:, None] * lattice_steps(d) + shifts
    return ndtri((uniforms - np.floor(uniforms)).clip(1e-16, None))


def _kernel_root(sums: Sums) -> np.ndarray:
    """What takes offsets from bandwidths to the data's units: a matrix, or factors for the axes."""
    bandwidth, scales = sums.bandwidth, sums.bandwidth.scales
    if bandwidth.factor is None:
        return scales[:1] if (scales == scales[0]).all() else scales
    return bandwidth.root(symmetric=isinstance(sums.kernel, Hypercube)).T


def _displaced(
    points: np.ndarray, rows: np.ndarray, offsets: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """Some rows of `points` plus offsets in bandwidths, which it may overwrite."""
    with np.errstate(over="ignore", under="ignore"):
        offsets = offsets @ root if root.ndim == 2 else np.multiply(offsets, root, out=offsets)
        offsets += points.take(rows, axis=0, mode="clip")
    return offsets
