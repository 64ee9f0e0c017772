"""Long work in short slices: between them Python sees Ctrl-C and a progress bar moves."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from fastkde._runtime.notice import someone_is_watching
from fastkde._runtime.parallel import parallel, run_slice
from fastkde._runtime.patience import stand_in_for

_SECONDS_BEFORE_BAR = 2.0
VALUES_PER_SLICE = 1 << 23  # 64 MB of float64


def task_count(items: int, items_per_task: int) -> int:
    return -(-items // items_per_task)


def run[**Arguments](
    loop: parallel[Arguments], n_tasks: int, /, *args: Arguments.args, **named: Arguments.kwargs
) -> None:
    """Call `loop(task, *args)` for each task, on all threads unless there is only one task.

    A task should take between about 20 µs and 50 ms.
    """
    if named:  # a type checker follows `args` only if names are allowed too
        raise TypeError(f"a parallel loop takes its arguments by position, not as {list(named)}")
    if n_tasks == 0:
        return
    if stand_in := stand_in_for(loop, args, loop.launcher):
        for task in range(n_tasks):
            stand_in(task, *args)
        return
    code = loop.launcher(args)
    done = run_slice(code, 0, n_tasks, args)
    if done >= n_tasks:
        return
    with Progress(n_tasks) as progress:
        while done < n_tasks:
            progress.reach(done)
            done = run_slice(code, done, n_tasks, args)


def for_slices(function: Callable[[int, int], None], n_rows: int, width: int) -> None:
    """Call `function(start, stop)` on slices of rows, each small enough to copy and work on."""
    step = max(1, VALUES_PER_SLICE // width)
    if n_rows <= step:
        function(0, n_rows)
        return
    with Progress(task_count(n_rows, step)) as progress:
        for number, start in enumerate(range(0, n_rows, step)):
            progress.reach(number)
            function(start, min(start + step, n_rows))


def map_rows(function: Callable[[int, int], np.ndarray], n_rows: int, width: int) -> np.ndarray:
    """Join the results of `function(start, stop)` over those slices."""
    if n_rows * width <= VALUES_PER_SLICE:
        return function(0, n_rows)
    result: Any = None

    def fill(start: int, stop: int) -> None:
        nonlocal result
        part = function(start, stop)
        if stop - start == n_rows:
            result = part
            return
        if start == 0:
            result = np.empty((n_rows, *part.shape[1:]), part.dtype)
        result[start:stop] = part

    for_slices(fill, n_rows, width)
    return result


class Progress:
    """A job of equal steps. Jobs nest, and the outermost shows one bar for all of them."""

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._step = 0
        self._started = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Progress:
        self._outer = _current.get()
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)
        if self._bar is not None:
            self._bar.close()

    def reach(self, step: int) -> None:
        """Report that `step` steps are done."""
        self._step = step
        self._report(0.0)

    def _report(self, share_of_step: float) -> None:
        share = (self._step + share_of_step) / self._steps
        if self._outer is not None:
            self._outer._report(share)
            return
        if self._bar is None and time.monotonic() - self._started > _SECONDS_BEFORE_BAR:
            self._bar = _open_bar(share) if someone_is_watching() else None
        if self._bar is not None:
            self._bar.update(max(0.0, share - self._bar.n))


_current: ContextVar[Progress | None] = ContextVar("fastkde_progress", default=None)


def _open_bar(share: float) -> Any:
    from tqdm import tqdm

    layout = "fastkde {percentage:3.0f}%|{bar}| {remaining} left"
    return tqdm(total=1.0, initial=share, leave=False, bar_format=layout)
