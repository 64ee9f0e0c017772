"""The bandwidth selectors, each timed as the whole fit of a `KDE`."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize, special, stats

import fastkde
from benchmarks.case import Case, Data, Peer, error_over_peak
from benchmarks.sweep_calls.call import Call, no_queries, unnamed
from benchmarks.topics import selectors

_HELD_OUT = 500
# The rows that our cross-validations use, by the number of columns. The peer gets no more.
_CV_ROWS, _CV_ROWS_OTHERWISE, _AUTO_ROWS = {1: 65_536, 2: 8192}, 4096, 2048


def chosen(name: str, data: Data) -> np.ndarray:
    return fastkde.KDE(name).fit(data.X, None, data.weights).bandwidth_matrix_


def rule(name: str, data: Data) -> Case:
    def with_scipy(data: Data) -> np.ndarray:
        return stats.gaussian_kde(data.X.T, name, data.weights).covariance

    def error(data: Data, H: np.ndarray) -> float:
        return error_over_peak(H, with_scipy(data))

    return unnamed(functools.partial(chosen, name), [Peer("SciPy", with_scipy)], error, 1e-10)


def with_held_out_rows(data: Data, rows: int) -> Data:
    """The queries become the check, and the samples that a peer leaves out take their place.

    Rounded rows are spread over their cells, or the narrowest kernel would always score best.
    """
    held_out = data.Q
    if np.array_equal(held_out, held_out.round()):
        held_out = held_out + np.random.default_rng(0).uniform(-0.5, 0.5, held_out.shape)
    return replace(data, Q=data.X[:rows].copy() if rows else None, extra=held_out)


def held_out_shortfall(data: Data, H: np.ndarray) -> float:
    """The nats a column that a typical new row would gain from a third or thrice the width."""
    logs = [fastkde.KDE(H * f**2).fit(data.X).score_samples(data.extra) for f in (1, 1 / 3, 3)]
    return max(np.median(other - logs[0]) for other in logs[1:]) / len(H)


def data_driven(name: str, peers: list[Peer]) -> Case:
    return unnamed(functools.partial(chosen, name), peers, held_out_shortfall, 0.15)


def unless_it_fails(name: str, call: Any) -> Peer:
    """The published ISJ finds no root for many small or tied samples. The attempt is timed."""

    def attempt(data: Data) -> Any:
        try:
            return call(data)
        except ValueError:
            return None

    return Peer(name, attempt)


def isj_by_kdepy(data: Data) -> float:
    from KDEpy.bw_selection import improved_sheather_jones

    return improved_sheather_jones(data.X)


def isj_on_a_plane(data: Data) -> np.ndarray:
    from kde_diffusion import kde2d

    return kde2d(*data.X.T)[2]


def isj(data: Data) -> Case:
    calls = {"kde-diffusion": selectors.diffusion_isj, "KDEpy": isj_by_kdepy}
    return data_driven("isj", [unless_it_fails(*item) for item in calls.items()])


def binned_sheather_jones(data: Data, bins: int = 1000) -> float:
    """By the distances between as many bins as R's `bw.SJ` has."""
    x, n = data.X[:, 0], len(data.X)
    counts, edges = np.histogram(x, bins)
    pairs = np.correlate(counts * 1.0, counts * 1.0, "full")[bins - 1 :]
    pairs[1:] *= 2
    lags = np.flatnonzero(pairs)
    pairs, distances = pairs[lags], lags * (edges[1] - edges[0])

    def roughness(order: int, pilot: float) -> float:
        u = distances / pilot
        total = pairs @ (special.eval_hermitenorm(2 * order, u) * np.exp(-u * u / 2))
        return abs(total) / (n * n * pilot ** (2 * order + 1) * (2 * np.pi) ** 0.5)

    scale = min(x.std(), np.ptp(np.quantile(x, [0.25, 0.75])) / 1.349)
    second, third = (
        roughness(2, 1.24 * scale / n ** (1 / 7)),
        roughness(3, 1.23 * scale / n ** (1 / 9)),
    )
    factor = 1.357 * (second / third) ** (1 / 7)

    def excess(h: float) -> float:
        return (2 * np.pi**0.5 * n * roughness(2, factor * h ** (5 / 7))) ** -0.2 - h

    widest = 1.144 * scale * n**-0.2
    return optimize.brentq(excess, widest / 30, 2 * widest, rtol=1e-3)


def sheather_jones(data: Data) -> Case:
    return data_driven("sheather_jones", [unless_it_fails("NumPy, binned", binned_sheather_jones)])


def statsmodels_peer(data: Data, method: str) -> Peer:
    """Its whole search takes hours on all but the least jobs. There it only gets to start."""
    from statsmodels.nonparametric.kernel_density import KDEMultivariate

    (n, d), rows = data.X.shape, len(data.Q)
    if n * d <= 300:
        return Peer("statsmodels", lambda data: KDEMultivariate(data.X, "c" * d, method, rng=0).bw)

    def fit(data: Data) -> Any:
        return KDEMultivariate(data.X[:rows], "c" * d, "normal_reference", rng=0)

    def first_simplex(model: Any, data: Data) -> list[np.ndarray]:
        return [model.pdf(data.Q) for _ in range(d + 1)]

    return Peer("statsmodels, first simplex", first_simplex, fit)


def auto(data: Data) -> Case:
    """In one dimension it is `isj`."""
    plane = [unless_it_fails("kde-diffusion", isj_on_a_plane)] * (data.X.shape[1] == 2)
    return data_driven("auto", [*plane, statsmodels_peer(data, "cv_ml")])


def cross_validation(name: str, method: str) -> Call:
    def prepare(data: Data) -> Data:
        return with_held_out_rows(data, _CV_ROWS.get(data.X.shape[1], _CV_ROWS_OTHERWISE))

    return searching(
        lambda data: data_driven(name, [statsmodels_peer(data, method)]),
        prepare,
        largest=2 * 10**6,
        widest=8,
    )


def searching(make: Any, prepare: Any, **options: int) -> Call:
    return Call(make, queries=lambda n, d: min(n, _HELD_OUT), prepare=prepare, **options)


CALLS = {
    "scott": Call(functools.partial(rule, "scott"), weighted=True, queries=no_queries),
    "silverman": Call(
        functools.partial(rule, "silverman"), weighted=True, widest=2, queries=no_queries
    ),
    "isj": searching(isj, lambda data: with_held_out_rows(data, 0), widest=1, rounds=3),
    "sheather_jones": searching(
        sheather_jones, lambda data: with_held_out_rows(data, 0), widest=1, rounds=3
    ),
    "auto": searching(
        auto, lambda data: with_held_out_rows(data, _AUTO_ROWS), narrowest=2, largest=3 * 10**6
    ),
    "likelihood_cv": cross_validation("likelihood_cv", "cv_ml"),
    "least_squares_cv": cross_validation("least_squares_cv", "cv_ls"),
}
