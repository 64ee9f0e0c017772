"""Choosing a stack: ladders of candidates race on held-out rows, and the best mix of them wins.

The whole race is run on a few thousand rows. If there are many more, its winners run again on
those, where they may also grow.

A ladder is a series of candidates of one kind in one frame, each more flexible than the last, and a
rung is one of those.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._mixtures.starts import scales_of
from fastkde._runtime.slices import Progress
from fastkde._selection.samples import Samples
from fastkde._stacking.framed_rows import ROWS_FOR_SCALES, Candidate, FramedRows
from fastkde._stacking.frames import propose_frames
from fastkde._stacking.kernel_ladders import FEW_COLUMNS, kernel_candidates
from fastkde._stacking.members import Background, Kernels, Member, Mixtures
from fastkde._stacking.mixture_ladders import MixtureLadder
from fastkde._stacking.observations import Observations, observe
from fastkde._stacking.weighing import best_weights, mixed_logs, stack_weights

_FIRST_ROWS, _MOST_ROWS = 1 << 14, 1 << 17
_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256)
_MOST_TILTED_COLUMNS = 256
_ROWS_PER_ENTRY = 8  # of a full covariance; with fewer, diagonal ones are tried too
_ALWAYS, _MOST_FOR_RIVALS = 6, 32  # components, up to which all ladders run, and then the best two
_CHEAP = 1 << 19  # products in a pass; any ladder may climb such rungs
_SLACK = 10.0  # nats, by which a ladder may trail beyond what it is likely to make up
_RESUMED = 3  # mixtures that run again on more rows


class Stack(NamedTuple):
    """The background comes first. Members are as they were fitted to the `observations`."""

    members: list[Member]
    weights: np.ndarray
    observations: Observations


def choose_stack(samples: Samples, generator: np.random.Generator) -> Stack:
    """For samples in which no column is constant. They may be a survey of a population."""
    with Progress(2 if len(samples.points) > _FIRST_ROWS else 1) as progress:
        race = _first_race(observe(samples, _FIRST_ROWS, generator), samples.domain, generator)
        stack, seen = race.stack(), race.observations
        if min(seen.population / samples.thinning(), samples.size()) < 1.5 * seen.size:
            return stack
        progress.reach(1)
        return _second_race(race, stack, observe(samples, _MOST_ROWS, generator), generator).stack()


class _Race:
    """The candidates for one set of observations."""

    def __init__(self, observations: Observations, domain: Domain | None) -> None:
        self.observations, self.domain, points = observations, domain, observations.points
        background = Background.around(scales_of(points[:ROWS_FOR_SCALES]), domain)
        logs = background.model().log_density(points)
        self.background = Candidate(background, logs, -math.inf, 0)
        self.guard = logs - math.log(observations.size)
        self.ladders: list[MixtureLadder] = []
        self.kernels: list[Candidate] = []

    def add_kernels(self) -> None:
        """In the leading frame, and in the next if that has some weight."""
        candidates, logs, prices = self._table()
        weights = best_weights(logs, self.observations.counts, prices)
        weights[0] += 1 / self.observations.size
        stacked = mixed_logs(logs, weights)
        shares: dict[int, float] = defaultdict(float)
        for own, weight in zip(candidates, weights, strict=True):
            shares[id(own.member.frame)] += weight
        guides: dict[FramedRows, Candidate] = {}
        for ladder in sorted(self.ladders, key=lambda ladder: -max(ladder.scores)):
            frame = ladder.rows.frame
            # Beyond one column, a kernel sum with walls is too slow to be worth sharp ends.
            quick = frame.domain is self.domain or ladder.rows.points.shape[1] == 1
            if quick and not frame.is_open:
                guides.setdefault(ladder.rows, max(ladder.candidates, key=lambda own: own.score))
        for rank, (rows, guide) in enumerate(list(guides.items())[:2]):
            if rank == 0 or shares[id(rows.frame)] > 0.1:
                assert isinstance(guide.member, Mixtures)
                self.kernels += kernel_candidates(rows, guide.member, stacked)

    def stack(self) -> Stack:
        candidates, logs, prices = self._table()
        rough = np.array([isinstance(own.member, Kernels) for own in candidates])
        weights = stack_weights(logs, self.observations.counts, prices, rough)
        weights[0] += 1 / self.observations.population
        kept = np.flatnonzero(weights)
        members = [candidates[k].member for k in kept]
        return Stack(members, weights[kept] / weights.sum(), self.observations)

    def _table(self) -> tuple[list[Candidate], np.ndarray, np.ndarray]:
        """The M candidates, their (M, m) log-densities and their (M,) prices."""
        mixtures = [own for ladder in self.ladders for own in ladder.candidates]
        candidates = [self.background, *mixtures, *self.kernels]
        prices = np.array([own.price for own in candidates])
        return candidates, np.array([own.logs for own in candidates]), prices


def _first_race(
    observations: Observations, domain: Domain | None, generator: np.random.Generator
) -> _Race:
    race, d = _Race(observations, domain), observations.points.shape[1]
    for frame in propose_frames(observations, domain):
        rows = FramedRows(observations, frame, race.guard)
        if tilted := 1 < d <= _MOST_TILTED_COLUMNS and frame.allows_tilt:
            race.ladders.append(MixtureLadder(rows, False, generator))
        if not tilted or (d > FEW_COLUMNS and observations.size < _ROWS_PER_ENTRY * d * d):
            race.ladders.append(MixtureLadder(rows, True, generator))
    running = race.ladders
    with Progress(len(_COUNTS)) as progress:
        for step, K in enumerate(_COUNTS):
            progress.reach(step)
            if step:
                leader = max(max(ladder.scores) for ladder in race.ladders)
                running = [ladder for ladder in running if _goes_on(ladder, K, leader)]
            for ladder in _takers(running, K):
                ladder.climb(K)
    race.add_kernels()
    return race


def _takers(running: list[MixtureLadder], K: int) -> list[MixtureLadder]:
    """The ladders that try K components. At costly rungs splitting gains most for the time."""
    if all(_is_cheap(ladder, K) for ladder in running):
        return running
    best = sorted(running, key=lambda ladder: -max(ladder.scores))
    if K & (K - 1):
        return best[: K <= 2 * _ALWAYS]
    return best[: 1 + (K <= _MOST_FOR_RIVALS)]


def _is_cheap(ladder: MixtureLadder, K: int) -> bool:
    return (
        K <= _ALWAYS or K * ladder.top.components.cost * len(ladder.rows.training.points) < _CHEAP
    )


def _goes_on(ladder: MixtureLadder, K: int, leader: float) -> bool:
    """Whether a ladder still gains, and quickly enough to catch the best score so far."""
    scores, counts = np.array(ladder.scores), np.array(ladder.counts)
    patience = 2 if _is_cheap(ladder, K) else 1
    stalled = counts[-1] >= max((1 + patience) * counts[scores.argmax()], 4)
    if stalled or not ladder.has_room_for(K):
        return False
    if len(scores) < 3:
        return True
    from_doubling = scores.max() - scores[2 * counts <= counts[-1]].max()
    return leader - scores.max() < patience * from_doubling + _SLACK


def _second_race(
    first: _Race, stack: Stack, observations: Observations, generator: np.random.Generator
) -> _Race:
    """The heaviest mixtures are fitted again, and the best of them doubled while that gains."""
    race = _Race(observations, first.domain)
    weight_of = dict(zip(map(id, stack.members), stack.weights, strict=True))
    entries = [(own, ladder) for ladder in first.ladders for own in ladder.candidates]
    entries.sort(key=lambda entry: (-weight_of.get(id(entry[0].member), 0), -entry[0].score))
    framed: dict[FramedRows, FramedRows] = {}
    for rank, (candidate, old) in enumerate(entries[:_RESUMED]):
        if rank == 0 or id(candidate.member) in weight_of:
            if (seen := old.rows) not in framed:
                framed[seen] = FramedRows(observations, seen.frame, race.guard, seen.scales)
            race.ladders.append(MixtureLadder(framed[seen], old.diagonal, generator))
            race.ladders[-1].resume(candidate.member)  # type: ignore[arg-type]
    ladder = max(race.ladders, key=lambda own: own.scores[0])
    while ladder.scores[-1] == max(ladder.scores) and ladder.has_room_for(2 * ladder.counts[-1]):
        ladder.climb_by_splitting()
    had_kernels = any(isinstance(member, Kernels) for member in stack.members)
    if had_kernels or observations.points.shape[1] <= FEW_COLUMNS:
        race.add_kernels()
    return race
