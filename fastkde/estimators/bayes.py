"""Bayes' rule over one density for each class."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from fastkde._inputs.by_label import by_label, has_labels
from fastkde._inputs.columns import Columns, check_columns
from fastkde._inputs.labels import Labels, join_classes, naming_class, read_labels, read_priors
from fastkde._inputs.tables import Table, check_total_weight, read_weights
from fastkde._runtime.slices import Progress
from fastkde.estimators.auto import AutoDensity
from fastkde.estimators.base import fitted_columns
from fastkde.estimators.class_kernels import ClassSamples, fit_class_kernels
from fastkde.estimators.class_stacks import fit_class_stacks
from fastkde.estimators.classifier import Classifier, read_labelled
from fastkde.estimators.wrapping import check_density, train

_HIGHEST = float(np.finfo(np.float64).max)


class BayesClassifier(Classifier):
    """Predict the class with the largest prior times density.

    Posteriors are computed in logs. Where every class has density 0, they are the priors.

    Parameters
    ----------
    estimator : density estimator, optional
        Anything with `fit` and `score_samples`; each class gets a clone. The default is
        ``KDE(warp=None, adaptive=False)``, except that a class which is too small for it, or
        constant in a column, borrows its scale from the other classes, and a column that is
        constant throughout is left out. An `AutoDensity` is helped in the same ways.
    priors : array-like of shape (n_classes,), mapping or Series, optional
        Probabilities that sum to 1, in the order of `classes_` or by label. The default is each
        class's share of the sample weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    class_count_ : ndarray of shape (n_classes,)
        The number of rows in each class, or their total weight.
    class_prior_ : ndarray of shape (n_classes,)
    estimators_ : list
        The density of each class. One with no weight has None, and is never predicted.
    used_columns_ : ndarray of int
        The columns that those densities take.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Set only if `X` has column names.

    Examples
    --------
    >>> from fastkde import GaussianDensity
    >>> model = BayesClassifier(GaussianDensity()).fit([0, 1, 5, 7], ["a", "a", "b", "b"])
    >>> model.predict([0.5, 9]).tolist()
    ['a', 'b']
    """

    __module__ = "fastkde"  # the name in pickles

    def __init__(self, estimator: Any = None, *, priors: Any = None) -> None:
        self.estimator = estimator
        self.priors = priors

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a density to each class.

        Parameters
        ----------
        X : array-like of shape (n, d), or (n,) for one variable
        y : array-like of shape (n,)
            Labels of any type.
        sample_weight : array-like of shape (n,), optional
            They set the default priors, and are passed on to the densities.

        Returns
        -------
        self
        """
        table, labels, weights = read_labelled(X, y, sample_weight)
        counts = labels.counts(weights)
        priors = read_priors(self.priors, labels.classes, counts)
        samples = split_classes(table, labels, weights)
        densities: Mapping[int, Any]
        if self.estimator is None:
            densities, used = fit_class_kernels(samples)
        elif isinstance(self.estimator, AutoDensity):
            densities, used = fit_class_stacks(samples, self.estimator, table.columns)
        else:
            densities, used = self._train("fit", samples, {}), None
        return self._become(table.columns, labels.classes, counts, priors, densities, used)

    @available_if(lambda self: hasattr(self.estimator, "partial_fit"))
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add samples to those already seen. This exists if `estimator` has it.

        Parameters
        ----------
        X : array-like of shape (n, d), or (n,) for one variable
        y : array-like of shape (n,)
            A class may first appear in any chunk.
        classes : array-like, optional
            Labels to put in `classes_` now, so that the columns of `predict_proba` do not move.
        sample_weight : array-like of shape (n,), optional

        Returns
        -------
        self
        """
        fitted = self.__sklearn_is_fitted__()
        given = self._read_queries(X, "X") if fitted else X
        table, labels, weights = read_labelled(given, y, sample_weight, chunk=True)
        columns, known, known_counts = table.columns, labels.classes[:0], np.empty(0)
        known_densities: list[Any] = []
        if fitted:
            columns, known, known_counts = self._columns, self.classes_, self.class_count_
            known_densities = self.estimators_
        declared = known if classes is None else read_labels(classes, None, "classes").classes
        union, (old, new, _) = join_classes(known, labels.classes, declared)
        labels = Labels(union, new[labels.codes])
        counts = labels.counts(weights)
        with np.errstate(over="ignore"):
            counts[old] += known_counts
        check_total_weight(counts.max(initial=0.0))
        samples = split_classes(table, labels, weights)
        if not counts.any():
            return self
        priors = None if self._awaits_classes(union) else read_priors(self.priors, union, counts)
        before = dict(zip(old.tolist(), known_densities, strict=True))
        densities = self._train("partial_fit", samples, before)
        return self._become(columns, union, counts, priors, {**before, **densities})

    def adopt(self, densities: Mapping[Any, Any], counts: Mapping[Any, float]) -> Self:
        """Become fitted by taking densities that were fitted elsewhere, without copying them.

        Parameters
        ----------
        densities : mapping
            From each label to a fitted density with `score_samples` and `n_features_in_`.
        counts : mapping or Series
            From each label to its number of rows or their total weight, for the default priors.

        Returns
        -------
        self
        """
        if not densities or set(densities) != set(counts.keys()):
            raise ValueError("densities and counts must have the same labels, and at least one.")
        labels = read_labels(list(densities), None, "densities")
        weights = read_weights(
            by_label(counts, list(densities), "counts", "class"), len(counts), "counts"
        )
        columns = fitted_columns(next(iter(densities.values())))
        for label, density in densities.items():
            with naming_class(label):
                check_columns(fitted_columns(density), columns, type(self).__name__, "the density")
        totals = labels.counts(weights)
        priors = read_priors(self.priors, labels.classes, totals)
        by_code = dict(zip(labels.codes.tolist(), densities.values(), strict=True))
        return self._become(columns, labels.classes, totals, priors, by_code)

    def _train(
        self, method: str, samples: Mapping[int, ClassSamples], before: Mapping[int, Any]
    ) -> dict[int, Any]:
        """Call `method` on a copy of each class's density, so that a failure changes nothing."""
        check_density(self.estimator)
        densities = {}
        with Progress(len(samples)) as progress:
            for step, (code, (label, table, weights)) in enumerate(samples.items()):
                progress.reach(step)
                density = copy.deepcopy(before.get(code))
                if density is None:
                    density = clone(self.estimator, safe=False)
                with naming_class(label):
                    densities[code] = train(density, table, weights, method)
        return densities

    def _awaits_classes(self, classes: np.ndarray) -> bool:
        """Whether `priors` is a sequence that allows for classes which are still to come."""
        in_order = not has_labels(self.priors) and np.ndim(self.priors) == 1
        return in_order and len(self.priors) > len(classes)

    def _become(
        self,
        columns: Columns,
        classes: np.ndarray,
        counts: np.ndarray,
        priors: np.ndarray | None,
        densities: Mapping[int, Any],
        used: np.ndarray | None = None,
    ) -> Self:
        self.estimators_: list[Any] = [densities.get(code) for code in range(len(classes))]
        self.used_columns_ = np.arange(columns.width) if used is None else used
        self._remember_classes(columns, classes, counts, priors)
        return self

    def _log_scores(self, points: np.ndarray) -> np.ndarray:
        if self.class_prior_ is None:
            raise ValueError(
                f"priors has more entries than the {len(self.classes_)} classes seen so far; "
                "pass classes to partial_fit, or give priors by label."
            )
        if len(self.used_columns_) < points.shape[1]:
            points = points.take(self.used_columns_, axis=1)
        log_priors = self._log_priors()
        scores = np.full((len(log_priors), len(points)), -np.inf)  # NumPy is fast along long rows
        possible = np.flatnonzero(log_priors > -np.inf).tolist() if len(points) else []
        with Progress(len(possible)) as progress:
            for step, code in enumerate(possible):
                progress.reach(step)
                with naming_class(self.classes_[code]):
                    log_density = self.estimators_[code].score_samples(points)
                np.minimum(log_density, _HIGHEST, out=scores[code])
        best = scores.max(axis=0)
        if np.isnan(best).any():
            with naming_class(self.classes_[np.isnan(scores).any(axis=1).argmax()]):
                raise ValueError("its estimator's score_samples gave NaN.")
        # Far from the samples, a prior would be lost in the rounding of the log-density itself.
        with np.errstate(over="ignore"):
            scores -= np.maximum(best, -_HIGHEST)
        scores += log_priors[:, None]
        return scores.T


def split_classes(
    table: Table, labels: Labels, weights: np.ndarray | None
) -> dict[int, ClassSamples]:
    """The checked rows of each class that has any weight."""
    points, samples = table.points(), {}
    for code, rows in enumerate(labels.members()):
        rows = rows if weights is None else rows[weights[rows] > 0]
        if len(rows):
            own = table._replace(values=points.take(rows, axis=0))
            own_weights = None if weights is None else weights[rows]
            samples[code] = ClassSamples(labels.classes[code], own, own_weights)
    return samples
