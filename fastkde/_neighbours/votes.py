"""Class votes among the nearest samples."""

import numpy as np

from fastkde._geometry.copies import has_many_copies, once_each
from fastkde._geometry.groups import distinct_rows
from fastkde._neighbours.counting import (
    QUERIES_PER_TASK,
    VoteSettings,
    count_votes,
    share_of_mistakes,
)
from fastkde._neighbours.knn import neighbours_likely_needed
from fastkde._neighbours.search import NeighbourSearch
from fastkde._runtime.slices import run, task_count


class NeighbourVote:
    """Class posteriors from a vote among the nearest samples in `search`."""

    def __init__(self, search: NeighbourSearch, settings: VoteSettings) -> None:
        self._search, self._settings = search, settings
        k, weights = settings.k, settings.weights
        weighted = len(weights) > 0
        self._first_try = (
            neighbours_likely_needed(k, weights.sum(), search.n) if weighted else int(k)
        )

    def posteriors(self, queries: np.ndarray) -> np.ndarray:
        """An (m, classes) array whose largest entry in each row is the winner's."""
        return once_each(self._posteriors, queries)

    def _posteriors(self, queries: np.ndarray) -> np.ndarray:
        n_classes = len(self._settings.factors)

        def count(batch: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
            shares = np.zeros((len(batch), n_classes))
            n_tasks = task_count(len(batch), QUERIES_PER_TASK)
            run(count_votes, n_tasks, distances, rows, self._settings, shares)
            return shares

        result = np.empty((len(queries), n_classes))
        return self._search.map_nearest(queries, self._first_try, count, result)


def vote_factors(priors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each class's prior over its weight, scaled so that the largest is 1."""
    counted = (priors > 0) & (counts > 0)
    logs = np.full(len(counts), -np.inf)
    logs[counted] = np.log(priors[counted]) - np.log(counts[counted])
    return np.exp(logs - logs.max())


def leave_one_out_error(points: np.ndarray, classes: np.ndarray, metric: str) -> float:
    """How often the nearest other sample is of another class.

    Copies of a point are equally near, so the error is averaged over them. Taking the first would
    make it depend on whether the rows are sorted by class.
    """
    if not has_many_copies(points, copies=2):
        # Ties rank by row, so the first copy of a point names its group.
        distances, rows = NeighbourSearch(points, metric).nearest(points, 2)
        groups = rows[:, 0].copy()
        return share_of_mistakes(groups, np.where(distances[:, 1], rows[:, 1], groups), classes)
    distinct, groups = distinct_rows(points)
    nearest = np.arange(len(distinct))  # for a point with copies, its own group
    if (alone := np.bincount(groups) == 1).any():
        nearest[alone] = NeighbourSearch(distinct, metric).nearest(distinct[alone], 2)[1][:, 1]
    return share_of_mistakes(groups.astype(np.int64), nearest[groups], classes)
