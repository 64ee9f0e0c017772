"""Grouping rows by a hash table: by equal values, or by the cell of a lattice that they lie in.

A row's key is `floor(row · scale)`, or the row itself when `scale` is 0. A table slot holds 1 + the
number of a group, or 0 if it is free. Rows come flattened, and in batches: hashing a batch
vectorises, and leaves the probes short enough for the processor to overlap.

The length of the tuple `width` is the number of columns, for the compiler to unroll, or 0 for any.
"""

import numpy as np

from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel

ROWS_PER_TASK = 1 << 16
BATCH_VALUES = 768
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@inline
def hash_batch(values: np.ndarray, scale: float, batch: np.ndarray, hashes: np.ndarray) -> None:
    """Put the key of each value in `batch`, and its hash in `hashes`."""
    for i in range(len(values)):
        key = (np.floor(values[i] * scale) if scale else values[i]) + 0.0  # -0 becomes 0
        word = np.float64(key).view(np.uint64)
        batch[i] = key
        hashes[i] = ((word ^ (word >> np.uint64(32))) * _MIXER) >> np.uint64(32)


@inline
def probe(
    table: np.ndarray,
    keys: np.ndarray,
    batch: np.ndarray,
    hashes: np.ndarray,
    row: int,
    width: tuple[int, ...],
) -> np.uint64:
    """The slot that holds the key of a batch's row, or the free one where it belongs."""
    d = len(width) or keys.shape[1]
    mixed = np.uint64(0)
    for axis in range(d):
        mixed = (mixed + hashes[np.uint64(row * d + axis)]) * _MIXER
    slot = mixed >> np.uint64(32)
    while True:
        slot &= np.uint64(len(table) - 1)
        if table[slot] == 0:
            return slot
        same = True
        for axis in range(d):
            same &= keys[np.uint64(table[slot] - 1), axis] == batch[np.uint64(row * d + axis)]
        if same:
            return slot
        slot += np.uint64(1)


@parallel
def label_rows(
    task: int,
    values: np.ndarray,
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

    `n_groups[task]` is left at -1 if the task's `keys` cannot hold them all. With no `n_groups`,
    only look the rows up in the one finished table, and label those that it lacks -1.
    """
    adding = len(n_groups) > 0
    own = task if adding else 0
    table, task_keys, task_counts = tables[own], keys[own], counts[own]
    d = keys.shape[2]
    step = max(1, BATCH_VALUES // d)
    batch, hashes = np.empty(step * d), np.empty(step * d, np.uint64)
    found = 0
    stop = min((task + 1) * rows_per_task, len(labels))
    for start in range(task * rows_per_task, stop, step):
        batch_labels = labels[start : min(start + step, stop)]
        hash_batch(values[start * d : (start + len(batch_labels)) * d], scale, batch, hashes)
        for row in range(len(batch_labels)):
            slot = probe(table, task_keys, batch, hashes, row, width)
            if adding:
                if table[slot] == 0:
                    if found == len(task_keys):
                        return
                    for axis in range(d):
                        task_keys[found, axis] = batch[row * d + axis]
                    task_counts[found] = 0
                    found += 1
                    table[slot] = found
                task_counts[np.uint64(table[slot] - 1)] += 1
            batch_labels[row] = table[slot] - 1
    if adding:
        n_groups[task] = found


@parallel
def sort_rows(task: int, labels: np.ndarray, places: np.ndarray, order: np.ndarray) -> None:
    """Put each row's number at the next place of its group, which `places[task, label]` tracks."""
    next_place = places[task]
    start = task * ROWS_PER_TASK
    task_labels = labels[start : start + ROWS_PER_TASK]
    for i in range(len(task_labels)):
        label = np.uint64(task_labels[i])
        place = next_place[label]
        next_place[label] = place + 1
        order[np.uint64(place)] = start + i
