"""A mixture of Gaussians, whose density comes from one loop over all of them."""

import math
import sys
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fastkde._distribution.sampling import even_normals, has_even_offsets
from fastkde._distribution.sections import DEPTH
from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._grids.default_axes import GAUSSIAN_MARGIN
from fastkde._grids.grid import density_at
from fastkde._grids.task import Axes
from fastkde._inputs.weights import Weights, log_sum
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._mixtures.components import Components
from fastkde._mixtures.loops import Terms
from fastkde._mixtures.mirrors import all_images
from fastkde._models.folded import kernel_model
from fastkde._models.mixture import Mixture, without_background
from fastkde._models.model import Detail, Model, Section
from fastkde._moments.covariances import from_root
from fastkde._runtime.slices import map_rows

_RTOL = 1e-9  # of the parts
_VALUES_PER_TERM = 8  # of working memory
_NEVER, _ALWAYS = -39.0, 9.0  # standard deviations at which a normal's mass rounds to 0 and 1
_KNOTS = np.array([-40.0, -8, -3, 3, 8, 40])  # standard deviations


class Gaussians(Mixture):
    """Each part is a kernel sum of one sample, and is built only when a question needs it.

    With a `domain`, which has no periods and holds the means, the mass is reflected at its bounds.
    """

    rtol = 2 * _RTOL

    def __init__(self, components: Components, domain: Domain | None = None) -> None:
        self.components = components.normalised()
        self.log_shares = self.components.log_shares
        self._walls = domain if domain is not None and domain.confined.any() else None
        self.domain = self._walls or Domain.free(len(components.unit))

    @cached_property
    def parts(self) -> list[Model]:  # type: ignore[override]
        _, means, roots, unit = self.components

        def part(mean: np.ndarray, root: np.ndarray) -> Model:
            spread = Bandwidth(root[0] / unit) if len(root) == 1 else from_root(root, 1 / unit)
            return kernel_model(self._walls, mean[None] / unit, None, GAUSSIAN, spread, _RTOL)

        return list(map(part, means, roots, strict=True))

    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None = None) -> np.ndarray:
        if self._images is None:
            return super().log_density(queries, log_floors)
        images, terms = self._images
        logs = images.log_density(queries, terms)
        if self._walls is not None and (outside := self._walls.outside(queries)) is not None:
            logs[outside] = -np.inf
        return logs

    def mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        if self.width > 1 or self._images is None:
            return super().mass(low, high)
        images, (first, last, _) = self._images[0], self.domain
        low, high = (
            np.append(own, end).clip(first, last) for own, end in [(low, first), (high, last)]
        )
        masses = _interval_masses(images, low, high)
        return np.minimum(masses[:-1] / masses[-1], 1.0)  # a certain event must have a mass of 1

    def mass_below(self, x: np.ndarray) -> np.ndarray:
        return Model.mass_below(self, x)

    def mass_above(self, x: np.ndarray) -> np.ndarray:
        return Model.mass_above(self, x)

    def draw(self, n: int, generator: np.random.Generator) -> np.ndarray:
        if self._images is None:
            return super().draw(n, generator)
        which = self._weights.draw_rows(n, generator)
        return self._placed(which, generator.standard_normal((n, self.width)))

    def typical_points(self, count: int) -> Iterator[np.ndarray]:
        if self._images is None or not has_even_offsets(GAUSSIAN, self.width):
            yield from super().typical_points(count)
        else:
            yield self._placed(self._weights.even_rows(count), even_normals(self.width, count))

    def knots(self, count: int) -> np.ndarray:
        _, means, _, unit = self.components
        with np.errstate(over="ignore"):
            far = (means + self.components.deviations() * _KNOTS) / unit
        ends = np.sort(np.nan_to_num(far), axis=0)[[0, -1]].ravel().clip(*self.support())
        return np.nan_to_num(np.append(ends, np.concatenate(list(self.typical_points(count)))))

    def support(self) -> tuple[float, float]:
        return self.domain.low.item(), self.domain.high.item()

    def grid_with_floor(self, axes: Axes, tol: float, floor: float) -> np.ndarray:
        if self._images is None or tol < self.rtol:
            return super().grid_with_floor(axes, tol, floor)
        shape = tuple(map(len, axes))
        return density_at(self.log_density, axes, np.arange(math.prod(shape))).reshape(shape)

    def detail(self, count: int) -> Detail:
        _, _, roots, unit = self.components
        diagonal = self.components.diagonal
        widths = roots[:, 0] if diagonal else 1 / np.hypot.reduce(np.linalg.inv(roots), axis=1)
        which = self._weights.even_rows(count)
        points = self._placed(which, even_normals(self.width, count))
        margins = GAUSSIAN_MARGIN * self.components.deviations()[which] / unit
        return without_background(Detail(points, margins, widths[which] / unit))

    def marginal(self, axes: np.ndarray) -> Model:
        return Gaussians(self.components.on_axes(axes), self.domain.on_axes(axes))

    def section(self, axes: np.ndarray, values: np.ndarray) -> Section | None:
        """With the given variables first, x = μ + L z, and they fix the first part of z."""
        if self._walls is not None:
            return super().section(axes, values)
        order, k = np.append(axes, np.delete(np.arange(self.width), axes)), len(axes)
        log_shares, means, roots, unit = self.components.on_axes(order)
        with np.errstate(all="ignore"):
            gaps, means = values * unit[:k] - means[:, :k], means[:, k:]
            if self.components.diagonal:
                scales, rest = roots[:, 0, :k], roots[:, :, k:]
                z = gaps / scales
            else:
                scales, rest = roots.diagonal(axis1=1, axis2=2)[:, :k], roots[:, k:, k:]
                z = np.linalg.solve(roots[:, :k, :k], gaps[..., None])[..., 0]
                means = means + np.einsum("kij,kj->ki", roots[:, k:, :k], z)
            logs = np.log(unit[:k]) - np.log(scales) - (z * z + math.log(math.tau)) / 2
        logs = log_shares + logs.sum(axis=1)
        if not np.isfinite(logs).all():
            return super().section(axes, values)
        kept = Components(logs - logs.max(), means, rest, unit[k:]).take(logs >= logs.max() - DEPTH)
        return Section(Gaussians(kept), float(log_sum(logs)))

    def _placed(self, which: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """(n, d) points of the components with these (n,) numbers, from standard normal ones."""
        _, means, roots, unit = self.components
        with np.errstate(over="ignore", under="ignore"):
            if self.components.diagonal:
                points = means[which] + roots[which, 0] * normals
            else:
                points = means[which]
                for axis, column in enumerate(normals.T):
                    points += roots[which, :, axis] * column[:, None]
            points /= unit
        return self.domain.fold(points)

    @cached_property
    def _weights(self) -> Weights:
        return Weights(np.maximum(self.shares, sys.float_info.min), len(self.log_shares))

    @cached_property
    def _images(self) -> tuple[Components, Terms] | None:
        """The free components that add up to the density, if they are few enough."""
        images = all_images(self.components, self._walls) if self._walls else self.components
        return None if images is None else (images, images.terms())


def _interval_masses(components: Components, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """(m,) for one variable. Each term is found in the nearer tail, where it keeps its digits."""
    from scipy.special import ndtr

    log_shares, means, roots, unit = components

    def below(z: np.ndarray) -> np.ndarray:
        values, slow = 1.0 * (z > 0), (z > _NEVER) & (z < _ALWAYS)  # most terms are 0 or 1
        values[slow] = ndtr(z[slow])
        return values

    def masses(start: int, stop: int) -> np.ndarray:
        a, b = (
            (own[start:stop, None] * unit - means[:, 0]) / roots[:, 0, 0] for own in (low, high)
        )
        a, b = np.where(upper := a > 0, -b, a), np.where(upper, -a, b)
        terms = (below(b) - below(a)).clip(0)
        return (terms * np.exp(log_shares)).sum(axis=1)

    with np.errstate(over="ignore", under="ignore"):
        return map_rows(masses, len(low), _VALUES_PER_TERM * len(means))
