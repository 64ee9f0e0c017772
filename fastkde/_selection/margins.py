"""Estimates of every column and every pair of columns of the same samples, for a corner plot.

A column gets the automatic estimate. A full choice for each of the many pairs would be slow, so
they share the columns' warps and one cleaning of the rows, and only H is chosen for each.
"""

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._geometry.ranges import column_ranges
from fastkde._geometry.warp import Identity, Warp
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._models.estimate import Estimate, build_model, warped_samples
from fastkde._models.model import Model
from fastkde._models.warped import Warped
from fastkde._moments.moments import beyond_rounding
from fastkde._selection.cleaning import clean
from fastkde._selection.request import read_request
from fastkde._selection.samples import Samples
from fastkde._selection.selectors import choose

_CLEANED_ROWS, _SEARCH_ROWS = 8192, 1024
_RTOL = 1e-4
# Contours that are set by the samples inside them do not swell with H, so they can be smoother.
_SMOOTHING = 1.4


class Margins:
    """`lines` has a model of each of the samples' d columns, and `pair` makes one of any two."""

    def __init__(self, samples: Samples) -> None:
        self._samples, d = samples, samples.columns.width
        low, high = column_ranges(samples.points)
        for axis in np.flatnonzero(~beyond_rounding(high / 2 - low / 2, low / 2)).tolist():
            raise ValueError(
                f"X has one value throughout {samples.columns.label(axis)}, which so has no "
                "density to draw. Drop that column."
            )
        self.lines: list[Model] = []
        maps = []
        for axis in range(d):
            own = _on_axes(samples, [axis])
            estimate = read_request("auto", "auto", "auto", 1.0, own.columns).estimate(
                own, GAUSSIAN
            )
            self.lines.append(_model_of(estimate, own))
            maps.append(estimate.warp.columns[0] if estimate.warp else Identity())
        self._warp = Warp(maps)
        self._images = samples
        if self._warp.axes:
            image, images = warped_samples(self._warp, samples.domain, samples.points)
            self._images = samples._replace(points=images, domain=image)
        self._cleaned = clean(samples, _CLEANED_ROWS).first(_SEARCH_ROWS)

    def pair(self, axes: list[int], finest: np.ndarray) -> Model:
        """The estimate of two columns, whose kernel is no thinner than the (2,) `finest`."""
        images = _on_axes(self._images, axes)
        bandwidth = _blurred(self._bandwidth(images).times(_SMOOTHING), finest)
        model, warp = (
            _model_of(Estimate(bandwidth), images),
            Warp([self._warp.columns[j] for j in axes]),
        )
        return Warped(model, warp, _domain_on(self._samples, axes)) if warp.axes else model

    def _bandwidth(self, images: Samples) -> Bandwidth:
        few = self._cleaned.as_samples(images, images.points[self._cleaned.rows])
        if few.domain is not None:
            few = few._replace(points=few.domain.unroll(few.points, few.weights))
        return choose("auto", few, GAUSSIAN)


def _blurred(bandwidth: Bandwidth, lengths: np.ndarray) -> Bandwidth:
    """H + diag(lengths²), for two columns."""
    scales = np.hypot(bandwidth.scales, lengths)
    if bandwidth.factor is None:
        return Bandwidth(scales)
    correlation = bandwidth.factor[1, 0] * (bandwidth.scales / scales).prod()
    return Bandwidth(scales, np.array([[1, 0], [correlation, np.sqrt(1 - correlation**2)]]))


def _model_of(estimate: Estimate, samples: Samples) -> Model:
    return build_model(estimate, samples.domain, samples.points, samples.weights, GAUSSIAN, _RTOL)


def _on_axes(samples: Samples, axes: list[int]) -> Samples:
    points, columns = samples.points.take(axes, axis=1), samples.columns.on_axes(axes)
    return samples._replace(points=points, columns=columns, domain=_domain_on(samples, axes))


def _domain_on(samples: Samples, axes: list[int]) -> Domain | None:
    domain = samples.domain and samples.domain.on_axes(np.array(axes))
    return domain if domain and domain.confined.any() else None
