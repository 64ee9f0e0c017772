"""Whether a Gaussian on a closed domain is summed sooner as a series or over images.

Times are in the units of `_sums/costs.py`, and like those they steer speed and never accuracy.
"""

import math

from fastkde._folding.copied_samples import MOST_GROWTH
from fastkde._folding.spectrum import Spectrum
from fastkde._sums import costs

_LEAST_SERIES = 1.5e6  # the set-up of the shortest series
_REACH = 6.5  # bandwidths, within which images usually matter
_IMAGE = 250.0  # to find one and sum at it, apart from its pairs
_TRANSFORM = {1: (3e5, 5.0), 2: (2e6, 25.0), 3: (5e7, 80.0)}  # set-up, and each point


def series_may_pay(n: int, m: int, d: int) -> bool:
    """A quick test: False if even a few images of each query on each axis would cost less."""
    return m * (_IMAGE + 0.04 * n) * 4.0 ** min(d, 20) > _LEAST_SERIES


def series_pays(spectrum: Spectrum, n: int, m: int) -> bool:
    """For n samples and m queries."""
    return _series(spectrum, n, m) < _images(spectrum, n, m)


def grid_pays(n: int, terms: int, side: int) -> bool:
    """Whether so many terms cost more than spreading the samples onto side³ nodes."""
    return 0.03 * n * terms > 3e6 + n * (100 + 5e-5 * side**3) + 40 * side**3


def _series(spectrum: Spectrum, n: int, m: int) -> float:
    query_terms = spectrum.likely_kept / 2 ** int(spectrum.mirrored.sum())
    sample_terms = spectrum.likely_kept / (1 + spectrum.mirrored.all())
    if spectrum.upright:
        sample_terms = query_terms
    point = 3 + 0.2 * float(spectrum.orders.sum())
    products = n * sample_terms + 0.75 * m * query_terms
    return _LEAST_SERIES + 90 * spectrum.size + (n + m) * point + 0.03 * products


def _images(spectrum: Spectrum, n: int, m: int) -> float:
    d, counts = len(spectrum.widths), (1 + 2 * _REACH * spectrum.widths).tolist()
    images, share = math.prod(counts), math.prod(min(count - 1, 1) for count in counts)
    options = [m * images * (_IMAGE + 0.04 * n * share) + min(costs.kd_build(n, d), 0.2 * n * m)]
    if d in _TRANSFORM:
        setup, point = _TRANSFORM[d]
        options.append(setup + (n + m) * point + m * (images - 1) * _IMAGE)
        can_copy = spectrum.upright or not spectrum.mirrored.any()
        if can_copy and images < MOST_GROWTH and costs.copying_samples_pays(n, m, d):
            options.append(setup + (n * images + m) * (point + 5 * d))
    elif spectrum.upright:
        options.append(0.15 * n * m * sum(counts))
    return min(options)
