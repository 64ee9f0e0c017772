"""Evenly spread points, whose averages converge faster than those of random ones."""

import math

import numpy as np


def lattice_points(size: int, shifts: np.ndarray) -> np.ndarray:
    """(len(shifts), size) values in [0, 1), each row moved by its shift.

    The first row ascends in equal steps. The others step by the golden ratio and then by the square
    roots of primes, which is Richtmyer's sequence.
    """
    roots = np.sqrt(_primes(len(shifts)))
    steps = np.append((math.sqrt(5) - 1) / 2, np.delete(roots, np.flatnonzero(roots == 5**0.5)))
    points = np.empty((len(shifts), size))
    points[0] = (np.arange(size) + shifts[0]) / size
    points[1:] = steps[: len(shifts) - 1, None] % 1 * np.arange(size) + shifts[1:, None]
    points -= np.floor(points)
    return points


def _primes(count: int) -> np.ndarray:
    is_prime = np.ones(20 * count + 10, np.bool_)  # enough for far more columns than are allowed
    is_prime[:2] = False
    for factor in range(2, math.isqrt(len(is_prime)) + 1):
        is_prime[factor * factor :: factor] = False
    return np.flatnonzero(is_prime)[:count]
