"""The `prange` loop that runs every task function on Numba's threads.

A task function does one numbered piece of a job. Workers claim numbers from a shared counter, which
balances uneven work, and stop at a deadline, which lets Python see Ctrl-C. What a task writes must
depend on its number alone, so that results have the same bits whichever worker ran it.

The loop reaches a task through its address. Calling it by name would have LLVM compile the task
three more times, once in each wrapper that Numba puts around a `prange` body.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec

import numba
from llvmlite import ir
from numba import types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.extending import intrinsic

from fastkde._runtime import threads
from fastkde._runtime.clock import nanoseconds
from fastkde._runtime.jit import compiled, helper
from fastkde._runtime.threads import thread_count

Arguments = ParamSpec("Arguments")  # of a task function, after the task's number

_SLICE_NANOSECONDS = 100_000_000
_WORD = ir.IntType(64)
_STEP = ir.FunctionType(_WORD, [_WORD, _WORD])  # (job, task) -> whether the task raised
_RUNNER_ARGUMENTS = (types.int64,) * 5  # of `_work_alone` and `_work_as_team`
_LAUNCH_ARGUMENTS = (types.int64,) * 6  # what `_launch` takes besides the task function's arguments

# Written by the team that holds the lock: how long it stalled, and, on the way to that, when its
# last worker began and when its last worker ended.
_timings = (ctypes.c_int64 * 3)()
_TIMINGS_ADDRESS = ctypes.addressof(_timings)
_STALL, _LAST_BEGAN, _LAST_ENDED = range(3)


class Launcher(NamedTuple):
    """A task function and `_launch`, both compiled for the types of some arguments."""

    address: int
    launch: Callable[..., int]  # called directly, since a dispatcher would find the types again


class parallel(Generic[Arguments]):
    """Decorator for `function(task, *args)`. Run the result with `slices.run`."""

    def __init__(self, function: Callable[Concatenate[int, Arguments], None]) -> None:
        self.dispatcher: Any = compiled(function, no_cpython_wrapper=True)
        self._launchers: dict[bytes, Launcher] = {}

    def launcher(self, args: tuple[Any, ...]) -> Launcher:
        """The code for these arguments' types. Compiles it if need be."""
        fingerprint = compute_fingerprint(args)
        if fingerprint not in self._launchers:
            kinds = numba.typeof(args)
            address = _address_of(self.dispatcher, (types.int64, *kinds))
            launch = _launch.compile((*_LAUNCH_ARGUMENTS, kinds))  # type: ignore[attr-defined]
            self._launchers[fingerprint] = Launcher(address, launch)
        return self._launchers[fingerprint]


def run_slice(code: Launcher, first: int, stop: int, args: tuple[Any, ...]) -> int:
    """Run tasks from `first` until `stop`, or for about 100 ms. Return the next task's number."""
    address, launch = code
    workers = thread_count() if stop - first > 1 else 1
    # A second Python thread works alone: entering too would abort Numba's workqueue layer.
    if workers > 1 and threads.team_lock.acquire(blocking=False):
        try:
            job = _runner(_work_as_team), workers, _TIMINGS_ADDRESS, address, first, stop, args
            _timings[_STALL] = 0
            done = threads.call_with_team(workers, launch, *job)
            threads.note_stall(_timings[_STALL])
            return done
        finally:
            threads.team_lock.release()
    return launch(_runner(_work_alone), 1, 0, address, first, stop, args)


def _address_of(dispatcher: Any, signature: tuple[Any, ...]) -> int:
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


@functools.cache
def _runner(dispatcher: Any) -> int:
    return _address_of(dispatcher, _RUNNER_ARGUMENTS)


@intrinsic
def _claim(typing: Any, job: Any) -> Any:
    """Take the next task number from the counter, which is the job's first word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = builder.inttoptr(args[0], _WORD.as_pointer())
        return builder.atomic_rmw("add", counter, _WORD(1), "monotonic")

    return types.int64(job), generate


@intrinsic
def _task_fails(typing: Any, step: Any, job: Any, task: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(builder.inttoptr(args[0], _STEP.as_pointer()), args[1:])

    return types.int64(step, job, task), generate


@intrinsic
def _raise_to(typing: Any, words: Any, position: Any, value: Any) -> Any:
    """Atomically make a word at the address `words` at least `value`, and give what it held."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = builder.gep(builder.inttoptr(args[0], _WORD.as_pointer()), [args[1]])
        return builder.atomic_rmw("max", word, args[2], "monotonic")

    return types.int64(types.int64, types.int64, types.int64), generate


@helper
def _work(step: int, job: int, stop: int, deadline: int) -> None:
    while True:
        task = _claim(job)
        if task >= stop or _task_fails(step, job, task) or nanoseconds() > deadline:
            return


@compiled
def _work_alone(workers: int, step: int, job: int, stop: int, timings: int) -> None:
    _work(step, job, stop, nanoseconds() + _SLICE_NANOSECONDS)


def _work_in_threads(workers: int, step: int, job: int, stop: int, timings: int) -> None:
    began = nanoseconds()
    for _ in numba.prange(workers):
        _raise_to(timings, _LAST_BEGAN, nanoseconds())
        _work(step, job, stop, began + _SLICE_NANOSECONDS)
        _raise_to(timings, _LAST_ENDED, nanoseconds())
    late_start = _raise_to(timings, _LAST_BEGAN, 0) - began
    late_end = nanoseconds() - _raise_to(timings, _LAST_ENDED, 0)
    _raise_to(timings, _STALL, late_start + late_end)


_work_as_team = compiled(_work_in_threads, parallel=True)


def _call_address(context: Any, builder: Any, address: Any, kinds: Any, values: Any) -> Any:
    """Call a compiled function that returns None, and give its status."""
    prototype = context.call_conv.get_function_type(types.none, kinds)
    function = builder.inttoptr(address, prototype.as_pointer())
    return context.call_conv.call_function(builder, function, types.none, kinds, values)[0]


def _borrowed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Detach arrays from their reference counts, which threads would otherwise contend for."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    if isinstance(kind, types.BaseTuple):
        for position, member in enumerate(kind):
            item = _borrowed(context, builder, member, builder.extract_value(value, position))
            value = builder.insert_value(value, item, position)
    return value


@intrinsic
def _run_job(
    typing: Any,
    runner: Any,
    workers: Any,
    timings: Any,
    task: Any,
    first: Any,
    stop: Any,
    args: Any,
) -> Any:
    """Put a job on the stack, hand it to the code at `runner`, and raise what any task raised."""
    kinds = (types.int64, *args)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        runner, workers, timings, task, first, stop, packed = values
        exception = context.call_conv.get_function_type(types.none, ()).args[1].pointee
        fields = [first, task, _borrowed(context, builder, args, packed)]
        fields += [ir.IntType(32)(0), exception(None)]
        job = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, fields))
        counter, address, arguments, error_code, error = range(5)

        step = ir.Function(builder.module, _STEP, builder.module.get_unique_name("step"))
        step.linkage = "internal"
        inner = ir.IRBuilder(step.append_basic_block())
        shared = inner.inttoptr(step.args[0], job.type)

        def field(builder: Any, job: Any, position: int) -> Any:
            return cgutils.gep_inbounds(builder, job, 0, position)

        unpacked = cgutils.unpack_tuple(inner, inner.load(field(inner, shared, arguments)))
        target = inner.load(field(inner, shared, address))
        status = _call_address(context, inner, target, kinds, [step.args[1], *unpacked])
        with inner.if_then(status.is_error):
            inner.store(status.code, field(inner, shared, error_code))
            inner.store(status.excinfoptr, field(inner, shared, error))
        inner.ret(inner.zext(status.is_error, _WORD))

        addresses = builder.ptrtoint(step, _WORD), builder.ptrtoint(job, _WORD)
        work = [workers, *addresses, stop, timings]
        status = _call_address(context, builder, runner, _RUNNER_ARGUMENTS, work)
        with builder.if_then(status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        code = builder.load(field(builder, job, error_code))
        with builder.if_then(cgutils.is_not_null(builder, code)):
            raised = builder.load(field(builder, job, error))
            failure = status._replace(code=code, excinfoptr=raised)
            context.call_conv.return_status_propagate(builder, failure)
        return builder.load(field(builder, job, counter))

    return types.int64(runner, workers, timings, task, first, stop, args), generate


@compiled
def _launch(
    runner: int, workers: int, timings: int, task: int, first: int, stop: int, args: tuple[Any, ...]
) -> int:
    return _run_job(runner, workers, timings, task, first, stop, args)
