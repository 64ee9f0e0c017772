"""The bandwidth on a sphere, by leave-one-out likelihood."""

import functools
import math

import numpy as np

from fastkde._inputs.columns import unnamed
from fastkde._inputs.weights import Weights
from fastkde._models.sphere import NARROWEST, Sphere, SphereKernel
from fastkde._selection.cleaning import clean
from fastkde._selection.distinct_rows import (
    combine_samples,
    narrowing,
)
from fastkde._selection.rules import WAY_OUT
from fastkde._selection.samples import Samples

_MOST_ROWS = 1 << 15
_RTOL = 1e-4
_LOWEST_LOG_DENSITY = -50.0  # on the unit sphere, so that a stray row cannot blur all the others
_HEAVIEST_SHARE, _HEAVIEST_OF_FEW = 0.01, 2.0  # of all the weight, or times the mean
_FLAT = 16.0  # radians; a kernel this wide varies by under 1% over the sphere
_FIRST_PROBES, _FIRST_RANK = 64, 4
_PATIENCE = 0.15  # nats above the best loss, which end a search; a smaller rise may be a dip


def choose_angle(samples: Samples) -> float:
    """The bandwidth on the unit sphere, for samples that are (n, 3) unit vectors.

    Rows at one place are left out together, since likelihood would reward copies with spikes.
    """
    vectors = samples.points
    if (vectors == vectors[0]).all():
        raise ValueError(f"bandwidth='auto' cannot be chosen from 1 sample or 1 place. {WAY_OUT}")
    cleaned = clean(samples, _MOST_ROWS)
    drawn = vectors[cleaned.rows]
    if (drawn == drawn[0]).all():  # the others are too few or too light to have been drawn
        other = vectors[(vectors != drawn[0]).any(axis=1).argmax()]
        return max(math.dist(drawn[0], other) / math.sqrt(len(vectors)), NARROWEST)
    observations = cleaned.as_samples(samples._replace(columns=unnamed(2)), drawn)
    rows = combine_samples(observations)
    angle = _likeliest(rows.points, _without_heaps(rows.weights))
    return max(angle * narrowing(observations, rows, rounded=False), NARROWEST)


def _without_heaps(weights: np.ndarray) -> np.ndarray:
    """Shares in which no place is a heap, as a geocoder's default often is.

    The other places cannot predict a heap, and would otherwise be blurred towards it.
    """
    most = max(_HEAVIEST_SHARE, _HEAVIEST_OF_FEW / len(weights))
    while weights.max() > 2 * most * weights.sum():
        weights = np.minimum(weights, most * weights.sum())
    return weights / weights.sum()


def _likeliest(vectors: np.ndarray, shares: np.ndarray) -> float:
    """Double and halve a typical distance between neighbours, and then refine the best."""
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
