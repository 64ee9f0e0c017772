"""The weights of a stack, from its members' log-densities at held-out rows."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from fastkde._inputs.weights import log_sum

_WARM_UP_STEPS, _MOST_STEPS = 10, 50
_ENOUGH = 1e-3  # nats, for all the rows
_LEAST_ROWS = 0.1  # that a member must account for
_CHANCE_GAIN = 3.5  # nats
_DOUBT = 2.0  # nats of merit, for each factor e in the odds between single members
_LEAST_ODDS = 0.1
_MINOR_WEIGHT, _CLEAR_GAIN = 0.25, 6.0  # a rough member with less weight must add so many nats


def stack_weights(
    logs: np.ndarray, counts: np.ndarray, prices: np.ndarray, rough: np.ndarray
) -> np.ndarray:
    """`best_weights`, drawn towards the best single members as far as chance explains their gain.

    Among many members, some mix always fits the held-out rows a little better than the truth.
    A little of a `rough` member, of which this is an (M,) mask, would then speckle the density.
    Member 0 is the background, which stands behind all the others.
    """
    weights, guard = best_weights(logs, counts, prices), logs[0] - np.log(counts.sum())

    def merit(weights: np.ndarray) -> float:
        with np.errstate(under="ignore"):
            guarded = np.logaddexp(mixed_logs(logs, weights), guard)
        return float((counts * guarded).sum() - (prices * weights).sum())

    for k in np.argsort(weights, kind="stable"):
        if rough[k] and 0 < weights[k] < _MINOR_WEIGHT:
            without = np.where(np.arange(len(weights)) == k, 0, weights / (1 - weights[k]))
            if merit(without) > merit(weights) - _CLEAR_GAIN:
                weights = without
    merits = np.array([-np.inf, *map(merit, np.eye(len(logs))[1:])])
    trust = 1 - (_CHANCE_GAIN / max(merit(weights) - merits.max(), _CHANCE_GAIN)) ** 2
    with np.errstate(under="ignore"):
        odds = np.exp((merits - merits.max()) / _DOUBT)
    odds[odds < _LEAST_ODDS] = 0.0
    return trust * weights + (1 - trust) * odds / odds.sum()


def mixed_logs(logs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(m,): log Σ w f."""
    if len(used := np.flatnonzero(weights)) == 1:
        return logs[used[0]] + np.log(weights[used[0]])
    return log_sum(logs[used] + np.log(weights[used])[:, None])


def best_weights(logs: np.ndarray, counts: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """The (M,) w ≥ 0 that maximise Σᵢ cᵢ log Σₘ wₘ fₘᵢ − Σₘ (Σ c + priceₘ) wₘ, scaled to sum to 1.

    `logs` is log f, (M, m), and `counts` is c, (m,). The problem is concave and its answer sparse.
    Each of Newton's steps is a non-negative least-squares problem.
    """
    with np.errstate(under="ignore"):
        densities = np.exp(np.maximum(logs - logs.max(axis=0), -200.0))
    costs, roots = counts.sum() + prices, np.sqrt(counts)
    weights = np.full(len(logs), 1 / len(logs))

    def mixed(weights: np.ndarray) -> np.ndarray:
        return np.einsum("k,ki->i", weights, densities) + 1e-100

    def gain(weights: np.ndarray) -> float:
        return float((counts * np.log(mixed(weights))).sum() - (costs * weights).sum())

    for _ in range(_WARM_UP_STEPS):  # of EM, which is safe far from the answer
        weights *= np.einsum("ki,i->k", densities, counts / mixed(weights)) / costs
    now = gain(weights)
    for _ in range(_MOST_STEPS):
        ratios = densities * (roots / mixed(weights))
        totals = np.einsum("ki,i->k", ratios, roots)
        free = (weights > 0) | (totals > costs)  # the others would only fall below 0
        move, before = np.zeros(len(logs)), now
        move[free] = _newton_target(ratios[free], (2 * totals - costs)[free]) - weights[free]
        for step in 0.5 ** np.arange(14):
            if (now := gain(weights + step * move)) >= before:
                weights += step * move
                break
        if now - before < _ENOUGH:
            break
    weights[weights < min(_LEAST_ROWS / counts.sum(), weights.max())] = 0.0
    return weights / weights.sum()


def _newton_target(ratios: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The (M,) w ≥ 0 that maximise slopes·w − |ratiosᵀ w|² / 2, for (M, m) `ratios`."""
    curvature, M = np.einsum("ki,li->kl", ratios, ratios), len(ratios)
    scales = np.sqrt(curvature.diagonal()) + 1e-8
    lower = np.linalg.cholesky(curvature / scales / scales[:, None] + 1e-10 * np.eye(M))
    target = solve_triangular(lower, slopes / scales, lower=True, check_finite=False)
    return nnls(lower.T, target, maxiter=100 * M)[0] / scales
