"""Loops over all pairs of a small sample: leave-one-out sums, and each neighbour's part in them."""

import math

import numpy as np

from fastkde._runtime.elementary import rough_exp2
from fastkde._runtime.parallel import parallel
from fastkde._runtime.simd import (
    fma,
    lane_numbers,
    load,
    max_lanes,
    maximum,
    splat,
    store,
    sum_lanes,
    where,
)

WIDTH = 32  # samples are padded to a multiple of this, with a weight of 0
LOWEST_POWER = -300.0


@parallel
def sum_both_ways(task: int, axes: np.ndarray, weights: np.ndarray, all_sums: np.ndarray) -> None:
    """Add wⱼ 2^(−|xᵢ − xⱼ|²) to the sum at i, and the converse, for a task's pairs with j < i.

    `axes` is (d, padded n), `weights` is (padded n,) and `all_sums` is (tasks, padded n).
    No term is below 2^`LOWEST_POWER`, so a sum near that says nothing.
    """
    (d, padded), sums = axes.shape, all_sums[task]
    for i in range(task, padded, len(all_sums)):
        total, weight = splat(0.0, WIDTH), weights[i]
        for j in range(0, i if weight else 0, WIDTH):
            power = splat(0.0, WIDTH)
            for axis in range(d):
                gap = load(axes, axis * padded + j, WIDTH) - axes[np.uint64(axis), np.uint64(i)]
                power = fma(-gap, gap, power)
            term = rough_exp2(maximum(power, LOWEST_POWER))
            if j + WIDTH > i:
                term = where(lane_numbers(WIDTH) < i - j, term, 0.0)
            total = fma(term, load(weights, j, WIDTH), total)
            store(sums, j, fma(term, weight, load(sums, j, WIDTH)))
        sums[i] += sum_lanes(total)


# Sample j ≠ i has the share rᵢⱼ ∝ wⱼ 2^(−|xᵢ − xⱼ|²) of the density at sample i, where Σⱼ rᵢⱼ = 1.
@parallel
def share_among_neighbours(
    task: int,
    rows_per_task: int,
    axes: np.ndarray,
    log2_weights: np.ndarray,
    rows: np.ndarray,
    shares: np.ndarray,
    results: np.ndarray,
    received: np.ndarray,
) -> None:
    """Set `results[i]` to log₂ of the sum at sample i, and Σⱼ rᵢⱼ².

    Unless `received` is empty, Σⱼ rᵢⱼ xⱼ follows, and sharesᵢ rᵢⱼ is added to `received[task, j]`.
    `axes` is (d, padded n). Only the samples `rows` are left out in turn.
    """
    d, padded = axes.shape
    terms = np.empty(padded)
    for i in rows[task * rows_per_task : (task + 1) * rows_per_task]:
        largest = splat(-np.inf, WIDTH)
        for j in range(0, padded, WIDTH):
            power = where(lane_numbers(WIDTH) == i - j, -np.inf, load(log2_weights, j, WIDTH))
            for axis in range(d):
                gap = load(axes, axis * padded + j, WIDTH) - axes[np.uint64(axis), np.uint64(i)]
                power -= gap * gap
            store(terms, j, power)
            largest = maximum(power, largest)
        shift = max_lanes(largest)
        totals = squares = splat(0.0, WIDTH)
        for j in range(0, padded, WIDTH):
            term = rough_exp2(maximum(load(terms, j, WIDTH) - shift, -100.0))  # no subnormals
            store(terms, j, term)
            totals, squares = totals + term, fma(term, term, squares)
        total = sum_lanes(totals)
        results[i, 0] = shift + math.log2(total)
        results[i, 1] = sum_lanes(squares) / (total * total)
        if not len(received):
            continue
        for axis in range(d):
            moment = splat(0.0, WIDTH)
            for j in range(0, padded, WIDTH):
                moment = fma(load(terms, j, WIDTH), load(axes, axis * padded + j, WIDTH), moment)
            results[i, 2 + axis] = sum_lanes(moment) / total
        factor = shares[i] / total
        for j in range(0, padded, WIDTH):
            place = task * padded + j
            store(received, place, fma(load(terms, j, WIDTH), factor, load(received, place, WIDTH)))
