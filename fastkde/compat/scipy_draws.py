"""`gaussian_kde.resample`, with the draws that SciPy gives for a seed.

SciPy calls NumPy's `multivariate_normal` and then `choice`. This reads the generator as those two
do, but keeps the factorisation, and finds the rows without a binary search for each.
"""

import numbers
from typing import Any

import numpy as np

from fastkde._engine.parameters import read_generator
from fastkde._engine.questions.sampling import around_rows, draw_samples
from fastkde._engine.weights import rows_at
from fastkde.compat.scipy_state import Mixture, fits_in_floats, mixture_of, two_dimensional

_SUM_TOLERANCE = 1.5e-8  # of the weights, in NumPy's `choice`


def resample(model: Any, count: int, seed: Any) -> np.ndarray:
    mixture, covariance = mixture_of(model), two_dimensional(model.covariance, "covariance")
    key = covariance.tobytes(), np.asarray(getattr(model, "factor", np.nan)).tobytes()
    mixings = mixture.latest("draws", key, lambda: _mixings(model, mixture, covariance))
    if mixings is None:
        return draw_samples(mixture.for_densities(model), count, read_generator(seed)).T
    if abs(mixture.mass - 1) > _SUM_TOLERANCE:
        raise ValueError(f"The weights' probabilities do not sum to 1, but to {mixture.mass}.")
    random = _generator(seed)
    mixing = mixings[isinstance(random, np.random.Generator)]
    offsets = random.standard_normal((count, len(mixing))).dot(mixing)
    totals = np.asarray(model.weights, np.float64).cumsum()
    totals /= totals[-1]
    rows = rows_at(totals, random.random(count))
    dataset = two_dimensional(model.dataset, "dataset")
    draws = around_rows(dataset.T, rows, offsets).T
    return draws.astype(dataset.dtype) if dataset.itemsize > 8 else draws


def _generator(seed: Any) -> Any:
    """By SciPy's rule. The module `numpy.random` stands for the global generator."""
    if seed is None or seed is np.random:
        return np.random
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        return seed
    if isinstance(seed, numbers.Integral):
        return np.random.RandomState(int(seed))
    raise ValueError(f"{seed!r} cannot be used to seed a numpy.random.RandomState instance.")


def _mixings(
    model: Any, mixture: Mixture, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """What a `RandomState` and a `Generator` multiply their normals by.

    None if the singular value decomposition that they use would lose a column of a small scale.
    """
    if not fits_in_floats(covariance):
        return None
    if covariance.shape != (d := mixture.points.shape[1], d):
        raise ValueError(f"covariance must have shape {(d, d)}, not {covariance.shape}.")
    covariance = _rounded_as_in_scipy(model, mixture, covariance).astype(np.float64)
    left, values, right = np.linalg.svd(covariance)
    with np.errstate(all="ignore"):
        scales = np.sqrt(covariance.diagonal())
        gaps = np.abs((right.T * values) @ right - covariance)
        if not (gaps < 1e-8 * scales * scales[:, None]).all():
            return None
        return np.sqrt(values)[:, None] * right, (left * np.sqrt(values)).T


def _rounded_as_in_scipy(model: Any, mixture: Mixture, covariance: np.ndarray) -> np.ndarray:
    """`covariance` with SciPy's last bits, unless it has been edited.

    NumPy draws along its singular vectors, and for uncorrelated data those bits choose their signs.
    """
    if len(covariance) == 1 or not hasattr(model, "factor"):
        return covariance
    with np.errstate(all="ignore"):
        of_data = mixture.latest(
            "data", None, lambda: np.cov(model.dataset, aweights=model.weights)
        )
        theirs = of_data * np.float64(model.factor) ** 2
        scales = np.sqrt(theirs.diagonal())
        gaps = np.abs(theirs - covariance) / scales / scales[:, None]
    return theirs if gaps.max() < 1e-12 else covariance
