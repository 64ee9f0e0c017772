"""The kernel's shape, learnt from the offsets between samples and their neighbours.

The data's covariance is the wrong shape wherever there are clusters or curves. At the best shape
by leave-one-out likelihood, the offsets to the neighbours that explain each sample have a
covariance C in proportion to H. Setting H to C is a step of the EM algorithm towards it.
"""

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._selection.search_sample import SearchSample, from_matrix

_PILOT = 0.6  # of a cluster's deviation, were the data normal
_MOST_STEPS = 4
_LONGEST_STRIDE = 6.0  # EM steps taken at once


def reshaped(sample: SearchSample, bandwidth: Bandwidth) -> Bandwidth:
    """A bandwidth of a better shape, or the same object if none is evident."""
    d = sample.d
    # Through a wider kernel, the shape of a cluster stands out from the noise.
    widening = max(1.0, sample.size ** (1 / (d + 4)) * _PILOT)
    for _ in range(_MOST_STEPS):
        current = sample.limited(bandwidth)
        root = current.root()
        spread, neighbours = sample.neighbourhoods(current.times(widening)).offsets()
        values, vectors = np.linalg.eigh(spread)
        # Across ties there are no offsets, so the limits on the bandwidth apply to the step too.
        target = root @ vectors * np.sqrt(np.maximum(values / max(values[-1], 1e-300), 1e-6))
        target = sample.limited(from_matrix(target @ target.T)).root()
        vectors, ratios, _ = np.linalg.svd(np.linalg.solve(root, target))
        logs = np.log(ratios**2 / np.mean(ratios**2))
        # James-Stein shrinkage, by the chance variation of that many offsets.
        chance = 2 * (d - 1) * (d + 2) / (sample.size * neighbours)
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
