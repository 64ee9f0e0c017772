"""Where a rising function meets many targets, by secants of its logarithm within brackets.

The caller evaluates the function, at all the trial points together. A step that does not halve the
miss is followed by a bisection of the floats in the bracket, of which there can be 64 at most.
"""

import numpy as np

from fastkde._runtime.jit import compiled, inline

_CLOSE_ENOUGH = 2e-14  # of the target
# The columns of a search's state. Misses are logarithms of a value over the target.
_ROW, _TARGET, _LOW, _HIGH, _LAST, _LAST_MISS, _STALLED = range(7)
COLUMNS = 7


@inline
def _signed_order(bits: int | np.int64) -> np.int64:
    """Between the bits of floats and integers in the same order; it is its own inverse."""
    return np.int64(bits ^ (2**63 - 1) if bits < 0 else bits)


@inline
def _next_trial(state: np.ndarray, older: float, older_miss: float) -> float:
    low, high, last, miss = state[_LOW], state[_HIGH], state[_LAST], state[_LAST_MISS]
    if state[_STALLED]:
        a = _signed_order(np.float64(low).view(np.int64))
        b = _signed_order(np.float64(high).view(np.int64))
        return np.int64(_signed_order((a >> 1) + (b >> 1) + (a & b & 1))).view(np.float64)
    x = last - (last - older) * (miss / (miss - older_miss))
    if x == last:  # a secant that stays put asks for the next float, which closes the bracket
        x = np.nextafter(x, high if miss < 0 else low)
    return x if low < x < high and abs(older_miss) < np.inf else low / 2 + high / 2


@compiled
def open_brackets(
    knots: np.ndarray,
    table: np.ndarray,
    targets: np.ndarray,
    states: np.ndarray,
    trials: np.ndarray,
) -> None:
    """Start each search between two `knots`, where the function has the values in `table`.

    The targets ascend.
    """
    right = 0
    for row in range(len(targets)):
        while right + 1 < len(knots) and table[right] < targets[row]:
            right += 1
        left, state = max(right - 1, 0), states[row]
        state[_ROW], state[_TARGET], state[_STALLED] = row, targets[row], False
        state[_LOW], state[_HIGH], state[_LAST] = knots[left], knots[right], knots[right]
        state[_LAST_MISS] = np.log(table[right] / targets[row])
        trials[row] = _next_trial(state, knots[left], np.log(table[left] / targets[row]))


@compiled
def narrow_brackets(
    values: np.ndarray, states: np.ndarray, trials: np.ndarray, roots: np.ndarray
) -> int:
    """Take the function's `values` at the trials. Move open searches first, and count them."""
    count = 0
    for i in range(len(values)):
        state, x = states[count], trials[i]
        for column in range(COLUMNS):
            state[column] = states[i, column]
        miss, older, older_miss = (
            np.log(values[i] / state[_TARGET]),
            state[_LAST],
            state[_LAST_MISS],
        )
        state[_LOW if miss < 0 else _HIGH] = x
        met = abs(miss) <= _CLOSE_ENOUGH
        roots[int(state[_ROW])] = x if met else state[_HIGH]
        if not met and np.nextafter(state[_LOW], state[_HIGH]) < state[_HIGH]:
            state[_STALLED] = not (state[_STALLED] or abs(miss) < abs(older_miss) / 2)
            state[_LAST], state[_LAST_MISS] = x, miss
            trials[count] = _next_trial(state, older, older_miss)
            count += 1
    return count
