"""Lazy answers to queries in a Dask array or frame."""

import copy
import math
from typing import Any

import dask.array as da
import numpy as np
from sklearn.base import BaseEstimator

from fastkde._inputs.columns import Columns, check_columns
from fastkde._inputs.places import check_place_columns, check_places
from fastkde._inputs.tables import read_queries
from fastkde._partitions.terms import NoHistory
from fastkde._runtime.slices import task_count
from fastkde.dask.engines import Partitioned
from fastkde.dask.graphs import Graph, Key, naming_partition
from fastkde.dask.sources import Source, read_source, recut
from fastkde.estimators.base import Estimator
from fastkde.estimators.bayes import BayesClassifier
from fastkde.estimators.spherical import SphericalKDE


def score_samples(model: Any, Q: Any) -> Any:
    """Compute the log-density at each query, lazily.

    Parameters
    ----------
    model : fitted density
        Fitted by `fit` or in memory. One in memory is sent to each worker once.
    Q : Dask array, frame or series

    Returns
    -------
    Dask array with the row chunks of Q, or Dask series with its index
    """
    return _answer(model, "score_samples", Q)


def predict(classifier: Any, Q: Any) -> Any:
    """Find the most probable class of each query, lazily.

    Parameters
    ----------
    classifier : fitted classifier
        Fitted by `fit` or in memory.
    Q : Dask array, frame or series

    Returns
    -------
    Dask array with the row chunks of Q, or Dask series with its index
    """
    return _answer(classifier, "predict", Q)


def predict_proba(classifier: Any, Q: Any) -> Any:
    """Compute the posterior probability of each class, lazily.

    Parameters
    ----------
    classifier : fitted classifier
        Fitted by `fit` or in memory.
    Q : Dask array, frame or series

    Returns
    -------
    Dask array with the row chunks of Q, or Dask frame with its index
        Columns follow `classes_`.
    """
    return _answer(classifier, "predict_proba", Q)


def _answer(model: Any, method: str, Q: Any) -> Any:
    source = read_source(Q, "Q")
    if not hasattr(model, method):
        raise TypeError(f"{type(model).__name__} has no {method}.")
    if isinstance(model, Estimator):  # wrong columns and an unfitted model fail at once
        check_columns(source.columns("Q"), model._columns, type(model).__name__, "Q")
    if _takes_places(model):
        check_place_columns(source.columns("Q"), "Q")
    scorer = _scorer(model, method, source)
    dtype = model.classes_.dtype if method == "predict" else np.float64
    classes = model.classes_ if method == "predict_proba" else None
    if not isinstance(Q, da.Array):
        from fastkde.dask.frames import answers_beside  # only frames need pandas

        return answers_beside(Q, scorer.schedule, dtype, classes)
    graph, width = Graph(source.blocks), () if classes is None else ((len(classes),),)
    answers = scorer.schedule(graph, source.blocks.keys, source.lengths)
    keys = [graph.call(np.asarray, key) for key in answers]
    if classes is not None:
        graph.tasks.update({(*key, 0): graph.tasks.pop(key) for key in keys})
    meta = np.empty((0,) * (1 + len(width)), dtype)
    return da.Array(graph.tasks, keys[0][0], (source.lengths, *width), meta=meta)


class _InMemory:
    """A model that is sent to the queries."""

    def __init__(self, model: Any, method: str = "score_samples", reused: bool = True) -> None:
        self._model = _snapshot(model, reused)
        self._method = method

    def schedule(self, graph: Graph, blocks: list[Key], lengths: Any = None) -> list[Key]:
        model = graph.share(self._model)
        return [
            graph.call(_from_memory, model, block, method=self._method, number=number)
            for number, block in enumerate(blocks)
        ]


class _OnPartitions:
    """A model that the queries are sent to. Each block of them meets every partition."""

    def __init__(self, model: Any, method: str, engines: list[Partitioned], source: Source) -> None:
        self._inner = _Bayes(model, method) if isinstance(model, BayesClassifier) else engines[0]
        self._options = {"columns": model._columns, "owner": type(model).__name__}
        self._options["places"] = _takes_places(model)
        self._partitions = [engine.partitions for engine in engines]
        self._step = min(engine.rows_per_block for engine in engines)
        counts = any(engine.needs_small_blocks for engine in engines)
        self._counted = source.counted().lengths if counts else (0,)

    def schedule(self, graph: Graph, blocks: list[Key], lengths: Any = None) -> list[Key]:
        graph.include(*self._partitions)
        blocks = [
            graph.call(_check, block, number=number, **self._options)
            for number, block in enumerate(blocks)
        ]
        if lengths is None or math.isnan(m := sum(lengths)):
            return self._in_pieces(graph, blocks)
        even = tuple(min(self._step, m - start) for start in range(0, m, self._step)) or (0,)
        answers = self._inner.schedule(graph, recut(graph, blocks, lengths, even))
        return recut(graph, answers, even, lengths)

    def _in_pieces(self, graph: Graph, blocks: list[Key]) -> list[Key]:
        """For blocks of unknown length, which Dask may have joined since they were counted."""
        longest = max(self._counted) * task_count(len(self._counted), len(blocks))
        if (n := task_count(longest, self._step)) <= 1:
            return self._inner.schedule(graph, blocks)
        pieces = [graph.call(_piece, block, i=i, n=n) for block in blocks for i in range(n)]
        answers = self._inner.schedule(graph, pieces)
        return [graph.call(np.concatenate, answers[i : i + n]) for i in range(0, len(answers), n)]


class _Bayes:
    """Each class's log-densities, and then Bayes' rule."""

    def __init__(self, model: BayesClassifier, method: str) -> None:
        self._used = model.used_columns_
        self._densities = {
            code: _partitioned(density) or _InMemory(density)
            for code, density in enumerate(model.estimators_)
            if density is not None
        }
        state = (model.classes_, model.class_count_, model.class_prior_)
        self._options = {"codes": list(self._densities), "state": state, "method": method}

    def schedule(self, graph: Graph, blocks: list[Key]) -> list[Key]:
        blocks = [graph.call(np.take, block, indices=self._used, axis=1) for block in blocks]
        logs = [density.schedule(graph, blocks) for density in self._densities.values()]
        by_block = map(list, zip(*logs, strict=True))
        return [graph.call(_bayes_rule, keys, **self._options) for keys in by_block]


def _scorer(model: Any, method: str, source: Source) -> _InMemory | _OnPartitions:
    densities = model.estimators_ if isinstance(model, BayesClassifier) else [model]
    engines = [engine for engine in map(_partitioned, densities) if engine]
    if engines:
        return _OnPartitions(model, method, engines, source)
    return _InMemory(model, method, reused=len(source.lengths) > 1)


def _snapshot(model: Any, reused: bool) -> Any:
    """A copy whose answers depend on no later fit and no other call. It shares the arrays."""

    def of_part(part: Any) -> Any:  # such as a classifier's densities, or a pipeline's steps
        if type(part) in (list, tuple):
            return type(part)(map(of_part, part))
        return _snapshot(part, reused) if isinstance(part, BaseEstimator) else part

    twin = copy.copy(model)
    state = getattr(twin, "__dict__", {})
    state.update({name: of_part(part) for name, part in state.items()})
    if hasattr(twin, "_use_call_history"):
        twin._use_call_history(NoHistory(reused))
    return twin


def _takes_places(model: Any) -> bool:
    density = model.estimator if isinstance(model, BayesClassifier) else model
    return isinstance(density, SphericalKDE)


def _partitioned(density: Any) -> Partitioned | None:
    engine = getattr(density, "_engine", None)
    return engine if isinstance(engine, Partitioned) else None


def _piece(block: np.ndarray, i: int, n: int) -> np.ndarray:
    return block[len(block) * i // n : len(block) * (i + 1) // n]


def _check(block: Any, columns: Columns, owner: str, places: bool, number: int) -> np.ndarray:
    with naming_partition(number):
        table = read_queries(block, columns, owner)
        return (check_places(table) if places else table).points()


def _from_memory(model: Any, block: Any, method: str, number: int) -> np.ndarray:
    with naming_partition(number):
        return getattr(model, method)(block)


class _Known:
    """A density whose values are known already, and whose queries are row numbers."""

    def __init__(self, logs: np.ndarray) -> None:
        self._logs = logs

    def score_samples(self, rows: np.ndarray) -> np.ndarray:
        return self._logs[rows[:, 0].astype(np.int64)]


def _bayes_rule(logs: list[np.ndarray], codes: list[int], state: Any, method: str) -> np.ndarray:
    densities = dict(zip(codes, map(_Known, logs), strict=True))
    classes, counts, priors = state
    rule = BayesClassifier()._become(Columns(1), classes, counts, priors, densities)
    return getattr(rule, method)(np.arange(len(logs[0])))
