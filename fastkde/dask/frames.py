"""Answers as a series or frame that Dask knows to line up with the frame of queries.

Otherwise `frame.assign(score=...)` would shuffle by the index, and fail where that repeats. Dask
may also change a frame's partitions when it optimises, so the tasks are made only after that.
This takes a subclass of Dask's private `Expr`: `map_partitions` cannot send a block to each of a
model's partitions, and `from_delayed` would evaluate the frame a second time, in another order.
"""

import functools
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from dask.dataframe.dask_expr._expr import Expr

from fastkde.dask.graphs import Graph, Key

Schedule = Callable[[Graph, list[Key]], list[Key]]


def answers_beside(frame: Any, schedule: Schedule, dtype: Any, classes: np.ndarray | None) -> Any:
    """A series with the frame's index, or a frame with a column for each of the `classes`."""
    columns = None if classes is None else classes.tolist()
    empty = np.empty(0 if columns is None else (0, len(columns)), dtype)
    return frame.map_partitions(
        functools.partial(_with_index, columns=columns),
        _Answers(frame.expr, _Opaque(schedule)),
        meta=_with_index(frame._meta, empty, columns),
        enforce_metadata=False,
    )


class _Opaque:
    """Keeps Dask from hashing a model to name an expression."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule, self._token = schedule, uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token


class _Answers(Expr):
    """A NumPy array for each partition of a frame."""

    _parameters = ["frame", "scorer"]  # noqa: RUF012
    _meta = None
    ndim = 0  # it has no index, and so no say in how frames align

    def _divisions(self) -> tuple[Any, ...]:
        return self.frame.divisions

    def _layer(self) -> dict[Key, Any]:
        graph = Graph(token=self.deterministic_token)
        blocks = [(self.frame._name, number) for number in range(self.npartitions)]
        answers = self.scorer.schedule(graph, blocks)
        return graph.tasks | {(self._name, number): key for number, key in enumerate(answers)}


def _with_index(block: Any, answers: np.ndarray, columns: list[Any] | None) -> Any:
    if columns is None:
        return pd.Series(answers, block.index)
    return pd.DataFrame(answers, block.index, columns)
