"""What the classifiers share: reading labelled samples, and posteriors from log scores."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from fastkde._inputs.columns import Columns
from fastkde._inputs.labels import Labels, join_classes, label_array, read_labels
from fastkde._inputs.tables import Table, read_samples, read_weights
from fastkde._inputs.weights import Weights
from fastkde.estimators.base import Estimator


def read_labelled(
    X: ArrayLike | Table, y: Any, sample_weight: ArrayLike | None, *, chunk: bool = False
) -> tuple[Table, Labels, np.ndarray | None]:
    """The arguments of `fit`. One `chunk` of a stream may have no rows or no weight."""
    table = read_samples(X, allow_empty=chunk)
    n = len(table.values)
    y = label_array(y)
    labels = read_labels(y, n)
    if y.ndim == 2:
        message = "A column-vector y was passed when a 1d array was expected; pass y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    return table, labels, read_weights(sample_weight, n, allow_zero=chunk)


class Classifier(ClassifierMixin, Estimator):
    """A classifier. Subclasses give `fit` and `_log_scores`, and may break ties in `_decide`.

    `fit` calls `read_labelled`, `Labels.counts` and `read_priors`, and ends in `_remember_classes`.
    """

    def _log_scores(self, points: np.ndarray) -> np.ndarray:
        """A new (m, classes) array of log posteriors, up to a constant in each row.

        None is NaN or +inf. A row that is −inf throughout stands for the priors.
        """
        raise NotImplementedError

    def _decide(self, points: np.ndarray) -> np.ndarray:
        """The number of the winning class at each point."""
        is_best = self._relative_scores(points) == 0
        last = is_best.shape[1] - 1
        # This is argmax, which NumPy would run one short row at a time.
        ranks = np.arange(last, -1, -1, dtype=np.min_scalar_type(last))
        return last - (is_best * ranks).max(axis=1)

    def _remember_classes(
        self, columns: Columns, classes: np.ndarray, counts: np.ndarray, priors: Any
    ) -> None:
        self.classes_, self.class_count_, self.class_prior_ = classes, counts, priors
        self._remember_columns(columns)

    def _log_priors(self) -> np.ndarray:
        """They are −inf for a class with no samples, which is never predicted."""
        with np.errstate(divide="ignore"):
            return np.log(np.where(self.class_count_ > 0, self.class_prior_, 0.0))

    def _relative_scores(self, points: np.ndarray) -> np.ndarray:
        """Log scores whose largest is 0 in every row."""
        scores = self._log_scores(points)
        best = scores.max(axis=1)
        if (undecided := best == -np.inf).any():
            log_priors = self._log_priors()
            scores[undecided], best[undecided] = log_priors, log_priors.max()
        with np.errstate(over="ignore"):
            scores -= best[:, None]
        return scores

    def _map(self, X: ArrayLike, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        table = self._read_queries(X, "X")
        with np.errstate(under="ignore"):
            return table.map(function, len(self.classes_))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Find the most probable class of each query.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable

        Returns
        -------
        ndarray of shape (m,)
        """
        codes = self._map(X, self._decide)
        return self.classes_[codes]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Compute the posterior probability of each class.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable

        Returns
        -------
        ndarray of shape (m, n_classes)
            Columns follow `classes_`, and each row sums to 1.
        """

        def posteriors(points: np.ndarray) -> np.ndarray:
            scores = self._relative_scores(points)
            odds = np.exp(scores, out=scores)
            odds /= odds.sum(axis=1, keepdims=True)
            return odds

        return self._map(X, posteriors)

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Compute the log of each posterior, which stays finite where the posterior underflows.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable

        Returns
        -------
        ndarray of shape (m, n_classes)
        """

        def log_posteriors(points: np.ndarray) -> np.ndarray:
            scores = self._relative_scores(points)
            scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
            return scores

        return self._map(X, log_posteriors)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy, for labels of any type.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable
        y : array-like of shape (m,)
        sample_weight : array-like of shape (m,), optional

        Returns
        -------
        float
            The weighted share of the rows that `predict` gets right.
        """
        _, truth, weights = read_labelled(X, y, sample_weight)
        predicted = self._map(X, self._decide)
        _, (ours, theirs) = join_classes(self.classes_, truth.classes)
        shares = Weights(weights, len(predicted)).relative
        return float(np.average(ours[predicted] == theirs[truth.codes], weights=shares))
