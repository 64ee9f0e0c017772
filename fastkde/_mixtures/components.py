"""The parameters of Gaussian mixtures, and their densities."""

from typing import Any, NamedTuple

import numpy as np

from fastkde._inputs.weights import log_sum
from fastkde._mixtures.algebra import invert_roots
from fastkde._mixtures.loops import Terms, log_densities
from fastkde._moments.loops import BLOCK, TILE
from fastkde._runtime.arrays import for_loops
from fastkde._runtime.slices import run, task_count

PRODUCTS_PER_TASK = 1 << 22


class Components(NamedTuple):
    """K weighted Gaussians in d columns, which describe x·unit so that no variance overflows.

    EM fits several mixtures at once. Their components then follow one another, as many for each.
    """

    log_shares: np.ndarray  # (K,)
    means: np.ndarray  # (K, d)
    roots: np.ndarray  # (K, d, d) lower Cholesky factors, or (K, 1, d) standard deviations
    unit: np.ndarray  # (d,) powers of two

    @property
    def diagonal(self) -> bool:
        return self.roots.shape[1] == 1

    @property
    def cost(self) -> int:
        """About how many products it takes to compare one component with one row."""
        _, height, d = self.roots.shape
        return 32 + (height + 3) * d

    def n_parameters(self) -> int:
        K, height, d = self.roots.shape
        return K * (1 + d + d * (height + 1) // 2) - 1

    def take(self, which: Any) -> Components:
        return Components(self.log_shares[which], self.means[which], self.roots[which], self.unit)

    def mixture(self, number: int, of: int) -> Components:
        """One of several mixtures."""
        K = len(self.means) // of
        return self.take(slice(number * K, (number + 1) * K))

    def normalised(self) -> Components:
        """With shares that add up to 1. Several mixtures so become their mean."""
        return self._replace(log_shares=self.log_shares - log_sum(self.log_shares))

    def deviations(self) -> np.ndarray:
        """(K, d) standard deviations."""
        return self.roots[:, 0] if self.diagonal else np.linalg.norm(self.roots, axis=2)

    def on_axes(self, axes: np.ndarray) -> Components:
        """The marginal of these columns."""
        roots = self.roots[:, :, axes]
        if not self.diagonal:
            upper = np.linalg.qr(self.roots[:, axes].transpose(0, 2, 1))[1]
            roots = upper.transpose(0, 2, 1) * np.sign(upper.diagonal(axis1=1, axis2=2))[:, None]
        return Components(self.log_shares, self.means[:, axes], roots, self.unit[axes])

    def terms(self) -> Terms:
        K, _, d = self.roots.shape
        padded = TILE * task_count(d, TILE)
        inverses = np.zeros((K, 1 if self.diagonal else padded, padded))
        log_peaks = self.log_shares + np.log(self.unit).sum()
        invert_roots(for_loops(self.roots), inverses, log_peaks)
        return for_loops(self.unit), np.zeros(padded), for_loops(self.means), inverses, log_peaks

    def log_density(self, points: np.ndarray, terms: Terms | None = None) -> np.ndarray:
        """(m,) at (m, d) points. Values too low for a float are the lowest float."""
        out = np.empty(len(points))
        step = BLOCK * task_count(PRODUCTS_PER_TASK, BLOCK * self.cost * len(self.means))
        tasks = task_count(len(out), step)
        run(log_densities, tasks, step, for_loops(points), terms or self.terms(), out)
        return out

    def log_terms(self, points: np.ndarray) -> np.ndarray:
        """(K, m): the log of each component's part of the density."""
        return np.array([self.take([k]).log_density(points) for k in range(len(self.means))])


def joined(parts: list[Components]) -> Components:
    """The components of all the parts, which have one unit and one type of covariance."""
    log_shares, means, roots, units = zip(*parts, strict=True)
    return Components(*map(np.concatenate, (log_shares, means, roots)), units[0])  # type: ignore[call-arg]
