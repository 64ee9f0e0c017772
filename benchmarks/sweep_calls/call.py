"""What an entry of the sweep is made of, and the rules for its queries and bandwidth."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.case import Case, Data, Peer
from benchmarks.topics.grid import KDEPY_KERNELS

KERNELS = tuple(KDEPY_KERNELS)
UNNAMED = ("", "", None)  # the topics' cases take a name, a label and data, which the sweep sets


def query_count(n: int, d: int, values_each: int = 1) -> int:
    """As many as the samples, but fewer where the work is quadratic or the answer is large."""
    pairs = {8: 10**10, 32: 2 * 10**8}.get(d, n * n)
    return min(n, pairs // n, 3 * 10**6 // values_each)


def no_queries(*_: Any) -> int:
    return 0


def per_kernel(n: int, d: int, kernel: str = "gaussian") -> int:
    """Only a line, and the Gaussian and the window on a plane, escape quadratic work."""
    linear = d == 1 or (kernel in ("gaussian", "hypercube") and d == 2)
    return n if linear else min(n, 10**10 // n // d**2 + 100)


class Call(NamedTuple):
    """A public call. `make(data, *choices)` gets one item of each of the `choices`."""

    make: Callable[..., Case]
    choices: tuple[tuple[Any, ...], ...] = ()
    weighted: bool = False  # whether a peer takes weights too
    frames: bool = True  # whether the samples are read within the time
    same_call: bool = False  # whether the peer is given frames just as we are
    rounds: int = 1  # over the sizes and widths
    largest: int = 32 * 10**6  # values in X
    narrowest: int = 1
    widest: int = 32
    queries: Callable[..., int] = lambda n, d, *choices: query_count(n, d)
    prepare: Callable[..., Data] = lambda data, *choices: data


def unnamed(
    ours: Callable[[Data], Any],
    peers: Sequence[Peer],
    error: Callable[[Data, Any], float],
    tolerance: float,
) -> Case:
    return Case(*UNNAMED, ours, peers, None, error, tolerance)


def converting(
    peer: Peer, samples: Callable[[Data], Data], queries: Callable[[Data], Data] = lambda data: data
) -> Peer:
    """A peer that first converts the samples and the queries, once each and within its time."""
    if peer.fit is None:
        return replace(peer, call=lambda data: peer.call(queries(samples(data))))

    def fit(data: Data) -> tuple[Any, Data]:
        return peer.fit(data := samples(data)), data

    def call(fitted: tuple[Any, Data], data: Data) -> Any:
        return peer.call(fitted[0], queries(fitted[1].having(Q=data.Q)))

    return replace(peer, call=call, fit=fit)


def at_samples(data: Data, *_: Any) -> Data:
    """The samples as queries too, so that a slow peer can do a share of the work on them."""
    return replace(data, Q=data.X.copy())


def without(data: Data, query: np.ndarray) -> Data:
    """The samples less the first that equals this query, which is the only one."""
    kept = np.arange(len(data.X)) != np.argmax((query == data.X).all(axis=1))
    weights = None if data.weights is None else data.weights[kept]
    return replace(data, X=data.X[kept], weights=weights, Q=query[None])


def reach(data: Data, metric: str) -> float:
    """A distance within which a query has 30 samples on average, or a thousandth of them."""
    distances = cdist(data.X[:1000], data.Q[:100], metric)
    return 1.001 * float(np.quantile(distances, max(30 / len(data.X), 1e-3))) or 0.5


def deviation(data: Data) -> float:
    """Scott's bandwidth, from a spread that ignores the tails."""
    n, d = data.X.shape
    return float(np.ptp(np.quantile(data.X[:1000], [0.16, 0.84]))) / 2 * n ** (-1 / (d + 4))


def with_bandwidth(data: Data, kernel: str = "gaussian") -> Data:
    """In many dimensions a compact kernel must be wider, to reach any sample."""
    widening = KDEPY_KERNELS[kernel][1] * max(1, data.X.shape[1] / 8) ** 0.5
    return replace(data, extra=deviation(data) * widening)
