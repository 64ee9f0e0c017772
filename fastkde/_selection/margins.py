"""Estimates of every column and every pair of columns of the same samples, for a corner plot.

A column gets an automatic warp and bandwidth. A full choice for each of the many pairs would be
slow, so they share the columns' warps and one cleaning of the rows, and only H is chosen for each.
"""

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._geometry.ranges import column_ranges
from fastkde._geometry.warp import Identity, Warp
from fastkde._inputs.columns import unnamed
from fastkde._inputs.weights import Weights
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._models.estimate import Estimate, build_model, warped_samples
from fastkde._models.model import Model
from fastkde._models.warped import Warped
from fastkde._moments.moments import beyond_rounding
from fastkde._selection.cleaning import clean
from fastkde._selection.request import read_request
from fastkde._selection.samples import Samples
from fastkde._selection.selectors import choose

_CLEANED_ROWS, _SEARCH_ROWS = 8192, 640
_RTOL = 1e-5
_FAINTEST = 1e-3  # of a curve's peak; a lower density is not corrected
_CURVE_SMOOTHING = 2.0
# Contours that are set by the samples inside them do not swell with H, so they can be smoother.
_CONTOUR_SMOOTHING = 1.4


class Margins:
    """The choices that all the estimates of some samples share."""

    def __init__(self, samples: Samples) -> None:
        self._samples, d = samples, samples.columns.width
        if samples.size() < 1.5:
            raise ValueError("X and its weights amount to 1 sample, which has no density to draw.")
        for axis in np.flatnonzero(~_varies(samples.points)).tolist():
            raise ValueError(
                f"X has one value throughout {samples.columns.label(axis)}, so it has no "
                "density to draw. Drop that column."
            )
        request = read_request("auto", "auto", False, _CURVE_SMOOTHING, unnamed(1))
        self._lines = [request.estimate(_on_axes(samples, [axis]), GAUSSIAN) for axis in range(d)]
        self._warp = Warp([own.warp.columns[0] if own.warp else Identity() for own in self._lines])
        self._images = samples
        if self._warp.axes:
            image, images = warped_samples(self._warp, samples.domain, samples.points)
            self._images = samples._replace(points=images, domain=image)
        self._cleaned = clean(samples, _CLEANED_ROWS).first(_SEARCH_ROWS)

    def curve(self, axis: int, x: np.ndarray) -> np.ndarray:
        """One column's density at ascending x, which lie in the domain and span the mass.

        It is f(x) Σ wᵢ K(x − xᵢ) / f(xᵢ), for the kernel estimate f. That removes most of the bias
        of a wide kernel (Jones, Linton and Nielsen 1995), and so affords a smooth curve.
        """
        images, own = _on_axes(self._images, [axis]), Warp([self._warp.columns[axis]])
        y = np.maximum.accumulate(own(x[:, None])[:, 0])
        if images.domain is not None:
            y = y.clip(images.domain.low, images.domain.high)
        estimate = Estimate(self._lines[axis].bandwidth)
        pilot = _model_of(estimate, images).on_grid((y,), _RTOL)
        values = images.points if images.domain is None else images.domain.wrap(images.points)
        order, heights = (
            values[:, 0].argsort(),
            np.empty(len(values)),
        )  # lookups are faster in order
        heights[order] = np.interp(values.take(order), y, pilot / pilot.max()).clip(_FAINTEST)
        weights = Weights(images.weights, len(values)).shares().clip(1e-200) / heights
        ratios = _model_of(estimate, images._replace(weights=weights)).on_grid((y,), _RTOL)
        sharpened, cells = pilot * (ratios / ratios.max()), np.gradient(y)
        return sharpened * (pilot @ cells / (sharpened @ cells)) * np.exp(own.log_slope(x[:, None]))

    def pair(self, axes: list[int], finest: np.ndarray) -> Model:
        """The estimate of two columns, whose kernel is no thinner than the (2,) `finest`."""
        images = _on_axes(self._images, axes)
        bandwidth = _blurred(self._bandwidth(images, axes).times(_CONTOUR_SMOOTHING), finest)
        model, warp = (
            _model_of(Estimate(bandwidth), images),
            Warp([self._warp.columns[j] for j in axes]),
        )
        return Warped(model, warp, _domain_on(self._samples, axes)) if warp.axes else model

    def _bandwidth(self, images: Samples, axes: list[int]) -> Bandwidth:
        few = self._cleaned.as_samples(images, images.points[self._cleaned.rows])
        if not _varies(few.points).all():  # nearly all of a column is one value
            return Bandwidth(np.concatenate([self._lines[axis].bandwidth.scales for axis in axes]))
        if few.domain is not None:
            few = few._replace(points=few.domain.unroll(few.points, few.weights))
        return choose("auto", few, GAUSSIAN)


def _varies(points: np.ndarray) -> np.ndarray:
    low, high = column_ranges(points)
    return beyond_rounding(high / 2 - low / 2, low / 2)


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
