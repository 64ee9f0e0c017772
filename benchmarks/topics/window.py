"""Counts in a hypercube window."""

import numpy as np

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer, share_wrong, spot_check

TITLE = "Window counts"


def radius(data):
    """The peers' balls are closed, so the open window is the ball one float smaller."""
    return np.nextafter(data.extra / 2, 0)


def fit_scipy(data):
    from scipy.spatial import cKDTree

    return cKDTree(data.X, leafsize=32, balanced_tree=False)


def count_with_scipy(tree, data):
    workers = -1 if len(data.X) > 500 else 1
    return tree.query_ball_point(data.Q, radius(data), np.inf, return_length=True, workers=workers)


def fit_sklearn(data):
    from sklearn.neighbors import KDTree

    return KDTree(data.X, metric="chebyshev")


def count_with_sklearn(tree, data):
    return tree.query_radius(data.Q, radius(data), count_only=True)


def count_naively(data):
    columns = np.ascontiguousarray(data.X.T)
    return [(np.abs(q[:, None] - columns) < data.extra / 2).all(axis=0).sum() for q in data.Q]


def count_case(name, work, make_points, side, share, target=2):
    return Case(
        name=f"window-{name}",
        work=work,
        data=lambda: Data(*make_points(), extra=side),
        ours=lambda data: fastkde.window_count(data.X, data.Q, side),
        peers=[
            Peer("SciPy", count_with_scipy, fit_scipy, share),
            Peer("scikit-learn", count_with_sklearn, fit_sklearn, share),
        ],
        target=target,
        error=spot_check(count_naively, share_wrong, count=50),
        tolerance=0,
    )


def normals(n, m, d):
    return lambda: (datasets.normal(n, d), datasets.normal(m, d, seed=1))


def at_themselves(load):
    return lambda: (load(),) * 2


CASES = [
    count_case("2d", "1e6 × 1e6 in 2-D, 3,000 a window", normals(10**6, 10**6, 2), 0.2, 0.005, 50),
    count_case(
        "flights",
        "327,000 flights at themselves in 3-D, side 15 minutes",
        at_themselves(datasets.flights),
        15,
        0.01,
        30,
    ),
    count_case("cities", "Cities at themselves, side 1°", at_themselves(datasets.cities), 1, 0.1),
    count_case("1d", "1e6 × 1e6 in 1-D", normals(10**6, 10**6, 1), 0.02, 0.02),
    count_case("8d", "5e4 × 5e3 in 8-D", normals(50_000, 5000, 8), 2, 0.2),
    count_case("32d", "2e4 × 2e3 in 32-D", normals(20_000, 2000, 32), 4, 0.2),
    count_case("small", "100 × 100 in 2-D", normals(100, 100, 2), 0.5, 1),
]
