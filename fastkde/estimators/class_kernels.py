"""The default densities of `BayesClassifier`: a plain `KDE` for each class that can support it."""

import contextlib
import functools
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastkde._inputs.columns import Columns
from fastkde._inputs.labels import naming_class
from fastkde._inputs.tables import Table
from fastkde._moments.moments import merge_moments, moments_of
from fastkde._runtime.slices import Progress
from fastkde._selection.samples import Samples
from fastkde.estimators.kde import KDE

_ROWS_PER_OUTLIER = 200
_FEWEST_ROWS_WITH_OUTLIER = 8


class ClassSamples(NamedTuple):
    label: Any
    table: Table  # finite float64
    weights: np.ndarray | None  # positive

    def size(self) -> float:
        return Samples(self.table.values, self.weights, False, self.table.columns).size()


def plain_kde() -> KDE:
    """Warps and factors that differ between the classes take longer, and may decide worse."""
    return KDE(warp=None, adaptive=False)


def fit_class_kernels(classes: Mapping[int, ClassSamples]) -> tuple[dict[int, KDE], np.ndarray]:
    """A fitted density for each class, and the columns that they take."""
    scales, densities = ClassScales(classes), {}
    with Progress(len(classes)) as progress:
        for step, (code, (label, table, weights)) in enumerate(scales.classes.items()):
            progress.reach(step)
            rows: Any = table
            if scales.sizes[step] > 2 * (len(scales.used) + 1) and scales.varies[step].all():
                with contextlib.suppress(ValueError):  # the selector refuses these rows
                    densities[code] = plain_kde().fit(rows, sample_weight=weights)
                    continue
            with naming_class(label):
                densities[code] = KDE(scales.borrowed[step]).fit(rows, sample_weight=weights)
    return densities, scales.used


class ClassScales:
    """The `classes` in the columns that are `used`, and the scales that they lend each other."""

    def __init__(self, classes: Mapping[int, ClassSamples]) -> None:
        sizes = np.array([own.size() for own in classes.values()])
        moments = [moments_of(own.table, own.weights, diagonal=True) for own in classes.values()]
        sized = (part._replace(weight=size) for part, size in zip(moments, sizes, strict=True))
        overall = functools.reduce(merge_moments, sized)
        # A column that never varies says nothing about the class, and has no scale for a bandwidth.
        used, spread = np.flatnonzero(overall.varies()), overall.std
        if len(used) == 0:  # equal densities, so that the posteriors are the priors
            used, spread, sizes = np.arange(1), np.ones(1), np.ones_like(sizes)
        if len(used) < len(moments[0].std):
            classes = {
                code: own._replace(table=only_columns(own.table, used))
                for code, own in classes.items()
            }
        self.classes, self.used, self.sizes, self._spread = classes, used, sizes, spread[used]
        self.varies = np.array([own.varies()[used] for own in moments])  # (classes, columns)

    @cached_property
    def borrowed(self) -> np.ndarray:
        """(classes, columns) bandwidths, for a class that cannot choose its own."""
        return _borrowed_bandwidths(self.classes, self.sizes, self._spread)


def _borrowed_bandwidths(
    classes: Mapping[int, ClassSamples], sizes: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """Silverman's rule for each class and axis, with variances drawn towards the pooled ones.

    A class of n rows uses (n·own + d·pooled) / (n + d). Where no class varies within itself, the
    overall `spread` stands in for the pooled one.
    """
    n, d = sizes[:, None], len(spread)
    stds = np.array([_std_without_outliers(own) for own in classes.values()])
    unit = np.where(stds.any(axis=0), stds.max(axis=0), spread)
    with np.errstate(under="ignore"):
        own = np.square(stds / unit)
        pooled = np.where(stds.any(axis=0), np.average(own, axis=0, weights=sizes), 1.0)
        return (
            unit * np.sqrt((n * own + d * pooled) / (n + d)) * (n * (d + 2) / 4) ** (-1 / (d + 4))
        )


def _std_without_outliers(own: ClassSamples) -> np.ndarray:
    """The spread of each column once its most extreme values are pulled in."""
    points = own.table.values
    if len(points) >= _FEWEST_ROWS_WITH_OUTLIER:
        cut = 1 + len(points) // _ROWS_PER_OUTLIER
        low, high = np.partition(points, [cut, -1 - cut], axis=0)[[cut, -1 - cut]]
        # In a sparse column the extreme values are all that there is.
        points = np.where(low < high, points.clip(low, high), points)
    moments = moments_of(points, own.weights, diagonal=True)
    return moments.std * moments.varies()


def only_columns(table: Table, axes: np.ndarray) -> Table:
    names = table.columns.names and tuple(table.columns.names[axis] for axis in axes)
    return Table(table.values.take(axes, axis=1), Columns(len(axes), names), table.argument)
