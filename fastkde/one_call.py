"""A kernel density estimate in one call, without scikit-learn."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkde._inputs.parameters import read_fraction
from fastkde._inputs.tables import Table, read_queries, read_samples
from fastkde._kernels.catalogue import read_kernel
from fastkde._models.estimate import build_model
from fastkde._selection.request import read_request
from fastkde._selection.samples import read_weighted


def kde(
    X: ArrayLike,
    Q: ArrayLike | None = None,
    *,
    bandwidth: ArrayLike | str = "auto",
    kernel: str | Callable[..., float] = "gaussian",
    weights: ArrayLike | None = None,
    rtol: float = 1e-6,
    log: bool = False,
    warp: Any = "auto",
    adaptive: bool | str = "auto",
    bw_adjust: float = 1.0,
) -> np.ndarray:
    """Estimate the density of samples at some queries.

    Parameters
    ----------
    X : array-like of shape (n, d), or (n,) for one variable
        The samples.
    Q : array-like of shape (m, d) or (m,), optional
        The queries. By default, the samples themselves.
    bandwidth, kernel, rtol, warp, adaptive, bw_adjust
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
    if queries is None:
        queries = (
            read_samples(X) if present is not None else Table(samples.points, samples.columns, "X")
        )
    request = read_request(bandwidth, warp, adaptive, bw_adjust, samples.columns)
    estimate = request.estimate(samples, shape)
    result = build_model(estimate, None, samples.points, samples.weights, shape, rtol).score(
        queries
    )
    if log:
        return result
    with np.errstate(over="ignore", under="ignore"):
        return np.exp(result, out=result)
