"""A radial kernel with its bandwidth, metric and tolerance, as the sums' loops take it."""

from typing import NamedTuple

import numpy as np

from fastkde._kernels.base import Shape
from fastkde._kernels.dispatch import log2_value
from fastkde._runtime.elementary import SHORT_CHORD, arc_ratio
from fastkde._runtime.jit import inline
from fastkde._runtime.simd import Vector, bits, minimum, sqrt, where
from fastkde._tree.tree import EUCLIDEAN


class Profile(NamedTuple):
    shape: Shape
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
    if profile.shape.compact:
        return where(squared < profile.edge, offset, -np.inf)
    return log2_value(profile.shape, squared, profile.radius, offset)
