"""The kernel density estimator."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkde._engine.grid import Grid, grid_density
from fastkde._engine.grids.axes import read_axes
from fastkde._engine.inputs import read_choice, read_fraction
from fastkde._engine.kernel_sum import ALGORITHMS, KernelSum
from fastkde._engine.kernels import read_kernel
from fastkde._engine.samples import read_weighted
from fastkde._engine.whitening import Bandwidth
from fastkde.bandwidth import choose
from fastkde.estimators.base import Density


class KDE(Density):
    """Kernel density estimation, with an error bound at every query.

    The density is ``p(q) = Σ wᵢ K(H^(-1/2) (q - xᵢ)) / (|H|^½ Σ wᵢ)``.

    Parameters
    ----------
    bandwidth : float, array-like of shape (d,) or (d, d), or str, default "auto"
        A length in the units of the data, one for each axis, or the matrix H. The length is the
        standard deviation of the Gaussian, the side of the hypercube, the decay length of the
        exponential, and the radius of the others. Or a selector: "auto", "scott" or "silverman".
    kernel : str or callable, default "gaussian"
        "gaussian", "hypercube", "tophat", "epanechnikov", "exponential", "linear", "cosine", or a
        function of the vector u that Numba can compile and that is itself a density.
    rtol : float, default 1e-6
        Every log-density is within ``rtol + 1e-12 * max(1, abs(log p))`` of the plain sum.
    algorithm : {"auto", "direct", "tree", "transform"}, default "auto"
        How sums are computed. All meet `rtol`; "auto" picks the fastest for each call.
    weight_type : {"relative", "frequency"}, default "relative"
        Whether only the ratios of the weights matter, or a weight counts copies of its row.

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

    _engine: KernelSum

    def __init__(
        self,
        bandwidth: ArrayLike | str = "auto",
        *,
        kernel: str | Callable[..., float] = "gaussian",
        rtol: float = 1e-6,
        algorithm: str = "auto",
        weight_type: str = "relative",
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.rtol = rtol
        self.algorithm = algorithm
        self.weight_type = weight_type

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
        kernel = read_kernel(self.kernel)
        rtol = read_fraction(self.rtol, "rtol")
        algorithm = read_choice(self.algorithm, ALGORITHMS, "algorithm")
        weight_type = read_choice(self.weight_type, ("relative", "frequency"), "weight_type")
        frequencies = weight_type == "frequency"
        samples, _ = read_weighted(X, sample_weight, "sample_weight", frequencies=frequencies)
        bandwidth = choose(self.bandwidth, samples, kernel)
        fitted: dict[str, Any] = {
            "points": samples.points,
            "weights": samples.weights,
            "kernel": self.kernel,
            "scales": bandwidth.scales,
            "factor": bandwidth.factor,
            "rtol": rtol,
            "algorithm": algorithm,
            "early_calls": {},
        }
        self._engine, self._fitted = _kernel_sum(**fitted), fitted
        self._remember_columns(samples.columns)
        return self

    @property
    def bandwidth_matrix_(self) -> np.ndarray:
        self._require_fitted()
        return self._engine.bandwidth.matrix()

    def score_samples(self, Q: ArrayLike) -> np.ndarray:
        queries = self._read_queries(Q)
        return self._engine.score(queries)

    score_samples.__doc__ = Density.score_samples.__doc__

    def grid(self, size: Any = None, *, limits: Any = None, tol: float = 1e-4) -> Grid:
        """The density on a regular grid, within `tol` times the grid's peak and never negative.

        Parameters
        ----------
        size : int or sequence of d ints, optional
            The points on each axis. The default is 1024 in 1-D, 256 in 2-D and 64 in 3-D.
        limits : sequence of d (low, high) pairs, optional
            The first and last point on each axis; in 1-D the bare pair does. They need not cover
            the samples. An end or a pair that is None covers them with a margin, except for far
            outliers that would make the grid too coarse to show the rest.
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
        self._require_fitted()
        tol = read_fraction(tol, "tol")
        axes = read_axes(self._engine, size, limits)
        return Grid(axes, grid_density(self._engine, axes, tol))

    def _log_density(self, points: np.ndarray) -> np.ndarray:
        return self._engine.log_density(points)

    def _build_engine(self) -> KernelSum:
        return _kernel_sum(**self._fitted)


def _kernel_sum(
    kernel: str | Callable[..., float], scales: np.ndarray, factor: np.ndarray | None, **rest: Any
) -> KernelSum:
    """The engine for a fitted state, which later calls of `set_params` do not touch."""
    return KernelSum(kernel=read_kernel(kernel), bandwidth=Bandwidth(scales, factor), **rest)
