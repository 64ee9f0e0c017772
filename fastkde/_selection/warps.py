"""A warp for each column, proposed by how nearly normal it makes that column.

The choices are the identity, asinh about a quartile for heavy tails, and a soft logarithm at one
end or both for skew and edges. Each is finite on the whole line, so a value may lie on its bound.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._geometry.warp import Asinh, ColumnMap, Identity, Warp
from fastkde._selection.cleaning import Cleaned

Term = tuple[float, float]  # the centre and the scale of one asinh

_MOST_ROWS, _FEWEST_ROWS = 2048, 12
_CORE_SCALES = (0.1, 0.3, 1.0, 3.0)  # interquartile ranges
_END_ROWS = 5  # whose mean gap says how sharp an end is
_END_SCALES = (10.0, 100.0)  # such gaps
_SCALES_AT_A_BOUND = 6
_LEAST_STEPS = 3.0  # of rounding, in a scale
_LEAST_SCALE = 1e-12  # interquartile ranges
_NORMAL_ENTROPY = 0.5 * math.log(math.tau * math.e)


def propose_warp(
    cleaned: Cleaned, domain: Domain | None, axes: Sequence[int] | None = None
) -> Warp | None:
    """A warp of some of the `axes`, by default of any, or None if none would gain by one.

    Its slope is 1 at each column's median. Periodic columns stay as they are, and the estimate is
    meant to be reflected at the images of the bounds.
    """
    cleaned, d = cleaned.first(_MOST_ROWS), cleaned.points.shape[1]
    if cleaned.own_size < _FEWEST_ROWS:
        return None
    domain = domain or Domain.free(d)
    maps: list[ColumnMap] = [Identity()] * d
    for axis in range(d) if axes is None else axes:
        if not domain.periodic[axis]:
            maps[axis] = _column_map(cleaned, axis, domain.low[axis], domain.high[axis])
    warp = Warp(maps)
    return warp if warp.axes else None


def _column_map(cleaned: Cleaned, axis: int, low: float, high: float) -> ColumnMap:
    order = np.argsort(cleaned.points[:, axis])
    values, shares = cleaned.points[order, axis], cleaned.shares[order]
    first, median, third = values[np.cumsum(shares).searchsorted([0.2501, 0.5001, 0.7501])].tolist()
    if not (unit := third - first):
        return Identity()
    with np.errstate(all="ignore"):
        x, walls = (values - median) / unit, (np.array([low, high]) - median) / unit
        least = max(_LEAST_STEPS * cleaned.rounding[axis].step / unit, _LEAST_SCALE)
        quartiles = ((first - median) / unit, 0.0, (third - median) / unit)
        options = _options(x, quartiles, walls, least)
        likelihoods = _likelihoods(options, x, shares, walls)
    size = cleaned.own_size
    likelihoods[1:] -= math.log(size) / size  # the price of two parameters
    if not (terms := options[int(np.nan_to_num(likelihoods, nan=-np.inf).argmax())]):
        return Identity()
    # A straight line from one range beyond the data keeps draws from the tails moderate.
    least, most = cleaned.ranges[:, axis].tolist()
    return Asinh(
        tuple(median + centre * unit for centre, _ in terms),
        tuple(scale * unit for _, scale in terms),
        least - (most - least),
        most + (most - least),
        unit / sum(1 / math.hypot(*term) for term in terms),
    )


def _options(
    x: np.ndarray, quartiles: Sequence[float], walls: np.ndarray, least: float
) -> list[tuple[Term, ...]]:
    """The identity and the other candidates, for sorted x with an interquartile range of 1."""
    core = [(centre, max(scale, least)) for centre in quartiles for scale in _CORE_SCALES]
    lower = _end_terms(x, walls[0], least)
    upper = [(-centre, scale) for centre, scale in _end_terms(-x[::-1], -walls[1], least)]
    return [(), *((term,) for term in core + lower + upper), *itertools.product(lower, upper)]


def _end_terms(x: np.ndarray, wall: float, least: float) -> list[Term]:
    """Soft logarithms of the distance from just below sorted x, or from below a bound near it."""
    if x[0] - wall < 1:
        end, gap = wall, (x[_END_ROWS - 1] - wall) / _END_ROWS
        scales = np.geomspace(min(2 * gap or 1.0, 1.0), 1.0, _SCALES_AT_A_BOUND).tolist()
    else:
        end, gap = x[0], (x[_END_ROWS] - x[0]) / _END_ROWS
        scales = [multiple * gap for multiple in _END_SCALES if gap]
    return [(float(end - scale), scale) for scale in sorted({float(max(s, least)) for s in scales})]


def _likelihoods(
    options: list[tuple[Term, ...]], x: np.ndarray, shares: np.ndarray, walls: np.ndarray
) -> np.ndarray:
    """The mean log-likelihood of x if its image under each option has the best of these shapes:
    normal, half-normal from a bound, or uniform between two. Reflection suits all three.
    """
    x = np.append(x, walls)
    curves = {}
    for centre, scale in set(itertools.chain(*options)):
        u = (x - centre) / scale
        curves[centre, scale] = np.array([np.arcsinh(u), 1 / scale / np.sqrt(1 + u * u)])
    line = np.array([x, np.ones(len(x))])
    both = np.array([sum(curves[term] for term in terms) if terms else line for terms in options])
    y, ends, slopes = both[:, 0, :-2], both[:, 0, -2:], both[:, 1, :-2]
    means = np.einsum("ki,i->k", y, shares)[:, None]
    variances = np.einsum("ki,i->k", np.square(y - means), shares)[:, None]
    entropies = np.hstack(
        [
            _NORMAL_ENTROPY + 0.5 * np.log(variances),
            _NORMAL_ENTROPY + 0.5 * np.log((variances + np.square(means - ends)) / 4),
            np.log(np.diff(ends)),
        ]
    )
    return np.einsum("ki,i->k", np.log(slopes), shares) - entropies.min(axis=1)
