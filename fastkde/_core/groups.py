"""Grouping rows by a hash table: by equal values, or by the cell of a lattice that they lie in.

A row's key is `floor(row · scale)`, or the row itself when `scale` is 0. A table slot holds 1 + the
number of a group, or 0 if it is free, and a group is known by its first row.
"""

import numpy as np

from fastkde._core.jit import inline
from fastkde._core.parallel import parallel

ROWS_PER_TASK = 1 << 16
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@inline
def _key(value: float, scale: float) -> float:
    return (np.floor(value * scale) if scale else value) + 0.0  # adding 0 turns -0 into 0


@inline
def _hash(rows: np.ndarray, row: int, scale: float, width: tuple[int, ...]) -> int:
    mixed = np.uint64(0)
    for axis in range(len(width) or rows.shape[1]):
        word = np.float64(_key(rows[row, axis], scale)).view(np.uint64)
        mixed = (mixed ^ word ^ (word >> np.uint64(32))) * _MIXER
        mixed ^= mixed >> np.uint64(32)
    return np.int64((mixed * _MIXER) >> np.uint64(32))


@inline
def _slot(
    table: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
    row: int,
    scale: float,
    width: tuple[int, ...],
) -> int:
    """The slot that holds the row's key, or the free one where it belongs."""
    slot = _hash(rows, row, scale, width)
    while True:
        slot &= len(table) - 1
        group = table[np.uint64(slot)]
        if group == 0:
            return slot
        same = True
        for axis in range(len(width) or rows.shape[1]):
            same &= keys[np.uint64(group - 1), axis] == _key(rows[row, axis], scale)
        if same:
            return slot
        slot += 1


@parallel
def group_rows(
    task: int,
    rows: np.ndarray,
    scale: float,
    width: tuple[int, ...],
    rows_per_task: int,
    tables: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    labels: np.ndarray,
    n_groups: np.ndarray,
) -> None:
    """Number the groups within one task's rows, in the order in which they first appear.

    `n_groups[task]` is left at -1 if the task's `keys` cannot hold them all. The length of `width`
    is the number of columns, for the compiler to unroll, or 0 for any number.
    """
    table, task_keys, task_counts = tables[task], keys[task], counts[task]
    found = 0
    start = task * rows_per_task
    for row in range(np.uint64(start), np.uint64(min(start + rows_per_task, len(rows)))):
        slot = np.uint64(_slot(table, task_keys, rows, row, scale, width))
        if table[slot] == 0:
            if found == len(task_keys):
                return
            for axis in range(rows.shape[1]):
                task_keys[found, axis] = _key(rows[row, axis], scale)
            task_counts[found] = 0
            found += 1
            table[slot] = found
        labels[row] = table[slot] - 1
        task_counts[np.uint64(table[slot] - 1)] += 1
    n_groups[task] = found


@parallel
def find_rows(
    task: int,
    rows: np.ndarray,
    scale: float,
    width: tuple[int, ...],
    table: np.ndarray,
    keys: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Label each row with its group in a finished table, or with -1."""
    start = task * ROWS_PER_TASK
    for row in range(np.uint64(start), np.uint64(min(start + ROWS_PER_TASK, len(rows)))):
        labels[row] = table[np.uint64(_slot(table, keys, rows, row, scale, width))] - 1


@parallel
def sort_rows(
    task: int,
    rows: np.ndarray,
    width: tuple[int, ...],
    labels: np.ndarray,
    places: np.ndarray,
    order: np.ndarray,
    out: np.ndarray,
) -> None:
    """Move each row to the next place of its group, which `places[task, label]` tracks."""
    next_place = places[task]
    start = task * ROWS_PER_TASK
    for row in range(np.uint64(start), np.uint64(min(start + ROWS_PER_TASK, len(rows)))):
        label = np.uint64(labels[row])
        place = np.uint64(next_place[label])
        next_place[label] += 1
        order[place] = row
        for axis in range(len(width) or rows.shape[1]):
            out[place, axis] = rows[row, axis]
