"""Densities on a grid. Each side picks its own limits, and is checked at its own points."""

import math

import numpy as np

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer, error_over_peak
from tests.oracles.kernel_sum import log_density

TITLE = "Grids"

# KDEpy's name for each kernel, and our bandwidth over its own.
KDEPY_KERNELS = {
    "gaussian": ("gaussian", 1.0),
    "hypercube": ("box", math.sqrt(12)),
    "tophat": ("box", math.sqrt(3)),
    "epanechnikov": ("epa", math.sqrt(5)),
    "linear": ("tri", math.sqrt(6)),
    "cosine": ("cosine", 1 / math.sqrt(1 - 8 / math.pi**2)),
    "exponential": ("exponential", math.sqrt(0.5)),
}


def grid_case(name, work, make_samples, deviation, size, kernel="gaussian", target=2):
    peer_kernel, multiple = KDEPY_KERNELS[kernel]
    bandwidth = deviation * multiple

    def with_kdepy(data):
        from KDEpy import FFTKDE

        d = data.X.shape[1]
        model = FFTKDE(peer_kernel, bw=deviation, norm=np.inf if kernel == "hypercube" else 2)
        points, density = model.fit(data.X, data.weights).evaluate(size if d == 1 else (size,) * d)
        points = points.reshape(-1, d)
        axes = [points[:: size ** (d - 1 - axis), axis][:size] for axis in range(d)]
        return axes, density.reshape((size,) * d)

    def error(data, grid):
        """At points spread over the upper range of the density, the peak among them."""
        axes, density = grid
        ranked = np.argsort(density, axis=None)[::-1]
        ranks = np.unique(np.geomspace(1, density.size // 2, 12).astype(int)) - 1
        indices = np.unravel_index(ranked[ranks], density.shape)
        points = np.column_stack(list(map(np.take, axes, indices)))
        expected = np.exp(log_density(data.X, points, bandwidth, kernel, data.weights))
        return error_over_peak(density[indices], expected)

    return Case(
        name=f"grid-{name}",
        work=work,
        data=lambda: Data(X=make_samples()),
        ours=lambda data: (
            fastkde.KDE(bandwidth, kernel=kernel).fit(data.X, None, data.weights).grid(size)
        ),
        peers=[Peer("KDEpy", with_kdepy)],
        target=target,
        error=error,
        tolerance=1e-4,
    )


def normal(n, d):
    return lambda: datasets.normal(n, d)


CASES = [
    grid_case("1d", "1e7 points to 1,024", normal(10**7, 1), 0.04, 1024),
    grid_case("2d", "1e6 points to 512²", normal(10**6, 2), 0.1, 512, target=3),
    grid_case("3d", "1e6 points to 64³", normal(10**6, 3), 0.14, 64),
    grid_case("cities", "GeoNames cities to 512², h = 0.5°", datasets.cities, 0.5, 512),
    grid_case("small", "1,000 points to 128²", normal(1000, 2), 0.3, 128),
    grid_case(
        "1d-epanechnikov",
        "1e7 points to 1,024, epanechnikov",
        normal(10**7, 1),
        0.04,
        1024,
        "epanechnikov",
    ),
    *(
        grid_case(
            f"2d-{kernel}", f"1e6 points to 512², {kernel}", normal(10**6, 2), 0.1, 512, kernel
        )
        for kernel in list(KDEPY_KERNELS)[1:]
    ),
    grid_case(
        "2d-wide",
        "1e6 points to 512², epanechnikov of radius 50 steps",
        normal(10**6, 2),
        0.5,
        512,
        "epanechnikov",
    ),
]
