"""The probability of a box, with relative accuracy however small it is."""

import itertools
import math

import numpy as np

from fastkde._distribution.intervals import (
    SMALLEST_MASS,
    Unfolded,
    interval_images,
)
from fastkde._distribution.normal_box import check_sampled_error, normal_box_mass
from fastkde._distribution.normal_box_loops import Accuracy
from fastkde._distribution.normal_products import ROUNDING, correlation_rule, sum_normal_products
from fastkde._distribution.product_loops import SAMPLES_PER_TASK, sum_box_masses
from fastkde._geometry.bandwidth import on_axes
from fastkde._geometry.domain import TOO_MANY_IMAGES
from fastkde._geometry.image_loops import MOST_IMAGES
from fastkde._kernels.catalogue import GAUSSIAN, Hypercube
from fastkde._kernels.normal import REACH
from fastkde._runtime.patience import if_compiled
from fastkde._runtime.slices import Progress, run, task_count

_NO_RULE = np.empty((0, 3))
_FIRST_GUESS = 0.02
_ROUNDING = 1e-15
_LEFT_OUT = 1e-18  # the mass in an axis's images beyond `REACH`
_LEAST_QUADRATURE_TOLERANCE = 1e-11


def box_masses(unfolded: Unfolded, boxes: np.ndarray, rtol: float) -> np.ndarray:
    """The mass of each of m boxes, given as (m, d, 3) of (low, high, width), in O(m n).

    It is exact to rounding for a kernel that is a product over the axes that the box limits. For a
    correlated Gaussian it is within `rtol` on up to three, and sampled beyond that.
    """
    kernel, bandwidth = unfolded.free.kernel, unfolded.free.bandwidth
    upright = isinstance(kernel, Hypercube) and bandwidth.factor is None
    if len(bandwidth.scales) > 1 and not (unfolded.kernel is GAUSSIAN or upright):
        raise ValueError(
            "probability in more than one dimension needs the Gaussian kernel, or the hypercube "
            f"with one side for each column; it has no formula for this {kernel.name} kernel. "
            "Count the points of `sample` that fall in the box instead."
        )
    masses = np.empty(len(boxes))
    with Progress(len(boxes)) as progress, np.errstate(under="ignore", over="ignore"):
        for number in range(len(boxes)):
            masses[number] = min(_mass(unfolded, boxes[number], rtol), 1.0)
            progress.reach(number + 1)
    return masses


def _mass(unfolded: Unfolded, box: np.ndarray, rtol: float) -> float:
    """Allow the error that suits a guess at the mass, and lower the guess until it holds."""
    lows, highs, widths = box.T.tolist()
    axes = np.array([j for j in range(len(box)) if lows[j] > -math.inf or highs[j] < math.inf])
    if not (all(widths) and len(axes)):
        return float(all(widths))
    correlated = len(axes) > 1 and unfolded.free.bandwidth.factor is not None
    tolerance = max(min(rtol, 0.01), _LEAST_QUADRATURE_TOLERANCE) if correlated else _ROUNDING
    guess = _FIRST_GUESS
    has_rough = unfolded.kernel is GAUSSIAN and (len(axes) == 2 or not correlated)
    if has_rough and (rough := if_compiled(_rough_normal_mass, unfolded, axes, box, correlated)):
        mass, error = rough
        if error <= max(tolerance, ROUNDING) * mass:
            return mass
        guess = max(mass / 2, error, SMALLEST_MASS)
    while True:
        amount = tolerance * guess / 2
        reach = float(unfolded.reach(amount / len(axes)))
        sides = [_images(unfolded, axis, box[axis], reach) for axis in axes.tolist()]
        if correlated:
            accuracy = Accuracy(amount, tolerance / 2, reach)
            mass, error = _correlated_mass(unfolded, axes, sides, accuracy)
        else:
            mass, error = _product_mass(unfolded, axes, sides, reach), 0.0
        # A compact kernel's sum drops nothing, and a tighter quadrature does not help sampling.
        if mass >= guess or guess <= SMALLEST_MASS or reach == 1 or error > 10 * amount:
            check_sampled_error(mass, error)
            return mass
        guess = max(mass / 2 if mass > 4 * amount else amount * guess, SMALLEST_MASS)


def _images(unfolded: Unfolded, axis: int, side: np.ndarray, reach: float) -> np.ndarray:
    """The images of one side of the box that are within reach of the domain."""
    if unfolded.domain.low[axis] == -math.inf and unfolded.domain.high[axis] == math.inf:
        return side[None]
    cells = unfolded.domain.cells(axis, reach * unfolded.scales[axis])
    return interval_images(unfolded.domain, axis, side[None], cells)[:, 0]


def _product_mass(
    unfolded: Unfolded, axes: np.ndarray, sides: list[np.ndarray], reach: float
) -> float:
    arguments, total = _products(unfolded, axes, sides)
    sums = np.empty(task_count(len(unfolded.free.points), SAMPLES_PER_TASK))
    run(sum_box_masses, len(sums), unfolded.kernel.shape, *arguments, reach, sums)
    return math.fsum(sums.tolist()) / total


def _rough_normal_mass(
    unfolded: Unfolded, axes: np.ndarray, box: np.ndarray, correlated: bool
) -> tuple[float, float]:
    """The mass, and a bound on its error, which is absolute and so too large in a far tail."""
    sides = [_images(unfolded, axis, box[axis], REACH) for axis in axes.tolist()]
    arguments, total = _products(unfolded, axes, sides)
    factor = on_axes(unfolded.free.bandwidth, axes).factor if correlated else None
    rule = _NO_RULE if factor is None else correlation_rule(*factor[1].tolist())
    sums = np.empty((task_count(len(unfolded.free.points), SAMPLES_PER_TASK), 2))
    run(sum_normal_products, len(sums), *arguments, rule, sums)
    masses, errors = sums.T.tolist()
    return math.fsum(masses) / total, sum(errors) / total + _LEFT_OUT * len(axes)


def _products(
    unfolded: Unfolded, axes: np.ndarray, sides: list[np.ndarray]
) -> tuple[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray], float]:
    """The arguments that the loops over products share, and the total of their weights."""
    points, weights = unfolded.free.points, unfolded.free.weights
    starts = np.array([0, *itertools.accumulate(map(len, sides))])
    arguments = (points, weights.for_loops, unfolded.scales, axes, starts, np.concatenate(sides))
    return arguments, weights.total


def _correlated_mass(
    unfolded: Unfolded, axes: np.ndarray, sides: list[np.ndarray], accuracy: Accuracy
) -> tuple[float, float]:
    free = unfolded.free
    if math.prod(map(len, sides)) > MOST_IMAGES:
        raise ValueError(TOO_MANY_IMAGES)
    points, bandwidth = free.points.take(axes, axis=1), on_axes(free.bandwidth, axes)
    shares = free.weights.shares()
    parts = [
        normal_box_mass(points, shares, bandwidth, np.array(box), accuracy)
        for box in itertools.product(*sides)
    ]
    return math.fsum(mass for mass, _ in parts), math.hypot(*(error for _, error in parts))
