"""The decorators that compile every loop.

No function uses `fastmath`: it breaks NaN and infinity, callees inherit it, and it may delete the
rounding trick in `exp2`. Loops that need reassociation or fused products use `simd` instead.

Select behaviour with integer codes. A jitted function passed as an argument misses the cache.
"""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numba

from fastkde._runtime.cache import attach_cache

if numba.config.DISABLE_JIT:
    raise RuntimeError(
        "fastkde cannot run while NUMBA_DISABLE_JIT is set, because its loops use vector "
        "instructions that exist only in compiled code. Unset the variable."
    )

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(
    function: Callable[_Arguments, _Result], **options: Any
) -> Callable[_Arguments, _Result]:
    """Compile a serial entry point on first use, and keep it on disk if any folder is writable."""
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    attach_cache(dispatcher, on_disk=True)
    return dispatcher


def helper(
    function: Callable[_Arguments, _Result], **options: Any
) -> Callable[_Arguments, _Result]:
    """Compile a function that only compiled code calls.

    It counts no references, which would be atomic operations in the innermost loops. So it can
    neither allocate nor return an array.
    """
    dispatcher = numba.njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True, **options)(function)
    attach_cache(dispatcher, on_disk=False)
    return dispatcher


def inline(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """A `helper` that is always inlined, so that vectors stay in registers."""
    return helper(function, forceinline=True)
