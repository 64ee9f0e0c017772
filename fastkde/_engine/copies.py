"""Repeated rows, so that work on each distinct point is done once."""

from collections.abc import Callable

import numpy as np

from fastkde._engine.groups import RowIndex, distinct_rows

_SAMPLE = 2048


def has_many_copies(points: np.ndarray) -> bool:
    """Whether there are many rows, and a sample suggests that a typical one has a few copies."""
    stride = len(points) // _SAMPLE
    if stride < 2:
        return False
    # A row with c copies meets c / stride of them in the sample.
    repeats = _SAMPLE - len(RowIndex(points[::stride][:_SAMPLE].copy()).keys)
    return repeats > 2 + 2 * _SAMPLE / (stride + 3)


def once_each(function: Callable[[np.ndarray], np.ndarray], points: np.ndarray) -> np.ndarray:
    """`function(points)`, which treats rows alike, without repeating it for many copies."""
    if not has_many_copies(points):
        return function(points)
    distinct, groups = distinct_rows(points)
    return function(distinct).take(groups, axis=0)
