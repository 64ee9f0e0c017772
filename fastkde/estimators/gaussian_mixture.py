"""A mixture of Gaussians, fitted by maximum likelihood."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkde._geometry.ranges import column_ranges
from fastkde._inputs.columns import Columns
from fastkde._inputs.limits import check_matrix_width, check_size
from fastkde._inputs.parameters import read_choice, read_count, read_fraction, read_generator
from fastkde._inputs.weights import Weights
from fastkde._mixtures.components import Components
from fastkde._mixtures.em import Fit, Rows, Statistics, improve
from fastkde._mixtures.search import first_mixture
from fastkde._models.gaussians import Gaussians
from fastkde._moments.moments import beyond_rounding, refuse_constant
from fastkde._selection.samples import Samples, read_weighted
from fastkde.estimators.base import also_named_q
from fastkde.estimators.questions import ModelDensity


class _Settings(NamedTuple):
    n_components: int | None
    diagonal: bool
    max_iter: int
    tol: float
    frequencies: bool


class GaussianMixtureDensity(ModelDensity):
    """A mixture of normal densities, fitted by expectation-maximisation (EM).

    The fit does not depend on the columns' units. No component becomes narrower than the step to
    which a column is rounded, and none shrinks onto a few rows.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        "auto" chooses up to 64 by the Bayesian information criterion, on at most 16,384 rows.
    covariance_type : {"full", "diag"}, default "full"
        Whether a component may have any covariance, or has independent columns.
    max_iter : int, default 100
        The most passes over all rows. They follow a few short runs on a sample, which find a start.
    tol : float, default 1e-3
        EM stops when a pass changes the mean log-likelihood of a row by less than this.
    random_state : int, Generator, RandomState or None, default 0
    weight_type : {"relative", "frequency"}, default "relative"
        Whether only the ratios of the weights matter, or a weight counts copies of its row. This
        sets the number of observations, which "auto" needs.

    Attributes
    ----------
    weights_ : ndarray of shape (k,)
        The components' shares, largest first.
    means_ : ndarray of shape (k, d)
    covariances_ : ndarray of shape (k, d, d), or (k, d) for "diag"
    n_components_ : int
    n_iter_ : int
        The passes made over all rows.
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Present if X had named columns.

    Examples
    --------
    >>> model = GaussianMixtureDensity(2).fit([0, 1, 2, 3, 4, 5, 20, 21, 22, 23])
    >>> model.weights_, model.means_.ravel(), model.predict([19, 6])
    (array([0.6, 0.4]), array([ 2.5, 21.5]), array([1, 0]))
    """

    __module__ = "fastkde"  # the name in pickles

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        covariance_type: str = "full",
        max_iter: int = 100,
        tol: float = 1e-3,
        random_state: Any = 0,
        weight_type: str = "relative",
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.weight_type = weight_type

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the components. The samples are not kept.

        Parameters
        ----------
        X : array-like of shape (n, d), or (n,) for one variable
        y : ignored
        sample_weight : array-like of shape (n,), optional
            A row of weight 0 counts as deleted.

        Returns
        -------
        self
        """
        frequencies = self._read_settings().frequencies
        samples, _ = read_weighted(
            X, sample_weight, "sample_weight", frequencies=frequencies, copy=False
        )
        return self._fit(samples)

    def _fit(
        self, samples: Samples, gather: Callable[[Components], Statistics] | None = None
    ) -> Self:
        """If the samples are only a draw from the rows, `gather` makes a pass over all of those."""
        K, diagonal, max_iter, tol, _ = self._read_settings()
        generator = read_generator(self.random_state)
        _check_samples(samples, K or 1, diagonal)
        points, weights = samples.points, Weights(samples.weights, len(samples.points)).relative
        start, restraint = first_mixture(
            points, weights, samples.size(), K, generator, diagonal=diagonal
        )
        fit = improve(start, gather or Rows(points, weights).statistics, restraint, max_iter, tol)
        return self._adopt(fit, samples.columns)

    @property
    def weights_(self) -> np.ndarray:
        return np.exp(self._components.log_shares)

    @property
    def means_(self) -> np.ndarray:
        return self._components.means / self._components.unit

    @property
    def covariances_(self) -> np.ndarray:
        _, _, roots, unit = self._components
        with np.errstate(over="ignore", under="ignore"):
            if self._fitted["covariance_type"] == "diag":
                return np.square(roots[:, 0] / unit)
            return roots @ roots.transpose(0, 2, 1) / unit / unit[:, None]

    @also_named_q
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Find the component that most probably gave each query.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable
            The queries. The keyword Q names them too.

        Returns
        -------
        ndarray of shape (m,)
        """
        queries, components = self._read_queries(X), self._components
        return queries.map(lambda Q: components.log_terms(Q).argmax(axis=0), self.n_components_)

    @also_named_q
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Compute the probability that each component gave each query.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable
            The queries. The keyword Q names them too.

        Returns
        -------
        ndarray of shape (m, k)
        """
        queries, components = self._read_queries(X), self._components
        check_size(len(queries.values), self.n_components_, "predict_proba")

        def probabilities(points: np.ndarray) -> np.ndarray:
            logs = components.log_terms(points)
            with np.errstate(under="ignore"):
                terms = np.exp(logs - logs.max(axis=0))
                return np.ascontiguousarray((terms / terms.sum(axis=0)).T)

        return queries.map(probabilities, self.n_components_)

    def _read_settings(self) -> _Settings:
        K = self.n_components
        if isinstance(K, str) and K != "auto":
            raise ValueError(f"n_components must be 'auto' or a positive integer, not {K!r}.")
        return _Settings(
            None if isinstance(K, str) else read_count(K, "n_components"),
            read_choice(self.covariance_type, ("full", "diag"), "covariance_type") == "diag",
            read_count(self.max_iter, "max_iter"),
            read_fraction(self.tol, "tol"),
            read_choice(self.weight_type, ("relative", "frequency"), "weight_type") == "frequency",
        )

    def _adopt(self, fit: Fit, columns: Columns) -> Self:
        components = fit.components.take(np.argsort(-fit.components.log_shares, kind="stable"))
        self._fitted = {"components": components._asdict(), "covariance_type": self.covariance_type}
        self._engine = self._build_engine()
        self.n_components_ = len(components.means)
        self.n_iter_, self.converged_ = fit.passes, fit.converged
        self._remember_columns(columns)
        return self

    @property
    def _components(self) -> Components:
        self._require_fitted()
        return Components(**self._fitted["components"])  # type: ignore[arg-type]

    def _build_engine(self) -> Gaussians:
        return Gaussians(Components(**self._fitted["components"]))  # type: ignore[arg-type]


def _check_samples(samples: Samples, K: int, diagonal: bool) -> None:
    n, d = samples.points.shape
    if not diagonal:
        check_matrix_width(d, "a full covariance", "Use covariance_type='diag'.")
    if n < max(K, 2):
        raise ValueError(f"X has {n} sample(s), and {K} component(s) need at least {max(K, 2)}.")
    check_size(K * (1 if diagonal else d), d, f"A mixture of {K:,} components")
    varying_ranges(samples)


def varying_ranges(samples: Samples) -> np.ndarray:
    """(2, d): each column's least and greatest value. A constant column is refused."""
    low, high = (ranges := column_ranges(samples.points)) / 2
    refuse_constant(beyond_rounding(high - low, high + low), samples.columns, "Drop such columns.")
    return ranges
