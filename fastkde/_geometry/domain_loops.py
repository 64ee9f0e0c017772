"""Passes over points on a domain: which lie inside, wrapping round cycles, and copies past edges.

A domain comes as the three arrays of `Domain`.
"""

import math

import numpy as np

from fastkde._geometry.image_loops import Edges, cells_meeting, image_in
from fastkde._runtime.bins import at
from fastkde._runtime.jit import compiled

_MOST_CELLS = 64  # on an axis, which also stops a count that has overflowed


@compiled
def mark_inside(
    points: np.ndarray, low: np.ndarray, high: np.ndarray, period: np.ndarray, inside: np.ndarray
) -> int:
    """Say for each row whether it is within the bounds or on them. Give how many are not."""
    count = len(points)
    for row in range(len(points)):
        inside[row] = True
    for axis in range(len(low)):
        least, most = low[axis], high[axis]
        if period[axis] == np.inf and (least > -np.inf or most < np.inf):
            for row in range(len(points)):
                inside[row] &= (points[row, axis] >= least) & (points[row, axis] <= most)
    for row in range(len(points)):
        count -= inside[row]
    return count


@compiled
def within_cycles(points: np.ndarray, low: np.ndarray, period: np.ndarray) -> bool:
    """Whether (n, d) points need no wrapping on any periodic axis."""
    for axis in range(len(low)):
        for row in range(len(points) if period[axis] < np.inf else 0):
            if not low[axis] <= points[row, axis] < low[axis] + period[axis]:
                return False
    return True


@compiled
def wrap_rows(points: np.ndarray, low: np.ndarray, period: np.ndarray) -> None:
    """Move points by whole periods into the cycles that begin at `low`."""
    for axis in range(len(low)):
        start, length = low[axis], period[axis]
        stop = start + length
        last = np.nextafter(stop, start)
        for row in range(len(points) if length < np.inf else 0):
            value = points[row, axis]
            moved = value + length * (np.int64(value < start) - np.int64(value >= stop))
            if not ((moved >= start) & (moved < stop)):
                moved = np.fmod(value, length)  # exact, however many turns away
                moved = min(max(moved - np.floor((moved - start) / length) * length, start), last)
            points[row, axis] = moved


@compiled
def centre_cycles(
    points: np.ndarray,
    weights: np.ndarray,
    step: int,
    low: np.ndarray,
    high: np.ndarray,
    period: np.ndarray,
) -> None:
    """Move each cycle's middle to the circular mean of every `step`-th point."""
    heaviest = 0.0
    for row in range(0, len(weights), step):
        heaviest = max(heaviest, weights[row])
    for axis in range(len(low)):
        if period[axis] == np.inf:
            continue
        east = north = 0.0
        for row in range(0, len(points), step):
            angle = np.fmod(points[row, axis], period[axis]) / period[axis] * math.tau
            share = weights[row] / heaviest if len(weights) else 1.0
            east, north = east + share * math.cos(angle), north + share * math.sin(angle)
        mean = math.atan2(north, east) / math.tau
        low[axis], high[axis] = (mean - 0.5) * period[axis], (mean + 0.5) * period[axis]


@compiled
def append_copies(
    points: np.ndarray,
    weights: np.ndarray,
    count: int,
    low: np.ndarray,
    high: np.ndarray,
    period: np.ndarray,
    margins: np.ndarray,
) -> int:
    """After the first `count` rows, write their images that lie within `margins` of the domain.

    Gives the new count, or -1 if they are too many. Empty `weights` are left alone.
    """
    d = len(low)
    for j in range(d):
        edges, known = Edges(low[j], high[j], period[j]), count
        start, stop = low[j] - margins[j], high[j] + margins[j]
        cell, last = cells_meeting(edges, start, stop)
        if not last - cell < _MOST_CELLS:
            return -1
        while cell <= last:
            for row in range(known if cell else 0):
                if count == len(points):
                    return -1
                # Every image is written, and kept by moving on, which leaves no branch to guess.
                image = image_in(edges, points[at(row), j], cell)
                for column in range(d if d > 1 else 0):
                    points[at(count), column] = points[at(row), column]
                points[at(count), j] = image
                if len(weights):
                    weights[at(count)] = weights[at(row)]
                count += (image >= start) & (image <= stop)
            cell += 1
    return count
