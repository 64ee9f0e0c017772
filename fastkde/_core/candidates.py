"""Each query's nearest points so far, ranked by (distance, row).

A few are kept in a sorted list, with vector insertion. Many are heaped up unsorted, and cut back to
the best k by a counting sort whenever the pile is full.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from fastkde._core.bins import at, bin_of, equal_bins
from fastkde._core.jit import helper, inline
from fastkde._core.simd import load, splat, store, where

CHUNK = 8
MOST_SORTED = 48  # the largest k that is kept in a sorted list
NO_ROW = np.iinfo(np.int64).max
MOST_BINS = 1 << 12
_FEW = 12  # insertion sort is quicker up to here


class Candidates(NamedTuple):
    """One run of `room` entries for each query, and one more that sorting uses."""

    distances: np.ndarray
    rows: np.ndarray
    room: int


@intrinsic
def _shift_in(typing: Any, before: Any, vector: Any) -> Any:
    """`vector` moved up one lane, behind the last lane of `before`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = list(range(vector.width - 1, 2 * vector.width - 1))
        return builder.shuffle_vector(*args, ir.VectorType(ir.IntType(32), vector.width)(lanes))

    return vector(before, vector), generate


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
        shifted_distances = _shift_in(moved_distances, new_distances)
        store(distances, place, where(later, shifted_distances, old_distances))
        store(rows, place, where(later, _shift_in(moved_rows, new_rows), old_rows))
        moved_distances, moved_rows = new_distances, new_rows


@helper
def sort_ranks(
    candidates: Candidates, start: int, stop: int, first: int, last: int, scratch: np.ndarray
) -> None:
    """Rearrange entries `start:stop` so that places `first` to `last` hold what sorting would give.

    Earlier entries end up before them. `scratch` needs `MOST_BINS + 2 * room` integers.
    """
    distances, rows, room = candidates
    spare = len(rows) - room
    numbers, pending = MOST_BINS, MOST_BINS + room  # offsets in `scratch`, after the bins' counts
    scratch[pending], scratch[pending + 1] = start, stop
    waiting = 2
    while waiting:
        waiting -= 2
        start, stop = scratch[pending + waiting], scratch[pending + waiting + 1]
        size = stop - start
        low, high = np.inf, 0.0
        for i in range(size):
            distances[at(spare + i)] = distance = distances[at(start + i)]
            rows[at(spare + i)] = rows[at(start + i)]
        for i in range(spare, spare + size):
            distance = distances[at(i)]
            low = distance if distance < low else low
            high = distance if distance > high else high
        tied = low == high
        if tied:
            low, high = np.inf, 0.0
            for i in range(spare, spare + size):
                low, high = min(low, float(rows[at(i)])), max(high, float(rows[at(i)]))

        n_bins = min(2 * size if last > first else 2 + (size >> 3), MOST_BINS)
        bins = equal_bins(low, high, n_bins)
        for number in range(n_bins):
            scratch[number] = 0
        for i in range(size):
            key = float(rows[at(spare + i)]) if tied else distances[at(spare + i)]
            scratch[at(numbers + i)] = bin_of(key, bins)
        for i in range(size):
            scratch[at(scratch[at(numbers + i)])] += 1
        # The bins that hold a wanted place span `begin:end`. Crowded ones are sorted in turn.
        place, begin, end, earlier = start, start, start, waiting
        for number in range(n_bins):
            count, scratch[number] = scratch[number], place
            if count > _FEW and place <= last and place + count > first:
                scratch[at(pending + waiting)] = place
                scratch[at(pending + waiting + 1)] = place + count
                waiting += 2
            end = place + count if place <= last else end
            place += count
            begin = place if place <= first else begin
        for i in range(size):
            number = scratch[at(numbers + i)]
            place = scratch[at(number)]
            scratch[at(number)] = place + 1
            distances[at(place)], rows[at(place)] = distances[at(spare + i)], rows[at(spare + i)]
        for crowd in range(pending + earlier, pending + waiting + 2, 2):
            is_crowd = crowd < pending + waiting
            for i in range(begin + 1, scratch[crowd] if is_crowd else end):
                distance, row, place = distances[at(i)], rows[at(i)], i
                while place > begin and precedes(
                    distance, row, distances[at(place - 1)], rows[at(place - 1)]
                ):
                    distances[at(place)] = distances[at(place - 1)]
                    rows[at(place)] = rows[at(place - 1)]
                    place -= 1
                distances[at(place)], rows[at(place)] = distance, row
            if is_crowd:
                begin = scratch[crowd + 1]


@inline
def precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))
