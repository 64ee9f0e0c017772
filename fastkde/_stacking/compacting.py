"""Rows arranged so that EM's passes over them are quick."""

import math

import numpy as np

from fastkde._tree.build import kd_order

DEPTH = 9.0  # nats below a row's best component, at which another may ignore it

_FEWEST_TO_ORDER = 256
_GROUPS_PER_ROOT = 4.0  # in one column, times the root of the number of rows


def compacted(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, d) points and their (n,) weights, with neighbours together, or merged in one column."""
    order, (n, d) = nearby_order(points), points.shape
    points, weights = points[order], weights[order]
    if d > 1 or n < _FEWEST_TO_ORDER:
        return points, weights
    # Runs are cut evenly by rank and at the widest gaps, so that none spans a sparse stretch.
    count = int(_GROUPS_PER_ROOT * math.sqrt(n))
    widest = 1 + np.argpartition(-np.diff(points[:, 0]), count // 2)[: count // 2]
    starts = np.union1d(np.arange(count) * n // count, widest)
    totals = np.add.reduceat(weights, starts)
    shares = weights / totals.repeat(np.diff(starts, append=n))
    return np.add.reduceat(points * shares[:, None], starts), totals


def nearby_order(points: np.ndarray) -> np.ndarray:
    """An order of (n, d) points in which each run of a few is mostly close together."""
    n, d = points.shape
    if n < _FEWEST_TO_ORDER:
        return np.arange(n)
    if d == 1:
        return np.argsort(points[:, 0])
    sample = np.sort(points[:: 1 + n // 1024], axis=0)
    low, high = sample[[len(sample) // 20, -1 - len(sample) // 20]]
    scaled = (points - low) / np.where(high > low, high - low, np.inf)
    return kd_order(scaled.clip(-1e100, 1e100))
