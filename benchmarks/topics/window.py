"""Counts in a hypercube window."""

import numpy as np

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Peer, last_release, share_wrong, spot_check
from benchmarks.topics.kernel_sums import with_bandwidth

TITLE = "Window counts"
NOTE = "The queries of the trees' rows are in spatial order, which suits the peers best."


def radius(data):
    """The peers' balls are closed, so the open window is the ball one float smaller."""
    return np.nextafter(data.extra / 2, 0)


def fit_scipy(data):
    from scipy.spatial import cKDTree

    return cKDTree(data.X, leafsize=32, balanced_tree=False)


def count_with_scipy(tree, data):
    return tree.query_ball_point(data.Q, radius(data), np.inf, return_length=True, workers=-1)


def fit_sklearn(data):
    from sklearn.neighbors import KDTree

    return KDTree(data.X, metric="chebyshev")


def count_with_sklearn(tree, data):
    return tree.query_radius(data.Q, radius(data), count_only=True)


def count_on_a_line(data):
    """Searching for sorted queries is several times faster, even with their sorting."""
    x, order = np.sort(data.X[:, 0]), np.argsort(data.Q[:, 0])
    q, counts = data.Q[order, 0], np.empty(len(order), int)
    ends = np.searchsorted(x, q + data.extra / 2, "left")
    counts[order] = ends - np.searchsorted(x, q - data.extra / 2, "right")
    return counts


def count_naively(data):
    columns = np.ascontiguousarray(data.X.T)
    return [(np.abs(q[:, None] - columns) < data.extra / 2).all(axis=0).sum() for q in data.Q]


TREES = [
    Peer("SciPy", count_with_scipy, fit_scipy),
    Peer("scikit-learn", count_with_sklearn, fit_sklearn),
]


def count_case(name, work, data, side, peers=TREES):
    return Case(
        name=f"window-{name}",
        work=work,
        data=with_bandwidth(data, side),
        ours=lambda data: fastkde.window_count(data.X, data.Q, side),
        peers=peers,
        error=spot_check(count_naively, share_wrong, count=20),
        tolerance=0,
    )


CASES = [
    count_case(
        "1d",
        "1e6 normal points in 1-D, side 0.02",
        datasets.normals(10**6, 10**6, 1),
        0.02,
        [Peer("numpy.searchsorted", count_on_a_line), last_release()],
    ),
    count_case(
        "2d",
        "1e6 normal points in 2-D, side 0.2",
        datasets.ordered(datasets.normals(10**6, 10**6, 2)),
        0.2,
        [*TREES, last_release()],
    ),
    count_case(
        "flights",
        "327,000 flights at themselves in 3-D, side 15 minutes",
        datasets.ordered(datasets.at_themselves(datasets.flights)),
        15,
    ),
    count_case(
        "8d",
        "50,000 normal points in 8-D, side 2",
        datasets.ordered(datasets.normals(50_000, 5000, 8)),
        2,
    ),
]
