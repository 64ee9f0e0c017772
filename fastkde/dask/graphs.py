"""Task graphs over partitions, and the conditions under which each task runs."""

import contextlib
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.optimization import cull

from fastkde._runtime.slices import Progress
from fastkde._runtime.threads import one_thread

Key = Any
_FAN_IN = 8


class Blocks(NamedTuple):
    """One lazy value for each partition, with all the tasks that could make it again."""

    tasks: dict[Key, Any]
    keys: list[Key]


class Graph:
    """Tasks on top of those of some `Blocks`."""

    def __init__(self, *sources: Blocks, token: str = "") -> None:
        self.tasks: dict[Key, Any] = {}
        self._token = token or uuid.uuid4().hex  # hashing would read every constant
        self._counts: Counter[str] = Counter()
        self.include(*sources)

    def include(self, *sources: Blocks) -> None:
        for source in sources:
            self.tasks.update(source.tasks)

    def call(self, function: Callable[..., Any], *keys: Key | list[Key], **constants: Any) -> Key:
        """Add a call of the function on the values of these keys."""
        name = f"{function.__name__.strip('_')}-{self._token}"
        key = (name, self._counts[name])
        self._counts[name] += 1
        self.tasks[key] = (_Call(function, constants), *keys)
        return key

    def share(self, value: Any) -> Key:
        """Add a value that a worker receives once, however many of its tasks use it."""
        return self.call(_shared, value=value)

    def reduce(self, function: Callable[..., Any], keys: Sequence[Key], **constants: Any) -> Key:
        """Merge lists of values in a fixed tree, so that timing cannot change the rounding."""
        while len(keys) > 1:
            groups = (keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN))
            keys = [self.call(function, list(group), **constants) for group in groups]
        return keys[0]

    def blocks(self, keys: list[Key]) -> Blocks:
        return Blocks(cull(self.tasks, keys)[0], keys)

    def compute(self, *keys: Key) -> list[Any]:
        key = self.call(list, list(keys))
        return Delayed(key, cull(self.tasks, [key])[0]).compute(optimize_graph=False)

    def persist(self, keys: list[Key]) -> Blocks:
        """Keep the values of all the calls of one function on the workers.

        The scheduler remembers their tasks, and runs them again if a worker is lost.
        """
        chunks, meta = ((1,) * len(keys),), np.empty(0, object)
        values = da.Array(self.blocks(keys).tasks, keys[0][0], chunks, meta=meta)
        return Blocks(dict(values.persist(optimize_graph=False).__dask_graph__()), keys)


@contextlib.contextmanager
def naming_partition(number: int) -> Iterator[None]:
    """Put the partition in the message of any error, whose rows count from its start."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (f"In partition {number}: {error}",)
        raise


class _Call:
    """Dask gives each core a task, so a task takes one thread and shows no progress bar."""

    def __init__(self, function: Callable[..., Any], constants: dict[str, Any]) -> None:
        self._function, self._constants = function, constants

    def __call__(self, *values: Any) -> Any:
        with one_thread(), _Silence(1):
            return self._function(*values, **self._constants)


class _Silence(Progress):
    def _report(self, share_of_step: float) -> None:
        pass


def _shared(value: Any) -> Any:
    return value
