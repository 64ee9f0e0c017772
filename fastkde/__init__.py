"""Fast density estimation on large data, with an error bound at every point."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastkde._runtime import thread_limit as _thread_limit  # noqa: F401  (registers itself)
from fastkde._runtime.collector import collector_paused as _collector_paused

__version__ = "0.2.0"

if TYPE_CHECKING:
    from fastkde._grids.grid import Grid as Grid
    from fastkde._grids.polygons import MultiPolygon as MultiPolygon
    from fastkde._neighbours.kdtree import KDTree as KDTree
    from fastkde._neighbours.knn import knn_density as knn_density
    from fastkde._sums.window.windows import window_count as window_count
    from fastkde.compat.patching import accelerate as accelerate
    from fastkde.compat.scipy_kde import gaussian_kde as gaussian_kde
    from fastkde.compat.sklearn_kde import KernelDensity as KernelDensity
    from fastkde.estimators.auto import AutoDensity as AutoDensity
    from fastkde.estimators.bayes import BayesClassifier as BayesClassifier
    from fastkde.estimators.derived import DerivedDensity as DerivedDensity
    from fastkde.estimators.gaussian import GaussianDensity as GaussianDensity
    from fastkde.estimators.gaussian_mixture import GaussianMixtureDensity as GaussianMixtureDensity
    from fastkde.estimators.kde import KDE as KDE
    from fastkde.estimators.knn_classifier import KNNClassifier as KNNClassifier
    from fastkde.estimators.knn_classifier import bayes_error_bounds as bayes_error_bounds
    from fastkde.estimators.knn_density import KNNDensity as KNNDensity
    from fastkde.estimators.outliers import OutlierDetector as OutlierDetector
    from fastkde.estimators.spherical import SphericalKDE as SphericalKDE
    from fastkde.one_call import kde as kde

# Names resolve on first use, so that importing fastkde loads neither Numba nor scikit-learn.
_HOMES: dict[str, str] = {
    "AutoDensity": "estimators.auto",
    "BayesClassifier": "estimators.bayes",
    "accelerate": "compat.patching",
    "gaussian_kde": "compat.scipy_kde",
    "KernelDensity": "compat.sklearn_kde",
    "Grid": "_grids.grid",
    "MultiPolygon": "_grids.polygons",
    "DerivedDensity": "estimators.derived",
    "GaussianDensity": "estimators.gaussian",
    "GaussianMixtureDensity": "estimators.gaussian_mixture",
    "KDE": "estimators.kde",
    "kde": "one_call",
    "SphericalKDE": "estimators.spherical",
    "window_count": "_sums.window.windows",
    "KDTree": "_neighbours.kdtree",
    "knn_density": "_neighbours.knn",
    "KNNDensity": "estimators.knn_density",
    "OutlierDetector": "estimators.outliers",
    "KNNClassifier": "estimators.knn_classifier",
    "bayes_error_bounds": "estimators.knn_classifier",
}
__all__ = list(_HOMES)
_OPTIONAL_MODULES = ("dask", "plot")  # each needs the extra of its name


def __getattr__(name: str) -> Any:
    if name in _OPTIONAL_MODULES:
        return import_module(f"fastkde.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastkde' has no attribute {name!r}")
    with _collector_paused():
        globals()[name] = value = getattr(import_module(f"fastkde.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
