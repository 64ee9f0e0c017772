"""KD-trees and the k-NN density."""

import math
from dataclasses import replace

import numpy as np

import fastkde
from benchmarks import datasets
from benchmarks.case import (
    Case,
    Peer,
    error_over_peak,
    last_release,
    one_at_a_time,
    relative_error,
    share_wrong,
    spot_check,
)
from benchmarks.topics import neighbour_peers as peers
from benchmarks.topics.neighbour_peers import TREES

TITLE = "Nearest neighbours"
NOTE = """\
A search includes building the tree, and returns indices and distances. Trees run much faster on
points that are in spatial order. So a row either has its points in that order already, or lets the
peer sort them within its time."""


def naive_distances(data):
    return (np.sqrt(np.einsum("ij,ij->i", gaps := data.X - q, gaps)) for q in data.Q)


def smallest(data, k):
    return np.array([np.sort(np.partition(row, k - 1)[:k]) for row in naive_distances(data)])


def distance_check(k):
    def error(found, expected):
        return error_over_peak(np.reshape(found, expected.shape), expected)

    return spot_check(lambda data: smallest(data, k), error, count=10)


def query_case(name, work, data, makers, k=10, release=False):
    return Case(
        name=f"knn-{name}",
        work=f"{k:,} neighbours, {work}",
        data=data,
        ours=lambda data: fastkde.KDTree(data.X).query(data.Q, k)[0],
        peers=[*(make(k) for make in makers), *[last_release()] * release],
        error=distance_check(k),
        tolerance=1e-14,
    )


def single_queries_case():
    def asking(fit):
        return one_at_a_time(fit, lambda tree, q: tree.query(q, 10)[0])

    others = [Peer(peer.name, asking(peer.fit)) for peer in (peers.pykdtree(10), peers.scipy(10))]
    return Case(
        name="knn-single",
        work="10 neighbours, one call for each query, 1e5 normal points in 3-D",
        data=datasets.normals(10**5, 1000, 3),
        ours=asking(lambda data: fastkde.KDTree(data.X)),
        peers=[*others, last_release()],
        error=distance_check(10),
        tolerance=1e-14,
        warm=True,
    )


def density_case(name, work, data, k, finders):
    """`finders` are peers that give the k-th distance."""

    def density(data, radii):
        n, d = data.X.shape
        return k * math.gamma(d / 2 + 1) / (n * math.pi ** (d / 2) * radii**d)

    def as_density(peer):
        return replace(peer, call=lambda *given: density(given[-1], peer.call(*given)))

    return Case(
        name=f"knn-density-{name}",
        work=f"`KNNDensity({k})`, {work}",
        data=data,
        ours=lambda data: fastkde.KNNDensity(k).fit(data.X).pdf(data.Q),
        peers=[as_density(peer) for peer in finders],
        error=spot_check(lambda data: density(data, smallest(data, k)[:, -1]), relative_error, 10),
        tolerance=1e-12,
    )


def last_column(peer):
    return replace(peer, call=lambda tree, data: peer.call(tree, data)[:, -1])


def radius_case(name, work, radius, count_only):
    def with_scipy(tree, data):
        return tree.query_ball_point(data.Q, radius, return_length=count_only, workers=-1)

    def fit_sklearn(data):
        from sklearn.neighbors import KDTree

        return KDTree(data.X)

    def search(tree, data):
        return tree.query_radius(data.Q, radius, count_only=count_only)

    def error(found, expected):
        return share_wrong(found if count_only else list(map(len, found)), expected)

    return Case(
        name=f"knn-radius-{name}",
        work=work,
        data=CITIES,
        ours=lambda data: search(fastkde.KDTree(data.X), data),
        peers=[
            Peer("SciPy", with_scipy, peers.scipy(1).fit),
            Peer("scikit-learn", search, fit_sklearn),
        ],
        error=spot_check(
            lambda d: [np.sum(row <= radius) for row in naive_distances(d)], error, 10
        ),
        tolerance=0,
    )


def flights_in_10d():
    return datasets.standardised(datasets.flights(datasets.TEN_FLIGHT_COLUMNS))


def wide_case(d, n, m):
    work = f"{n:,} normal points in {d}-D"
    return query_case(f"{d}d", work, datasets.normals(n, m, d), [peers.faiss, peers.brute_force])


CITIES = datasets.ordered(datasets.at_themselves(datasets.cities))
MILLION = datasets.normals(10**6, 10**6, 3)

CASES = [
    query_case(
        "3d", "1e6 normal points in 3-D", MILLION, [peers.pykdtree_after_sorting], release=True
    ),
    query_case(
        "3d-ordered", "1e6 normal points in 3-D, in order", datasets.ordered(MILLION), TREES
    ),
    query_case("cities", "cities at themselves, in order", CITIES, TREES, release=True),
    query_case(
        "10d",
        "327,000 flights at themselves in 10-D, in order",
        datasets.ordered(datasets.at_themselves(flights_in_10d)),
        TREES[:2],
    ),
    query_case(
        "k1000",
        "1e5 normal points in 3-D, in order",
        datasets.ordered(datasets.normals(10**5, 10**4, 3)),
        TREES[::-1],
        k=1000,
    ),
    wide_case(32, 50_000, 5000),
    wide_case(128, 50_000, 2000),
    wide_case(784, 20_000, 1000),
    single_queries_case(),
    density_case(
        "1d",
        "1e6 normal points in 1-D",
        datasets.normals(10**6, 10**6, 1),
        1000,
        [Peer("numpy.searchsorted", lambda data: peers.kth_on_a_line(data, 1000))],
    ),
    density_case(
        "cities",
        "cities at themselves, in order",
        CITIES,
        485,
        [last_column(make(485)) for make in TREES[::-1]],
    ),
    radius_case("count", "Counting the cities within 1° of each, in order", 1.0, True),
    radius_case("rows", "Listing the cities within 0.1° of each, in order", 0.1, False),
]
