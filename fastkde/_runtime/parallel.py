"""The `prange` loop that runs every task function on Numba's threads.

A task function does one numbered piece of a job. Workers claim numbers from a shared counter, which
balances uneven work, and stop at a deadline, which lets Python see Ctrl-C. What a task writes must
depend on its number alone, so that results have the same bits whichever worker ran it.

The loop reaches a task through its address. Calling it by name would have LLVM compile the task
three more times, once in each wrapper that Numba puts around a `prange` body. The
arguments travel as packed words, so the code here is compiled once for all loops.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, Concatenate, NamedTuple

import numba
from llvmlite import ir
from numba import types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.extending import intrinsic

from fastkde._runtime import threads
from fastkde._runtime.clock import nanoseconds
from fastkde._runtime.jit import compiled, compiled_task, helper
from fastkde._runtime.packing import WORD, layout_of, pack
from fastkde._runtime.pipelines import TASK_ENTRY_ARGUMENTS
from fastkde._runtime.signatures import canonical
from fastkde._runtime.threads import thread_count

_SLICE_NANOSECONDS = 100_000_000
_RUNNER_ARGUMENTS = (types.int64,) * 4  # of `_work_alone` and `_work_as_team`
_LAUNCH_ARGUMENTS = (types.int64,) * 8
# A job is a record on the launcher's stack, with these fields.
_COUNTER, _ENTRY, _WORDS, _ERROR_CODE, _ERROR = range(5)

# Written by the team that holds the lock: how long it stalled, and, on the way to that, when its
# last worker began and when its last worker ended.
_timings = (ctypes.c_int64 * 3)()
_TIMINGS_ADDRESS = ctypes.addressof(_timings)
_STALL, _LAST_BEGAN, _LAST_ENDED = range(3)


class Launcher(NamedTuple):
    """A task function that is compiled for the types of some arguments."""

    entry: int  # its address
    layout_address: int
    layout: Any  # how to pack the arguments
    launch: Callable[..., int]  # called directly, since a dispatcher would find the types again


class parallel[**Arguments]:
    """Decorator for `function(task, *args)`. Run the result with `slices.run`."""

    def __init__(self, function: Callable[Concatenate[int, Arguments], None]) -> None:
        self.dispatcher = compiled_task(function)
        self._launchers: dict[bytes, Launcher] = {}

    def launcher(self, args: tuple[Any, ...]) -> Launcher:
        """The code for these arguments' types. Compiles it if need be."""
        fingerprint = compute_fingerprint(args)
        if fingerprint not in self._launchers:
            kinds = canonical(numba.typeof(args))
            table = layout_of(kinds)
            layout = (ctypes.c_int64 * len(table))(*table)
            entry = _address_of(self.dispatcher, (types.int64, *kinds), "llvm_cfunc_wrapper_name")
            launch = _launch.compile(_LAUNCH_ARGUMENTS)  # type: ignore[attr-defined]
            self._launchers[fingerprint] = Launcher(entry, ctypes.addressof(layout), layout, launch)
        return self._launchers[fingerprint]


def run_slice(code: Launcher, first: int, stop: int, args: tuple[Any, ...]) -> int:
    """Run tasks from `first` until `stop`, or for about 100 ms. Return the next task's number."""
    entry, layout, _, launch = code
    workers = thread_count() if stop - first > 1 else 1
    # A second Python thread works alone: entering too would abort Numba's workqueue layer.
    if workers > 1 and threads.team_lock.acquire(blocking=False):
        try:
            team = _runner(_work_as_team), workers, _TIMINGS_ADDRESS
            _timings[_STALL] = 0
            job = *team, entry, first, stop, layout, id(args)
            done = threads.call_with_team(workers, launch, *job)
            threads.note_stall(_timings[_STALL])
            return done
        finally:
            threads.team_lock.release()
    return launch(_runner(_work_alone), 1, 0, entry, first, stop, layout, id(args))


def _address_of(dispatcher: Any, signature: tuple[Any, ...], symbol: str) -> int:
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    return result.library.get_pointer_to_function(getattr(result.fndesc, symbol))


@functools.cache
def _runner(dispatcher: Any) -> int:
    return _address_of(dispatcher, _RUNNER_ARGUMENTS, "llvm_func_name")


def _job_type(context: Any) -> Any:
    exception = context.call_conv.get_function_type(types.none, ()).args[1].pointee
    return ir.LiteralStructType([WORD, WORD, WORD, ir.IntType(32), exception])


def _field(builder: Any, job: Any, position: int) -> Any:
    return cgutils.gep_inbounds(builder, job, 0, position)


@intrinsic
def _claim(typing: Any, job: Any) -> Any:
    """Take the next task number from the counter, which is the job's first word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = builder.inttoptr(args[0], WORD.as_pointer())
        return builder.atomic_rmw("add", counter, WORD(1), "monotonic")

    return types.int64(job), generate


@intrinsic
def _task_fails(typing: Any, job: Any, task: Any) -> Any:
    """Run a task, and leave in the job what it raised."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        job = builder.inttoptr(args[0], _job_type(context).as_pointer())
        entry, words = (builder.load(_field(builder, job, each)) for each in (_ENTRY, _WORDS))
        status = _call_address(context, builder, entry, TASK_ENTRY_ARGUMENTS, [args[1], words])
        with builder.if_then(status.is_error):
            builder.store(status.code, _field(builder, job, _ERROR_CODE))
            builder.store(status.excinfoptr, _field(builder, job, _ERROR))
        return status.is_error

    return types.boolean(job, task), generate


@intrinsic
def _raise_to(typing: Any, words: Any, position: Any, value: Any) -> Any:
    """Atomically make a word at the address `words` at least `value`, and give what it held."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = builder.gep(builder.inttoptr(args[0], WORD.as_pointer()), [args[1]])
        return builder.atomic_rmw("max", word, args[2], "monotonic")

    return types.int64(types.int64, types.int64, types.int64), generate


@helper
def _work(job: int, stop: int, deadline: int) -> None:
    while True:
        task = _claim(job)
        if task >= stop or _task_fails(job, task) or nanoseconds() > deadline:
            return


@compiled
def _work_alone(workers: int, job: int, stop: int, timings: int) -> None:
    _work(job, stop, nanoseconds() + _SLICE_NANOSECONDS)


@functools.partial(compiled, parallel=True)
def _work_as_team(workers: int, job: int, stop: int, timings: int) -> None:
    began = nanoseconds()
    for _ in numba.prange(workers):
        _raise_to(timings, _LAST_BEGAN, nanoseconds())
        _work(job, stop, began + _SLICE_NANOSECONDS)
        _raise_to(timings, _LAST_ENDED, nanoseconds())
    late_start = _raise_to(timings, _LAST_BEGAN, 0) - began
    late_end = nanoseconds() - _raise_to(timings, _LAST_ENDED, 0)
    _raise_to(timings, _STALL, late_start + late_end)


def _call_address(context: Any, builder: Any, address: Any, kinds: Any, values: Any) -> Any:
    """Call a compiled function that returns None, and give its status."""
    prototype = context.call_conv.get_function_type(types.none, kinds)
    function = builder.inttoptr(address, prototype.as_pointer())
    return context.call_conv.call_function(builder, function, types.none, kinds, values)[0]


@intrinsic
def _run_job(typing: Any, fields: Any) -> Any:
    """Put a job on the stack, hand it to the code at `runner`, and raise what any task raised."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[0])
        runner, workers, timings, entry, first, stop, layout, arguments = values
        words = builder.ptrtoint(pack(context, builder, layout, arguments), WORD)
        job = cgutils.alloca_once(builder, _job_type(context), zfill=True)
        for position, value in ((_COUNTER, first), (_ENTRY, entry), (_WORDS, words)):
            builder.store(value, _field(builder, job, position))

        python = context.get_python_api(builder)
        thread = python.save_thread()  # releases the GIL
        work = [workers, builder.ptrtoint(job, WORD), stop, timings]
        status = _call_address(context, builder, runner, _RUNNER_ARGUMENTS, work)
        python.restore_thread(thread)

        with builder.if_then(status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        code = builder.load(_field(builder, job, _ERROR_CODE))
        with builder.if_then(cgutils.is_not_null(builder, code)):
            raised = builder.load(_field(builder, job, _ERROR))
            failure = status._replace(code=code, excinfoptr=raised)
            context.call_conv.return_status_propagate(builder, failure)
        return builder.load(_field(builder, job, _COUNTER))

    return types.int64(fields), generate


@functools.partial(compiled, nogil=False)
def _launch(
    runner: int,
    workers: int,
    timings: int,
    entry: int,
    first: int,
    stop: int,
    layout: int,
    args: int,
) -> int:
    """`args` is the address of the Python tuple, which the caller keeps alive."""
    return _run_job((runner, workers, timings, entry, first, stop, layout, args))
