"""Where EM starts: a small sample of the rows, the scales of its columns, and first components."""

import math
from typing import NamedTuple

import numpy as np

from fastkde._geometry.ranges import column_ranges
from fastkde._inputs.weights import Weights
from fastkde._mixtures.components import Components, joined
from fastkde._mixtures.em import Gather, Restraint, update
from fastkde._moments.algebra import unit_for

_LEAST_VARIANCE = 1e-280  # of x·unit, so that no squared distance overflows
_ROUNDING = 2.0**-50
_TRIMMED = 0.02  # of the rows at each end, so that outliers do not set a column's spread
_SPLIT = 0.75  # standard deviations, from a component to each of its halves
_POINT_SIZE = 1e-3  # spreads: components so small take the rows that are nearest to them


class Scales(NamedTuple):
    """(d,) arrays that make a fit free of units. All but the first describe x·unit."""

    unit: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray
    floors: np.ndarray  # the variance of rounding to the usual gap between a column's values


def scales_of(points: np.ndarray) -> Scales:
    """From (m, d) rows in which no column is constant."""
    unit = np.array([unit_for(size) for size in np.abs(column_ranges(points)).max(axis=0)])
    centres, spreads, floors = np.empty((3, len(unit)))
    cut = int(_TRIMMED * len(points))
    for axis, values in enumerate(np.sort(points.T * unit[:, None], axis=1)):
        centres[axis] = centre = values[len(values) // 2]
        spreads[axis] = values.clip(values[cut], values[-1 - cut]).std()
        gaps = np.diff(values)
        gaps = gaps[gaps > _ROUNDING * np.abs(values[1:])]
        if not spreads[axis] > _ROUNDING * abs(centre):
            spreads[axis] = values.std()
        step = np.sort(gaps)[len(gaps) // 4] if len(gaps) else spreads[axis]
        floors[axis] = min(step, 2 * spreads[axis]) ** 2 / 12
    floors = np.maximum(floors, _LEAST_VARIANCE)
    return Scales(unit, centres, np.maximum(spreads, np.sqrt(floors)), floors)


def summary_of(
    points: np.ndarray, weights: np.ndarray | None, size: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `size` rows that stand for all, in sorted order and distinct, with their shares.

    They include each column's extremes, so that a far outlier can get a component of its own.
    """
    scaled = Weights(weights, len(points))
    if len(points) <= size:
        rows, shares = np.arange(len(points)), scaled.shares()
    else:
        # Comparing with the known ends is several times faster than `argmax` down the columns.
        ends = [(points == end).argmax(axis=0) for end in column_ranges(points)]
        extremes = np.unique(ends)
        rows = np.append(scaled.draw_rows(size, generator), extremes)
        own = np.ones(len(extremes)) if scaled.relative is None else scaled.relative[extremes]
        shares = np.append(np.full(size, 1 / size), own / scaled.total)
    order = np.lexsort(points[rows].T[::-1])
    chosen = points[rows[order]]
    firsts = np.flatnonzero(np.append(True, (chosen[1:] != chosen[:-1]).any(axis=1)))
    return chosen[firsts], np.add.reduceat(shares[order], firsts) / shares.sum()


def spread_centres(
    points: np.ndarray, shares: np.ndarray, K: int, scales: Scales, generator: np.random.Generator
) -> np.ndarray:
    """K row numbers by greedy k-means++: each is the best of a few rows far from those before."""
    standard = (points * scales.unit - scales.centres) / scales.spreads
    standard = np.ascontiguousarray(standard.clip(-1e6, 1e6).T)
    norms, trials = np.square(standard).sum(axis=0), 2 + int(math.log(K))
    nearest, chosen = np.full(len(points), 1e30), np.empty(K, np.int64)
    for k in range(K):
        running = np.cumsum(shares * nearest)
        rows = running[:-1].searchsorted(generator.random(trials if k else 1) * running[-1])
        squares = np.einsum("jt,ji->ti", -2 * standard[:, rows], standard)
        squares += norms + norms[rows, None]
        squares.clip(0, nearest, out=squares)
        best = np.einsum("ti,i->t", squares, shares).argmin()
        chosen[k], nearest = rows[best], squares[best]
    return chosen


def around_centres(
    centres: list[np.ndarray],
    gather: Gather,
    scales: Scales,
    restraint: Restraint,
    *,
    diagonal: bool,
    steps: int = 1,
) -> Components:
    """For each mixture, the Gaussians of the rows nearest to its (K, d) centres.

    All `steps` but the last only move the centres, as in k-means.
    """
    K, unit = len(centres[0]), scales.unit
    root = scales.spreads[None] if diagonal else np.diag(scales.spreads)
    wide = np.repeat(root[None], K, axis=0)
    start = joined([Components(np.zeros(K), own * unit, wide, unit) for own in centres])
    small, fitted = start._replace(roots=start.roots * _POINT_SIZE), start
    for _ in range(steps):
        statistics = gather(small._replace(means=fitted.means))
        fitted = update(start._replace(means=fitted.means), statistics, restraint)
    return fitted


def split(components: Components, which: np.ndarray, directions: np.ndarray) -> Components:
    """Halve these components. The halves part along root·u, for the (k, d) `directions` u."""
    log_shares, means, roots, unit = components
    u = _SPLIT * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    # The pair keeps the covariance, L (I − u uᵀ) Lᵀ + L u uᵀ Lᵀ.
    if components.diagonal:
        shifts, narrower = roots[which, 0] * u, roots[which] * np.sqrt(1 - u * u)[:, None]
    else:
        shifts = np.einsum("kij,kj->ki", roots[which], u)
        narrower = roots[which] @ np.linalg.cholesky(np.eye(len(unit)) - u[:, :, None] * u[:, None])
    halves = Components(log_shares[which] - math.log(2), means[which] + shifts, narrower, unit)
    others = components.take(np.delete(np.arange(len(means)), which))
    return joined([others, halves, halves._replace(means=means[which] - shifts)])


def longest_directions(components: Components, scales: Scales) -> np.ndarray:
    """(K, d): for `split`, the u along which each component is longest beside the spreads."""
    if components.diagonal:
        lengths = components.roots[:, 0] / scales.spreads
        return 1.0 * (lengths == lengths.max(axis=1, keepdims=True))
    return np.linalg.svd(components.roots / scales.spreads[:, None])[2][:, 0]
