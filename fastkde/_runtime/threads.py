"""How many of Numba's threads a job gets, and how they wait when other processes want the cores.

GNU OpenMP's threads spin for milliseconds while they wait for each other. That is fastest on an
idle machine. On a busy one they spin on the core that the awaited thread needs, and a call takes
ten times as long. The wait policy is read once, by whichever library loads OpenMP first, so it
cannot be set from here. But a team with more threads than there are cores spins only briefly. So
after a team has stalled, the next ones get a spare thread, which does no work.
"""

import contextlib
import functools
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.np.ufunc import parallel as numba_threads
from threadpoolctl import ThreadpoolController

from fastkde._runtime.thread_limit import ThreadLimit

_STALL_NANOSECONDS = 500_000  # waking a thread on an idle core takes a tenth of this
# The spare thread costs up to a tenth of a short call, so it stays only for a multiple of the time
# lost. On a machine that stays busy, stalls then take about one part in this many.
_SPARE_TIME_PER_STALL = 50
_LONGEST_SPARE_NANOSECONDS = 2_000_000_000


def thread_count() -> int:
    """How many workers a job may get."""
    if _threads_lost:
        return 1
    _start_threads()
    chosen = numba.get_num_threads()
    return min(chosen, ThreadLimit.most or chosen)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Keep the calling Python thread's jobs to itself. Other threads keep their own settings."""
    _start_threads()
    chosen = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        yield
    finally:
        numba.set_num_threads(chosen)


def call_with_team(workers: int, launch: Callable[..., int], *args: Any) -> int:
    """Call `launch(*args)`, whose `prange` loop has `workers` items, on a team that suits it."""
    chosen = numba.get_num_threads()
    spare = time.monotonic_ns() < _spare_until and workers == numba.config.NUMBA_DEFAULT_NUM_THREADS
    size = workers + 1 if spare else workers
    if size == chosen:
        return launch(*args)
    try:
        numba_threads._set_num_threads(size)  # the public function would refuse the spare thread
        return launch(*args)
    finally:
        numba_threads._set_num_threads(chosen)


def note_stall(nanoseconds: int) -> None:
    """Report how long a team waited for its threads to be given cores."""
    global _spare_until
    if nanoseconds > _STALL_NANOSECONDS and _spins_by_default():
        period = min(_SPARE_TIME_PER_STALL * nanoseconds, _LONGEST_SPARE_NANOSECONDS)
        _spare_until = max(_spare_until, time.monotonic_ns() + period)


@functools.cache
def _spins_by_default() -> bool:
    """Whether the threads are GNU OpenMP's, and the user has not said how they should wait."""
    return _gnu_openmp_started() and not {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"} & set(os.environ)


@functools.cache
def _start_threads() -> None:
    """Start Numba's threads, and put back the two settings that Numba changes as it does so."""
    start_method = multiprocessing.get_start_method(allow_none=True)
    # With no limits given, this only restores OpenMP's thread count, which PyTorch may share.
    with ThreadpoolController().select(user_api="openmp").limit():
        numba.get_num_threads()
    multiprocessing.set_start_method(start_method, force=True)


def _gnu_openmp_started() -> bool:
    try:
        return sys.platform == "linux" and numba.threading_layer() == "omp"
    except ValueError:
        return False


def _started_before_a_fork() -> bool:
    """Whether OpenMP, which has started, may have done so in a process that this one copies."""
    try:
        own = _status("self")
    except OSError:
        return False
    parent, flags, stack = 1, 6, 25  # fields of the status
    if not int(own[flags]) & 0x40:  # Linux's "forked, and no exec since"
        return False
    try:
        # An orphan's new parent says nothing of the old one, and has its stack elsewhere.
        is_original = _status(own[parent])[stack] == own[stack]
        return not is_original or b"omppool" in Path(f"/proc/{own[parent]}/maps").read_bytes()
    except OSError:
        return True


def _status(process: str) -> list[str]:
    """The fields of Linux's `stat` file that follow the program's name."""
    return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].decode().split()


def _after_fork() -> None:
    global team_lock, _threads_lost
    team_lock = threading.Lock()
    _threads_lost = _gnu_openmp_started()


team_lock = threading.Lock()  # held by the one Python thread that is using Numba's threads
_spare_until = 0  # in `time.monotonic_ns()`
# GNU OpenMP kills a forked child that enters a parallel loop. The fork may precede this import.
_threads_lost = _gnu_openmp_started() and _started_before_a_fork()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
