"""The spline order, spacing and filter of a Gauss transform, and the bound on its error.

Lengths are in bandwidths, g(r) = exp(−r²/2), and k is a standard normal variable. With splines of
order p at spacing Δ, and z = (k + i r) Δ, the filter is F(r) = g(r) · E[sinc(z/2)^(−2p)]. By Poisson
summation, the relative error for a pair at distance r on one axis is then at most
    ρ(r) = 2 Σₗ |E[aₗ]| + E[(Σₗ |aₗ|)²],    aₗ = (z / (z + 2π l))^p,    l = ±1, ±2, ...
docs/accuracy.md derives this.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

_NODES = np.arange(-10, 10.25, 0.5)  # the trapezoid rule for E is exact to rounding at this step
_NODE_WEIGHTS = np.exp(-0.5 * _NODES**2) * 0.5 / math.sqrt(2 * math.pi)
_HARMONICS = 2 * np.pi * np.array([-2, -1, 1, 2]).reshape(-1, 1, 1)
_HIGHER_HARMONICS = 1.1  # covers those left out, wherever ρ is below 1
_WIDEST_SPACING = 0.4
_DISTANCE_STEP = 0.25
_UNDERFLOW = 1e-280
# The widest tile, in nodes, for which order 8 beats order 16 on fewer nodes; by dimension.
_WIDEST_AT_ORDER_8 = {1: 320, 2: 64, 3: 48}


class Plan(NamedTuple):
    """For a pair in adjacent tiles, the error is at most `relative` · g(r) + `absolute`."""

    order: int
    cells: int
    tile_size: float
    spline: np.ndarray
    taps: np.ndarray  # F at whole numbers of cells, centred
    relative: float
    absolute: float

    @property
    def side(self) -> int:
        return self.cells + self.order - 1


@functools.lru_cache(maxsize=64)
def make_plan(d: int, relative: float, reach: float) -> Plan:
    """A plan in which pairs closer than `reach` have a relative error of at most `relative`."""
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

    # Between two of these distances, ρ is at most its value at the farther and g at the nearer.
    r = np.arange(0, 2 * tile_size, _DISTANCE_STEP)
    excess = _pair_error(d, order, spacing, r)[1:] - relative
    absolute = max(float((excess * np.exp(-0.5 * r[:-1] ** 2)).max()), _UNDERFLOW)
    return Plan(order, cells, tile_size, _spline_pieces(order), taps, relative, absolute)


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


def _spline_pieces(order: int) -> np.ndarray:
    """[power, node]: the weight of a node as a polynomial in the offset from the cell's middle.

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
