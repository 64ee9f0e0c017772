"""The mass of a box under a kernel that is a product over the axes."""

import numpy as np

from fastkde._kernels.base import Shape
from fastkde._kernels.dispatch import mass_between
from fastkde._runtime.parallel import parallel

SAMPLES_PER_TASK = 4096


@parallel
def sum_box_masses(
    task: int,
    shape: Shape,
    points: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    intervals: np.ndarray,
    reach: float,
    sums: np.ndarray,
) -> None:
    """Σ w Πⱼ (the mass in the intervals `starts[j]:starts[j + 1]` of the column `columns[j]`).

    Intervals are rows of (low, high, width). Those more than `reach` bandwidths away count as 0.
    """
    total = 0.0
    for row in range(task * SAMPLES_PER_TASK, min((task + 1) * SAMPLES_PER_TASK, len(points))):
        product = weights[row] if len(weights) else 1.0
        for j in range(len(columns)):
            x, scale, mass = points[row, columns[j]], scales[columns[j]], 0.0
            for k in range(starts[j], starts[j + 1]):
                a, b = (intervals[k, 0] - x) / scale, (intervals[k, 1] - x) / scale
                if a < reach and b > -reach:
                    mass += mass_between(shape, a, b, intervals[k, 2] / scale)
            product *= mass
            if product == 0:
                break
        total += product
    sums[task] = total
