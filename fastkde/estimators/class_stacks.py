"""An `AutoDensity` for each class of `BayesClassifier`, with help for those that have no scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from fastkde._geometry.domain_arguments import read_domain
from fastkde._inputs.columns import Columns
from fastkde._inputs.labels import naming_class
from fastkde._runtime.slices import Progress
from fastkde.estimators.auto import AutoDensity
from fastkde.estimators.base import Density
from fastkde.estimators.class_kernels import ClassSamples, ClassScales
from fastkde.estimators.kde import KDE

_FEWEST_ROWS = 10  # with fewer, cross-validation knows less than the other classes do


def fit_class_stacks(
    classes: Mapping[int, ClassSamples], template: AutoDensity, columns: Columns
) -> tuple[dict[int, Density], np.ndarray]:
    """A fitted density for each class, and the columns that they take.

    A rare class gets a kernel estimate with a borrowed bandwidth. Where a class is constant, its
    rows are spread over such a bandwidth.
    """
    scales, frequencies = ClassScales(classes), template._read_settings()
    settings: dict[str, Any] = {"weight_type": template.weight_type, "bounds": None}
    if (domain := read_domain(template.bounds, None, columns)) is not None:
        domain = domain.on_axes(scales.used)
        settings["bounds"] = np.array(domain.walls).T.tolist()
    densities: dict[int, Density] = {}
    with Progress(len(classes)) as progress:
        for step, (code, (label, table, weights)) in enumerate(scales.classes.items()):
            progress.reach(step)
            size = weights.sum() if frequencies and weights is not None else scales.sizes[step]
            density: Any = clone(template).set_params(**settings)
            if size < _FEWEST_ROWS or not scales.varies[step].any():
                density = KDE(scales.borrowed[step], **settings)
            elif not scales.varies[step].all():
                noise = np.random.default_rng(0).standard_normal(table.values.shape)
                points = table.values + noise * (scales.borrowed[step] * ~scales.varies[step])
                # Rows that were outside the bounds must stay there, for `fit` to refuse.
                if domain is not None and domain.outside(table.values) is None:
                    points = domain.fold(points)
                table = table._replace(values=points)
            with naming_class(label):
                densities[code] = density.fit(table, sample_weight=weights)
    return densities, scales.used
