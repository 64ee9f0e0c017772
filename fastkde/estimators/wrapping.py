"""Fitting a density that a user hands to another estimator, whether it is ours or not."""

from typing import Any

import numpy as np

from fastkde._inputs.tables import Table
from fastkde.estimators.base import Density


def check_density(estimator: Any) -> None:
    if isinstance(estimator, type):
        raise TypeError(f"estimator must be an instance, such as {estimator.__name__}().")
    if not (hasattr(estimator, "fit") and hasattr(estimator, "score_samples")):
        raise TypeError(f"estimator must have fit and score_samples; got {estimator!r}.")


def train(density: Any, table: Table, weights: np.ndarray | None, method: str = "fit") -> Any:
    """Call `method` on the density, and return the density."""
    # Our own densities take the table, so that their errors name its columns.
    rows = table if isinstance(density, Density) else table.values
    getattr(density, method)(rows, **({} if weights is None else {"sample_weight": weights}))
    return density
