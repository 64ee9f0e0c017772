"""Kernel densities at points, on a domain and on a grid, and Bayes' rule on them."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

import fastkde
from benchmarks.case import Case, Data, Peer, absolute_error, spot_check
from benchmarks.sweep_calls.call import (
    KERNELS,
    UNNAMED,
    Call,
    at_samples,
    converting,
    deviation,
    no_queries,
    per_kernel,
    unnamed,
    with_bandwidth,
    without,
)
from benchmarks.topics import bayes, grid, kernel_sums
from tests.oracles import kernel_sum as oracle

CYCLE = 4.0


def kernel_sum(data: Data, kernel: str) -> Case:
    (n, d), h = data.X.shape, data.extra

    def ours(data: Data) -> np.ndarray:
        model = fastkde.KDE(h, kernel=kernel).fit(data.X, sample_weight=data.weights)
        return model.score_samples(data.Q)

    def fit_sklearn(data: Data) -> Any:
        from sklearn.neighbors import KernelDensity

        box = {"bandwidth": h / 2, "kernel": "tophat", "metric": "chebyshev"}
        shape = box if kernel == "hypercube" else {"bandwidth": h, "kernel": kernel}
        return KernelDensity(rtol=1e-6, **shape).fit(data.X, sample_weight=data.weights)

    def every_pair(_: None, data: Data) -> np.ndarray:
        """Unnormalised, and the tails underflow."""
        if kernel == "hypercube":
            terms = cdist(data.Q, data.X, "chebyshev") < h / 2
        else:
            terms = np.exp(oracle.LOG_PROFILES[kernel](cdist(data.Q, data.X) / h))
        return np.log(np.average(terms, axis=1, weights=data.weights))

    def expected(data: Data) -> np.ndarray:
        return oracle.log_density(data.X, data.Q, h, kernel, data.weights)

    peers = [Peer("SciPy cdist", every_pair, lambda data: None)]
    if n * d < 8 * 10**6:
        peers.append(Peer("scikit-learn", lambda model, d: model.score_samples(d.Q), fit_sklearn))
    if kernel == "gaussian" and d <= 2:
        peers.append(kernel_sums.FINUFFT[0])  # it takes no longer with weights
    error = spot_check(expected, absolute_error, 10)
    return unnamed(ours, peers, error, 1.001e-6)


def left_out(data: Data) -> Case:
    """The peers only score the samples, and are spared taking each one's own term away."""

    def ours(data: Data) -> np.ndarray:
        return fastkde.KDE(data.extra).fit(data.X, None, data.weights).loo_score_samples()

    def expected(data: Data) -> np.ndarray:
        rests = (without(data, query) for query in data.Q)
        return np.concatenate(
            [oracle.log_density(d.X, d.Q, d.extra, weights=d.weights) for d in rests]
        )

    error = spot_check(expected, absolute_error, 5)
    return replace(kernel_sum(data, "gaussian"), ours=ours, error=error)


def confined(data: Data, edge: str) -> Data:
    """With the first column bounded below at 0, or on a cycle."""
    X, Q = data.X.copy(), data.Q.copy()
    for points in (X, Q):
        points[:, 0] = abs(points[:, 0]) if edge == "bounds" else points[:, 0] % CYCLE
    return with_bandwidth(replace(data, X=X, Q=Q))


def on_a_domain(data: Data, edge: str) -> Case:
    """The peers get copies of the samples that are within 6 bandwidths of the edge."""
    d = data.X.shape[1]
    options = {edge: [(0, None) if edge == "bounds" else CYCLE, *[None] * (d - 1)]}

    def with_copies(data: Data, margin: float = 6 * data.extra) -> Data:
        x = data.X[:, 0]
        laps = range(1, 2 + int(margin / CYCLE))
        images = [-x] if edge == "bounds" else [x + s * k * CYCLE for k in laps for s in (-1, 1)]
        end = np.inf if edge == "bounds" else CYCLE
        rows = [np.flatnonzero((image > -margin) & (image < end + margin)) for image in images]
        copies = data.X[np.concatenate(rows)]
        copies[:, 0] = np.concatenate(list(map(np.take, images, rows)))
        return data.having(X=np.concatenate([data.X, copies]))

    def expected(data: Data) -> np.ndarray:
        copied = with_copies(data, 20 * data.extra)
        return oracle.log_density(copied.X, data.Q, data.extra) + np.log(
            len(copied.X) / len(data.X)
        )

    return unnamed(
        lambda data: fastkde.KDE(data.extra, **options).fit(data.X).score_samples(data.Q),
        [converting(peer, with_copies) for peer in kernel_sum(data, "gaussian").peers],
        spot_check(expected, absolute_error, 5),
        1.001e-6,
    )


def kernel_rule(data: Data) -> Case:
    return bayes.kernel_case(*UNNAMED)


def density_grid(data: Data, kernel: str, smoothing: str) -> Case:
    size = {1: 1024, 2: 256, 3: 64}[data.X.shape[1]]
    least = 0.12 if kernel == "exponential" else 0  # KDEpy refuses a narrower one
    spread = 0.5 if smoothing == "wide" else max(deviation(data), least)
    return grid.grid_case(*UNNAMED, spread, size, kernel)


CALLS = {
    "bayes-kde": Call(kernel_rule, largest=10**6, queries=per_kernel, prepare=with_bandwidth),
    "kde": Call(
        kernel_sum, (KERNELS,), weighted=True, rounds=2, queries=per_kernel, prepare=with_bandwidth
    ),
    "kde-loo": Call(
        left_out,
        weighted=True,
        largest=2 * 10**6,
        queries=no_queries,
        prepare=lambda data: with_bandwidth(at_samples(data)),
    ),
    "kde-domain": Call(
        on_a_domain,
        (("bounds", "period"),),
        largest=2 * 10**6,
        queries=lambda n, d, _: per_kernel(n, d),
        prepare=confined,
    ),
    "grid": Call(
        density_grid,
        (KERNELS, ("scott", "scott", "wide")),
        weighted=True,
        rounds=3,
        widest=3,
        queries=no_queries,
    ),
}
