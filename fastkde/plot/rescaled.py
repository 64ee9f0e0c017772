"""A density on axes of which some are not linear, as the density of the rescaled variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastkde._grids.axes import read_limits, read_sizes, spaced
from fastkde._grids.bulk import bulk_range
from fastkde._grids.grid import Grid
from fastkde._inputs.weights import Weights
from fastkde._models.model import Model
from fastkde._stacking.observations import Blurred
from fastkde.estimators.knn_density import KNNDensity
from fastkde.plot.scales import Scale
from fastkde.plot.view import mesh_points

_DRAWS = 1 << 15
_SIZES = {1: 2048, 2: 320}
_FAINT = 2e-4  # the share of the mass at each end that is never worth room
_BESIDE_ZEROS = 0.002  # the share of positive samples that may be out of view with the zeros
_PRICE_OF_MASS = 100.0  # see `bulk_range`
_MARGIN = 0.06  # of the range, on each side


def typical_points(model: Any) -> np.ndarray:
    """(n, d) points that are spread like a fitted estimator's density, or like its samples."""
    if isinstance(model, KNNDensity):
        if not hasattr(model, "samples_"):
            raise ValueError("A KNNDensity fitted on Dask cannot be drawn; use its pdf on a mesh.")
        return model.samples_
    if isinstance(model._engine, Model):
        return np.concatenate(list(model._engine.typical_points(_DRAWS)))
    return model.sample(_DRAWS, random_state=0)


def samples_of(model: Any) -> np.ndarray:
    """(n, d) rows that are spread like a model's samples, or else like its density.

    Unlike draws, they show whether a variable is ever negative, or is exactly 0.
    """
    fitted = getattr(model, "_fitted", {})
    if training := fitted.get("training"):  # an `AutoDensity` may weigh several copies of a row
        _, weights, rows = Blurred(**training["blurred"])
        points = training["points"] if rows is None else training["points"][rows]
    elif "points" in fitted:
        points, weights = fitted["points"], fitted["weights"]
    else:
        return typical_points(model)
    return points[Weights(weights, len(points)).even_rows(_DRAWS)]


def rescaled_grid(
    model: Any, points: np.ndarray, scales: Sequence[Scale], size: Any, limits: Any
) -> Grid:
    """The density of u on a grid that is even in u. Its axes and the `limits` are values of x."""
    d, given, defaults = len(scales), [], []
    walls, samples = getattr(model._engine, "domain", None), samples_of(model)
    for axis, (scale, pair) in enumerate(zip(scales, read_limits(limits, d), strict=True)):
        if scale.base and any(end is not None and end <= 0 for end in pair):
            raise ValueError(f"limits on a log axis must be positive, not {pair}.")
        given.append(tuple(end if end is None else scale.apply(np.array(end)) for end in pair))
        extent = _extent(scale.apply(points[:, axis]))
        if scale.base and 0 < np.mean((own := samples[:, axis]) == 0) < np.mean(own >= 0):
            # The kernels about zeros would look like a mode of small values.
            start = np.quantile(scale.apply(own[own > 0]), _BESIDE_ZEROS)
            extent[0] = max(extent[0], start) if start < extent[1] else extent[0]
        if walls is not None:
            extent = extent.clip(*scale.apply(np.array([walls.low[axis], walls.high[axis]])))
        defaults.append(extent.tolist())
    even = spaced(read_sizes(_SIZES[d] if size is None else size, d), given, defaults)
    axes = tuple(scale.inverse(axis) for scale, axis in zip(scales, even, strict=True))
    if walls is not None:  # rounding must not take an end at a bound beyond it
        axes = tuple(map(_onto_walls, axes, walls.low, walls.high, strict=True))
    density = rescaled_density(model, mesh_points(axes), scales)
    return Grid(axes, density.reshape([len(axis) for axis in axes]))


def rescaled_density(model: Any, points: np.ndarray, scales: Sequence[Scale]) -> np.ndarray:
    """(n,): the density of u at (n, d) values of x. It is 0 where a log axis cannot reach."""
    stretches = (scale.log_stretch(values) for scale, values in zip(scales, points.T, strict=True))
    with np.errstate(under="ignore"):
        return np.exp(model.score_samples(points) + sum(stretches))


def _onto_walls(axis: np.ndarray, low: float, high: float) -> np.ndarray:
    inside = axis.clip(low, high)
    return np.where(np.isclose(axis, inside, 1e-12, 0), inside, axis)


def _extent(values: np.ndarray) -> np.ndarray:
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        raise ValueError("A log axis needs positive values, and this density has none.")
    faint = int(_FAINT * len(values))
    low, high = bulk_range(values[faint : len(values) - faint], 0.0, 0.0, _PRICE_OF_MASS)
    margin = _MARGIN * (high - low or 1.0)
    return np.array([low - margin, high + margin])
