"""The k-nearest-neighbour rule, and the bounds that it puts on the Bayes error."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkde._inputs.labels import read_priors
from fastkde._inputs.parameters import read_choice
from fastkde._neighbours.counting import VoteSettings
from fastkde._neighbours.kdtree import read_neighbour_count, total_weight
from fastkde._neighbours.search import NeighbourSearch
from fastkde._neighbours.votes import NeighbourVote, leave_one_out_error, vote_factors
from fastkde._runtime.arrays import for_loops
from fastkde._tree.build import METRICS
from fastkde.estimators.classifier import Classifier, read_labelled


class KNNClassifier(Classifier):
    """Classify by a vote among the k nearest samples: the posterior of class i is kᵢ / k.

    A tied vote goes to the tied class with the nearest sample. Of samples at the same distance, the
    one in the lower row counts as nearer.

    Parameters
    ----------
    n_neighbors : int, default 5
    weights : {"uniform", "distance"}, default "uniform"
        With "distance" a vote counts 1 / distance, and samples at the query outvote all others.
    metric : {"euclidean", "manhattan", "chebyshev"}, default "euclidean"
    priors : array-like of shape (n_classes,), or mapping or Series by label, optional
        Makes the posterior proportional to priorᵢ kᵢ / nᵢ. By default they are nᵢ / n.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
        The sorted labels, with the total weight and the prior of each.
    samples_ : ndarray of shape (n, d)
        The rows of positive weight.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if `X` had named columns.

    Examples
    --------
    >>> KNNClassifier(2).fit([0, 10], ["b", "a"]).predict([1])
    array(['b'], dtype='<U1')
    """

    __module__ = "fastkde"  # the name in pickles

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str = "uniform",
        metric: str = "euclidean",
        priors: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.priors = priors

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Keep a copy of the samples. Their tree is built by the first query.

        Parameters
        ----------
        X : array-like of shape (n, d), or (n,) for one variable
        y : array-like of shape (n,)
            Labels of any type.
        sample_weight : array-like of shape (n,), optional
            How many times each row was seen. The nearest rows vote until they add up to k.

        Returns
        -------
        self
        """
        metric = read_choice(self.metric, METRICS, "metric")
        by_distance = read_choice(self.weights, ["uniform", "distance"], "weights") == "distance"
        table, labels, weights = read_labelled(X, y, sample_weight)
        points, codes = table.points(copy=True), labels.codes
        total = total_weight(weights, len(points))
        k = read_neighbour_count(self.n_neighbors, "n_neighbors", total, weights is not None)
        counts = labels.counts(weights)
        priors = read_priors(self.priors, labels.classes, counts)
        factors = np.ones(len(counts)) if self.priors is None else vote_factors(priors, counts)
        if weights is None:
            weights = np.empty(0)
        elif not weights.all():
            points, codes, weights = (part[weights > 0] for part in (points, codes, weights))

        self.samples_, self._codes, self._weights, self._factors = points, codes, weights, factors
        self._k, self._metric, self._by_distance = k, metric, by_distance
        self._remember_classes(table.columns, labels.classes, counts, priors)
        self._engine = self._build_engine()
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Compute each class's share of the votes.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable

        Returns
        -------
        ndarray of shape (m, n_classes)
            Columns follow `classes_`. The winner of a tie has a few ulps more than the others.
        """
        self._require_fitted()
        return self._map(X, self._engine.posteriors)

    def _log_scores(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self._engine.posteriors(points))

    def _decide(self, points: np.ndarray) -> np.ndarray:
        return self._engine.posteriors(points).argmax(axis=1)

    def _build_engine(self) -> NeighbourVote:
        priors = np.where(self.class_count_ > 0, self.class_prior_, 0.0)
        settings = VoteSettings(
            np.require(self._codes, np.int64, ["C", "W"]),
            for_loops(self._weights),
            for_loops(self._factors),
            priors / priors.sum(),
            float(self._k),
            self._by_distance,
        )
        return NeighbourVote(NeighbourSearch(for_loops(self.samples_), self._metric), settings)


def bayes_error_bounds(
    X: ArrayLike, y: ArrayLike, *, metric: str = "euclidean"
) -> tuple[float, float]:
    """Bound the lowest error rate that any classifier can reach on these features.

    With c classes, the error P of the nearest-neighbour rule and the Bayes error P* satisfy
    P* ≤ P ≤ P* (2 − c P* / (c − 1)) (Cover and Hart, 1967). P is estimated by leaving one out.

    The bounds are asymptotic. With few samples for the dimension, or columns of unlike scales, the
    nearest neighbour errs more often than in the limit, and both come out too high.

    Parameters
    ----------
    X : array-like of shape (n, d) or (n,)
    y : array-like of shape (n,)
    metric : {"euclidean", "manhattan", "chebyshev"}, default "euclidean"

    Returns
    -------
    low, high : float
        Neither exceeds (c − 1) / c, the error of a blind guess.
    """
    read_choice(metric, METRICS, "metric")
    table, labels, _ = read_labelled(X, y, None)
    points = table.points()
    if len(points) < 2:
        raise ValueError("X has only 1 sample, and leaving one out needs at least 2.")
    if len(labels.classes) == 1:
        return 0.0, 0.0
    guessing = 1 - 1 / len(labels.classes)
    error = min(leave_one_out_error(points, labels.codes, metric), guessing)
    return error / (1 + math.sqrt(1 - error / guessing)), error
