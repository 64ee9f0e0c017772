"""Window counts, which add over partitions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkde._inputs.by_label import by_column
from fastkde._inputs.parameters import read_lengths
from fastkde._inputs.tables import read_queries
from fastkde._sums.window import windows as window
from fastkde.dask.graphs import Graph, naming_partition
from fastkde.dask.sources import read_source


def window_count(X: Any, Q: ArrayLike, side: ArrayLike) -> np.ndarray:
    """Count the samples in the box centred on each query, as `fastkde.window_count` does.

    Parameters
    ----------
    X : Dask array, frame or series
    Q : array-like of shape (m, d) or (m,)
        In memory. For lazy queries, fit a `KDE` with ``kernel="hypercube"``.
    side : float, array-like of shape (d,), or mapping by column

    Returns
    -------
    ndarray of int64, of shape (m,)
    """
    source = read_source(X, "X")
    columns, graph = source.columns("X"), Graph(source.blocks)
    queries = graph.share(read_queries(Q, columns, "window_count").points())
    side = by_column(side, columns, "side")
    sides = read_lengths(side, columns.width, "side")
    counts = [
        graph.call(_count, block, queries, sides=sides, number=number)
        for number, block in enumerate(source.blocks.keys)
    ]
    return graph.compute(graph.reduce(sum, counts))[0]


def _count(block: Any, queries: np.ndarray, sides: np.ndarray, number: int) -> np.ndarray:
    if not len(block):
        return np.zeros(len(queries), np.int64)
    with naming_partition(number):
        return window.window_count(block, queries, sides)
