"""Expectation-maximisation, as a pass that gathers statistics from rows and an update from those.

Statistics of separate rows add up, so the rows may lie in any number of places.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastkde._mixtures.algebra import maximise
from fastkde._mixtures.components import PRODUCTS_PER_TASK, Components
from fastkde._mixtures.loops import NEGLIGIBLE, WEIGHT, sum_statistics
from fastkde._moments.loops import BLOCK, PRODUCTS
from fastkde._runtime.slices import VALUES_PER_SLICE, Progress, run, task_count

_NO_WEIGHTS = np.empty(0)


class Statistics(NamedTuple):
    """What some rows say about F mixtures of K components."""

    sums: np.ndarray  # (F, K, rows, columns): each component's moments about its present mean
    log_likelihoods: np.ndarray  # (F,): Σ w log p

    def merged(self, other: Statistics) -> Statistics:
        return Statistics(self.sums + other.sums, self.log_likelihoods + other.log_likelihoods)

    def mean_log_likelihoods(self) -> np.ndarray:
        return self.log_likelihoods / np.maximum(self.sums[:, :, WEIGHT, 0].sum(axis=1), 1e-300)


Gather = Callable[[Components], Statistics]  # one pass over all the rows


class Restraint(NamedTuple):
    """What keeps components from collapsing, and priors that make them predict new rows better.

    Each prior is a number of imaginary rows, so it fades as a component gains real ones.
    """

    size: float  # how many observations each mixture is fitted to
    floors: np.ndarray  # (d, L) least variances of x·unit, for a mean in each of L stretches
    edges: np.ndarray  # (d, L − 1) rising values of x·unit, where one stretch meets the next
    pooling: float = 0.0  # rows with the mean shape of all the components, at this one's size
    decorrelation: float = 0.0  # rows with this component's variances, but no correlations
    widening: float = 0.0  # rows that add to the sums of squares, but not to the count


class Fit(NamedTuple):
    components: Components
    log_likelihoods: np.ndarray  # (F,): each mixture's mean, before the last update
    passes: int
    converged: bool


class Rows:
    """(n, d) points in memory, with (n,) weights of moderate size or None.

    Each of the `spans` is (mixture, start, stop), and gives those rows to that mixture. They come
    in the order of the mixtures. By default there is one mixture, of all rows. A row is ignored
    if no component has a density of exp(`log_floor`) there. A component ignores a row where it is
    `depth` nats below another, which saves most if neighbouring rows lie close together.
    """

    def __init__(
        self,
        points: np.ndarray,
        weights: np.ndarray | None,
        spans: list[tuple[int, int, int]] | None = None,
        log_floor: float = -np.inf,
        depth: float = NEGLIGIBLE,
    ) -> None:
        self.points, self.weights = points, _NO_WEIGHTS if weights is None else weights
        self.spans, self._limits = spans or [(0, 0, len(points))], (float(log_floor), depth)
        self.n_mixtures = self.spans[-1][0] + 1
        self._total = sum(stop - start for _, start, stop in self.spans)
        self._plans: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def statistics(self, components: Components) -> Statistics:
        terms, K = components.terms(), len(components.means) // self.n_mixtures
        padded = len(terms[1])
        shape = K, PRODUCTS + padded * (not components.diagonal), padded
        products = self._total * K * components.cost
        # The jobs' sums must stay small beside their rows, and in all.
        most = min(products // PRODUCTS_PER_TASK, self._total // (4 * BLOCK))
        jobs, firsts = self._plan(
            max(min(most, VALUES_PER_SLICE // (8 * K * padded * shape[1])), 1)
        )
        sums, likelihoods = np.zeros((len(jobs), *shape)), np.zeros(len(jobs))
        step = len(jobs) if products < PRODUCTS_PER_TASK else 1
        arguments = step, jobs, self.points, self.weights, terms, self._limits, sums, likelihoods
        run(sum_statistics, len(jobs) // step, *arguments)
        if len(jobs) == len(firsts):
            return Statistics(sums, likelihoods)
        return Statistics(np.add.reduceat(sums, firsts), np.add.reduceat(likelihoods, firsts))

    def _plan(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The spans cut into about so many jobs, and the number of each mixture's first job."""
        if count not in self._plans:
            step = BLOCK * max(task_count(self._total, count * BLOCK), 1)
            jobs = np.array(
                [
                    (mixture, first, min(first + step, stop))
                    for mixture, start, stop in self.spans
                    for first in range(start, max(stop, start + 1), step)
                ],
                np.int64,
            )
            self._plans[count] = jobs, jobs[:, 0].searchsorted(np.arange(self.n_mixtures))
        return self._plans[count]


def update(components: Components, statistics: Statistics, restraint: Restraint) -> Components:
    """The components that best explain the `statistics`, which were gathered under these."""
    log_shares, means, roots, unit = components
    new = Components(log_shares.copy(), means.copy(), roots.copy(), unit)
    size, floors, edges, pooling, decorrelation, widening = restraint
    priors = float(pooling), float(decorrelation), float(widening)
    maximise(statistics.sums, float(size), floors, edges, priors, *new[:3])
    return new


def improve(
    components: Components,
    gather: Gather,
    restraint: Restraint,
    most_passes: int,
    tol: float,
) -> Fit:
    """Run EM until a pass changes the mean log-likelihood of a row by less than `tol`."""
    before = -np.inf
    with Progress(most_passes) as progress:
        for passes in range(1, most_passes + 1):
            statistics = gather(components)
            components = update(components, statistics, restraint)
            likelihoods = statistics.mean_log_likelihoods()
            now = sum(likelihoods.tolist()) / len(likelihoods)
            if converged := abs(now - before) < tol:
                break
            before = now
            progress.reach(passes)
    return Fit(components, likelihoods, passes, converged)
