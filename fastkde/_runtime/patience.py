"""Doing without the compiler until the work done would have paid for it.

Inside a function that `Patience` decorates, compiled code runs if it is in memory or on disk. A
loop that is neither gives way to its `StandIn`, and a route that is tried by `if_compiled` gives
way to the caller's plainer one. Each decorated function adds up the time of such calls, and once
that matches a compilation it compiles like any other. So it never takes much more than twice as
long as the better of the two ways would have.
"""

import functools
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import CellType, FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba.extending import is_jitted

COMPILING_SECONDS = 3.0  # about what the loops of one call take to compile


class StandIn(NamedTuple):
    """Python for a loop, and an estimate of its seconds. Both take the loop's arguments.

    For a parallel loop `function` is a task function, and `seconds` covers all tasks.
    """

    function: Callable[..., Any]
    seconds: Callable[..., float] = lambda *args: 0.0


class NotCompiled(Exception):
    """Unwinds the route that `if_compiled` is trying."""


class _Call:
    """A decorated function's call in progress."""

    __slots__ = ("is_trying", "seconds_left", "stand_ins", "went_without")

    def __init__(self, stand_ins: Mapping[Any, StandIn], seconds_left: float) -> None:
        self.stand_ins, self.seconds_left = stand_ins, seconds_left
        self.is_trying = self.went_without = False


_current: ContextVar[_Call | None] = ContextVar("fastkde_patience", default=None)


class Patience:
    """A decorator for functions whose small jobs should not wait for the compiler."""

    def __init__(self, stand_ins: Mapping[Any, StandIn]) -> None:
        self._stand_ins = stand_ins

    def __call__[**Arguments, Result](
        self, function: Callable[Arguments, Result]
    ) -> Callable[Arguments, Result]:
        spent = 0.0

        @functools.wraps(function)
        def patient(*args: Arguments.args, **named: Arguments.kwargs) -> Result:
            nonlocal spent
            call, started = _Call(self._stand_ins, COMPILING_SECONDS - spent), time.perf_counter()
            token = _current.set(call)
            try:
                return function(*args, **named)
            finally:
                _current.reset(token)
                if call.went_without:
                    spent += time.perf_counter() - started

        return patient


def if_compiled[Result](
    route: Callable[..., Result], *args: Any, seconds: float = 0.0
) -> Result | None:
    """`route(*args)`, or None if that would wait for the compiler and the caller should not.

    The caller then takes a plainer route, of so many `seconds`. Unless a decorated function is
    under way, the result is never None. A route may be cut short at any loop, as by Ctrl-C.
    """
    call = _current.get()
    if call is None or seconds >= call.seconds_left:
        if call is not None:
            call.seconds_left = 0.0  # a large job compiles all that it needs
        return route(*args)
    was_trying, call.is_trying = call.is_trying, True
    try:
        return route(*args)
    except NotCompiled:
        call.went_without = True
        return None
    finally:
        call.is_trying = was_trying


def is_trying() -> bool:
    """Whether a loop that would have to be compiled should raise `NotCompiled` instead."""
    call = _current.get()
    return call is not None and call.is_trying and call.seconds_left > 0


def stand_in_for(loop: Any, args: tuple[Any, ...], load: Callable[..., Any]) -> Any:
    """What to call in place of `loop`, or None if `load(args)` finds its code or should make it."""
    call = _current.get()
    if call is None or call.is_trying or (stand_in := call.stand_ins.get(loop)) is None:
        return None
    found = if_compiled(load, args, seconds=stand_in.seconds(*args))
    # Compiled code raises no floating-point warnings either.
    return np.errstate(all="ignore")(stand_in.function) if found is None else None


@functools.cache
def interpreted(loop: Any) -> Callable[..., Any]:
    """A loop's own source, and that of its helpers, as plain Python. It must use no vectors."""
    function = getattr(loop, "dispatcher", loop).py_func

    def plain(value: Any) -> Any:
        return interpreted(value) if is_jitted(value) else value

    code, known = function.__code__, function.__globals__
    names = {name: plain(known[name]) for name in code.co_names if name in known}
    cells = tuple(CellType(plain(cell.cell_contents)) for cell in function.__closure__ or ())
    return FunctionType(code, names, None, function.__defaults__, cells)
