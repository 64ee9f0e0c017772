"""Repeated rows, so that work on each distinct point is done once."""

from collections.abc import Callable

import numpy as np

from fastkde._geometry.groups import distinct_rows
from fastkde._runtime.arrays import scattered

_SAMPLE = 2048


def has_many_copies(points: np.ndarray, copies: int = 5, fewest_rows: int = 2 * _SAMPLE) -> bool:
    """Whether there are many rows, and a sample suggests that a typical one has so many copies."""
    n = len(points)
    if n < fewest_rows:
        return False
    hashes = np.sort(row_keys(scattered(points, min(_SAMPLE, n // 2))))
    repeats = int(np.count_nonzero(hashes[1:] == hashes[:-1]))
    # A row with c copies meets about (c − 1) s / n of them in a sample of s rows.
    return repeats > 2 + (copies - 1) / 2 * len(hashes) / (n / len(hashes) + copies - 2)


def row_keys(points: np.ndarray) -> np.ndarray:
    """(n,) hashes of (n, d) float64 rows. Rows with the same bits have the same hash."""
    words = points.view(np.uint64)
    mixers = np.arange(1, 2 * points.shape[1], 2, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (words ^ words >> np.uint64(32)) @ mixers


def once_each(function: Callable[[np.ndarray], np.ndarray], points: np.ndarray) -> np.ndarray:
    """`function(points)` for (n, d) points, on the distinct rows only if there are many copies.

    The function must give each row a result that does not depend on the other rows.
    """
    return on_distinct_rows(function, points) if has_many_copies(points) else function(points)


def on_distinct_rows(
    function: Callable[[np.ndarray], np.ndarray], points: np.ndarray
) -> np.ndarray:
    distinct, groups = distinct_rows(points)
    return function(distinct).take(groups, axis=0)
