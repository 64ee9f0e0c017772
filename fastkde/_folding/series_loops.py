"""Sums of products of sines and cosines, over points and over terms.

An axis of order K has the 2K + 1 waves 1, cos θ, sin θ, …, cos Kθ, sin Kθ, and a term is a product
of one wave from each axis. A block of points lies across the lanes, with its waves in a table.
"""

from typing import NamedTuple

import numpy as np

from fastkde._runtime.bins import at
from fastkde._runtime.elementary import quarter_cosine
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    SPAN,
    Vector,
    floor,
    fma,
    load,
    splat,
    store,
    sum_lanes,
    to_cache_line,
    where,
)

BLOCK = 3 * SPAN  # twelve registers, which any processor has to spare


class Waves(NamedTuple):
    """θ = 2π (x − origin) / cycle. Each array is (d,)."""

    origins: np.ndarray
    cycles: np.ndarray
    orders: np.ndarray


class SeriesTerms(NamedTuple):
    """Some terms, in runs that differ only on the last axis. A wave is its offset in the table."""

    shared: np.ndarray  # (runs, d − 1)
    starts: np.ndarray  # (runs + 1,)
    last: np.ndarray  # (terms,)
    places: np.ndarray  # (terms,): in a flattened array with an axis of waves for each column
    table_size: int


def terms_of(mask: np.ndarray) -> SeriesTerms:
    """The terms where such an array holds. Like runs are neighbours, which suits the cache."""
    offsets, rows = np.cumsum((0, *mask.shape)), mask.reshape(-1, mask.shape[-1])
    runs, counts = np.flatnonzero(rows.any(axis=1)), rows.sum(axis=1)
    runs = runs[np.lexsort((counts[runs], rows[runs].argmax(axis=1)))]
    firsts = runs * mask.shape[-1]
    shared = (np.column_stack(np.unravel_index(firsts, mask.shape))[:, :-1] + offsets[:-2]) * BLOCK
    owners, waves = rows[runs].nonzero()
    starts, last = np.append(0, counts[runs].cumsum()), (waves + offsets[-2]) * BLOCK
    return SeriesTerms(shared, starts, last, firsts[owners] + waves, int(offsets[-1]) * BLOCK)


@helper
def _fill_table(waves: Waves, points: np.ndarray, weights: np.ndarray, table: np.ndarray) -> None:
    """The waves of up to `BLOCK` points. Those of the last axis are multiplied by the `weights`."""
    d, start = points.shape[1], 0
    for axis in range(d):
        for lane in range(BLOCK):
            table[at(start + lane)] = points[at(min(lane, len(points) - 1)), axis]
        for lane in range(0, BLOCK, SPAN):
            place = start + lane
            turns = (load(table, place, SPAN) - waves.origins[axis]) / waves.cycles[axis]
            turns = 2.0 * (turns - floor(turns + 0.5))
            half_cosine, half_sine = quarter_cosine(turns), quarter_cosine(1.0 - abs(turns))
            step_cosine = (half_cosine - half_sine) * (half_cosine + half_sine)
            step_sine = where(turns < 0.0, -half_sine, half_sine) * half_cosine * 2.0
            cosine = load(weights, lane, SPAN) if axis == d - 1 else splat(1.0, SPAN)
            sine = splat(0.0, SPAN)
            store(table, place, cosine)
            for _ in range(waves.orders[axis]):
                cosine, sine = (
                    fma(cosine, step_cosine, -(sine * step_sine)),
                    fma(cosine, step_sine, sine * step_cosine),
                )
                place += 2 * BLOCK
                store(table, place - BLOCK, cosine)
                store(table, place, sine)
        start += (2 * waves.orders[axis] + 1) * BLOCK


@inline
def _parts(table: np.ndarray, wave: int) -> tuple[Vector, Vector, Vector]:
    a, b = load(table, wave, SPAN), load(table, wave + SPAN, SPAN)
    return a, b, load(table, wave + 2 * SPAN, SPAN)


@inline
def _add_over_points(terms: SeriesTerms, table: np.ndarray, sums: np.ndarray) -> None:
    for run in range(len(terms.shared)):
        a = b = c = splat(1.0, SPAN)
        for axis in range(terms.shared.shape[1]):
            x, y, z = _parts(table, terms.shared[run, axis])
            a, b, c = a * x, b * y, c * z
        for term in range(terms.starts[run], terms.starts[run + 1]):
            x, y, z = _parts(table, terms.last[at(term)])
            sums[at(term)] += sum_lanes(fma(a, x, fma(b, y, c * z)))


@inline
def _add_over_terms(
    terms: SeriesTerms, table: np.ndarray, coefficients: np.ndarray, sums: np.ndarray
) -> None:
    for run in range(len(terms.shared)):
        a = b = c = splat(0.0, SPAN)
        for term in range(terms.starts[run], terms.starts[run + 1]):
            (x, y, z), factor = _parts(table, terms.last[at(term)]), coefficients[at(term)]
            a, b, c = fma(x, factor, a), fma(y, factor, b), fma(z, factor, c)
        for axis in range(terms.shared.shape[1]):
            x, y, z = _parts(table, terms.shared[run, axis])
            a, b, c = a * x, b * y, c * z
        x, y, z = _parts(sums, 0)
        store(sums, 0, x + a)
        store(sums, SPAN, y + b)
        store(sums, 2 * SPAN, z + c)


@parallel
def sum_over_points(
    task: int,
    waves: Waves,
    terms: SeriesTerms,
    points: np.ndarray,
    weights: np.ndarray,
    per_task: int,
    sums: np.ndarray,
) -> None:
    """Add Σ weight · term over a task's points to the row `sums[task]`. Empty weights are 1."""
    memory, amplitudes = np.empty(terms.table_size + 8), np.empty(BLOCK)
    table, stop = memory[to_cache_line(memory) :], min((task + 1) * per_task, len(points))
    for first in range(task * per_task, stop, BLOCK):
        count = min(BLOCK, stop - first)
        for lane in range(BLOCK):
            amplitudes[lane] = lane < count
        for lane in range(count if len(weights) else 0):
            amplitudes[lane] = weights[at(first + lane)]
        _fill_table(waves, points[first : first + count], amplitudes, table)
        _add_over_points(terms, table, sums[task])


@parallel
def sum_over_terms(
    task: int,
    waves: Waves,
    terms: SeriesTerms,
    points: np.ndarray,
    coefficients: np.ndarray,
    per_task: int,
    sums: np.ndarray,
) -> None:
    """Write Σ coefficient · term at each of a task's points."""
    memory = np.empty(terms.table_size + BLOCK + 8)
    lanes, stop = memory[to_cache_line(memory) :], min((task + 1) * per_task, len(points))
    table = lanes[BLOCK:]
    for first in range(task * per_task, stop, BLOCK):
        count = min(BLOCK, stop - first)
        for lane in range(BLOCK):
            lanes[lane] = 1.0
        _fill_table(waves, points[first : first + count], lanes, table)
        for lane in range(BLOCK):
            lanes[lane] = 0.0
        _add_over_terms(terms, table, coefficients, lanes)
        for lane in range(count):
            sums[at(first + lane)] = lanes[lane]
