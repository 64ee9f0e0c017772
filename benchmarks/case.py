"""What a row of the benchmarks is made of.

Case(
    name="kde-cities",
    work="Cities at themselves, h = 0.5°",
    data=lambda: Data(X := datasets.cities(), X),
    ours=lambda data: fastkde.kde(data.X, data.Q, bandwidth=0.5, log=True),
    peers=[Peer("scikit-learn", score_with_sklearn, fit=fit_sklearn), last_release()],
    error=spot_check(naive_log_density, absolute_error),
    tolerance=1e-6,
)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

OURS = "fastkde"
# A peer is another library, an earlier revision of this one, or another call of this one.
LIBRARY, RELEASE, OWN = "library", "release", "own"
_RUNS, _LONG_RUN = 8, 512


@dataclass(frozen=True)
class Data:
    """The input that every side gets. Making it is not timed."""

    X: Any = None
    Q: Any = None
    y: Any = None
    weights: Any = None
    extra: Any = None  # whatever else the sides share, such as a bandwidth or a fitted model

    def with_queries(self, count: int) -> Data:
        """About `count` of the queries, in evenly spread runs, so that they keep their locality."""
        if count >= len(self.Q):
            return self
        runs = min(count, max(_RUNS, count // _LONG_RUN))
        length = count // runs
        # Each is in the middle of its stretch, since the ends of a spatial order are not typical.
        starts = np.arange(runs) * len(self.Q) // runs + (len(self.Q) // runs - length) // 2
        return replace(self, Q=self.Q[(starts[:, None] + np.arange(length)).ravel()])

    def shrunk(self, most: int) -> Data:
        """At most so many samples and queries, evenly spread."""

        def thinned(rows: Any) -> Any:
            return None if rows is None else rows[:: -(-len(rows) // most)].copy()

        X = thinned(self.X)
        Q = X if self.Q is self.X else thinned(self.Q)
        return Data(X, Q, thinned(self.y), thinned(self.weights), self.extra)


@dataclass(frozen=True)
class Peer:
    """Another way to do the same work: `call(data)`, or `call(fit(data), data)`.

    Give a slow peer a `fit` for the part that does not grow with the queries. It then answers
    `share` of them, or by default as many as take half a second, and that time is scaled up.
    """

    name: str
    call: Callable[..., Any] | None  # None stands for the case's own call
    fit: Callable[[Data], Any] | None = None
    kind: str = LIBRARY
    share: float | None = None
    remote: bool = False  # whether it works in a process of its own, whose memory we cannot see


def last_release(share: float = 1) -> Peer:
    return Peer("the last release", None, kind=RELEASE, share=share)


@dataclass(frozen=True)
class Case:
    """One row. Every side returns its answer in the form that `error` reads."""

    name: str  # what filters match; it starts with its topic
    work: str  # the row's label on the page
    data: Callable[[], Data]
    ours: Callable[..., Any]  # like a peer's `call`
    peers: Sequence[Peer]  # the one that is likely to be fastest comes first, which saves time
    error: Callable[[Data, Any], float]  # of an answer, against an independent reference
    tolerance: float  # the run fails if our error is larger
    target: float | None = None  # the fastest peer's time over ours
    release_target: float | None = None  # the last release's time over ours
    grid_points: int = 0  # stands for the number of queries where the sides make their own
    rounds: int = 3
    warm: bool = False  # whether the sides reuse a model that was fitted beforehand
    fit: Callable[[Data], Any] | None = None  # these two are for `ours`, as they are for a peer
    share: float = 1

    def sides(self) -> dict[str, Peer]:
        own = {"call": self.ours, "fit": self.fit}
        sides = [Peer(OURS, None, kind=OWN, share=self.share), *self.peers]
        return {side.name: side if side.call else replace(side, **own) for side in sides}


def one_at_a_time(fit: Callable[[Data], Any], ask: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """A warm side, which calls `ask(model, q)` for each query q, of shape (1, d).

    Only its first round fits, and that is never the best one.
    """
    models = {}

    def call(data: Data) -> np.ndarray:
        if data.X.shape not in models:
            models[data.X.shape] = fit(data)
        model = models[data.X.shape]
        return np.concatenate([ask(model, q) for q in data.Q[:, None]])

    return call


def absolute_error(found: Any, expected: Any) -> float:
    """The largest difference, with equal infinities counted as none."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    if found.shape != expected.shape:
        raise ValueError(f"The answer has shape {found.shape}, not {expected.shape}.")
    differs = found != expected
    return float(np.abs(found[differs] - expected[differs]).max(initial=0.0))


def relative_error(found: Any, expected: Any) -> float:
    return absolute_error(np.log(np.maximum(found, 0)), np.log(expected))


def error_over_peak(found: Any, expected: Any) -> float:
    """The largest difference, over the largest expected value."""
    return absolute_error(found, expected) / (float(np.abs(expected).max()) or 1)


def share_wrong(found: Any, expected: Any) -> float:
    """The share of counts, indices or labels that differ."""
    return float(np.mean(np.asarray(found) != np.asarray(expected)))


def spot_check(
    reference: Callable[[Data], Any], measure: Callable[[Any, Any], float], count: int = 100
) -> Callable[[Data, Any], float]:
    """An `error` that asks a slow `reference(data)` about `count` evenly spread queries only."""

    def error(data: Data, answer: Any) -> float:
        step = max(1, len(data.Q) // count)
        return measure(answer[::step], reference(replace(data, Q=data.Q[::step])))

    return error


def checked_rows(values: np.ndarray, count: int = 6) -> np.ndarray:
    """Some evenly spread rows, and as many of those whose value is lowest or is NaN."""
    spread = np.linspace(0, len(values) - 1, count).astype(int)
    lowest = np.argsort(np.where(np.isnan(values), -np.inf, values))[:count]
    return np.union1d(spread, lowest)


def tail_check(reference: Callable[[Data], Any]) -> Callable[[Data, Any], float]:
    """An `error` for log-densities, which are hardest to get right where they are lowest."""

    def error(data: Data, logs: np.ndarray) -> float:
        rows = checked_rows(logs)
        return absolute_error(logs[rows], reference(replace(data, Q=data.Q[rows])))

    return error
