"""The decorators that compile every loop.

No function uses `fastmath`: it breaks NaN and infinity, callees inherit it, and it may delete the
rounding trick in `exp2`. Loops that need reassociation or fused products use `simd` instead.

Select behaviour with integer codes. A jitted function passed as an argument misses the cache.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from fastkde._runtime import notice, patience
from fastkde._runtime.cache import attach_cache
from fastkde._runtime.collector import collector_paused
from fastkde._runtime.pipelines import EntryPipeline, HelperPipeline, TaskPipeline
from fastkde._runtime.signatures import canonical

if numba.config.DISABLE_JIT:
    raise RuntimeError(
        "fastkde cannot run while NUMBA_DISABLE_JIT is set, because its loops use vector "
        "instructions that exist only in compiled code. Unset the variable."
    )


_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled[**Arguments, Result](
    function: Callable[Arguments, Result], **options: Any
) -> Callable[Arguments, Result]:
    """Compile a serial entry point on first use, and keep it on disk if any folder is writable."""
    return _Dispatcher(function, EntryPipeline, **options)


def compiled_task(function: Callable[..., None]) -> Any:
    """Compile the task function of a `parallel` loop, and keep it likewise."""
    return _Dispatcher(function, TaskPipeline, no_cpython_wrapper=True, no_cfunc_wrapper=False)


def helper[**Arguments, Result](
    function: Callable[Arguments, Result], **options: Any
) -> Callable[Arguments, Result]:
    """Compile a function that only compiled code calls.

    It counts no references, which would be atomic operations in the innermost loops. So it can
    neither allocate nor return an array.
    """
    return _Dispatcher(function, HelperPipeline, _nrt=False, no_cpython_wrapper=True, **options)


def inline[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """A `helper` that is always inlined, so that vectors stay in registers."""
    return helper(function, forceinline=True)


class _Dispatcher(CPUDispatcher):
    """What `numba.njit` gives, with our pipelines and our cache."""

    def __init__(self, function: Callable[..., Any], pipeline: type, **options: Any) -> None:
        super().__init__(function, {}, _OPTIONS | options, pipeline_class=pipeline)
        self._aliases: set[tuple[Any, ...]] = set()  # types that use the code of others
        attach_cache(self, on_disk=pipeline is not HelperPipeline)
        # Numba calls this only for what the cache lacks.
        self._compiler.compile = collector_paused()(notice.compiling()(self._compiler.compile))

    def _compile_for_args(self, *args: Any) -> Any:
        """Numba asks this what to call, when it has no code for the arguments' types."""
        return patience.stand_in_for(self, args, self._code_for) or self._code_for(args)

    def _code_for(self, args: tuple[Any, ...]) -> Any:
        given = tuple(map(self.typeof_pyval, args))
        code = self.compile(kinds := tuple(map(canonical, given)))
        with global_compiler_lock:
            if given != kinds and given not in self._aliases:
                self._aliases.add(given)
                self._insert([kind._code for kind in given], code, False)
        return code
