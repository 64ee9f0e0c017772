"""A wide Gaussian on a closed domain as a short Fourier series, whatever the tilt of H.

The error is a fixed amount, so the series answers the queries whose density is not far below the
uniform one. It gives NaN for the rest.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastkde._folding import gridded, route_costs
from fastkde._folding.left_out import Shares
from fastkde._folding.series_loops import (
    BLOCK,
    SeriesTerms,
    Waves,
    sum_over_points,
    sum_over_terms,
    terms_of,
)
from fastkde._folding.spectrum import ROUNDOFF, Spectrum, all_but_smallest
from fastkde._geometry.domain import Domain
from fastkde._runtime.slices import Progress, run, task_count
from fastkde._sums.kernel_sum import KernelSum

LEAST_RTOL = 1e-13  # below it, rounding leaves the series nothing
_LOWEST_SERVED = 0.01  # of the uniform density; about 1% of any density's mass lies below that
_LOWEST_WORTHWHILE = 0.2  # if rounding raises that level above this, too few queries would pass
_MOST_FREQUENCIES = 1 << 21
_LONGEST_TABLE = 1 << 12  # waves
_PRODUCTS_PER_TASK = (1 << 20, 1 << 27)  # least and most, in points times terms
_TASKS_FOR_BALANCE = 64
_MOST_PARTIAL_SUMS = 1 << 23


class Expansion(NamedTuple):
    """Σ coefficient · term, and a bound on its error anywhere, in units of the uniform density."""

    waves: Waves
    terms: SeriesTerms
    coefficients: np.ndarray
    error: float

    def at(self, points: np.ndarray) -> np.ndarray:
        sums, step = np.empty(len(points)), _points_per_task(len(points), self.terms)
        arguments = (self.waves, self.terms, points, self.coefficients, step, sums)
        run(sum_over_terms, task_count(len(points), step), *arguments)
        return sums


class FoldedSeries:
    """The density of a `free` Gaussian sum, folded onto a domain whose lengths are all finite."""

    def __init__(self, free: KernelSum, domain: Domain, rtol: float) -> None:
        self._free, self._origins = free, domain.low
        self._tolerance = 0.9 * min(rtol, 0.1)
        self._budget = self._tolerance * _LOWEST_SERVED / 2  # for the samples, and for the queries
        self.spectrum = Spectrum(free.bandwidth, domain, self._budget)
        self._log_uniform = -float(np.log(domain.lengths).sum())

    def serves(self, m: int) -> bool:
        """Whether it is the quickest way to so many queries, and leaves room for rounding."""
        spectrum, n = self.spectrum, len(self._free.points)
        if not (spectrum.size <= _MOST_FREQUENCIES and 2 * spectrum.orders.sum() < _LONGEST_TABLE):
            return False
        pays = route_costs.series_pays(spectrum, n, m)
        return pays and self._moments_error <= self._tolerance * _LOWEST_WORTHWHILE

    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None) -> np.ndarray:
        """(m,) as in `KernelSum.log_density`, or NaN."""
        values, least = self._density.at(queries), self._density.error / self._tolerance
        if log_floors is not None:
            with np.errstate(over="ignore", under="ignore"):
                least = least - np.exp(log_floors - self._log_uniform)
        return self._logs(values, least)

    def log_density_left_out(self, shares: Shares) -> np.ndarray:
        """(n,) as in `DomainSum.log_density_left_out`, or NaN."""
        points, density, spectrum = self._free.points, self._density, self.spectrum
        doubled = self._waves._replace(cycles=spectrum.cycles / 2)
        with np.errstate(under="ignore"):
            removed = np.exp(shares.removed)
            budget = self._budget / max(removed.max(), ROUNDOFF)
            error = spectrum.error(sum(spectrum.gains.shape))
            own = _expansion(doubled, spectrum.own_kernel(), error, budget)
            values = density.at(points) - removed * own.at(points)
            least = (density.error + removed * own.error) / self._tolerance
        return self._logs(values, least) - shares.remaining

    def _logs(self, values: np.ndarray, least: np.ndarray | float) -> np.ndarray:
        values[values < least] = np.nan
        with np.errstate(divide="ignore"):
            logs = np.log(np.maximum(values, 0.0, out=values), out=values)
        logs += self._log_uniform
        return logs

    @cached_property
    def _waves(self) -> Waves:
        return Waves(self._origins, self.spectrum.cycles, self.spectrum.orders.astype(np.int64))

    @cached_property
    def _sample_terms(self) -> SeriesTerms:
        return terms_of(self.spectrum.needed)

    @cached_property
    def _grid(self) -> gridded.SampleGrid | None:
        """The grid that takes the samples' place, if that is quicker."""
        (n, d), terms = self._free.points.shape, len(self._sample_terms.last)
        if d != gridded.DIMENSION or not route_costs.grid_pays(n, terms, 0):
            return None
        grid = gridded.coarsest_grid(self.spectrum, n, self._budget / 2)
        return grid if grid and route_costs.grid_pays(n, terms, grid.side) else None

    @cached_property
    def _moments_error(self) -> float:
        if self._grid:
            return self.spectrum.error(0) + self._grid.error
        n = len(self._free.points)
        step = _points_per_task(n, self._sample_terms)
        return self.spectrum.error(8 + step // BLOCK + task_count(n, step))

    @cached_property
    def _density(self) -> Expansion:
        if self._grid:
            samples = self._free.points, self._free.weights.for_loops
            moments = self._grid.moments(*samples, self._origins) * self.spectrum.needed
        else:
            moments = np.zeros(self.spectrum.gains.shape)
            moments.put(self._sample_terms.places, self._sum_over_samples())
        with np.errstate(under="ignore"):
            coefficients = self.spectrum.smoothed(moments / moments.flat[0])  # the term 1
        return _expansion(self._waves, coefficients, self._moments_error, self._budget)

    def _sum_over_samples(self) -> np.ndarray:
        points, weights, terms = self._free.points, self._free.weights.for_loops, self._sample_terms
        step, total = _points_per_task(len(points), terms), np.zeros(len(terms.last))
        size = step * (_MOST_PARTIAL_SUMS // len(total))
        with Progress(task_count(len(points), size)) as progress:
            for start in range(0, len(points), size):
                progress.reach(start // size)
                rows = slice(start, start + size)
                sums = np.zeros((task_count(len(points[rows]), step), len(total)))
                arguments = (self._waves, terms, points[rows], weights[rows], step, sums)
                run(sum_over_points, len(sums), *arguments)
                total += sums.sum(axis=0)
        return total


def _expansion(waves: Waves, coefficients: np.ndarray, error: float, budget: float) -> Expansion:
    """Without the smallest coefficients, which may add `budget` to the `error` so far."""
    sizes = np.abs(coefficients)
    terms = terms_of(kept := all_but_smallest(sizes, budget))
    additions = len(terms.shared) + kept.shape[-1] + kept.ndim
    error += float(sizes.sum(where=~kept) + ROUNDOFF * additions * sizes.sum())
    return Expansion(waves, terms, coefficients.take(terms.places), error)


def _points_per_task(n: int, terms: SeriesTerms) -> int:
    least, most = (products / (len(terms.last) + 100) for products in _PRODUCTS_PER_TASK)
    return BLOCK * math.ceil(min(max(n / _TASKS_FOR_BALANCE, least), most) / BLOCK)
