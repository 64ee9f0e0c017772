"""Dask arrays and frames as blocks of rows, with labels and weights cut to match."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from fastkde._inputs.columns import Columns
from fastkde._inputs.conversion import real_array
from fastkde._inputs.labels import label_array
from fastkde._inputs.tables import read_samples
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

    def counted(self) -> Source:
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
    elif _is_frame(data):
        parts = _frame_parts(data)
        lengths, empty = (math.nan,) * len(parts), data._meta
    else:
        raise TypeError(
            f"{argument} must be a Dask array, frame or series, not {type(data).__name__}. "
            "For data in memory, call the model's own method."
        )
    return Source(_blocks(parts), lengths, empty)


def read_together(X: Any, **columns: Any) -> tuple[Source, list[Blocks]]:
    """The samples, and their labels or weights in the same partitions.

    None or one number stands for every row. What these share is evaluated once in each pass, since
    a second evaluation, of a shuffle above all, may give the rows in another order.
    """
    frames = {
        argument: values
        for argument, values in columns.items()
        if _is_frame(X) and _is_frame(values) and values.npartitions == X.npartitions
    }
    found: dict[str, Blocks] = {}
    if frames:
        blocks, *others = _zip_frames(X, frames)
        samples = Source(blocks, (math.nan,) * len(blocks.keys), X._meta)
        found = dict(zip(frames, others, strict=True))
    else:
        samples = read_source(X, "X")
    lengths = functools.cache(lambda: samples.counted().lengths)
    return samples, [
        found[argument] if argument in found else _beside(samples, lengths, values, argument)
        for argument, values in columns.items()
    ]


def _is_frame(data: Any) -> bool:
    return dask.is_dask_collection(data) and hasattr(type(data), "divisions")


def _frame_parts(frame: Any, *, optimise: bool = True) -> list[Any]:
    # Tuning joins Parquet files by the share of columns read, so X and y would not line up.
    with dask.config.set({"optimization.tune.active": False}):
        return frame.to_delayed(optimize_graph=optimise)


def _blocks(parts: list[Any]) -> Blocks:
    return Blocks(dict(parts[0].dask), [part.key for part in parts])


def _zip_frames(X: Any, frames: dict[str, Any]) -> list[Blocks]:
    """The partitions of X and of equally partitioned frames, from one expression of them all."""
    zipped = X.map_partitions(
        functools.partial(_zip_partitions, arguments=list(frames)),
        *frames.values(),
        meta=(None, object),
        enforce_metadata=False,
    )
    blocks = _blocks(_frame_parts(zipped))
    # To read fewer columns, Dask's optimiser may still give each frame its own copy of a shuffle.
    if (shuffles := len(_disk_shuffles(blocks))) > 1:
        as_written = _blocks(_frame_parts(zipped, optimise=False))
        if len(_disk_shuffles(as_written)) < shuffles:
            blocks = as_written
    graph = Graph(blocks)
    return [
        graph.blocks([graph.call(_item, key, place=place) for key in blocks.keys])
        for place in range(1 + len(frames))
    ]


def _zip_partitions(samples: Any, *others: Any, arguments: list[str]) -> tuple[Any, ...]:
    for argument, other in zip(arguments, others, strict=True):
        ours, theirs = (getattr(part, "index", part) for part in (samples, other))  # or an Index
        moved = len(ours) == len(theirs) and not ours.equals(theirs)
        if moved and ours.isin(theirs).all() and theirs.isin(ours).all():
            raise ValueError(
                f"{argument} has the index of X in another order, but rows are paired by position. "
                "Take both from one frame."
            )
    return samples, *others


def _item(zipped: tuple[Any, ...], place: int) -> Any:
    return zipped[place]


def _disk_shuffles(blocks: Blocks) -> set[Key]:
    """The stores of Dask's shuffles without a cluster, whose rows come in any order."""
    keys = Graph(blocks).blocks(blocks.keys).tasks
    return {key for key in keys if isinstance(key, tuple) and str(key[0]).startswith("zpartd-")}


def _check_same_order(samples: Blocks, other: Blocks, argument: str) -> None:
    """Refuse to pair rows by position if only one side went through some shuffle."""
    tasks = Graph(samples, other).tasks
    if _disk_shuffles(Blocks(tasks, samples.keys)) != _disk_shuffles(Blocks(tasks, other.keys)):
        raise ValueError(
            f"X and {argument} cannot be paired by position: a shuffle that they do not share "
            "(set_index, merge, sort_values or shuffle) orders its rows anew each time. Pass both "
            "as columns of one Dask frame, or persist that frame before you take them from it."
        )


def _beside(samples: Source, lengths: Callable[[], Any], values: Any, argument: str) -> Blocks:
    graph, n_blocks = Graph(), len(samples.lengths)
    if not dask.is_dask_collection(values):
        if values is None:
            return Blocks({}, [None] * n_blocks)  # no key, so Dask passes it as it is
        if not np.iterable(values):
            return graph.blocks([graph.share(values) for _ in range(n_blocks)])
        _check_same_order(samples.blocks, Blocks({}, []), argument)
        array = label_array(values, argument) if argument == "y" else real_array(values, argument)
        _check_length(len(array), sum(lengths()), argument)
        parts = np.split(array, np.cumsum(lengths())[:-1])
        return graph.blocks([graph.share(part.copy()) for part in parts])
    source = read_source(values, argument)
    _check_same_order(samples.blocks, source.blocks, argument)
    if len(source.lengths) == n_blocks and not (
        source.lengths_are_known or samples.lengths_are_known
    ):
        return source.blocks  # such as two columns of an array; each task compares the lengths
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
