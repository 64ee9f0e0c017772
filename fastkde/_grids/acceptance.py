"""Which of a grid's sums are within the tolerance, given bounds on their errors."""

import numpy as np

from fastkde._runtime.jit import compiled

UNSURE = NO_FLOOR = -1.0


@compiled
def accept_sums(
    sums: np.ndarray,
    errors: np.ndarray,
    share: float,
    amount: float,
    tol: float,
    floor: float,
    scale: float,
) -> int:
    """Multiply each sum by `scale`, or make it `UNSURE` if it may be off by too much.

    That is `tol` times the sum plus a `floor`, or times the peak if that is `NO_FLOOR`. A sum's
    error is at most its entry in `errors`, if that is not empty, plus a `share` of it, plus an
    `amount`. Returns how many are unsure.
    """
    least_peak, unsure = 0.0, 0
    for i in range(len(sums) if floor == NO_FLOOR else 0):
        if sums[i] > least_peak:
            error = (errors[i] if len(errors) else 0.0) + share * sums[i] + amount
            least_peak = max(least_peak, sums[i] - error)
    for i in range(len(sums)):
        error = (errors[i] if len(errors) else 0.0) + share * abs(sums[i]) + amount
        # What cannot be told from 0 becomes 0, which is exact outside a compact kernel's support.
        faint = sums[i] <= error
        measure = least_peak if floor == NO_FLOOR else max(sums[i] - error, 0.0) + floor
        sure = (sums[i] + error if faint else error) <= tol * measure
        sums[i] = (0.0 if faint else sums[i] * scale) if sure else UNSURE
        unsure += not sure
    return unsure
