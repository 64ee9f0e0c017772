"""`gaussian_kde.resample`: SciPy's own draws, wherever its method is sound."""

import warnings
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.stats import gaussian_kde as Original

from fastkde._distribution.sampling import draw_samples
from fastkde._inputs.parameters import read_generator
from fastkde.compat.scipy_state import Snapshot, fits_in_floats, snapshot_of, two_dimensional

_original_resample = Original.resample


def resample(model: Any, count: int, seed: Any) -> np.ndarray:
    """(d, count) draws from the model."""
    snapshot, covariance = snapshot_of(model), two_dimensional(model.covariance, "covariance")
    key = covariance.tobytes(), np.asarray(getattr(model, "factor", np.nan)).tobytes()
    sound = snapshot.latest("draws", key, lambda: _sound_covariance(model, snapshot, covariance))
    if sound is None:
        return draw_samples(snapshot.for_densities(model), count, read_generator(seed)).T
    dataset = two_dimensional(model.dataset, "dataset")
    d, n = dataset.shape
    view = SimpleNamespace(d=d, n=n, dataset=dataset, weights=model.weights, covariance=sound)
    with warnings.catch_warnings():
        # NumPy's own test of the covariance has an absolute tolerance, and so depends on units.
        warnings.filterwarnings("ignore", "covariance is not symmetric")
        return _original_resample(view, count, seed)


def _sound_covariance(model: Any, snapshot: Snapshot, covariance: np.ndarray) -> np.ndarray | None:
    """The covariance for SciPy to draw with, or None if that would lose a column of a small scale.

    NumPy factorises it by a singular value decomposition, which is only accurate on the largest.
    """
    if not fits_in_floats(covariance):
        return None
    if covariance.shape != (d := snapshot.points.shape[1], d):
        raise ValueError(f"covariance must have shape {(d, d)}, not {covariance.shape}.")
    covariance = _rounded_as_in_scipy(model, snapshot, covariance).astype(np.float64)
    _, values, right = np.linalg.svd(covariance)
    with np.errstate(all="ignore"):
        scales = np.sqrt(covariance.diagonal())
        gaps = np.abs((right.T * values) @ right - covariance)
        return covariance if (gaps < 1e-8 * scales * scales[:, None]).all() else None


def _rounded_as_in_scipy(model: Any, snapshot: Snapshot, covariance: np.ndarray) -> np.ndarray:
    """`covariance` with SciPy's last bits, unless it has been edited.

    NumPy draws along its singular vectors, and for uncorrelated data those bits choose their signs.
    """
    if len(covariance) == 1 or not hasattr(model, "factor"):
        return covariance
    with np.errstate(all="ignore"):
        of_data = snapshot.latest(
            "data", None, lambda: np.cov(model.dataset, aweights=model.weights)
        )
        theirs = of_data * np.float64(model.factor) ** 2
        scales = np.sqrt(theirs.diagonal())
        gaps = np.abs(theirs - covariance) / scales / scales[:, None]
    return theirs if gaps.max() < 1e-12 else covariance
