"""The Gaussian density, and Bayes' rule on it."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

import fastkde
from benchmarks.case import Case, Data, Peer, error_over_peak, spot_check
from benchmarks.sweep_calls.call import UNNAMED, Call, no_queries, unnamed
from benchmarks.topics import bayes, gaussian
from tests.oracles import gaussian as oracle

BATCHES = 10
Moments = tuple[float, np.ndarray, np.ndarray]  # the weight, the mean and the scatter


def covariance(data: Data) -> np.ndarray:
    return np.atleast_2d(np.cov(data.X, rowvar=False, ddof=0, aweights=data.weights))


def covariance_case(fit: Any, peer: Peer) -> Case:
    def error(data: Data, found: np.ndarray) -> float:
        return error_over_peak(found, covariance(data))

    return unnamed(lambda data: fit(data).covariance_, [peer], error, 1e-10)


def fitted(data: Data) -> Any:
    return fastkde.GaussianDensity().fit(data.X, sample_weight=data.weights)


def fit(data: Data) -> Case:
    return covariance_case(fitted, Peer("numpy.cov", covariance))


def batches(data: Data, count: int) -> list[Data]:
    size = len(data.X) // count
    parts = [slice(start, start + size) for start in range(0, len(data.X), size)]
    return [
        Data(data.X[p], weights=None if data.weights is None else data.weights[p]) for p in parts
    ]


def by_chans_formula(parts: list[Data]) -> Peer:
    def moments(data: Data) -> Moments:
        weight = len(data.X) if data.weights is None else data.weights.sum()
        return weight, np.average(data.X, axis=0, weights=data.weights), covariance(data) * weight

    def merged(one: Moments, other: Moments) -> Moments:
        weight, gap = one[0] + other[0], other[1] - one[1]
        scatter = one[2] + other[2] + np.outer(gap, gap * (one[0] * other[0] / weight))
        return weight, one[1] + gap * (other[0] / weight), scatter

    def call(data: Data) -> np.ndarray:
        weight, _, scatter = functools.reduce(merged, map(moments, parts))
        return scatter / weight

    return Peer("numpy.cov, merged", call)


def partial_fit(data: Data) -> Case:
    parts = batches(data, BATCHES)

    def ours(data: Data) -> Any:
        model = fastkde.GaussianDensity()
        for batch in parts:
            model.partial_fit(batch.X, sample_weight=batch.weights)
        return model

    return covariance_case(ours, by_chans_formula(parts))


def merge(data: Data) -> Case:
    parts = batches(data, 2)

    def ours(data: Data) -> Any:
        one, other = map(fitted, parts)
        return one.merge(other)

    return covariance_case(ours, by_chans_formula(parts))


def score(data: Data) -> Case:
    return replace(gaussian.CASES[-1], tolerance=1e-8)


def mahalanobis(data: Data) -> Case:
    def with_sklearn(data: Data) -> np.ndarray:
        from sklearn.covariance import EmpiricalCovariance

        return EmpiricalCovariance().fit(data.X).mahalanobis(data.Q)

    def with_scipy(data: Data) -> np.ndarray:
        from scipy.spatial.distance import cdist

        mean, precision = data.X.mean(axis=0, keepdims=True), np.linalg.inv(covariance(data))
        return cdist(data.Q, mean, "mahalanobis", VI=precision)[:, 0] ** 2

    def expected(data: Data) -> np.ndarray:
        return oracle.mahalanobis(data.Q, data.X.mean(axis=0), covariance(data))

    return unnamed(
        lambda data: fitted(data).mahalanobis(data.Q),
        [Peer("SciPy cdist", with_scipy), Peer("scikit-learn", with_sklearn)],
        spot_check(expected, error_over_peak),
        1e-10,
    )


def sample(data: Data) -> Case:
    n = len(data.X)

    def with_numpy(data: Data) -> np.ndarray:
        moments = data.X.mean(axis=0), covariance(data)
        return np.random.default_rng(0).multivariate_normal(*moments, n, method="cholesky")

    def error(data: Data, points: np.ndarray) -> float:
        """In standard errors of a variance."""
        return error_over_peak(covariance(Data(points)), covariance(data)) * (n / 2) ** 0.5

    return unnamed(lambda data: fitted(data).sample(n, 0), [Peer("NumPy", with_numpy)], error, 5)


def quadratic_rule(data: Data) -> Case:
    return bayes.quadratic_case(*UNNAMED)


CALLS = {
    "gaussian-fit": Call(fit, weighted=True, queries=no_queries),
    "gaussian-partial-fit": Call(
        partial_fit, weighted=True, frames=False, largest=8 * 10**6, queries=no_queries
    ),
    "gaussian-merge": Call(
        merge, weighted=True, frames=False, largest=3 * 10**6, queries=no_queries
    ),
    "gaussian-score": Call(score, queries=lambda n, d: n),
    "gaussian-mahalanobis": Call(mahalanobis, largest=8 * 10**6, queries=lambda n, d: n),
    "gaussian-sample": Call(sample, largest=8 * 10**6, queries=no_queries),
    "bayes-gaussian": Call(quadratic_rule, largest=8 * 10**6, queries=lambda n, d: n),
}
