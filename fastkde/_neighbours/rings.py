"""Selecting the k-th distance from a ring, which is what lies between two radii around a query.

Whole leaves of measures are kept, with no sorting or packing: a pass over them counts what is
within two trial radii, and a few passes leave so few points that they can be ranked in one vector.
Without weights, each point weighs 1.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._runtime.bins import at
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.simd import (
    Vector,
    bit_count,
    bits,
    load,
    lowest_bit,
    min_lanes,
    minimum,
    splat,
    store,
    sum_lanes,
    where,
)
from fastkde._tree.tree import LEAF

_MOST_PASSES = 64


class Edge(NamedTuple):
    """A measure, and what lies within it or on it."""

    measure: float
    weight: float
    points: int  # how many, of those in the ring's leaves


class Ring(NamedTuple):
    """Room for the leaves that have a point in one query's ring."""

    measures: np.ndarray  # (room · LEAF,)
    leaves: np.ndarray  # (room,): their numbers
    hits: np.ndarray  # (room + 2 · LEAF,), scratch
    few: np.ndarray  # (2 · LEAF,), scratch


@inline
def weight_of(mask: Vector, weights: np.ndarray | None, leaf: int) -> float:
    """Of the points of a leaf where a mask holds."""
    if weights is None:
        return float(bit_count(bits(mask)))
    return sum_lanes(where(mask, load(weights, leaf * LEAF, LEAF), 0.0))


@inline
def _edges_at(
    ring: Ring, size: int, weights: np.ndarray | None, first: float, second: float, inner: float
) -> tuple[Edge, Edge]:
    """At two measures in the ring. The leaves that are not kept add the weight `inner`."""
    count = other_count = 0
    totals = other_totals = splat(0.0, LEAF)
    for i in range(size):
        measures = load(ring.measures, i * LEAF, LEAF)
        count += bit_count(bits(measures <= first))
        other_count += bit_count(bits(measures <= second))
        if weights is not None:
            own = load(weights, ring.leaves[i] * LEAF, LEAF)
            totals = where(measures <= first, totals + own, totals)
            other_totals = where(measures <= second, other_totals + own, other_totals)
    weight, other_weight = float(count), float(other_count)
    if weights is not None:
        weight, other_weight = sum_lanes(totals), sum_lanes(other_totals)
    return Edge(first, inner + weight, count), Edge(second, inner + other_weight, other_count)


@inline
def _least_beyond(ring: Ring, size: int, limit: float) -> float:
    least = splat(np.inf, LEAF)
    for i in range(size):
        measures = load(ring.measures, i * LEAF, LEAF)
        least = minimum(where(measures > limit, measures, np.inf), least)
    return min_lanes(least)


@inline
def _rank_few(
    ring: Ring, size: int, weights: np.ndarray | None, low: Edge, high: Edge, goal: float
) -> float:
    """The answer, from edges that have at most `LEAF` points between them."""
    n_hit = 0
    for i in range(size):
        measures = load(ring.measures, i * LEAF, LEAF)
        hits = bits(measures <= high.measure) & bits(measures > low.measure)
        ring.hits[at(n_hit)] = i << LEAF | hits
        n_hit += hits != 0
    store(ring.few, 0, splat(np.inf, LEAF))
    # Leaves take turns to give up a point, so that there is no inner loop whose end is a surprise.
    head = count = 0
    while head < n_hit:
        entry = ring.hits[at(head)]
        i, point = entry >> LEAF, lowest_bit(entry)
        ring.few[at(count)] = ring.measures[at(i * LEAF + point)]
        if weights is not None:
            ring.few[at(LEAF + count)] = weights[at(ring.leaves[at(i)] * LEAF + point)]
        ring.hits[at(n_hit)] = entry = entry & (entry - 1)
        head, count, n_hit = head + 1, count + 1, n_hit + (entry & (1 << LEAF) - 1 != 0)
    trials, totals = load(ring.few, 0, LEAF), splat(low.weight, LEAF)
    for j in range(count):
        own = 1.0 if weights is None else ring.few[at(LEAF + j)]
        totals = where(trials >= ring.few[j], totals + own, totals)
    return min_lanes(where(totals >= goal, trials, np.inf))


@helper
def select_in_ring(
    ring: Ring,
    size: int,
    weights: np.ndarray | None,
    inner: float,
    low: Edge,
    high: Edge,
    goal: float,
) -> float:
    """The least measure within which the weight reaches `goal`, or infinity if it is not found.

    It is above `low` and at most `high`. The ring holds `size` leaves, and the others have the
    weight `inner` within both edges.
    """
    stuck = False
    for _ in range(_MOST_PASSES):
        count, width = high.points - low.points, high.measure - low.measure
        if count <= LEAF:
            return _rank_few(ring, size, weights, low, high, goal)
        share = (goal - low.weight) / (high.weight - low.weight)
        margin = 0.7 / math.sqrt(count) + 0.02
        first = low.measure + width * max(share - margin, share / 4)
        second = min(low.measure + width * min(share + margin, (3 + share) / 4), high.measure)
        if stuck:  # on tied distances, perhaps
            first = _least_beyond(ring, size, low.measure)
            second = max(first, low.measure + width / 2)
        near, far = _edges_at(ring, size, weights, first, second, inner)
        if near.weight >= goal:
            if stuck:
                return first
            high = near
        elif far.weight >= goal:
            low, high = near, far
        else:
            low = far
        stuck = high.points - low.points == count
    return np.inf
