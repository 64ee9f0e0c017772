"""Rows grouped by equal values or by lattice cell, in linear time."""

from typing import NamedTuple

import numpy as np

from fastkde._geometry.group_loops import ROWS_PER_TASK, label_rows, sort_rows
from fastkde._runtime.arrays import unrolled
from fastkde._runtime.slices import run, task_count

_FIRST_CAPACITY = 2048  # groups in one task; most data needs no more
_ROOMY_TABLE = 1 << 14  # slots. Each collision is a mispredicted branch, so small tables are sparse
_MORTON_BITS = 62
_FEW_CELLS = 64  # which are near enough to each other in any order by rows
_NO_TASKS = np.empty(0, np.int64)


class RowIndex:
    """The distinct rows, as `keys`, and for each row its position among them, as `labels`."""

    def __init__(self, rows: np.ndarray) -> None:
        self._found = found = _group(rows, 0.0, max(len(rows), 1), len(rows))
        self.table, self.keys = found.tables[0], found.keys[0, : found.n_groups[0]]
        self.labels = found.labels

    def find(self, rows: np.ndarray) -> np.ndarray:
        """The position of each row in `keys`, or -1."""
        lookup = self._found._replace(labels=np.empty(len(rows), np.int32), n_groups=_NO_TASKS)
        arguments = (rows.ravel(), 0.0, unrolled(rows), ROWS_PER_TASK, *lookup)
        run(label_rows, task_count(len(rows), ROWS_PER_TASK), *arguments)
        return lookup.labels


class Groups(NamedTuple):
    """Group i has the rows `order[starts[i] : starts[i + 1]]`, in rising order."""

    keys: np.ndarray
    starts: np.ndarray
    order: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts)


def sort_by_cell(rows: np.ndarray, scale: float) -> Groups:
    """Sort rows by their lattice cell, with the cells along a Z curve."""
    found = _group(rows, scale, ROWS_PER_TASK, _FIRST_CAPACITY)
    used = found.used
    index = RowIndex(found.keys[used])
    curve = _z_order(index.keys)
    ranks = np.empty_like(curve)
    ranks[curve] = np.arange(len(curve))
    # A piece is what one task holds of one cell. Pieces are laid out by cell, then by task.
    cell_of_piece, sizes = ranks[index.labels], found.counts[used]
    layout = np.argsort(cell_of_piece, kind="stable")
    first_places = np.empty_like(layout)
    first_places[layout] = np.cumsum(sizes[layout]) - sizes[layout]
    places = np.empty(used.shape, np.int64)
    places[used] = first_places
    order = np.empty(len(rows), np.int64)
    run(sort_rows, len(places), found.labels, places, order)
    starts = np.concatenate([[0], np.bincount(cell_of_piece, sizes).cumsum()]).astype(np.int64)
    return Groups(index.keys[curve], starts, order)


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (k, d) distinct rows of (n, d), and for each row its position among them, (n,)."""
    found = _group(rows, 0.0, ROWS_PER_TASK, _FIRST_CAPACITY)
    index = RowIndex(found.keys[found.used])
    labels = found.labels
    ends = found.n_groups.cumsum()
    for task, (size, end) in enumerate(zip(found.n_groups, ends, strict=True)):
        part = labels[task * ROWS_PER_TASK : (task + 1) * ROWS_PER_TASK]
        part[:] = index.labels[end - size : end].take(part)
    return index.keys.copy(), labels


class _TaskGroups(NamedTuple):
    """The outputs of `label_rows`, one row for each task."""

    tables: np.ndarray
    keys: np.ndarray
    counts: np.ndarray
    labels: np.ndarray
    n_groups: np.ndarray

    @property
    def used(self) -> np.ndarray:
        return np.arange(self.counts.shape[1]) < self.n_groups[:, None]


def _group(rows: np.ndarray, scale: float, rows_per_task: int, capacity: int) -> _TaskGroups:
    n, d = rows.shape
    n_tasks = max(1, task_count(n, rows_per_task))
    capacity = max(1, min(capacity, n, rows_per_task))
    slots = max(2 * capacity, min(64 * capacity, _ROOMY_TABLE))
    found = _TaskGroups(
        np.zeros((n_tasks, 1 << (slots - 1).bit_length()), np.int32),
        np.empty((n_tasks, capacity, d)),
        np.empty((n_tasks, capacity), np.int32),
        np.empty(n, np.int32),
        np.full(n_tasks, -1),
    )
    run(label_rows, n_tasks, rows.ravel(), scale, unrolled(rows), rows_per_task, *found)
    return found if found.n_groups.min() >= 0 else _group(rows, scale, rows_per_task, 32 * capacity)


def _z_order(cells: np.ndarray) -> np.ndarray:
    """Order cells by interleaving the bits of their ranks on each axis, which closes up gaps."""
    d = cells.shape[1]
    if d == 1 or len(cells) <= _FEW_CELLS:
        return np.lexsort(cells.T)
    codes = np.zeros(len(cells), np.int64)
    for axis in range(d):
        values, ranks = np.unique(cells[:, axis], return_inverse=True)
        n_bits = (len(values) - 1).bit_length()
        dropped = max(0, n_bits - _MORTON_BITS // d)
        bit = np.arange(n_bits - dropped)
        digits = np.arange(len(values))[:, None] >> (bit + dropped) & 1
        codes |= (digits << (bit * d + axis)).sum(axis=1)[ranks]
    return np.argsort(codes, kind="stable")
