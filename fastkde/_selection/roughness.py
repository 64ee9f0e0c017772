"""Estimates of ∫ (f⁽ˢ⁾)² in one dimension, from the binned distances between all pairs of samples.

Bins are sized from the bandwidth in question, never from the range of the data. They lie on a
circle, so outliers and far clusters wrap around it. That adds a few false pairs at random
distances, where a line of bins would lose its resolution.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkde._runtime.arrays import for_loops
from fastkde._runtime.slices import run, task_count
from fastkde._selection.binning import LAGS_AT_ONCE, bin_on_circle, correlate, damped_moment

_FEWEST_BINS = 4  # in a bandwidth
_LEVEL_RATIO = 8  # between the bin widths of one level and the next
_LAGS = 512  # 16 of the widest bandwidth that a level serves
_LONGEST_CIRCLE = 1 << 15
_TASKS, _FEWEST_TO_SHARE = 4, 1 << 17  # values
_FREQUENCIES = np.linspace(0, np.pi, _LAGS + 1)  # radians a bin
# The trapezoid rule, over what linear binning does to the power at each frequency.
_QUADRATURE = np.r_[0.5, np.ones(_LAGS - 1), 0.5] / _LAGS / np.sinc(_FREQUENCIES / 2 / np.pi) ** 4


class Positions(NamedTuple):
    """(n,) samples at the positions (values − origin) / scale. Other lengths are in those units."""

    values: np.ndarray
    weights: np.ndarray | None
    origin: float
    scale: float
    span: float  # the room that the samples and their mirror images need
    period: float = math.inf
    mirrored: bool = False  # whether there is a reflecting bound at the origin


class Roughness:
    """Bins the samples at each resolution that is asked for, starting from that of `typical`."""

    def __init__(self, positions: Positions, typical: float) -> None:
        self._positions = positions
        self._base = typical / _LEVEL_RATIO
        if positions.period < math.inf:
            self._base = positions.period / 2.0 ** round(math.log2(positions.period / self._base))
        self._spectra: dict[int, np.ndarray] = {}

    def __call__(self, order: int, pilot: float) -> float:
        """(−1)ˢ Σᵢ Σⱼ wᵢ wⱼ φ⁽²ˢ⁾(xᵢ − xⱼ), for order s and a Gaussian φ of width `pilot`."""
        level = math.floor(math.log(pilot / (_FEWEST_BINS * self._base), _LEVEL_RATIO) + 1e-9)
        width = self._base * float(_LEVEL_RATIO) ** level
        if level not in self._spectra:
            self._spectra[level] = self._spectrum(width)
        total = damped_moment(self._spectra[level], order, pilot / width)
        return max(total, 1e-30) / width ** (2 * order + 1)

    def _spectrum(self, width: float) -> np.ndarray:
        """At each frequency, the power of the pairs that are within `_LAGS` bins."""
        positions = self._positions
        needed = min(positions.span / width + _LAGS, _LONGEST_CIRCLE)
        length = 1 << math.ceil(math.log2(needed))
        length = round(min(length, max(positions.period / width, 2)))
        bins, pairs = _binned(positions, width, length), np.empty(_LAGS + LAGS_AT_ONCE)
        if positions.mirrored:
            bins = (bins + np.roll(bins[::-1], 1)) * math.sqrt(0.5)
        laps = np.tile(bins[: len(pairs)], task_count(len(pairs), length))
        correlate(np.concatenate([bins, laps[: len(pairs)]]), pairs)
        return np.fft.hfft(pairs[: _LAGS + 1])[: _LAGS + 1] * _QUADRATURE


def _binned(positions: Positions, width: float, length: int) -> np.ndarray:
    """The share of the weight in each bin of a circle."""
    values, weights, n = positions.values, positions.weights, len(positions.values)
    parts = np.zeros((_TASKS if n >= _FEWEST_TO_SHARE else 1, length, 2))
    arguments = (for_loops(values), np.empty(0) if weights is None else weights, positions.origin)
    per_unit = 1 / width / positions.scale
    run(bin_on_circle, len(parts), task_count(n, len(parts)), *arguments, per_unit, parts)
    whole, moved = (parts.sum(axis=0) if len(parts) > 1 else parts[0]).T
    bins = whole - moved
    bins[1:] += moved[:-1]
    bins[0] += moved[-1]
    bins /= n if weights is None else weights.sum()
    return bins
