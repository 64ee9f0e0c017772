"""Sums of a user's own kernel. Nothing is known of its shape, so every pair is computed."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from fastkde._kernels.user_loops import user_loop
from fastkde._runtime.slices import run, task_count

_PAIRS_PER_TASK = 1 << 17
_RAYS, _LOG_STEP = 2048, 0.125
_LOG_RADII = np.arange(-25, 12, _LOG_STEP)
_VALUES_PER_BATCH = 1 << 18
_USUAL_REACH = 10.0  # bandwidths; farther out, a sound formula may overflow to inf / inf
_MASS_TOLERANCE, _STANDARD_ERRORS = 0.01, 6
_WIDEST_MEASURED = 64  # columns
_FEWEST_EFFECTIVE_RAYS = 200
_HEAVIEST_RAY = 100  # times the mean


def kernel_values(function: Callable[..., float], u: np.ndarray) -> np.ndarray:
    """The kernel at each row of u."""
    return user_sums(function, np.zeros((1, u.shape[1])), np.ones(1), u, False)


def user_kernel_spread(function: Callable[..., float], d: int) -> float:
    """The root mean square of a coordinate under the kernel."""
    _, masses, moments, _ = _on_random_rays(function, d)
    if not 0 <= moments[-1] < 1e-5 * moments.sum() < np.inf:
        raise ValueError(
            "A bandwidth selector needs a kernel with a finite variance, and this kernel shows "
            "none. Pass the bandwidth as a number."
        )
    return math.sqrt(moments.sum() / masses.sum() / d)


@functools.lru_cache(maxsize=64)
def check_unit_mass(function: Callable[..., float], d: int) -> None:
    """Raise `ValueError` if the kernel's mass in d dimensions is clearly not 1.

    Rays can miss mass but cannot invent it. So too much always counts, and too little only if the
    mass is spread evenly over the rays, and has died away at their ends.
    """
    if d > _WIDEST_MEASURED:
        return
    by_ray, by_radius, _, valid = _on_random_rays(function, d)
    if not (valid and (mass := by_ray.mean())):
        return
    # A lopsided kernel may hide its mass near an axis or the diagonal, where few random rays go.
    special = np.vstack([np.eye(d), np.full(d, d**-0.5)])
    heaviest = _integrate(function, np.vstack([special, -special])).by_ray.max()
    complete = (
        max(by_radius[0], by_radius[-1]) < 1e-5 * mass
        and _RAYS / np.mean((by_ray / mass) ** 2) > _FEWEST_EFFECTIVE_RAYS
        and heaviest < _HEAVIEST_RAY * mass
    )
    if not complete:  # a lower bound, which no lucky ray can inflate
        by_ray = np.minimum(by_ray, np.quantile(by_ray, 0.98))
    pairs = by_ray.reshape(-1, 2).mean(axis=1)  # of opposite rays
    mass, error = pairs.mean(), _STANDARD_ERRORS * pairs.std() / math.sqrt(len(pairs))
    if (abs(mass - 1) if complete else mass - 1) > _MASS_TOLERANCE + error:
        measured = f"about {mass:.3g}" if complete else f"at least {mass - error:.3g}"
        if complete and error > 0.03 * mass:
            measured += f" (give or take {error / 2 / mass:.0%})"
        raise ValueError(
            f"kernel must integrate to 1, but in {d} dimension{'s' * (d > 1)} its mass is "
            f"{measured}. Divide the function by its mass."
        )


class _RayIntegrals(NamedTuple):
    by_ray: np.ndarray  # (rays,), the mass if the kernel were in every direction as on this ray
    by_radius: np.ndarray  # (radii,), the mass of each shell
    moments: np.ndarray  # (radii,), each shell's part of ∫ |u|² K(u) du
    valid: bool  # whether no value within the usual reach was negative, infinite or NaN


@functools.lru_cache(maxsize=64)
def _on_random_rays(function: Callable[..., float], d: int) -> _RayIntegrals:
    directions = np.random.default_rng(0).standard_normal((_RAYS // 2, d)).repeat(2, axis=0)
    directions *= np.sign(directions[:, :1]) / np.linalg.norm(directions, axis=1, keepdims=True)
    directions[1::2] *= -1
    return _integrate(function, directions)


def _integrate(function: Callable[..., float], directions: np.ndarray) -> _RayIntegrals:
    """∫ K is the sphere's area times the mean of ∫ K(r θ) rᵈ d(log r) over the rows θ."""
    n_rays, d = directions.shape
    log_cell = math.log(2 * _LOG_STEP) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)
    # Each ray has its own offset, so that the edge of a support falls evenly between nodes.
    offsets = _LOG_STEP * np.arange(0.5, n_rays)[:, None] / n_rays
    by_ray, (by_radius, moments), valid = np.empty(n_rays), np.zeros((2, len(_LOG_RADII))), True
    step = task_count(_VALUES_PER_BATCH, len(_LOG_RADII) * d)
    for start in range(0, n_rays, step):
        rays = slice(start, start + step)
        radii = np.exp(log_radii := _LOG_RADII + offsets[rays])
        u = (radii[:, :, None] * directions[rays, None]).reshape(-1, d)
        values = _unchecked_sums(function, np.zeros((1, d)), np.ones(1), u, False)
        finite = np.isfinite(values := values.reshape(radii.shape))
        valid = valid and bool(finite[radii < _USUAL_REACH].all())
        with np.errstate(divide="ignore", under="ignore"):
            logs = np.log(np.where(finite, values, 0)) + d * log_radii + log_cell
            shells = np.exp(np.minimum(logs, 300))  # their squares stay finite
            by_ray[rays] = shells.sum(axis=1)
            by_radius += shells.sum(axis=0) / n_rays
            moments += (shells * radii**2).sum(axis=0) / n_rays
    return _RayIntegrals(by_ray, by_radius, moments, valid)


def user_sums(
    function: Callable[..., float],
    points: np.ndarray,
    weights: np.ndarray,
    queries: np.ndarray,
    skip_own: bool,
) -> np.ndarray:
    sums = _unchecked_sums(function, points, weights, queries, skip_own)
    if not np.isfinite(sums).all():
        raise ValueError("kernel returned a negative, infinite or NaN value; it must be a density.")
    return sums


def _unchecked_sums(
    function: Callable[..., float],
    points: np.ndarray,
    weights: np.ndarray,
    queries: np.ndarray,
    skip_own: bool,
) -> np.ndarray:
    per_task = max(1, _PAIRS_PER_TASK // len(points))
    parts = np.empty((task_count(len(points), _PAIRS_PER_TASK), len(queries)))
    n_tasks = len(parts) * task_count(len(queries), per_task)
    try:
        run(user_loop(function), n_tasks, points, weights, queries, skip_own, per_task, parts)
    except (NumbaError, UnsupportedBytecodeError, TypeError) as error:
        raise TypeError(
            "kernel must be a function that Numba can compile, from a float64 vector u to one "
            f"number. Numba says: {error}"
        ) from error
    except IndexError as error:
        raise ValueError(f"kernel reads past the {points.shape[1]} entries of u.") from error
    return parts.sum(axis=0)
