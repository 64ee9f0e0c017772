"""Timing one side of a case, with its peak memory and its error. This runs in a worker."""

import contextlib
import ctypes
import functools
import gc
import math
import re
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from numba.core import event

from benchmarks.case import LIBRARY, Case, Data, Peer

# A side is run `Case.rounds` times, and more often if a round is shorter than the first of these.
# It is not started again once it has used the second.
ROUND_SECONDS, ENOUGH_SECONDS = 0.13, 1.5
PATIENCE = 0.5  # seconds for the queries of a slow peer
TINY_ROWS = 1500
_FIRST_QUERIES = 8

Clock = Callable[[], float]


class Round(NamedTuple):
    seconds: float
    query_seconds: float  # the part that grows with the queries
    compile_seconds: float  # the part spent compiling loops, or loading compiled ones
    model: tuple[Any, ...]  # what `fit` gave, if the side has one
    answer: Any


def run_once(side: Peer, data: Data, clock: Clock = time.perf_counter) -> Round:
    compiling: list[float] = []
    with event.install_timer("numba:compiler_lock", compiling.append):
        started = clock()
        model = () if side.fit is None else (side.fit(data),)
        fitted = clock()
        answer = side.call(*model, data)
        ended = clock()
    return Round(ended - started, ended - fitted, sum(compiling), model, answer)


def affordable_part(side: Peer, data: Data, clock: Clock = time.perf_counter) -> Data:
    """The data with as many queries as a slow peer has the patience for."""
    if side.fit is None:
        return data
    if side.share is not None:
        return data.with_queries(round(side.share * len(data.Q)))
    model, count = side.fit(data), _FIRST_QUERIES
    side.call(model, data.with_queries(1))
    while count < len(data.Q):
        started = clock()
        side.call(model, data.with_queries(count))
        seconds = clock() - started
        if seconds > PATIENCE / 5:
            if seconds * len(data.Q) / count < 3 * PATIENCE:
                return data
            return data.with_queries(max(count, int(count * PATIENCE / seconds)))
        count *= 4
    return data


def measure(
    case: Case, side: Peer, data: Data, to_beat: float = math.inf, clock: Clock = time.perf_counter
) -> dict[str, Any]:
    """A side's figures. One that is slower than `to_beat` is not shown, so it is not checked."""
    if side.kind == LIBRARY:
        # This only imports and compiles. Any fault but a lack of rows comes back in the timed run.
        with contextlib.suppress(Exception):
            run_once(side, data.shrunk(TINY_ROWS // 5))
    part = affordable_part(side, data, clock)
    share = 1.0 if part is data else len(part.Q) / len(data.Q)

    compile_seconds = 0.0
    for _ in range(3):  # a round that compiled does not count
        wait_for_idle_threads()
        first, megabytes = peak_megabytes(lambda: run_once(side, part, clock))
        compile_seconds += first.compile_seconds
        if first.compile_seconds < first.seconds / 50:
            break

    best, used, rounds = first.seconds, first.seconds, 1
    if share < 1:
        # The other queries are priced by a second call, which builds no tree at first use.
        started = clock()
        side.call(*first.model, part)
        best += min(clock() - started, first.query_seconds) * (1 / share - 1)
    while share == 1 and used < ENOUGH_SECONDS:
        has_enough = rounds >= case.rounds and used >= case.rounds * ROUND_SECONDS
        if has_enough or (best > 2 * to_beat and used > 2 * ROUND_SECONDS):
            break
        seconds = run_once(side, part, clock).seconds
        best, used, rounds = min(best, seconds), used + seconds, rounds + 1
    error = float(case.error(part, first.answer)) if best < to_beat else None
    wait_for_idle_threads()  # the next side may be in another process
    return {
        "seconds": best,
        "rounds": rounds,
        "share": share,
        "queries": 0 if data.Q is None else len(data.Q),
        "bytes": data.X.nbytes,
        "megabytes": None if side.remote else megabytes,
        "error": error,
        "compile_seconds": compile_seconds,
    }


def measure_by_name(
    table: str, name: str, side_name: str, to_beat: float, tiny: bool, cpu: bool, whole: bool
) -> dict[str, Any]:
    """`measure` for one of the `CASES` of the module `table`."""
    case = next(case for case in import_module(table).CASES if case.name == name)
    side, data = case.sides()[side_name], _made(case.data, tiny)
    clock = time.process_time if cpu and not side.remote else time.perf_counter
    if tiny:  # only the answer matters
        once = run_once(side, data, clock)
        error = float(case.error(data, once.answer))
        return {"seconds": once.seconds, "share": 1.0, "megabytes": None, "error": error}
    return measure(case, replace(side, share=1) if whole else side, data, to_beat, clock)


@functools.lru_cache(maxsize=1)
def _made(make: Callable[[], Data], tiny: bool) -> Data:
    return make().shrunk(TINY_ROWS) if tiny else make()


def wait_for_idle_threads() -> None:
    """BLAS and OpenMP threads spin after their work, and would take cores from the next side."""
    pause = 0.01
    for _ in range(100):
        used = time.process_time()
        time.sleep(pause)
        if time.process_time() - used < pause / 10:
            return


def peak_megabytes(call: Callable[[], Any]) -> tuple[Any, float | None]:
    """A call's result, and how far it raised the resident memory. Only Linux can tell."""
    if sys.platform != "linux":
        return call(), None
    gc.collect()
    with contextlib.suppress(AttributeError):  # glibc keeps freed pages, which would hide reuse
        ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    baseline = _memory("VmRSS")
    return call(), (_memory("VmHWM") - baseline) / 1e6


def _memory(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
