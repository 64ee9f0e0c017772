"""KD-trees, the k-NN density and the k-NN rule."""

import functools
import math
import os

import numpy as np

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer, absolute_error, share_wrong, spot_check

TITLE = "Nearest neighbours"

CORES = os.cpu_count()
POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}
TIMES = ("dep_time", "sched_dep_time", "dep_delay", "arr_time", "sched_arr_time", "arr_delay")
TEN_COLUMNS = ("month", "day", *TIMES, "air_time", "distance")


def threads(data):
    """Starting threads costs the peers more than a small job does."""
    return CORES if len(data.X) > 500 and (data.Q is None or len(data.Q) > 1) else 1


def pykdtree_peer(k, metric, share):
    def fit(data):
        from pykdtree.kdtree import KDTree

        return KDTree(data.X)

    return Peer("pykdtree", lambda tree, data: tree.query(data.Q, k)[0], fit, share)


def napf_peer(k, metric, share):
    def fit(data):
        from napf import KDT

        return KDT(data.X, metric=POWERS[metric], nthread=threads(data))

    def call(tree, data):
        return tree.knn_search(data.Q, k, nthread=threads(data))[0] ** (1 / POWERS[metric])

    return Peer("nanoflann", call, fit, share)


def scipy_peer(k, metric, share):
    def fit(data):
        from scipy.spatial import cKDTree

        return cKDTree(data.X, balanced_tree=False)

    def call(tree, data):
        return tree.query(data.Q, k, p=POWERS[metric], workers=threads(data))[0]

    return Peer("SciPy", call, fit, share)


def brute_force_peer(k, metric, share):
    def fit(data):
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=k, algorithm="brute", metric=metric).fit(data.X)

    return Peer("scikit-learn", lambda model, data: model.kneighbors(data.Q)[0], fit, share)


TREES = (pykdtree_peer, napf_peer, scipy_peer)


def naive_distances(data, metric="euclidean"):
    return (np.linalg.norm(data.X - q, POWERS[metric], axis=1) for q in data.Q)


def smallest(data, k, metric="euclidean"):
    rows = naive_distances(data, metric)
    return np.array([np.sort(np.partition(row, k - 1)[:k]) for row in rows])


def distance_error(found, expected):
    return absolute_error(np.reshape(found, expected.shape), expected) / (expected.max() or 1)


def query_case(name, work, points, k=10, target=2, share=1.0, peers=TREES, metric="euclidean"):
    return Case(
        name=f"knn-{name}",
        work=f"Build and {k:,}-NN with indices, {work}",
        data=lambda: Data(*points()),
        ours=lambda data: fastkde.KDTree(data.X, metric=metric).query(data.Q, k)[0],
        peers=[peer(k, metric, share) for peer in peers],
        target=target,
        error=spot_check(lambda data: smallest(data, k, metric), distance_error, count=10),
        tolerance=1e-14,
    )


def build_case():
    def error(data, tree):
        query = getattr(tree, "knn_search", None) or tree.query
        return float(np.max(query(data.X[::1000].copy(), 1)[0]))  # each sample finds itself

    return Case(
        name="knn-build",
        work="Build alone, 1e6 in 3-D",
        data=lambda: Data(datasets.normal(10**6, 3)),
        ours=lambda data: fastkde.KDTree(data.X),
        peers=[Peer(peer.name, peer.fit) for peer in (make(1, "euclidean", 1) for make in TREES)],
        target=1.5,
        error=error,
        tolerance=0,
    )


def density_case(name, work, points, k, share):
    def density(data, radii):
        n, d = data.X.shape
        return k * math.gamma(d / 2 + 1) / (n * math.pi ** (d / 2) * radii**d)

    def with_scipy(tree, data):
        return density(data, tree.query(data.Q, [k], workers=threads(data))[0][:, 0])

    def with_pykdtree(tree, data):
        return density(data, tree.query(data.Q, k)[0].reshape(-1, k)[:, -1])

    return Case(
        name=f"knn-density-{name}",
        work=f"Density with k = {k:,}, {work}",
        data=lambda: Data(*points()),
        ours=lambda data: fastkde.KNNDensity(k).fit(data.X).pdf(data.Q),
        peers=[
            Peer("SciPy", with_scipy, scipy_peer(k, "euclidean", share).fit, share),
            Peer("pykdtree", with_pykdtree, pykdtree_peer(k, "euclidean", share).fit, share),
        ],
        target=2,
        error=spot_check(
            lambda data: density(data, smallest(data, k)[:, -1]),
            lambda found, expected: absolute_error(np.log(found), np.log(expected)),
            count=10,
        ),
        tolerance=1e-12,
    )


def radius_case(name, work, points, radius, count_only, share):
    def with_scipy(tree, data):
        return tree.query_ball_point(
            data.Q, radius, return_length=count_only, workers=threads(data)
        )

    def fit_sklearn(data):
        from sklearn.neighbors import KDTree

        return KDTree(data.X)

    def with_sklearn(tree, data):
        return tree.query_radius(data.Q, radius, count_only=count_only)

    def error(found, expected):
        return share_wrong(found if count_only else list(map(len, found)), expected)

    return Case(
        name=f"knn-radius-{name}",
        work=work,
        data=lambda: Data(*points()),
        ours=lambda data: fastkde.KDTree(data.X).query_radius(
            data.Q, radius, count_only=count_only
        ),
        peers=[
            Peer("SciPy", with_scipy, scipy_peer(1, "euclidean", share).fit, share),
            Peer("scikit-learn", with_sklearn, fit_sklearn, share),
        ],
        target=2,
        error=spot_check(lambda data: [sum(d <= radius) for d in naive_distances(data)], error, 10),
        tolerance=0,
    )


def classifier_case(name, work, data, target, share):
    """scikit-learn breaks ties by other rules, which shows as its error on tied data."""

    def fit_sklearn(data):
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(n_jobs=threads(data)).fit(data.X, data.y)

    def vote_naively(data):
        ballots = (data.y[np.argsort(row, kind="stable")[:5]] for row in naive_distances(data))
        return [max(labels, key=list(labels).count) for labels in ballots]

    return Case(
        name=f"knn-classifier-{name}",
        work=f"KNNClassifier, fit and predict, {work}",
        data=data,
        ours=lambda data: fastkde.KNNClassifier().fit(data.X, data.y).predict(data.Q),
        peers=[Peer("scikit-learn", lambda model, data: model.predict(data.Q), fit_sklearn, share)],
        target=target,
        error=spot_check(vote_naively, share_wrong, count=30),
        tolerance=0,
    )


def normals(n, m, d):
    return lambda: (datasets.normal(n, d), datasets.normal(m, d, seed=1))


def at_themselves(load):
    return lambda: (load(), load().copy())


def cauchy():
    return np.random.default_rng(0).standard_cauchy((2, 300_000, 3))


def two_values():
    return np.repeat(datasets.normal(20_000, 1) > 0, 3, axis=1) * 1.0


@functools.cache
def flights_in_10d():
    return datasets.standardised(datasets.flights(TEN_COLUMNS))


def flights_by_origin():
    origins = datasets.flights_frame()["origin"].factorize()[0]
    return Data(datasets.flights(), datasets.flights(), origins)


def clusters_in_16d():
    X, y = datasets.clusters(50_000, 16, count=26)
    return Data(X, datasets.clusters(10_000, 16, count=26, seed=1)[0], y)


cities = at_themselves(datasets.cities)
MILLION = normals(10**6, 10**6, 3)
BRUTE = [brute_force_peer]

CASES = [
    build_case(),
    query_case("3d", "1e6 × 1e6 in 3-D", MILLION, target=5, share=0.2),
    query_case("cities", "cities at themselves", cities),
    query_case("10d", "flights at themselves in 10-D", at_themselves(flights_in_10d), 10, 3, 0.1),
    query_case("32d", "5e4 × 5e3 in 32-D", normals(50_000, 5000, 32), peers=BRUTE),
    query_case("12d", "5e4 × 5e3 in 12-D", normals(50_000, 5000, 12), peers=[*BRUTE, napf_peer]),
    query_case("few", "2e5 × 100 in 32-D", normals(200_000, 100, 32), target=1, peers=BRUTE),
    query_case("1d", "1e6 × 1e6 in 1-D", normals(10**6, 10**6, 1), share=0.2),
    query_case("k1", "cities at themselves", cities, k=1),
    query_case("k100", "cities at themselves", cities, k=100, share=0.2),
    query_case("k1000", "1e5 × 1e4 in 3-D", normals(10**5, 10**4, 3), k=1000, share=0.2),
    query_case("flights", "tied flight delays in 3-D", at_themselves(datasets.flights), share=0.2),
    query_case("two-values", "20,000 copies of 2 points", at_themselves(two_values), share=0.1),
    query_case("cauchy", "3e5 × 3e5 Cauchy in 3-D", cauchy, share=0.2),
    query_case("manhattan", "cities, Manhattan", cities, peers=TREES[1:], metric="manhattan"),
    query_case("chebyshev", "cities, Chebyshev", cities, peers=TREES[2:], metric="chebyshev"),
    query_case("small", "100 × 100 in 2-D", normals(100, 100, 2), target=1),
    density_case("1d", "1e6 × 1e6 in 1-D", normals(10**6, 10**6, 1), 1000, 0.002),
    density_case("cities", "cities at themselves", cities, 485, 0.02),
    radius_case("count", "Cities within 1° of each, counted", cities, 1.0, True, 0.1),
    radius_case("rows", "Cities within 0.1° of each, listed", cities, 0.1, False, 0.2),
    classifier_case("3d", "327,000 flights in 3-D", flights_by_origin, 5, 0.2),
    classifier_case("16d", "5e4 × 1e4 in 16-D, 26 classes", clusters_in_16d, 2, 1),
]
