"""The questions that a density answers once it has a `Model`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkde._distribution.arguments import read_columns, read_given
from fastkde._grids.grid import Grid
from fastkde._grids.polygons import MultiPolygon
from fastkde._models.model import Model
from fastkde._models.questions import Questions, require_others
from fastkde.estimators.base import Density, also_named_q


class SampledDensity(Density):
    """A density estimator whose `_engine` is a `Model`, with the questions that suit any space."""

    _engine: Model

    @also_named_q
    def score_samples(self, X: ArrayLike) -> np.ndarray:
        queries = self._read_queries(X)
        return self._engine.score(queries)

    score_samples.__doc__ = Density.score_samples.__doc__

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw independent points from the density, for any built-in kernel.

        Parameters
        ----------
        n_samples : int, default 1
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        ndarray of shape (n_samples, d)
        """
        return self._questions.sample(n_samples, random_state)

    def levels(self, mass: ArrayLike) -> Any:
        """Find the densities whose regions, where ``pdf >= level``, hold these masses.

        They come from a fixed set of draws, so a region's mass is off by about 0.001.

        Parameters
        ----------
        mass : float or array-like
            From 0 to 1, such as ``[0.95, 0.68]``. A larger mass has a lower level.

        Returns
        -------
        float, or ndarray of the shape of mass

        Examples
        --------
        >>> from fastkde import KDE
        >>> KDE(bandwidth=1).fit([0]).levels([0.95, 0.68]).round(3)
        array([0.058, 0.243])
        """
        return self._questions.levels(mass)

    @property
    def _questions(self) -> Questions:
        """It keeps tables between calls, for as long as the model stays the same."""
        columns, kept = self._columns, vars(self).get("_kept_questions")
        if kept is None or kept.model is not self._model:
            kept = self._kept_questions = Questions(self._model, columns, type(self).__name__)
        return kept

    @property
    def _model(self) -> Model:
        return self._engine

    def _log_density(self, points: np.ndarray) -> np.ndarray:
        return self._model.log_density(points)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_kept_questions", None)
        return state


class ModelDensity(SampledDensity):
    """A density estimator in flat space, which answers every question."""

    def grid(self, size: Any = None, *, limits: Any = None, tol: float = 1e-4) -> Grid:
        """The density on a regular grid, within `tol` times the grid's peak and never negative.

        Parameters
        ----------
        size : int or sequence of d ints, optional
            The points on each axis. The default is 1024 in 1-D, 256 in 2-D and 64 in 3-D, or more
            where that would not resolve the kernel.
        limits : sequence of d (low, high) pairs, optional
            The first and last point on each axis; in 1-D the bare pair does. They need not cover
            the samples. An end or a pair that is None covers the mass with a margin, except for
            far outliers that would hide the rest. It stops at a bound. A periodic axis covers its
            cycle, or is cut in the gap if the samples fill under half of it.
        tol : float, default 1e-4
            The largest error, as a share of the largest true value on the grid.

        Returns
        -------
        Grid
            A named tuple ``(axes, density)``, in "ij" order.

        Examples
        --------
        >>> from fastkde import KDE
        >>> axes, density = KDE(bandwidth=1).fit([-1, 0, 1]).grid(3, limits=(0, 1))
        >>> axes[0], density.round(3)
        (array([0. , 0.5, 1. ]), array([0.294, 0.278, 0.232]))
        """
        return self._questions.grid(size, limits, tol)

    def probability(self, low: Any, high: Any) -> Any:
        """Compute the mass of a box, within `rtol` of itself however small it is.

        One variable may have any built-in kernel. More need the Gaussian, or the hypercube with
        one side for each column. A box that limits more than three correlated columns is
        integrated by sampling, to a relative error of about 1e-4.

        Parameters
        ----------
        low, high : array-like of shape (d,), or (m, d) for m boxes
            The corners. For one variable, a number or m of them. A number stands for every axis,
            and None or infinity for no limit. On a periodic axis the box runs upwards from `low`
            to `high`, round the end of the cycle if need be.

        Returns
        -------
        float, or ndarray of shape (m,)

        Examples
        --------
        >>> from fastkde import KDE
        >>> print(f"{KDE(bandwidth=1).fit([0]).probability(10, None):.4e}")
        7.6199e-24
        """
        return self._questions.probability(low, high)

    def cdf(self, x: ArrayLike) -> Any:
        """Compute the mass below each x, for one variable. A cycle's is counted from its start.

        Tiny values keep their relative accuracy. For the upper tail use ``probability(x, None)``.

        Parameters
        ----------
        x : float or array-like of shape (m,) or (m, 1)

        Returns
        -------
        float, or ndarray of shape (m,)
        """
        return self._questions.cdf(x)

    def ppf(self, q: ArrayLike) -> Any:
        """Compute quantiles, the inverse of `cdf`, for one variable.

        Parameters
        ----------
        q : float or array-like
            From 0 to 1, which give the ends of the support.

        Returns
        -------
        float, or ndarray of the shape of q

        Examples
        --------
        >>> from fastkde import KDE
        >>> KDE(bandwidth=1).fit([0]).ppf([1e-100, 0.975]).round(4)
        array([-21.2735,   1.96  ])
        """
        return self._questions.ppf(q)

    def marginal(self, columns: Any) -> ModelDensity:
        """Integrate out the other columns.

        The result is exact for the fitted model. It keeps that model's bandwidth, so a new fit to
        these columns alone may show more detail. The kernel must be the Gaussian, or the hypercube
        with one side for each column.

        Parameters
        ----------
        columns : label or int, or a sequence of them
            Names or positions, in the order that the result is to have.

        Returns
        -------
        DerivedDensity
            A fitted density that answers all the same questions.

        Examples
        --------
        >>> from fastkde import KDE
        >>> KDE(bandwidth=1).fit([[0, 5], [2, 5]]).marginal(1).cdf(5)
        0.5
        """
        axes = read_columns(columns, self._columns, "columns")
        if not len(axes):
            raise ValueError("columns is empty, and a marginal needs at least one.")
        return self._derived(axes, None)

    def conditional(self, given: Any) -> ModelDensity:
        """Find the density of the other columns, where some columns have given values.

        The result is exact for the fitted model, and has mass 1 however far in a tail the values
        lie. The kernel must be the Gaussian, or the hypercube with one side for each column.

        Parameters
        ----------
        given : mapping or Series
            A number for each of some columns, which go by name or position.

        Returns
        -------
        DerivedDensity
            A fitted density that answers all the same questions.

        Examples
        --------
        >>> from fastkde import KDE
        >>> model = KDE(bandwidth=[[1, 0.5], [0.5, 1]]).fit([[0, 0]])
        >>> round(model.conditional({0: 3}).ppf(0.5), 6)
        1.5
        """
        axes, values = read_given(given, self._columns)
        require_others(axes, self._columns)
        if not len(axes):
            return self._derived(np.arange(self._columns.width), None)
        return self._derived(axes, values)

    def conditional_score_samples(self, Q: ArrayLike, given: Any) -> np.ndarray:
        """Compute the log-density of each row's other columns, given its values in some columns.

        It is the difference of two sums, and so is within twice their tolerance.

        Parameters
        ----------
        Q : array-like of shape (m, d)
            The queries, with all the columns.
        given : label or int, or a sequence of them
            The names or positions of the columns to condition on.

        Returns
        -------
        ndarray of shape (m,)
            It is −inf for a row at which the density is 0.
        """
        queries = self._read_queries(Q)
        return self._questions.conditional_scores(queries, given)

    def hdi(self, mass: float) -> np.ndarray:
        """Find the highest-density intervals, the shortest that hold a mass, for one variable.

        Together they hold the mass to within 1e-4, and usually far closer.

        Parameters
        ----------
        mass : float
            Strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (k, 2)
            Each interval's ends, in ascending order. One that runs round the end of a cycle comes
            last and has low > high, as `probability` takes it.

        Examples
        --------
        >>> from fastkde import KDE
        >>> KDE(bandwidth=1).fit([0, 20]).hdi(0.95).round(2)
        array([[-1.96,  1.96],
               [18.04, 21.96]])
        """
        return self._questions.hdi(mass)

    def modes(self) -> np.ndarray:
        """Find the local maxima of the density, for up to three variables.

        A peak may lie on a bound, and a flat top counts once. A peak that holds under about 1e-4
        of the mass may be missed.

        Returns
        -------
        ndarray of shape (k, d)
            The highest comes first.

        Examples
        --------
        >>> from fastkde import KDE
        >>> KDE(bandwidth=1).fit([1, 20, 20]).modes().round(3)
        array([[20.],
               [ 1.]])
        """
        return self._questions.modes()

    def contours(self, mass: float) -> MultiPolygon:
        """Outline the smallest region that holds a mass, for two variables.

        It is where ``pdf >= levels(mass)``. It is closed along bounds, and cut at a cycle's ends.

        Parameters
        ----------
        mass : float
            From 0.0001 to 0.9999.

        Returns
        -------
        MultiPolygon
            It has `polygons`, `area`, and the `__geo_interface__` that Shapely and GeoPandas read.

        Examples
        --------
        >>> from fastkde import KDE
        >>> round(KDE(bandwidth=1).fit([[0, 0]]).contours(0.95).area, 1)
        18.8
        """
        return self._questions.contours(mass)

    def _derived(self, axes: np.ndarray, values: np.ndarray | None) -> ModelDensity:
        from fastkde.estimators.derived import DerivedDensity  # which is built on this class

        return DerivedDensity._of(self, axes, values)
