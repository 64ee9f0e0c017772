"""Searches, windows, and the estimators on them."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

import fastkde
from benchmarks.case import Case, Data, Peer, absolute_error, spot_check
from benchmarks.sweep_calls.call import (
    UNNAMED,
    Call,
    at_samples,
    no_queries,
    query_count,
    reach,
    unnamed,
    without,
)
from benchmarks.topics import neighbours, window
from tests.oracles import neighbours as oracle

METRICS = tuple(neighbours.POWERS)
KS = (1, 10, 100, 1000)


def search_peers(data: Data, metric: str) -> list[Any]:
    """Those that know this metric and have a chance at this size."""
    n, d = data.X.shape
    trees = neighbours.TREES[METRICS.index(metric) :] if d < 32 or n < 10**6 else ()
    return [*trees, *(neighbours.BRUTE if d >= 8 else ())]


def query(data: Data, k: int, metric: str) -> Case:
    return neighbours.query_case(*UNNAMED, k, peers=search_peers(data, metric), metric=metric)


def one_query(data: Data, k: int, metric: str) -> Case:
    """The trees are built beforehand."""

    def built(peer: Peer) -> Peer:
        return Peer(peer.name, functools.partial(peer.call, peer.fit(data)))

    case, tree = query(data, k, metric), fastkde.KDTree(data.X, metric=metric)
    peers = [built(peer) for peer in case.peers]
    return replace(case, ours=lambda data: tree.query(data.Q, k)[0], peers=peers)


def kth_distance(data: Data, k: int, metric: str) -> Case:
    def only_the_last(tree: Any, data: Data) -> np.ndarray:
        return tree.query(
            data.Q, [k], p=neighbours.POWERS[metric], workers=neighbours.threads(data)
        )

    peers = query(data, k, metric).peers
    return unnamed(
        lambda data: fastkde.KDTree(data.X, metric=metric).kth_distance(data.Q, k),
        [replace(peer, call=only_the_last) if peer.name == "SciPy" else peer for peer in peers],
        spot_check(
            lambda d: oracle.kth_distance(d.X, d.Q, k, metric), neighbours.distance_error, 10
        ),
        1e-14,
    )


def knn_density(data: Data, k: int) -> Case:
    case = neighbours.density_case(*UNNAMED, k, 1)
    brute = [neighbours.brute_force_peer(k, "euclidean", 1)] if data.X.shape[1] >= 8 else []
    return replace(
        case,
        ours=lambda data: fastkde.KNNDensity(k).fit(data.X).score_samples(data.Q),
        peers=[*brute, *(case.peers if data.X.size < 10**7 else ())],
        error=spot_check(lambda d: oracle.log_density(d.X, d.Q, k), absolute_error, 10),
    )


def knn_left_out(data: Data, k: int) -> Case:
    """A peer asks for one more neighbour, since the first is the sample itself."""

    def expected(data: Data) -> np.ndarray:
        return np.concatenate([oracle.log_density(without(data, q).X, [q], k) for q in data.Q])

    return replace(
        knn_density(data, k + 1),
        ours=lambda data: fastkde.KNNDensity(k).fit(data.X).loo_score_samples(),
        error=spot_check(expected, absolute_error, 5),
    )


def indexing_peers(data: Data, k: int, use: Any) -> list[Peer]:
    """Each passes the (m, k) distances and rows that it finds to `use(data, distances, rows)`."""
    searches = {
        "pykdtree": lambda tree, data: tree.query(data.Q, k),
        "SciPy": lambda tree, data: tree.query(data.Q, k, workers=neighbours.threads(data)),
        "scikit-learn": lambda model, data: model.kneighbors(data.Q),
    }

    def call(name: str, model: Any, data: Data) -> Any:
        return use(data, *(found.reshape(-1, k) for found in searches[name](model, data)))

    peers = [peer for peer in query(data, k, "euclidean").peers if peer.name in searches]
    return [replace(peer, call=functools.partial(call, peer.name)) for peer in peers]


def with_counts(data: Data, k: int) -> Data:
    return replace(data, weights=np.random.default_rng(1).integers(1, 4, len(data.X)) * 1.0)


def weighted_knn_density(data: Data, k: int) -> Case:
    def log_density(data: Data, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Without its constant."""
        last = (data.weights[rows].cumsum(axis=1) >= k).argmax(axis=1)
        return -data.X.shape[1] * np.log(distances[np.arange(len(rows)), last])

    def expected(data: Data) -> np.ndarray:
        return oracle.log_density(data.X.repeat(data.weights.astype(int), axis=0), data.Q, k)

    return unnamed(
        lambda data: fastkde.KNNDensity(k).fit(data.X, None, data.weights).score_samples(data.Q),
        indexing_peers(data, k, log_density),
        spot_check(expected, absolute_error, 5),
        1e-12,
    )


def with_learnable_labels(data: Data) -> Data:
    """The side of the median in the first column, but a coin's toss for every third row."""
    sides = data.X[:, 0] > np.median(data.X[:, 0])
    return replace(at_samples(data), y=np.where(np.arange(len(sides)) % 3, sides, data.y))


def error_bounds(data: Data) -> Case:
    def mistakes(data: Data, _: np.ndarray, rows: np.ndarray) -> float:
        return np.mean(data.y[rows[:, 0]] != data.y[rows[:, 1]])

    def error(data: Data, bounds: tuple[float, float]) -> float:
        """In standard errors, against a share of the rows and another rule for ties."""
        tree = neighbours.scipy_peer(2, "euclidean", 1).fit(data)
        asked = np.arange(min(len(data.X), 100_000 // data.X.shape[1] ** 2 + 300))
        first, second = tree.query(data.X[asked], 2)[1].T
        wrong = data.y[np.where(first == asked, second, first)] != data.y[asked]
        distinct = len(np.unique(data.X[asked], axis=0))
        return abs(bounds[1] - min(wrong.mean(), 0.5)) * 2 * distinct**0.5

    return unnamed(
        lambda data: fastkde.bayes_error_bounds(data.X, data.y),
        indexing_peers(data, 2, mistakes),
        error,
        3,
    )


def without_slow_build(case: Case, data: Data) -> Case:
    """scikit-learn takes seconds to build its tree on a million points, and never wins there."""
    peers = [peer for peer in case.peers if peer.name != "scikit-learn" or len(data.X) < 10**6]
    return replace(case, peers=peers)


def radius(data: Data, answer: str) -> Case:
    case = neighbours.radius_case(*UNNAMED, reach(data, "euclidean"), answer == "counts", 1)
    return without_slow_build(case, data)


def windows(data: Data) -> Case:
    return without_slow_build(window.count_case(*UNNAMED, data.extra, 1), data)


def knn_classifier(data: Data) -> Case:
    return neighbours.classifier_case(*UNNAMED, None, 1)


def per_neighbour(n: int, d: int, k: int, *_: Any) -> int:
    return query_count(n, d, k)


CALLS = {
    "query": Call(query, (KS, METRICS), rounds=2, queries=per_neighbour),
    "one-query": Call(one_query, (KS[:2], METRICS[:1]), largest=10**5, queries=lambda *_: 1),
    "kth-distance": Call(kth_distance, (KS, METRICS), largest=3 * 10**6, queries=per_neighbour),
    "knn-density": Call(knn_density, (KS,), queries=per_neighbour),
    "knn-weighted": Call(
        weighted_knn_density,
        (KS[1:],),
        largest=3 * 10**6,
        queries=per_neighbour,
        prepare=with_counts,
    ),
    "knn-loo": Call(
        knn_left_out, (KS[:2],), largest=3 * 10**6, queries=no_queries, prepare=at_samples
    ),
    "radius": Call(
        radius,
        (("counts", "rows"),),
        largest=8 * 10**6,
        queries=lambda n, d, _: query_count(n, d, n // 1000 + 30),
    ),
    "window": Call(
        windows,
        largest=8 * 10**6,
        prepare=lambda data: replace(data, extra=2 * reach(data, "chebyshev")),
    ),
    "knn-classifier": Call(knn_classifier, largest=3 * 10**6),
    "error-bounds": Call(
        error_bounds, largest=3 * 10**6, queries=no_queries, prepare=with_learnable_labels
    ),
}
