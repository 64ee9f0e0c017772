"""Steps for a single column. It is drawn as a curve, in which the eye sees every ripple."""

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._selection.cleaning import Cleaned
from fastkde._selection.distinct_rows import combine_equal_rows
from fastkde._selection.factors import Factors, Spacing
from fastkde._selection.floors import floored_bandwidth, is_rounded
from fastkde._selection.gate import Contender
from fastkde._selection.sizing import SPARE_LIKELIHOOD, Sizing
from fastkde._selection.warped_rows import WarpedRows

_FEWEST_ROWS = 1024
_CLUMPS_OVER_NOISE = 0.5  # in variance, among the rows that are compared
_LEAST_SHARE_OF_LIKELIEST = 0.7  # of that bandwidth, which a plug-in rule may narrow to
_SHARES_HIDDEN = (0.99, 0.9, 0.75)  # of the rows' rounding steps


def without_clumps(rows: WarpedRows) -> Cleaned:
    """So few of the cleaned rows that clumps of equal values, as prices have, are lost in noise.

    If two observations are likelier by e to tie than to lie one step apart, then the variance of
    an estimate goes as 1 / n + e, and no number of rows is worth more than 1 / e.
    """
    cleaned = rows.cleaned
    if not (step := cleaned.rounding[0].step):
        return cleaned
    distinct = combine_equal_rows(rows.recorded, rows.shares, rows.shares)
    adjacent = np.diff(distinct.points[:, 0]) < 1.5 * step
    apart = float((distinct.weights[1:] * distinct.weights[:-1])[adjacent].sum())
    if (excess := distinct.tie_chance() - apart) * cleaned.size < _CLUMPS_OVER_NOISE:
        return cleaned
    few = cleaned.first(max(_FEWEST_ROWS, int(_CLUMPS_OVER_NOISE / excess)))
    return few._replace(size=max(few.own_size, 1 / (1 / cleaned.size + excess)))


def curve_bandwidth(winner: Contender) -> tuple[WarpedRows, Bandwidth, Factors | None]:
    """The winner's rows, and its bandwidth and factors for all the observations."""
    rows, factors, rungs = winner.rows, None, winner.rungs
    rounded = is_rounded(rows.cleaned.rounding)
    bandwidth = winner.size.smoothed().times(rows.narrowing)
    if winner.law.power:
        factors, rungs = Spacing(rows, bandwidth).factors(winner.law)
    else:  # ISJ is steadier than the likelihood, unless it chases what is left of the clumps
        least = _LEAST_SHARE_OF_LIKELIEST * bandwidth.scales if rounded else 0.0
        bandwidth = Bandwidth(np.maximum(rows.plain_bandwidth().scales, least))
    return rows, _above_most_floors(rows, bandwidth, rungs) if rounded else bandwidth, factors


def _above_most_floors(rows: WarpedRows, bandwidth: Bandwidth, rungs: np.ndarray) -> Bandwidth:
    """Widened to hide as many rows' steps as is cheap, since each change of floor is a ripple."""
    sizing = Sizing(rows, len(rungs))

    def likelihood(tried: Bandwidth) -> float:
        return float((sizing.shares * sizing.at(tried, rungs).scores).sum())

    least = likelihood(bandwidth) - SPARE_LIKELIHOOD
    for share in _SHARES_HIDDEN:
        wider = floored_bandwidth(rows, bandwidth, share)
        if wider.scales[0] <= bandwidth.scales[0] or likelihood(wider) > least:
            return wider
    return bandwidth
