"""Turning one kind of random point into another: uniform into normal, and normal into a ball."""

import math

import numpy as np

from fastkde._core.bins import at
from fastkde._core.elementary import exp2, log, quarter_cosine
from fastkde._core.parallel import parallel
from fastkde._core.simd import bits, fma, load, maximum, splat, sqrt, store, where

ROWS = 32  # points are made in blocks of this many
_PAIRS = ROWS // 2
_LOG_2 = math.log(2)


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


@parallel
def into_ball(task: int, rows_per_task: int, radius: float, normals: np.ndarray) -> None:
    """Shrink standard normal rows z along themselves, so that they fill a ball evenly.

    The new length is `radius` times the d-th root of the χ² probability below |z|². With x = |z|²/2
    and a = d/2, that probability is xᵃ e⁻ˣ S / Γ(a + 1), where S = Σₖ xᵏ / ((a + 1) ⋯ (a + k)).
    """
    (n, d), lanes = normals.shape, np.empty(ROWS)
    log_gamma, stop = math.lgamma(d / 2 + 1), min((task + 1) * rows_per_task, n)
    for first in range(task * rows_per_task, stop, ROWS):
        count = min(ROWS, stop - first)
        for lane in range(ROWS):
            lanes[lane] = 0.0
            for axis in range(d if lane < count else 0):
                lanes[lane] += 0.5 * normals[at(first + lane), axis] ** 2
        x, divisor = load(lanes, 0, ROWS), d / 2
        term = series = splat(1.0, ROWS)
        while bits(term > 1e-17 * series):
            divisor += 1
            term *= x * (1 / divisor)
            series += term
        store(
            lanes, 0, exp2((log(series) - x - log_gamma) / (d * _LOG_2)) * (radius / math.sqrt(2))
        )
        for lane in range(count):
            for axis in range(d):
                normals[at(first + lane), axis] *= lanes[lane]
