"""What a benchmark case is made of.

Case(
    name="kde-cities",
    work="GeoNames cities at themselves, h = 0.5°",
    data=lambda: Data(X=datasets.cities(), Q=datasets.cities()),
    ours=lambda data: fastkde.kde(data.X, data.Q, bandwidth=0.5, log=True),
    peers=[Peer("scikit-learn", score_with_sklearn, fit=fit_sklearn, share=0.01)],
    target=100,
    error=spot_check(naive_log_density, absolute_error),
    tolerance=1e-6,
)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Data:
    """The input that every side gets. Making it is not timed."""

    X: Any = None
    Q: Any = None
    y: Any = None
    weights: Any = None
    extra: Any = None  # whatever else the sides share, such as a bandwidth or a fitted model

    def having(self, **changes: Any) -> "Data":
        """As `dataclasses.replace`, which is too slow to stand within a peer's time."""
        changed = object.__new__(Data)
        vars(changed).update(vars(self), **changes)
        return changed

    def thinned(self, *, samples: int = 1, queries: int = 1) -> "Data":
        """Every `samples`-th sample and every `queries`-th query."""
        steps = {"X": samples, "y": samples, "weights": samples, "Q": queries}
        changes = {}
        for name, step in steps.items():
            if step > 1 and (rows := getattr(self, name)) is not None:
                changes[name] = rows[::step].copy() if type(rows) is np.ndarray else rows[::step]
        return self.having(**changes)


@dataclass(frozen=True)
class Peer:
    """Another library doing the same work: `call(data)`, or `call(fit(data), data)`.

    A slow peer gets an evenly spread `share` of `data.Q`, and the time of `call` is scaled up. Give
    it a `fit` for the part that does not grow with the queries, which is counted once.
    """

    name: str
    call: Callable[..., Any]
    fit: Callable[[Data], Any] | None = None
    share: float = 1.0


@dataclass(frozen=True)
class Case:
    """One row of the table. Every side returns its answer in the form that `error` reads."""

    name: str  # what filters match; it starts with its topic
    work: str  # the row's label on the page
    data: Callable[[], Data]
    ours: Callable[[Data], Any]
    peers: Sequence[Peer]
    target: float | None  # the fastest peer's time over ours
    error: Callable[[Data, Any], float]  # of an answer, against an independent reference
    tolerance: float  # the run fails if our error is larger
    warm_up: bool = True  # False if our call compiles nothing in this process


def absolute_error(found: Any, expected: Any) -> float:
    """The largest difference, with equal infinities counted as none."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    if found.shape != expected.shape:
        raise ValueError(f"The answer has shape {found.shape}, not {expected.shape}.")
    differs = found != expected
    return float(np.abs(found[differs] - expected[differs]).max(initial=0.0))


def error_over_peak(found: Any, expected: Any) -> float:
    """The largest difference, over the largest expected value."""
    return absolute_error(found, expected) / float(np.abs(expected).max())


def share_wrong(found: Any, expected: Any) -> float:
    """The share of counts, indices or labels that differ."""
    return float(np.mean(np.asarray(found) != np.asarray(expected)))


def spot_check(
    reference: Callable[[Data], Any], measure: Callable[[Any, Any], float], count: int = 100
) -> Callable[[Data, Any], float]:
    """An `error` that asks a slow `reference(data)` about `count` evenly spread queries only."""

    def error(data: Data, answer: Any) -> float:
        step = max(1, len(data.Q) // count)
        return measure(answer[::step], reference(data.thinned(queries=step)))

    return error
