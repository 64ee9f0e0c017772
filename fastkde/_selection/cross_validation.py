"""Selectors that leave each observation out in turn, in any dimension."""

import math
from collections.abc import Callable

import numpy as np

from fastkde._folding.images import Images, Reach
from fastkde._geometry.bandwidth import Bandwidth
from fastkde._inputs.weights import log_sum
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._runtime.arrays import scattered
from fastkde._selection.samples import Samples
from fastkde._selection.search_sample import FEW_EDGES, SearchSample
from fastkde._selection.shape import reshaped

Loss = Callable[[SearchSample, Bandwidth], float]  # in nats

_AUTO_ROWS = 2048
_CV_ROWS = {1: 1 << 16, 2: 1 << 13}  # by the number of columns
_CV_ROWS_OTHERWISE = 4096
_WIDEST_RESHAPED = 32  # columns; beyond them the subsample shrinks too
_WIDEST_TUNED = 6  # columns that each get a search of their own
_SHARPENINGS = (0.92, 0.8, 0.65, 0.5)
_SPARE_LIKELIHOOD = 0.008  # nats a column, which is enough for the first of those
_MOST_IMAGES, _IMAGE_TOLERANCE = 64, 1e-7  # of a typical row, that add more than this share
_LOG_2 = math.log(2)
_MOST_DOUBLINGS, _MOST_HALVINGS = 3, 20
_PATIENCE = 0.15  # a loss this far above the best ends a search, and a smaller rise may be a dip


def auto(samples: Samples, *, sharpened: bool = True) -> Bandwidth:
    """Among many bounds H is diagonal, since only then need the images not be visited in turn."""
    for tilted in (True, False):
        sample = _search_sample(samples, _AUTO_ROWS, use_engine=False, tilted=tilted)
        shaped = _shaped(sample)
        bandwidth = sample.for_all_samples(_sharpened(sample, shaped) if sharpened else shaped)
        if not _has_many_images(samples, bandwidth):
            break
    return bandwidth


def likelihood_cv(samples: Samples) -> Bandwidth:
    return _optimised(samples, _likelihood)


def least_squares_cv(samples: Samples) -> Bandwidth:
    return _optimised(samples, _least_squares)


def _search_sample(samples: Samples, rows: int, **options: bool) -> SearchSample:
    affordable = rows * math.sqrt(min(_WIDEST_RESHAPED / samples.columns.width, 1))
    return SearchSample(samples, max(256, int(affordable)), **options)


def _has_many_images(samples: Samples, bandwidth: Bandwidth) -> bool:
    domain, d = samples.domain, samples.columns.width
    if domain is None or bandwidth.factor is None or domain.confined.sum() <= FEW_EDGES:
        return False
    points = np.ascontiguousarray(scattered(samples.points, _AUTO_ROWS))
    reach = Reach(GAUSSIAN, bandwidth, domain := domain.centred(points, None), _IMAGE_TOLERANCE)
    typical = np.full(len(points), reach.log_peak - math.log(len(points)) - d / 2)
    return Images(points, domain, reach).exceed(_MOST_IMAGES, domain.wrap(points), typical)


def _likelihood(sample: SearchSample, bandwidth: Bandwidth) -> float:
    """−Σ wᵢ log p₋ᵢ(xᵢ)."""
    return -float((sample.shares * sample.left_out(sample.limited(bandwidth))).sum())


def _least_squares(sample: SearchSample, bandwidth: Bandwidth) -> float:
    """−log(2 Σ wᵢ p₋ᵢ(xᵢ) − ∫ p²), or a large loss that falls towards where that is defined."""
    bandwidth = sample.limited(bandwidth)
    log_shares = np.log(sample.shares)
    square = float(log_sum(sample.at_rows(bandwidth.times(math.sqrt(2))) + log_shares))
    overlap = math.log(2) + float(log_sum(sample.left_out(bandwidth) + log_shares))
    if square < overlap:
        return -overlap - math.log(-math.expm1(square - overlap))
    return 1e6 + min(square - overlap, 1e9)


def _shaped(sample: SearchSample) -> Bandwidth:
    """Improve the size and the shape in turn, by likelihood."""
    bandwidth = _best_multiple(sample, _likelihood, sample.reference)
    if not sample.correlated or sample.d > min(_WIDEST_RESHAPED, sample.size / 10):
        return bandwidth
    for _ in range(3):
        shaped = reshaped(sample, bandwidth)
        if shaped is bandwidth:
            break
        bandwidth = _best_multiple(sample, _likelihood, shaped, patience=0.0)
        if abs(math.log(bandwidth.scales[0] / shaped.scales[0])) < 0.2:
            break
    return bandwidth


def _sharpened(sample: SearchSample, bandwidth: Bandwidth) -> Bandwidth:
    """Move halfway to the least-squares size, while most of the gain in likelihood remains.

    The likelihood suits the sparsest samples, and so blurs the peaks.
    """
    best = _likelihood(sample, bandwidth)
    spare = max((_likelihood(sample, sample.reference) - best) / 3, _SPARE_LIKELIHOOD * sample.d)
    chosen, error = bandwidth, _least_squares(sample, bandwidth)
    for multiple in _SHARPENINGS:
        before, error = error, _least_squares(sample, bandwidth.times(multiple**2))
        if error >= before or _likelihood(sample, bandwidth.times(multiple)) > best + spare:
            break
        chosen = bandwidth.times(multiple)
    return chosen


def _optimised(samples: Samples, loss: Loss) -> Bandwidth:
    """Refine the overall size, then each column's bandwidth if they are few."""
    from scipy.optimize import minimize_scalar

    d = samples.columns.width
    sample = _search_sample(samples, _CV_ROWS.get(d, _CV_ROWS_OTHERWISE), use_engine=True)

    def along(direction: np.ndarray, start: Bandwidth) -> Bandwidth:
        def moved(distance: float) -> Bandwidth:
            return Bandwidth(start.scales * np.exp(distance * direction), start.factor)

        found = minimize_scalar(
            lambda distance: loss(sample, moved(distance)),
            bounds=(-_LOG_2, _LOG_2),
            options={"xatol": 1e-3 if d == 1 else 2e-2},
        )
        return moved(found.x)

    bandwidth = _shaped(sample)
    if loss is not _likelihood:
        bandwidth = _best_multiple(sample, loss, bandwidth)
    for direction in [np.ones(d), *(np.eye(d) if 1 < d <= _WIDEST_TUNED else ())]:
        bandwidth = along(direction, bandwidth)
    return sample.for_all_samples(bandwidth)


def _best_multiple(
    sample: SearchSample, loss: Loss, start: Bandwidth, patience: float = _PATIENCE
) -> Bandwidth:
    """The multiple of `start` with the least loss, interpolated between powers of two.

    Halving goes on until the loss is `patience` above the best so far.
    """
    losses = {0: loss(sample, start)}
    for power in range(-1, -_MOST_HALVINGS - 1, -1):
        losses[power] = loss(sample, start.times(2.0**power))
        if losses[power] > min(losses.values()) + patience or losses[power] == losses[power + 1]:
            break
    best = min(losses, key=losses.__getitem__)
    while best + 1 not in losses and best < _MOST_DOUBLINGS:
        losses[best + 1] = loss(sample, start.times(2.0 ** (best + 1)))
        best = min(losses, key=losses.__getitem__)
    if best - 1 not in losses or best + 1 not in losses:
        return start.times(2.0**best)
    narrower, wider = losses[best - 1] - losses[best], losses[best + 1] - losses[best]
    return start.times(2.0**best * _lowest_between(narrower, wider))


def _lowest_between(narrower: float, wider: float) -> float:
    """The t in [1/2, 2] that minimises a t⁻² + b log t, given its rises from t = 1 to 1/2 and 2."""
    a = (narrower + wider) / 2.25
    b = (wider + 0.75 * a) / _LOG_2
    return math.sqrt(2 * a / b) if b > 0 else 1.0
