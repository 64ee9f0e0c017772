"""Adding up weights and votes along each query's sorted neighbours."""

from typing import NamedTuple

import numpy as np

from fastkde._core.bins import at
from fastkde._core.jit import compiled
from fastkde._core.parallel import parallel

ROUNDING = 1e-12  # sums closer than this share are equal: ten weights of 0.1 make one sample
QUERIES_PER_TASK = 2048


class Voters(NamedTuple):
    classes: np.ndarray  # per sample
    weights: np.ndarray  # per sample, as frequencies; empty if all are 1
    factors: np.ndarray  # per class: what its votes are multiplied by
    k: float
    by_distance: bool


@compiled
def weigh_neighbours(
    distances: np.ndarray, weights: np.ndarray, needed: np.ndarray, found: np.ndarray
) -> None:
    """Find the first positive distance by which the weights add up to what is `needed`.

    `found` takes two rows: that distance or NaN, and the weight at distance 0.
    """
    for query in range(len(distances)):
        goal = needed[query] * (1 - ROUNDING)
        total, radius, coincident = 0.0, np.nan, 0.0
        for rank in range(distances.shape[1]):
            total += weights[query, rank]
            if distances[query, rank] == 0:
                coincident = total
            elif total >= goal:
                radius = distances[query, rank]
                break
        found[0, query], found[1, query] = radius, coincident


@parallel
def count_votes(
    task: int, distances: np.ndarray, rows: np.ndarray, voters: Voters, odds: np.ndarray
) -> None:
    """Fill the zeroed `odds` with each class's votes over the winner's.

    Of tied classes, the one with the nearest voter wins, and the others are put a few ulps below.
    A query whose neighbours weigh less than k, and are not all the samples, gets NaN.
    """
    for query in range(task * QUERIES_PER_TASK, min((task + 1) * QUERIES_PER_TASK, len(odds))):
        nearest, wanted, n_voters = distances[query, 0], voters.k, 0
        while n_voters < rows.shape[1] and wanted > voters.k * ROUNDING:
            row, distance = at(rows[query, n_voters]), distances[query, n_voters]
            vote = min(voters.weights[row], wanted) if len(voters.weights) else 1.0
            wanted -= vote
            if voters.by_distance and distance > nearest:
                vote *= nearest / distance  # samples at the query itself silence the others
            label = at(voters.classes[row])
            odds[query, label] += vote * voters.factors[label]
            n_voters += 1
        if wanted > voters.k * ROUNDING and n_voters < len(voters.classes):
            odds[query, 0] = np.nan
            continue
        most = 0.0
        for label in range(odds.shape[1]):
            most = max(most, odds[query, label])
        if most == 0:
            continue
        for rank in range(n_voters):
            winner = at(voters.classes[at(rows[query, rank])])
            if odds[query, winner] >= most * (1 - ROUNDING):
                break
        for label in range(odds.shape[1]):
            odds[query, label] = min(odds[query, label] / most, 1 - 2.0**-50)
        odds[query, winner] = 1.0
