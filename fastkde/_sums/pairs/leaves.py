"""What the pair-by-pair loops share: their arguments, and the step that adds a run of leaves.

Queries are taken in blocks of `LEAF`. A set of a block's queries is held as the bits of an integer,
`lanes`. Each of them meets the samples of a leaf as one vector.

A query's sum is kept as `sums · 2^-shifts`, and its shift follows the largest term, so the sum
neither underflows nor overflows however far out the query is. Compact kernels need no shift.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastkde._runtime.jit import compiled, helper, inline
from fastkde._runtime.simd import bits, lowest_bit, max_lanes, to_cache_line
from fastkde._sums.pairs.terms import SHIFT_SLACK, SMALLEST_SUM, leaf_distances, sum_terms
from fastkde._sums.profile import Profile
from fastkde._tree.tree import EUCLIDEAN, LEAF, Tree


class Sources(NamedTuple):
    """The samples of a sum."""

    tree: Tree
    # (n_leaves · LEAF,) weights in the tree's order, as log₂ for an unbounded kernel; or (LEAF,)
    # if all are equal.
    strengths: np.ndarray
    most_leaves: int  # that a query meets in one go, which then stay in cache; a power of two


class Targets(NamedTuple):
    """The queries of a sum, and their running sums. M is m padded to whole blocks."""

    points: np.ndarray  # (any, d)
    order: np.ndarray  # (m,): the rows of `points` to sum at, neighbours together
    own: np.ndarray  # (M,): the position in the tree of a sample to skip, or -1; or empty
    sums: np.ndarray  # (parts, M): a row for each part of the samples that is summed apart
    shifts: np.ndarray  # (parts, M). For a compact kernel, a plain factor on every term


@partial(compiled, no_cpython_wrapper=True)
def aligned_scratch(size: int) -> np.ndarray:
    """(size,) uninitialised values that start on a cache line."""
    memory = np.empty(size + 8)
    return memory[to_cache_line(memory) :][:size]


@inline
def load_block(targets: Targets, start: int, block: np.ndarray) -> int:
    """Copy the queries from position `start` on into `block`. Return the lanes that hold one."""
    filled = min(LEAF, len(targets.order) - start)
    for lane in range(LEAF):
        row = targets.order[start + min(lane, filled - 1)]
        for axis in range(len(block) // LEAF):
            block[axis * LEAF + lane] = targets.points[row, axis]
    return (1 << filled) - 1


@inline
def _fill_distances(
    profile: Profile,
    tree: Tree,
    first: int,
    stop: int,
    block: np.ndarray,
    lanes: int,
    distances: np.ndarray,
) -> None:
    """From the lowest two of `lanes` to the leaves from `first` to `stop`."""
    two = (lowest_bit(lanes), lowest_bit(lanes & (lanes - 1) or lanes))
    if profile.metric == EUCLIDEAN:  # as a constant, it takes the branch out of the loop
        leaf_distances(EUCLIDEAN, tree.leaves, first, stop, block, two, distances)
    else:
        leaf_distances(profile.metric, tree.leaves, first, stop, block, two, distances)


@helper
def add_leaves(
    profile: Profile,
    sources: Sources,
    targets: Targets,
    first: int,
    stop: int,
    start: int,
    lanes: int,
    part: int,
    block: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add the leaves from `first` to `stop` to `sums[part, start + lane]`, for each of `lanes`.

    `block` is as `load_block` left it, and `scratch` has room for two queries' distances.
    """
    strengths, size = sources.strengths, (stop - first) * LEAF
    strengths = strengths[first * LEAF :] if len(strengths) > LEAF else strengths
    sums, shifts, scratch = targets.sums[part], targets.shifts[part], scratch[: 2 * size]
    half, fresh = 0, False
    while lanes:
        if not fresh:
            _fill_distances(profile, sources.tree, first, stop, block, lanes, scratch)
        distances, fresh = scratch[half * size : (half + 1) * size], True
        query = np.uint64(start + lowest_bit(lanes))
        own = targets.own[query] - first * LEAF if len(targets.own) else -1
        if 0 <= own < size:
            distances[own] = np.inf

        shift = shifts[query]
        total, peak = sum_terms(profile, distances, strengths, shift, None)
        if not profile.shape.compact and (
            bits(peak > SHIFT_SLACK - shift) or sums[query] + total < SMALLEST_SUM
        ):
            top = max_lanes(peak)
            if top > -np.inf:
                if sums[query] > 0:
                    sums[query] *= 2.0 ** (-top - shift)
                shifts[query] = -top
                continue  # the same query again
            total = 0.0
        sums[query] += total
        lanes, half, fresh = lanes & (lanes - 1), 1 - half, half == 0


@helper
def add_leaves_both_ways(
    profile: Profile,
    sources: Sources,
    targets: Targets,
    first: int,
    stop: int,
    start: int,
    lanes: int,
    received: np.ndarray,
    block: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Like `add_leaves` where the queries are the samples, and each meets only those after it.

    A term is added to the query's sum, and to `received`, which starts at the leaf `first`.
    """
    strengths, size = sources.strengths, (stop - first) * LEAF
    strengths = strengths[first * LEAF :] if len(strengths) > LEAF else strengths
    sums, shifts, scratch = targets.sums[0], targets.shifts[0], scratch[: 2 * size]
    half = 0
    while lanes:
        if half == 0:
            _fill_distances(profile, sources.tree, first, stop, block, lanes, scratch)
        distances, query = scratch[half * size : (half + 1) * size], start + lowest_bit(lanes)
        for i in range(query - first * LEAF + 1):
            distances[i] = np.inf
        total, _ = sum_terms(profile, distances, strengths, shifts[np.uint64(query)], received)
        sums[np.uint64(query)] += total
        lanes, half = lanes & (lanes - 1), 1 - half
