"""`scipy.stats.gaussian_kde` on the engine.

`accelerate` lends the methods in `LENT` to SciPy's own class. So they use no `super()` and no
method of ours, and they store only what SciPy can use and unpickle without fastkde.
"""

import math
import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import gaussian_kde as Original

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._inputs.conversion import real_array
from fastkde._inputs.limits import check_size
from fastkde._inputs.parameters import read_count
from fastkde._inputs.pickles import stamp
from fastkde._inputs.scan import largest_magnitude
from fastkde._inputs.tables import Table, read_weights
from fastkde._moments.algebra import log_diagonal
from fastkde._moments.covariances import convolved, unbiased_covariance
from fastkde._moments.mahalanobis import Mahalanobis
from fastkde._runtime.arrays import for_loops
from fastkde._runtime.patience import if_compiled
from fastkde.compat.instances import UnchangedOnError, read_state
from fastkde.compat.scipy_draws import resample
from fastkde.compat.scipy_state import (
    SNAPSHOTS,
    as_table,
    snapshot_of,
    two_dimensional,
    unequal_weights,
)
from fastkde.compat.stand_ins import patient

LENT = (
    "__init__",
    "__call__",
    "__getstate__",
    "_compute_covariance",
    "evaluate",
    "integrate_box",
    "integrate_box_1d",
    "integrate_gaussian",
    "integrate_kde",
    "logpdf",
    "resample",
    "set_bandwidth",
)
_RULES = {"scott": "scotts_factor", "silverman": "silverman_factor"}
_LOG_2PI = math.log(2 * math.pi)
_WAY_OUT = "Drop the rows that add nothing, or project the data on its principal components."


# Errors begin with SciPy's words where its tests, and so perhaps its users, look for them.
class gaussian_kde(Original):
    """SciPy's `gaussian_kde`, exact to rounding and near-linear in up to three dimensions.

    Methods and attributes are those of `scipy.stats.gaussian_kde`, of which this is a subclass.

    Parameters
    ----------
    dataset : array-like of shape (d, n), or (n,) for one variable
        One point in each column. It is copied.
    bw_method : {"scott", "silverman"}, float or callable, optional
        The factor that multiplies the data's standard deviations, or a function of the model that
        gives it. The default is "scott".
    weights : array-like of shape (n,), optional
        Relative weights.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a variable is constant or a linear function of the others.

    Examples
    --------
    >>> gaussian_kde([-1, 0, 1], bw_method=1).logpdf([0, 20]).round(4)
    array([  -1.2232, -182.5176])
    """

    __module__ = "fastkde"  # the name in pickles

    def __init__(
        self, dataset: ArrayLike, bw_method: Any = None, weights: ArrayLike | None = None
    ) -> None:
        _start(self, two_dimensional(dataset, "dataset").copy("K"), bw_method, weights)

    def set_bandwidth(self, bw_method: Any = None) -> None:
        """Choose the bandwidth factor anew, by `bw_method` or else by the rule in use."""
        with UnchangedOnError(self):
            # Unlike SciPy's lambdas, these partial functions can be pickled.
            if isinstance(bw_method, str) and bw_method in _RULES:
                self.covariance_factor = getattr(self, _RULES[bw_method])
            elif callable(bw_method):
                self._bw_method = bw_method
                self.covariance_factor = partial(bw_method, self)
            elif bw_method is not None:
                if not np.isscalar(bw_method) or isinstance(bw_method, (str, bytes)):
                    raise ValueError(
                        "`bw_method` should be 'scott', 'silverman', a scalar or a callable, "
                        f"not {bw_method!r}."
                    )
                self.__dict__.update(_constant_rule(bw_method))
            self._compute_covariance()

    @patient
    def _compute_covariance(self) -> None:
        factor = self.covariance_factor()
        multiple = real_array(factor, "bw_method")
        if not hasattr(self, "_data_cho_cov"):
            self._data_covariance, self._data_cho_cov = _data_covariance(self)
        with np.errstate(all="ignore"):
            cho_cov = np.asarray(self._data_cho_cov * multiple, np.float64)
            covariance = self._data_covariance * multiple * multiple
        if not math.isfinite(log_volume := log_diagonal(cho_cov)):
            raise ValueError(f"A factor of {factor!r} gives no positive, finite bandwidth.")
        self.factor, self.cho_cov, self.covariance = factor, cho_cov, covariance
        self.log_det = np.float64(2 * log_volume + len(cho_cov) * _LOG_2PI)

    def evaluate(self, points: ArrayLike) -> np.ndarray:
        """The density at points of shape (d, m), or at one of shape (d,). Returns shape (m,)."""
        return _density(_log_density(self, points, "points"))

    __call__ = evaluate

    def logpdf(self, x: ArrayLike) -> np.ndarray:
        """The log-density at points of shape (d, m), or at one of shape (d,)."""
        return _log_density(self, x, "x")

    @patient
    def integrate_gaussian(self, mean: ArrayLike, cov: ArrayLike) -> np.float64:
        """The integral of the density times the normal density with this mean and covariance."""
        centre = for_loops(real_array(mean, "mean").squeeze())
        matrix = for_loops(two_dimensional(cov, "cov").T)  # SciPy reads the upper triangle
        if centre.shape != (self.d,):
            raise ValueError(f"mean does not have dimension {self.d}")
        if matrix.shape != (self.d, self.d):
            raise ValueError(f"covariance does not have dimension {self.d}")
        for name, values in (("mean", centre[None]), ("cov", matrix)):
            if not largest_magnitude(values) < math.inf:
                raise ValueError(f"{name} must not contain infs or NaNs.")
        snapshot = snapshot_of(self)
        widened = convolved(snapshot.for_integrals(self).bandwidth, matrix)
        logs = if_compiled(_normal_logs, centre, widened, snapshot.table)
        if logs is not None:
            return snapshot.total_of_exp(logs)
        logs = snapshot.engine(widened).score(as_table(centre[:, None], "mean"))
        return _density(logs)[0] * snapshot.mass

    @patient
    def integrate_kde(self, other: Original) -> np.float64:
        """The integral of the product of this density and another."""
        if other.d != self.d:
            raise ValueError("KDEs are not the same dimensionality")
        ours, theirs = snapshot_of(self), snapshot_of(other)
        bandwidth = convolved(
            ours.for_integrals(self).bandwidth, theirs.for_integrals(other).bandwidth
        )
        small, large = sorted((ours, theirs), key=lambda snapshot: len(snapshot.points))
        logs = large.engine(bandwidth).score(small.table)
        return small.total_of_exp(logs) * large.mass

    def integrate_box_1d(self, low: float, high: float) -> np.float64:
        """The mass from `low` to `high`, with relative accuracy however small it is."""
        if self.d != 1:
            raise ValueError("integrate_box_1d() only handles 1D pdfs")
        return _box_mass(self, low, high)

    def integrate_box(
        self,
        low_bounds: ArrayLike,
        high_bounds: ArrayLike,
        maxpts: int | None = None,
        *,
        rng: Any = None,
    ) -> np.float64:
        """The mass of a box. The result is repeatable, and `maxpts` and `rng` have no effect."""
        return _box_mass(self, low_bounds, high_bounds)

    @patient
    def resample(self, size: int | None = None, seed: Any = None) -> np.ndarray:
        """Draw `size` points, by default `neff`, as shape (d, size). A seed gives SciPy's draws."""
        count = read_count(int(self.neff) if size is None else size, "size", 0)
        check_size(count, self.d, "Drawing so many points")
        return resample(self, count, seed)

    def marginal(self, dimensions: ArrayLike) -> gaussian_kde:
        """The density of the variables with these indices, with the same bandwidth factor."""
        asked, d = np.atleast_1d(dimensions), len(self.dataset)
        if asked.dtype.kind not in "iu" or asked.ndim > 1:
            raise ValueError(f"Elements of `dimensions` must be integers, not {dimensions!r}.")
        if invalid := [axis for axis in asked.tolist() if not -d <= axis < d]:
            raise ValueError(
                f"Dimensions {np.array(invalid)} are invalid for a distribution in {d} dimensions."
            )
        if len({axis % d for axis in asked.tolist()}) < len(asked):
            raise ValueError("All elements of `dimensions` must be unique.")
        model = gaussian_kde.__new__(gaussian_kde)
        dataset = two_dimensional(self.dataset, "dataset")
        # Row by row, since indexing with a list is slow where the dataset is a transposed array.
        rows = np.array([dataset[axis] for axis in asked.tolist()]).reshape(-1, dataset.shape[1])
        _start(model, rows, self.covariance_factor(), self.weights)
        return model

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        rules = (state.get("covariance_factor"), state.get("_bw_method"))
        # Pickle cannot name a lambda or a local function, so the factor that it gives stands in.
        if any("<" in getattr(rule, "__qualname__", "") for rule in rules):
            state.update(_constant_rule(self.covariance_factor()))
        return stamp(state) if isinstance(self, gaussian_kde) else state

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self.__dict__.update(read_state(stored))


def release() -> None:
    """Free the engines when SciPy's class gets its own methods back."""
    SNAPSHOTS.clear()


@patient
def _start(model: Any, dataset: np.ndarray, bw_method: Any, weights: ArrayLike | None) -> None:
    """Initialise a model, which keeps the `dataset`."""
    model.dataset, (model.d, model.n) = dataset, dataset.shape
    if dataset.size < 2:
        raise ValueError("`dataset` input should have multiple elements.")
    if model.d > model.n:
        raise ValueError(
            f"Number of dimensions is greater than number of samples: {model.d} and {model.n}. "
            "Each column of `dataset` is a point: is it transposed?"
        )
    if (given := read_weights(weights, model.n, "weights", copy=False)) is not None:
        with np.errstate(under="ignore", over="ignore"):
            if (total := given.sum()) == math.inf:
                total = (given := given * 2.0**-64).sum()  # an exact scaling
            model._weights = given / total
    model.set_bandwidth(bw_method=bw_method)


def _constant_rule(factor: Any) -> dict[str, Any]:
    return {"_bw_method": "use constant", "covariance_factor": partial(operator.pos, factor)}


def _data_covariance(model: Any) -> tuple[np.ndarray, np.ndarray]:
    dataset = two_dimensional(model.dataset, "dataset")
    weights = unequal_weights(real_array(model.weights, "weights"), dataset.shape[1])
    try:
        covariance, root = unbiased_covariance(as_table(dataset, "dataset"), weights, _WAY_OUT)
    except np.linalg.LinAlgError as error:
        message = f"The data appears to lie in a lower-dimensional subspace. {error}"
        raise np.linalg.LinAlgError(message.replace(" of X ", " of `dataset` ")) from None
    return covariance.astype(dataset.dtype) if dataset.itemsize > 8 else covariance, root


@patient
def _log_density(model: Any, given: ArrayLike, argument: str) -> np.ndarray:
    points, snapshot = two_dimensional(given, argument), snapshot_of(model)
    d = snapshot.points.shape[1]
    if len(points) != d:
        if points.shape != (1, d):
            raise ValueError(f"points have dimension {len(points)}, dataset has dimension {d}")
        points = points.T
    logs = snapshot.for_densities(model).score(as_table(points, argument))
    if snapshot.mass != 1:
        logs += math.log(snapshot.mass)
    if points.itemsize > 8 or getattr(model.covariance, "itemsize", 8) > 8:
        return logs.astype(np.longdouble)
    return logs


def _normal_logs(centre: np.ndarray, spread: Bandwidth, points: Table) -> np.ndarray:
    return Mahalanobis(centre, np.zeros(len(centre)), spread).log_density(points)


def _density(logs: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.exp(logs, out=logs)


@patient
def _box_mass(model: Any, low: ArrayLike, high: ArrayLike) -> np.float64:
    snapshot = snapshot_of(model)
    corners = np.empty((2, d := snapshot.points.shape[1]))
    for corner, given, name in zip(corners, (low, high), ("low", "high"), strict=True):
        values = real_array(given, name).ravel()
        if len(values) not in (1, d) or any(map(math.isnan, values.tolist())):
            raise ValueError(f"The {name} bound must be {d} number(s), none NaN, not {given!r}.")
        corner[:] = values
    # As in any integral, each pair of limits in reverse order changes the sign.
    sign = (-1) ** int(np.count_nonzero(corners[0] > corners[1]))
    corners.sort(axis=0)
    return np.float64(sign * snapshot.mass * snapshot.box_measurer(model)(corners))
