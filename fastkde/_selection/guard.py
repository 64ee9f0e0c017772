"""One row with a very wide kernel, so that a gross outlier costs tens of nats and not millions."""

import math
from typing import NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.copies import row_keys
from fastkde._geometry.warp import Logit
from fastkde._runtime.arrays import rough_median
from fastkde._selection.floors import is_rounded
from fastkde._selection.warped_rows import WarpedRows, in_bandwidths

_SPREAD = 2.0  # times the rows' greatest deviation
_HIGHEST = 100
_MOST_EDGES = 2  # bounded or periodic axes; with more, so wide a kernel has too many images
_CANDIDATES = 2048
_HEAVIEST = 2.5  # observations at the guard's point


class Guard(NamedTuple):
    point: np.ndarray  # (d,), before any warp
    rung: int

    def rows(self, points: np.ndarray) -> np.ndarray:
        """The numbers of those of (n, d) samples that are at the guard's point."""
        rows = np.flatnonzero(points[:, 0] == self.point[0])
        return rows[(points[rows] == self.point).all(axis=1)]


def find_guard(rows: WarpedRows, bandwidth: Bandwidth, *, needed: bool) -> Guard | None:
    """A light and central row. Unless `needed`, only for a kernel under half of Scott's width."""
    if rows.domain is not None and rows.domain.confined.sum() > _MOST_EDGES:
        return None
    if rows.warp is not None and any(isinstance(own, Logit) for own in rows.warp.columns):
        return None  # beside a bound, the warp's slope would make a spike of the wide kernel
    (points,), shares = in_bandwidths(bandwidth, rows.points), rows.shares
    points -= np.einsum("i,ij->j", shares, points)
    variance = np.linalg.eigvalsh(np.einsum("ij,ik", points * shares[:, None], points))[-1]
    if not (needed or variance > 4 * rows.cleaned.size ** (2 / (points.shape[1] + 4))):
        return None
    if (point := _light_and_central(rows, points)) is None:
        return None
    return Guard(point, min(math.ceil(math.log2(_SPREAD**2 * max(variance, 1.0))), _HIGHEST))


def _light_and_central(rows: WarpedRows, points: np.ndarray) -> np.ndarray | None:
    """A recorded row that is about one observation, since widening more would leave a hole."""
    recorded, observations = rows.recorded, rows.shares * rows.cleaned.own_size
    if is_rounded(rows.cleaned.rounding):
        _, groups, copies = np.unique(row_keys(recorded), return_inverse=True, return_counts=True)
        observations = observations * copies[groups]
    offsets = points[:_CANDIDATES] - rough_median(points, _CANDIDATES)
    ranks = np.einsum("ij,ij->i", offsets, offsets).argsort().argsort()
    oddness = np.rint(np.abs(np.log2(observations[:_CANDIDATES])))
    row = int((oddness * _CANDIDATES + ranks).argmin())
    return recorded[row] if observations[row] < _HEAVIEST else None
