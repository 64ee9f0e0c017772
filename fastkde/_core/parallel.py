"""The `prange` loop that runs every task function on Numba's threads.

A task function does one numbered piece of a job. Workers claim numbers from a shared counter, which
balances uneven work, and stop at a deadline, which lets Python see Ctrl-C. What a task writes must
depend on its number alone, so that results have the same bits whichever worker ran it.

The loop reaches a task through its address. Calling it by name would have LLVM compile the task
three more times, once in each wrapper that Numba puts around a `prange` body.
"""

import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.extending import intrinsic

from fastkde._core.jit import compiled, helper

_WORD = ir.IntType(64)
_STEP = ir.FunctionType(_WORD, [_WORD, _WORD])  # (job, task) -> whether the task raised
_CREW_ARGUMENTS = (types.int64,) * 5
_ORDERS = (types.int64,) * 6  # what `_launch` takes besides the task function's arguments


class Launcher(NamedTuple):
    """A task function and `_launch`, both compiled for the types of some arguments."""

    address: int
    launch: Callable[..., int]  # called directly, since a dispatcher would find the types again


class parallel:
    """Decorator for `function(task, *args)`. Run the result with `_engine.slices.run`."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.dispatcher = compiled(function, no_cpython_wrapper=True)
        self._launchers: dict[bytes, Launcher] = {}

    def launcher(self, args: tuple[Any, ...]) -> Launcher:
        """The code for these arguments' types. Compiles it if need be."""
        fingerprint = compute_fingerprint(args)
        if fingerprint not in self._launchers:
            kinds = numba.typeof(args)
            address = _address_of(self.dispatcher, (types.int64, *kinds))
            self._launchers[fingerprint] = Launcher(address, _launch.compile((*_ORDERS, kinds)))
        return self._launchers[fingerprint]


def run_until(deadline: int, code: Launcher, first: int, stop: int, args: tuple[Any, ...]) -> int:
    """Run tasks from `first` until `stop` or `time.monotonic_ns() > deadline`; return the next."""
    address, launch = code
    workers = min(stop - first, thread_count()) if stop - first > 1 else 1
    # A second Python thread works alone: entering too would abort Numba's workqueue layer.
    if workers > 1 and _team_lock.acquire(blocking=False):
        try:
            return launch(_crew(_work_as_team), workers, deadline, address, first, stop, args)
        finally:
            _team_lock.release()
    return launch(_crew(_work_alone), 1, deadline, address, first, stop, args)


def thread_count() -> int:
    """How many workers a job may get."""
    return 1 if _threads_lost else numba.get_num_threads()


def _openmp_started() -> bool:
    try:
        return numba.threading_layer() == "omp"
    except ValueError:
        return False


def _is_forked() -> bool:
    """Read Linux's "forked, and no exec since" flag. Only there does OpenMP die in a fork."""
    if sys.platform != "linux":
        return False
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & 0x40)


def _after_fork() -> None:
    global _team_lock, _threads_lost
    _team_lock = threading.Lock()
    _threads_lost = _openmp_started()


_team_lock = threading.Lock()
# GNU OpenMP kills a forked child that enters a parallel loop. The fork may precede this import.
_threads_lost = _openmp_started() and _is_forked()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


def _address_of(dispatcher: Any, signature: tuple[Any, ...]) -> int:
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


_crews: dict[Any, int] = {}


def _crew(dispatcher: Any) -> int:
    if dispatcher not in _crews:
        _crews[dispatcher] = _address_of(dispatcher, _CREW_ARGUMENTS)
    return _crews[dispatcher]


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
def _now(typing: Any) -> Any:
    """`time.monotonic_ns()`, through the entry point that needs no GIL."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def declare(name: str, result: Any, *parameters: Any) -> Any:
            prototype = ir.FunctionType(result, parameters)
            return cgutils.get_or_insert_function(builder.module, prototype, name)

        if sys.version_info < (3, 13):
            return builder.call(declare("_PyTime_GetMonotonicClock", _WORD), [])
        time = cgutils.alloca_once(builder, _WORD)
        builder.call(declare("PyTime_MonotonicRaw", ir.IntType(32), time.type), [time])
        return builder.load(time)

    return types.int64(), generate


@helper
def _work(step: int, job: int, stop: int, deadline: int) -> None:
    while True:
        task = _claim(job)
        if task >= stop or _task_fails(step, job, task) or _now() > deadline:
            return


@compiled
def _work_alone(workers: int, step: int, job: int, stop: int, deadline: int) -> None:
    _work(step, job, stop, deadline)


def _work_in_threads(workers: int, step: int, job: int, stop: int, deadline: int) -> None:
    for _ in numba.prange(workers):
        _work(step, job, stop, deadline)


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
    typing: Any, crew: Any, workers: Any, deadline: Any, task: Any, first: Any, stop: Any, args: Any
) -> Any:
    """Put a job on the stack, hand it to a crew, and raise what any task raised."""
    kinds = (types.int64, *args)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        crew, workers, deadline, task, first, stop, packed = values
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

        orders = [workers, builder.ptrtoint(step, _WORD), builder.ptrtoint(job, _WORD)]
        status = _call_address(context, builder, crew, _CREW_ARGUMENTS, [*orders, stop, deadline])
        with builder.if_then(status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        code = builder.load(field(builder, job, error_code))
        with builder.if_then(cgutils.is_not_null(builder, code)):
            raised = builder.load(field(builder, job, error))
            failure = status._replace(code=code, excinfoptr=raised)
            context.call_conv.return_status_propagate(builder, failure)
        return builder.load(field(builder, job, counter))

    return types.int64(crew, workers, deadline, task, first, stop, args), generate


@compiled
def _launch(
    crew: int, workers: int, deadline: int, task: int, first: int, stop: int, args: tuple[Any, ...]
) -> int:
    return _run_job(crew, workers, deadline, task, first, stop, args)
