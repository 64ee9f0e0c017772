"""The coordinates in which a kernel needs only a radius."""

from functools import cached_property

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth, inverse_factor
from fastkde._geometry.whitening_loops import FARTHEST, whiten
from fastkde._inputs.scan import largest_magnitude
from fastkde._runtime.arrays import rough_median, unrolled
from fastkde._runtime.slices import run, task_count

_NO_MIXING = np.empty((0, 0))
_NO_MAP = (np.empty(0), np.empty(0), _NO_MIXING)
_VALUES_PER_TASK, _PRODUCTS_PER_TASK = 1 << 16, 1 << 19
_MEDIAN_SAMPLE = 255  # rows
_PLAIN_RADII = (2.0**-200, 2.0**200)  # their squares and those of distances stay in range


class Whitening:
    """Maps points to coordinates in which the bandwidth is `radius` on every axis.

    A radial kernel with one plain bandwidth needs no map, so its distances are the data's own.
    Others get u = H^(-1/2) (x − median), with the symmetric root where the kernel is not radial.
    """

    def __init__(self, points: np.ndarray, bandwidth: Bandwidth, *, radial: bool) -> None:
        scales = bandwidth.scales.tolist()
        self.is_identity = (
            radial
            and bandwidth.factor is None
            and _PLAIN_RADII[0] < min(scales) == max(scales) < _PLAIN_RADII[1]
        )
        self.radius = scales[0] if self.is_identity else 1.0
        self._points, self._bandwidth, self._radial = points, bandwidth, radial
        if not (self.is_identity or largest_magnitude(points) < 0.1 * FARTHEST * min(scales)):
            self._refuse_overflow()

    @cached_property
    def map(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The origin, the scales and the mixing, as `whiten_rows` takes them."""
        if self.is_identity:
            return _NO_MAP
        bandwidth, mixing = self._bandwidth, _NO_MIXING
        if bandwidth.factor is not None:
            mixing = inverse_factor(bandwidth.factor).T
            mixing = mixing.copy() if self._radial else mixing @ bandwidth._rotation()
        return rough_median(self._points, _MEDIAN_SAMPLE), bandwidth.scales, mixing

    def _refuse_overflow(self) -> None:
        points, (origin, scales, _) = self._points, self.map
        with np.errstate(over="ignore"):
            spans = np.abs(0.5 * points - 0.5 * origin).max(axis=0) / scales
        if spans.max() > 0.1 * FARTHEST:
            raise ValueError(
                f"The bandwidth is too small for column {spans.argmax()} of X, "
                f"which spans more than {0.1 * FARTHEST:.0e} bandwidths."
            )

    def __call__(self, points: np.ndarray) -> np.ndarray:
        if self.is_identity:
            return points
        out, d = np.empty(points.shape), points.shape[1]
        step = task_count(min(_VALUES_PER_TASK, _PRODUCTS_PER_TASK // (len(self.map[2]) or 1)), d)
        arguments = (points.ravel(), *self.map, unrolled(points), step * d, out.ravel())
        run(whiten, task_count(len(points), step), *arguments)
        return out


def radius_on_sphere(bandwidth: Bandwidth) -> float:
    """Angles cannot be rescaled, so the radius itself must have a square that is in range."""
    radius, (least, most) = float(bandwidth.scales[0]), _PLAIN_RADII
    if radius < least:
        raise ValueError(f"With the haversine metric, bandwidth must be at least {least:.1e}.")
    return min(radius, most)  # a kernel that wide is already flat on the whole sphere


def on_unit_sphere(points: np.ndarray) -> np.ndarray:
    """Unit vectors for (latitude, longitude) rows in radians."""
    latitude, longitude = points.T
    across = np.cos(latitude)
    return np.column_stack(
        [across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)]
    )
