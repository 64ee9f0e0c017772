"""Drawing from a kernel density: a sample by its weight, plus a draw from the kernel."""

import numpy as np

from fastkde._core.kernels import COSINE, EXPONENTIAL, GAUSSIAN, LINEAR, TOPHAT
from fastkde._engine.domain_sum import DomainSum, Model
from fastkde._engine.kernels import Hypercube, Kernel, UserKernel
from fastkde._engine.slices import map_rows

_WIDEST_FOLD = 1e8  # bandwidths per length: past it, folding loses digits and is uniform anyway


def draw_samples(model: Model, n: int, generator: np.random.Generator) -> np.ndarray:
    """(n, d) independent points from the density."""
    d = model.points.shape[1]

    def draw(start: int, stop: int) -> np.ndarray:
        offsets = draw_offsets(model.kernel, stop - start, d, generator)
        rows = draw_rows(len(model.points), model.weights, stop - start, generator)
        return displace(model, rows, offsets, generator)

    return map_rows(draw, n, 2 * d)


def draw_rows(
    n_rows: int, weights: np.ndarray | None, n: int, generator: np.random.Generator
) -> np.ndarray:
    if weights is None:
        return generator.integers(n_rows, size=n)
    # A search in order stays in the cache, and gains more than the sort and the shuffle cost.
    rows = rows_at(weights, np.sort(generator.random(n)))
    generator.shuffle(rows)
    return rows


def rows_at(weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The rows at which the running weight passes these shares, each in [0, 1), of the total."""
    with np.errstate(under="ignore"):
        below = np.cumsum(weights / weights.max())
    return below[:-1].searchsorted(shares * below[-1], "right")


def draw_offsets(kernel: Kernel, n: int, d: int, generator: np.random.Generator) -> np.ndarray:
    """(n, d) draws from a built-in kernel with a bandwidth of 1."""
    if isinstance(kernel, UserKernel):
        raise ValueError("Drawing points, as sample and levels do, needs a built-in kernel.")
    if isinstance(kernel, Hypercube):
        return generator.uniform(-0.5, 0.5, (n, d))
    if kernel.shape == TOPHAT and d == 1:
        return generator.uniform(-1.0, 1.0, (n, d))
    offsets = generator.standard_normal((n, d))
    if kernel.shape != GAUSSIAN:
        lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        offsets *= (_draw_radii(kernel.shape, n, d, generator) / np.maximum(lengths, 1e-150))[
            :, None
        ]
    return offsets


def displace(
    model: Model, rows: np.ndarray, offsets: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """These samples plus offsets in bandwidths, which it overwrites, folded into the domain."""
    bandwidth = model.bandwidth
    with np.errstate(over="ignore", under="ignore"):
        if bandwidth.factor is not None:
            offsets = offsets @ bandwidth.root(symmetric=isinstance(model.kernel, Hypercube)).T
        else:
            scales = bandwidth.scales
            offsets *= scales[0] if (scales == scales[0]).all() else scales
        offsets += model.points.take(rows, axis=0)
    if not isinstance(model, DomainSum):
        return offsets
    domain = model.domain
    for axis in np.flatnonzero(bandwidth.scales / _WIDEST_FOLD > domain.lengths):
        offsets[:, axis] = generator.uniform(domain.low[axis], domain.high[axis], len(rows))
    return domain.fold(offsets)


def _draw_radii(shape: int, n: int, d: int, generator: np.random.Generator) -> np.ndarray:
    """Radii with the density r^(d−1) k(r). Beta(a, 2) is the product of U^(1/a) and U^(1/(a+1))."""
    if shape == EXPONENTIAL:
        return generator.standard_gamma(d, n)
    depths = generator.standard_exponential(n) / d
    if shape != TOPHAT:  # r is Beta(d, 2) for the linear kernel, r² Beta(d/2, 2) for Epanechnikov's
        depths += generator.standard_exponential(n) / (d + (1 if shape == LINEAR else 2))
    radii = np.exp(-depths)
    if shape == COSINE:  # it lies under Epanechnikov's, and holds at least π/4 of that
        rejected = generator.random(n) * (1 - radii * radii) > np.cos(np.pi / 2 * radii)
        if count := int(np.count_nonzero(rejected)):
            radii[rejected] = _draw_radii(shape, count, d, generator)
    return radii
