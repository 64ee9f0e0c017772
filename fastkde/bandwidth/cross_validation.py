"""Selectors that leave each observation out in turn, in any dimension."""

import math
from collections.abc import Callable

import numpy as np

from fastkde._engine.samples import Samples
from fastkde._engine.whitening import Bandwidth
from fastkde.bandwidth.cloud import Cloud
from fastkde.bandwidth.shape import reshaped
from fastkde.bandwidth.tally import weighted_median

Loss = Callable[[Bandwidth], float]

_AUTO_ROWS = 2048
_CV_ROWS = {1: 1 << 16, 2: 1 << 14}
_CV_ROWS_OTHERWISE = 4096
_MOST_PRODUCTS = 1 << 29  # rows² × columns, in one sum
_WIDEST_RESHAPED = 32  # columns
_WIDEST_TUNED = 6  # columns that each get a search of their own
_ISOLATED = 18.0  # nats below a lone kernel's peak, which is 6 bandwidths from any other sample
_SHARPENINGS = (0.92, 0.8, 0.65, 0.5)
_SPARE_LIKELIHOOD = 0.008  # nats a column; enough for the first of those
_RUNG = math.log(2)
_RUNGS_UP, _RUNGS_DOWN = 3, 20
_HOPELESS = 0.15  # a loss this far above the best ends a search, and a smaller rise may be a dip


class _Criteria:
    """Both losses, in nats, for any bandwidth on a cloud."""

    def __init__(self, samples: Samples, rows: int, algorithm: str) -> None:
        affordable = max(256, math.isqrt(_MOST_PRODUCTS // samples.columns.width))
        self.cloud = cloud = Cloud(samples, min(rows, affordable))
        self._algorithm = algorithm
        # One far outlier would set the likelihood's bandwidth alone, so isolated rows have no say.
        reference = cloud.floored(cloud.reference)
        lone_peak = -math.log(cloud.size) - reference.log_volume() - cloud.d / 2 * math.log(math.tau)
        logs = self._left_out(reference)
        depths = lone_peak - logs
        deepest = _ISOLATED + 3 * max(weighted_median(depths, cloud.shares), 0)
        counted = depths < deepest
        if (counted & cloud.in_range).any():
            counted &= cloud.in_range
        self.importance = cloud.shares * counted / cloud.shares[counted].sum()
        self.reference_loss = -float((self.importance * logs).sum())

    def likelihood(self, bandwidth: Bandwidth) -> float:
        """−Σ wᵢ log p₋ᵢ(xᵢ)."""
        return -float((self.importance * self._left_out(self.cloud.floored(bandwidth))).sum())

    def least_squares(self, bandwidth: Bandwidth) -> float:
        """−log(2 Σ wᵢ p₋ᵢ(xᵢ) − ∫ p²). Where that is undefined, a large loss that slopes towards it."""
        cloud, bandwidth = self.cloud, self.cloud.floored(bandwidth)
        convolved = cloud.kernel_sum(bandwidth.times(math.sqrt(2)), self._algorithm)
        square = _log_mean(convolved.log_density_at_samples(), cloud.weights)
        overlap = math.log(2) + _log_mean(self._left_out(bandwidth), cloud.shares)
        if square < overlap:
            return -overlap - math.log(-math.expm1(square - overlap))
        return 1e9 + min(square - overlap, 1e9)

    def _left_out(self, bandwidth: Bandwidth) -> np.ndarray:
        logs = self.cloud.kernel_sum(bandwidth, self._algorithm).log_density_left_out()
        return logs[: len(self.cloud.shares)]


def auto(samples: Samples) -> Bandwidth:
    criteria = _Criteria(samples, _AUTO_ROWS, "direct")
    return criteria.cloud.for_all_samples(_sharpened(criteria, _shaped(criteria)))


def likelihood_cv(samples: Samples) -> Bandwidth:
    criteria = _thorough_criteria(samples)
    return _optimised(criteria.cloud, criteria.likelihood, _shaped(criteria))


def least_squares_cv(samples: Samples) -> Bandwidth:
    criteria = _thorough_criteria(samples)
    start = _best_multiple(criteria.least_squares, _shaped(criteria))
    return _optimised(criteria.cloud, criteria.least_squares, start)


def _thorough_criteria(samples: Samples) -> _Criteria:
    return _Criteria(samples, _CV_ROWS.get(samples.columns.width, _CV_ROWS_OTHERWISE), "auto")


def _shaped(criteria: _Criteria) -> Bandwidth:
    """Improve the size and the shape in turn, by likelihood."""
    cloud = criteria.cloud
    bandwidth = _best_multiple(criteria.likelihood, cloud.reference)
    if not 1 < cloud.d <= min(_WIDEST_RESHAPED, cloud.size / 10):
        return bandwidth
    for _ in range(3):
        shaped = reshaped(cloud, bandwidth, criteria.importance)
        if shaped is bandwidth:
            break
        bandwidth = _best_multiple(criteria.likelihood, shaped, patience=0.0)
        if abs(math.log(bandwidth.scales[0] / shaped.scales[0])) < 0.2:
            break
    return bandwidth


def _sharpened(criteria: _Criteria, bandwidth: Bandwidth) -> Bandwidth:
    """Move halfway to the least-squares size, while most of the gain in likelihood remains.

    The likelihood suits the sparsest samples, and so blurs the peaks.
    """
    best = criteria.likelihood(bandwidth)
    spare = max((criteria.reference_loss - best) / 3, _SPARE_LIKELIHOOD * criteria.cloud.d)
    chosen, error = bandwidth, criteria.least_squares(bandwidth)
    for multiple in _SHARPENINGS:
        before, error = error, criteria.least_squares(bandwidth.times(multiple**2))
        if error >= before or criteria.likelihood(bandwidth.times(multiple)) > best + spare:
            break
        chosen = bandwidth.times(multiple)
    return chosen


def _best_multiple(loss: Loss, start: Bandwidth, patience: float = _HOPELESS) -> Bandwidth:
    """Try a ladder of multiples, past dips up to `patience`, and interpolate around the best rung."""
    losses = {0: loss(start)}
    for rung in range(-1, -_RUNGS_DOWN - 1, -1):
        losses[rung] = loss(start.times(2.0**rung))
        if losses[rung] > min(losses.values()) + patience or losses[rung] == losses[rung + 1]:
            break
    best = min(losses, key=losses.__getitem__)
    while best + 1 not in losses and best < _RUNGS_UP:
        losses[best + 1] = loss(start.times(2.0 ** (best + 1)))
        best = min(losses, key=losses.__getitem__)
    if best - 1 not in losses or best + 1 not in losses:
        return start.times(2.0**best)
    narrower, wider = losses[best - 1] - losses[best], losses[best + 1] - losses[best]
    return start.times(2.0**best * _lowest_between(narrower, wider))


def _lowest_between(narrower: float, wider: float) -> float:
    """The t in [1/2, 2] that minimises a t⁻² + b log t, given its rises from t = 1 to 1/2 and 2."""
    a = (narrower + wider) / 2.25
    b = (wider + 0.75 * a) / _RUNG
    return math.sqrt(2 * a / b) if b > 0 else 1.0


def _optimised(cloud: Cloud, loss: Loss, bandwidth: Bandwidth) -> Bandwidth:
    """Refine the overall size, then each column's bandwidth if they are few."""
    from scipy.optimize import minimize_scalar

    def along(direction: np.ndarray, start: Bandwidth) -> Bandwidth:
        def moved(distance: float) -> Bandwidth:
            return Bandwidth(start.scales * np.exp(distance * direction), start.factor)

        found = minimize_scalar(
            lambda distance: loss(moved(distance)),
            bounds=(-_RUNG, _RUNG),
            options={"xatol": 1e-3 if cloud.d == 1 else 2e-2},
        )
        return moved(found.x)

    for direction in [np.ones(cloud.d), *(np.eye(cloud.d) if 1 < cloud.d <= _WIDEST_TUNED else ())]:
        bandwidth = along(direction, bandwidth)
    return cloud.for_all_samples(bandwidth)


def _log_mean(logs: np.ndarray, weights: np.ndarray) -> float:
    top = logs.max()
    return float(top + math.log((weights * np.exp(logs - top)).sum()))
