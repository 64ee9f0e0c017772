"""The best start for one mixture, and its number of components, from a summary of the rows."""

import math

import numpy as np

from fastkde._inputs.weights import log_sum
from fastkde._mixtures.components import Components, joined
from fastkde._mixtures.em import Restraint, Rows, improve
from fastkde._mixtures.starts import (
    around_centres,
    longest_directions,
    scales_of,
    split,
    spread_centres,
    summary_of,
)
from fastkde._runtime.slices import Progress

_ROWS_FOR_START, _ROWS_FOR_COUNT = 2048, 16384
_ROWS_PER_AXIS = 6  # for each component
_RIVALS = 3  # starts or moves that are tried at once
_K_MEANS_STEPS = 6
_PASSES, _PASSES_FOR_COUNT = 8, 40
_MOST_MOVES = 5
_TOLERANCE = 0.5  # nats, for all the rows
_LEAST_GAIN = 0.005  # nats a row, from a move
_COUNTS = (*range(2, 13), 14, 16, 18, 20, 24, 28, 32, 40, 48, 64)
_MISSES = 3  # counts in a row that bring no gain

Scored = tuple[Components, float]  # with the mean log-likelihood


def first_mixture(
    points: np.ndarray,
    weights: np.ndarray | None,
    size: float,
    K: int | None,
    generator: np.random.Generator,
    *,
    diagonal: bool,
) -> tuple[Components, Restraint]:
    """A mixture for EM to finish, on (n, d) points that amount to `size` observations.

    If K is None, it is chosen by the Bayesian information criterion. No column may be constant.
    """
    height = 1 if diagonal else points.shape[1]
    most = max(_ROWS_FOR_START, _ROWS_PER_AXIS * K * (height + 1)) if K else _ROWS_FOR_COUNT
    summary = summary_of(points, weights, most, generator)
    seen = size if len(points) <= most else min(size, most)
    search = _Search(*summary, float(seen), diagonal, generator)
    best = search.with_moves(search.afresh(K, _PASSES))[0] if K else search.by_criterion()
    return best, search.restraint._replace(size=float(size))


class _Search:
    """Short runs of EM on (m, d) points with (m,) shares."""

    def __init__(
        self,
        points: np.ndarray,
        shares: np.ndarray,
        size: float,
        diagonal: bool,
        generator: np.random.Generator,
    ) -> None:
        self.points, self.shares, self.size = points, shares, size
        self.diagonal, self.generator = diagonal, generator
        self.scales = scales_of(points)
        floors = self.scales.floors.reshape(-1, 1)
        self.restraint = Restraint(size, floors, np.empty((len(floors), 0)))

    def afresh(self, K: int, passes: int) -> Scored:
        """The best of a few starts by k-means."""
        rows = self._rows(_RIVALS if K > 1 else 1)
        centres = [
            self.points[spread_centres(self.points, self.shares, K, self.scales, self.generator)]
            for _ in rows.spans
        ]
        starts = around_centres(
            centres,
            rows.statistics,
            self.scales,
            self.restraint,
            diagonal=self.diagonal,
            steps=_K_MEANS_STEPS,
        )
        return self._best(starts, rows, passes)

    def with_moves(self, best: Scored) -> Scored:
        """Drop the component that is least missed and split another, for as long as that gains.

        EM cannot itself move a component from a cluster that has two to a pair that has one.
        """
        for _ in range(_MOST_MOVES if len(best[0].means) > 2 else 0):
            spare = self._losses(best[0]).argmin()
            others = best[0].take(np.arange(len(best[0].means)) != spare)
            moved = self._grown(others.normalised(), _PASSES)
            if moved[1] < best[1] + _LEAST_GAIN:
                break
            best = moved
        return best

    def by_criterion(self) -> Components:
        last = self.afresh(1, 1)
        best, price, misses = last[0], math.log(max(self.size, 2)) / (2 * self.size), 0
        top, rows_each = last[1] - price * best.n_parameters(), 2 * (best.roots.shape[1] + 1)
        with Progress(len(_COUNTS)) as progress:
            for step, K in enumerate(_COUNTS):
                if misses == _MISSES or K * rows_each > self.size or len(self.points) < K:
                    break
                progress.reach(step)
                rivals = [self.afresh(K, _PASSES_FOR_COUNT)]
                if len(last[0].means) + 1 == K:
                    rivals.append(self._grown(last[0], _PASSES_FOR_COUNT))
                last = max(rivals, key=lambda rival: rival[1])
                score, misses = last[1] - price * last[0].n_parameters(), misses + 1
                if score > top:
                    best, top, misses = last[0], score, 0
        return best

    def _grown(self, mixture: Components, passes: int) -> Scored:
        """The best mixture that comes of splitting one of the largest components."""
        largest = np.argsort(-mixture.log_shares, kind="stable")[:_RIVALS]
        directions = longest_directions(mixture.take(largest), self.scales)
        starts = [
            split(mixture, k[None], u[None]) for k, u in zip(largest, directions, strict=True)
        ]
        return self._best(joined(starts), self._rows(len(starts)), passes)

    def _losses(self, mixture: Components) -> np.ndarray:
        """(K,): how much mean log-likelihood goes with each component, before the others adapt."""
        logs = mixture.log_terms(self.points)
        with np.errstate(under="ignore"):
            kept = np.maximum(1 - np.exp(logs - log_sum(logs)), 1e-15)
            others = np.maximum(1 - np.exp(mixture.log_shares), 1e-15)
        return np.log(others) - np.einsum("ki,i->k", np.log(kept), self.shares)

    def _rows(self, count: int) -> Rows:
        return Rows(self.points, self.shares, [(k, 0, len(self.points)) for k in range(count)])

    def _best(self, starts: Components, rows: Rows, passes: int) -> Scored:
        fit = improve(starts, rows.statistics, self.restraint, passes, _TOLERANCE / self.size)
        best = int(fit.log_likelihoods.argmax())
        return fit.components.mixture(best, rows.n_mixtures), fit.log_likelihoods[best]
