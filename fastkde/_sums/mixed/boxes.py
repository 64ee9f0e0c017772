"""The boxes around panels: how much each can add to a group of queries, and which come first."""

from typing import NamedTuple

import numpy as np

from fastkde._runtime.elementary import LOG2_E, log2_below
from fastkde._runtime.jit import helper, inline
from fastkde._runtime.simd import (
    Vector,
    fma,
    load,
    max_lanes,
    maximum,
    min_lanes,
    minimum,
    splat,
    store,
)
from fastkde._sums.mixed.panels import FARTHEST, UNIT, Panels
from fastkde._tree.tree import LEAF

BLOCKS = 8  # of `LEAF` queries, in a group
BUCKETS, _BUCKETS_PER_OCTAVE = 1024, 32  # of the squared distances by which panels are sorted
_NARROWING = 0.7  # of a panel's variance, since its samples have shorter tails than a normal's


class Boxes(NamedTuple):
    """The boxes of N panels. N' is N padded to a multiple of `LEAF`."""

    low: np.ndarray  # (N, d)
    high: np.ndarray  # (N, d)
    half_sides: np.ndarray  # (N, d) float32: scaled like offsets, and rounded up
    log2_totals: np.ndarray  # (N,): of the weights
    middles: np.ndarray  # (d, N')
    lightness: np.ndarray  # (N',): how far `log2_totals` is below its largest
    # A panel's sum at the offset t is guessed as 2^(peak − Σ (slope t + intercept)²) of its weight.
    lines: np.ndarray  # (N, d, 2) float32: the slope and the intercept on each axis
    peaks: np.ndarray  # (N,) float32


def boxes_of(panels: Panels, low: np.ndarray, high: np.ndarray) -> Boxes:
    centres = panels.centres
    with np.errstate(over="ignore", under="ignore"):
        # The margin makes up for the rounding of a query's offset.
        halves = np.maximum(high - centres, centres - low) * (panels.scale * (1 + 4 * UNIT))
        halves = np.where(halves < FARTHEST, halves, np.inf).astype(np.float32)
        shares = np.exp2(panels.log2_weights.reshape(len(low), -1) - panels.tops[:, None])
    totals = np.log2(shares.sum(axis=1)) + panels.tops
    padded = np.minimum(np.arange(len(low) + -len(low) % LEAF), len(low) - 1)
    middles, lightness = centres[padded].T.copy(), totals.max() - totals[padded]
    return Boxes(low, high, halves, totals, middles, lightness, *_normal_fits(panels))


def _normal_fits(panels: Panels) -> tuple[np.ndarray, np.ndarray]:
    """`lines` and `peaks`, as if each panel's samples were normal, with independent axes."""
    x = panels.strips.reshape(len(panels.tops), -1, *panels.strips.shape[1:])[:, :, 1:]
    with np.errstate(under="ignore"):
        means = np.einsum("psal->pa", x) / panels.size
        variances = np.einsum("psal,psal->pa", x, x) / panels.size - means * means
        widening = 1 + np.maximum(variances, 0) * (_NARROWING / LOG2_E)
        slopes = np.sqrt(0.5 / widening)
        # With many columns, a normal's mean term comes from closer samples than a panel has.
        peaks = np.log2(widening).sum(axis=1) / -2 - x.shape[2] ** 2 / 120
        return np.stack([slopes, -slopes * means], axis=-1), peaks


@inline
def enclose_blocks(queries: np.ndarray, stride: int, corners: np.ndarray) -> None:
    """Set `corners`, flattened (d, 2, BLOCKS), to the ends of each block of (d, stride) queries."""
    for axis in range(len(queries) // stride):
        for block in range(BLOCKS):
            values = load(queries, axis * stride + block * LEAF, LEAF)
            corners[2 * axis * BLOCKS + block] = min_lanes(values)
            corners[(2 * axis + 1) * BLOCKS + block] = max_lanes(values)


@inline
def log2_bounds(boxes: Boxes, scale: float, corners: np.ndarray, panel: int) -> Vector:
    """log₂ of the most that a panel adds to a query of each block."""
    low, high, squared = boxes.low[panel], boxes.high[panel], splat(0.0, BLOCKS)
    for axis in range(len(low)):
        below = load(corners, 2 * axis * BLOCKS, BLOCKS) - high[axis]
        above = low[axis] - load(corners, (2 * axis + 1) * BLOCKS, BLOCKS)
        gap = maximum(maximum(below, above), 0.0)
        squared = fma(gap, gap, squared)
    return fma(squared, -0.499999 * scale * scale, boxes.log2_totals[panel])


@helper
def rank_panels(
    boxes: Boxes,
    scale: float,
    corners: np.ndarray,
    n_blocks: int,
    keys: np.ndarray,
    starts: np.ndarray,
    order: np.ndarray,
) -> None:
    """Set `order` to the panels, roughly by falling weight times kernel at the group's middle.

    `keys`, (N',), and `starts`, (BUCKETS + 1,), are scratch space for a counting sort.
    """
    d, padded = boxes.middles.shape
    for first in range(0, padded, LEAF):
        store(keys, first, load(boxes.lightness, first, LEAF) + 1.0)
    for axis in range(d):
        middle = 0.0
        for block in range(n_blocks):
            middle += corners[2 * axis * BLOCKS + block] + corners[(2 * axis + 1) * BLOCKS + block]
        middle /= 2 * n_blocks
        for first in range(0, padded, LEAF):
            gap = (load(boxes.middles, axis * padded + first, LEAF) - middle) * scale
            store(keys, first, fma(gap, gap * 0.5, load(keys, first, LEAF)))
    for first in range(0, padded, LEAF):
        buckets = log2_below(minimum(load(keys, first, LEAF), 1e300)) * _BUCKETS_PER_OCTAVE
        store(keys, first, minimum(buckets, BUCKETS - 1.0))
    for bucket in range(BUCKETS + 1):
        starts[bucket] = 0
    for panel in range(len(order)):
        starts[np.uint32(keys[panel]) + 1] += 1
    for bucket in range(BUCKETS):
        starts[bucket + 1] += starts[bucket]
    for panel in range(len(order)):
        order[starts[np.uint32(keys[panel])]] = panel
        starts[np.uint32(keys[panel])] += 1
