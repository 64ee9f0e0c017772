"""What the sweep times: every call at every size and width, with the other choices taken in turn.

So each call meets each kind of data, input, kernel, metric and k, without their full product.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

import fastkde
from benchmarks import datasets
from benchmarks.case import Case, Data, Peer, absolute_error, error_over_peak, spot_check
from benchmarks.topics import (
    bayes,
    drop_ins,
    gaussian,
    grid,
    kernel_sums,
    neighbours,
    questions,
    window,
)
from tests.oracles import kernel_sum as sum_oracle
from tests.oracles import neighbours as neighbour_oracle

SIZES = {"1e2": 10**2, "1e4": 10**4, "1e6": 10**6}
WIDTHS = (1, 2, 3, 8, 32)
KERNELS = tuple(grid.KDEPY_KERNELS)
METRICS = tuple(neighbours.POWERS)
KS = (1, 10, 100, 1000)
UNNAMED = (
    "",
    "",
    None,
)  # the topics' cases take a name, a label and data, which the sweep sets later


class Job(NamedTuple):
    """One row of the sweep. Making its case, which holds its data, is slow."""

    name: str
    n: int
    make: Callable[[], Case]


@functools.lru_cache(maxsize=2)
def points(kind: str, n: int, d: int) -> np.ndarray:
    """2n points, for samples and queries."""
    normal = datasets.normal(2 * n, d)
    if kind == "tied":  # in few dimensions, a typical row has tens of copies
        return np.round(normal * max((n / 20) ** (1 / d) / 4, 0.7))
    return np.exp(normal, out=normal) if kind == "skewed" else normal


def make_data(kind: str, n: int, d: int, m: int) -> Data:
    both, random = points(kind, n, d), np.random.default_rng(1)
    weights = random.exponential(size=n) if kind == "weighted" else None
    return Data(both[:n], both[n : n + m] if m else None, random.integers(2, size=n), weights)


def query_count(n: int, d: int, values_each: int = 1) -> int:
    """As many as the samples, but fewer where the work is quadratic or the answer is large."""
    pairs = {8: 10**10, 32: 2 * 10**8}.get(d, n * n)
    return min(n, pairs // n, 3 * 10**6 // values_each)


def reach(data: Data, metric: str) -> float:
    """A distance within which a query has 30 samples on average, or a thousandth of them."""
    distances = cdist(data.X[:1000], data.Q[:100], metric)
    return 1.001 * float(np.quantile(distances, max(30 / len(data.X), 1e-3))) or 0.5


def deviation(data: Data) -> float:
    """Scott's bandwidth, from a spread that ignores the tails."""
    n, d = data.X.shape
    return float(np.ptp(np.quantile(data.X[:1000], [0.16, 0.84]))) / 2 * n ** (-1 / (d + 4))


def bandwidth(data: Data, kernel: str = "gaussian") -> float:
    """In many dimensions a compact kernel must be wider, to reach any sample."""
    return deviation(data) * grid.KDEPY_KERNELS[kernel][1] * max(1, data.X.shape[1] / 8) ** 0.5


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


def knn_density(data: Data, k: int) -> Case:
    case = neighbours.density_case(*UNNAMED, k, 1)
    brute = [neighbours.brute_force_peer(k, "euclidean", 1)] if data.X.shape[1] >= 8 else []
    return replace(
        case,
        ours=lambda data: fastkde.KNNDensity(k).fit(data.X).score_samples(data.Q),
        peers=[*brute, *(case.peers if data.X.size < 10**7 else ())],
        error=spot_check(lambda d: neighbour_oracle.log_density(d.X, d.Q, k), absolute_error, 10),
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


def gaussian_fit(data: Data) -> Case:
    def ours(data: Data) -> np.ndarray:
        return fastkde.GaussianDensity().fit(data.X, sample_weight=data.weights).covariance_

    def with_numpy(data: Data) -> np.ndarray:
        return np.atleast_2d(np.cov(data.X, rowvar=False, ddof=0, aweights=data.weights))

    return replace(
        gaussian.CASES[0],
        ours=ours,
        peers=[Peer("numpy.cov", with_numpy)],
        error=lambda data, found: error_over_peak(found, with_numpy(data)),
        tolerance=1e-10,
    )


def gaussian_score(data: Data) -> Case:
    return replace(gaussian.CASES[-1], tolerance=1e-8)


def quadratic_rule(data: Data) -> Case:
    return bayes.quadratic_case(*UNNAMED)


def kernel_rule(data: Data) -> Case:
    return bayes.kernel_case(*UNNAMED)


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
            terms = np.exp(sum_oracle.LOG_PROFILES[kernel](cdist(data.Q, data.X) / h))
        return np.log(np.average(terms, axis=1, weights=data.weights))

    def expected(data: Data) -> np.ndarray:
        return sum_oracle.log_density(data.X, data.Q, h, kernel, data.weights)

    peers = [Peer("SciPy cdist", every_pair, lambda data: None)]
    if n * d < 8 * 10**6:
        peers.append(Peer("scikit-learn", lambda model, d: model.score_samples(d.Q), fit_sklearn))
    if kernel == "gaussian" and d <= 2:
        peers.append(kernel_sums.FINUFFT[0])  # it takes no longer with weights
    error = spot_check(expected, absolute_error, 10)
    return Case("", "", lambda: data, ours, peers, None, error, 1.001e-6)


def density_grid(data: Data, kernel: str, smoothing: str) -> Case:
    size = {1: 1024, 2: 256, 3: 64}[data.X.shape[1]]
    least = 0.12 if kernel == "exponential" else 0  # KDEpy refuses a narrower one
    spread = 0.5 if smoothing == "wide" else max(deviation(data), least)
    return grid.grid_case(*UNNAMED, spread, size, kernel)


def drop_in(name: str, data: Data) -> Case:
    return drop_ins.case(name, *UNNAMED, None)


def cdf(data: Data) -> Case:
    return questions.cdf_case(*UNNAMED, 1)


def draws(data: Data) -> Case:
    return replace(questions.sample_case(*UNNAMED), tolerance=0.1)  # a skewed variance is noisy


def plain(data: Data, names: str = "XQ") -> Data:
    """The data with arrays in place of these frames."""
    frames = {name: getattr(data, name) for name in names if hasattr(getattr(data, name), "iloc")}
    return replace(data, **{name: np.ascontiguousarray(f.to_numpy()) for name, f in frames.items()})


def with_frames(case: Case, data: Data) -> Case:
    """Every side gets pandas frames. A peer converts each of them once, within its time."""
    import pandas

    def converting(peer: Peer) -> Peer:
        if peer.fit is None:
            return replace(peer, call=lambda data: peer.call(plain(data)))

        def fit(data: Data) -> tuple[Any, Any]:
            return peer.fit(data := plain(data, "X")), data.X

        def call(fitted: tuple[Any, Any], data: Data) -> Any:
            return peer.call(fitted[0], plain(replace(data, X=fitted[1]), "Q"))

        return replace(peer, call=call, fit=fit)

    def frame(rows: Any) -> Any:
        return None if rows is None else pandas.DataFrame(rows).add_prefix("x")

    framed = replace(data, X=frame(data.X), Q=frame(data.Q))
    return replace(case, data=lambda: framed, peers=list(map(converting, case.peers)))


class Call(NamedTuple):
    """A public call. `make(data, *choices)` gets one item of each of the `choices`."""

    make: Callable[..., Case]
    choices: tuple[tuple[Any, ...], ...] = ()
    weighted: bool = False  # whether a peer takes weights too
    rounds: int = 1  # over the sizes and widths
    largest: int = 32 * 10**6  # values in X
    widest: int = 32
    queries: Callable[..., int] = lambda n, d, *choices: query_count(n, d)
    extra: Callable[..., Any] = lambda data, *choices: None  # for `Data.extra`


def per_neighbour(n: int, d: int, k: int, *_: Any) -> int:
    return query_count(n, d, k)


def per_kernel(n: int, d: int, kernel: str = "gaussian") -> int:
    """Only the Gaussian and the window in few dimensions escape quadratic work."""
    linear = kernel in ("gaussian", "hypercube") and d <= 2
    return n if linear else min(n, 10**10 // n // d**2 + 100)


CALLS = {
    "query": Call(query, (KS, METRICS), rounds=2, queries=per_neighbour),
    "one-query": Call(one_query, (KS[:2], METRICS[:1]), largest=10**5, queries=lambda *_: 1),
    "knn-density": Call(knn_density, (KS,), queries=per_neighbour),
    "radius": Call(
        radius,
        (("counts", "rows"),),
        largest=8 * 10**6,
        queries=lambda n, d, _: query_count(n, d, n // 1000 + 30),
    ),
    "window": Call(windows, largest=8 * 10**6, extra=lambda data: 2 * reach(data, "chebyshev")),
    "knn-classifier": Call(knn_classifier, largest=3 * 10**6),
    "gaussian-fit": Call(gaussian_fit, weighted=True, queries=lambda *_: 0),
    "gaussian-score": Call(gaussian_score, queries=lambda n, d: n),
    "bayes-gaussian": Call(quadratic_rule, largest=8 * 10**6, queries=lambda n, d: n),
    "bayes-kde": Call(kernel_rule, largest=10**6, queries=per_kernel, extra=bandwidth),
    "kde": Call(
        kernel_sum, (KERNELS,), weighted=True, rounds=2, queries=per_kernel, extra=bandwidth
    ),
    **{
        name: Call(functools.partial(drop_in, name), largest=3 * 10**6, queries=per_kernel)
        for name in drop_ins.LIBRARIES
    },
    "cdf": Call(cdf, widest=1),
    "sample": Call(draws, widest=2, queries=lambda *_: 0),
    "grid": Call(
        density_grid,
        (KERNELS, ("scott", "scott", "wide")),
        weighted=True,
        rounds=3,
        widest=3,
        queries=lambda *_: 0,
    ),
}


def _case(call: Call, kind: str, n: int, d: int, choices: list[Any], frames: bool) -> Case:
    data = make_data(kind, n, d, call.queries(n, d, *choices))
    data = replace(data, extra=call.extra(data, *choices))
    case = call.make(data, *choices)
    return with_frames(case, data) if frames else replace(case, data=lambda: data)


def jobs() -> list[Job]:
    found = []
    for title, call in CALLS.items():
        kinds = ("skewed", "tied", "weighted" if call.weighted else "normal")
        cells = itertools.product(range(call.rounds), enumerate(SIZES), enumerate(WIDTHS))
        for turn, (lap, (row, size), (column, d)) in enumerate(
            cell for cell in cells if cell[2][1] <= call.widest
        ):
            n = SIZES[size]
            if n * d > call.largest:
                continue
            # Each choice advances at its own pace, so that no two stay paired.
            kind, frames = kinds[(lap + row + column) % 3], (turn + lap) % 4 == 3
            choices = [
                each[(turn + 3 * lap + place * (turn // 3)) % len(each)]
                for place, each in enumerate(call.choices)
            ]
            choices = [min(item, n // 2) if isinstance(item, int) else item for item in choices]
            labels = [f"k{item}" if isinstance(item, int) else item for item in choices]
            name = "-".join([title, size, f"{d}d", kind, *labels, *["frame"] * frames])
            make = functools.partial(_case, call, kind, n, d, choices, frames)
            found.append(Job(name, n, make))
    return found
