"""Repeated rows, so that work on each distinct point is done once."""

from collections.abc import Callable

import numpy as np

from fastkde._core.copies import group_copies

_SAMPLE = 2048


def distinct_rows(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct points in order of appearance, and which of them each row is."""
    n = len(points)
    groups, first_rows = np.empty(n, np.int64), np.empty(n, np.int64)
    table = np.zeros(1 << (n + n // 2).bit_length(), np.int64)
    count = group_copies(points, table, groups, first_rows)
    return points if count == n else points.take(first_rows[:count], axis=0), groups


def has_many_copies(points: np.ndarray) -> bool:
    """Whether there are many rows, and a sample suggests that a typical one has a few copies."""
    stride = len(points) // _SAMPLE
    if stride < 2:
        return False
    # A row with c copies meets c / stride of them in the sample.
    repeats = _SAMPLE - len(distinct_rows(points[::stride][:_SAMPLE].copy())[0])
    return repeats > 2 + _SAMPLE / stride / 2


def once_each(function: Callable[[np.ndarray], np.ndarray], points: np.ndarray) -> np.ndarray:
    """`function(points)`, which treats rows alike, without repeating it for many copies."""
    if not has_many_copies(points):
        return function(points)
    distinct, groups = distinct_rows(points)
    return function(distinct).take(groups, axis=0)
