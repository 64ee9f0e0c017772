"""Timing one side of a case, with its peak memory and its error."""

import contextlib
import ctypes
import gc
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.case import Case, Data, Peer

OURS = "fastkde"
REPEAT_SECONDS = 0.6  # a side is run again until it has used this much time
_MOST_ROUNDS = 2000
_REHEARSAL_ROWS = 2000


def sides(case: Case) -> list[Peer]:
    return [Peer(OURS, case.ours), *case.peers]


def measure(benchmark: Any, case: Case, side: Peer, data: Data) -> dict[str, Any]:
    """Run a side under pytest-benchmark's fixture, and return its row of results."""
    given = data.thinned(queries=round(1 / side.share))
    share = 1.0 if side.share == 1 else len(given.Q) / len(data.Q)
    call_seconds = []

    def run(data: Data = given) -> Any:
        model = () if side.fit is None else (side.fit(data),)
        started = time.perf_counter()
        answer = side.call(*model, data)
        call_seconds.append(time.perf_counter() - started)
        return answer

    if side.name != OURS and given.X is not None:
        # This only imports and compiles. Any fault but a lack of rows comes back in the timed run.
        with contextlib.suppress(Exception):
            run(_rehearsal(given))
    elif side.name == OURS and case.warm_up:
        run()
    call_seconds.clear()

    wait_for_idle_threads()
    answer, megabytes = peak_megabytes(lambda: benchmark.pedantic(run))
    # pytest-benchmark would run a slow side several times to calibrate, so rounds are added here.
    rounds = benchmark.stats.stats.data
    while sum(rounds) < REPEAT_SECONDS and len(rounds) < _MOST_ROUNDS:
        started = time.perf_counter()
        run()
        benchmark.stats.update(time.perf_counter() - started)
    return {
        "seconds": min(rounds) + min(call_seconds) * (1 / share - 1),
        "share": share,
        "megabytes": megabytes,
        "error": float(case.error(given, answer)),
    }


def _rehearsal(data: Data) -> Data:
    def step(rows: Any) -> int:
        return max(8, len(rows) // _REHEARSAL_ROWS)

    return data.thinned(samples=step(data.X), queries=1 if data.Q is None else step(data.Q))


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
