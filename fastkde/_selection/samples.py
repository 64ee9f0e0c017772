"""Checked samples with their weights, as the selectors and the kernel sums take them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastkde._geometry.domain import Domain
from fastkde._inputs.columns import Columns
from fastkde._inputs.tables import read_samples, read_weights
from fastkde._inputs.weight_loops import weight_range, weight_sums
from fastkde._inputs.weights import Weights
from fastkde._moments.moments import Moments


class Population(NamedTuple):
    """What is known of the data that some samples were drawn from, which is not in memory."""

    size: float
    moments: Moments | None  # if a selector needs them


class Samples(NamedTuple):
    points: np.ndarray  # (n, d), finite
    weights: np.ndarray | None  # positive
    frequencies: bool  # whether a weight counts copies of its row, or is only relative
    columns: Columns
    domain: Domain | None = None  # if any, `points` are within its bounds and unrolled by it
    population: Population | None = None  # if these are a draw; a bandwidth is chosen for that

    def size(self) -> float:
        """The number of observations: the copies, or Kish's effective size for relative weights."""
        if self.weights is None:
            return len(self.points)
        if self.frequencies:
            return min(weight_sums(self.weights, 1.0)[0], 1e300)
        return Weights(self.weights, len(self.points)).effective_size

    def thinning(self) -> float:
        """How many observations the population has for each one here."""
        return 1.0 if self.population is None else max(self.population.size / self.size(), 1.0)


def read_weighted(
    X: ArrayLike,
    weights: ArrayLike | None,
    argument: str,
    *,
    frequencies: bool = False,
    copy: bool = True,
    chunk: bool = False,
) -> tuple[Samples, np.ndarray | None]:
    """The samples that have weight, and a mask of those rows if any were dropped.

    One `chunk` of larger data may have no rows or no weight.
    """
    table = read_samples(X, allow_empty=chunk)
    checked = read_weights(weights, len(table.values), argument, allow_zero=chunk)
    if checked is None or weight_range(checked)[0] > 0:
        return Samples(table.points(copy=copy), checked, frequencies, table.columns), None
    present = checked > 0
    return Samples(table.points()[present], checked[present], frequencies, table.columns), present
