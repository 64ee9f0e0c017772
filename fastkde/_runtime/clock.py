"""The operating system's monotonic clock, for compiled code, which holds no GIL."""

import ctypes
import sys
import time
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD, _INT = ir.IntType(64), ir.IntType(32)
_SYMBOL = "fastkde_clock"  # cached code names the function, whose address changes between runs

if sys.platform == "win32":
    _function = ctypes.windll.kernel32.GetTickCount64

    def _read(builder: Any) -> Any:
        milliseconds = builder.call(_declare(builder, _WORD), [])
        return builder.mul(milliseconds, _WORD(10**6))

else:
    _function = ctypes.CDLL(None).clock_gettime
    _CLOCK = time.CLOCK_MONOTONIC

    def _read(builder: Any) -> Any:
        timespec = cgutils.alloca_once(builder, ir.ArrayType(_WORD, 2))
        builder.call(_declare(builder, _INT, _INT, timespec.type), [_INT(_CLOCK), timespec])
        seconds, rest = cgutils.unpack_tuple(builder, builder.load(timespec))
        return builder.add(builder.mul(seconds, _WORD(10**9)), rest)


binding.add_symbol(_SYMBOL, ctypes.cast(_function, ctypes.c_void_p).value)


def _declare(builder: Any, result: Any, *parameters: Any) -> Any:
    prototype = ir.FunctionType(result, parameters)
    return cgutils.get_or_insert_function(builder.module, prototype, _SYMBOL)


@intrinsic
def nanoseconds(typing: Any) -> Any:
    """The time since an arbitrary moment, which need not be that of `time.monotonic_ns()`."""
    return types.int64(), lambda context, builder, signature, args: _read(builder)
