"""Queries in blocks of neighbours, so that each part of an adaptive estimate skips the far ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastkde._geometry.whitening import Whitening
from fastkde._kernels.base import RadialKernel
from fastkde._models.kernel import KernelModel
from fastkde._neighbours.search import NeighbourSearch
from fastkde._sums.profile import tolerance_for
from fastkde._tree.build import kd_tree
from fastkde._tree.tree import LEAF

_MOST_BLOCKS = 4096  # more would cost more in searches than they save in sums
_ROUNDING = 1e-12  # relative, with a wide margin


class QueryBlocks:
    """(m, d) queries in the `order` of a KD-tree, cut into runs of `size`, each inside a ball."""

    def __init__(self, whitened: np.ndarray) -> None:
        tree = kd_tree(whitened)
        levels_up = (len(tree.leaves) // _MOST_BLOCKS).bit_length()
        self.order, self.size = tree.order, LEAF << levels_up
        self.starts = np.arange(0, len(whitened), self.size)
        first = len(tree.low) // 2 >> levels_up
        low, high = (ends[first : first + len(self.starts)] for ends in (tree.low, tree.high))
        self.centres = 0.5 * low + 0.5 * high
        with np.errstate(over="ignore", under="ignore"):
            halves = 0.5 * high - 0.5 * low + _ROUNDING * np.maximum(-low, high)
            self.radii = np.sqrt(np.einsum("ij,ij->i", halves, halves))

    def each_query(self, values: np.ndarray) -> np.ndarray:
        """One value for each block, as one for each query in order."""
        return values.repeat(self.size)[: len(self.order)]


class PartBounds:
    """Bounds on the densities of kernel models whose bandwidths are multiples of the first's.

    A part's density in a ball is at most its kernel's at the distance to its nearest sample.
    """

    def __init__(self, parts: Sequence[KernelModel]) -> None:
        self._parts, sums = parts, parts[0].sums
        self._searches: dict[int, NeighbourSearch] = {}
        self._whiten = Whitening(sums.points, sums.bandwidth, radial=True)
        self._radius_per_length = self._whiten.radius / sums.bandwidth.scales.item(0)

    def blocks(self, queries: np.ndarray) -> QueryBlocks:
        return QueryBlocks(self._whiten(queries))

    def ample_floors(self, k: int, blocks: QueryBlocks | None) -> Any:
        """The log floors above which part k may be left out: one for each query, or for all."""
        sums = self._parts[k].sums
        kernel, bandwidth = sums.kernel, sums.bandwidth
        # Across a bound or round a cycle, a sample has images that add to it and may be nearer.
        if self._parts[k].domain.confined.any() or not isinstance(kernel, RadialKernel):
            return np.inf
        log_peak = -bandwidth.log_volume() - kernel.log_volume(sums.points.shape[1])
        ample = log_peak - math.log(tolerance_for(sums.rtol))
        if blocks is None:
            return ample
        with np.errstate(all="ignore"):
            nearest = self._search(k, blocks).kth_distance(blocks.centres, 1)
            gaps = np.fmax(nearest * (1 - _ROUNDING) - blocks.radii, 0.0)
            depths = kernel.depth(gaps / (self._radius_per_length * bandwidth.scales.item(0)))
        return blocks.each_query(ample - depths)

    def _search(self, k: int, blocks: QueryBlocks) -> NeighbourSearch:
        """Among part k's samples. It is kept unless it costs less than ordering the queries did."""
        if (search := self._searches.get(k)) is None:
            search = NeighbourSearch(self._whiten(self._parts[k].sums.points), "euclidean")
            if len(blocks.order) < sum(len(part.sums.points) for part in self._parts):
                self._searches[k] = search
        return search
