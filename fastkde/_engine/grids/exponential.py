"""The exponential kernel in two and three dimensions, as a few Gaussians and a short sharp rest.

    exp(−r) = √(2/π) ∫ σ exp(−σ²/2) exp(−r²/2σ²) d log σ

The trapezoid rule turns that into a ladder of Gaussians. Those wider than about two steps of the
grid are summed on a lattice. What they leave of the kernel vanishes a few steps from its centre,
and is summed as a compact kernel.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastkde._core.patches import ROOTED
from fastkde._engine.grids.lattice import spread
from fastkde._engine.grids.patches import Shape, grid_steps, polynomial_shape, sum_shape
from fastkde._engine.grids.task import Estimate, GridTask

_RUNG = 0.4 * math.log(2)  # the step in log σ
_WIDEST = 6.5
_FEWEST_RUNGS, _MOST_RUNGS = 9, 28
_NARROWEST_IN_STEPS = 1.8
_REST_RADIUS = 3.8  # in units of the narrowest σ
_REST_DEGREE = 11
_REACH = 32.0
_FLOOR = 1e-11


class _Ladder(NamedTuple):
    deviations: list[float]  # ascending
    heights: list[float]
    rest: Shape
    misfit: float  # beyond the rest, the error is within this share of the widest, plus _FLOOR


@functools.cache
def _ladder(n_rungs: int) -> _Ladder:
    deviations = _WIDEST * np.exp(_RUNG * np.arange(1 - n_rungs, 1))
    heights = _RUNG * math.sqrt(2 / math.pi) * deviations * np.exp(-0.5 * deviations**2)

    def rest(r: np.ndarray) -> np.ndarray:
        return np.exp(-r) - np.exp(-0.5 * np.minimum(r[:, None] / deviations, 30) ** 2) @ heights

    radius = _REST_RADIUS * float(deviations[0])
    shape = polynomial_shape(ROOTED, radius, lambda z: rest((z + 1) / 2 * radius), _REST_DEGREE)
    beyond = np.geomspace(radius, _REACH, 4096)
    misfit = (np.abs(rest(beyond)) - _FLOOR) * np.exp(0.5 * (beyond / _WIDEST) ** 2)
    return _Ladder(deviations.tolist(), heights.tolist(), shape, 1.01 * float(misfit.max()))


def sum_exponentials(task: GridTask) -> Estimate | None:
    steps = grid_steps(task)
    if steps is None:
        return None
    log_step = (np.log(steps).sum() - task.model.bandwidth.log_volume()) / len(steps)
    n_rungs = 1 + round((math.log(_WIDEST / _NARROWEST_IN_STEPS) - log_step) / _RUNG)
    ladder = _ladder(min(max(n_rungs, _FEWEST_RUNGS), _MOST_RUNGS))
    narrowest = ladder.deviations[0]
    lattice = spread(task._replace(tol=task.tol / 2), narrowest, _REACH)
    if lattice is None or (near := sum_shape(task, ladder.rest)) is None:
        return None
    sums, share, amount = np.zeros(near.sums.shape), 0.0, _FLOOR * task.total
    for deviation, height in zip(ladder.deviations, ladder.heights, strict=True):
        if deviation >= 2 * narrowest:
            lattice, narrowest = lattice.coarsened(), 2 * narrowest
        rung_share, rung_amount = lattice.add_sums(task, deviation, height, sums)
        share, amount = max(share, rung_share), amount + rung_amount
    left_out = task.total * math.exp(-0.5 * (_REACH / _WIDEST) ** 2)
    amount += ladder.misfit * (lattice.highest(_WIDEST) + left_out)
    return Estimate(sums + near.sums, sums * share + amount + near.errors)
