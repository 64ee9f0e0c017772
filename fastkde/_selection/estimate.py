"""From a user's arguments and samples to a kernel estimate: its warp, bandwidth and factors.

The automatic choice cleans the rows, proposes a warp, and lets the gate pick among the plain,
warped and adaptive estimates. The winner is sized on more rows, floored and given a guard.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.ranges import column_ranges
from fastkde._geometry.warp import Warp
from fastkde._kernels.base import Kernel
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._models.estimate import warped_samples
from fastkde._selection.choice import Choice, RungRule
from fastkde._selection.cleaning import Cleaned, clean
from fastkde._selection.curves import curve_bandwidth, without_clumps
from fastkde._selection.factors import Factors, Law, Spacing
from fastkde._selection.floors import floored_bandwidth, is_rounded, is_uneven
from fastkde._selection.gate import Contender, Trial, best_contender
from fastkde._selection.guard import find_guard
from fastkde._selection.named_warps import named_warp
from fastkde._selection.samples import Samples
from fastkde._selection.selectors import choose
from fastkde._selection.sizing import Sizing
from fastkde._selection.warped_rows import WarpedRows
from fastkde._selection.warps import propose_warp

_FEWEST_ROWS, _GATE_ROWS, _FIRST_ROWS, _MOST_ROWS = 20, 2048, 8192, 32768
_MOST_COLUMNS_FOR_MORE_ROWS = 3
_SIZING_PAIRS = 1 << 24
_MOST_COLUMNS = 100  # beyond them, nothing is automatic but the bandwidth
_PLAIN_LENGTHS = (1e-290, 1e290)
_SHARE_HIDDEN_BY_H = 0.95  # of the rows' rounding steps, if no rung can hide the longer ones


def select(
    samples: Samples,
    kernel: Kernel,
    bandwidth: Any,
    warp: Sequence[str | None],
    adaptive: bool | str,
) -> Choice:
    """`samples.domain` is the user's, and the samples lie within its bounds."""
    named, d = named_warp(warp, samples.domain, samples.columns), samples.columns.width
    plain = Choice(plain_bandwidth(samples, kernel, bandwidth, named), named)
    learnt = isinstance(bandwidth, str) and bandwidth == "auto"
    automatic = learnt and kernel is GAUSSIAN and d <= _MOST_COLUMNS
    axes = [axis for axis, name in enumerate(warp) if automatic and name == "auto"]
    if not (axes or adaptive is True or (automatic and adaptive)):
        return plain
    if not _is_in_range(samples):
        if adaptive is True:
            raise ValueError(
                "adaptive=True needs X within ±1e290, and wider than 1e-290. Rescale X."
            )
        return plain
    if named is not None and samples.domain is not None:
        samples = samples._replace(domain=named.within_support(samples.domain))
    rows = WarpedRows(samples, _cleaned(samples, named, _FIRST_ROWS), named)
    gaussian = plain.bandwidth.times(kernel.spread(d))
    if not learnt:
        return plain._replace(rungs=_with_given_bandwidth(rows, gaussian))
    chosen = _learn(rows, gaussian, axes, adaptive)
    if kernel is GAUSSIAN:
        return chosen
    return chosen._replace(bandwidth=chosen.bandwidth.times(1 / kernel.spread(d)))


def plain_bandwidth(
    samples: Samples, kernel: Kernel, bandwidth: Any, warp: Warp | None
) -> Bandwidth:
    """The bandwidth that a user's argument stands for, in the units of a warp."""
    if warp is not None:
        image, images = warped_samples(warp, samples.domain, samples.points)
        samples = samples._replace(points=images, domain=image)
    if samples.domain is not None and isinstance(bandwidth, str):
        samples = samples._replace(points=samples.domain.unroll(samples.points, samples.weights))
    return choose(bandwidth, samples, kernel)


def _with_given_bandwidth(rows: WarpedRows, gaussian: Bandwidth) -> RungRule | None:
    """Factors about a bandwidth that stays as it is, even if it shows the rounding."""
    if len(rows.points) < 2:
        return None
    factors = Spacing(rows, gaussian).factors(Law(0.5))[0]
    return RungRule(rows.warp, rows.domain, factors, rows.cleaned.rounding, gaussian, None, 0)


def _learn(rows: WarpedRows, plain: Bandwidth, axes: Sequence[int], adaptive: bool | str) -> Choice:
    """The Gaussian estimate, given the `plain` bandwidth of all the samples, and `axes` to warp."""
    cleaned = rows.cleaned
    unsuited = is_uneven(cleaned.rounding, rows.warp) or rows.are_dense_at_a_bound()  # to `plain`
    with contextlib.suppress(ValueError):  # what is left of the rows may have a constant column
        if unsuited or (rows.warp is not None and cleaned.misleading):
            plain = rows.plain_bandwidth()
        elif cleaned.misleading:
            part = cleaned.as_samples(rows.samples, rows.recorded)
            plain = plain_bandwidth(part, GAUSSIAN, "auto", None)
    on_line = cleaned.points.shape[1] == 1  # where rows are pooled, so that all are affordable
    compared = without_clumps(rows) if on_line else cleaned.first(_GATE_ROWS)
    few = WarpedRows(rows.samples, compared, rows.warp)
    bandwidth, factors, proposed = plain, None, None
    if cleaned.own_size >= _FEWEST_ROWS and not few.are_collinear():
        proposed = propose_warp(cleaned, rows.samples.domain, axes)
        if winner := _winner(few, plain, proposed, adaptive):
            rows, bandwidth, factors = (
                curve_bandwidth(winner) if on_line else _on_more_rows(winner, cleaned, rows.warp)
            )
    elif adaptive is True:
        return Choice(plain, rows.warp, _with_given_bandwidth(rows, plain))
    changed = bandwidth is not plain

    if is_rounded(rounding := rows.cleaned.rounding) and (changed or unsuited):
        bandwidth = floored_bandwidth(rows, bandwidth, 0.5 if adaptive else _SHARE_HIDDEN_BY_H)
    if not adaptive:
        return Choice(bandwidth, rows.warp)
    guard = None
    if adaptive == "auto" and cleaned.own_size >= _FEWEST_ROWS:
        guard = find_guard(rows, bandwidth, needed=changed or proposed is not None)
    rule = RungRule(rows.warp, rows.domain, factors, rounding, bandwidth, guard)
    return Choice(bandwidth, rows.warp, rule)


def _winner(
    few: WarpedRows, plain: Bandwidth, proposed: Warp | None, adaptive: bool | str
) -> Contender | None:
    """The gate's pick on a few rows, or None if that is the plain estimate."""
    trials = [Trial(few, plain.times(1 / few.narrowing))]
    if proposed is not None:
        warped = WarpedRows(few.samples, few.cleaned, _joined(few.warp, proposed))
        with contextlib.suppress(ValueError):  # the selector refuses the warped rows
            start = warped.plain_bandwidth(any_size=True)
            trials.append(Trial(warped, start.times(1 / warped.narrowing)))
    powers = [] if adaptive is True else [0.0]
    if adaptive:  # the power 1 would speckle a plot
        powers += [0.5] if few.points.shape[1] <= 2 else [0.5, 1.0]
    if not adaptive and len(trials) == 1:
        return None
    winner = best_contender(trials, powers)
    return winner if winner.law.power or winner.rows is not few else None


def _on_more_rows(
    winner: Contender, cleaned: Cleaned, named: Warp | None
) -> tuple[WarpedRows, Bandwidth, Factors | None]:
    """The winner's bandwidth and factors, from as many rows as are affordable."""
    few, d = winner.rows, cleaned.points.shape[1]
    if cleaned.size > 1.5 * cleaned.own_size and d <= _MOST_COLUMNS_FOR_MORE_ROWS:
        cleaned = _cleaned(few.samples, named, _MOST_ROWS)
    rows = WarpedRows(few.samples, cleaned, few.warp)
    bandwidth = winner.size.smoothed().times(few.narrowing)
    factors = None
    if winner.law.power:
        own = bandwidth.times(1 / rows.narrowing)
        factors, rungs = Spacing(rows, own).factors(winner.law)
        if len(rungs) > 2 * _GATE_ROWS:
            sizing = Sizing(rows, min(_GATE_ROWS, _SIZING_PAIRS // len(rungs)))
            bandwidth = sizing.peak(own, rungs).smoothed().times(rows.narrowing)
    return rows, bandwidth, factors


def _cleaned(samples: Samples, named: Warp | None, most: int) -> Cleaned:
    """Cleaned rows at which a named warp is finite."""
    cleaned = clean(samples, most)
    if named is None:
        return cleaned
    inside = np.isfinite(named(cleaned.points))
    return cleaned._replace(points=np.where(inside, cleaned.points, samples.points[cleaned.rows]))


def _joined(named: Warp | None, proposed: Warp) -> Warp:
    if named is None:
        return proposed
    pairs = enumerate(zip(named.columns, proposed.columns, strict=True))
    return Warp([given if axis in named.axes else own for axis, (given, own) in pairs])


def _is_in_range(samples: Samples) -> bool:
    """Whether sums of the rows' differences neither overflow nor vanish."""
    ranges, (least, most) = column_ranges(samples.points), _PLAIN_LENGTHS
    if np.abs(ranges).max() > most:
        return False
    lengths = ranges[1] - ranges[0]
    return bool(((lengths > least) | (lengths == 0)).all())
