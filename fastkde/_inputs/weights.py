"""Arithmetic on positive weights that neither overflows nor cancels."""

import math
import sys
from functools import cached_property

import numpy as np

from fastkde._inputs.picking import VALUES_PER_TASK, count_ends, index_bins
from fastkde._inputs.weight_loops import unit_of_weights, weight_range, weight_sums
from fastkde._runtime.slices import run, task_count

_HEAVIEST = 900  # log₂ of the largest centred weight, which leaves room for sums
_FEWEST_TO_INDEX = 1024  # values to look up
_PLAIN = (2.0**-20, 2.0**20)  # a heaviest weight that needs no scaling, even in single precision
_NEAR_ENOUGH = 32  # powers of two from the centre, which are not worth a copy


class Weights:
    """The positive weights of n rows, on whichever scale a computation needs.

    `given` is (n,), or None if all are 1. Every scaling is by a power of two, and so is exact.
    """

    def __init__(self, given: np.ndarray | None, n: int) -> None:
        self.given, self.n = given, n

    @cached_property
    def unit(self) -> float:
        """The power of two that the weights are divided by to give `relative`."""
        heaviest = self._range[1]
        return 1.0 if _PLAIN[0] <= heaviest <= _PLAIN[1] else unit_of_weights(heaviest)

    @cached_property
    def relative(self) -> np.ndarray | None:
        """(n,) weights with the heaviest near 1, so that squares are in range. None if all are 1.

        Very light ones may underflow.
        """
        if self.given is None or self.unit == 1:
            return self.given
        with np.errstate(under="ignore"):
            return self.given / self.unit

    @property
    def for_loops(self) -> np.ndarray:
        """`relative`, or an empty array, which is how compiled loops take weights of 1."""
        return np.empty(0) if self.relative is None else self.relative

    @cached_property
    def sums(self) -> tuple[float, float]:
        """The sum of the `relative` weights, and the sum of their squares."""
        if self.given is None:
            return float(self.n), float(self.n)
        return weight_sums(self.given, self.unit)

    @property
    def total(self) -> float:
        """The sum of the `relative` weights."""
        return self.sums[0]

    @property
    def log_total(self) -> float:
        """The log of the sum of the weights as given."""
        return math.log(self.total) + math.log(self.unit)

    @property
    def effective_size(self) -> float:
        """Kish's (Σ w)² / Σ w²."""
        return self.total * self.total / self.sums[1]

    def shares(self) -> np.ndarray:
        """Each row's share of the total weight, (n,)."""
        with np.errstate(under="ignore"):
            return (np.ones(self.n) if self.relative is None else self.relative) / self.total

    @cached_property
    def centred(self) -> np.ndarray | None:
        """(n,) weights whose range is centred near 1, so that light ones count in a far tail.

        None if they are all equal.
        """
        lightest, heaviest = self._range
        if self.given is None or lightest == heaviest:
            return None
        low, high = math.frexp(lightest)[1], math.frexp(heaviest)[1]
        power = min(max((low + high) // 2, high - _HEAVIEST, -1000), 1000)
        if abs(power) < _NEAR_ENOUGH and high - low < _HEAVIEST:
            return self.given
        with np.errstate(under="ignore"):
            scaled = self.given * 2.0**-power
        return np.maximum(scaled, sys.float_info.min, out=scaled)

    @cached_property
    def log_centred_total(self) -> float:
        """The log of the sum of the `centred` weights."""
        return math.log(self.n if self.centred is None else weight_sums(self.centred, 1.0)[0])

    def kept_when_left_out(self, *, frequencies: bool) -> np.ndarray:
        """(n,): what stays of each row's `centred` weight without it, or without one copy."""
        if not frequencies or self.given is None:
            return np.zeros(self.n)
        kept = np.maximum(self.given - 1, 0) / self.given
        return kept if self.centred is None else kept * self.centred

    def draw_rows(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """(count,) independent rows, each with a chance in proportion to its weight."""
        if self.given is None:
            return generator.integers(self.n, size=count)
        return rows_at(self._running, generator.random(count) * self._running[-1])

    def even_rows(self, count: int) -> np.ndarray:
        """(count,) rows, at the middles of equal shares of the running weight."""
        if self.given is None:
            return np.arange(1, 2 * count, 2) * self.n // (2 * count)
        middles = np.arange(0.5, count) * (self._running[-1] / count)
        return self._running[:-1].searchsorted(middles, "right")

    def take(self, rows: np.ndarray) -> Weights:
        """The weights of the rows with these numbers."""
        return Weights(None if self.given is None else self.given[rows], len(rows))

    @cached_property
    def _range(self) -> tuple[float, float]:
        return (1.0, 1.0) if self.given is None else weight_range(self.given)

    @cached_property
    def _running(self) -> np.ndarray:
        return np.cumsum(self.for_loops)


def weight_of_others(weights: np.ndarray) -> np.ndarray:
    """For each row, the total of the other rows, even where its own weight dwarfs theirs."""
    top = int(weights.argmax())
    rest = weight_sums(weights[:top], 1.0)[0] + weight_sums(weights[top + 1 :], 1.0)[0]
    others = (rest + weights[top]) - weights
    others[top] = rest
    return others


def group_totals(weights: np.ndarray | None, groups: np.ndarray) -> np.ndarray:
    """Each group's weight. Long sums are made in runs, which keeps their rounding small."""
    size = int(groups.max()) + 1
    step = len(groups) if weights is None else max(4096, 4 * size)
    totals = np.zeros(size)
    for start in range(0, len(groups), step):
        rows = slice(start, start + step)
        totals += np.bincount(groups[rows], None if weights is None else weights[rows], size)
    return totals


def rest_of_group(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each of n rows, the total weight of the other rows in its group. All are (n,)."""
    totals = group_totals(weights, groups)[groups]
    dominant = weights > 0.75 * totals
    if not dominant.any():
        return totals - weights
    minor = group_totals(np.where(dominant, 0.0, weights), groups)[groups]
    return np.where(dominant, minor, totals - weights)


def rows_at(totals: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each of (m,) values, the first row whose running total exceeds it, or the last row."""
    if len(values) < max(_FEWEST_TO_INDEX, len(totals) // 32):
        return totals[:-1].searchsorted(values, "right")
    starts, rows = np.zeros(len(totals) + 2, np.int32), np.empty(len(values), np.int64)
    index_bins(totals, starts)
    n_tasks = task_count(len(values), VALUES_PER_TASK)
    run(count_ends, n_tasks, totals, starts, values, rows)
    return rows


def log_sum(logs: np.ndarray) -> np.ndarray:
    """log Σ exp over the first axis."""
    top = np.maximum(logs.max(axis=0), np.finfo(float).min)
    with np.errstate(divide="ignore", under="ignore"):
        return top + np.log(np.exp(logs - top).sum(axis=0))
