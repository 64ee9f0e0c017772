"""The density thresholds of the smallest regions that hold given masses."""

import math

import numpy as np

from fastkde._engine.domains.domain_sum import Model
from fastkde._engine.grids.grid import Grid
from fastkde._engine.kernels import KERNELS
from fastkde._engine.questions.even_points import lattice_points
from fastkde._engine.questions.sampling import displace, draw_offsets, kernel_root, rows_at
from fastkde._engine.slices import map_rows
from fastkde._engine.trees import kd_order

_EVEN_DRAWS, _RANDOM_DRAWS = 1 << 16, 1 << 17
_MOST_EVEN_COLUMNS = 32  # a lattice gains nothing beyond


def log_densities_of_draws(model: Model) -> np.ndarray:
    """The log-density at a fixed set of points that are spread like the density, descending.

    Neighbouring samples share the draws out evenly, which leaves little more than the kernel's own
    noise, and for a Gaussian a lattice removes most of that.
    """
    from scipy.special import ndtri

    (n, d), generator = model.points.shape, np.random.default_rng(0)
    even = model.kernel is KERNELS["gaussian"] and d <= _MOST_EVEN_COLUMNS
    size = _EVEN_DRAWS if even else _RANDOM_DRAWS
    uniforms = lattice_points(size, generator.random(1 + d * even))
    order = np.argsort(model.points[:, 0], kind="stable") if d == 1 else kd_order(model.points)
    weights = np.ones(n) if model.weights is None else model.weights[order]
    rows = order[rows_at(weights, uniforms[0])]

    def log_density(start: int, stop: int) -> np.ndarray:
        if even:
            offsets = ndtri(uniforms[1:, start:stop].T.clip(1e-16, None), order="C")
        else:
            offsets = draw_offsets(model.kernel, stop - start, d, generator)
        points = displace(model, kernel_root(model), rows[start:stop], offsets, generator)
        return model.log_density(np.nan_to_num(points, copy=False))

    return np.sort(map_rows(log_density, size, 2 * d))[::-1]


def levels_for(logs: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The highest densities that at least these shares of the draws reach; 0 for a mass of 1."""
    ranks = np.maximum(np.ceil(masses * len(logs)).astype(np.int64) - 1, 0)
    with np.errstate(over="ignore", under="ignore"):
        return np.where(masses == 1, 0.0, np.exp(logs[ranks]))


def levels_on_grid(grid: Grid, masses: np.ndarray) -> tuple[np.ndarray, float]:
    """The densities whose regions hold these shares of a grid's mass, and that mass."""
    values = np.sort(grid.density, axis=None)[::-1]
    inside = values.cumsum()
    cell = math.prod(float(np.ptp(axis)) / max(len(axis) - 1, 1) for axis in grid.axes)
    return values[inside.searchsorted(masses * inside[-1])], inside[-1] * cell
