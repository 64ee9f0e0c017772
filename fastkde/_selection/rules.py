"""Rules of thumb: the best bandwidth if the data were normal."""

import math

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._inputs.limits import check_matrix_width
from fastkde._moments.moments import correlation_factor, moments_of
from fastkde._selection.samples import Samples

WAY_OUT = "Pass a bandwidth as a number, or as one for each column."


def scott(samples: Samples) -> Bandwidth:
    d = samples.columns.width
    return covariance_of(samples).times(_population_size(samples) ** (-1 / (d + 4)))


def silverman(samples: Samples) -> Bandwidth:
    d = samples.columns.width
    return scott(samples).times((4 / (d + 2)) ** (1 / (d + 4)))


def covariance_of(samples: Samples) -> Bandwidth:
    """The unbiased covariance of the samples, in the form of a bandwidth."""
    n, d = samples.points.shape
    if n <= d and samples.population is None:  # said first, as a wide matrix is slow to refuse
        raise np.linalg.LinAlgError(
            f"The covariance of X is singular: its {n} rows cannot span {d} columns. {WAY_OUT}"
        )
    check_matrix_width(d, "a rule that needs their covariance", WAY_OUT)
    known = samples.population and samples.population.moments
    moments = known or moments_of(samples.points, samples.weights)
    factor = correlation_factor(moments, samples.columns, WAY_OUT)
    size = _population_size(samples)
    if size <= 1:
        raise ValueError(f"The weights amount to 1 sample or less, which has no spread. {WAY_OUT}")
    scales = moments.std * math.sqrt(size / (size - 1))
    return Bandwidth(scales, factor if len(scales) > 1 else None)


def _population_size(samples: Samples) -> float:
    return samples.size() if samples.population is None else samples.population.size
