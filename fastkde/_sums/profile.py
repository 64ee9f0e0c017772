"""A radial kernel with its bandwidth, metric and tolerance, as the sums' loops take it."""

import math
from typing import NamedTuple

import numpy as np

from fastkde._kernels.base import Shape
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._kernels.dispatch import log2_value
from fastkde._runtime.elementary import ROUGH_EXP2_ERROR, SHORT_CHORD, arc_ratio
from fastkde._runtime.jit import inline
from fastkde._runtime.simd import Vector, bits, minimum, sqrt, where
from fastkde._tree.tree import EUCLIDEAN

ROUNDING_ALLOWANCE = 4e-13  # the part of the contract's 1e-12 that approximations may use


class Profile(NamedTuple):
    shape: Shape
    metric: int
    on_sphere: bool  # points are unit vectors, and distance is the angle between them
    radius: float  # the bandwidth
    edge: float  # the least squared distance whose root reaches `radius`
    rough: bool  # whether the tolerance allows `rough_exp2`
    log2_tolerance: float  # of the share of a sum that pruning may drop


def tolerance_for(rtol: float) -> float:
    """The relative error that keeps a logarithm within `rtol`."""
    return 0.99 * min(rtol, 0.1) / (1 + rtol) + ROUNDING_ALLOWANCE


def make_profile(shape: Shape, metric: int, on_sphere: bool, radius: float, rtol: float) -> Profile:
    tolerance = tolerance_for(rtol)
    rough = tolerance > 2 * ROUGH_EXP2_ERROR
    # The support is `distance < radius`, whichever way the square of the radius rounds.
    edge = radius * radius
    while math.sqrt(math.nextafter(edge, 0)) >= radius:
        edge = math.nextafter(edge, 0)
    droppable = math.log2(tolerance - rough * ROUGH_EXP2_ERROR)
    return Profile(shape, metric, on_sphere, radius, edge, rough, droppable)


def is_plain_gaussian(profile: Profile | None, d: int) -> bool:
    """Whether the kernel is the Gaussian of the Euclidean distance in flat space."""
    if profile is None or profile.shape is not GAUSSIAN.shape:
        return False
    return (profile.metric == EUCLIDEAN or d == 1) and not profile.on_sphere


@inline
def squared_distance(profile: Profile, distance: Vector) -> Vector:
    """The squared distances, from what `extend_distance` gave after the last axis."""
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
