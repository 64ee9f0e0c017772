"""Giving up a kernel's tilt where, between walls, it would make far rows impossible to score.

A tilted kernel that is r bandwidths from a query meets up to Π (2 + 2 r σⱼ / lengthⱼ) of its images
across the axes that have two bounds or a period. An upright one is summed axis by axis instead.
"""

import math

import numpy as np

from fastkde._geometry.image_loops import MOST_IMAGES
from fastkde._geometry.ranges import column_ranges
from fastkde._selection.choice import Choice
from fastkde._selection.samples import Samples

_FAR = 100.0  # bandwidths; rows that span fewer hold no gross outlier


def scorable(choice: Choice, samples: Samples) -> Choice:
    (bandwidth, warp, _), domain = choice, samples.domain
    if bandwidth.factor is None or domain is None:
        return choice
    ranges = column_ranges(domain.wrap(samples.points))
    if warp is not None:
        ranges, domain = warp(ranges), warp.image(warp.within_support(domain))
    closed = domain.lengths < np.inf
    with np.errstate(all="ignore"):
        reach = ((ranges[1] - ranges[0]) / bandwidth.scales).max()
        counts = 2 + 2 * reach * (bandwidth.scales / domain.lengths)[closed]
    if reach < _FAR or np.log(counts).sum() < math.log(MOST_IMAGES):
        return choice
    return choice._replace(bandwidth=bandwidth._replace(factor=None))
