"""The innermost loops of a kernel sum: from a query to a run of leaves."""

import numpy as np

from fastkde._kernels.dispatch import compact_value, log2_value
from fastkde._runtime.elementary import exp2, rough_exp2
from fastkde._runtime.jit import inline
from fastkde._runtime.simd import SPAN, Vector, load, maximum, splat, store, sum_lanes
from fastkde._sums.profile import Profile, squared_distance
from fastkde._tree.tree import LEAF, extend_distance

SHIFT_SLACK = 300.0  # a sum may drift this many powers of two from 1 before it is shifted
SMALLEST_SUM = 2.0**-SHIFT_SLACK


@inline
def leaf_distances(
    metric: int,
    leaves: np.ndarray,
    first: int,
    stop: int,
    block: np.ndarray,
    lanes: tuple[int, int],
    distances: np.ndarray,
) -> None:
    """From two `lanes` of `block`, flattened (d, LEAF), to the leaves from `first` to `stop`.

    Each query fills one half of `distances`. They share each load of a leaf.
    """
    d = len(block) // LEAF
    for i in range(0, (stop - first) * LEAF, SPAN):
        place = (first + i // LEAF) * d * LEAF + i % LEAF
        a = b = splat(0.0, SPAN)
        for axis in range(d):
            x = load(leaves, place + axis * LEAF, SPAN)
            a = extend_distance(metric, a, x - block[np.uint64(axis * LEAF + lanes[0])])
            b = extend_distance(metric, b, x - block[np.uint64(axis * LEAF + lanes[1])])
        store(distances, i, a)
        store(distances, i + len(distances) // 2, b)


@inline
def sum_terms(
    profile: Profile,
    distances: np.ndarray,
    strengths: np.ndarray,
    shift: float,
    received: np.ndarray | None,
) -> tuple[float, Vector]:
    """One query's shifted sum, and the largest unshifted log₂ term in each lane.

    `distances` is a half of what `leaf_distances` filled, and `strengths` is as in `Sources`. Each
    term is also added to its sample's place in `received`, if that is given.
    """
    stride = len(strengths) >= len(distances)
    total, peak = splat(0.0, SPAN), splat(-np.inf, SPAN)
    for i in range(0, len(distances), SPAN):
        squared = squared_distance(profile, load(distances, i, SPAN))
        strength = load(strengths, i * stride, SPAN)
        if profile.shape.compact:
            terms = compact_value(
                profile.shape, squared, profile.radius, profile.edge, strength * shift
            )
        else:
            power = log2_value(profile.shape, squared, profile.radius, strength)
            peak = maximum(peak, power)
            terms = rough_exp2(power + shift) if profile.rough else exp2(power + shift)
        total += terms
        if received is not None:
            store(received, i, load(received, i, SPAN) + terms)
    return sum_lanes(total), peak
