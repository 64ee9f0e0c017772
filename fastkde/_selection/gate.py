"""Which of the contenders to use. Each must clearly beat the simpler ones on rows left out."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._selection.factors import Law, Spacing
from fastkde._selection.search_sample import from_matrix
from fastkde._selection.sizing import Size, Sizing
from fastkde._selection.warped_rows import WarpedRows

# In nats a row. Factors can speckle a map, so only from three columns is a further gain cheaper.
_LEAST_GAIN_OF_A_CURVE, _LEAST_FIRST_GAIN, _LEAST_FURTHER_GAIN = 0.005, 0.05, 0.02
_ROWS_OF_THAT_GAIN = 2048  # for a curve; with more rows, all gains shrink as n^(−4/5)
_FEW_STEPS, _LEAST_GAIN_ON_FEW_STEPS = 5, 0.02  # of rounding, in a kernel's width
_JUMPS = range(2, 17, 2)  # rungs
_TIED = 0.001  # nats a row between jumps that score about as well
_SCREENED_ROWS = 384
_MOST_NARROWED_COLUMNS, _MOST_HALVINGS = 8, 4


class Contender(NamedTuple):
    rows: WarpedRows
    law: Law  # of the factors
    rungs: np.ndarray  # (m,)
    size: Size  # the best for these rows alone


class Trial:
    """The contenders under one warp: its rows, and the `plain` bandwidth that suits them."""

    def __init__(self, rows: WarpedRows, plain: Bandwidth) -> None:
        self.rows, self.plain = rows, plain
        self.sizing = Sizing(rows, len(rows.points))

    def rungs(self, law: Law) -> np.ndarray:
        return self._spacing.factors(law)[1] if law.power else np.zeros_like(self.rows.shares, "i1")

    def contender(self, law: Law) -> Contender:
        rungs = self.rungs(law)
        return Contender(self.rows, law, rungs, self.sizing.best(self.plain, rungs))

    def size_beating(
        self, old: Size, least: float, start: Bandwidth, rungs: np.ndarray
    ) -> Size | None:
        """The best multiple of `start` if it clearly gains. A few rows rule most others out."""
        if len(rungs) > 2 * _SCREENED_ROWS:
            screened, shares = self._screen.best(start, rungs), self._screen.shares
            mean, error = _mean_and_error(screened.scores - old.scores[: len(shares)], shares)
            if mean + 2 * error < least:
                return None
        size = self.sizing.best(start, rungs)
        return size if is_clear_gain(size, old, self.rows.shares, least) else None

    @cached_property
    def _spacing(self) -> Spacing:
        return Spacing(self.rows, self.plain)

    @cached_property
    def _screen(self) -> Sizing:
        return Sizing(self.rows, _SCREENED_ROWS)


def best_contender(trials: Sequence[Trial], powers: Sequence[float]) -> Contender:
    """The winner among these warps of the same rows and these powers, each simplest first."""
    if trials[0].rows.points.shape[1] == 1:
        return _best_curve(trials, powers)
    return _best_in_space(trials, powers)


def is_clear_gain(
    new: Size, old: Size, shares: np.ndarray, least: float, errors: float = 2.0
) -> bool:
    """Whether the mean gain under (m,) shares exceeds `least`, and so many standard errors."""
    mean, error = _mean_and_error(new.scores - old.scores, shares)
    return mean > max(errors * error, least)


def _mean_and_error(gains: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    mean = float((shares * gains).sum())
    return mean, math.sqrt(float(np.square(shares * (gains - mean)).sum()))


def _best_in_space(trials: Sequence[Trial], powers: Sequence[float]) -> Contender:
    (winning, law), *others = [(trial, Law(power)) for power in powers for trial in trials]
    best = first = winning.contender(law)
    d = first.rows.points.shape[1]
    for trial, law in others:
        least = _LEAST_FIRST_GAIN if best is first or d == 2 else _LEAST_FURTHER_GAIN
        if size := trial.size_beating(best.size, least, trial.plain, rungs := trial.rungs(law)):
            winning, best = trial, Contender(trial.rows, law, rungs, size)
    if (best is first and not best.law.power) or d > _MOST_NARROWED_COLUMNS:
        return best
    return best._replace(size=_with_narrow_columns(winning, best.size, best.rungs))


def _with_narrow_columns(trial: Trial, size: Size, rungs: np.ndarray) -> Size:
    """Halve H along each column while that clearly gains, as it does where values come in lumps.

    The kernel keeps its spread in the other columns at a given value of this one.
    """
    for axis in range(len(size.bandwidth.scales)):
        for _ in range(_MOST_HALVINGS):
            scales, factor = size.bandwidth
            correlation = Bandwidth(np.ones(len(scales)), factor).matrix()
            narrow = from_matrix(
                correlation - 0.75 * np.outer(correlation[axis], correlation[axis])
            )
            start = Bandwidth(narrow.scales * scales, None if factor is None else narrow.factor)
            if not (better := trial.size_beating(size, _LEAST_FURTHER_GAIN, start, rungs)):
                break
            size = better
    return size


def _best_curve(trials: Sequence[Trial], powers: Sequence[float]) -> Contender:
    (raw, law), *rest = [(trial, Law(power)) for power in powers for trial in trials]
    if law.power:
        first = raw.contender(law)
    else:  # it would be used at ISJ's size, and no other
        first = Contender(raw.rows, law, rungs := raw.rungs(law), raw.sizing.at(raw.plain, rungs))
    best, others = first, [trial.contender(law) for trial, law in rest]
    for other in others:
        if other.law.power:
            wins = _is_better_curve(other, best)
        elif other.rows.domain is None:  # its proposal was already evidence of skew or tails
            wins = _is_better_curve(other, best, 0.75)
        else:  # reflection errs in a thin strip at a bound, which few rows can testify to
            wins = is_clear_gain(other.size, best.size, best.rows.shares, 0.0, errors=0.0)
        if wins:
            best = other
    if not best.law.power:
        return best
    for trial, start in zip(trials, [first, *others][-len(trials) :], strict=True):
        if _is_better_curve(jumped := _with_jump(trial, start), best):
            best = jumped
    # Now that the plain estimate is beaten, a warp alone is the smoother way if it comes close.
    alone = (other for other in others if not other.law.power)
    return next((other for other in alone if not _is_better_curve(best, other, 0.5)), best)


def _is_better_curve(new: Contender, old: Contender, strictness: float = 1.0) -> bool:
    rows = new.rows
    least = _LEAST_GAIN_OF_A_CURVE * min(_ROWS_OF_THAT_GAIN / rows.cleaned.own_size, 1) ** 0.8
    least *= strictness
    width = new.size.bandwidth.scales[0] * rows.narrowing
    if new.law.power > old.law.power and width < _FEW_STEPS * rows.cleaned.rounding[0].step:
        least = _LEAST_GAIN_ON_FEW_STEPS  # too few values to dither, so the rungs leave ripples
    return is_clear_gain(new.size, old.size, rows.shares, least, 2 * strictness)


def _with_jump(trial: Trial, start: Contender) -> Contender:
    """The greatest jump in the factors that scores about as well as any smaller one."""
    shares, chosen = start.rows.shares, start
    top = float((shares * start.size.scores).sum())
    for jump in _JUMPS:
        other = trial.contender(start.law._replace(jump=jump))
        if (score := float((shares * other.size.scores).sum())) < top - _TIED:
            break
        chosen, top = other, max(top, score)
    return chosen
