"""Kernel estimates of ever smaller bandwidths, each scored by leaving one row out at a time."""

import contextlib
import math

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._inputs.columns import Columns
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._mixtures.components import Components
from fastkde._models.folded import kernel_model
from fastkde._moments.covariances import convolved, from_root
from fastkde._selection.samples import Samples
from fastkde._selection.selectors import choose
from fastkde._stacking.framed_rows import Candidate, FramedRows
from fastkde._stacking.frames import Frame
from fastkde._stacking.members import Kernels, Mixtures
from fastkde._stacking.observations import Blurred

FEW_COLUMNS = 3  # as many as a fast transform serves
_MOST_ROWS = 1 << 14  # in more columns than that
_FEWEST_ROWS, _ROWS_TO_TRUST_NORMAL = 20, 2000
_MOST_IMAGES = 32  # that are allowed for
_RTOL = 1e-2
_MOST_SIZES = 12
_TRIAL_WEIGHT = 0.1
_PROMISING, _MOST_LOSS = 0.02, 0.01  # nats a row, that the stack gains or loses at that weight
_MOST_TOTAL_LOSS = 2.0  # nats
_STEPS_HIDDEN = 0.75  # the share of the rows whose rounding a kernel must hide


def kernel_candidates(rows: FramedRows, guide: Mixtures, stacked: np.ndarray) -> list[Candidate]:
    """Those that may improve a stack with the (m,) held-out log-densities `stacked`.

    The kernel has the mean shape of the `guide`'s components. If that promises much, the shape
    that `KDE` would choose is tried too: it is slow to find, and often better in many columns.
    """
    size, d = rows.observations.size, rows.points.shape[1]
    is_normal = d > 2 and size > _ROWS_TO_TRUST_NORMAL and guide.n_components == 1
    if size < _FEWEST_ROWS or is_normal:
        return []
    ladder = _KernelLadder(rows, stacked)
    widest = (ladder.size / guide.n_components) ** (-1 / (d + 4)) * ladder.ratio
    if d == 1 and rows.frame.image is not None:  # between walls, a wide kernel is flat
        widest *= 4
    enough = _PROMISING if d > 2 else math.inf
    if ladder.descend(_pooled(guide.components).times(widest), enough) > _PROMISING and d > 1:
        with contextlib.suppress(ValueError):  # the selector's refusal, as of collinear columns
            samples = Samples(ladder.points, ladder.weights, False, Columns(d, None))
            ladder.descend(choose("auto", samples, GAUSSIAN).times(ladder.ratio))
    return ladder.candidates


def affordable_rows(frame: Frame, n: int, d: int) -> int:
    """How many of n rows a kernel estimate may keep.

    In many columns a query costs a term for each row, and that again for each image in the walls.
    """
    if d <= FEW_COLUMNS:
        return n
    walls = 0 if (image := frame.image) is None else int(np.isfinite([image.low, image.high]).sum())
    pairs = _MOST_ROWS**2 / min(2**walls, _MOST_IMAGES)
    return min(n, _MOST_ROWS, int(pairs / min(n, _MOST_ROWS)))


class _KernelLadder:
    """The `candidates` on as many of the rows as a kernel sum can afford."""

    def __init__(self, rows: FramedRows, stacked: np.ndarray) -> None:
        (m, d), seen = rows.points.shape, rows.observations
        used = slice(affordable_rows(rows.frame, m, d))
        self._rows, self._stacked = rows, stacked - rows.log_slopes
        self._samples = Blurred(seen.points[used].copy(), seen.counts[used], seen.rows[used])
        self._least = np.quantile(rows.least_widths, _STEPS_HIDDEN, axis=0)
        self.points, self.size = rows.points[used], float(seen.counts[used].sum())
        self.weights = None if seen.weights is None else seen.weights[used]
        self.ratio = 2 ** min(1, math.sqrt(2 / d))  # of one size to the next
        self.candidates: list[Candidate] = []

    def descend(self, widest: Bandwidth, enough: float = math.inf) -> float:
        """Add ever narrower multiples, until they lose or gain `enough`. Gives the best gain."""
        best, volume, counts = -math.inf, math.inf, self._rows.observations.counts
        for step in range(_MOST_SIZES):
            bandwidth = self._floored(widest.times(self.ratio**-step))
            if volume - (volume := bandwidth.log_volume()) < 0.2:  # rounding allows no less
                break
            logs = self._held_out(bandwidth)
            ratios = np.exp((logs - self._stacked).clip(-50, 50))
            gain = np.average(np.log1p(_TRIAL_WEIGHT * (ratios - 1)), weights=counts)
            if useful := gain > -min(_MOST_LOSS, _MOST_TOTAL_LOSS / self.size):
                self.candidates.append(self._candidate(bandwidth, logs))
            if gain > enough:
                return gain
            if gain < best and not useful:
                break
            best = max(best, gain)
        return best

    def _floored(self, bandwidth: Bandwidth) -> Bandwidth:
        if not self._least.any():
            return bandwidth
        if bandwidth.factor is None:
            return Bandwidth(np.hypot(bandwidth.scales, self._least))
        return convolved(bandwidth, Bandwidth(self._least))

    def _held_out(self, bandwidth: Bandwidth) -> np.ndarray:
        """(m,) log-densities in the frame."""
        rows, used = self._rows, len(self.points)
        model = kernel_model(
            rows.frame.image, self.points, self.weights, GAUSSIAN, bandwidth, _RTOL
        )
        logs = model.log_density_left_out()
        if used == len(rows.points):
            return logs
        return np.append(logs, model.log_density(rows.points[used:], self._stacked[used:] - 2))

    def _candidate(self, bandwidth: Bandwidth, logs: np.ndarray) -> Candidate:
        """Its number of parameters is the sum of each row's share in its own density."""
        rows, d = self._rows, len(bandwidth.scales)
        peak = -bandwidth.log_volume() - GAUSSIAN.log_volume(d) - math.log(self.size)
        own_shares = np.exp(peak - np.logaddexp(peak, logs))
        member = Kernels(rows.frame, bandwidth, self._samples)
        return rows.candidate(member, logs, float((rows.observations.counts * own_shares).sum()))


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
