"""Exact counts and total weights in axis-aligned windows."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fastkde._inputs.by_label import by_column
from fastkde._inputs.parameters import read_lengths
from fastkde._inputs.tables import read_queries, read_samples
from fastkde._runtime.slices import run, task_count
from fastkde._sums.window.loops import BLOCK, WindowIndex, add_up_nodes, sum_windows
from fastkde._tree.build import kd_tree, query_order
from fastkde._tree.tree import LEAF

_COMPARISONS_PER_TASK = 1 << 29  # if nothing is pruned
_LEAST_COMPARISONS_PER_TASK = 1 << 19
_TASKS_FOR_BALANCE = 64


def window_count(X: ArrayLike, Q: ArrayLike, side: ArrayLike) -> np.ndarray:
    """Count the samples in the box centred on each query.

    A sample x is in the window of q if ``abs(q - x) < side / 2`` on every axis, exactly as NumPy
    computes that in float64. A sample on the edge is outside.

    Parameters
    ----------
    X : array-like of shape (n, d) or (n,)
        The samples.
    Q : array-like of shape (m, d) or (m,)
        The centres of the windows.
    side : float or array-like of shape (d,)
        The length of the window's sides, in the units of the data.

    Returns
    -------
    ndarray of int64, of shape (m,)

    Examples
    --------
    >>> window_count([0, 0.5, 1], [0.5, 0.75], 1)
    array([1, 2])
    """
    samples = read_samples(X)
    queries = read_queries(Q, samples.columns, "window_count")
    side = by_column(side, samples.columns, "side")
    sides = read_lengths(side, samples.columns.width, "side")
    points = samples.points()
    windows = Windows(points, None, sides)
    return windows.total(points) if Q is X else queries.map(windows.total)


class Windows:
    """Windows of one shape over fixed samples. Totals are int64 counts, or float64 weights.

    It keeps `points`, finite float64 of shape (n, d), and `weights`, None or positive.
    """

    def __init__(self, points: np.ndarray, weights: np.ndarray | None, sides: np.ndarray) -> None:
        self._points, self._weights, self._halves = points, weights, sides / 2

    def total(self, queries: np.ndarray) -> np.ndarray:
        """The total of the samples in the window around each query."""
        return self._sum(queries, leave_own_out=False)

    def total_of_others(self) -> np.ndarray:
        """The total in the window around each sample, without that sample."""
        return self._sum(self._points, leave_own_out=True)

    @cached_property
    def _index(self) -> tuple[WindowIndex, np.ndarray | None]:
        """The tree with its nodes' totals, and the weights in its order."""
        tree = kd_tree(self._points)
        n, n_leaves = len(self._points), len(tree.leaves)
        node_totals = np.zeros(len(tree.low))
        leaf_totals = node_totals[len(node_totals) // 2 :][:n_leaves]
        if self._weights is None:
            weights = None
            leaf_totals[:] = LEAF
            leaf_totals[-1] = n - (n_leaves - 1) * LEAF
        else:
            weights = np.zeros(n_leaves * LEAF)
            np.take(self._weights, tree.order, out=weights[:n], mode="clip")
            weights.reshape(n_leaves, LEAF).sum(axis=1, out=leaf_totals)
        add_up_nodes(node_totals)
        return WindowIndex(tree, node_totals, self._halves), weights

    def _sum(self, queries: np.ndarray, *, leave_own_out: bool) -> np.ndarray:
        m, n, size = len(queries), len(self._points), self._points.size
        totals = np.empty(m, np.int64 if self._weights is None else np.float64)
        if not m:
            return totals
        order = self._index[0].tree.order if queries is self._points else query_order(queries, n)
        per_task = max(m // _TASKS_FOR_BALANCE, _LEAST_COMPARISONS_PER_TASK // size)
        per_task = BLOCK * (1 + min(per_task, _COMPARISONS_PER_TASK // size) // BLOCK)
        arguments = (*self._index, queries, order, per_task, leave_own_out, totals)
        run(sum_windows, task_count(m, per_task), *arguments)
        return totals
