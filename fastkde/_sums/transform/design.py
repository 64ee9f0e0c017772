"""The spline order, spacing and filter of a Gauss transform, and the bound on its error.

Lengths are in bandwidths, g(r) = exp(−r²/2), and k is a standard normal variable. With splines of
order p at spacing Δ, and z = (k + i r) Δ, the filter is F(r) = g(r) · E[sinc(z/2)^(−2p)]. By
Poisson summation, the relative error for a pair at distance r on one axis is then at most
    ρ(r) = 2 Σₗ |E[aₗ]| + E[(Σₗ |aₗ|)²],    aₗ = (z / (z + 2π l))^p,    l = ±1, ±2, ...
docs/accuracy.md derives this.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from fastkde._sums.transform.loops import Tiling

_NODES = np.arange(-10, 10.25, 0.5)  # the trapezoid rule for E is exact to rounding at this step
_NODE_WEIGHTS = np.exp(-0.5 * _NODES**2) * 0.5 / math.sqrt(2 * math.pi)
_HARMONICS = 2 * np.pi * np.array([-2, -1, 1, 2]).reshape(-1, 1, 1)
_HIGHER_HARMONICS = 1.1  # covers those left out, wherever ρ is below 1
_WIDEST_SPACING = 0.4
_DISTANCE_STEP = 0.1
_FEWEST_ZONES = 3
_UNDERFLOW = 1e-280
# The widest tile, in nodes, for which order 8 beats order 16 on fewer nodes; by dimension.
_WIDEST_AT_ORDER_8 = {1: 320, 2: 64, 3: 48}


class TransformDesign(NamedTuple):
    """A sample of weight w errs by at most w · (`relative` · g(r) + an absolute part)."""

    tiling: Tiling
    order: int
    taps: np.ndarray  # F at whole numbers of cells, centred
    relative: float
    reach: float  # the distance within which the absolute part is not needed
    absolute: np.ndarray  # [offset, zone]: for a sample in the tile at `tile_offsets(d, 2)[offset]`
    beyond: float  # the absolute part for all samples farther away


@functools.cache
def tile_offsets(d: int, rings: int) -> np.ndarray:
    return np.array(list(itertools.product(range(-rings, rings + 1), repeat=d)), np.float64)


@functools.lru_cache(maxsize=64)
def design_transform(d: int, relative: float, reach: float) -> TransformDesign:
    """A design in which pairs closer than `reach` have a relative error of at most `relative`."""
    # Pairs in tiles that are not adjacent are dropped. Make them as small as the others' errors.
    tile_size = math.sqrt(reach**2 - 2 * math.log(relative))
    for order in (8, 16):
        spacing = 0.25
        for _ in range(3):
            error = _pair_error(d, order, spacing, np.linspace(0, reach, 13))[-1]
            spacing = min(spacing * (0.8 * relative / error) ** (1 / order), _WIDEST_SPACING)
        side = 8 * math.ceil((tile_size / spacing + order - 1) / 8)
        if side <= _WIDEST_AT_ORDER_8[d]:
            break
    cells = side - order + 1
    spacing = tile_size / cells

    r = np.arange(cells + side) * spacing
    z = (_NODES + 1j * r[:, None]) * spacing
    half = np.exp(-0.5 * r**2) * (np.sinc(z / (2 * np.pi)) ** (-2 * order) @ _NODE_WEIGHTS).real
    half[half < _UNDERFLOW] = 0.0  # subnormal numbers are slow on many processors
    taps = np.concatenate([half[:0:-1], half])

    zone_bits = (cells // _FEWEST_ZONES).bit_length() - 1
    zones = -(-cells >> zone_bits)
    tiling = Tiling(tile_size, 1 / tile_size, cells, side, zones, zone_bits, spline_pieces(order))

    # Between two of these distances, ρ is at most its value at the farther and g at the nearer.
    # Past the last, g is so much smaller that the excess only falls.
    r = np.arange(0, tile_size + 3, _DISTANCE_STEP)
    excess = (_pair_error(d, order, spacing, r)[1:] - relative) * np.exp(-0.5 * r[:-1] ** 2)
    from_here_on = np.maximum.accumulate(excess[::-1])[::-1]
    offsets, gaps = tile_offsets(d, 2), _gaps(d, tiling)
    filtered = from_here_on[np.minimum(gaps / _DISTANCE_STEP, len(excess) - 1).astype(int)]
    with np.errstate(under="ignore"):
        dropped = np.exp(-0.5 * gaps**2)
    absolute = np.where((np.abs(offsets) <= 1).all(axis=1, keepdims=True), filtered, dropped)
    beyond = max(math.exp(-0.5 * (2 * tile_size) ** 2), _UNDERFLOW)
    return TransformDesign(
        tiling, order, taps, relative, reach, np.maximum(absolute, _UNDERFLOW), beyond
    )


def _gaps(d: int, tiling: Tiling) -> np.ndarray:
    """[offset, zone]: the distance from each zone of a tile to each tile within two rings of it."""
    edges = np.minimum((np.arange(tiling.zones + 1) << tiling.zone_bits) / tiling.cells, 1)
    offsets = np.arange(-2, 3)[:, None]
    on_one_axis = np.maximum(np.maximum(offsets - edges[1:], edges[:-1] - offsets - 1), 0) ** 2
    squares = on_one_axis
    for _ in range(d - 1):
        squares = squares[:, None, :, None] + on_one_axis[None, :, None, :]
        squares = squares.reshape(5 * len(squares), -1)
    return np.sqrt(squares) * tiling.tile_size


def _pair_error(d: int, order: int, spacing: float, r: np.ndarray) -> np.ndarray:
    """A bound on the relative error of any pair within each of the rising distances r, from 0."""
    z = (_NODES + 1j * r[:, None]) * spacing
    with np.errstate(under="ignore"):
        aliases = (z / (z + _HARMONICS)) ** order
        error = 2 * np.abs(aliases @ _NODE_WEIGHTS).sum(axis=0)
        error += np.abs(aliases).sum(axis=0) ** 2 @ _NODE_WEIGHTS
    on_one_axis = _HIGHER_HARMONICS * np.maximum.accumulate(error)
    # The a-th largest component of a distance r is at most r / √a.
    shares = [on_one_axis[np.searchsorted(r, r / math.sqrt(a))] for a in range(1, d + 1)]
    return np.expm1(np.log1p(shares).sum(axis=0))


def spline_pieces(order: int) -> np.ndarray:
    """[power, node]: a node's weight as a polynomial in the offset from the cell's middle.

    From B(x) = Σᵢ (−1)ⁱ C(p, i) (x − i)₊^(p−1) / (p − 1)!, in integers, highest power first.
    """
    degree = order - 1
    pieces = np.empty((order, order))
    for power in range(order):
        for piece in range(order):
            total = sum(
                (-1) ** i * math.comb(order, i) * (2 * (piece - i) + 1) ** (degree - power)
                for i in range(piece + 1)
            )
            divisor = math.factorial(degree) * 2 ** (degree - power)
            pieces[degree - power, degree - piece] = total * math.comb(degree, power) / divisor
    return pieces
