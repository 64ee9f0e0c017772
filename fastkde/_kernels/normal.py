"""The standard normal's density and masses, with relative accuracy in the tails."""

import math

from fastkde._runtime.jit import helper, inline

_ROOT_HALF, _NORMAL_PEAK = math.sqrt(0.5), 1 / math.sqrt(2 * math.pi)


@inline
def normal_density(z: float) -> float:
    return _NORMAL_PEAK * math.exp(-0.5 * z * z)


@inline
def normal_below(z: float) -> float:
    return 0.5 * math.erfc(-_ROOT_HALF * z)


@helper
def normal_between(a: float, b: float, width: float) -> float:
    if a > -b:
        a, b = -b, -a
    if width * (1 - a) < 0.1:  # the Taylor series about the middle, in Hermite polynomials
        middle = a + width / 2
        m, w = middle * middle, width * width
        sixth = (((m - 15) * m + 45) * m - 15) / 322560
        series = 1 + w * ((m - 1) / 24 + w * (((m - 6) * m + 3) / 1920 + w * sixth))
        return width * normal_density(middle) * series if middle > -40 else 0.0
    upper = 1.0 if b > 8.3 else normal_below(b)
    return upper if a * a - min(b, 0.0) ** 2 > 76 else upper - normal_below(a)
