"""The linear map into coordinates where the bandwidth is 1."""

import numpy as np

from fastkde._core.parallel import parallel

_FARTHEST = 1e300  # coordinates are held within this, so that differences are never NaN


@parallel
def whiten(
    task: int,
    points: np.ndarray,
    origin: np.ndarray,
    scales: np.ndarray,
    mixing: np.ndarray,
    rows_per_task: int,
    out: np.ndarray,
) -> None:
    """out = ((points − origin) / scales) @ mixing, where an empty `mixing` is the identity."""
    d = len(origin)
    for row in range(task * rows_per_task, min((task + 1) * rows_per_task, len(points))):
        point, result = points[row], out[row]
        for axis in range(d):
            result[axis] = 0.0
        for axis in range(d):
            # Halving is exact, and lets the difference of two huge values stay finite.
            value = (0.5 * point[axis] - 0.5 * origin[axis]) / scales[axis] * 2.0
            value = min(max(value, -_FARTHEST), _FARTHEST)
            if len(mixing):
                for column in range(d):
                    result[column] += value * mixing[axis, column]
            else:
                result[axis] = value
