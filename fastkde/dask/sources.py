"""Dask arrays and frames as blocks of rows, with labels and weights cut to match."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from fastkde._engine.columns import Columns
from fastkde._engine.conversion import real_array
from fastkde._engine.inputs import read_samples
from fastkde._engine.labels import label_array
from fastkde.dask.graphs import Blocks, Graph, Key


class Source(NamedTuple):
    """A Dask collection, cut along its rows only."""

    blocks: Blocks
    lengths: tuple[Any, ...]  # NaN where unknown
    empty: Any  # its type, width and column names, with no rows

    @property
    def lengths_are_known(self) -> bool:
        return not math.isnan(sum(self.lengths))

    def columns(self, argument: str) -> Columns:
        return read_samples(self.empty, argument, allow_empty=True).columns

    def counted(self) -> "Source":
        """With known lengths, which may take a pass over the data."""
        if self.lengths_are_known:
            return self
        graph = Graph(self.blocks)
        lengths = graph.compute(*(graph.call(len, key) for key in self.blocks.keys))
        return self._replace(lengths=tuple(lengths))


def read_source(data: Any, argument: str) -> Source:
    if isinstance(data, da.Array):
        if data.ndim not in (1, 2) or math.isnan(data.shape[-1] if data.ndim == 2 else 0):
            raise ValueError(
                f"{argument} must be 1-D, or (rows, columns) with a known number of columns, "
                f"not of shape {data.shape}."
            )
        if data.ndim == 2 and data.numblocks[1] > 1:
            data = data.rechunk({1: -1})
        # Optimising would fuse tasks, and give one key different meanings in different graphs.
        parts = data.to_delayed(optimize_graph=False).ravel().tolist()
        lengths, empty = data.chunks[0], np.empty((0, *data.shape[1:]), data.dtype)
    elif dask.is_dask_collection(data) and hasattr(data, "divisions"):
        # Tuning joins Parquet files by the share of columns read, so X and y would not line up.
        with dask.config.set({"optimization.tune.active": False}):
            parts = data.to_delayed()
        lengths, empty = (math.nan,) * len(parts), data._meta
    else:
        raise TypeError(
            f"{argument} must be a Dask array, frame or series, not {type(data).__name__}. "
            "For data in memory, call the model's own method."
        )
    return Source(Blocks(dict(parts[0].dask), [part.key for part in parts]), lengths, empty)


def beside(samples: Source, **columns: Any) -> list[Blocks]:
    """Labels or weights in the samples' partitions. None or one number stands for every row."""
    lengths = functools.cache(lambda: samples.counted().lengths)
    return [_beside(samples, lengths, values, argument) for argument, values in columns.items()]


def _beside(samples: Source, lengths: Callable[[], Any], values: Any, argument: str) -> Blocks:
    graph, n_blocks = Graph(), len(samples.lengths)
    if not dask.is_dask_collection(values):
        if values is None:
            return Blocks({}, [None] * n_blocks)  # no key, so Dask passes it as it is
        if not np.iterable(values):
            return graph.blocks([graph.share(values) for _ in range(n_blocks)])
        array = label_array(values, argument) if argument == "y" else real_array(values, argument)
        _check_length(len(array), sum(lengths()), argument)
        parts = np.split(array, np.cumsum(lengths())[:-1])
        return graph.blocks([graph.share(part.copy()) for part in parts])
    source = read_source(values, argument)
    if len(source.lengths) == n_blocks and not (
        source.lengths_are_known or samples.lengths_are_known
    ):
        return source.blocks  # such as two columns of a frame; each task compares the lengths
    source = source.counted()
    _check_length(sum(source.lengths), sum(lengths()), argument)
    graph = Graph(source.blocks)
    return graph.blocks(recut(graph, source.blocks.keys, source.lengths, lengths()))


def recut(graph: Graph, keys: list[Key], old: tuple[int, ...], new: tuple[int, ...]) -> list[Key]:
    """The same rows, in blocks of other lengths."""
    if old == new:
        return keys
    starts, ends = np.cumsum([0, *old]), np.cumsum(new)
    blocks = []
    for start, end in zip((ends - new).tolist(), ends.tolist(), strict=True):
        first = min(int(starts.searchsorted(start, "right")), len(old)) - 1
        stop = max(int(starts.searchsorted(end)), first + 1)
        cuts = [slice(max(start - at, 0), end - at) for at in starts[first:stop].tolist()]
        blocks.append(graph.call(_join, keys[first:stop], cuts=cuts))
    return blocks


def _join(blocks: list[Any], cuts: list[slice]) -> np.ndarray:
    parts = [np.asanyarray(block)[cut] for block, cut in zip(blocks, cuts, strict=True)]
    masked = any(isinstance(part, np.ma.MaskedArray) for part in parts)
    return np.ma.concatenate(parts) if masked else np.concatenate(parts)


def _check_length(found: int, rows: int, argument: str) -> None:
    if found != rows:
        raise ValueError(f"{argument} has {found:,} values, but X has {rows:,} rows.")
