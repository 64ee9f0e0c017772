"""The mass of a box under a mixture of normals that share a correlated covariance."""

import math

import numpy as np

from fastkde._distribution.even_points import lattice_steps
from fastkde._distribution.normal_box_loops import (
    SAMPLES_PER_TASK,
    TOO_MANY_AXES,
    Accuracy,
    masses_by_quadrature,
)
from fastkde._distribution.separation import POINTS_PER_TASK, sum_separated
from fastkde._geometry.bandwidth import Bandwidth, on_axes
from fastkde._kernels.normal import normal_between
from fastkde._runtime.jit import compiled
from fastkde._runtime.slices import Progress, run, task_count

_LEAST_SAMPLED_TOLERANCE = 1e-4
_WORST_SAMPLED_ERROR = 1e-2
_REPLICATES = 8
_POINTS_PER_ROUND = [1 << 10, 1 << 12, 1 << 14, 1 << 17]  # in each replicate
_VALUES_PER_ROUND = 1 << 21


def normal_box_mass(
    points: np.ndarray,
    shares: np.ndarray,
    bandwidth: Bandwidth,
    box: np.ndarray,
    accuracy: Accuracy,
) -> tuple[float, float]:
    """The mass, and the estimated error of the part of it that quadrature could not give.

    `box` has a row of (low, high, width) for each axis, and `shares` add up to 1.
    """
    assert bandwidth.factor is not None
    masses, correlations = np.empty(len(points)), bandwidth.factor @ bandwidth.factor.T
    arguments = (points, bandwidth.scales, correlations, box, accuracy, masses)
    run(masses_by_quadrature, task_count(len(points), SAMPLES_PER_TASK), *arguments)
    rest = np.flatnonzero(masses == TOO_MANY_AXES)
    masses[rest] = 0.0
    known = float((masses * shares).sum())
    if not len(rest):
        return known, 0.0
    return _add_sampled(known, points[rest], shares[rest], bandwidth, box, accuracy)


def check_sampled_error(mass: float, error: float) -> None:
    if error > _WORST_SAMPLED_ERROR * mass:
        raise ValueError(
            f"This box limits more than 3 correlated columns, and its mass, near {mass:.1g}, "
            "cannot be found to 1%. Limit fewer columns, or use one bandwidth for each column."
        )


def _add_sampled(
    known: float,
    points: np.ndarray,
    shares: np.ndarray,
    bandwidth: Bandwidth,
    box: np.ndarray,
    accuracy: Accuracy,
) -> tuple[float, float]:
    """Genz's separation of variables on shifted lattices, whose first coordinate picks a normal.

    Normals are picked by the geometric mean of two guesses at their mass, the least of their
    marginal masses and the product of them all.
    """
    low, high = ((end - points) / bandwidth.scales for end in box.T[:2])
    marginals = np.empty(low.shape)
    _side_masses(low, high, box[:, 2] / bandwidth.scales, marginals)
    with np.errstate(divide="ignore"):
        logs = np.log(marginals)
        guesses = (logs.min(axis=1) + logs.sum(axis=1)) / 2
    if guesses.max() == -np.inf:
        return known, 0.0
    guesses = np.exp(guesses - guesses.max())
    order = np.argsort(guesses, kind="stable")
    below = np.cumsum((shares * guesses)[order])
    axes = np.argsort((shares * guesses) @ marginals, kind="stable")  # the tightest first
    tightest_first = on_axes(bandwidth, axes)
    assert tightest_first.factor is not None
    sides = low.take(axes, axis=1), high.take(axes, axis=1), box[axes, 2] / tightest_first.scales
    normals = *sides, np.ascontiguousarray(tightest_first.factor), guesses

    random, d = np.random.default_rng(0), len(axes)
    steps = lattice_steps(d)
    for size in _POINTS_PER_ROUND:
        size = min(size, _VALUES_PER_ROUND // d + 1)
        estimates, sums = np.empty(_REPLICATES), np.empty(task_count(size, POINTS_PER_TASK))
        with Progress(_REPLICATES) as progress:
            for replicate in range(_REPLICATES):
                progress.reach(replicate)
                shifts = random.random(d + 1)
                rows = order[below.searchsorted((np.arange(size) + shifts[0]) / size * below[-1])]
                run(sum_separated, len(sums), *normals, rows, steps, shifts[1:], sums)
                estimates[replicate] = below[-1] * sums.sum() / size
        mass = known + float(estimates.mean())
        error = 3 * mass * float((estimates / (mass or 1)).std(ddof=1)) / math.sqrt(_REPLICATES)
        if error <= max(accuracy.amount, max(accuracy.share, _LEAST_SAMPLED_TOLERANCE) * mass):
            break
    return mass, error


@compiled
def _side_masses(low: np.ndarray, high: np.ndarray, widths: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the standard normal's mass in (n, d) intervals, whose `widths` are (d,)."""
    for row in range(len(low)):
        for axis in range(len(widths)):
            out[row, axis] = normal_between(low[row, axis], high[row, axis], widths[axis])
