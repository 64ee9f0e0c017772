"""The kernel's shape, learnt from the offsets between samples and their neighbours.

The data's covariance is the wrong shape wherever there are clusters or curves. At the best shape
by leave-one-out likelihood, the offsets to the neighbours that explain each sample have a
covariance C in proportion to H. Setting H to C is a step of the EM algorithm towards it.
"""

import math

import numpy as np

from fastkde._core.neighbourhoods import WIDTH, weigh_neighbours
from fastkde._engine.slices import run, task_count
from fastkde._engine.whitening import Bandwidth
from fastkde.bandwidth.cloud import Cloud, from_matrix

_ROWS_PER_TASK = 128
_TO_POWERS_OF_TWO = math.sqrt(0.5 / math.log(2))
_PILOT = 0.6  # of a cluster's deviation, were the data normal
_MOST_STEPS = 4
_LONGEST_STRIDE = 6.0  # EM steps taken at once


def reshaped(cloud: Cloud, bandwidth: Bandwidth) -> Bandwidth:
    """A bandwidth of a better shape, or the same object if none is evident."""
    d = cloud.d
    # Through a wider kernel, the shape of a cluster stands out from the noise.
    widening = max(1.0, cloud.size ** (1 / (d + 4)) * _PILOT)
    for _ in range(_MOST_STEPS):
        root = cloud.limited(bandwidth).root()
        spread, neighbours = _offsets(cloud, root * widening)
        values, vectors = np.linalg.eigh(spread)
        # Across ties there are no offsets, so the limits on the bandwidth apply to the step too.
        target = root @ vectors * np.sqrt(np.maximum(values / max(values[-1], 1e-300), 1e-6))
        target = cloud.limited(from_matrix(target @ target.T)).root()
        vectors, ratios, _ = np.linalg.svd(np.linalg.solve(root, target))
        logs = np.log(ratios**2 / np.mean(ratios**2))
        # James-Stein shrinkage, by the chance variation of that many offsets.
        chance = 2 * (d - 1) * (d + 2) / (cloud.size * neighbours)
        evidence = d * float(logs.var())
        if evidence <= chance:
            break
        logs *= 1 - chance / evidence
        # EM crawls where neighbours are many, since their offsets then mirror the kernel itself.
        logs += (logs * (min(neighbours, _LONGEST_STRIDE) - 1)).clip(-1, 1)
        root = root @ vectors * np.exp(logs / 2)
        bandwidth = from_matrix(root @ root.T)
        if np.abs(logs).max() < 0.1:
            break
    return bandwidth


def _offsets(cloud: Cloud, root: np.ndarray) -> tuple[np.ndarray, float]:
    """C = Σᵢ wᵢ Σⱼ rᵢⱼ (uⱼ − uᵢ)(uⱼ − uᵢ)ᵀ for u = root⁻¹ x, and the neighbours a sample has."""
    (n, d), m = cloud.points.shape, len(cloud.shares)
    padded, n_tasks = WIDTH * task_count(n, WIDTH), task_count(m, _ROWS_PER_TASK)
    axes, log2_weights = np.zeros((d, padded)), np.full(padded, -np.inf)
    axes[:, :n] = np.einsum("jk,ik->ji", _TO_POWERS_OF_TWO * np.linalg.inv(root), cloud.points)
    log2_weights[:n] = np.log2(cloud.weights)
    means, received = np.empty((m, d + 1)), np.zeros((n_tasks, padded))
    run(
        weigh_neighbours, n_tasks, _ROWS_PER_TASK, axes, log2_weights, cloud.shares, means, received
    )
    masses = received.sum(axis=0)
    masses[:m] += cloud.shares
    crossed = np.einsum("ji,ik", axes[:, :m] * cloud.shares, means[:, :d])
    spread = np.einsum("ji,ki", axes * masses, axes) - crossed - crossed.T
    return spread / _TO_POWERS_OF_TWO**2, 1 / float((cloud.shares * means[:, d]).sum())
