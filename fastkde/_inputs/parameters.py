"""Checking parameters: lengths, counts, fractions, choices and seeds."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkde._inputs.conversion import real_array


def read_lengths(value: ArrayLike, d: int, argument: str) -> np.ndarray:
    """A positive length for each axis, from one number or d of them."""
    lengths = np.array(real_array(value, argument), dtype=np.float64)
    if lengths.shape not in ((), (d,)):
        raise ValueError(
            f"{argument} must be a number or one for each of the {d} columns, "
            f"not an array of shape {lengths.shape}."
        )
    if not all(0 < length < math.inf for length in lengths.flat):
        raise ValueError(f"{argument} must be positive and finite, not {value!r}.")
    return np.full(d, lengths)


def read_count(value: Any, argument: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{argument} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def read_fraction(value: Any, argument: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{argument} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def read_choice(value: Any, choices: Collection[str], argument: str) -> str:
    if not isinstance(value, str) or value not in choices:
        options = ", ".join(map(repr, choices))
        raise ValueError(f"{argument} must be one of {options}, not {value!r}.")
    return value


def read_generator(random_state: Any) -> np.random.Generator:
    """A generator from None, a seed, a `Generator` or a `RandomState`, which it advances."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**32, size=4, dtype=np.uint32)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"random_state must be None, a seed or a NumPy generator, not {random_state!r}."
        ) from error
