"""Rows that repeat another, exactly or nearly, as a float32 copy or a second reading does."""

import math

import numpy as np

from fastkde._geometry.copies import row_keys
from fastkde._selection.nearest_rows import nearest_rows

_FEWEST_ROWS, _PROBES = 32, 256
_LARGEST_GROUP = 8
_RARITY = 100.0  # chance gives one row in this many so large a jump to its next neighbour
_LEAST_JUMP = 4.0
_LEAST_SHARE = 0.25  # of the rows in tight groups, from which they are taken for copies


def first_copies(points: np.ndarray) -> np.ndarray:
    """(n,): for each of (n, d) points in random order, the number of the first in its group."""
    n = len(points)
    firsts, keys = np.arange(n), row_keys(points)
    if not np.diff(np.sort(keys)).all():
        _, distinct, groups = np.unique(keys, return_index=True, return_inverse=True)
        firsts = np.where(
            (points == points[distinct[groups]]).all(axis=1), distinct[groups], firsts
        )
    distinct = np.flatnonzero(firsts == np.arange(n))
    offsets = points[distinct] - np.median(points[:_PROBES], axis=0)
    scales = np.abs(offsets[:_PROBES]).mean(axis=0)
    with np.errstate(over="ignore", under="ignore"):
        scaled = (offsets / np.where(scales > 0, scales, np.inf)).clip(-1e100, 1e100)
    if not (reach := _reach_of_groups(scaled)):
        return firsts
    distances, rows = nearest_rows(scaled, scaled, _LARGEST_GROUP)
    firsts[distinct] = distinct[np.where(distances <= reach, rows, n).min(axis=1)]
    while ((earlier := firsts[firsts]) != firsts).any():
        firsts = earlier
    return firsts


def _reach_of_groups(points: np.ndarray) -> float:
    """The size of the tight groups among distinct points, or 0 if too few points are in any."""
    n, d = points.shape
    if n < _FEWEST_ROWS:
        return 0.0
    distances = nearest_rows(points, points[:_PROBES], _LARGEST_GROUP + 1)[0][:, 1:]
    # Among independent points, P(rₖ₊₁ > t rₖ) = t^(−d k).
    unusual = np.maximum(_RARITY ** (1 / (d * np.arange(1, _LARGEST_GROUP))), _LEAST_JUMP)
    jumps = distances[:, 1:] > distances[:, :-1] * unusual
    grouped = jumps.any(axis=1)
    if grouped.mean() < _LEAST_SHARE:
        return 0.0
    last = _LARGEST_GROUP - 2 - jumps[grouped, ::-1].argmax(axis=1)
    within, beyond = (float(np.median(distances[grouped, last + k])) for k in (0, 1))
    return within * min(max(math.sqrt(beyond / within), 3.0), 30.0) if within else 0.0
