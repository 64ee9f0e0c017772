"""What answers for the drop-ins' loops while they are not compiled.

Loops over a few numbers run as their own source. Passes over the data are single NumPy calls.
"""

import math
from typing import Any

import numpy as np

from fastkde._distribution.normal_box_loops import masses_by_quadrature
from fastkde._distribution.product_loops import sum_box_masses
from fastkde._inputs.scan import VALUES_PER_TASK, check_and_copy, largest_magnitude
from fastkde._inputs.weight_loops import unit_of_weights, weight_range, weight_sums
from fastkde._moments import algebra
from fastkde._runtime.patience import Patience, StandIn, interpreted

_SECONDS_PER_ENTRY = 2e-6  # of a small matrix
_SECONDS_PER_MASS = 4e-6  # of one interval under one kernel
_NODES_PER_AXIS = 60  # of a quadrature


def _check_and_copy(task: int, values: np.ndarray, copy: np.ndarray, finite: np.ndarray) -> None:
    span = slice(task * VALUES_PER_TASK, (task + 1) * VALUES_PER_TASK)
    finite[task] = np.isfinite(values[span]).all()
    if len(copy):
        copy[span] = values[span]


def _weight_range(weights: np.ndarray) -> tuple[float, float]:
    lightest, heaviest = float(weights.min(initial=math.inf)), float(weights.max(initial=0.0))
    return lightest if heaviest < math.inf else math.nan, heaviest


def _weight_sums(weights: np.ndarray, unit: float) -> tuple[float, float]:
    shares = weights / unit
    return float(shares.sum()), float(np.square(shares).sum())


def _matrix_seconds(*args: Any) -> float:
    return sum(
        _matrix_seconds(*each) if isinstance(each, tuple) else np.size(each) * _SECONDS_PER_ENTRY
        for each in args
    )


def _product_seconds(shape: Any, points: np.ndarray, *_: Any) -> float:
    return points.size * _SECONDS_PER_MASS


def _quadrature_seconds(points: np.ndarray, *_: Any) -> float:
    return len(points) * _SECONDS_PER_MASS * _NODES_PER_AXIS ** (min(points.shape[1], 3) - 1)


_ON_SMALL_MATRICES = (
    unit_of_weights,
    algebra.add_covariances,
    algebra.finish_moments,
    algebra.log_diagonal,
    algebra.merge_into,
    algebra.remove_noise,
    algebra.split_root,
    algebra.unit_for,
)

patient = Patience(
    {
        largest_magnitude: StandIn(lambda points: float(np.abs(points).max(initial=0.0))),
        check_and_copy: StandIn(_check_and_copy),
        weight_range: StandIn(_weight_range),
        weight_sums: StandIn(_weight_sums),
        sum_box_masses: StandIn(interpreted(sum_box_masses), _product_seconds),
        masses_by_quadrature: StandIn(interpreted(masses_by_quadrature), _quadrature_seconds),
        **{loop: StandIn(interpreted(loop), _matrix_seconds) for loop in _ON_SMALL_MATRICES},
    }
)
