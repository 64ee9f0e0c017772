"""Genz's separation of variables: the mass of a box under a normal, as a mean over the unit cube.

Each coordinate is drawn within its side, given the earlier ones, and the sides' masses multiply.
"""

import math

import numpy as np

from fastkde._kernels.normal import LANES, vector_far_below, vector_quantile
from fastkde._runtime.bins import at
from fastkde._runtime.elementary import LOG2_E, exp2
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import floor, fma, load, minimum, splat, store, sum_lanes, where

POINTS_PER_TASK = 1024
_NARROW = 1e-5  # deviations: a shorter side's mass is its width times its height


@parallel
def sum_separated(
    task: int,
    low: np.ndarray,
    high: np.ndarray,
    widths: np.ndarray,
    factor: np.ndarray,
    guesses: np.ndarray,
    rows: np.ndarray,
    steps: np.ndarray,
    shifts: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Σ product / guess over a task's points i of the lattice (i · steps + shifts) mod 1.

    Point i takes its box, in deviations, from the row `rows[i]` of `low` and `high`.
    """
    d, total = len(widths), splat(0.0, LANES)
    draws, lanes = np.empty(d * LANES), np.empty(2 * LANES)
    stop = min((task + 1) * POINTS_PER_TASK, len(rows))
    for first in range(task * POINTS_PER_TASK, stop, LANES):
        for lane in range(LANES):
            lanes[lane] = 1 / guesses[at(rows[first + lane])] if first + lane < stop else 0.0
            lanes[LANES + lane] = first + lane
        product, numbers = load(lanes, 0, LANES), load(lanes, LANES, LANES)
        for j in range(d):
            for lane in range(LANES):
                row = at(rows[at(min(first + lane, stop - 1))])
                lanes[lane], lanes[LANES + lane] = low[row, j], high[row, j]
            centre, per_unit = splat(0.0, LANES), 1 / factor[j, j]
            for k in range(j):
                centre = fma(load(draws, k * LANES, LANES), factor[j, k], centre)
            a = (load(lanes, 0, LANES) - centre) * per_unit
            b = (load(lanes, LANES, LANES) - centre) * per_unit
            turned, a, b = a > -b, minimum(a, -b), minimum(b, -a)  # towards the lower tail
            outside, width = vector_far_below(a), widths[j] * per_unit
            if width < _NARROW:
                middle = b - width / 2
                mass = exp2(middle * middle * (-0.5 * LOG2_E)) * (width / math.sqrt(math.tau))
                mass = where(outside > 0.0, mass, 0.0)
            else:
                mass = vector_far_below(b) - outside
            product *= mass
            u = fma(numbers, steps[j], shifts[j])
            z = vector_quantile(fma(abs(2.0 * (u - floor(u)) - 1.0), mass, outside))
            store(draws, j * LANES, where(turned, -z, z))
        total += product
    sums[task] = sum_lanes(total)
