"""A whole small sum in one call: each return to Python would cost more than the sum itself."""

import numpy as np

from fastkde._geometry.whitening_loops import whiten_rows
from fastkde._runtime.elementary import LOG2_E
from fastkde._runtime.jit import compiled, inline
from fastkde._runtime.simd import max_lanes
from fastkde._sums.pairs.terms import SHIFT_SLACK, SMALLEST_SUM, leaf_distances, sum_terms
from fastkde._sums.profile import Profile
from fastkde._tree.tree import LEAF


@inline
def _strength(weight: float, compact: bool) -> float:
    """A weight as `sum_terms` takes it."""
    return weight if compact else np.log(weight) * LOG2_E


@compiled
def sum_small(
    profile: Profile,
    points: np.ndarray,
    weights: np.ndarray,
    queries: np.ndarray,
    kept: np.ndarray,
    origin: np.ndarray,
    scales: np.ndarray,
    mixing: np.ndarray,
    log_divisor: float,
    logs: np.ndarray,
) -> bool:
    """Set `logs` to the log sums less `log_divisor`. Give False if all of one's distances overflow.

    Empty `weights` are all 1, and an empty `origin` stands for no whitening. Unless `kept` is
    empty the queries are the points, and it replaces each one's weight in its own sum.
    """
    n, d = points.shape
    size, compact = -(-n // LEAF) * LEAF, profile.shape.compact
    leaves, strengths, distances = np.empty(size * d), np.empty(size), np.empty(2 * size)
    block, spare = np.empty(d * LEAF), np.empty(max(points.size, queries.size))
    samples, targets = points.ravel(), queries.ravel()
    if len(origin):
        samples, targets = np.empty(points.size), np.empty(queries.size)
        whiten_rows(points.ravel(), origin, scales, mixing, (), spare, samples)
        whiten_rows(queries.ravel(), origin, scales, mixing, (), spare, targets)
    for i in range(size):
        strengths[i] = _strength(weights[i], compact) if i < len(weights) else 1.0 * compact
        for axis in range(d):
            leaves[(i // LEAF * d + axis) * LEAF + i % LEAF] = (
                samples[i * d + axis] if i < n else np.inf
            )

    for query in range(len(logs)):
        turn = query & 1
        if turn == 0:
            for axis in range(d):
                block[axis * LEAF] = targets[query * d + axis]
                block[axis * LEAF + 1] = targets[min(query + 1, len(logs) - 1) * d + axis]
            leaf_distances(
                profile.metric, leaves, turn, size // LEAF, block, (turn, turn + 1), distances
            )
        shift, total, own = 1.0 if compact else 0.0, 0.0, min(query, n - 1)
        whole = strengths[own]
        strengths[own] = _strength(kept[own], compact) if len(kept) else whole
        for _ in range(2):
            row = distances[turn * size : (turn + 1) * size]
            total, peak = sum_terms(profile, row, strengths, shift, None)
            if compact or (total > SMALLEST_SUM and max_lanes(peak) + shift < SHIFT_SLACK):
                break
            shift = -max_lanes(peak)
        strengths[own] = whole
        if shift == np.inf:
            return False
        logs[query] = np.log(total) - (0.0 if compact else shift / LOG2_E) - log_divisor
    return True
