"""Outliers as the rows of lowest density, with a threshold from held-out scores."""

import math
import sys
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin, clone

from fastkde._inputs.parameters import read_fraction
from fastkde._inputs.tables import Table, read_samples, read_weights
from fastkde._inputs.weights import Weights
from fastkde._runtime.slices import Progress
from fastkde.estimators.auto import AutoDensity
from fastkde.estimators.base import Estimator, also_named_q
from fastkde.estimators.wrapping import check_density, train

# A fold's model sees fewer rows than the final one, and so scores a little lower. That matters
# only where rows are few, and there more folds are cheap.
_FOLDS_BELOW_ROWS = ((2_000, 20), (20_000, 10), (math.inf, 5))
_TAIL_ROWS = 10  # whose scores give the slope of the tail beyond the lowest


class OutlierDetector(OutlierMixin, Estimator):
    """Flag the rows where a density is lowest.

    The threshold is a quantile of the training rows' held-out log-densities, so about the share
    `contamination` of new rows from the same source fall below it. Use `fit_predict` to judge the
    training rows, and `predict` for new ones: a model is lenient to the rows that it was fitted to.

    Parameters
    ----------
    estimator : density estimator, optional
        Anything with `fit` and `score_samples`; a clone is fitted. The default is `AutoDensity()`.
        One that has no `loo_score_samples` is also fitted to 5 to 20 folds of the rows.
    contamination : float, default 0.01
        The share of rows to flag, above 0 and at most 0.5.

    Attributes
    ----------
    estimator_ : density estimator
        Fitted to all the rows.
    offset_ : float
        The log-density below which a row is an outlier.
    held_out_scores_ : ndarray of shape (n,)
        Each training row's log-density, under a model that did not see that row.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Present if X had named columns.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> OutlierDetector().fit(X).predict([[0, 1], [4, 4]])
    array([ 1, -1])
    """

    __module__ = "fastkde"  # the name in pickles

    def __init__(self, estimator: Any = None, *, contamination: float = 0.01) -> None:
        self.estimator = estimator
        self.contamination = contamination

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the density and set the threshold.

        Parameters
        ----------
        X : array-like of shape (n, d), or (n,) for one variable
        y : ignored
        sample_weight : array-like of shape (n,), optional
            They are passed on to the density, and `contamination` is a share of their total.

        Returns
        -------
        self
        """
        if not 0 < (share := read_fraction(self.contamination, "contamination")) <= 0.5:
            raise ValueError(f"contamination must be above 0 and at most 0.5, not {share!r}.")
        estimator = AutoDensity() if self.estimator is None else self.estimator
        check_density(estimator)
        table = read_samples(X)
        table = table._replace(values=table.points())
        weights = read_weights(sample_weight, len(table.values))
        if (len(table.values) if weights is None else np.count_nonzero(weights)) < 2:
            raise ValueError("X has 1 sample with weight, and holding one out needs at least 2.")
        density = train(clone(estimator, safe=False), table, weights)
        if hasattr(density, "loo_score_samples"):
            scores = density.loo_score_samples()
        else:
            scores = _scores_by_folds(estimator, table, weights)
        counts = weights
        if weights is not None and getattr(density, "weight_type", None) != "frequency":
            relative = Weights(weights, len(weights))
            counts = relative.shares() * relative.effective_size
        self.offset_ = _threshold(_checked(scores), counts, share)
        self.estimator_, self.held_out_scores_ = density, scores
        self._remember_columns(table.columns)
        return self

    def fit_predict(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Fit, and judge each training row by its held-out score.

        Parameters
        ----------
        X : array-like of shape (n, d), or (n,) for one variable
        y : ignored
        sample_weight : array-like of shape (n,), optional

        Returns
        -------
        ndarray of shape (n,)
            -1 for an outlier, and 1 otherwise.
        """
        return self._labels(self.fit(X, y, sample_weight).held_out_scores_)

    @also_named_q
    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Compute the log-density at each query. The lower it is, the more unusual the row.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable
            The queries. The keyword Q names them too.

        Returns
        -------
        ndarray of shape (m,)
        """

        def scores(points: np.ndarray) -> np.ndarray:
            return _checked(self.estimator_.score_samples(points)) if len(points) else np.empty(0)

        return self._read_queries(X).map(scores)

    @also_named_q
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Compute `score_samples` less `offset_`, which is negative for an outlier.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable
            The queries. The keyword Q names them too.

        Returns
        -------
        ndarray of shape (m,)
        """
        scores = self.score_samples(X)
        with np.errstate(over="ignore"):
            return scores - self.offset_

    @also_named_q
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Judge new rows.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable
            The queries. The keyword Q names them too.

        Returns
        -------
        ndarray of shape (m,)
            -1 for an outlier, and 1 otherwise.
        """
        return self._labels(self.score_samples(X))

    def _labels(self, scores: np.ndarray) -> np.ndarray:
        return np.where(scores < self.offset_, -1, 1)


def _checked(scores: np.ndarray) -> np.ndarray:
    if np.isnan(scores).any():
        raise ValueError("The estimator's score_samples gave NaN.")
    return scores


def _scores_by_folds(estimator: Any, table: Table, weights: np.ndarray | None) -> np.ndarray:
    """(n,): each row's log-density under a clone that is fitted to the other folds."""
    points, n = table.values, len(table.values)
    order = np.random.default_rng(0).permutation(n)
    if weights is not None:  # the rows that count are dealt first, so every fold's model has some
        order = order[np.argsort(weights[order] == 0, kind="stable")]
    n_folds = min(n, next(folds for rows, folds in _FOLDS_BELOW_ROWS if n < rows))
    folds, scores = np.empty(n, np.int64), np.empty(n)
    folds[order] = np.arange(n) % n_folds
    with Progress(n_folds) as progress:
        for fold in range(n_folds):
            progress.reach(fold)
            seen = folds != fold
            others = table._replace(values=points[seen]), None if weights is None else weights[seen]
            scores[~seen] = train(clone(estimator, safe=False), *others).score_samples(
                points[~seen]
            )
    return scores


def _threshold(scores: np.ndarray, counts: np.ndarray | None, share: float) -> float:
    """The finite score that a new row falls below with probability `share`.

    A new row is equally likely to take each rank among n held-out rows, so it falls below the k-th
    lowest with probability k / (n + 1). Below the lowest, the tail is taken to be exponential.
    Each row stands for so many `counts` of observations.
    """
    if counts is None:
        ordered, ranks = np.sort(scores), np.arange(1.0, len(scores) + 1)
    else:  # a row's score holds from its first rank to its last
        order = np.flatnonzero(counts)[np.argsort(scores[counts > 0])]
        ordered, lasts = scores[order].repeat(2), counts[order].cumsum()
        ranks = np.column_stack([lasts - np.maximum(counts[order] - 1, 0), lasts]).ravel()
    rank, finite = share * (ranks[-1] + 1), np.isfinite(ordered)
    if not finite.any():
        raise ValueError(
            "No held-out row has a finite log-density, so there is no threshold. "
            "Use a wider bandwidth, or a kernel without an edge."
        )
    ranks, ordered = ranks[finite], ordered[finite]
    if rank >= ranks[0] or not finite[0]:
        return float(np.interp(rank, ranks, ordered))
    tail = np.interp(ranks[0] + np.arange(_TAIL_ROWS + 1), ranks, ordered)
    slope = float(np.mean(tail[-1] - tail[:-1]))
    return max(float(tail[0]) + slope * math.log(rank / ranks[0]), -sys.float_info.max)
