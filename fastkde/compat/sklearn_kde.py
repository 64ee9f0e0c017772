"""`sklearn.neighbors.KernelDensity` on the engine.

`accelerate` lends the members in `LENT` to scikit-learn's own class. So they use no method of ours,
and an instance of that class gets its `tree_` before it is pickled or the loan ends.
"""

import math
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.neighbors import BallTree, KDTree
from sklearn.neighbors import KernelDensity as Original
from sklearn.utils.validation import check_is_fitted, validate_data

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._inputs.columns import Columns
from fastkde._inputs.conversion import real_array
from fastkde._inputs.limits import check_size
from fastkde._inputs.parameters import read_choice, read_count, read_lengths
from fastkde._inputs.pickles import stamp
from fastkde._inputs.tables import Table, read_samples, read_weights
from fastkde._kernels.catalogue import KERNELS
from fastkde._runtime.arrays import for_loops
from fastkde._sums.kernel_sum import KernelSum
from fastkde.compat.instances import SideTable, UnchangedOnError, read_state
from fastkde.compat.patient_sum import PatientSum
from fastkde.compat.stand_ins import patient
from fastkde.estimators.base import fitted_columns, set_fitted_columns, stored_attributes

LENT = ("__dir__", "__getstate__", "fit", "sample", "score_samples", "tree_")
_original_sample, _original_score_samples = Original.sample, Original.score_samples
_TREES = {"kd_tree": KDTree, "ball_tree": BallTree}
_KERNELS = ("gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine")
_METRICS = {
    **dict.fromkeys(("euclidean", "l2", "minkowski", "p"), "euclidean"),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), "manhattan"),
    **dict.fromkeys(("chebyshev", "infinity"), "chebyshev"),
    "haversine": "haversine",
}
_MINKOWSKI = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class _Built(NamedTuple):
    source: Any  # the model's `_fitted`, or a tree that was made without fastkde
    settings: tuple[Any, ...]  # what scikit-learn reads anew in each call
    engine: KernelSum | None  # None for a metric that is left to scikit-learn


_ENGINES: SideTable[_Built] = SideTable()
_OWED_A_TREE: SideTable[bool] = SideTable()


class KernelDensity(Original):
    """scikit-learn's `KernelDensity`, right in the tails and near-linear in low dimensions.

    Parameters, methods and attributes are those of `sklearn.neighbors.KernelDensity`, of which
    this is a subclass.

    Parameters
    ----------
    bandwidth : float or {"scott", "silverman"}, default 1.0
        As in scikit-learn, the two rules ignore the scale of the data.
    algorithm : {"auto", "kd_tree", "ball_tree"}, default "auto"
        The kind of `tree_`.
    kernel : str, default "gaussian"
        Or "tophat", "epanechnikov", "exponential", "linear" or "cosine".
    metric : str, default "euclidean"
        Euclidean, Manhattan, Chebyshev and haversine distances are fast, under any of their names.
        Others are left to scikit-learn.
    atol, rtol : float, default 0
        Each density is within ``atol + rtol * p`` of the plain sum p. Only `rtol` saves time.
    breadth_first : bool, default True
    leaf_size : int, default 40
    metric_params : dict, optional

    Attributes
    ----------
    bandwidth_ : float
    tree_ : sklearn.neighbors.KDTree or BallTree
        Built on first access. Scoring does not need it.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Present if X had named columns.

    Examples
    --------
    >>> KernelDensity().fit([[-1], [0], [1]]).score_samples([[0], [20]]).round(4)
    array([  -1.2232, -182.5176])
    """

    __module__ = "fastkde"  # the name in pickles

    @patient
    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Keep a copy of the samples X, of shape (n, d), and of their weights."""
        if not get_config()["skip_parameter_validation"]:
            self._validate_params()
        algorithm = _tree_kind(self.algorithm, self.metric)
        with UnchangedOnError(self):
            points = _read(self, X, fitting=True).points(copy=True)
            n, d = points.shape
            self._fitted: dict[str, Any] = {
                "points": points,
                "weights": read_weights(sample_weight, n),
                "metric": _engine_metric(self, d),
                "algorithm": algorithm,
                "tree_options": {
                    "metric": self.metric,
                    "leaf_size": self.leaf_size,
                    **(self.metric_params or {}),
                },
                "early_calls": {},
            }
            sizes = {"scott": n, "silverman": n * (d + 2) / 4}
            rule = self.bandwidth
            self.bandwidth_ = sizes[rule] ** (-1 / (d + 4)) if isinstance(rule, str) else rule
            self.__dict__.pop("tree_", None)
            ours = isinstance(self, KernelDensity)
            # A subclass with its own pickling would miss the tree. Rare metrics are checked by it.
            watched = ours or type(self).__getstate__ is KernelDensity.__getstate__
            if self._fitted["metric"] is None or not watched:
                self.tree_ = _build_tree(self._fitted)
            if not ours:
                _OWED_A_TREE.put(self, True)
        _ENGINES.drop(self)
        return self

    @cached_property
    def tree_(self) -> KDTree | BallTree:
        if "_fitted" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute 'tree_'")
        return _build_tree(self._fitted)

    @patient
    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """The log-density at each row of X, of shape (m, d)."""
        engine = _engine_of(self)
        if engine is None:
            return _original_score_samples(self, X)
        return engine.score(_read(self, X, fitting=False))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw from a Gaussian or tophat model. A seed gives scikit-learn's draws."""
        if "tree_" in vars(self) or "_fitted" not in vars(self):
            return _original_sample(self, n_samples, random_state)
        if self.kernel not in ("gaussian", "tophat"):
            raise NotImplementedError(f"The {self.kernel} kernel cannot be drawn from. KDE can.")
        points, weights = self._fitted["points"], self._fitted["weights"]
        count = read_count(n_samples, "n_samples", 0)
        check_size(count, points.shape[1], "Drawing so many points")
        # scikit-learn reads only these two fields of its tree, so none need be built.
        view = Original(kernel=self.kernel)
        view.bandwidth_ = self.bandwidth_
        view.tree_ = SimpleNamespace(data=points, sample_weight=weights)
        return _original_sample(view, count, random_state)

    def _use_call_history(self, early_calls: dict[int, float]) -> None:
        """Replace the record of earlier calls, by which a fitted model chooses its sum method."""
        if (fitted := _fitted_by_us(self)) is not None:
            self._fitted = {**fitted, "early_calls": early_calls}

    def __dir__(self) -> list[str]:
        return stored_attributes(self)

    def __getstate__(self) -> dict[str, Any]:
        state, fitted = dict(super(Original, self).__getstate__()), _fitted_by_us(self)
        state.pop("_fitted", None)
        if not isinstance(self, KernelDensity):
            return state if fitted is None else {**state, "tree_": self.tree_}
        if fitted is not None:
            state.pop("tree_", None)
            state["_fitted"] = {name: value for name, value in fitted.items() if name != "tree"}
        return stamp(state)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        super().__setstate__(read_state(stored))


def release() -> None:
    """Make scikit-learn's instances whole, now that their class has its own methods back."""
    _ENGINES.clear()
    for model in _OWED_A_TREE.clear():
        fitted = vars(model).get("_fitted")
        if fitted is not None and "tree_" not in vars(model):
            model.tree_ = _build_tree(fitted)
        vars(model).pop("_fitted", None)


def _tree_kind(algorithm: str, metric: str) -> str:
    if algorithm == "auto":
        algorithm = "kd_tree" if metric in KDTree.valid_metrics else "ball_tree"
    if metric not in _TREES[algorithm].valid_metrics:
        raise ValueError(f"invalid metric for algorithm={algorithm!r}: {metric!r}")
    return algorithm


def _engine_metric(model: Any, d: int) -> str | None:
    """The engine's name for the model's metric, if it has one."""
    if not (options := model.metric_params):
        return None if model.metric == "haversine" and d != 2 else _METRICS.get(model.metric)
    if model.metric in ("minkowski", "p") and list(options) == ["p"]:
        return _MINKOWSKI.get(options["p"])
    return None


def _build_tree(fitted: dict[str, Any]) -> KDTree | BallTree:
    kind, options = _TREES[fitted["algorithm"]], fitted["tree_options"]
    if "tree" not in fitted:
        fitted["tree"] = kind(fitted["points"], sample_weight=fitted["weights"], **options)
    return fitted["tree"]


def _fitted_by_us(model: Any) -> dict[str, Any] | None:
    """What our `fit` stored, unless a user or scikit-learn has set another `tree_` since."""
    fitted, tree = vars(model).get("_fitted"), vars(model).get("tree_")
    return fitted if fitted is not None and (tree is None or tree is fitted.get("tree")) else None


def _engine_of(model: Any) -> KernelSum | None:
    fitted = _fitted_by_us(model)
    if fitted is None:
        check_is_fitted(model)
    source = model.tree_ if fitted is None else fitted
    settings = (model.kernel, model.bandwidth_, model.rtol)
    built = _ENGINES.get(model)
    if built is None or built.source is not source or built.settings != settings:
        if fitted is None:
            fitted = _from_tree(model, source)
        elif built is not None:
            fitted["early_calls"] = {}
        built = _Built(source, settings, _make_engine(fitted, *settings))
        _ENGINES.put(model, built)
    return built.engine


def _from_tree(model: Any, tree: KDTree | BallTree) -> dict[str, Any]:
    points = np.asarray(tree.data)
    weights = None if tree.sample_weight is None else np.asarray(tree.sample_weight)
    return {
        "points": points,
        "weights": read_weights(weights, len(points)),
        "metric": _engine_metric(model, points.shape[1]),
        "early_calls": {},
    }


def _make_engine(
    fitted: dict[str, Any], kernel: str, bandwidth: float, rtol: float
) -> KernelSum | None:
    if fitted["metric"] is None:
        return None
    points, weights = for_loops(fitted["points"]), fitted["weights"]
    if weights is not None and not (present := weights > 0).all():
        points, weights = points[present], weights[present]
    return PatientSum(
        points,
        weights,
        KERNELS[read_choice(kernel, _KERNELS, "kernel")],
        Bandwidth(read_lengths(bandwidth, points.shape[1], "bandwidth")),
        min(math.log1p(rtol), 1.0),  # the engine bounds the error of log p, scikit-learn that of p
        metric=fitted["metric"],
        early_calls=fitted["early_calls"],
    )


def _read(model: Any, X: Any, *, fitting: bool) -> Table:
    """X by scikit-learn's rules. Plain data skips its checks, which outlast a small sum."""
    plain = _plain_table(X)
    if plain and fitting:
        set_fitted_columns(model, plain.columns)
    if (
        plain
        and hasattr(model, "n_features_in_")
        and plain.columns[:2] == fitted_columns(model)[:2]
    ):
        return plain
    if isinstance(X, np.ma.MaskedArray):
        X = real_array(X, "X")  # scikit-learn would use the values under the mask
    X = validate_data(model, X, reset=fitting, dtype=np.float64, ensure_min_samples=int(fitting))
    return Table(X, Columns(X.shape[1]), "X")


def _plain_table(X: Any) -> Table | None:
    """A matrix of numbers, or a pandas frame of them whose columns have distinct names."""
    if type(X) in (np.ndarray, np.memmap):
        return read_samples(X) if X.ndim == 2 and X.size and X.dtype.kind in "fiu" else None
    if (type(X).__module__.partition(".")[0], type(X).__name__) != ("pandas", "DataFrame"):
        return None
    try:
        table = read_samples(X)
    except TypeError, ValueError:  # scikit-learn has its own words, and converts more types
        return None
    return table if len(set(table.columns.feature_names or ())) == table.columns.width else None
