"""Moving a proposed warp's centres and scales to where it makes each column most nearly normal.

A kernel estimate forgives a warp that is roughly right. Under one that is just right, a single
Gaussian is enough, and then the error falls as fast as that of a parametric fit.
"""

import itertools
from typing import Any

import numpy as np

from fastkde._geometry.domain import Domain
from fastkde._geometry.warp import Asinh, Warp
from fastkde._selection.cleaning import Cleaned
from fastkde._selection.warps import Normality

_MOST_ROUNDS, _SHORTEST_STRIDE = 24, 0.1
_LEAST_STEPS = 3.0  # of rounding, in a scale
_MOST_CHANGE = 30.0  # of a scale
_IDLE_GAIN, _LEAST_GAIN = 0.1, 1.5  # nats for all the rows, from a move and from all the moves
# To a term's centre, the log of its scale, and the log of its weight.
_MOVES = np.array(
    [
        *itertools.product((-1, 0, 1), (-1, 0, 1), (0,)),
        (0, 0, 1),
        (0, 0, -1),
        (0, 1, 1),
        (0, -1, -1),
    ]
)


def tuned(warp: Warp, cleaned: Cleaned, domain: Domain | None) -> Warp:
    """The same kinds of map as a warp that `propose_warp` gave for these rows."""
    walls = np.array((domain or Domain.free(len(warp.columns)))[:2]).T
    return Warp(
        [
            _tuned_map(own, cleaned, axis, walls[axis]) if isinstance(own, Asinh) else own
            for axis, own in enumerate(warp.columns)
        ]
    )


def _tuned_map(own: Asinh, cleaned: Cleaned, axis: int, walls: np.ndarray) -> Asinh:
    """A pattern search over each term's (centre, scale, weight), in units of the least scale."""
    order, origin, unit = np.argsort(cleaned.points[:, axis]), own.centres[0], min(own.scales)
    x, shares = (cleaned.points[order, axis] - origin) / unit, cleaned.shares[order]
    walls, finest = (walls - origin) / unit, _LEAST_STEPS * cleaned.rounding[axis].step / unit
    start = np.array([np.subtract(own.centres, origin), own.scales, own.weights]).T / unit
    count, size = len(start), cleaned.own_size
    owners = np.arange(count).repeat(len(_MOVES))
    # The likelihood has no bound as a sharp logarithm closes in on the outermost row.
    nearest = _reaches(start, x) / 8

    def likelihoods(terms: np.ndarray, moved: np.ndarray, reflected: bool) -> np.ndarray:
        """Of the terms as they are, and then with each `moved` one in place of its owner."""
        weights = np.zeros((1 + len(moved), count + len(moved)))
        weights[:, :count], weights[1:, count:] = terms[:, 2], np.diag(moved[:, 2])
        weights[1 + np.arange(len(moved)), owners[: len(moved)]] = 0.0
        every: Any = np.vstack([terms, moved])[:, :2]
        return Normality(every, x, shares, walls, reflected)(weights)

    with np.errstate(all="ignore"):
        shapes = [
            likelihoods(start, start[:0], own)[0]
            for own in (False, True)[: 1 + np.isfinite(walls).any()]
        ]
        terms, stride, best, reflected = start.copy(), 1.0, max(shapes), bool(np.argmax(shapes))
        for _ in range(_MOST_ROUNDS):
            moved, moves = terms[owners], np.tile(_MOVES, (count, 1)) * stride
            moved[:, 0] += moves[:, 0] * _reaches(moved, x) / 2
            moved[:, 1:] *= np.exp2(moves[:, 1:])
            allowed = (moved[:, 1] >= finest) & (_reaches(moved, x) >= nearest[owners])
            allowed &= np.abs(np.log(moved[:, 1] / start[owners, 1])) <= np.log(_MOST_CHANGE)
            found = np.where(allowed, likelihoods(terms, moved, reflected)[1:], -np.inf)
            if (gain := found.max() - best) > 0:
                terms[owners[found.argmax()]], best = moved[found.argmax()], found.max()
            if not gain * size > _IDLE_GAIN and (stride := stride / 2) < _SHORTEST_STRIDE:
                break
    if not (best - max(shapes)) * size > _LEAST_GAIN:
        return own
    centres, scales, weights = (tuple(own.tolist()) for own in (terms * unit + [origin, 0, 0]).T)
    return own._replace(centres=centres, scales=scales, weights=weights)


def _reaches(terms: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The least length over which each term bends, within the range of sorted x."""
    return np.maximum(terms[:, 1], np.maximum(x[0] - terms[:, 0], terms[:, 0] - x[-1]))
