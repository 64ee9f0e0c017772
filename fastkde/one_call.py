"""A kernel density estimate in one call, without scikit-learn."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fastkde._inputs.parameters import read_fraction
from fastkde._inputs.tables import read_queries, read_samples
from fastkde._kernels.catalogue import read_kernel
from fastkde._selection.samples import read_weighted
from fastkde._selection.selectors import choose
from fastkde._sums.kernel_sum import KernelSum


def kde(
    X: ArrayLike,
    Q: ArrayLike | None = None,
    *,
    bandwidth: ArrayLike | str = "auto",
    kernel: str | Callable[..., float] = "gaussian",
    weights: ArrayLike | None = None,
    rtol: float = 1e-6,
    log: bool = False,
) -> np.ndarray:
    """Estimate the density of samples at some queries.

    Parameters
    ----------
    X : array-like of shape (n, d), or (n,) for one variable
        The samples.
    Q : array-like of shape (m, d) or (m,), optional
        The queries. By default, the samples themselves.
    bandwidth, kernel, rtol
        As for `KDE`.
    weights : array-like of shape (n,), optional
        Relative weights of the samples.
    log : bool, default False
        Return the log-density, which does not underflow in the tails.

    Returns
    -------
    ndarray of shape (m,)

    Examples
    --------
    >>> kde([-1, 0, 1], [0, 20], bandwidth=1, log=True).round(4)
    array([  -1.2232, -182.5176])
    """
    shape, rtol = read_kernel(kernel), read_fraction(rtol, "rtol")
    samples, present = read_weighted(X, weights, "weights", copy=False)
    queries = None if Q is None else read_queries(Q, samples.columns, "kde")
    if queries is None and present is not None:
        queries = read_samples(X)
    density = KernelSum(
        samples.points, samples.weights, shape, choose(bandwidth, samples, shape), rtol
    )
    result = density.log_density_at_samples() if queries is None else density.score(queries)
    if log:
        return result
    with np.errstate(over="ignore", under="ignore"):
        return np.exp(result, out=result)
