"""A series' sums over very many samples, from the nodes of a grid that they are first spread onto.

With B a B-spline of order p and x in cells, Poisson's formula gives

    Σⱼ B(x − j) e^(iωj) = e^(iωx) sinc(ω/2)^p (1 + a),    |a| ≤ Σₗ (ω / (ω + 2πl))^p over l ≠ 0.

So a sample costs p^d nodes, however many terms the series has.
"""

import math
from functools import cached_property

import numpy as np

from fastkde._folding.spectrum import ROUNDOFF, Spectrum
from fastkde._runtime.arrays import aligned_empty, unrolled
from fastkde._runtime.slices import for_slices, run, task_count
from fastkde._sums.transform.design import spline_pieces
from fastkde._sums.transform.loops import SAMPLES_PER_RUN, Tiling, spread_onto_tile

DIMENSION = 3  # with fewer columns the terms are few, and with more the nodes are too many
_ORDER = 8
_SIDES = range(16, 121, 8)
_SAMPLES_PER_TASK = 1 << 17
_VALUES_PER_SAMPLE = 8  # of working memory
_SPLINE_ROUNDINGS = 1000


class SampleGrid:
    """A grid over the domain, with `side` nodes on each axis, for n samples."""

    def __init__(self, spectrum: Spectrum, side: int, n: int) -> None:
        self.side, self._spectrum, self._n = side, spectrum, n
        self._cells = side - _ORDER  # across the domain. One more holds its upper edge
        turns_per_cell = 1 / (self._cells * (1 + spectrum.mirrored))
        pairs = zip(spectrum.frequencies, turns_per_cell, strict=True)
        self._turns = [np.abs(k) * turns for k, turns in pairs]  # ω / 2π

    @cached_property
    def error(self) -> float:
        """What the grid adds to the spectrum's error, by aliasing and by rounding."""
        if max(turns.max() for turns in self._turns) > 0.25:
            return math.inf
        # Up to there, the nearest alias is the largest, and those beyond l = ±1 add under 1% of it.
        aliasing = math.prod(1 + 2.01 * (t / (1 - t)) ** _ORDER for t in self._turns) - 1
        growth = math.prod(np.sinc(t) ** -_ORDER for t in self._turns)
        on_nodes = _SPLINE_ROUNDINGS + SAMPLES_PER_RUN + 2 * task_count(self._n, SAMPLES_PER_RUN)
        roundings = 2 * on_nodes + 2 ** (DIMENSION + 1) * DIMENSION * self.side
        with np.errstate(under="ignore"):
            return float((self._spectrum.gains * (aliasing + ROUNDOFF * roundings * growth)).sum())

    def moments(self, points: np.ndarray, weights: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Σ weight · term for every term, in the shape of the gains. Empty weights are 1."""
        sums = self._spread(points, weights, origins)
        places = np.arange(self.side) - (_ORDER // 2 - 1)
        for turns in self._turns:  # each pass takes the first axis, and puts its waves last
            angles = math.tau * turns.reshape(-1, 1) * places
            waves = np.cos(angles)
            waves[2::2] = np.sin(angles[2::2])
            waves /= np.sinc(turns.reshape(-1, 1)) ** _ORDER
            with np.errstate(under="ignore"):
                sums = np.einsum("kj,jr->kr", waves, sums.reshape(self.side, -1)).T.copy()
        return sums.reshape(self._spectrum.gains.shape)

    def _spread(self, points: np.ndarray, weights: np.ndarray, origins: np.ndarray) -> np.ndarray:
        spectrum, size, nodes = self._spectrum, self._cells + 1, np.zeros(self.side**DIMENSION)
        tiling = Tiling(float(size), 1 / size, size, self.side, 1, 0, spline_pieces(_ORDER))
        shape = tiling, unrolled(points), (0,) * _ORDER

        def add(start: int, stop: int) -> None:
            with np.errstate(under="ignore"):
                positions = (points[start:stop] - origins) / spectrum.cycles
            positions -= np.floor(positions)
            positions *= self._cells * (1 + spectrum.mirrored)
            # Neighbours on the first two axes share rows of nodes, which then stay in cache.
            keys = (positions[:, 0] / 4).astype(np.uint16) * 32
            keys += (positions[:, 1] / 4).astype(np.uint16)
            rows = np.argsort(keys, kind="stable")
            firsts = np.arange(0, len(rows), _SAMPLES_PER_TASK)
            spans = np.column_stack([firsts, np.minimum(firsts + _SAMPLES_PER_TASK, len(rows))])
            parts = aligned_empty((len(spans), len(nodes)))
            samples = positions.ravel(), weights[start:stop], rows
            run(spread_onto_tile, len(spans), *shape, *samples, spans, parts)
            nodes[:] += parts.sum(axis=0)

        for_slices(add, len(points), _VALUES_PER_SAMPLE)
        return nodes


def coarsest_grid(spectrum: Spectrum, n: int, budget: float) -> SampleGrid | None:
    """The one with the fewest nodes whose error is within the budget, if any fits in memory."""
    grids = (SampleGrid(spectrum, side, n) for side in _SIDES)
    return next((grid for grid in grids if grid.error <= budget), None)
