"""Evenly spread points, whose averages converge faster than those of random ones."""

import math

import numpy as np


def lattice_steps(d: int) -> np.ndarray:
    """Point i of Richtmyer's sequence is (i · steps + shifts) mod 1, for any shifts.

    The steps are the golden ratio and then the square roots of primes. Together with i itself, the
    points fill a cube of d + 1 dimensions.
    """
    roots = np.sqrt(_primes(d + 1))
    return np.append((math.sqrt(5) - 1) / 2, roots[roots != 5**0.5])[:d] % 1


def _primes(count: int) -> np.ndarray:
    is_prime = np.ones(20 * count + 10, np.bool_)  # enough for far more columns than are allowed
    is_prime[:2] = False
    for factor in range(2, math.isqrt(len(is_prime)) + 1):
        is_prime[factor * factor :: factor] = False
    return np.flatnonzero(is_prime)[:count]
