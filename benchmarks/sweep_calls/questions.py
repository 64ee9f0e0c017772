"""Probabilities, quantiles, levels and draws of a `KDE`, whose fit is timed too."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize, special, stats
from scipy.spatial.distance import cdist

import fastkde
from benchmarks.case import Case, Data, Peer, absolute_error
from benchmarks.sweep_calls.call import (
    UNNAMED,
    Call,
    at_samples,
    no_queries,
    unnamed,
    with_bandwidth,
)
from benchmarks.topics import grid, questions

MASSES = np.array([0.95, 0.68, 0.2])
_DRAWS_FOR_LEVELS = 1 << 16  # as many as ours, and they are less accurate for being random
_DRAWS_TO_CHECK = 10**6


def corners(data: Data) -> tuple[np.ndarray, np.ndarray]:
    """A box round the middle of the samples, wide enough to hold some in many dimensions."""
    outside = 0.2 / data.X.shape[1] ** 0.5
    low, high = np.quantile(data.X[:1000], [outside, 1 - outside], axis=0)
    return low - 0.01, high + 0.02


def scipy_kde(data: Data) -> Any:
    return stats.gaussian_kde(data.X.T, weights=data.weights)


def drawn(data: Data, H: np.ndarray, count: int) -> np.ndarray:
    """Plain draws from the density with this bandwidth matrix."""
    random, (n, d) = np.random.default_rng(2), data.X.shape
    shares = None if data.weights is None else data.weights / data.weights.sum()
    offsets = random.standard_normal((count, d)) @ np.linalg.cholesky(H).T
    return data.X[random.choice(n, count, p=shares)] + offsets


def box_error(data: Data, mass: float) -> float:
    """With Scott's bandwidth, in standard errors of a count of draws."""
    (low, high), count = corners(data), _DRAWS_TO_CHECK // data.X.shape[1]
    points = drawn(data, scipy_kde(data).covariance, count)
    share = ((low < points) & (points < high)).all(axis=1).mean()
    return abs(mass - share) / (share * (1 - share) / count) ** 0.5


def box_by_scipy(model: Any, data: Data, low: np.ndarray, high: np.ndarray) -> float:
    """SciPy's method if the queries are all the samples, and otherwise its work on those."""
    if model.d == 1:
        return model.integrate_box_1d(low[0], high[0])
    if len(data.Q) == model.n:
        return model.integrate_box(low, high)
    masses = stats.multivariate_normal.cdf(
        high - data.Q, None, model.covariance, lower_limit=low - data.Q
    )
    return masses.mean()


def box(data: Data) -> Case:
    low, high = corners(data)

    def ours(data: Data) -> float:
        model = fastkde.KDE("scott").fit(data.X, None, data.weights)
        return model.probability(*((low[0], high[0]) if len(low) == 1 else (low, high)))

    peer = Peer("SciPy", lambda model, data: box_by_scipy(model, data, low, high), scipy_kde)
    return unnamed(ours, [peer], box_error, 4)


def with_queries_in_a_box(data: Data) -> Data:
    return at_samples(data) if data.X.shape[1] > 1 else data


def below_a_corner(data: Data) -> Case:
    """With one bandwidth for each column."""
    (_, high), h = corners(data), data.extra

    def with_statsmodels(data: Data) -> np.ndarray:
        from statsmodels.nonparametric.kernel_density import KDEMultivariate

        return KDEMultivariate(data.X, "c" * len(high), [h] * len(high), rng=0).cdf(high)

    return unnamed(
        lambda data: fastkde.KDE(h).fit(data.X).probability(None, high),
        [Peer("statsmodels", with_statsmodels)],
        lambda data, mass: abs(mass / special.ndtr((high - data.X) / h).prod(axis=1).mean() - 1),
        1e-12,
    )


def intervals(data: Data) -> Case:
    width = 0.1

    def ours(data: Data) -> np.ndarray:
        return questions.ours(data).probability(data.Q, data.Q + width)

    def with_scipy(model: Any, data: Data) -> np.ndarray:
        return np.array([model.integrate_box_1d(x, x + width) for x in data.Q.ravel()])

    def error(data: Data, masses: np.ndarray) -> float:
        return absolute_error(masses, with_scipy(questions.scipy_kde(data), data))

    return unnamed(ours, [Peer("SciPy", with_scipy, questions.scipy_kde)], error, 1e-7)


def cdf(data: Data) -> Case:
    return questions.cdf_case(*UNNAMED, 1)


def quantiles(data: Data) -> Case:
    def with_scipy(model: Any, data: Data) -> list[float]:
        def excess(x: float, mass: float) -> float:
            return model.integrate_box_1d(-np.inf, x) - mass

        bracket = data.X.min() - 9 * questions.H, data.X.max() + 9 * questions.H
        return [optimize.brentq(excess, *bracket, mass) for mass in data.Q]

    def error(data: Data, points: np.ndarray) -> float:
        return absolute_error(questions.naive_cdf(replace(data, Q=points)), data.Q)

    peer = Peer("SciPy, brentq", with_scipy, questions.scipy_kde)
    return unnamed(lambda data: questions.ours(data).ppf(data.Q), [peer], error, 1e-12)


def with_masses(data: Data) -> Data:
    return replace(data, Q=np.random.default_rng(1).random(len(data.Q)))


def with_draws(data: Data) -> Data:
    data = with_bandwidth(data)
    return replace(data, Q=drawn(data, np.eye(data.X.shape[1]) * data.extra**2, _DRAWS_FOR_LEVELS))


def levels(data: Data) -> Case:
    d, h, draws = data.X.shape[1], data.extra, data.Q[:4000]

    def fitted(data: Data) -> Any:
        return fastkde.KDE(h).fit(data.X, None, data.weights)

    def on_a_grid(data: Data) -> np.ndarray:
        density = grid.grid_case(*UNNAMED, h, {1: 1024, 2: 256, 3: 64}[d]).peers[0].call(data)[1]
        values = np.sort(density, axis=None)[::-1]
        return values[values.cumsum().searchsorted(MASSES * values.sum())]

    def at_draws(_: None, data: Data) -> np.ndarray:
        """Unnormalised."""
        terms = np.exp(cdist(data.Q, data.X, "sqeuclidean") / (-2 * h * h))
        return np.quantile(np.average(terms, axis=1, weights=data.weights), 1 - MASSES)

    def error(data: Data, found: np.ndarray) -> float:
        return absolute_error((fitted(data).pdf(draws) >= found[:, None]).mean(axis=1), MASSES)

    peer = Peer("KDEpy", on_a_grid) if d <= 3 else Peer("SciPy cdist", at_draws, lambda data: None)
    return unnamed(lambda data: fitted(data).levels(MASSES), [peer], error, 0.03)


def draws(data: Data) -> Case:
    return replace(questions.sample_case(*UNNAMED), tolerance=0.1)


CALLS = {
    "probability": Call(
        box,
        weighted=True,
        widest=8,
        largest=2 * 10**6,
        queries=lambda *_: 1,
        prepare=with_queries_in_a_box,
    ),
    "probability-upright": Call(
        below_a_corner, narrowest=2, largest=8 * 10**6, queries=no_queries, prepare=with_bandwidth
    ),
    "probability-many": Call(intervals, widest=1),
    "cdf": Call(cdf, widest=1),
    "ppf": Call(quantiles, widest=1, prepare=with_masses),
    "ppf-one": Call(quantiles, widest=1, queries=lambda *_: 1, prepare=with_masses),
    "levels": Call(
        levels, weighted=True, largest=3 * 10**6, queries=no_queries, prepare=with_draws
    ),
    "sample": Call(draws, widest=2, queries=no_queries),
}
