"""The maximum-likelihood Gaussian."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkde._inputs.columns import Columns, check_columns
from fastkde._inputs.limits import check_matrix_width
from fastkde._inputs.parameters import read_choice, read_count, read_fraction, read_generator
from fastkde._inputs.tables import check_total_weight, read_samples, read_weights
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._models.folded import kernel_model
from fastkde._models.model import Model
from fastkde._moments.moments import Moments, merge_moments, moments_of
from fastkde._moments.normal import CovarianceSettings, FittedNormal
from fastkde.estimators.base import Density, also_named_q, fitted_columns
from fastkde.estimators.questions import ModelDensity

_RTOL = 1e-10  # of masses, and of derived densities


class GaussianDensity(ModelDensity):
    """A normal density, fitted by maximum likelihood in one pass over the samples.

    Fitting never fails for a singular covariance, since more rows may mend it. Asking for a
    density, a distance or a sample then raises `numpy.linalg.LinAlgError` and names the columns.

    Parameters
    ----------
    covariance_type : {"full", "diag", "spherical"}, default="full"
        Any covariance, independent columns, or independent columns with one shared variance.
    ddof : int, default=0
        The covariance divides by n − ddof. 0 is the maximum-likelihood estimate.
    shrinkage : float from 0 to 1, default=0.0
        Correlations are multiplied by 1 − shrinkage and variances stay, so units do not matter. A
        constant column gets `shrinkage` times the mean variance of the columns that vary.

    Attributes
    ----------
    mean_ : ndarray of shape (d,)
    covariance_ : ndarray of shape (d, d)
        It has this shape for every `covariance_type`.
    n_samples_seen_ : int or float
        The number of rows, or their total weight.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Set only if `X` has column names.

    Examples
    --------
    >>> GaussianDensity().fit([1, 2]).partial_fit([3, 6]).mean_
    array([3.])
    """

    __module__ = "fastkde"  # the name in pickles

    _engine: FittedNormal  # type: ignore[assignment]

    def __init__(
        self, *, covariance_type: str = "full", ddof: int = 0, shrinkage: float = 0.0
    ) -> None:
        self.covariance_type = covariance_type
        self.ddof = ddof
        self.shrinkage = shrinkage

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to these samples alone. A memory-mapped array is streamed and never copied whole.

        Parameters
        ----------
        X : array-like of shape (n, d), or (n,) for one variable
        y : ignored
        sample_weight : array-like of shape (n,), optional
            Frequencies: a weight of 3 is the same as three copies of the row.

        Returns
        -------
        self
        """
        table = read_samples(X)
        weights = read_weights(sample_weight, len(table.values), copy=False)
        settings = self._read_settings(table.columns)
        moments = moments_of(table, weights, diagonal=settings.covariance_type != "full")
        return self._become(moments, settings, table.columns)

    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add samples to those already seen.

        Parameters
        ----------
        X : array-like of shape (n, d), or (n,) for one variable
            It may have no rows.
        y : ignored
        sample_weight : array-like of shape (n,), optional
            Frequencies, which may all be zero.

        Returns
        -------
        self
        """
        fitted = self.__sklearn_is_fitted__()
        table = self._read_queries(X, "X") if fitted else read_samples(X, allow_empty=True)
        weights = read_weights(sample_weight, len(table.values), allow_zero=True, copy=False)
        settings = self._read_settings(table.columns)
        moments = moments_of(table, weights, diagonal=settings.covariance_type != "full")
        return self._add(moments, settings, table.columns)

    def merge(self, other: GaussianDensity) -> Self:
        """Add the samples that another model has seen. That model is left as it is.

        Parameters
        ----------
        other : GaussianDensity
            Either model may be unfitted. The result has this model's parameters.

        Returns
        -------
        self
        """
        if not isinstance(other, GaussianDensity):
            raise TypeError(f"other must be a GaussianDensity, not {type(other).__name__}.")
        if not other.__sklearn_is_fitted__():
            return self
        columns = other._columns
        if self.__sklearn_is_fitted__():
            check_columns(columns, self._columns, type(self).__name__, "other")
        return self._add(other._engine.moments, self._read_settings(columns), columns)

    @property
    def covariance_(self) -> np.ndarray:
        self._require_fitted()
        return self._engine.covariance()

    @also_named_q
    def score_samples(self, X: ArrayLike) -> np.ndarray:
        queries = self._read_queries(X)
        return self._engine.log_density(queries)

    score_samples.__doc__ = Density.score_samples.__doc__

    @also_named_q
    def mahalanobis(self, X: ArrayLike) -> np.ndarray:
        """Compute the squared Mahalanobis distance of each query from the mean.

        Parameters
        ----------
        X : array-like of shape (m, d), or (m,) for one variable
            The queries. The keyword Q names them too.

        Returns
        -------
        ndarray of shape (m,)
        """
        queries = self._read_queries(X)
        return self._engine.mahalanobis(queries)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw points from the density.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        ndarray of shape (n_samples, d)
        """
        self._require_fitted()
        n = read_count(n_samples, "n_samples", minimum=0)
        return self._engine.sample(n, read_generator(random_state))

    @property
    def _columns(self) -> Columns:
        self._require_fitted()
        return self._engine.columns

    @property
    def _model(self) -> Model:
        """A kernel sum of one term. It is built when asked for, since it may be singular."""
        engine, kept = self._engine, vars(self).get("_kept_model")
        if kept is None or kept[0] is not engine:
            mean = engine.moments.mean[None].copy()
            model = kernel_model(
                None, mean, None, GAUSSIAN, engine.bandwidth, _RTOL, algorithm="direct"
            )
            kept = self._kept_model = engine, model
        return kept[1]

    def _read_settings(self, columns: Columns) -> CovarianceSettings:
        kind = read_choice(self.covariance_type, ("full", "diag", "spherical"), "covariance_type")
        if kind == "full":
            check_matrix_width(columns.width, "a full covariance", "Use covariance_type='diag'.")
        ddof = read_count(self.ddof, "ddof", minimum=0)
        return CovarianceSettings(kind, ddof, read_fraction(self.shrinkage, "shrinkage"))

    def _add(self, moments: Moments, settings: CovarianceSettings, columns: Columns) -> Self:
        if self.__sklearn_is_fitted__():
            known = self._engine
            check_total_weight(known.moments.weight + moments.weight)
            return self._become(merge_moments(known.moments, moments), settings, known.columns)
        return self._become(moments, settings, columns) if moments.weight > 0 else self

    def _become(self, moments: Moments, settings: CovarianceSettings, columns: Columns) -> Self:
        weight = moments.weight
        check_total_weight(weight)
        if settings.covariance_type != "full":
            moments = moments._replace(correlation=None)
        elif moments.correlation is None:
            raise ValueError(
                "covariance_type='full' needs correlations, which were not kept for the samples "
                "seen under 'diag' or 'spherical'; fit those again."
            )
        self.mean_ = moments.mean.copy()
        self.n_samples_seen_ = int(weight) if weight.is_integer() and weight < 2**63 else weight
        self._remember_columns(columns)
        self._engine = FittedNormal(moments, settings, columns)
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_kept_model", None)
        if self.__sklearn_is_fitted__():
            engine = self._engine
            state.update(_moments=engine.moments._asdict(), _settings=engine.settings._asdict())
        return state

    def _build_engine(self) -> FittedNormal:
        moments, settings = self.__dict__.pop("_moments"), self.__dict__.pop("_settings")
        return FittedNormal(
            Moments(**moments), CovarianceSettings(**settings), fitted_columns(self)
        )
