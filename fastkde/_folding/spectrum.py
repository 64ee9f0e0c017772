"""The Fourier coefficients of a Gaussian on a domain whose every axis has a period or two bounds.

An axis repeats after a cycle, which is its period or twice its length. The frequency k has the
gain G(k) = exp(−ωᵀ H ω / 2), where ωⱼ = 2π kⱼ / cycleⱼ. An axis of frequencies runs 0, 1, −1, …, K,
−K, which pairs it with the waves 1, cos θ, sin θ, …, cos Kθ, sin Kθ. Sums of gains, and so all
errors here, are multiples of the uniform density. docs/domains.md derives the bounds.
"""

import math
from functools import cached_property

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth, inverse_factor
from fastkde._geometry.domain import Domain

ROUNDOFF = 2.0**-53
_ROUNDINGS_PER_ORDER = 128  # of a sample's wave and a query's, each one rotation from the last
_TAIL_SHARE = 0.3  # of the budget, for the frequencies beyond the orders


class Spectrum:
    """The frequencies to keep so that the gains of the others add up to at most `budget`.

    The constructor only finds their extent, and may be given any bandwidth and closed domain.
    """

    def __init__(self, bandwidth: Bandwidth, domain: Domain, budget: float) -> None:
        d, self._budget = len(domain.low), budget
        self.mirrored, self.upright = ~domain.periodic, bandwidth.factor is None
        self._factor = np.eye(d) if bandwidth.factor is None else bandwidth.factor
        with np.errstate(over="ignore", under="ignore", divide="ignore", invalid="ignore"):
            self.cycles = domain.lengths * (1 + self.mirrored)
            self.widths = bandwidth.scales / domain.lengths
            self._steps = self.widths / (1 + self.mirrored) * math.tau
            pivots = self._steps * self._factor.diagonal()
            # Chernoff: the gains under e^−D add up to at most e^(−(1 − s) D) Σ G^s, for any s < 1.
            s = min(d / 60, 0.5)
            log_sum = np.log1p(math.sqrt(math.tau / s) / pivots).sum()
            radius = math.sqrt(2 * (log_sum - math.log(_TAIL_SHARE * budget)) / (1 - s))
            extents = np.linalg.norm(inverse_factor(self._factor), axis=0) / self._steps
            self.orders = np.floor(radius * extents)  # floats, since they may be vast
            self.size = float((2 * self.orders + 1).prod())
            # A tilted ellipsoid is kept with its mirror images, which fill at most an upright one.
            volume = min(float(extents.prod()), 2.0 ** min(d - 1, 60) / float(pivots.prod()))
            ball = np.exp(d / 2 * np.log(math.pi * (0.9 * radius) ** 2) - math.lgamma(d / 2 + 1))
            self.likely_kept = min(self.size, 1 + float(ball * volume))

    @cached_property
    def gains(self) -> np.ndarray:
        """G at every frequency up to the orders, with one axis for each column."""
        angles = [step * k for step, k in zip(self._steps, self.frequencies, strict=True)]
        squares = np.zeros([len(k.flat) for k in angles])
        for j, column in enumerate(self._factor.T):
            squares += sum(x * angle for x, angle in zip(column[j:], angles[j:], strict=True)) ** 2
        with np.errstate(under="ignore"):
            return np.exp(-0.5 * squares)

    @cached_property
    def kept(self) -> np.ndarray:
        """A mask of the frequencies, which does not depend on their signs, and so one of waves."""
        totals = self.gains
        for axis, order in enumerate(self.orders):
            totals = np.add.reduceat(totals, np.r_[0, 1 : 2 * int(order) : 2], axis)
        kept = all_but_smallest(totals, (1 - _TAIL_SHARE) * self._budget)
        return kept[tuple(map(np.abs, self.frequencies))]

    @property
    def needed(self) -> np.ndarray:
        """A mask of the terms whose sums over the samples do not cancel among mirror images."""
        sines = sum(self.frequencies[axis] < 0 for axis in np.flatnonzero(self.mirrored))
        if self.upright:
            return self.kept & (sines == 0)
        return self.kept & (sines % 2 == 0) if self.mirrored.all() else self.kept

    def error(self, additions: int) -> float:
        """What is dropped or rounded, if a sample's term meets so many additions on its way."""
        d = len(self.orders)
        rates = _ROUNDINGS_PER_ORDER + 8 * d * (d + 3) * self._steps  # the gains round too
        pairs = zip(rates, self.frequencies, strict=True)
        roundings = 2.0 ** (d + 1) * (additions + 4 * d) + sum(r * np.abs(k) for r, k in pairs)
        with np.errstate(under="ignore"):
            return self._budget + ROUNDOFF * float((self.gains * roundings).sum())

    def smoothed(self, moments: np.ndarray) -> np.ndarray:
        """The density's coefficients, from the mean of each term over the samples."""
        spectrum = moments.astype(np.complex128)
        for cosines, sines in _pairs(spectrum):  # Σ e^(∓ikθ) = Σ cos kθ ∓ i Σ sin kθ
            turned = 1j * sines
            np.add(cosines, turned, out=sines)
            cosines -= turned
        spectrum *= self.gains
        coefficients = _as_waves(spectrum)
        for axis in np.flatnonzero(self.mirrored):  # a query's sines cancel those of its image
            np.moveaxis(coefficients, axis, 0)[2::2] = 0.0
        return coefficients

    def own_kernel(self) -> np.ndarray:
        """The coefficients of a sample's folded kernel at itself, in the doubled angles 2θ.

        It is Σ G(k) Π (1 + e^(2ikθ)) / 2, where the product is over the mirrored axes.
        """
        spectrum = self.gains.astype(np.complex128)
        for axis, mirrored in enumerate(self.mirrored):
            along = np.moveaxis(spectrum, axis, 0)
            total = along.sum(axis=0)
            along *= mirrored
            along[0] += total
        return _as_waves(spectrum) / 2.0 ** self.mirrored.sum()

    @cached_property
    def frequencies(self) -> tuple[np.ndarray, ...]:
        """Those of each axis, shaped to broadcast against the gains."""
        places = (np.arange(2 * int(order) + 1) for order in self.orders)
        return np.ix_(*(np.where(place % 2, place + 1, -place) // 2 for place in places))


def all_but_smallest(sizes: np.ndarray, budget: float) -> np.ndarray:
    """A mask that drops the smallest of some `sizes`, as many as add up to at most `budget`."""
    small = np.sort(sizes[(sizes > 0) & (sizes <= budget)])
    count = small.cumsum().searchsorted(budget, "right")
    return sizes >= small[count] if count < len(small) else sizes > budget


def _pairs(array: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each axis, views of the positive frequencies or cosines, and of the negative or sines."""
    views = (np.moveaxis(array, axis, 0) for axis in range(array.ndim))
    return [(view[1::2], view[2::2]) for view in views]


def _as_waves(spectrum: np.ndarray) -> np.ndarray:
    """Overwrites it: a e^(ikθ) + b e^(−ikθ) = (a + b) cos kθ + i (a − b) sin kθ."""
    for positive, negative in _pairs(spectrum):
        gap = positive - negative
        positive += negative
        np.multiply(gap, 1j, out=negative)
    return spectrum.real.copy()
