"""The exponential kernel in two and three dimensions, as a few Gaussians and a short sharp rest.

    exp(−r) = √(2/π) ∫ σ exp(−σ²/2) exp(−r²/2σ²) d log σ

The trapezoid rule turns that into a ladder of Gaussians. Those wider than about a step of the
grid are summed on a lattice. What they leave of the kernel vanishes a few steps from its centre,
and is summed as a compact kernel.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastkde._grids.lattice import Box, box_in_reach, spread_on_lattice
from fastkde._grids.patch_loops import FADING
from fastkde._grids.patches import grid_steps, sum_by_patches, sum_shape
from fastkde._grids.polynomials import FLOOR, KernelPolynomial, polynomial_shape
from fastkde._grids.task import NO_ERRORS, BoundedSums, GridTask

_RUNG = 0.36 * math.log(2)  # the step in log σ
_WIDEST = 6.5
_FEWEST_RUNGS, _MOST_RUNGS = 4, 30
_RUNGS_IN_REST = 64
_NARROWEST_IN_STEPS = {2: 1.0, 3: 0.9}  # by dimension: it balances the lattice against the rest
_REST_RADIUS = {2: 4.0, 3: 4.5}  # in units of the narrowest σ
_LONG_DEGREE, _SHORT_DEGREE = 10, 8
_REACH = 32.0
_SHARE = 5e-6


class _Ladder(NamedTuple):
    deviations: list[float]  # ascending
    heights: list[float]
    rest: KernelPolynomial
    # The ladder and the rest are within `_SHARE` of the kernel, plus `FLOOR`, plus this multiple
    # of a Gaussian of deviation `_WIDEST` and height 1.
    misfit: float


@functools.cache
def _ladder(n_rungs: int, d: int) -> _Ladder:
    deviations = _WIDEST * np.exp(_RUNG * np.arange(1 - n_rungs - _RUNGS_IN_REST, 1))
    heights = _RUNG * math.sqrt(2 / math.pi) * deviations * np.exp(-0.5 * deviations**2)
    low, high = slice(_RUNGS_IN_REST), slice(_RUNGS_IN_REST, None)

    def gaussians(r: np.ndarray, rungs: slice) -> np.ndarray:
        return np.exp(-0.5 * np.minimum(r[:, None] / deviations[rungs], 30) ** 2) @ heights[rungs]

    radius = _REST_RADIUS[d] * float(deviations[high][0])
    degree = _LONG_DEGREE if radius > 3 else _SHORT_DEGREE
    rest = polynomial_shape(FADING, radius, lambda z: gaussians((z + 1) / 2 * radius, low), degree)
    r = np.geomspace(1e-9, _REACH, 2048)
    found = gaussians(r, high) + gaussians(r, low) * (r < radius)
    excess = np.abs(found - np.exp(-r)) - _SHARE * found - FLOOR
    misfit = 1.1 * float((excess * np.exp(0.5 * (r / _WIDEST) ** 2)).max(initial=0))
    return _Ladder(deviations[high].tolist(), heights[high].tolist(), rest, misfit)


def sum_exponentials(task: GridTask) -> BoundedSums | None:
    steps, box = grid_steps(task), box_in_reach(task, _REACH)
    if steps is None or box is None:
        return None
    d, log_volume = len(steps), task.model.bandwidth.log_volume()
    # The narrowest rung suits the grid's steps, unless the samples reach so far beyond a fine grid
    # that the lattice would be too large.
    log_cell = np.log(steps * _NARROWEST_IN_STEPS[d]).sum()
    most_cells = 2 * math.prod(map(len, task.axes)) + len(task.model.points) / 8
    log_cell = max(log_cell, np.log(box.high - box.low + steps).sum() - math.log(most_cells))
    n_rungs = 1 + round((math.log(_WIDEST) - (log_cell - log_volume) / d) / _RUNG)
    if n_rungs < _FEWEST_RUNGS:  # the grid is so coarse that the whole kernel is short
        return sum_by_patches(task)
    ladder = _ladder(min(n_rungs, _MOST_RUNGS), d)
    far = _sum_ladder(task, ladder, box)
    if far is None or (near := sum_shape(task, ladder.rest)) is None:
        return None
    np.add(near.sums, far.sums, out=near.sums)
    share, amount = max(near.share, far.share) + _SHARE, near.amount + far.amount
    return near._replace(share=share, amount=amount + FLOOR * task.total)


def _sum_ladder(task: GridTask, ladder: _Ladder, box: Box) -> BoundedSums | None:
    narrowest = ladder.deviations[0]
    lattice = spread_on_lattice(task._replace(tol=task.tol / 2), narrowest, box)
    if lattice is None:
        return None
    sums, share, amount = np.zeros([len(axis) for axis in task.axes]), 0.0, 0.0
    for deviation, height in zip(ladder.deviations, ladder.heights, strict=True):
        if deviation >= 2 * narrowest:
            lattice, narrowest = lattice.coarsened(), 2 * narrowest
        rung_share, rung_amount = lattice.add_sums(task, deviation, height, sums)
        share, amount = max(share, rung_share), amount + rung_amount
    left_out = task.total * math.exp(-0.5 * (_REACH / _WIDEST) ** 2)
    amount += ladder.misfit * (lattice.highest(_WIDEST) + left_out)
    return BoundedSums(sums.ravel(), NO_ERRORS, share, amount)
