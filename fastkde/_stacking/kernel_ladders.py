"""Kernel estimates of ever smaller bandwidths, each scored on the folds that it leaves out."""

import math

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._mixtures.components import Components
from fastkde._models.folded import kernel_model
from fastkde._moments.covariances import from_root
from fastkde._stacking.members import Kernels, Mixtures
from fastkde._stacking.mixture_ladders import Candidate, FramedRows
from fastkde._stacking.observations import Blurred

MOST_ROWS = 1 << 14  # in more columns than a transform serves
FEW_COLUMNS = 3
_RTOL = 1e-2
_PROBES = 768
_RATIO = 2.0
_WIDEST, _MOST_SIZES = 4.0, 12  # times Scott's rule


def kernel_candidates(rows: FramedRows, guide: Mixtures, stacked: np.ndarray) -> list[Candidate]:
    """The sizes that promise to improve a stack with the (m,) held-out log-densities `stacked`.

    The kernel has the mean shape of the `guide`'s components, which was fitted to the same folds.
    """
    m, d = rows.points.shape
    shapes = [_pooled(guide.components.mixture(f, guide.n_fits)) for f in range(guide.n_fits)]
    shape, counts = _pooled(guide.components), rows.observations.counts
    used = m if d <= FEW_COLUMNS else min(m, MOST_ROWS)
    seen = rows.observations
    samples = Blurred(seen.points[:used].copy(), counts[:used], seen.rows[:used])
    ratio = _RATIO ** min(1, math.sqrt(2 / d))
    size = (rows.training_size * used / m / guide.n_components) ** (-1 / (d + 4)) * ratio**2
    probes = [
        slice(fold.start, min(fold.stop, fold.start + _PROBES // len(shapes)))
        for fold in rows.folds
    ]
    probed = np.r_[tuple(probes)]
    floors = stacked - rows.log_slopes - 2.0

    def held_out(size: float, parts: list[slice]) -> np.ndarray:
        logs = []
        for fold, part, own in zip(rows.folds, parts, shapes, strict=True):
            others = np.delete(np.arange(m), fold)[:used]
            weights = None if rows.observations.weights is None else counts[others]
            model = kernel_model(
                rows.frame.image, rows.points[others], weights, GAUSSIAN, own.times(size), _RTOL
            )
            logs.append(model.log_density(rows.points[part], floors[part]) + rows.log_slopes[part])
        return np.concatenate(logs)

    candidates, top = [], -np.inf
    for _ in range(_MOST_SIZES):
        whole = len(probed) * 2 > m
        logs = held_out(size, rows.folds if whole else probes)
        at = slice(None) if whole else probed
        ratios = np.exp((logs - stacked[at]).clip(-50, 50))
        # What the stack would gain by giving this size a tenth of its weight.
        gain = np.average(np.log(0.9 + 0.1 * ratios), weights=counts[at])
        if gain > -0.001 if not whole else gain > -0.01:
            bandwidth = shape.times(size)
            logs = logs if whole else held_out(size, rows.folds)
            peak = -bandwidth.log_volume() - GAUSSIAN.log_volume(d) - math.log(rows.training_size)
            own = peak + rows.log_slopes
            freedom = float((counts * np.exp(own - np.logaddexp(own, logs))).sum())
            member = Kernels(rows.frame, bandwidth, samples)
            candidates.append(rows.candidate(member, logs, freedom))
        if gain < min(top, -0.01):
            break
        top, size = max(top, gain), size / ratio
    return candidates


def _pooled(components: Components) -> Bandwidth:
    """The mean shape of the components, at their typical size."""
    shares = np.exp(components.normalised().log_shares)
    deviations = components.deviations()
    typical = np.exp(np.einsum("k,kj->j", shares, np.log(deviations)))
    if components.diagonal:
        return Bandwidth(typical / components.unit)
    extents = np.exp(np.log(deviations / typical).mean(axis=1))
    roots = components.roots / typical[:, None] / extents[:, None, None]
    covariance = np.einsum("k,kij->ij", shares, roots @ roots.transpose(0, 2, 1))
    covariance += np.diag(1e-12 * covariance.diagonal())
    return from_root(np.linalg.cholesky(covariance), typical / components.unit)
