"""The two loops over rows: a mixture's log-density, and the sums from which EM improves it.

Both lay out a block of rows as the loops of a single Gaussian do, and then run those loops on the
offsets from each component's mean. So no digits cancel, however far apart the components are.
"""

import sys

import numpy as np

from fastkde._moments.loops import (
    BLOCK,
    PITCH,
    PRODUCTS,
    SQUARES,
    SUM,
    WIDE,
    add_diagonal_form,
    add_products,
    add_triangular_form,
    lay_out,
)
from fastkde._runtime.bins import at
from fastkde._runtime.elementary import LOG2_E, exp2, log
from fastkde._runtime.jit import helper
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    bits,
    fma,
    lane_numbers,
    load,
    maximum,
    splat,
    sqrt,
    store,
    sum_lanes,
    to_cache_line,
    where,
)

# (unit, zeros, means, inverses, log_peaks): the term of component k at x is
# log_peaks[k] − |inverses[k] (x·unit − means[k])|² / 2. Each inverse is a `QuadraticForm`'s A.
Terms = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
# (log_floor, depth): a row is ignored if all its terms are under the floor, and a term if it is
# more than `depth` under the row's largest.
Limits = tuple[float, float]

WEIGHT = 2  # the row of a component's sums that starts with its weight
_LOWEST = -sys.float_info.max
NEGLIGIBLE = 45.0  # nats below the largest term


@helper
def _squared_distances(
    terms: Terms, k: int, block: np.ndarray, count: int, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Put the Mahalanobis distances of a block's rows from component k in `out`."""
    unit, zeros, means, inverses, _ = terms
    if len(unit) <= 2:  # a tile of the general loop would be mostly padding
        last, row = len(unit) - 1, min(len(unit), inverses.shape[1]) - 1
        a, c = inverses[k, 0, 0], inverses[k, row, last] * last
        b, first_mean, last_mean = inverses[k, row, 0] * row, means[k, 0], means[k, last]
        for i in range(0, count, WIDE):
            x, y = (
                load(block, i, WIDE) - first_mean,
                load(block, last * PITCH + i, WIDE) - last_mean,
            )
            u, v = x * a, fma(x, b, y * c)
            store(out, i, fma(u, u, v * v))
        return
    for axis in range(len(unit)):
        mean = means[k, axis]
        for i in range(axis * PITCH, axis * PITCH + count, WIDE):
            store(offsets, i, load(block, i, WIDE) - mean)
    for i in range(0, count, WIDE):
        store(out, i, splat(0.0, WIDE))
    form = unit, zeros, inverses[k], zeros
    if inverses.shape[1] == 1:
        add_diagonal_form(form, offsets, count, (0, len(unit)), out)
    else:
        add_triangular_form(form, offsets, count, out)


@parallel
def log_densities(
    task: int, rows_per_task: int, points: np.ndarray, terms: Terms, out: np.ndarray
) -> None:
    """Set `out` to log Σₖ exp(term k) for each row. The sum is kept beside its largest term."""
    (n, d), (unit, zeros, _, _, log_peaks) = points.shape, terms
    size = len(zeros) * PITCH
    memory = np.zeros(2 * size + 3 * PITCH + 8)
    block = memory[to_cache_line(memory) :]
    offsets, squares = block[size:], block[2 * size :]
    tops, totals = squares[PITCH:], squares[2 * PITCH :]
    stop = min(n, (task + 1) * rows_per_task)
    for start in range(task * rows_per_task, stop, BLOCK):
        count = min(BLOCK, stop - start)
        lay_out(
            (points.reshape(-1), n, d, d, 1), (start, start + count), (0, d), unit, zeros, block
        )
        for i in range(0, count, WIDE):
            store(tops, i, splat(_LOWEST, WIDE))
            store(totals, i, splat(1.0, WIDE))
        for k in range(len(log_peaks)):
            _squared_distances(terms, k, block, count, offsets, squares)
            for i in range(0, count, WIDE):
                term = maximum(fma(load(squares, i, WIDE), -0.5, log_peaks[k]), _LOWEST)
                top, total = load(tops, i, WIDE), load(totals, i, WIDE)
                if bits(term - top > -NEGLIGIBLE):
                    ratio = exp2(-LOG2_E * abs(term - top))
                    store(totals, i, where(term > top, fma(total, ratio, 1.0), total + ratio))
                    store(tops, i, maximum(term, top))
        for i in range(0, count, WIDE):
            store(tops, i, load(tops, i, WIDE) + log(load(totals, i, WIDE)))
        for row in range(count):
            out[start + row] = tops[row]


@helper
def _to_terms(log_peak: float, count: int, squares: np.ndarray, tops: np.ndarray) -> None:
    """Turn a component's squared distances into its terms, and keep each row's largest term."""
    for i in range(0, count, WIDE):
        term = fma(load(squares, i, WIDE), -0.5, log_peak)
        store(squares, i, term)
        store(tops, i, maximum(term, load(tops, i, WIDE)))


@helper
def _to_roots(
    depth: float,
    count: int,
    terms: np.ndarray,
    tops: np.ndarray,
    totals: np.ndarray,
    places: np.ndarray,
) -> int:
    """Turn a component's terms into √exp(term − top), and add the squares of those to `totals`.

    Vectors of rows that are all over `depth` below their tops are dropped. The others are packed
    together, and `places` lists their first rows. Gives their number.
    """
    found = 0
    for i in range(0, count, WIDE):
        gap = load(terms, i, WIDE) - load(tops, i, WIDE)
        store(terms, found * WIDE, gap)
        places[at(found)] = i
        found += bits(gap > -depth) != 0
    for i in range(found):
        gap, place = load(terms, i * WIDE, WIDE), places[at(i)]
        root = where(gap > -depth, exp2(0.5 * LOG2_E * gap), 0.0)
        store(terms, i * WIDE, root)
        store(totals, place, fma(root, root, load(totals, place, WIDE)))
    return found


@helper
def _to_factors(
    log_floor: float, count: int, tops: np.ndarray, totals: np.ndarray, weights: np.ndarray
) -> float:
    """Turn the rows' weights w into √(w / total). Gives Σ w log p."""
    likelihood = splat(0.0, WIDE)
    for i in range(0, count, WIDE):
        top, total = load(tops, i, WIDE), maximum(load(totals, i, WIDE), 1.0)
        counted = (lane_numbers(WIDE) < count - i) & (top > log_floor)
        weight = where(counted, load(weights, i, WIDE), 0.0)
        store(weights, i, sqrt(weight / total))
        likelihood = fma(weight, top + log(total), likelihood)
    return sum_lanes(likelihood)


@helper
def _add_moments(
    mean: np.ndarray,
    block: np.ndarray,
    found: int,
    roots: np.ndarray,
    factors: np.ndarray,
    offsets: np.ndarray,
    places: np.ndarray,
    sums: np.ndarray,
) -> None:
    """With y = x − mean, add Σ w r, Σ w r y, Σ w r y² and, if there is room, Σ w r y yᵀ.

    Here r is the component's share of the density at a row, and √(w r) is root · factor.
    """
    weight = splat(0.0, WIDE)
    for i in range(found):
        root = load(roots, i * WIDE, WIDE) * load(factors, places[at(i)], WIDE)
        store(roots, i * WIDE, root)
        weight = fma(root, root, weight)
    sums[WEIGHT, 0] += sum_lanes(weight)
    for axis in range(len(mean)):
        total = squares = splat(0.0, WIDE)
        centre = mean[axis]
        for i in range(found):
            root = load(roots, i * WIDE, WIDE)
            y = (load(block, axis * PITCH + places[at(i)], WIDE) - centre) * root
            store(offsets, axis * PITCH + i * WIDE, y)
            total, squares = fma(y, root, total), fma(y, y, squares)
        sums[SUM, axis] += sum_lanes(total)
        sums[SQUARES, axis] += sum_lanes(squares)
    if len(sums) > PRODUCTS:
        add_products(offsets, found * WIDE, sums)


@parallel
def sum_statistics(
    task: int,
    jobs_per_task: int,
    jobs: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    terms: Terms,
    limits: Limits,
    sums: np.ndarray,
    likelihoods: np.ndarray,
) -> None:
    """For each job (mixture, start, stop), add to `sums[job]`, which is (K, rows, columns), the
    moments that those rows give each of that mixture's K components. Empty `weights` mean 1.
    """
    (n, d), (unit, zeros, means, _, log_peaks), K = points.shape, terms, sums.shape[1]
    size = len(zeros) * PITCH
    memory = np.zeros(2 * size + (K + 3) * PITCH + 8)
    block = memory[to_cache_line(memory) :]
    offsets, factors = block[size:], block[2 * size :]
    tops, totals, table = factors[PITCH:], factors[2 * PITCH :], factors[3 * PITCH :]
    places, found = np.empty((K, BLOCK // WIDE), np.int64), np.empty(K, np.int64)
    matrix, (log_floor, depth) = (points.reshape(-1), n, d, d, 1), limits
    for job in range(task * jobs_per_task, min(len(jobs), (task + 1) * jobs_per_task)):
        first, stop = jobs[job, 0] * K, jobs[job, 2]
        for start in range(jobs[job, 1], stop, BLOCK):
            count = min(BLOCK, stop - start)
            lay_out(matrix, (start, start + count), (0, d), unit, zeros, block)
            for row in range(count):
                factors[row] = weights[start + row] if len(weights) else 1.0
            for i in range(0, count, WIDE):
                store(tops, i, splat(_LOWEST, WIDE))
                store(totals, i, splat(0.0, WIDE))
            for k in range(K):
                _squared_distances(terms, first + k, block, count, offsets, table[k * PITCH :])
                _to_terms(log_peaks[first + k], count, table[k * PITCH :], tops)
            for k in range(K):
                found[k] = _to_roots(depth, count, table[k * PITCH :], tops, totals, places[k])
            likelihoods[job] += _to_factors(log_floor, count, tops, totals, factors)
            for k in range(K):
                if found[k]:
                    mean, roots, own = means[first + k], table[k * PITCH :], sums[job, k]
                    _add_moments(mean, block, found[k], roots, factors, offsets, places[k], own)
