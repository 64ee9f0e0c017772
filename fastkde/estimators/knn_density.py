"""The k-nearest-neighbour density estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkde._inputs.columns import Columns
from fastkde._inputs.parameters import read_choice
from fastkde._inputs.tables import read_samples, read_weights
from fastkde._inputs.weights import Weights
from fastkde._neighbours.kdtree import read_neighbour_count, total_weight
from fastkde._neighbours.knn import DensityFormula, NeighbourDensity, automatic_k
from fastkde._runtime.arrays import for_loops
from fastkde._tree.build import METRICS
from fastkde.estimators.base import Density


class KNNDensity(Density):
    """The density k / (n V), where the ball of volume V reaches the k-th nearest sample.

    Where c ≥ k samples coincide with a query, the estimate is c / (n sᵈ) instead, with s the
    distance to the nearest other sample, or 1 if there is none. The estimate's integral diverges,
    so `score` cannot choose `n_neighbors`.

    Parameters
    ----------
    n_neighbors : int or "auto", default "auto"
        The k. "auto" is √n up to 4 dimensions, and n^(4 / (d + 4)) above. Here n is the total
        weight, or the effective number of rows if that is larger, as when weights add up to 1.
    metric : {"euclidean", "manhattan", "chebyshev"}, default "euclidean"

    Attributes
    ----------
    n_neighbors_ : int or float
        The weight that each ball holds. It is a float where "auto" used the effective number.
    metric_ : str
    samples_ : ndarray of shape (n, d)
    weights_ : ndarray of shape (n,), or None
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if `X` had named columns.

    Examples
    --------
    >>> KNNDensity(2).fit([0, 1, 2, 4]).pdf([0.5, 3])
    array([0.5 , 0.25])
    """

    __module__ = "fastkde"  # the name in pickles

    def __init__(self, n_neighbors: int | str = "auto", *, metric: str = "euclidean") -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Keep a copy of the samples. Their tree is built by the first query.

        Parameters
        ----------
        X : array-like of shape (n, d), or (n,) for one variable
        y : ignored
        sample_weight : array-like of shape (n,), optional
            How many times each row was seen. Fractions are allowed.

        Returns
        -------
        self
        """
        table = read_samples(X)
        n, d = table.values.shape
        points, weights = table.points(copy=True), read_weights(sample_weight, n)
        effective_size = None if weights is None else Weights(weights, n).effective_size
        formula = self._read_formula(total_weight(weights, n), d, effective_size)
        engine = NeighbourDensity(points, weights, formula)

        self.samples_, self.weights_ = points, weights
        return self._adopt(engine, formula, table.columns)

    def loo_score_samples(self) -> np.ndarray:
        """Compute the log-density at each training row, from all the other samples.

        One repeat of a weighted row is left out, or the whole row if its weight is below 1.

        Returns
        -------
        ndarray of shape (n,)
        """
        self._require_fitted()
        return self._engine.leave_one_out()

    def _adopt(self, engine: Any, formula: DensityFormula, columns: Columns) -> Self:
        """Become fitted, with an engine that may hold its samples elsewhere."""
        self._engine, self.n_neighbors_, self.metric_ = engine, formula.k, formula.metric
        self._remember_columns(columns)
        return self

    def _read_formula(self, total: float, d: int, effective_size: float | None) -> DensityFormula:
        """Check the parameters against the `total` weight. Only weighted rows have a size."""
        metric, k = read_choice(self.metric, METRICS, "metric"), self.n_neighbors
        if isinstance(k, str):
            read_choice(k, ["auto"], "n_neighbors, if not an integer,")
            return DensityFormula(automatic_k(total, effective_size or total, d), total, d, metric)
        weighted = effective_size is not None
        return DensityFormula(
            read_neighbour_count(k, "n_neighbors", total, weighted), total, d, metric
        )

    def _log_density(self, points: np.ndarray) -> np.ndarray:
        return self._engine.log_density(points)

    def _build_engine(self) -> NeighbourDensity:
        n, d = self.samples_.shape
        formula = DensityFormula(self.n_neighbors_, total_weight(self.weights_, n), d, self.metric_)
        return NeighbourDensity(for_loops(self.samples_), self.weights_, formula)
