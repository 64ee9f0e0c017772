"""What the estimators share: column checks, pickling, and the densities' common methods."""

import functools
from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError

from fastkde._inputs.columns import Columns, unnamed
from fastkde._inputs.pickles import stamp, unstamp
from fastkde._inputs.tables import Table, read_queries


def also_named_q[Method: Callable[..., Any]](method: Method) -> Method:
    """Let the queries, which scikit-learn calls X, be passed as Q too.

    Q stays out of the signature, where scikit-learn would take it for metadata to route.
    """

    @functools.wraps(method)
    def with_either_name(self: Any, *args: Any, **options: Any) -> Any:
        if "Q" in options:
            if args or "X" in options:
                raise TypeError(f"{method.__name__} takes the queries once, as X or as Q.")
            options["X"] = options.pop("Q")
        return method(self, *args, **options)

    return cast(Method, with_either_name)


def stored_attributes(model: Any) -> list[str]:
    """`dir`, less the fitted and private attributes that are computed when they are read.

    To display a model, scikit-learn reads all that `dir` lists.
    """

    def is_computed(name: str) -> bool:
        member = getattr(type(model), name, None)
        is_fitted_or_private = name.endswith("_") or name.startswith("_")
        return is_fitted_or_private and isinstance(member, property | cached_property)

    return [
        name
        for name in object.__dir__(model)
        if name in vars(model) or (not is_computed(name) and hasattr(model, name))
    ]


def fitted_columns(model: Any) -> Columns:
    """The columns that a model was fitted to, by scikit-learn's conventions."""
    names = getattr(model, "feature_names_in_", getattr(model, "_column_labels", None))
    series_name = getattr(model, "_series_name", None)
    if names is None and series_name is None:
        return unnamed(model.n_features_in_)
    return Columns(model.n_features_in_, None if names is None else tuple(names), series_name)


def set_fitted_columns(model: Any, columns: Columns) -> None:
    """Record the width and the names, in scikit-learn's attributes."""
    model.n_features_in_ = columns.width
    if columns.feature_names is None:
        vars(model).pop("feature_names_in_", None)
    else:
        model.feature_names_in_ = np.array(columns.names, dtype=object)


class Estimator(BaseEstimator):
    """An estimator whose fitted state is plain arrays, plus an `_engine` that is derived from them.

    `fit` finishes all that can fail before it sets any attribute, so an error or Ctrl-C leaves the
    model as it was. The `_engine` is left out of pickles and rebuilt by `_build_engine`. One that
    cannot be rebuilt, since it does not hold its samples, says so in `why_not_pickled`.
    """

    n_features_in_: int
    _engine: Any

    def _build_engine(self) -> Any:
        """Derive the `_engine` from the fitted attributes."""
        return None

    def _remember_columns(self, columns: Columns) -> None:
        set_fitted_columns(self, columns)
        self._series_name = columns.series_name
        # Labels that are not all text have no attribute in scikit-learn.
        self._column_labels = None if columns.feature_names else columns.names

    def __dir__(self) -> list[str]:
        return stored_attributes(self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    @property
    def _columns(self) -> Columns:
        self._require_fitted()
        return fitted_columns(self)

    def _read_queries(self, Q: ArrayLike, argument: str = "Q") -> Table:
        return read_queries(Q, self._columns, type(self).__name__, argument)

    def __getstate__(self) -> dict[str, Any]:
        if refusal := getattr(vars(self).get("_engine"), "why_not_pickled", None):
            raise TypeError(refusal)
        return stamp({name: value for name, value in vars(self).items() if name != "_engine"})

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self.__dict__.update(unstamp(stored))
        if self.__sklearn_is_fitted__():
            self._engine = self._build_engine()


class Density(DensityMixin, Estimator):
    """A density estimator. Subclasses give `fit` and `_log_density`."""

    def _log_density(self, points: np.ndarray) -> np.ndarray:
        """The log-density at checked points, of which there may be none."""
        raise NotImplementedError

    def _with_absent_rows(self, logs: np.ndarray, training: dict[str, Any]) -> np.ndarray:
        """A score for every training row: `logs` if it has weight, and else the log-density.

        `training` says which rows are `present` (None if all are), and holds the `absent_points`.
        """
        if (present := training["present"]) is None:
            return logs
        every = np.empty(len(present))
        every[present], every[~present] = logs, self._log_density(training["absent_points"])
        return every

    @also_named_q
    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Compute the log-density at each query.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable
            The queries. The keyword Q names them too.

        Returns
        -------
        ndarray of shape (m,)
        """
        return self._read_queries(X).map(self._log_density)

    @also_named_q
    def pdf(self, X: ArrayLike) -> np.ndarray:
        """Compute the density at each query.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable
            The queries. The keyword Q names them too.

        Returns
        -------
        ndarray of shape (m,)
            Far in the tails this underflows to 0, and `score_samples` does not.
        """
        log_density = self.score_samples(X)
        with np.errstate(over="ignore", under="ignore"):
            return np.exp(log_density, out=log_density)

    @also_named_q
    def score(self, X: ArrayLike, y: None = None) -> float:
        """Compute the total log-density of the queries.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable
            The queries. The keyword Q names them too.
        y : ignored

        Returns
        -------
        float
        """
        with np.errstate(over="ignore"):
            return float(self.score_samples(X).sum())
