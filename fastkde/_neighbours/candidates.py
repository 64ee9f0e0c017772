"""Each query's nearest points so far, ranked by (distance, row).

For a small k they are kept in a sorted list, with vector insertion. For a large k they are appended
to an unsorted buffer, which is thinned to about the best k whenever it is full.
"""

from typing import NamedTuple

import numpy as np

from fastkde._runtime.bins import at, bin_of, equal_bins
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.simd import (
    bit_count,
    bits,
    load,
    max_lanes,
    maximum,
    shift_in,
    splat,
    store,
    where,
)

CHUNK = 8
MOST_SORTED = 40  # the largest k that is kept in a sorted list
NO_ROW = np.iinfo(np.int64).max
MOST_BINS = 1 << 12
PADDING = 32  # a buffer is read in vectors of this width, and needs that much room beyond its end
_MOST_BISECTIONS = 20
_FEW = 12  # insertion sort is quicker up to here


class Candidates(NamedTuple):
    """One run of `room` entries for each query, and one more that sorting uses."""

    distances: np.ndarray
    rows: np.ndarray
    room: int


@inline
def insert_sorted(candidates: Candidates, start: int, distance: float, row: int) -> None:
    """Put an entry in the sorted run at `start`, whose last entry drops out."""
    distances, rows, room = candidates
    moved_distances, moved_rows = splat(distance, CHUNK), splat(row, CHUNK)
    for place in range(start, start + room, CHUNK):
        old_distances, old_rows = load(distances, place, CHUNK), load(rows, place, CHUNK)
        later = (old_distances > distance) | ((old_distances == distance) & (old_rows > row))
        # Each place that is given up takes the later of its predecessor and the new entry.
        new_distances, new_rows = where(later, old_distances, distance), where(later, old_rows, row)
        shifted_distances = shift_in(moved_distances, new_distances)
        store(distances, place, where(later, shifted_distances, old_distances))
        store(rows, place, where(later, shift_in(moved_rows, new_rows), old_rows))
        moved_distances, moved_rows = new_distances, new_rows


@helper
def thin(candidates: Candidates, start: int, stop: int, k: int, surplus: int) -> tuple[int, float]:
    """Keep the entries within some distance, and return their new `stop` and the largest distance.

    Bisection seeks a distance that keeps from k to k + `surplus`. Ties may leave more.
    """
    distances, rows, _ = candidates
    store(distances, stop, splat(np.nan, PADDING))
    largest = splat(0.0, PADDING)
    for place in range(start, stop, PADDING):
        largest = maximum(load(distances, place, PADDING), largest)
    low, high, kept = 0.0, max_lanes(largest), stop - start
    for _ in range(_MOST_BISECTIONS):
        if kept <= k + surplus:
            break
        middle, count = 0.5 * low + 0.5 * high, 0
        for place in range(start, stop, PADDING):
            count += bit_count(bits(load(distances, place, PADDING) <= middle))
        low, high, kept = (middle, high, kept) if count < k else (low, middle, count)
    largest = splat(0.0, PADDING)
    for place in range(start, stop, PADDING):
        some = load(distances, place, PADDING)
        largest = maximum(where(some <= high, some, 0.0), largest)
    if kept < stop - start:
        place = start
        for i in range(start, stop):
            distances[at(place)] = distance = distances[at(i)]
            rows[at(place)] = rows[at(i)]
            place += distance <= high
    return start + kept, max_lanes(largest)


@helper
def sort_buffer(candidates: Candidates, first: int, end: int, scratch: np.ndarray) -> None:
    """Sort entries `first:end`: into bins, crowded bins again, and what is left by insertion.

    `scratch` needs `MOST_BINS + 2 * room` integers.
    """
    distances, rows, room = candidates
    spare_distances, spare_rows = distances[-room:], rows[-room:]
    numbers, pending = scratch[MOST_BINS:], scratch[MOST_BINS + room :]
    pending[0], pending[1] = first, end
    waiting = 2
    while waiting:
        waiting -= 2
        start, size = pending[waiting], pending[waiting + 1] - pending[waiting]
        low, high = np.inf, 0.0
        for i in range(size):
            spare_distances[i] = distance = distances[at(start + i)]
            spare_rows[i] = rows[at(start + i)]
            low = distance if distance < low else low
            high = distance if distance > high else high
        if low == high:  # the rows decide, and stand in for the distances as keys
            low, high = np.inf, 0.0
            for i in range(size):
                distances[at(start + i)] = row = float(spare_rows[i])
                low, high = min(low, row), max(high, row)

        n_bins = min(2 * size, MOST_BINS)
        bins = equal_bins(low, high, n_bins)
        for number in range(n_bins):
            scratch[number] = 0
        for i in range(size):
            numbers[i] = bin_of(distances[at(start + i)], bins)
        for i in range(size):
            scratch[at(numbers[i])] += 1
        place = start
        for number in range(n_bins):
            count, scratch[number] = scratch[number], place
            if count > _FEW:
                pending[waiting], pending[waiting + 1] = place, place + count
                waiting += 2
            place += count
        for i in range(size):
            place = scratch[at(numbers[i])]
            scratch[at(numbers[i])] = place + 1
            distances[at(place)], rows[at(place)] = spare_distances[i], spare_rows[i]

    for i in range(first + 1, end):
        distance, row, place = distances[at(i)], rows[at(i)], i
        while distance <= distances[at(place - 1)] and precedes(
            distance, row, distances[at(place - 1)], rows[at(place - 1)]
        ):
            distances[at(place)], rows[at(place)] = distances[at(place - 1)], rows[at(place - 1)]
            place -= 1
            distances[at(place)], rows[at(place)] = distance, row
            if place == first:
                break


@inline
def precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))
