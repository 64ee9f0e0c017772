"""A mixture of Gaussians, whose density comes from one loop over all of them."""

import numpy as np

from fastkde._geometry.bandwidth import Bandwidth
from fastkde._geometry.domain import Domain
from fastkde._kernels.catalogue import GAUSSIAN
from fastkde._mixtures.components import Components
from fastkde._mixtures.loops import Terms
from fastkde._models.folded import kernel_model
from fastkde._models.mixture import Mixture
from fastkde._models.model import Model
from fastkde._moments.covariances import from_root
from fastkde._runtime.lazy import cached_property

_RTOL = 1e-9  # of masses


class Gaussians(Mixture):
    """Each part is a kernel sum of one sample, and is built only when a question needs it."""

    def __init__(self, components: Components) -> None:
        self.components = components.normalised()
        self.log_shares = self.components.log_shares
        self.domain = Domain.free(len(components.unit))

    @cached_property
    def parts(self) -> list[Model]:  # type: ignore[override]
        _, means, roots, unit = self.components

        def part(mean: np.ndarray, root: np.ndarray) -> Model:
            spread = Bandwidth(root[0] / unit) if len(root) == 1 else from_root(root, 1 / unit)
            return kernel_model(None, mean[None] / unit, None, GAUSSIAN, spread, _RTOL)

        return list(map(part, means, roots))

    def log_density(self, queries: np.ndarray, log_floors: np.ndarray | None = None) -> np.ndarray:
        return self.components.log_density(queries, self._terms)

    @cached_property
    def _terms(self) -> Terms:
        return self.components.terms()
