"""Places as (latitude, longitude) in degrees and as unit vectors, and areas between them."""

import math

import numpy as np

from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.slices import run, task_count

_ROWS_PER_TASK = 1 << 13


def unit_vectors(places: np.ndarray) -> np.ndarray:
    """(n, 3) for (n, 2) finite places. All the names of one place give the same vector."""
    vectors = np.empty((len(places), 3))
    run(_to_vectors, task_count(len(places), _ROWS_PER_TASK), places.ravel(), vectors.ravel())
    return vectors


def places_of(vectors: np.ndarray) -> np.ndarray:
    """(n, 2) for (n, 3) vectors, with longitudes from −180 to 180."""
    x, y, z = vectors.T
    return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))


def moved(vectors: np.ndarray, drops: np.ndarray, bearings: np.ndarray) -> np.ndarray:
    """(n, 3) unit vectors, each turned by the angle θ with 1 − cos θ = drop, towards a bearing.

    Bearings are in radians, from the first of two tangents that need no case for the poles (Duff
    and others, "Building an orthonormal basis, revisited", 2017).
    """
    x, y, z = vectors.T
    sign, sine = np.copysign(1.0, z), np.sqrt(drops * (2 - drops))
    first, second = sine * np.cos(bearings), sine * np.sin(bearings)
    along = sign * x * first + y * second
    bend = along / (sign + z)
    steps = np.column_stack([first - x * bend, sign * second - y * bend, -along])
    return vectors + (steps - drops[:, None] * vectors)


def ring_area(ring: np.ndarray) -> float:
    """The signed area on the unit sphere of a closed ring of (k, 2) (longitude, latitude) degrees.

    Edges are straight in those coordinates, as in GeoJSON. The area is −∮ (sin φ − sin φ₀) dλ, by
    Simpson's rule on each edge. A product stands for the difference, which would cancel.
    """
    longitudes, latitudes = ring.T

    def rise(values: np.ndarray) -> np.ndarray:
        middle, half = np.radians([values + latitudes[0], values - latitudes[0]]) / 2
        return 2 * np.cos(middle) * np.sin(half)

    ends, middles = rise(latitudes), rise((latitudes[1:] + latitudes[:-1]) / 2)
    return (
        -float((np.radians(np.diff(longitudes)) * (ends[1:] + ends[:-1] + 4 * middles)).sum()) / 6
    )


@inline
def _sine_and_cosine(degrees: float) -> tuple[float, float]:
    """Whole right angles are taken out first, which is exact in degrees and not in radians."""
    if abs(degrees) > 360:
        degrees = np.fmod(degrees, 360.0)
    quarters = math.floor(degrees / 90 + 0.5)
    angle = math.radians(degrees - 90 * quarters)
    sine, cosine = math.sin(angle), math.cos(angle)
    if quarters & 1:
        sine, cosine = cosine, -sine
    return (-sine, -cosine) if quarters & 2 else (sine, cosine)


@parallel
def _to_vectors(task: int, places: np.ndarray, vectors: np.ndarray) -> None:
    """On flattened rows. Adding 0 turns −0 into 0, so that equal vectors have equal bits."""
    for row in range(task * _ROWS_PER_TASK, min((task + 1) * _ROWS_PER_TASK, len(places) // 2)):
        up, across = _sine_and_cosine(places[2 * row])
        sine, cosine = _sine_and_cosine(places[2 * row + 1])
        vectors[3 * row] = across * cosine + 0.0
        vectors[3 * row + 1] = across * sine + 0.0
        vectors[3 * row + 2] = up + 0.0
