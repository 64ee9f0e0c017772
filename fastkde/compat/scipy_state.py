"""Reading a `gaussian_kde`'s attributes, which SciPy lets users replace or edit at any time.

SciPy evaluates from `dataset`, `weights` and `cho_cov`, and integrates and resamples from
`covariance`. Each call compares those with what the engine was built from, byte for byte.
"""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.stats import gaussian_kde as Original

from fastkde._geometry.bandwidth import Bandwidth, read_bandwidth
from fastkde._inputs.columns import Columns
from fastkde._inputs.conversion import real_array
from fastkde._inputs.limits import check_size
from fastkde._inputs.tables import Table, read_weights
from fastkde._inputs.weight_loops import weight_range
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._models.kernel import KernelModel
from fastkde._moments.covariances import from_root
from fastkde._runtime.patience import if_compiled
from fastkde._sums.kernel_sum import KernelSum
from fastkde.compat.instances import SideTable
from fastkde.compat.patient_sum import PatientSum

_SMALLEST_VARIANCE = 1e-290  # below it, products of a covariance's entries lose digits
# Of a box's mass, by dimension. The cost of quadrature grows fast with both.
_BOX_RTOL = {1: 0.0, 2: 0.0}
_BOX_RTOL_BEYOND = 1e-6
_FEWEST_TO_SORT = 4096  # samples on a line; sorting them costs about as much as one integral
_SCIPY_SECONDS_PER_SAMPLE = 5e-8
_LEAST_MASS_FROM_SCIPY = 1e-3  # its error is absolute, of the size of rounding
_original_interval_mass = Original.integrate_box_1d


class _Rows(Columns):
    def label(self, axis: int) -> str:
        return f"row {axis}"


class _Transposed(Table):
    def non_finite_error(self, points: np.ndarray, first_row: int) -> ValueError:
        point, axis = np.argwhere(~np.isfinite(points))[0]
        return ValueError(
            f"{self.argument} must not contain infs or NaNs, but has {points[point, axis]} at "
            f"row {axis}, column {first_row + point}; drop or fill that point."
        )


def as_table(array: np.ndarray, argument: str) -> Table:
    """A (d, n) array as the engine's rows, with errors that speak of the array as it was given."""
    return _Transposed(array.T, _Rows(len(array)), argument)


def two_dimensional(data: Any, argument: str) -> np.ndarray:
    array = real_array(data, argument)
    if array.ndim > 2:
        raise ValueError(f"`{argument}` must have shape (d, n) or (n,), not {array.shape}.")
    array = array if array.ndim == 2 else array.reshape(1, -1)
    check_size(array.shape[1], len(array), argument)
    return array


def unequal_weights(weights: np.ndarray, n: int) -> np.ndarray | None:
    """The checked weights, or None if they are all the same."""
    checked: Any = read_weights(weights, n, "weights", copy=False)
    lightest, heaviest = weight_range(checked)
    return None if lightest == heaviest else checked


def fits_in_floats(covariance: np.ndarray) -> bool:
    """Whether float64 can hold `covariance`. Its factor `cho_cov` always fits."""
    variances = covariance.diagonal().tolist()
    return not any(0 <= value < _SMALLEST_VARIANCE or value == math.inf for value in variances)


class _Contents:
    """The contents of an array, to tell later whether it is the same."""

    def __init__(self, array: np.ndarray) -> None:
        self._array, self._form = array, (array.shape, array.dtype)
        self._bytes = bytearray(array.ravel("K").data)

    def matches(self, array: Any) -> bool:
        # A bytearray compares itself with any buffer by `memcmp`, and copies nothing.
        same = array is self._array and self._form == (array.shape, array.dtype)
        return same and self._bytes == array.ravel("K").data


class Snapshot:
    """A model's samples and weights at one moment, and the engines that were built on them."""

    def __init__(self, dataset: np.ndarray, weights: np.ndarray) -> None:
        self._dataset, self._weights = _Contents(dataset), _Contents(weights)
        self.points = as_table(dataset, "dataset").points()
        if weights.shape != (len(self.points),):
            raise ValueError(
                f"weights has shape {weights.shape}, but dataset has {len(self.points)} points."
            )
        self.weights = unequal_weights(weights, len(self.points))
        # Weights that were edited need not add up to 1, and SciPy's results scale with them.
        if self.weights is None:
            self.mass = float(weights[0]) * len(weights)
        else:
            self.mass = float(self.weights.sum())
            if not (present := self.weights > 0).all():
                self.points, self.weights = self.points[present], self.weights[present]
        self.table = as_table(self.points.T, "dataset")
        self._engines: dict[str, tuple[Any, Any]] = {}

    def matches(self, dataset: Any, weights: Any) -> bool:
        return self._dataset.matches(dataset) and self._weights.matches(weights)

    def total_of_exp(self, logs: np.ndarray) -> np.float64:
        """Σ w exp(logs) over the points. It overwrites the logs."""
        with np.errstate(over="ignore", under="ignore"):
            logs -= (top := np.maximum.reduce(logs))
            terms = np.exp(logs, out=logs)
            terms *= self.mass / len(logs) if self.weights is None else self.weights
            return np.exp(top + np.log(np.add.reduce(terms)))

    def engine(self, bandwidth: Bandwidth, rtol: float = 0.0, **options: Any) -> KernelSum:
        d = self.points.shape[1]
        if len(bandwidth.scales) != d:
            raise ValueError(
                f"The dataset has dimension {d}, and the bandwidth {len(bandwidth.scales)}. "
                "Make a new gaussian_kde for data of another dimension."
            )
        return PatientSum(self.points, self.weights, GAUSSIAN, bandwidth, rtol, **options)

    def for_densities(self, model: Any) -> KernelSum:
        root = two_dimensional(model.cho_cov, "cho_cov")

        def build() -> KernelSum:
            if "densities" in self._engines:
                model._early_calls = {}
            # In the model, this plain dict lets a pickled copy answer with the same bits.
            early_calls = vars(model).setdefault("_early_calls", {})
            return self.engine(from_root(root), early_calls=early_calls)

        return self.latest("densities", root.tobytes(), build)

    def for_integrals(self, model: Any) -> KernelSum:
        covariance = two_dimensional(model.covariance, "covariance")
        if not fits_in_floats(covariance):
            return self.for_densities(model)

        def build() -> KernelSum:
            d = self.points.shape[1]
            return self.engine(read_bandwidth(covariance, d), _BOX_RTOL.get(d, _BOX_RTOL_BEYOND))

        return self.latest("integrals", covariance.tobytes(), build)

    def box_measurer(self, model: Any) -> Callable[[np.ndarray], float]:
        """From a box's corners, (2, d) and in order, to its share of the mass."""

        def build() -> Callable[[np.ndarray], float]:
            density = KernelModel(self.for_integrals(model))
            if self.points.shape[1] > 1:
                return lambda corners: density.mass(corners[:1], corners[1:])[0]
            return partial(_interval_mass, density)

        key = (
            np.asarray(model.covariance).tobytes(),
            np.asarray(getattr(model, "cho_cov", 0)).tobytes(),
        )
        return self.latest("boxes", key, build)

    def latest[Engine](self, use: str, key: Any, build: Callable[[], Engine]) -> Engine:
        """What is kept for a use, which is built again when its key changes."""
        kept = self._engines.get(use)
        if kept is None or kept[0] != key:
            kept = self._engines[use] = (key, build())
        return kept[1]


def _interval_mass(density: KernelModel, ends: np.ndarray) -> float:
    """The share of the mass of one variable between (2, 1) ends."""
    sums, (low, high) = density.sums, ends
    seconds = len(sums.points) * _SCIPY_SECONDS_PER_SAMPLE
    if len(sums.points) < _FEWEST_TO_SORT:
        masses = if_compiled(density.mass, low[None], high[None], seconds=seconds)
    else:
        masses = if_compiled(density.interval_masses, low, high, seconds=seconds)
    if masses is not None:
        return masses[0]
    if fits_in_floats(covariance := sums.bandwidth.matrix()):
        shares = sums.weights.shares()
        view = SimpleNamespace(d=1, dataset=sums.points.T, weights=shares, covariance=covariance)
        with np.errstate(all="ignore"):
            if (mass := _original_interval_mass(view, low, high)) > _LEAST_MASS_FROM_SCIPY:
                return min(mass, 1.0)
    return density.mass(low[None], high[None])[0]


SNAPSHOTS: SideTable[Snapshot] = SideTable()


def snapshot_of(model: Any) -> Snapshot:
    snapshot = SNAPSHOTS.get(model)
    if snapshot is None or not snapshot.matches(model.dataset, model.weights):
        if snapshot is not None:
            model._early_calls = {}
        dataset = two_dimensional(model.dataset, "dataset")
        snapshot = Snapshot(dataset, real_array(model.weights, "weights"))
        SNAPSHOTS.put(model, snapshot)
    return snapshot
