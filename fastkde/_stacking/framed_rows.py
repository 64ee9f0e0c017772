"""The observations as the candidates in one frame see them, and a candidate's record."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastkde._mixtures.em import Rows
from fastkde._mixtures.starts import Scales, scales_of
from fastkde._stacking.compacting import DEPTH, compacted
from fastkde._stacking.frames import Frame
from fastkde._stacking.members import Member
from fastkde._stacking.observations import Observations

ROWS_FOR_SCALES = 4096
# Anything narrower than so many steps of rounding would fit the blur that hides them. The blur
# leaves gaps where steps are uneven, so those get more.
_LEAST_WIDTH, _LEAST_UNEVEN_WIDTH = 0.5, 0.8
_LEAST_STEP = 0.75  # of a column's median one
_LEAST_GAPS = 3.0  # between neighbouring rows, in one column
_STRETCHES, _ROWS_PER_STRETCH = 32, 12  # of a column, each with its own least width
_PRICE_OF_CHOICE = 3.0  # nats
_PRICE_OF_SIZE = 4.0  # nats, times the log of the number of parameters


class Candidate(NamedTuple):
    member: Member
    logs: np.ndarray  # (m,) log-densities: at each observation, of a fit that did not see it
    score: float  # their guarded sum, less what the frame gains by having seen every row
    price: float  # that gain, and a charge for parameters, so that the simple wins a tie


class FramedRows:
    """`points` is (m, d), in the frame's coordinates, and `log_slopes` is (m,).

    `guard` is an (m,) floor under log-densities when they are summed, so that no outlier decides.
    """

    def __init__(
        self,
        observations: Observations,
        frame: Frame,
        guard: np.ndarray,
        scales: Scales | None = None,
    ) -> None:
        self._guard, self.training_size = guard, observations.training_size
        self.observations, self.frame, self.folds = observations, frame, observations.folds()
        self.points = frame.place(observations.points)
        self.log_slopes = frame.log_slopes(observations.points)
        if frame.is_open:
            self.log_slopes[np.isinf(frame.log_slopes(observations.recorded))] = -np.inf
        self.scales = scales or scales_of(self.points[:ROWS_FOR_SCALES])

    def candidate(self, member: Member, logs: np.ndarray, n_parameters: float) -> Candidate:
        """From (m,) held-out log-densities in the frame's coordinates."""
        logs = logs + self.log_slopes
        score = (self.observations.counts * np.logaddexp(logs, self._guard)).sum()
        head_start = _PRICE_OF_CHOICE * self.frame.n_choices(self.observations.blur.domain)
        price = head_start + _PRICE_OF_SIZE * math.log1p(n_parameters)
        return Candidate(member, logs, float(score) - head_start, price)

    @cached_property
    def least_widths(self) -> np.ndarray:
        """(k, d): the narrowest deviation that rounding allows at each of the first k rows."""
        recorded = self.observations.recorded[:ROWS_FOR_SCALES]
        rounding = self.observations.blur.rounding
        steps = np.transpose([own.steps_at(x) for own, x in zip(rounding, recorded.T, strict=True)])
        steps = np.maximum(steps, _LEAST_STEP * np.median(steps, axis=0))
        if self.frame.warp is not None and steps.any():
            low, high = (self.frame.place(recorded + side * steps) for side in (-0.49, 0.49))
            steps = np.abs(high - low)
        return steps * [
            _LEAST_UNEVEN_WIDTH if len(own.coarse) else _LEAST_WIDTH for own in rounding
        ]

    @cached_property
    def floors(self) -> tuple[np.ndarray, np.ndarray]:
        """The floors and the edges of a `Restraint`. Each stretch holds as many rows."""
        widths, (unit, _, _, floors) = self.least_widths, self.scales
        order = np.argsort(self.points[: len(widths)], axis=0)
        if widths.shape[1] == 1:  # a bump of a few rows would look like a mode
            gaps = np.gradient(self.points[order[:, 0], 0]) * (len(widths) / len(self.points))
            widths = widths.copy()
            widths[order[:, 0], 0] = np.maximum(widths[order[:, 0], 0], _LEAST_GAPS * gaps)
        count = min(_STRETCHES, 1 + len(widths) // _ROWS_PER_STRETCH) if widths.any() else 1
        stretches = np.array_split(order, count)
        firsts = np.array([rows[0] for rows in stretches])
        edges = np.take_along_axis(self.points, firsts[1:], axis=0) * unit
        usual = [np.median(np.take_along_axis(widths, rows, axis=0), axis=0) for rows in stretches]
        return np.maximum(np.square(usual * unit), floors).T.copy(), edges.T.copy()

    @cached_property
    def training(self) -> Rows:
        """Mixture f has all the rows but fold f."""
        counts = self.observations.counts
        points, weights = zip(
            *(compacted(self.points[fold], counts[fold]) for fold in self.folds), strict=True
        )
        ends = np.cumsum([0, *map(len, points)]).tolist()
        spans = [
            (number, start, stop)
            for number in range(len(self.folds))
            for start, stop in ((0, ends[number]), (ends[number + 1], ends[-1]))
            if start < stop
        ]
        return Rows(np.concatenate(points), np.concatenate(weights), spans, depth=DEPTH)
