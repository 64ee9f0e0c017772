"""Which of the contenders to use. Each must clearly beat the simpler ones on rows left out."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._selection.factors import Law, Spacing
from fastkde._selection.search_sample import from_matrix
from fastkde._selection.sizing import Size, Sizing
from fastkde._selection.warped_rows import WarpedRows

# In nats a row. Factors can speckle a map, so only from three columns is a further gain cheaper.
_LEAST_GAIN_OF_A_CURVE, _LEAST_FIRST_GAIN, _LEAST_FURTHER_GAIN = 0.005, 0.05, 0.02
_ROWS_OF_THAT_GAIN, _FEW_STEPS, _COST_OF_RIPPLES = 2048, 5, 0.02
_JUMPS = range(2, 17, 2)  # rungs
_SPARE_LIKELIHOOD = 0.001
_MOST_NARROWED_COLUMNS, _MOST_HALVINGS = 8, 4


class Contender(NamedTuple):
    rows: WarpedRows
    law: Law  # of the factors
    rungs: np.ndarray  # (m,)
    size: Size  # the best for these rows alone


def best_contender(
    warps: Sequence[tuple[WarpedRows, Bandwidth]], powers: Sequence[float]
) -> Contender:
    """The winner among these powers and warps, each of which is listed simplest first.

    Every warp comes as the same cleaned rows, with the plain bandwidth that suits them.
    """
    shares, d = warps[0][0].shares, warps[0][0].points.shape[1]
    sizings = [Sizing(rows, len(shares)) for rows, _ in warps]
    spacings = [Spacing(*warp) if any(powers) else None for warp in warps]

    def contender(law: Law, k: int) -> Contender:
        (rows, plain), spacing = warps[k], spacings[k]
        rungs = spacing.factors(law)[1] if spacing else np.zeros(len(shares), np.int8)
        as_it_is = (
            d == 1 and not law.power and not k
        )  # it would be used at ISJ's size, and no other
        size = sizings[k].at(plain, rungs) if as_it_is else sizings[k].best(plain, rungs)
        return Contender(rows, law, rungs, size)

    best, *others = itertools.starmap(
        contender, itertools.product(map(Law, powers), range(len(warps)))
    )
    first = best
    for other in others:
        if d > 1:
            least = _LEAST_FIRST_GAIN if best is first or d == 2 else _LEAST_FURTHER_GAIN
            wins = is_clear_gain(other.size, best.size, shares, least)
        elif other.law.power or other.rows.domain is None:
            wins = is_clear_gain(other.size, best.size, shares, _least_gain(other, best))
        else:  # reflection errs in a thin strip at a bound, which few rows can testify to
            wins = is_clear_gain(other.size, best.size, shares, 0.0, errors=0.0)
        if wins:
            best = other
    if d == 1 and best.law.power:
        for k, start in enumerate([first, *others][-len(warps) :]):
            jumped = _with_jump(start, functools.partial(contender, k=k))
            if is_clear_gain(jumped.size, best.size, shares, _least_gain(jumped, best)):
                best = jumped
        # Once the plain estimate is beaten, a warp alone is the smoother way.
        for other in others:
            if not other.law.power and not is_clear_gain(
                best.size, other.size, shares, _least_gain(best, other), errors=1.0
            ):
                best = other
    is_plain = best is first and not best.law.power
    return best if is_plain or not 1 < d <= _MOST_NARROWED_COLUMNS else _with_narrow_columns(best)


def is_clear_gain(
    new: Size, old: Size, shares: np.ndarray, least: float, errors: float = 2.0
) -> bool:
    """Whether the mean gain under (m,) shares exceeds `least`, and so many standard errors."""
    gains = new.scores - old.scores
    mean = float((shares * gains).sum())
    error = math.sqrt(float(np.square(shares * (gains - mean)).sum()))
    return mean > max(errors * error, least)


def _least_gain(new: Contender, old: Contender) -> float:
    """In one column. Gains shrink as n^(−4/5), and the ripples of rungs on a lattice do not."""
    cleaned = new.rows.cleaned
    least = _LEAST_GAIN_OF_A_CURVE * min(_ROWS_OF_THAT_GAIN / cleaned.own_size, 1) ** 0.8
    if new.law.power > old.law.power and cleaned.rounding[0].step:
        final = new.size.bandwidth.scales[0] * new.rows.narrowing
        if final < _FEW_STEPS * cleaned.rounding[0].step:
            return _COST_OF_RIPPLES
    return least


def _with_jump(start: Contender, contender: Callable[[Law], Contender]) -> Contender:
    """The greatest jump in the factors that scores about as well as any smaller one."""
    shares, chosen = start.rows.shares, start
    top = float((shares * start.size.scores).sum())
    for jump in _JUMPS:
        other = contender(start.law._replace(jump=jump))
        if (score := float((shares * other.size.scores).sum())) < top - _SPARE_LIKELIHOOD:
            break
        chosen, top = other, max(top, score)
    return chosen


def _with_narrow_columns(best: Contender) -> Contender:
    """Halve H along each column while that clearly gains, as it does where values come in lumps.

    The kernel keeps its spread in the other columns at a given value of this one.
    """
    rows, _, rungs, size = best
    sizing = Sizing(rows, len(rungs))
    for axis in range(rows.points.shape[1]):
        for _ in range(_MOST_HALVINGS):
            scales, factor = size.bandwidth
            correlation = Bandwidth(np.ones(len(scales)), factor).matrix()
            narrow = from_matrix(
                correlation - 0.75 * np.outer(correlation[axis], correlation[axis])
            )
            tilt = None if factor is None else narrow.factor
            other = sizing.best(Bandwidth(narrow.scales * scales, tilt), rungs)
            if not is_clear_gain(other, size, rows.shares, _LEAST_FURTHER_GAIN):
                break
            size = other
    return best._replace(size=size)
