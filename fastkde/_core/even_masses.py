"""Evenly spaced quantiles of a density that is known on a 1-D grid."""

import numpy as np

from fastkde._core.bins import at
from fastkde._core.jit import compiled


@compiled
def at_even_masses(density: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    """Find the middles of equal shares of the mass, in steps, and the density there by cubics.

    Past its ends the density is mirrored, as it is at a bound.
    """
    last, total = len(density) - 1, 0.0
    for i in range(last):
        total += density[i] + density[i + 1]
    per_mass, below, done = len(places) / total, 0.0, 0
    for i in range(last):
        before, left, right = density[abs(i - 1)], density[i], density[i + 1]
        after = density[last - abs(last - i - 2)]
        bend, twist = (before + right) / 2 - left, (after - before) / 6 + (left - right) / 2
        mass = (left + right) * per_mass
        stop = len(places) if i == last - 1 else min(int(below + mass + 0.5), len(places))
        per_point, tilt = 1 / max(mass, 1e-300), (right - left) / max(left + right, 1e-300)
        for j in range(done, stop):
            share = (j + 0.5 - below) * per_point
            t = min(max(share + tilt * share * (1 - share), 0.0), 1.0)
            places[at(j)] = i + t
            values[at(j)] = max(left + t * (right - left - (1 - t) * (bend + twist * (1 + t))), 0.0)
        below, done = below + mass, stop
