"""The radial kernels on vectors, scaled to 1 at the centre.

A kernel is an integer code tested inside the loop. The branch always goes the same way and is
shared by a whole leaf, so it costs nothing measurable, and one compilation serves every kernel.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._core.elementary import SHORT_CHORD, arc_ratio, cosine_ratio
from fastkde._core.jit import inline
from fastkde._core.simd import Vector, bits, fma, maximum, minimum, splat, sqrt, where
from fastkde._core.tree import EUCLIDEAN, LEAF

# Unbounded kernels are summed as powers of two, compact ones as they are.
GAUSSIAN, EXPONENTIAL, TOPHAT, EPANECHNIKOV, LINEAR, COSINE = range(6)
LOG2_E = 1 / math.log(2)


class Profile(NamedTuple):
    shape: int
    metric: int
    on_sphere: bool  # points are unit vectors, and distance is the angle between them
    radius: float  # the bandwidth
    edge: float  # the least squared distance whose root reaches `radius`
    rough: bool  # whether the tolerance allows `rough_exp2`
    log2_tolerance: float  # of the share of a sum that pruning may drop


@inline
def squared_distance(profile: Profile, distance: Vector) -> Vector:
    """Finish what `extend_distance` accumulated."""
    if profile.metric != EUCLIDEAN:
        return distance * distance
    if not profile.on_sphere:
        return distance
    # Halve the angle until the series applies. A squared chord s becomes s / (2 + √(4 − s)).
    chord, factor = minimum(distance, 4.0), 1.0
    while bits(chord > SHORT_CHORD):
        chord = chord / (2.0 + sqrt(4.0 - chord))
        factor *= 4.0
    return where(distance < np.inf, factor * chord * arc_ratio(chord), np.inf)


@inline
def log2_kernel(profile: Profile, squared: Vector, offset: Vector) -> Vector:
    """`offset` + log₂ of an unbounded kernel, or of the box around a compact one."""
    if profile.shape == GAUSSIAN:
        return fma(squared, -0.5 * LOG2_E / (profile.radius * profile.radius), offset)
    if profile.shape == EXPONENTIAL:
        return fma(sqrt(squared), -LOG2_E / profile.radius, offset)
    return where(squared < profile.edge, offset, -np.inf)


@inline
def compact_kernel(profile: Profile, squared: Vector) -> Vector:
    if profile.shape == TOPHAT:
        return where(squared < profile.edge, splat(1.0, LEAF), 0.0)
    if profile.shape == LINEAR:
        return maximum(profile.radius - sqrt(squared), 0.0) * (1.0 / profile.radius)
    parabola = maximum(profile.edge - squared, 0.0) * (1.0 / profile.edge)
    if profile.shape == EPANECHNIKOV:
        return parabola
    return parabola * cosine_ratio(1.0 - parabola)
