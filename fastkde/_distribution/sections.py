"""What is left of a kernel sum when some of its variables are integrated out, or held fixed.

On a domain, p(a, b) = Σ f(g a, g′ b) over the images of both parts of a point. Integrating over b
undoes its folding, so a marginal is the folded marginal of f. Holding a fixed leaves one kernel for
each sample and image g a, and a tilted H moves each of them differently.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastkde._folding.images import Images, Reach
from fastkde._geometry.bandwidth import Bandwidth, inverse_factor, on_axes
from fastkde._geometry.domain import Domain
from fastkde._inputs.weights import log_sum
from fastkde._kernels.base import Kernel
from fastkde._kernels.catalogue import GAUSSIAN, HYPERCUBE, KERNELS
from fastkde._kernels.user import UserKernel
from fastkde._runtime.slices import Progress

DEPTH = 700.0  # nats below the heaviest term, at which a weight underflows
_DEPTH_ON_SEVERAL_AXES = 60.0
_MOST_VALUES = 1 << 27
# (1 − r²)^q for q = 0, 1, 2, 3. Integrating over two variables raises q by one.
_POWERS = [KERNELS[name] for name in ("tophat", "epanechnikov", "biweight", "triweight")]


class SectionTerms(NamedTuple):
    """Σ exp(log_weights[i]) K(H^(-1/2) (x − points[i])) / |H|^½."""

    points: np.ndarray  # (n, d)
    log_weights: np.ndarray  # (n,)
    bandwidth: Bandwidth


def marginal_kernel(kernel: Kernel, bandwidth: Bandwidth, count: int) -> Kernel:
    """The kernel of `count` of the variables, whose H is that part of the whole."""
    dropped = len(bandwidth.scales) - count
    if _is_product(kernel, bandwidth) or not (dropped or isinstance(kernel, UserKernel)):
        return kernel
    if kernel in _POWERS and dropped % 2 == 0:
        for raised in _POWERS[_POWERS.index(kernel) + dropped // 2 :]:
            return raised
    raise _refusal(kernel, "marginal", "Fit a KDE to those columns alone.")


def section(
    terms: SectionTerms, kernel: Kernel, domain: Domain, axes: np.ndarray, values: np.ndarray
) -> SectionTerms:
    """The terms of the other variables, before folding, where `axes` have these `values`.

    The points and the values lie in the domain. Terms too light to matter are left out.
    """
    points, log_weights, bandwidth = terms
    if not _is_product(kernel, bandwidth):
        raise _refusal(kernel, "conditional", "Use the Gaussian kernel.")
    rest = np.delete(np.arange(points.shape[1]), axes)
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        if bandwidth.factor is not None:
            found = _tilted_section(terms, domain, axes, rest, values)
        else:
            for axis, value in zip(axes[:, None], values[:, None], strict=True):
                own = SectionTerms(points[:, axis], log_weights, on_axes(bandwidth, axis))
                images = _images(own, kernel, domain.on_axes(axis), value, DEPTH)
                log_weights = np.full(len(points), -np.inf)
                for image in images:
                    np.logaddexp(log_weights, _log_terms(own, kernel, image)[0], out=log_weights)
            found = SectionTerms(points[:, rest], log_weights, on_axes(bandwidth, rest))
    kept = _heavy(found.log_weights, found.log_weights.max(initial=-np.inf), DEPTH)
    return SectionTerms(found.points[kept], found.log_weights[kept], found.bandwidth)


def folded_inside(terms: SectionTerms, domain: Domain) -> Iterator[SectionTerms]:
    """Terms that lie in the domain and fold to the same density.

    A reflection mirrors a tilted kernel too, so there is a group for each mirror image of H.
    """
    points, log_weights, (scales, factor) = terms
    inside = domain.fold(points.copy())
    if factor is None:
        yield SectionTerms(inside, log_weights, terms.bandwidth)
        return
    mirrored = domain.mirrors(points)
    patterns, groups = np.unique(mirrored ^ mirrored[:, :1], axis=0, return_inverse=True)
    for group, signs in enumerate(np.where(patterns, -1.0, 1.0)):
        rows = groups.ravel() == group
        bandwidth = Bandwidth(scales, factor * signs * signs[:, None])
        yield SectionTerms(inside[rows], log_weights[rows], bandwidth)


def _tilted_section(
    terms: SectionTerms, domain: Domain, axes: np.ndarray, rest: np.ndarray, values: np.ndarray
) -> SectionTerms:
    """With H = L Lᵀ and the fixed axes first, a kernel moves by L₂₁ z and keeps L₂₂."""
    points, log_weights, bandwidth = terms
    k, (scales, lower) = len(axes), on_axes(bandwidth, np.append(axes, rest))
    assert lower is not None
    fixed = SectionTerms(points[:, axes], log_weights, Bandwidth(scales[:k], lower[:k, :k].copy()))
    moves, others = lower[k:, :k].T * scales[k:], points[:, rest]
    # Each further axis with images multiplies their number, so only one affords the full depth.
    depth = DEPTH if np.count_nonzero(domain.confined[axes]) < 2 else _DEPTH_ON_SEVERAL_AXES
    images = _images(fixed, GAUSSIAN, domain.on_axes(axes), values, depth)
    centres, weights, top, size = [], [], -np.inf, 0
    with Progress(len(images)) as progress:
        for number, image in enumerate(images):
            progress.reach(number)
            logs, offsets = _log_terms(fixed, GAUSSIAN, image)
            top = max(top, logs.max())
            kept = _heavy(logs, top, depth if number else DEPTH)
            centres.append(others[kept] + offsets[kept] @ moves)
            weights.append(logs[kept])
            if (size := size + centres[-1].size) > _MOST_VALUES + others.size:
                raise ValueError(
                    "The bounds and periods of the given columns make too many images of the "
                    "samples. Bound fewer columns, or use one bandwidth for each column."
                )
    norms = np.hypot.reduce(lower[k:, k:], axis=1)
    factor = lower[k:, k:] / norms[:, None] if np.tril(lower[k:, k:], -1).any() else None
    left = Bandwidth(scales[k:] * norms, factor)
    return SectionTerms(np.concatenate(centres), np.concatenate(weights), left)


def _images(
    terms: SectionTerms, kernel: Kernel, domain: Domain, point: np.ndarray, depth: float
) -> np.ndarray:
    """(k, d): a point, and all its images but some that add under exp(−depth) of its density."""
    if not domain.confined.any():
        return point[None]
    reach = Reach(kernel, terms.bandwidth, domain, math.exp(-depth))
    least = log_sum(_log_terms(terms, kernel, point)[0]) - log_sum(terms.log_weights)
    search = Images(np.ascontiguousarray(terms.points), domain, reach)
    batches = search.batches(point[None].copy(), np.fmax([least], -np.inf))
    return np.vstack([point, *(batch.points for batch in batches)])


def _log_terms(
    terms: SectionTerms, kernel: Kernel, point: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(n,) logs of the terms at a point, and its (n, d) whitened offsets from them."""
    points, log_weights, bandwidth = terms
    gaps, log_volume = point - points, bandwidth.log_volume() + kernel.log_volume(len(point))
    offsets = gaps / bandwidth.scales
    if kernel is HYPERCUBE:
        logs = np.where((np.abs(gaps) < bandwidth.scales / 2).all(axis=1), 0.0, -np.inf)
    else:
        if bandwidth.factor is not None:
            offsets = offsets @ inverse_factor(bandwidth.factor).T
        logs = np.fmax(-0.5 * np.einsum("ij,ij->i", offsets, offsets), -np.inf)
    return logs + (log_weights - log_volume), offsets


def _heavy(logs: np.ndarray, top: float, depth: float) -> np.ndarray:
    return (logs >= top - depth) & (logs > -np.inf)


def _is_product(kernel: Kernel, bandwidth: Bandwidth) -> bool:
    """Whether the kernel is a product of one kernel for each variable, given the earlier ones."""
    return kernel is GAUSSIAN or (kernel is HYPERCUBE and bandwidth.factor is None)


def _refusal(kernel: Kernel, part: str, way_out: str) -> ValueError:
    return ValueError(
        f"The {part} of this {kernel.name} kernel is not one of the built-in kernels, so it has no "
        f"closed form here. That needs the Gaussian, or the hypercube with one side for each "
        f"column. {way_out}"
    )
