"""The running sums of a mixed-precision method, and the error that each may still incur.

A query's sum is kept as `sums · 2^-shifts`, and the shift follows its largest terms. Each term that
is added earns the query `tolerance` times its value in slack. Dropping terms, or taking them in
float32, spends a bound on the error from that slack, and is allowed only if it leaves some. So the
error is within the tolerance of the sum at all times, whatever the order of the samples.
"""

from typing import NamedTuple

import numpy as np

from fastkde._runtime.elementary import (
    COARSE_EXP2_ERROR,
    LOG2_E,
    SINGLE_EXP2_ERROR,
    add_single_exp2,
    exp2,
    rough_exp2,
)
from fastkde._runtime.jit import inline
from fastkde._runtime.simd import SPAN, load, max_lanes, maximum, narrow, splat, sum_lanes, widen
from fastkde._sums.mixed.panels import STRIP, UNIT
from fastkde._sums.profile import Profile

DECAY = 1 - 4 * UNIT  # a factor on each update of the slack, so that rounding never adds to it
LARGEST_EXACT = 30.0  # log₂ of the shifted float64 term above which the shift moves
LARGEST_SINGLE = 60.0  # log₂ of the most that may be summed in float32
# No float32 term is below 2^-100, and a query starts with a little slack that it has not earned.
# Neither counts beside a sum this large. A query that ends with less is summed by another method.
_SMALLEST_SUM = 2.0**-20
_FIRST_SLACK = 2.0**-80
_SUMMING_ERROR = 72 * UNIT  # no float32 term goes through more additions
SHARE_DROPPED_UNSEEN = 0.1  # of the tolerance, for terms that are dropped without any accounting


class Precision(NamedTuple):
    tolerance: float  # what a term earns
    rough: bool  # whether float64 terms may use `rough_exp2`
    coarse: bool  # whether float32 terms use `add_coarse_exp2`
    term_error: float  # the relative error of a float32 term whose exponent is exact
    unit: float  # that of one rounding

    def typical_error(self, d: int, spread: float) -> float:
        """The usual bound on a term's error, where offsets have this square in bandwidths."""
        return self.term_error + 2 * (d + 10) * self.unit * spread + 1e-300


class RunningSums(NamedTuple):
    """The queries, and their sums so far. M is m padded to a multiple of `PADDING`."""

    points: np.ndarray  # (any, d)
    rows: np.ndarray  # (m,): those of `points` to sum at
    own: np.ndarray  # (M,): the position among the packed samples of one to skip, or -1
    sums: np.ndarray  # (M,)
    shifts: np.ndarray  # (M,), whole numbers
    slack: np.ndarray  # (M,) float32, shifted like the sums


PADDING = 32


def precision_for(profile: Profile, dtype: type) -> Precision:
    """For a method whose panels have this type."""
    allowed = 2.0**profile.log2_tolerance
    tolerance = 0.999 * (1 - SHARE_DROPPED_UNSEEN) * allowed / (1 + allowed)
    if dtype is np.float64:  # the profile has already set the error of `rough_exp2` aside
        return Precision(tolerance, profile.rough, False, 0.0, 2.0**-53)
    coarse = tolerance > 3 * COARSE_EXP2_ERROR
    error = COARSE_EXP2_ERROR if coarse else SINGLE_EXP2_ERROR
    return Precision(tolerance, profile.rough, coarse, 1.01 * (error + _SUMMING_ERROR), UNIT)


def start_sums(
    queries: np.ndarray,
    rows: np.ndarray,
    extra: np.ndarray | None,
    own: np.ndarray | None,
    tolerance: float,
    deepest: float,
) -> RunningSums:
    """Sums that hold `extra[rows]`. Those that end below about 2^-`deepest` are given up."""
    m, size = len(rows), len(rows) + -len(rows) % PADDING
    sums, shifts, skipped = np.zeros(size), np.full(size, deepest), np.full(size, -1)
    if extra is not None:
        sums[:m], powers = np.frexp(extra[rows])
        np.copyto(shifts[:m], -powers, where=sums[:m] > 0)
    if own is not None:
        skipped[:m] = own
    slack = (tolerance * sums + _FIRST_SLACK).astype(np.float32)
    return RunningSums(queries, rows, skipped, sums, shifts, slack)


def finish_sums(running: RunningSums) -> tuple[np.ndarray, np.ndarray]:
    """(m,) natural logs of the sums, and the positions of those that were given up."""
    sums, shifts = running.sums[: len(running.rows)], running.shifts[: len(running.rows)]
    logs = np.log(np.maximum(sums, _SMALLEST_SUM)) - shifts / LOG2_E
    return logs, np.flatnonzero(sums < _SMALLEST_SUM)


@inline
def follow_peak(running: RunningSums, query: int, log2_peak: float) -> None:
    """Shift a query's sum so that a term of 2^`log2_peak` is about 1."""
    shift = -np.ceil(log2_peak)
    factor = 2.0 ** (shift - running.shifts[query])
    running.sums[query] *= factor
    running.slack[query] *= factor
    running.shifts[query] = shift


@inline
def add_to_sum(running: RunningSums, query: int, value: float, earned: float) -> None:
    """`earned` is the slack that the value brings, less its own error."""
    running.sums[query] += value
    running.slack[query] = (running.slack[query] + earned) * DECAY


@inline
def sum_of_powers(precision: Precision, powers: np.ndarray, constant: float) -> float:
    """Σ 2^(power + constant), in the type of `powers`."""
    if powers.itemsize == 4:
        totals = splat(np.float32(0), STRIP)
        for i in range(0, len(powers), STRIP):
            totals = add_single_exp2(narrow(load(powers, i, STRIP)) + constant, totals)
        return np.float64(sum_lanes(totals))
    total = splat(0.0, SPAN)
    for i in range(0, len(powers), SPAN):
        x = widen(load(powers, i, SPAN)) + constant
        total += rough_exp2(x) if precision.rough else exp2(x)
    return sum_lanes(total)


@inline
def largest(values: np.ndarray) -> float:
    peaks = load(values, 0, SPAN)
    for i in range(SPAN, len(values), SPAN):
        peaks = maximum(peaks, load(values, i, SPAN))
    return np.float64(max_lanes(peaks))


@inline
def add_exact_terms(
    precision: Precision, running: RunningSums, query: int, terms: np.ndarray
) -> None:
    """Add terms in float64, given as their unshifted log₂. Their number is a multiple of `SPAN`."""
    peak = largest(terms)
    if peak + running.shifts[query] > LARGEST_EXACT:
        follow_peak(running, query, peak)
    value = sum_of_powers(precision, terms, running.shifts[query])
    add_to_sum(running, query, value, precision.tolerance * value)
