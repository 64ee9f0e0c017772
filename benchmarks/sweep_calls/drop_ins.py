"""The drop-ins beside their originals. Scoring counts the fit, and the other methods do not."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

import fastkde
from benchmarks.case import Case, Data, Peer, error_over_peak
from benchmarks.sweep_calls import questions
from benchmarks.sweep_calls.call import UNNAMED, Call, no_queries, per_kernel, unnamed
from benchmarks.topics import drop_ins


def scoring(name: str, data: Data) -> Case:
    return drop_ins.case(name, *UNNAMED, None)


def both(data: Data) -> tuple[Any, Any]:
    return fastkde.gaussian_kde(data.X.T, weights=data.weights), questions.scipy_kde(data)


def same_answer(models: tuple[Any, Any], ask: Callable[[Any], Any], library: str = "SciPy") -> Case:
    ours, theirs = models
    return unnamed(
        lambda _: ask(ours),
        [Peer(library, lambda _: ask(theirs))],
        lambda _, found: error_over_peak(found, ask(theirs)),
        1e-10,
    )


def integrate_box_1d(data: Data) -> Case:
    (low,), (high,) = questions.corners(data)
    return same_answer(both(data), lambda model: model.integrate_box_1d(low, high))


def integrate_box(data: Data) -> Case:
    (ours, theirs), (low, high) = both(data), questions.corners(data)
    peer = Peer(
        "SciPy", lambda _, data: questions.box_by_scipy(theirs, data, low, high), lambda _: None
    )
    return unnamed(lambda _: ours.integrate_box(low, high), [peer], questions.box_error, 4)


def integrate_gaussian(data: Data) -> Case:
    """Calls alternate between two matrices, so that neither side can keep a factorisation."""
    mean, matrix = data.X[0] + 0.1, np.atleast_2d(np.cov(data.X[:1000].T))
    matrices = matrix / 2, matrix / 3
    return same_answer(
        both(data), lambda model: [model.integrate_gaussian(mean, m) for m in matrices]
    )


def integrate_kde(data: Data) -> Case:
    """The queries make the other model, over whose points SciPy loops."""
    (ours, theirs), other = both(data), fastkde.gaussian_kde(data.Q.T)

    def with_scipy(template: Any, data: Data) -> float:
        template.dataset, template.n = data.Q.T, len(data.Q)
        return theirs.integrate_kde(template)

    def error(data: Data, answer: float) -> float:
        """By a `KDE`, which other rows check."""
        widened = fastkde.KDE(theirs.covariance + other.covariance).fit(data.X, None, data.weights)
        return abs(answer / widened.pdf(other.dataset.T).mean() - 1)

    template = stats.gaussian_kde(data.Q.T)
    peer = Peer("SciPy", with_scipy, lambda _: template)
    return unnamed(lambda _: ours.integrate_kde(other), [peer], error, 1.001e-6)


def resample(data: Data) -> Case:
    return same_answer(
        both(data), lambda model: model.resample(len(data.X), np.random.default_rng(0))
    )


def set_bandwidth(data: Data) -> Case:
    def ask(model: Any) -> np.ndarray:
        model.set_bandwidth(0.3)
        return model.covariance

    return same_answer(both(data), ask)


def marginal(data: Data) -> Case:
    return same_answer(both(data), lambda model: model.marginal([0]).covariance)


def sample(data: Data, kernel: str) -> Case:
    def fitted(kind: Any) -> Any:
        return kind(kernel=kernel, leaf_size=len(data.X)).fit(data.X, sample_weight=data.weights)

    models = fitted(fastkde.KernelDensity), fitted(drop_ins.original("KernelDensity"))
    return same_answer(models, lambda model: model.sample(len(data.X), 0), "scikit-learn")


def method(make: Callable[..., Case], *choices: tuple[str, ...], **options: Any) -> Call:
    usual = {"largest": 3 * 10**6, "queries": no_queries}
    return Call(make, choices, weighted=True, frames=False, **(usual | options))


CALLS = {
    **{
        name: Call(
            functools.partial(scoring, name), same_call=True, largest=3 * 10**6, queries=per_kernel
        )
        for name in drop_ins.LIBRARIES
    },
    "integrate_box_1d": method(integrate_box_1d, widest=1, rounds=3),
    "integrate_box": method(
        integrate_box, narrowest=2, widest=3, largest=2 * 10**6, prepare=questions.at_samples
    ),
    "integrate_gaussian": method(integrate_gaussian),
    "integrate_kde": method(integrate_kde, largest=2 * 10**6, queries=per_kernel),
    "resample": method(resample),
    "set_bandwidth": method(set_bandwidth, largest=10**4),
    "marginal": method(marginal, narrowest=2, widest=3),
    "KernelDensity-sample": method(sample, ("gaussian", "tophat")),
}
