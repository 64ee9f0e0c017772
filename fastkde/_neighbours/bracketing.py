"""When to find k-th distances by `brackets`, and the preparation that those loops need."""

from collections.abc import Callable

import numpy as np

from fastkde._neighbours.brackets import Goals, find_kth
from fastkde._neighbours.packets import GROUP, PACKET, Metric, Queries
from fastkde._neighbours.sketch import Sketch
from fastkde._runtime.slices import run, task_count
from fastkde._tree.tree import LEAF, Tree

SKETCHED_DIMENSION = 7  # and above: leaves are screened in float32
_LEAST_K, _FEWEST_QUERIES = 24, 64
_FEWEST_NEIGHBOURS = 1 << 19  # of all queries together; fewer are listed in milliseconds
_LARGEST_ROOM = 1 << 14  # leaves, which take 4 MB
_WORK_PER_TASK = 1 << 22  # queries times k times d
_LARGEST_SEED = 1e141  # beyond ordinary coordinates


def bracketing_pays(m: int, k: int) -> bool:
    """For m queries whose balls hold about k points, in a tree that prunes."""
    return k >= _LEAST_K and m >= _FEWEST_QUERIES and m * k >= _FEWEST_NEIGHBOURS


class Bracketing:
    """The points of a tree, with (n,) positive `weights`, or None if all are 1."""

    def __init__(self, tree: Tree, weights: np.ndarray | None) -> None:
        self._tree, first_leaf = tree, len(tree.low) // 2
        in_leaves = np.zeros(len(tree.leaves) * LEAF)
        in_leaves[: len(tree.order)] = 1.0 if weights is None else weights[tree.order]
        self._weights = None if weights is None else in_leaves
        self._nodes = nodes = np.zeros(2 * first_leaf)
        nodes[first_leaf:][: len(tree.leaves)] = in_leaves.reshape(-1, LEAF).sum(axis=1)
        while first_leaf := first_leaf // 2:
            children = nodes[2 * first_leaf : 4 * first_leaf]
            nodes[first_leaf : 2 * first_leaf] = children[::2] + children[1::2]

    def distances(
        self,
        metric: Metric,
        sketch: Sketch | None,
        queries: np.ndarray,
        order: np.ndarray,
        goals: np.ndarray,
        k: int,
        estimate: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """(m,): the least radii that hold the weights `goals`, (m,) or (1,), or NaN.

        A ball holds about k points, and `estimate` gives positive radii for a few queries.
        """
        m, d = queries.shape
        per_task = min(_WORK_PER_TASK // (k * d), 4096 // min(d, 4), m // 8)
        per_task = 1 << max(per_task, PACKET).bit_length() - 1  # keeps to the order's cells
        seeds = np.minimum(estimate(queries[order[::per_task]]), _LARGEST_SEED)
        room = min((4 * k + 256) * (1 if self._weights is None else 4), _LARGEST_ROOM)
        # Small packets have better guesses, and large ones share more of the boxes and leaves.
        per_packet = PACKET if d > 5 else GROUP if d > 2 else 2 * GROUP
        distances = np.full(m, np.nan)
        samples = self._tree, self._nodes, self._weights, sketch
        asked = Queries(queries, order, per_packet), Goals(goals, seeds, per_task, room)
        run(find_kth, task_count(m, per_task), metric, *samples, *asked, distances)
        return distances
