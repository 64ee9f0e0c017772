"""Arrays in the form that compiled loops want."""

import math
from types import SimpleNamespace

import numpy as np

_JITTER_UNIT, _GOLDEN_STEP = 1 << 16, 40503
_CACHE_LINE = 64
_FLOAT = np.dtype(np.float64)
_SMALLEST_VIEWED = 4096  # elements; fewer are copied sooner than a writable view is made
_SMALLEST_ALIGNED = 1024  # below this many elements, aligning costs more than it saves


def aligned_empty(shape: tuple[int, ...], dtype: type = np.float64) -> np.ndarray:
    """An uninitialised array in which vector loads do not straddle cache lines."""
    size = math.prod(shape)
    if size < _SMALLEST_ALIGNED:
        return np.empty(shape, dtype)
    memory: np.ndarray = np.empty(size + _CACHE_LINE, dtype)
    start = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[start : start + size].reshape(shape)


def for_loops(array: np.ndarray) -> np.ndarray:
    """`array` as C-contiguous float64, which may share its memory. Never write to it.

    Numba compiles every loop again for a read-only array, so that flag is dropped from the view.
    """
    array = np.ascontiguousarray(array, _FLOAT)
    if array.flags.carray:
        return array
    if array.size < _SMALLEST_VIEWED or not array.flags.aligned:
        return array.copy()
    interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def unrolled(rows: np.ndarray) -> tuple[int, ...]:
    """A tuple whose length tells the compiler the number of columns, if they are few."""
    return (0,) * rows.shape[1] if rows.shape[1] <= 3 else ()


def scattered(rows: np.ndarray, size: int) -> np.ndarray:
    """Some rows, evenly spread but jittered, so that no period in the data lines up with them."""
    n = len(rows)
    if n <= size:
        return rows
    steps = np.arange(size)
    places = steps * n + (steps * _GOLDEN_STEP & _JITTER_UNIT - 1) * (n - size) // _JITTER_UNIT
    return rows.take(places // size, axis=0)


def rough_median(rows: np.ndarray, size: int) -> np.ndarray:
    """Each column's median over at most so many evenly spaced rows."""
    sample = np.sort(rows[:: -(-len(rows) // size)], axis=0)
    return sample[len(sample) // 2].copy()
