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
def _root_responsibilities(
    log_peaks: np.ndarray, limits: Limits, count: int, roots: np.ndarray, factors: np.ndarray
) -> float:
    """Turn K rows of squared distances in `roots`, and weights w in `factors`, into the two factors
    of √(w r), where r is a component's share of the density at a row. Gives Σ w log p.
    """
    (log_floor, depth), likelihood = limits, splat(0.0, WIDE)
    for i in range(0, count, WIDE):
        top, total = splat(_LOWEST, WIDE), splat(0.0, WIDE)
        for k in range(len(log_peaks)):
            top = maximum(fma(load(roots, k * PITCH + i, WIDE), -0.5, log_peaks[k]), top)
        for k in range(len(log_peaks)):
            gap = fma(load(roots, k * PITCH + i, WIDE), -0.5, log_peaks[k]) - top
            root = splat(0.0, WIDE)
            if bits(gap > -depth):
                root = where(gap > -depth, exp2(0.5 * LOG2_E * gap), 0.0)
                total = fma(root, root, total)
            store(roots, k * PITCH + i, root)
        total = maximum(total, 1.0)
        weight = where(
            (lane_numbers(WIDE) < count - i) & (top > log_floor), load(factors, i, WIDE), 0.0
        )
        store(factors, i, sqrt(weight / total))
        likelihood = fma(weight, top + log(total), likelihood)
    return sum_lanes(likelihood)


@helper
def _add_moments(
    mean: np.ndarray,
    block: np.ndarray,
    count: int,
    roots: np.ndarray,
    factors: np.ndarray,
    offsets: np.ndarray,
    places: np.ndarray,
    sums: np.ndarray,
) -> None:
    """With y = x − mean, add Σ w r, Σ w r y, Σ w r y² and, if there is room, Σ w r y yᵀ.

    Only the vectors of rows in which some r is not 0 are visited, and `places` lists those.
    """
    weight, found = splat(0.0, WIDE), 0
    for i in range(0, count, WIDE):
        root = load(roots, i, WIDE) * load(factors, i, WIDE)
        store(roots, found * WIDE, root)
        weight, places[at(found)] = fma(root, root, weight), i
        found += bits(root > 0.0) != 0
    if not found:
        return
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
    memory = np.zeros(2 * size + (K + 1) * PITCH + 8)
    block = memory[to_cache_line(memory) :]
    offsets, factors, roots = block[size:], block[2 * size :], block[2 * size + PITCH :]
    matrix, places = (points.reshape(-1), n, d, d, 1), np.empty(BLOCK // WIDE, np.int64)
    for job in range(task * jobs_per_task, min(len(jobs), (task + 1) * jobs_per_task)):
        first, stop = jobs[job, 0] * K, jobs[job, 2]
        for start in range(jobs[job, 1], stop, BLOCK):
            count = min(BLOCK, stop - start)
            lay_out(matrix, (start, start + count), (0, d), unit, zeros, block)
            for row in range(count):
                factors[row] = weights[start + row] if len(weights) else 1.0
            for k in range(K):
                _squared_distances(terms, first + k, block, count, offsets, roots[k * PITCH :])
            peaks = log_peaks[first : first + K]
            likelihoods[job] += _root_responsibilities(peaks, limits, count, roots, factors)
            for k in range(K):
                own = roots[k * PITCH :]
                _add_moments(
                    means[first + k], block, count, own, factors, offsets, places, sums[job, k]
                )
