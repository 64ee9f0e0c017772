"""The kernel density estimator."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._geometry.domain_arguments import read_domain
from fastkde._inputs.columns import Columns
from fastkde._inputs.limits import check_matrix_width
from fastkde._inputs.parameters import read_choice, read_fraction
from fastkde._inputs.pickles import format_of
from fastkde._inputs.tables import read_samples
from fastkde._kernels.base import Kernel
from fastkde._kernels.catalogue import read_kernel
from fastkde._models.adaptive import factors_of
from fastkde._models.estimate import Estimate, build_model, warped_samples
from fastkde._models.model import Model
from fastkde._runtime.arrays import for_loops
from fastkde._selection.choice import Choice
from fastkde._selection.estimate import plain_bandwidth
from fastkde._selection.held_out import folds_needed, held_out_log_density
from fastkde._selection.request import EstimateSettings, read_request
from fastkde._selection.samples import Samples, read_weighted
from fastkde._selection.scorable import scorable
from fastkde._sums.kernel_sum import ALGORITHMS
from fastkde.estimators.fitted_warp import FittedWarp
from fastkde.estimators.kernel_estimator import KernelEstimator
from fastkde.estimators.questions import ModelDensity


class KDE(ModelDensity, KernelEstimator):
    """Kernel density estimation, with an error bound at every query.

    The plain estimate is ``p(q) = Σ wᵢ K(H^(-1/2) (q - xᵢ)) / (|H|^½ Σ wᵢ)``. For skewed data, the
    columns may first pass through a rising map g, and row i may have the bandwidth λᵢ² H::

        p(q) = |g′(q)| Σ wᵢ K((λᵢ² H)^(-1/2) (g(q) - g(xᵢ))) / (λᵢᵈ |H|^½ Σ wᵢ)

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
        "gaussian", "hypercube", "tophat", "epanechnikov", "exponential", "linear", "cosine",
        "biweight", "triweight", "tricube", or a function of the vector u that Numba can compile and
        that is itself a density.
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
    warp : {"auto", "log", "logit", None}, or one for each column, default "auto"
        g. "log" measures from the lower bound, or from 0. "logit" spans the bounds, or (0, 1).
        With either, a bandwidth that you give is in the units of g. "auto" warps only if the
        bandwidth is "auto", the kernel is Gaussian, and held-out rows clearly gain by it.
    adaptive : {"auto", True, False}, default "auto"
        Whether kernels are wider where the samples are sparse. "auto" decides as for `warp`.
    bw_adjust : float, default 1.0
        Multiplies every length of the bandwidth, as in seaborn.

    Attributes
    ----------
    bandwidth_matrix_ : ndarray of shape (d, d)
        H, in the units of g. An automatic warp has slope 1 at the median, and so keeps the units.
    bandwidth_factors_ : ndarray of shape (n,)
        Each row's λ, a power of √2. It is 1 for a row of weight 0.
    warp_ : callable
        Applies g to points, and prints its formulas. It also has `inverse` and `log_slope`, and
        is false if no column is warped.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Present if X had named columns.

    Examples
    --------
    >>> KDE(bandwidth=1).fit([-1, 0, 1]).score_samples([0, 20]).round(4)
    array([  -1.2232, -182.5176])
    """

    __module__ = "fastkde"  # the name in pickles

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
        warp: Any = "auto",
        adaptive: bool | str = "auto",
        bw_adjust: float = 1.0,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.rtol = rtol
        self.algorithm = algorithm
        self.weight_type = weight_type
        self.bounds = bounds
        self.period = period
        self.warp = warp
        self.adaptive = adaptive
        self.bw_adjust = bw_adjust

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Keep a copy of the samples and choose the bandwidth, the warp and the factors.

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
        request = self._read_request(samples.columns)
        estimate = request.estimate(samples._replace(domain=domain), kernel)
        fitted: dict[str, Any] = {
            "points": samples.points,
            "weights": samples.weights,
            "frequencies": frequencies,
            "present": present,  # which rows have weight, if not all
            "absent_points": None if present is None else for_loops(table.values[~present]),
            "domain": None if domain is None else domain._asdict(),
            "kernel": self.kernel,
            "selector": self.bandwidth if isinstance(self.bandwidth, str) else None,
            **estimate.state(),
            "rtol": rtol,
            "algorithm": algorithm,
            "early_calls": {},
        }
        return self._adopt(_model_of(fitted), fitted, samples.columns)

    @property
    def bandwidth_matrix_(self) -> np.ndarray:
        self._require_fitted()
        check_matrix_width(self.n_features_in_, "bandwidth_matrix_", "Densities do not need it.")
        return self._estimate.bandwidth.matrix()

    @property
    def bandwidth_factors_(self) -> np.ndarray:
        self._require_fitted()
        fitted = self._fitted
        if "points" not in fitted:
            raise AttributeError("A model fitted on Dask keeps its factors with its partitions.")
        factors = np.ones(len(fitted["points"] if fitted["present"] is None else fitted["present"]))
        if fitted["rungs"] is not None:
            factors[... if fitted["present"] is None else fitted["present"]] = factors_of(
                fitted["rungs"]
            )
        return factors

    @property
    def warp_(self) -> FittedWarp:
        columns = self._columns
        return FittedWarp(self._estimate.warp, columns)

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
        with np.errstate(under="ignore"):
            return self._with_absent_rows(self._log_density_left_out(), self._fitted)

    def _read_settings(self) -> tuple[Kernel, float, str, bool]:
        """The kernel, the tolerance, the algorithm, and whether weights are frequencies."""
        return (
            read_kernel(self.kernel),
            read_fraction(self.rtol, "rtol"),
            read_choice(self.algorithm, ALGORITHMS, "algorithm"),
            read_choice(self.weight_type, ("relative", "frequency"), "weight_type") == "frequency",
        )

    def _read_request(self, columns: Columns) -> EstimateSettings:
        return read_request(self.bandwidth, self.warp, self.adaptive, self.bw_adjust, columns)

    def _log_density_left_out(self) -> np.ndarray:
        """At the rows that have weight."""
        fitted, frequencies = self._fitted, self._fitted["frequencies"]
        if "points" not in fitted:  # they stay in Dask, and that model says what to do instead
            return self._engine.log_density_left_out(frequencies=frequencies)
        bandwidth, warp, rungs = self._estimate
        samples = Samples(fitted["points"], fitted["weights"], frequencies, self._columns)
        selector, kernel = fitted.get("selector"), read_kernel(fitted["kernel"])
        n_folds = selector and folds_needed(samples.size(), bandwidth)
        if not n_folds:
            return self._engine.log_density_left_out(frequencies=frequencies)
        domain, points, weights = _domain_of(fitted), samples.points, samples.weights
        if warp is not None:
            domain, points = warped_samples(warp, domain, points)

        placed = samples._replace(points=points, domain=domain)

        def choose(points: np.ndarray, weights: np.ndarray | None) -> Bandwidth:
            own = plain_bandwidth(
                placed._replace(points=points, weights=weights), kernel, selector, None
            )
            return scorable(Choice(own), placed).bandwidth if selector == "auto" else own

        def build(rows: np.ndarray, bandwidth: Bandwidth) -> Model:
            estimate = Estimate(bandwidth, None, None if rungs is None else rungs[rows])
            part = points[rows], None if weights is None else weights[rows]
            setting = kernel, fitted["rtol"]
            return build_model(estimate, domain, *part, *setting, algorithm=fitted["algorithm"])

        logs = held_out_log_density(points, weights, frequencies, bandwidth, n_folds, choose, build)
        return logs if warp is None else logs + warp.log_slope(samples.points)

    def _build_engine(self) -> Model:
        return _model_of(self._fitted)

    @property
    def _estimate(self) -> Estimate:
        return Estimate.from_state(self._fitted)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if format_of(stored) < 2:  # every estimate was plain, and fitting again should give it too
            stored = {**stored, "warp": None, "adaptive": False, "bw_adjust": 1.0}
            if "_fitted" in stored:
                stored["_fitted"] = {**stored["_fitted"], "warp": None, "rungs": None}
        super().__setstate__(stored)


def _domain_of(fitted: dict[str, Any]) -> Domain | None:
    return None if fitted["domain"] is None else Domain(**fitted["domain"])


def _model_of(fitted: dict[str, Any]) -> Model:
    """The engine for a fitted state, which later calls of `set_params` do not touch."""
    return build_model(
        Estimate.from_state(fitted),
        _domain_of(fitted),
        fitted["points"],
        fitted["weights"],
        read_kernel(fitted["kernel"]),
        fitted["rtol"],
        algorithm=fitted["algorithm"],
        early_calls=fitted["early_calls"],
    )
