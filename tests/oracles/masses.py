"""Masses of intervals and boxes, from textbook distribution functions and quadrature."""

import mpmath
import numpy as np
from scipy import integrate, special

mp = mpmath.mp.clone()
mp.dps = 60

# The mass below z ≤ 0.
_LOWER_TAILS = {
    "gaussian": lambda z: mp.ncdf(z) if z > -60 else 0,
    "exponential": lambda z: mp.exp(z) / 2,
    "tophat": lambda z: max(z + 1, 0) / 2,
    "hypercube": lambda z: max(z + 0.5, 0),
    "epanechnikov": lambda z: (2 + 3 * z - z**3) / 4 if z > -1 else 0,
    "linear": lambda z: (1 + z) ** 2 / 2 if z > -1 else 0,
    "cosine": lambda z: (1 + mp.sin(mp.pi * z / 2)) / 2 if z > -1 else 0,
    "biweight": lambda z: (8 + 15 * z - 10 * z**3 + 3 * z**5) / 16 if z > -1 else 0,
    "triweight": lambda z: (16 + 35 * z - 35 * z**3 + 21 * z**5 - 5 * z**7) / 32 if z > -1 else 0,
    "tricube": lambda z: (
        (81 + 140 * z + 105 * z**4 + 60 * z**7 + 14 * z**10) / 162 if z > -1 else 0
    ),
}


def _kernel_mass(kernel, a, b):
    tail = _LOWER_TAILS[kernel]
    if b <= 0:
        return tail(b) - tail(a)
    return tail(-a) - tail(-b) if a >= 0 else 1 - tail(a) - tail(-b)


def interval_mass(X, low, high, h, kernel, weights=None, bounds=None, period=None, turns=2):
    """For an interval within the bounds, or shorter than the period. It mirrors the samples."""
    weights = np.ones(len(X)) if weights is None else weights
    walls = [mp.mpf(wall) for wall in bounds or () if wall is not None]
    lap = period or (2 * (walls[1] - walls[0]) if len(walls) == 2 else 0)
    shifts = [k * mp.mpf(lap) for k in range(-turns, turns + 1)] if lap else [0]
    total = 0
    for x, weight in zip(map(mp.mpf, map(float, X)), map(float, weights), strict=True):
        for centre in [x] + [2 * wall - x for wall in walls[:1]]:
            for shift in shifts:
                a, b = ((mp.mpf(float(end)) - centre - shift) / h for end in (low, high))
                total += weight * _kernel_mass(kernel, a, b)
    return float(total / mp.fsum(map(float, weights)))


def one_factor_box(X, low, high, scales, loadings):
    """For Gaussians whose correlations are loadings[i] · loadings[j], given their common factor."""
    rest = np.sqrt(1 - loadings**2)
    factor = np.linspace(-38, 38, 30401)
    total = 0.0
    for x in X:
        a, b = (((end - x) / scales - factor[:, None] * loadings) / rest for end in (low, high))
        a, b = np.minimum(a, -b), np.minimum(b, -a)
        given = (special.ndtr(b) - special.ndtr(a)).prod(axis=1)
        total += integrate.trapezoid(given * np.exp(-(factor**2) / 2), factor)
    return total / len(X) / np.sqrt(2 * np.pi)


def quadrant_mass(h, k, correlation):
    """P(x < h, y < k) for standard normals, by integrating over x."""
    with mp.workdps(20):
        rho = mp.mpf(correlation)
        rest = mp.sqrt((1 - rho) * (1 + rho))
        steps = [(k + j * rest) / rho for j in (-9, -3, 0, 3, 9)] if correlation else []
        cuts = [-12, *sorted(x for x in [-4, 0, 4, *steps] if -12 < x < h), h]
        return float(mp.quad(lambda x: mp.npdf(x) * mp.ncdf((k - rho * x) / rest), cuts))
