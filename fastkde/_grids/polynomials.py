"""Kernels as single-precision polynomials, with what is known of their errors."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from fastkde._grids.patch_loops import FADING, ROOTED, SQUARED
from fastkde._kernels.base import RadialKernel

SINGLE_ROUNDING = 2.0**-24
FLOOR = 1e-11  # an unbounded kernel is cut off where it has fallen to this
_LEAST_TERM = 1e-8  # of a Chebyshev series, that single precision can see
_CHECK_POINTS = np.linspace(-1, 1, 1025)


class KernelPolynomial(NamedTuple):
    """A kernel as `sum_patches` takes it: a polynomial in z, and 0 from `radius` bandwidths on."""

    measure: int
    radius: float
    coefficients: tuple[np.float32, ...] | None = None
    # At each of `_CHECK_POINTS`: the value, its error with that of rounding, and the slope in z.
    checks: tuple[np.ndarray, ...] = ()
    # As in `RadialKernel`, in radii.
    roughness: tuple[float, float] = (math.inf, 0.0)

    @property
    def edge(self) -> float:
        """The length of u at which z is 1."""
        return math.sqrt(2) if self.measure == SQUARED else 2.0

    def error_beyond(self, share: float, blur: float) -> float:
        """The most by which a value's error exceeds that `share` of it, if z is off by `blur`."""
        values, errors, slopes = self.checks
        return max(0.0, 1.01 * float((errors + blur * slopes - share * values).max()))


def polynomial_shape(
    measure: int, radius: float, kernel: Callable[[Any], Any], degree: int
) -> KernelPolynomial:
    """Interpolate a smooth function of z, and measure the error on a much finer set of points."""
    power = 4 if measure == FADING else 1
    series = chebyshev.chebinterpolate(lambda z: kernel(z) ** (1 / power), degree)
    coefficients = chebyshev.cheb2poly(series).astype(np.float32)
    # Horner's rule, and the running bound on its rounding.
    roots, rounding = np.zeros((2, len(_CHECK_POINTS)))
    for coefficient in coefficients[::-1].tolist():
        product = roots * _CHECK_POINTS
        roots = product + coefficient
        rounding = rounding * np.abs(_CHECK_POINTS) + np.abs(product) + np.abs(roots)
    values = roots**power
    errors = np.abs(values - kernel(_CHECK_POINTS))
    errors += (np.abs(roots) + SINGLE_ROUNDING * rounding) ** power - np.abs(values)
    errors[-1] += abs(kernel(_CHECK_POINTS[-1:])[0])  # beyond the edge, the value should be 0
    slopes = np.abs(np.gradient(values, _CHECK_POINTS))
    return KernelPolynomial(measure, radius, tuple(coefficients[::-1]), (values, errors, slopes))


@functools.cache
def radial_shape(kernel: RadialKernel) -> KernelPolynomial:
    """The polynomial that stands for a built-in radial kernel."""
    if kernel.shape.flat:
        return KernelPolynomial(SQUARED, 1.0)
    if not kernel.compact:
        radius, degree = kernel.reach(-math.log(FLOOR)), 10 if kernel.shape.kinked else 12
        return polynomial_shape(
            FADING, radius, lambda z: kernel.value((z + 1) / 2 * radius), degree
        )
    measure, root = (ROOTED, 1.0) if kernel.shape.kinked else (SQUARED, 0.5)

    def value(z: Any) -> Any:
        return kernel.value(((z + 1) / 2) ** root)

    degree = len(chebyshev.chebtrim(chebyshev.chebinterpolate(value, 16), _LEAST_TERM)) - 1
    return polynomial_shape(measure, 1.0, value, degree)._replace(roughness=kernel.roughness)
