"""The nodes of the transform by planes, and the bound on its error.

Lengths are in bandwidths, and g(r) = exp(−r²/2). A Gaussian is two narrower ones convolved, and
the trapezoid rule over nodes y that are Δ apart gives, on each axis,

    g(q − x)  ≈  Δ √(2/π) Σ exp(−(q − y)²) exp(−(y − x)²).

So samples are spread onto the nodes and queries gather from them, with no filter between. Each
point uses at least the nodes within a reach R of it. docs/accuracy.md derives the error.
"""

import math
from typing import NamedTuple

import numpy as np

DIMENSION = 4
ROWS = 6  # of nodes, which the loops hold in registers
SMALLEST_TOLERANCE = 2e-7  # below it, the widest stencil has too short a reach
_MARGIN = 500.0  # of the tolerance over exp(−R²), for which nearly all queries pass the bound
_WIDEST_HALF = 8
_FARTHEST = 13.0  # weight beyond this distance is bounded as a whole
_MOST_BINS = 1 << 20
_SMALLEST_FLOOR = 1e-280  # smaller sums lose digits to underflow


class BlockNodes(NamedTuple):
    """The nodes that the points of a block share. Node j of an axis is at j + ½ − `half` cells."""

    spacing: float  # Δ, the side of a cell
    half: int  # R is `half` + ½ cells
    block: tuple[int, int, int, int]  # cells on each axis

    @property
    def widths(self) -> np.ndarray:
        """(4,): how many nodes it has on each axis."""
        return 2 * self.half + np.array(self.block)

    @property
    def aliasing(self) -> float:
        """The relative error of a pair that has all its nodes, by Poisson summation."""
        return (1 + 2.001 * math.exp(-0.5 * (math.pi / self.spacing) ** 2)) ** DIMENSION - 1


def stencil_for(tolerance: float) -> BlockNodes:
    """Half the tolerance goes to aliasing, and half to the nodes that are out of reach."""
    spacing = math.pi / math.sqrt(2 * math.log(4 * DIMENSION / min(tolerance, 0.02)))
    reach = math.sqrt(math.log(_MARGIN / tolerance))
    half = min(max(math.ceil(reach / spacing - 0.5), 4), _WIDEST_HALF)
    return BlockNodes(spacing, half, (1, 2, 2 + -(2 * half + 2) % ROWS, 8 + -2 * half % 8))


def survey_weight(
    stencil: BlockNodes,
    cells: np.ndarray,
    samples: np.ndarray,
    weights: np.ndarray | None,
    inside: np.ndarray,
    queries: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each query, a bound on the error from missing nodes and samples, and a guess of its sum.

    `samples`, (n, 4), and `queries`, (m, 4), are positions in a box of `cells`, (4,). Only the
    samples `inside` it are spread. The weight is binned, and the bins are convolved with the most
    that a pair in two bins can lose: g on three axes, times `_most_lost` on the fourth.
    """
    from scipy.ndimage import correlate1d

    size = max(3, math.ceil((np.prod(cells) / _MOST_BINS) ** (1 / DIMENSION)))
    shape = tuple(-(-cells // size) + 2)  # a ring of bins holds all that lies outside

    def bins_of(positions: np.ndarray) -> np.ndarray:
        bins = np.zeros(len(positions), np.int64)
        for column, count in zip(positions.T, shape, strict=True):
            bins *= count
            bins += np.clip(column * (1 / size) + 1, 0, count - 1).astype(np.int32)
        return bins

    bins = bins_of(samples)
    bins[~inside] += math.prod(shape)
    kept, lost = np.bincount(bins, weights, 2 * math.prod(shape)).astype(float).reshape(2, *shape)
    total, guess = kept.sum() + lost.sum(), kept

    step = size * stencil.spacing
    apart = step * np.abs(np.arange(-(taps := math.ceil(_FARTHEST / step)), taps + 1))
    nearest, farthest = np.maximum(apart - step - 1e-9, 0), apart + step + 1e-9
    most, most_lost = np.exp(-0.5 * nearest**2), _most_lost(stencil, nearest, farthest)
    for axis in range(DIMENSION):
        lost = correlate1d(lost, most, axis, mode="constant")
        lost += correlate1d(kept, most_lost, axis, mode="constant")
        if axis < DIMENSION - 1:
            kept = correlate1d(kept, most, axis, mode="constant")
        guess = correlate1d(guess, np.exp(-0.5 * apart[apart < 5] ** 2), axis, mode="constant")
    beyond = max(total * math.exp(-0.5 * _FARTHEST**2), _SMALLEST_FLOOR)
    bins = bins_of(queries)
    return (lost.ravel()[bins] + beyond) * (1.001 + stencil.aliasing), guess.ravel()[bins]


def _most_lost(stencil: BlockNodes, nearest: np.ndarray, farthest: np.ndarray) -> np.ndarray:
    """The most that missing nodes take from g(r) on one axis, for r in each of some ranges."""
    reach = (stencil.half + 0.5) * stencil.spacing
    nodes = reach + stencil.spacing * np.arange(4 * stencil.half)[:, None]
    with np.errstate(under="ignore"):
        terms = np.exp(-(nodes**2) - (nodes - np.clip(nodes, nearest, farthest)) ** 2)
    both_sides = 2 * stencil.spacing * math.sqrt(2 / math.pi) * terms.sum(axis=0)
    whole = np.exp(-0.5 * np.maximum(nearest, 2 * reach) ** 2) * (farthest > 2 * reach)
    return np.maximum(both_sides, whole)
