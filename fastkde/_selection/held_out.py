"""Leave-one-out scores under a bandwidth matrix that the scored row did not shape.

A selector stretches H a little towards each row that it sees. With many columns, that makes every
training row look more typical than a new one, even without its own kernel. So the rows are dealt
into folds, and each fold is scored under the shape that the selector finds without it.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._inputs.weights import Weights, weight_of_others
from fastkde._models.model import Model

Select = Callable[[np.ndarray, np.ndarray | None], Bandwidth]  # from points and weights
Build = Callable[[np.ndarray, Bandwidth], Model]  # from the numbers of some rows

_HARMLESS_BIAS = 0.05  # standard deviations of the scores; a 5% threshold then flags 5.5%
_FEWEST_FOLDS, _MOST_FOLDS = 5, 50


def folds_needed(size: float, bandwidth: Bandwidth) -> int:
    """How many folds suit a bandwidth learnt from `size` observations, or 0 if none are needed.

    Fitting p parameters of shape shortens a row's squared distance by about 2 p / size, where that
    distance has the deviation √(2 d). With k folds the shape is learnt from fewer rows, which
    leaves 1 / (k − 1) of this bias, in the other direction.
    """
    d = len(bandwidth.scales)
    if bandwidth.factor is None:
        parameters = d - 1
    else:
        parameters, size = d * (d + 1) // 2 - 1, max(size - d, 1)
    bias = 2 * parameters / size / math.sqrt(2 * d)
    if bias < _HARMLESS_BIAS:
        return 0
    return min(max(1 + math.ceil(bias / _HARMLESS_BIAS), _FEWEST_FOLDS), _MOST_FOLDS)


def held_out_log_density(
    points: np.ndarray,
    weights: np.ndarray | None,
    frequencies: bool,
    fitted: Bandwidth,
    n_folds: int,
    select: Select,
    build: Build,
) -> np.ndarray:
    """At each of n ≥ 2 points, the log-density of all the others, under its fold's bandwidth.

    `points` is (n, d), and `weights` is None or (n,) and positive. If they are `frequencies`, a row
    loses only one copy. `select` chose `fitted` from all the rows, and `build` makes a density.
    """
    n = len(points)
    kept = np.maximum(weights - 1, 0) if frequencies and weights is not None else np.zeros(n)
    scaled = Weights(weights, n)
    shares = np.ones(n) if scaled.centred is None else scaled.centred
    kept_shares = scaled.kept_when_left_out(frequencies=frequencies)

    logs = np.empty(n)
    for fold, bandwidth in _fold_bandwidths(points, weights, kept, fitted, n_folds, select):
        rest = np.delete(np.arange(n), fold)
        outside, inside = shares[rest].sum(), weight_of_others(shares[fold]) + kept_shares[fold]
        sums = build(rest, bandwidth).log_density(points[fold]) + math.log(outside)
        if inside.all():  # or else the fold is one row, of which nothing is kept
            within = build(fold, bandwidth).log_density_left_out(frequencies=frequencies)
            sums = np.logaddexp(sums, within + np.log(inside))
        logs[fold] = sums - np.log(outside + inside)
    return logs


def _fold_bandwidths(
    points: np.ndarray,
    weights: np.ndarray | None,
    kept: np.ndarray,
    fitted: Bandwidth,
    n_folds: int,
    select: Select,
) -> Iterator[tuple[np.ndarray, Bandwidth]]:
    """Each fold's rows, and the bandwidth that is chosen when their weights fall to `kept`.

    It has the volume of the fitted one. A single row hardly sways that, and the scores stay on the
    scale of the fitted model's.
    """
    n, d = points.shape
    # Dealing sorted rows gives the folds like weights, and makes the order of the rows irrelevant.
    order = np.lexsort(points.T if weights is None else (*points.T, weights))
    pending = [order[first::n_folds] for first in range(min(n_folds, n))]
    while pending:
        fold, left = pending.pop(), np.ones(n) if weights is None else weights.copy()
        left[fold] = kept[fold]
        try:
            chosen = select(points[left > 0], None if weights is None else left[left > 0])
        except ValueError:  # without these rows, a column is constant or the rest are too few
            if len(fold) > 1:
                pending += [fold[::2], fold[1::2]]
                continue
            chosen = fitted
        yield fold, chosen.times(math.exp((fitted.log_volume() - chosen.log_volume()) / d))
