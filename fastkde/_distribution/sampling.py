"""Drawing from a kernel density: a sample by its weight, plus a draw from the kernel."""

import numpy as np

from fastkde._folding.domain_sum import DomainSum, Model
from fastkde._inputs.limits import MAX_MAGNITUDE_ON_A_DOMAIN, check_size
from fastkde._inputs.weights import rows_at, running_totals
from fastkde._kernels.catalogue import Hypercube
from fastkde._runtime.slices import for_slices

_VALUES_PER_BLOCK = 1 << 14  # so that every step works in the cache
_WIDEST_FOLD = 1e8  # bandwidths per length: past it, folding loses digits and is uniform anyway


def draw_samples(model: Model, n: int, generator: np.random.Generator) -> np.ndarray:
    """(n, d) independent points from the density."""
    n_rows, d = model.points.shape
    check_size(n, d, "Drawing so many points")
    # A generator seeded from the caller's, whose normal draws are the cheapest that NumPy has.
    generator = np.random.Generator(np.random.SFC64(generator.integers(2**63, size=4)))
    root, step = kernel_root(model), 1 + _VALUES_PER_BLOCK // d
    points, weights = np.empty((n, d)), model.weights
    totals = None if weights is None else running_totals(weights)

    def draw(start: int, stop: int) -> None:
        if totals is not None:
            weighted = rows_at(totals, generator.random(stop - start) * totals[-1])
        for first in range(start, stop, step):
            size = min(step, stop - first)
            offsets = model.kernel.draw(size, d, generator)
            if totals is None:
                rows = generator.integers(n_rows, size=size)
            else:
                rows = weighted[first - start : first - start + size]
            points[first : first + size] = displace(model, root, rows, offsets, generator)

    for_slices(draw, n, 2)
    return points


def kernel_root(model: Model) -> np.ndarray:
    """What takes offsets from bandwidths to the data's units: a matrix, or factors for the axes."""
    bandwidth, scales = model.bandwidth, model.bandwidth.scales
    if bandwidth.factor is None:
        return scales[:1] if (scales == scales[0]).all() else scales
    return bandwidth.root(symmetric=isinstance(model.kernel, Hypercube)).T


def displace(
    model: Model,
    root: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    generator: np.random.Generator,
) -> np.ndarray:
    """These samples plus offsets in bandwidths, which it overwrites, folded into the domain."""
    with np.errstate(over="ignore", under="ignore"):
        offsets = offsets @ root if root.ndim == 2 else np.multiply(offsets, root, out=offsets)
        offsets += model.points.take(rows, axis=0, mode="clip")
    if not isinstance(model, DomainSum):
        return offsets
    domain = model.domain
    # Only a flat axis may have a bandwidth so large that its offsets overflow.
    scales = model.bandwidth.scales
    uniform = (scales / _WIDEST_FOLD > domain.lengths) | (scales > MAX_MAGNITUDE_ON_A_DOMAIN)
    for axis in np.flatnonzero(uniform):
        offsets[:, axis] = generator.uniform(domain.low[axis], domain.high[axis], len(rows))
    return domain.fold(offsets)
