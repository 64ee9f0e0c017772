"""The kernel density estimator."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkde._folding.domain_sum import Model, kernel_sum_on
from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._geometry.domain_arguments import read_domain
from fastkde._grids.grid import Grid
from fastkde._inputs.by_label import by_column
from fastkde._inputs.limits import check_matrix_width
from fastkde._inputs.parameters import read_choice, read_count, read_fraction, read_generator
from fastkde._inputs.tables import read_samples
from fastkde._kernels.base import Kernel
from fastkde._kernels.catalogue import read_kernel
from fastkde._models.questions import Questions
from fastkde._runtime.arrays import for_loops
from fastkde._selection.held_out import folds_needed, held_out_log_density
from fastkde._selection.samples import Samples, read_weighted
from fastkde._selection.selectors import choose
from fastkde._sums.kernel_sum import ALGORITHMS
from fastkde.estimators.base import Density, also_named_q


class KDE(Density):
    """Kernel density estimation, with an error bound at every query.

    The density is ``p(q) = Σ wᵢ K(H^(-1/2) (q - xᵢ)) / (|H|^½ Σ wᵢ)``.

    Wherever an argument holds a value for each column, a mapping or Series goes by column label, as
    does a frame that holds H. Bounds, periods, limits and corners may then name only some columns.

    Parameters
    ----------
    bandwidth : float, array-like of shape (d,) or (d, d), or str, default "auto"
        A length in the units of the data, one for each axis, or the matrix H. The length is the
        standard deviation of the Gaussian, the side of the hypercube, the decay length of the
        exponential, and the radius of the others. Or a selector: "auto", "scott", "silverman",
        "likelihood_cv", "least_squares_cv" and, for one column, "sheather_jones" and "isj".
    kernel : str or callable, default "gaussian"
        "gaussian", "hypercube", "tophat", "epanechnikov", "exponential", "linear", "cosine", or a
        function of the vector u that Numba can compile and that is itself a density.
    rtol : float, default 1e-6
        Every log-density is within ``rtol + 1e-12 * max(1, abs(log p))`` of the plain sum.
    algorithm : {"auto", "direct", "tree", "transform"}, default "auto"
        How sums are computed. All meet `rtol`; "auto" picks the fastest for each call.
    weight_type : {"relative", "frequency"}, default "relative"
        Whether only the ratios of the weights matter, or a weight counts copies of its row.
    bounds : sequence of d (low, high) pairs, optional
        The kernels' mass is reflected at these, so the density is 0 outside and has mass 1 inside.
        An end or a pair may be None; in 1-D the bare pair does. Samples outside are an error.
    period : sequence of d lengths or Nones, optional
        For angles, times of day and other cycles; in 1-D the bare number does. A cycle starts at
        0, unless bounds on the same axis, one period apart, say otherwise.

    Attributes
    ----------
    bandwidth_matrix_ : ndarray of shape (d, d)
        H.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Present if X had named columns.

    Examples
    --------
    >>> KDE(bandwidth=1).fit([-1, 0, 1]).score_samples([0, 20]).round(4)
    array([  -1.2232, -182.5176])
    """

    __module__ = "fastkde"  # the name in pickles

    _engine: Model

    def __init__(
        self,
        bandwidth: ArrayLike | str = "auto",
        *,
        kernel: str | Callable[..., float] = "gaussian",
        rtol: float = 1e-6,
        algorithm: str = "auto",
        weight_type: str = "relative",
        bounds: Any = None,
        period: Any = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.rtol = rtol
        self.algorithm = algorithm
        self.weight_type = weight_type
        self.bounds = bounds
        self.period = period

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Keep a copy of the samples and choose the bandwidth.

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
        kernel, rtol, algorithm, frequencies = self._read_settings()
        table: Any = read_samples(X)
        samples, present = read_weighted(
            table, sample_weight, "sample_weight", frequencies=frequencies
        )
        domain = read_domain(self.bounds, self.period, samples.columns)
        if domain is not None:
            domain.check(samples.points, samples.columns, present)
        bandwidth = _choose_on(domain, self.bandwidth, samples, kernel)
        fitted: dict[str, Any] = {
            "points": samples.points,
            "weights": samples.weights,
            "frequencies": frequencies,
            "present": present,  # which rows have weight, if not all
            "absent_points": None if present is None else for_loops(table.values[~present]),
            "domain": None if domain is None else domain._asdict(),
            "kernel": self.kernel,
            "selector": self.bandwidth if isinstance(self.bandwidth, str) else None,
            "scales": bandwidth.scales,
            "factor": bandwidth.factor,
            "rtol": rtol,
            "algorithm": algorithm,
            "early_calls": {},
        }
        self._engine, self._fitted = _kernel_sum(fitted), fitted
        self._questions = Questions(self._engine, samples.columns)
        self._remember_columns(samples.columns)
        return self

    @property
    def bandwidth_matrix_(self) -> np.ndarray:
        self._require_fitted()
        check_matrix_width(self.n_features_in_, "bandwidth_matrix_", "Densities do not need it.")
        return self._engine.bandwidth.matrix()

    @also_named_q
    def score_samples(self, X: ArrayLike) -> np.ndarray:
        queries = self._read_queries(X)
        return self._engine.score(queries)

    score_samples.__doc__ = Density.score_samples.__doc__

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
        >>> axes, density = KDE(bandwidth=1).fit([-1, 0, 1]).grid(3, limits=(0, 1))
        >>> axes[0], density.round(3)
        (array([0. , 0.5, 1. ]), array([0.294, 0.278, 0.232]))
        """
        size = by_column(size, self._columns, "size")
        limits = by_column(limits, self._columns, "limits", default=None)
        return self._questions.grid(size, limits, read_fraction(tol, "tol"))

    def loo_score_samples(self) -> np.ndarray:
        """Compute the log-density at each training row, as the other rows estimate it.

        A row's own kernel inflates `score_samples` there, so use these to set anomaly thresholds.
        A frequency weight loses one copy, or all of it if it is under 1. A row of weight 0 was
        never in the model, and gets its plain log-density.

        A bandwidth that you gave as numbers stays as it is. If a selector chose it from few rows
        for their columns, each row is scored under a shape of H that was chosen without it.

        Returns
        -------
        ndarray of shape (n,)

        Examples
        --------
        >>> KDE(bandwidth=1).fit([0, 1, 21]).loo_score_samples().round(2)
        array([  -2.11,   -2.11, -201.61])
        """
        self._require_fitted()
        logs = self._log_density_left_out()
        if (present := self._fitted["present"]) is None:
            return logs
        every = np.empty(len(present))
        every[present], every[~present] = logs, self._log_density(self._fitted["absent_points"])
        return every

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
        self._require_fitted()
        n = read_count(n_samples, "n_samples", minimum=0)
        return self._questions.sample(n, read_generator(random_state))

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
        >>> print(f"{KDE(bandwidth=1).fit([0]).probability(10, None):.4e}")
        7.6199e-24
        """
        self._require_fitted()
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
        self._require_fitted()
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
        >>> KDE(bandwidth=1).fit([0]).ppf([1e-100, 0.975]).round(4)
        array([-21.2735,   1.96  ])
        """
        self._require_fitted()
        return self._questions.ppf(q)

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
        >>> KDE(bandwidth=1).fit([0]).levels([0.95, 0.68]).round(3)
        array([0.058, 0.243])
        """
        self._require_fitted()
        return self._questions.levels(mass)

    def _read_settings(self) -> tuple[Kernel, float, str, bool]:
        """The kernel, the tolerance, the algorithm, and whether weights are frequencies."""
        return (
            read_kernel(self.kernel),
            read_fraction(self.rtol, "rtol"),
            read_choice(self.algorithm, ALGORITHMS, "algorithm"),
            read_choice(self.weight_type, ("relative", "frequency"), "weight_type") == "frequency",
        )

    def _log_density(self, points: np.ndarray) -> np.ndarray:
        return self._engine.log_density(points)

    def _log_density_left_out(self) -> np.ndarray:
        """At the rows that have weight."""
        fitted, frequencies = self._fitted, self._fitted["frequencies"]
        if (selector := fitted.get("selector")) is None:
            return self._engine.log_density_left_out(frequencies=frequencies)
        samples = Samples(fitted["points"], fitted["weights"], frequencies, self._columns)
        if not (n_folds := folds_needed(samples.size(), self._engine.bandwidth)):
            return self._engine.log_density_left_out(frequencies=frequencies)
        domain = None if fitted["domain"] is None else Domain(**fitted["domain"])

        def select(points: np.ndarray, weights: np.ndarray | None) -> Bandwidth:
            part = samples._replace(points=points, weights=weights)
            return _choose_on(domain, selector, part, self._engine.kernel)

        def build(points: np.ndarray, weights: np.ndarray | None, bandwidth: Bandwidth) -> Model:
            part: Any = {"points": points, "weights": weights, "early_calls": {}}
            return _kernel_sum(fitted | part | bandwidth._asdict())

        points, weights, bandwidth = samples.points, samples.weights, self._engine.bandwidth
        return held_out_log_density(points, weights, frequencies, bandwidth, n_folds, select, build)

    def _build_engine(self) -> Model:
        return _kernel_sum(self._fitted)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_questions", None)
        return state

    def __setstate__(self, stored: dict[str, Any]) -> None:
        super().__setstate__(stored)
        if self.__sklearn_is_fitted__():
            self._questions = Questions(self._engine, self._columns)


def _choose_on(
    domain: Domain | None, bandwidth: Any, samples: Samples, kernel: Kernel
) -> Bandwidth:
    """`choose`, for samples that may have bounds and periods."""
    if domain is not None and isinstance(bandwidth, str):
        unrolled = domain.unroll(samples.points, samples.weights)
        samples = samples._replace(points=unrolled, domain=domain)
    return choose(bandwidth, samples, kernel)


def _kernel_sum(fitted: dict[str, Any]) -> Model:
    """The engine for a fitted state, which later calls of `set_params` do not touch."""
    return kernel_sum_on(
        None if fitted["domain"] is None else Domain(**fitted["domain"]),
        fitted["points"],
        fitted["weights"],
        read_kernel(fitted["kernel"]),
        Bandwidth(fitted["scales"], fitted["factor"]),
        fitted["rtol"],
        algorithm=fitted["algorithm"],
        early_calls=fitted["early_calls"],
    )
