"""A float32 copy of the leaves, which rules out most of them at a fraction of the exact cost.

Points are centred and scaled before rounding. With u = 2^-24, a point x within r of the query q has
|x| ≤ |q| + r, so after rounding it is within r + u (2 |q| + r), and float32 arithmetic adds a
relative (d + 2) u. Thresholds allow twice that. A leaf that passes is then measured exactly.
"""

from typing import NamedTuple

import numpy as np

from fastkde._neighbours.packets import PACKET, Metric, is_squared
from fastkde._runtime.bins import at
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import SPAN, bits, load, lowest_bit, prefetch, splat
from fastkde._tree.tree import LEAF, LEAVES_PER_TASK, extend_distance

_ROUNDING = 2.0**-23
_UNDERFLOW, _OVERFLOW = 1e-15, 1e18  # distances whose squares are near the ends of float32
_CACHE_LINE = 64
_ALL_LANES = (1 << SPAN) - 1


class Sketch(NamedTuple):
    """The leaves in float32, with the centre and scale that were applied before rounding."""

    leaves: np.ndarray  # float32 (x − centre) · scale, in the shape of `Tree.leaves`
    centre: np.ndarray
    scale: float


@parallel
def sketch_leaves(task: int, leaves: np.ndarray, sketch: Sketch) -> None:
    for leaf in range(task * LEAVES_PER_TASK, min((task + 1) * LEAVES_PER_TASK, len(leaves))):
        for axis in range(leaves.shape[1]):
            centre = sketch.centre[axis]
            for lane in range(LEAF):
                sketch.leaves[leaf, axis, lane] = (leaves[leaf, axis, lane] - centre) * sketch.scale


@helper
def sketch_packet(sketch: Sketch, packet: np.ndarray, rough: np.ndarray) -> None:
    """Fill `rough`, of shape (d + 2, PACKET): the queries, their margins, their thresholds."""
    d = len(packet)
    for lane in range(PACKET):
        rough[d, lane], rough[d + 1, lane] = _UNDERFLOW, np.inf
    for axis in range(d):
        for lane in range(PACKET):
            rough[axis, lane] = value = (packet[axis, lane] - sketch.centre[axis]) * sketch.scale
            rough[d, lane] += 2 * _ROUNDING * abs(value)  # the 1-norm bounds every norm in use


@inline
def set_thresholds(metric: Metric, sketch: Sketch, radii: np.ndarray, rough: np.ndarray) -> None:
    d = len(rough) - 2
    for lane in range(PACKET):
        reach = (radii[lane] * sketch.scale + rough[d, lane]) * (1 + (d + 8) * _ROUNDING)
        reach = reach if reach < _OVERFLOW else np.inf
        rough[d + 1, lane] = reach * reach if is_squared(metric) else reach


@inline
def _prefetch_some(leaves: np.ndarray, leaf: int, done: int) -> int:
    """Ask for an eighth of a leaf, of which so many bytes were asked for before."""
    size = leaves.strides[0]
    stop = min(done + (size >> 3), size)
    while done < stop:
        prefetch(leaves, leaf * size + done)
        done += _CACHE_LINE
    return done


@inline
def prefetch_rows(array: np.ndarray, first: int, count: int) -> None:
    size = array.strides[0]
    for byte in range(first * size, (first + count) * size, _CACHE_LINE):
        prefetch(array, byte)


@inline
def may_reach(
    metric: Metric,
    sketch: Sketch,
    exact: np.ndarray | None,
    leaf: int,
    rough: np.ndarray,
    active: int,
) -> int:
    """Those of the `active` queries that may have a point of this leaf within their radius.

    With the `exact` leaves, it prefetches for a search that goes on to them and to the next leaf.
    """
    code, d = len(metric) - 1, len(rough) - 2
    passed = next_fetched = exact_fetched = 0
    while active:
        # Memory is idle during the arithmetic, unless it is told what will be read afterwards.
        if exact is not None:
            next_fetched = _prefetch_some(sketch.leaves, leaf + 1, next_fetched)
            if passed:
                exact_fetched = _prefetch_some(exact, leaf, exact_fetched)
        # Four queries share each load. If fewer are left, the first stands in for the others.
        first = lowest_bit(active)
        second, active = _next_lane(active & (active - 1), first)
        third, active = _next_lane(active, first)
        fourth, active = _next_lane(active, first)
        for lane in range(0, LEAF, SPAN):
            a = b = c = e = splat(np.float32(0), SPAN)
            for axis in range(d):
                points = load(sketch.leaves, (leaf * d + axis) * LEAF + lane, SPAN)
                a = extend_distance(code, a, points - rough[axis, at(first)])
                b = extend_distance(code, b, points - rough[axis, at(second)])
                c = extend_distance(code, c, points - rough[axis, at(third)])
                e = extend_distance(code, e, points - rough[axis, at(fourth)])
            passed |= (bits(a > rough[at(d + 1), at(first)]) != _ALL_LANES) << first
            passed |= (bits(b > rough[at(d + 1), at(second)]) != _ALL_LANES) << second
            passed |= (bits(c > rough[at(d + 1), at(third)]) != _ALL_LANES) << third
            passed |= (bits(e > rough[at(d + 1), at(fourth)]) != _ALL_LANES) << fourth
    return passed


@inline
def _next_lane(lanes: int, default: int) -> tuple[int, int]:
    return lowest_bit(lanes) if lanes else default, lanes & (lanes - 1)
