"""Densities on a grid. Each side picks its own limits, and is checked at its own points."""

import numpy as np

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer, error_over_peak, last_release
from benchmarks.topics.sum_peers import KDEPY_KERNELS
from tests.oracles.kernel_sum import log_density

TITLE = "Grids"
NOTE = """\
We hold every value to 1e-4 of the peak, and the errors are shares of the peak. KDEpy bins the
samples and convolves, which has no error bound and costs the same for any kernel."""


def grid_case(name, work, samples, deviation, size, kernel="gaussian", target=None, release=False):
    peer_kernel, multiple = KDEPY_KERNELS[kernel]
    bandwidth, (d, make_samples) = deviation * multiple, samples

    def with_kdepy(data):
        from KDEpy import FFTKDE

        model = FFTKDE(peer_kernel, bw=deviation, norm=np.inf if kernel == "hypercube" else 2)
        points, density = model.fit(data.X, data.weights).evaluate(size if d == 1 else (size,) * d)
        points = points.reshape(-1, d)
        axes = [points[:: size ** (d - 1 - axis), axis][:size] for axis in range(d)]
        return axes, density.reshape((size,) * d)

    def error(data, grid):
        """At points spread over the upper range of the density, the peak among them."""
        axes, density = grid
        ranked = np.argsort(density, axis=None)[::-1]
        ranks = np.unique(np.geomspace(1, density.size // 2, 8).astype(int)) - 1
        indices = np.unravel_index(ranked[ranks], density.shape)
        points = np.column_stack(list(map(np.take, axes, indices, strict=True)))
        expected = np.exp(log_density(data.X, points, bandwidth, kernel, data.weights))
        return error_over_peak(density[indices], expected)

    return Case(
        name=f"grid-{name}",
        work=work,
        data=lambda: Data(make_samples()),
        ours=lambda data: (
            fastkde.KDE(bandwidth, kernel=kernel).fit(data.X, None, data.weights).grid(size)
        ),
        peers=[Peer("KDEpy", with_kdepy), *[last_release()] * release],
        target=target,
        error=error,
        tolerance=1e-4,
        grid_points=size**d,
    )


def normal(n, d):
    return d, lambda: datasets.normal(n, d)


CASES = [
    grid_case("1d", "Gaussian, 1e7 points to 1,024", normal(10**7, 1), 0.04, 1024, target=2),
    grid_case(
        "2d", "Gaussian, 1e6 points to 512²", normal(10**6, 2), 0.1, 512, target=3, release=True
    ),
    grid_case("3d", "Gaussian, 1e6 points to 64³", normal(10**6, 3), 0.14, 64),
    grid_case("cities", "Gaussian, the cities to 512², h = 0.5°", (2, datasets.cities), 0.5, 512),
    *(
        grid_case(
            f"2d-{kernel}",
            f"{kernel.title()}, 1e6 points to 512²",
            normal(10**6, 2),
            0.1,
            512,
            kernel,
        )
        for kernel in ("hypercube", "epanechnikov", "exponential")
    ),
    *(
        grid_case(
            f"2d-radius-{steps}",
            f"Epanechnikov with a radius of about {steps} steps, 1e6 points to 512²",
            normal(10**6, 2),
            deviation,
            512,
            "epanechnikov",
        )
        for steps, deviation in [(50, 0.5), (100, 1.4)]
    ),
    *(
        grid_case(
            f"2d-exponential-{n}",
            f"Exponential, {n:,} points to {size}²",
            normal(n, 2),
            n ** (-1 / 6),
            size,
            "exponential",
        )
        for n, size in [(1000, 256), (10_000, 512)]
    ),
]
