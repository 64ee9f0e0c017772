"""Partitions of a density on the sphere. They hold unit vectors, and are bounded in space."""

import numpy as np

from fastkde._geometry.sphere import unit_vectors
from fastkde._grids.task import Axes
from fastkde._models.kernel import KernelModel
from fastkde._models.model import Model
from fastkde._models.sphere import Sphere, SphereKernel
from fastkde._partitions.survey import Survey
from fastkde._partitions.terms import KernelSettings, NoHistory, PartitionTerms


class SphereTerms(PartitionTerms):
    """Queries are (m, 2) places. The thresholds are those of the Gaussian about unit vectors."""

    def __init__(self, kernel: SphereKernel, rtol: float, reused: bool, survey: Survey) -> None:
        settings = KernelSettings(None, "gaussian", kernel.in_space, rtol, reused=reused)
        super().__init__(settings, survey)
        self._kernel = kernel

    def thresholds(self, queries: np.ndarray) -> np.ndarray:
        return super().thresholds(unit_vectors(queries))

    def log_terms(
        self, index: int, model: Model, queries: np.ndarray, thresholds: np.ndarray
    ) -> np.ndarray:
        assert isinstance(model, Sphere)
        logs = super().log_terms(index, KernelModel(model.sums), unit_vectors(queries), thresholds)
        return logs + self._kernel.log_scale

    def near(self, box: np.ndarray, threshold: float) -> list[int]:
        """All the partitions, since a box of latitudes and longitudes is no box in space."""
        return list(range(len(self.log_shares)))

    def near_grid(self, axes: Axes, tol: float) -> list[int]:
        return list(range(len(self.log_shares)))


def sphere_on(
    kernel: SphereKernel, rtol: float, reused: bool, vectors: np.ndarray, weights: np.ndarray | None
) -> Sphere:
    """The model of one partition's (n, 3) vectors."""
    return Sphere(vectors, weights, kernel, rtol, NoHistory(reused))
