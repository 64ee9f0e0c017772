"""`sum_box_masses` for the Gaussian, on vectors. It is faster, with a bounded absolute error.

Two columns may be correlated. By Plackett's identity, that adds to the mass below a corner (h, k)
    ∫ exp(−(h − k)² / 2 sin²φ − h k / (1 + cos φ)) dφ / 2π,    from φ = acos ρ to π/2.
"""

import math
import sys

import numpy as np
from numpy.polynomial import legendre

from fastkde._distribution.product_loops import SAMPLES_PER_TASK
from fastkde._kernels.normal import LANES, REACH, vector_below
from fastkde._runtime.elementary import LOG2_E, exp2
from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import Vector, bits, fma, load, maximum, minimum, splat, sum_lanes

ROUNDING = 5e-13  # a mass with this relative error counts as exact
_ERROR = 4e-15  # of one interval's mass
_GAUSS_NODES, _GAUSS_WEIGHTS = legendre.leggauss(14)
_PANEL_RATIO = 2.0


@inline
def _coupling(h: Vector, k: Vector, rule: np.ndarray) -> Vector:
    """Plackett's integral, by a `correlation_rule`."""
    total = splat(0.0, LANES)
    if bits((abs(h) < REACH) & (abs(k) < REACH)):
        h, k = minimum(maximum(h, -REACH), REACH), minimum(maximum(k, -REACH), REACH)
        k = k if rule[0, 2] > 0 else -k
        gap, product = (h - k) * (h - k), h * k
        for node in range(len(rule)):
            total = fma(
                exp2(fma(gap, rule[node, 0], product * rule[node, 1])), rule[node, 2], total
            )
    return total


def correlation_rule(correlation: float, rest: float) -> np.ndarray:
    """Gauss's rule on panels that shorten towards φ = 0. `rest` is √(1 − ρ²).

    Each node is a row of the two factors in the exponent, in powers of two, and its signed weight.
    """
    start = math.atan2(rest, abs(correlation))
    n_panels = max(1, math.ceil(math.log(math.pi / 2 / start, _PANEL_RATIO)))
    ends = start * (math.pi / 2 / start) ** (np.arange(n_panels + 1.0) / n_panels)
    halves = (ends[1:] - ends[:-1])[:, None] / 2
    angles = (ends[:-1, None] + halves * (1 + _GAUSS_NODES)).ravel()
    weights = (halves * _GAUSS_WEIGHTS).ravel() + sys.float_info.min  # its sign must show
    factors = -0.5 * LOG2_E / np.sin(angles) ** 2, -LOG2_E / (1 + np.cos(angles))
    return np.column_stack([*factors, weights / math.copysign(math.tau, correlation)])


@parallel
def sum_normal_products(
    task: int,
    points: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    intervals: np.ndarray,
    rule: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Set `sums[task]` to the sum and a bound on its error. An empty `rule` is no correlation."""
    block = np.zeros(2 * LANES)
    total = errors = splat(0.0, LANES)
    stop = min((task + 1) * SAMPLES_PER_TASK, len(points))
    for first in range(task * SAMPLES_PER_TASK, stop, LANES):
        filled = min(LANES, stop - first)
        for lane in range(LANES):
            block[lane] = 0.0 if lane >= filled else weights[first + lane] if len(weights) else 1.0
        product = weight = load(block, 0, LANES)
        error = splat(0.0, LANES)
        for j in range(len(columns)):
            place = (j & 1) * LANES
            for lane in range(filled):
                block[place + lane] = points[first + lane, columns[j]]
            x, scale, mass = load(block, place, LANES), scales[columns[j]], splat(0.0, LANES)
            for k in range(starts[j], starts[j + 1]):
                a, b = (intervals[k, 0] - x) / scale, (intervals[k, 1] - x) / scale
                if bits((a < REACH) & (b > -REACH)):
                    mass += (
                        vector_below(b) - vector_below(a)
                        if intervals[k, 0] > -np.inf
                        else vector_below(b)
                    )
            mass_error = _ERROR * (starts[j + 1] - starts[j])
            error, product = fma(error, mass + mass_error, product * mass_error), product * mass
        for one in range(2 * starts[1] if len(rule) else 0):
            h = (intervals[one >> 1, one & 1] - load(block, 0, LANES)) / scales[columns[0]]
            for other in range(2 * starts[1], 2 * starts[2]):
                k = (intervals[other >> 1, other & 1] - load(block, LANES, LANES)) / scales[
                    columns[1]
                ]
                part = _coupling(h, k, rule) * weight
                product += -part if (one ^ other) & 1 else part
                error += weight * (_ERROR / 2)
        total, errors = total + product, errors + error
    sums[task, 0], sums[task, 1] = sum_lanes(total), sum_lanes(errors)
