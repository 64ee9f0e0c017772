"""Turning uniform random numbers into points from a normal distribution."""

import numpy as np

from fastkde._runtime.bins import at
from fastkde._runtime.elementary import log, quarter_cosine
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import fma, load, maximum, splat, sqrt, store, where

ROWS = 32  # points are made in blocks of this many
_PAIRS = ROWS // 2


@parallel
def normal_points(
    task: int,
    blocks_per_task: int,
    mean: np.ndarray,
    std: np.ndarray,
    factor: np.ndarray,
    values: np.ndarray,
) -> None:
    """Overwrite whole blocks of uniform `values` in [0, 1) with rows of mean + std · (L z).

    `factor` is L, or empty if that is I. By Box and Muller, a radius √(−2 log u) at a uniform
    angle gives two of the independent normals z. NumPy draws uniform numbers several times faster.
    """
    d = len(mean)
    normals, mixed = np.empty(d * ROWS), np.empty(ROWS)
    size = blocks_per_task * d * ROWS
    for start in range(task * size, min((task + 1) * size, values.size), d * ROWS):
        for place in range(0, d * ROWS, ROWS):
            radius = sqrt(maximum(-2.0 * log(1.0 - load(values, start + place, _PAIRS)), 0.0))
            t = 2.0 * load(values, start + place + _PAIRS, _PAIRS) - 1.0  # the angle is π t
            cosine, sine = quarter_cosine(t), quarter_cosine(1.0 - abs(t))  # of half of it
            store(normals, place, radius * (cosine - sine) * (cosine + sine))
            store(normals, place + _PAIRS, radius * 2.0 * cosine * where(t < 0.0, -sine, sine))
        block = values[start // d :]
        for j in range(d):
            total = splat(0.0, ROWS) if len(factor) else load(normals, j * ROWS, ROWS)
            for k in range(j + 1 if len(factor) else 0):
                total = fma(load(normals, k * ROWS, ROWS), factor[at(j), at(k)], total)
            store(mixed, 0, total * std[j] + mean[j])
            for row in range(ROWS):
                block[row, at(j)] = mixed[row]
