"""Adding and subtracting numbers that are held as logarithms. `np.logaddexp` is not vectorised."""

import numpy as np

from fastkde._runtime.elementary import LOG2_E, exp2, log
from fastkde._runtime.jit import inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import Vector, load, maximum, store, where
from fastkde._runtime.slices import run, task_count

_LANES = 32
_VALUES_PER_TASK = 1 << 15


def add_logs(totals: np.ndarray, terms: np.ndarray, log_factor: float = 0.0) -> None:
    """Set `totals` to log(exp(totals) + exp(terms + log_factor)). Both are contiguous and (m,)."""
    run(_combine, task_count(len(totals), _VALUES_PER_TASK), totals, terms, float(log_factor), 1.0)


def subtract_logs(totals: np.ndarray, terms: np.ndarray, log_factor: float = 0.0) -> None:
    """Like `add_logs`, for the difference. It is −inf where nothing is left."""
    run(_combine, task_count(len(totals), _VALUES_PER_TASK), totals, terms, float(log_factor), -1.0)


@inline
def _combined(total: Vector, term: Vector, sign: float) -> Vector:
    """log(eᵃ ± eᵇ) = c + log(1 ± exp(−|a − b|)), with c the larger of a and b."""
    larger = maximum(total, term)
    ratio = 1.0 + sign * exp2(-abs(total - term) * LOG2_E)
    result = where(ratio == 1.0, larger, larger + log(ratio))
    return result if sign > 0 else where((term < total) & (ratio > 0.0), result, -np.inf)


@parallel
def _combine(
    task: int, totals: np.ndarray, terms: np.ndarray, log_factor: float, sign: float
) -> None:
    start, stop = task * _VALUES_PER_TASK, min((task + 1) * _VALUES_PER_TASK, len(totals))
    whole = stop - (stop - start) % _LANES
    for i in range(start, whole, _LANES):
        term = load(terms, i, _LANES) + log_factor
        store(totals, i, _combined(load(totals, i, _LANES), term, sign))
    rest = np.empty(2 * _LANES)
    for i in range(whole, stop):
        rest[i - whole], rest[_LANES + i - whole] = totals[i], terms[i] + log_factor
    store(rest, 0, _combined(load(rest, 0, _LANES), load(rest, _LANES, _LANES), sign))
    for i in range(whole, stop):
        totals[i] = rest[i - whole]
