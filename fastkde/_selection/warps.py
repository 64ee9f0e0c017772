"""A warp for each column, proposed by how nearly normal it makes that column.

It is a sum of up to three terms: asinh about a quartile for heavy tails, a soft logarithm at an end
for skew and edges, or a line. Each is finite everywhere, so a value may lie on its bound.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._geometry.warp import Asinh, ColumnMap, Identity, Warp
from fastkde._selection.cleaning import Cleaned

Term = tuple[float, float]  # the centre and the scale of one asinh

_FEWEST_ROWS, _GROUPS = 12, 128
_CORE_SCALES = (0.1, 0.3, 1.0, 3.0)  # interquartile ranges
_LINE = (0.0, 100.0)
_END_ROWS = 5  # whose mean gap says how sharp an end is
_END_SCALES = (10.0, 100.0)  # such gaps
_SCALES_AT_A_BOUND = 6
_LEAST_STEPS = 3.0  # of rounding, in a scale
_LEAST_SCALE = 1e-12  # interquartile ranges
_ADDED_SLOPES = np.array([0.1, 0.25, 0.5, 1.0, 2.0, 4.0])  # at the median, over that of the rest
_MOST_TERMS = 3
_STEEPNESS = 0.003  # nats a row against a normal image, whose warp magnifies the noise at a bound
_LEAST_ADDED_GAIN = 0.003  # nats a row, since every term slows scoring
_NORMAL_ENTROPY = 0.5 * math.log(math.tau * math.e)


def propose_warp(
    cleaned: Cleaned, domain: Domain | None, axes: Sequence[int] | None = None
) -> Warp | None:
    """A warp of some of the `axes`, by default of any, or None if none would gain by one.

    Its slope is 1 at each column's median. Periodic columns stay as they are, and the estimate is
    meant to be reflected at the images of the bounds.
    """
    d = cleaned.points.shape[1]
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
    if cleaned.weights is None:
        values, shares = np.sort(cleaned.points[:, axis]), cleaned.shares
    else:
        order = np.argsort(cleaned.points[:, axis])
        values, shares = cleaned.points[order, axis], cleaned.shares[order]
    quartiles = values[np.cumsum(shares).searchsorted([0.250001, 0.500001, 0.750001])]
    first, median, third = quartiles.tolist()
    if not (unit := third - first):
        return Identity()
    with np.errstate(all="ignore"):
        x, walls = (values - median) / unit, (np.array([low, high]) - median) / unit
        finest = max(_LEAST_STEPS * cleaned.rounding[axis].step / unit, _LEAST_SCALE)
        centres = ((first - median) / unit, 0.0, (third - median) / unit)
        core = [(centre, max(scale, finest)) for centre in centres for scale in _CORE_SCALES]
        lower = _end_terms(x, walls[0], finest)
        upper = [(-centre, scale) for centre, scale in _end_terms(-x[::-1], -walls[1], finest)]
        terms = [*lower, *upper, *core, _LINE]
        ends = [(i, len(lower) + j) for i in range(len(lower)) for j in range(len(upper))]
        fits = [
            _best_weights(Normality(terms, x, shares, walls, reflected), ends, cleaned.own_size)
            for reflected in ([False, True] if np.isfinite(walls).any() else [False])
        ]
    weights = max(fits, key=lambda fit: fit[0])[1]
    if not (used := [(*terms[k], float(weights[k])) for k in np.flatnonzero(weights)]):
        return Identity()
    slope = sum(weight / math.hypot(centre, scale) for centre, scale, weight in used)
    # A straight line from one range beyond the data keeps draws from the tails moderate.
    least, most = cleaned.ranges[:, axis].tolist()
    return Asinh(
        tuple(median + centre * unit for centre, _, _ in used),
        tuple(scale * unit for _, scale, _ in used),
        least - (most - least),
        most + (most - least),
        tuple(weight / slope * unit for _, _, weight in used),
    )


def _end_terms(x: np.ndarray, wall: float, finest: float) -> list[Term]:
    """Soft logarithms of the distance from just below sorted x, or from below a bound near it."""
    if x[0] - wall < 1:
        end, gap = wall, (x[_END_ROWS - 1] - wall) / _END_ROWS
        scales = np.geomspace(min(2 * gap or 1.0, 1.0), 1.0, _SCALES_AT_A_BOUND).tolist()
    else:
        end, gap = x[0], (x[_END_ROWS] - x[0]) / _END_ROWS
        scales = [multiple * gap for multiple in _END_SCALES if gap]
    return [(float(end - s), s) for s in sorted({float(max(s, finest)) for s in scales})]


class Normality:
    """The mean log-likelihood of sorted x, if its image is normal.

    If `reflected`, the image is half-normal from a bound or uniform between two, as suits it best.
    """

    def __init__(
        self,
        terms: list[Term],
        x: np.ndarray,
        shares: np.ndarray,
        walls: np.ndarray,
        reflected: bool,
    ) -> None:
        self.reflected = reflected
        self._bounded = np.isfinite(walls)
        # Neighbouring values are pooled, but the extreme ones stand alone.
        places = 1 / (1 + np.exp(np.linspace(1, -1, _GROUPS) * math.log(len(x))))
        starts = np.unique((places * len(x)).astype(np.int64))
        self._shares = np.add.reduceat(shares, starts)
        x = np.append(np.add.reduceat(x * shares, starts) / self._shares, walls.clip(-1e100, 1e100))
        centres, scales = np.array(terms).T[..., None]
        self._curves = np.arcsinh((x - centres) / scales)
        self._slopes = 1 / np.hypot(x[:-2] - centres, scales)
        self.slopes_at_median = 1 / np.hypot(centres, scales)[:, 0]
        self.unwarped = float(self._of(x[None], np.ones((1, len(x) - 2)))[0])

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """(k,) for (k, terms) weights."""
        curves, slopes = (
            np.einsum("kt,ti->ki", weights, own) for own in (self._curves, self._slopes)
        )
        return self._of(curves, slopes)

    def _of(self, curves: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        y, ends = curves[:, :-2], np.where(self._bounded, curves[:, -2:], [-np.inf, np.inf])
        means = np.einsum("ki,i->k", y, self._shares)[:, None]
        variances = np.einsum("ki,i->k", np.square(y - means), self._shares)[:, None]
        entropies = _NORMAL_ENTROPY + 0.5 * np.log(variances)
        if self.reflected:
            halves = _NORMAL_ENTROPY + 0.5 * np.log((variances + np.square(means - ends)) / 4)
            entropies = np.hstack([halves, np.log(np.diff(ends))])
        likelihoods = np.einsum("ki,i->k", np.log(slopes), self._shares) - entropies.min(axis=1)
        return np.where(np.isfinite(likelihoods), likelihoods, -np.inf)


def _best_weights(
    normality: Normality, ends: list[tuple[int, int]], size: float
) -> tuple[float, np.ndarray]:
    """A likelihood less the price of its terms, and each term's weight.

    One term or a pair of `ends` comes first, and others are then added one by one.
    """
    single, slopes = np.eye(len(normality.slopes_at_median)), normality.slopes_at_median
    options = np.vstack([single, *(single[low] + single[high] for low, high in ends)])
    best, weights, price = normality.unwarped, np.zeros(len(single)), math.log(size) / size
    paid = 0.0 if normality.reflected else price + _STEEPNESS
    while np.count_nonzero(weights) < _MOST_TERMS:
        likelihoods = normality(options)
        if not likelihoods.max() > best + price:
            break
        best, weights = likelihoods.max(), options[likelihoods.argmax()]
        paid += price
        added = _ADDED_SLOPES[:, None, None] * (single / slopes * (weights * slopes).sum())
        options, price = weights + added.reshape(-1, len(single)), max(price, _LEAST_ADDED_GAIN)
    return best - paid, weights
