"""The bandwidth on a sphere, by leave-one-out likelihood."""

import functools
import math

import numpy as np

from fastkde._inputs.columns import unnamed
from fastkde._inputs.weights import Weights
from fastkde._models.sphere import NARROWEST, Sphere, SphereKernel
from fastkde._selection.distinct_rows import (
    DistinctRows,
    distinct_rows,
    narrowing,
    with_safe_weights,
)
from fastkde._selection.rules import WAY_OUT
from fastkde._selection.samples import Samples

_MOST_ROWS = 1 << 15
_RTOL = 1e-4
_LOWEST_LOG_DENSITY = -50.0  # on the unit sphere, so that a stray row cannot blur all the others
_FLAT = 16.0  # radians; a kernel this wide varies by under 1% over the sphere
_FIRST_PROBES, _FIRST_RANK = 64, 4
_PATIENCE = 0.15  # nats above the best loss, which end a search; a smaller rise may be a dip


def choose_angle(samples: Samples) -> float:
    """The bandwidth on the unit sphere, for samples that are (n, 3) unit vectors.

    Rows at one place are left out together, since likelihood would reward copies with spikes.
    """
    samples = with_safe_weights(samples)
    drawn = distinct_rows(_subsample(samples))
    if len(drawn.points) < 2:
        raise ValueError(f"bandwidth='auto' cannot be chosen from 1 sample or 1 place. {WAY_OUT}")
    angle = _likeliest(drawn.without_heaps().without_ties())
    if len(samples.points) > _MOST_ROWS or samples.population is not None:
        angle *= narrowing(samples._replace(columns=unnamed(2)), drawn, rounded=False)
    return max(angle, NARROWEST)


def _subsample(samples: Samples) -> Samples:
    """At most `_MOST_ROWS` rows, drawn by weight with a fixed seed, and not all at one place."""
    points, n, generator = samples.points, len(samples.points), np.random.default_rng(0)
    if n <= _MOST_ROWS:
        return samples
    if samples.weights is None:
        rows = generator.choice(n, _MOST_ROWS, replace=False, shuffle=False)
    else:
        rows = Weights(samples.weights, n).draw_rows(_MOST_ROWS, generator)
    if (points[rows] == points[rows[0]]).all():
        rows[0] = (points != points[rows[0]]).any(axis=1).argmax()
    return samples._replace(points=points[rows], weights=None)


def _likeliest(rows: DistinctRows) -> float:
    """Double and halve a typical distance between neighbours, and then refine the best."""
    vectors, shares = rows.points, rows.weights
    probes = vectors[Weights(shares, len(shares)).even_rows(_FIRST_PROBES)]
    rank = min(_FIRST_RANK, len(vectors) - 1)
    squares = (np.einsum("ij,ij->i", gaps, gaps) for gaps in (vectors - own for own in probes))
    start = math.sqrt(np.median([np.partition(own, rank)[rank] for own in squares]))
    start = max(start, NARROWEST)

    @functools.cache
    def loss(power: float) -> float:
        model = Sphere(vectors, shares, SphereKernel(start * 2**power, 1.0), _RTOL)
        return -float(
            (shares * np.maximum(model.log_density_left_out(), _LOWEST_LOG_DENSITY)).sum()
        )

    best = 0.0
    for step in (1, -1):
        power = float(step)
        while NARROWEST <= start * 2**power <= _FLAT and loss(power) < loss(best) + _PATIENCE:
            best, power = min(best, power, key=loss), power + step
    for half in (1 / 2, 1 / 4, 1 / 8):
        best = min(best, best - half, best + half, key=loss)
    return start * 2**best
