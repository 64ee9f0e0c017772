"""Adding up weights and votes along each query's sorted neighbours."""

from typing import NamedTuple

import numpy as np

from fastkde._runtime.bins import at
from fastkde._runtime.jit import compiled
from fastkde._runtime.parallel import parallel

ROUNDING = 1e-12  # sums closer than this share are equal: ten weights of 0.1 make one sample
QUERIES_PER_TASK = 2048


class VoteSettings(NamedTuple):
    """The samples' classes and weights, and how their votes count."""

    classes: np.ndarray  # per sample
    weights: np.ndarray  # per sample, as frequencies; empty if all are 1
    factors: np.ndarray  # per class: what its votes are multiplied by
    priors: np.ndarray  # per class: its share where no vote counts
    k: float
    by_distance: bool


@compiled
def weigh_neighbours(
    distances: np.ndarray,
    weights: np.ndarray,
    k: float,
    left_out: np.ndarray,
    complete: bool,
    radii: np.ndarray,
    coincident: np.ndarray,
) -> None:
    """Fill the (m,) `radii` and `coincident` from each query's sorted neighbours, (m, any).

    A radius is the first positive distance by which the weights add up to k + `left_out`, or NaN if
    they never do. `coincident` is the weight at the query itself. If the neighbours are the
    `complete` set of samples there is no NaN: the last distance with weight serves if rounding
    falls short of the total, and 1 if all the weight is at the query.
    """
    for query in range(len(distances)):
        goal = (k + left_out[min(query, len(left_out) - 1)]) * (1 - ROUNDING)
        total, radius, at_query, reached = 0.0, 1.0, 0.0, complete
        for rank in range(distances.shape[1]):
            total += weights[query, rank]
            if distances[query, rank] == 0:
                at_query = total
            elif weights[query, rank] > 0:
                radius = distances[query, rank]
                if total >= goal:
                    reached = True
                    break
        radii[query], coincident[query] = radius if reached else np.nan, at_query


@compiled
def finish_densities(
    logs: np.ndarray,
    coincident: np.ndarray,
    left_out: np.ndarray,
    k: float,
    total: float,
    d: int,
    log_ball: float,
) -> None:
    """Turn log radii into log-densities: k / (n V), or c / (n sᵈ) where c ≥ k samples coincide.

    `left_out`, one value or one for each query, is taken from both c and n.
    """
    log_share = np.log(k) - log_ball
    left = log_rest = 0.0
    for query in range(len(logs)):
        if query < len(left_out):
            left, log_rest = left_out[query], np.log(total - left_out[query])
        if coincident[query] >= (k + left) * (1 - ROUNDING):
            alone = logs[query] == np.inf and coincident[query] == total  # s is then 1
            log_cube = 0.0 if alone else d * logs[query]
            logs[query] = np.log(coincident[query] - left) - log_rest - log_cube
        else:
            logs[query] = log_share - log_rest - d * logs[query]


@parallel
def count_votes(
    task: int, distances: np.ndarray, rows: np.ndarray, settings: VoteSettings, shares: np.ndarray
) -> None:
    """Fill the zeroed `shares` with each class's share of the votes.

    Of tied classes, the one with the nearest voter gets a few ulps more, so that it is the largest.
    A query whose neighbours weigh less than k, and are not all the samples, gets NaN.
    """
    for query in range(task * QUERIES_PER_TASK, min((task + 1) * QUERIES_PER_TASK, len(shares))):
        nearest, wanted, n_voters = distances[query, 0], settings.k, 0
        total = most = 0.0
        while n_voters < rows.shape[1] and wanted > settings.k * ROUNDING:
            row, distance = at(rows[query, n_voters]), distances[query, n_voters]
            vote = min(settings.weights[row], wanted) if len(settings.weights) else 1.0
            wanted -= vote
            if settings.by_distance and distance > nearest:
                vote *= nearest / distance  # samples at the query itself silence the others
            label = at(settings.classes[row])
            vote *= settings.factors[label]
            total += vote
            shares[query, label] += vote
            most = max(most, shares[query, label])
            n_voters += 1
        if wanted > settings.k * ROUNDING and n_voters < len(settings.classes):
            shares[query, 0] = np.nan
        elif total == 0:
            for label in range(shares.shape[1]):
                shares[query, label] = settings.priors[label]
        else:
            rank, n_tied, enough = 0, 0, most * (1 - ROUNDING)
            while shares[query, settings.classes[rows[query, rank]]] < enough:
                rank += 1
            for label in range(shares.shape[1]):
                n_tied += shares[query, label] >= enough
                shares[query, label] /= total
            if n_tied > 1:
                shares[query, settings.classes[rows[query, rank]]] = most / total * (1 + 2.0**-50)


@compiled
def share_of_mistakes(groups: np.ndarray, voters: np.ndarray, classes: np.ndarray) -> float:
    """The mean, over rows, of the share of the other rows in group `voters[row]` of another class.

    Groups and classes are numbered below the number of rows.
    """
    n = len(groups)
    sizes, alike = np.zeros(n, np.int32), np.zeros(n, np.int32)
    first_row, next_row = np.zeros(n, np.int32), np.empty(n, np.int32)  # lists by class, plus 1
    for row in range(n):
        sizes[at(groups[row])] += 1
        next_row[row], first_row[at(classes[row])] = first_row[at(classes[row])], row + 1
    right = 0.0
    for label in range(n):
        for change in range(1, -2, -1):  # count the class in each group, read that, and clear it
            link = first_row[label]
            while link:
                row = at(link - 1)
                group, voter, link = at(groups[row]), at(voters[row]), next_row[row]
                alike[group] += change
                if not change:
                    right += (alike[voter] - (voter == group)) / (sizes[voter] - (voter == group))
    return 1 - right / n
