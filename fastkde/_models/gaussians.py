"""A mixture of Gaussians, whose density comes from one loop over all of them."""

from functools import cached_property

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._mixtures.components import Components
from fastkde._mixtures.loops import Terms
from fastkde._mixtures.mirrors import all_images
from fastkde._models.folded import kernel_model
from fastkde._models.mixture import Mixture
from fastkde._models.model import Model
from fastkde._moments.covariances import from_root

_RTOL = 1e-9  # of the parts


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

    def marginal(self, axes: np.ndarray) -> Model:
        return Gaussians(self.components.on_axes(axes), self.domain.on_axes(axes))

    @cached_property
    def _images(self) -> tuple[Components, Terms] | None:
        """The free components that add up to the density, if they are few enough."""
        images = all_images(self.components, self._walls) if self._walls else self.components
        return None if images is None else (images, images.terms())
