"""What stands in for Numba's disk cache.

Numba's own misses edits to helpers in other files, ignores `NUMBA_BOUNDSCHECK`, and numbers its
files through a shared index, where two processes can claim the same number. Here the key holds the
function's fingerprint, its argument types, and all else that shapes the machine code.
"""

import functools
import hashlib
import os
import pickle
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize

from fastkde._runtime import cache_files, patience, pipelines, signatures
from fastkde._runtime.fingerprint import Fingerprint

_FORMAT = 1  # raise it to disown every stored file
FORBIDDING_VARIABLE = "FASTKDE_FORBID_COMPILING"
_NUMBA_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "DEBUG_NRT",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
    "USING_SVML",
)


def attach_cache(dispatcher: Any, on_disk: bool) -> None:
    """Give a dispatcher its cache. Code that is only linked into callers needs none on disk."""
    dispatcher._cache = _Cache(dispatcher, on_disk)


class _Cache(caching.NullCache):
    """Numba calls `load_overload` before each compilation, and `save_overload` after it."""

    def __init__(self, dispatcher: Any, on_disk: bool) -> None:
        self._dispatcher, self._on_disk = dispatcher, on_disk
        self._digests: set[str | None] = set()  # under which it was compiled in this process
        self._missed: set[Any] = set()  # signatures, which `if_compiled` may try again and again

    def load_overload(self, signature: Any, context: Any) -> Any:
        if signature in self._missed and patience.is_trying():
            raise patience.NotCompiled
        digest = Fingerprint(self._dispatcher).digest
        if digest is not None:
            _name_apart(self._dispatcher.py_func, digest)
        content = None
        if digest is not None and self._on_disk:
            content = cache_files.read(self._file_name(digest, signature, context.codegen()))
            if content is None:
                self._allow_compiling(signature)
        self._digests.add(digest)
        if content is None:
            return None
        context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(content))

    def holds(self, signature: Any) -> bool:
        """Whether the disk has the present code for these types."""
        digest, codegen = Fingerprint(self._dispatcher).digest, self._dispatcher.targetctx.codegen()
        return bool(digest and cache_files.read(self._file_name(digest, signature, codegen)))

    def _allow_compiling(self, signature: Any) -> None:
        self._missed.add(signature)
        if patience.is_trying():
            raise patience.NotCompiled
        if os.environ.get(FORBIDDING_VARIABLE, "0") not in ("", "0"):
            raise RuntimeError(
                f"{FORBIDDING_VARIABLE} is set, and the cache lacks this loop:\n"
                f"{signatures.describe(self._dispatcher.py_func, signature)}\n"
                "Run `python -m fastkde.precompile` with the same libraries, processor settings "
                "and NUMBA_CACHE_DIR, or unset the variable."
            )

    def save_overload(self, signature: Any, result: Any) -> None:
        if not self._on_disk or result.library.has_dynamic_globals:  # addresses in this process
            return
        fingerprint = Fingerprint(self._dispatcher)
        if fingerprint.digest is not None and all(map(_is_current, set(fingerprint.dispatchers))):
            name = self._file_name(fingerprint.digest, signature, result.codegen)
            cache_files.write(name, serialize.dumps(result._reduce()))

    def _file_name(self, digest: str, signature: Any, codegen: Any) -> str:
        # The suffix of extension modules names the ABI, which the version alone does not.
        interpreter = sys.version, EXTENSION_SUFFIXES
        libraries = numba.__version__, llvmlite.__version__, np.__version__
        settings = [getattr(numba.config, name, None) for name in _NUMBA_SETTINGS]
        code = _FORMAT, digest, Fingerprint(signature).digest, _pipelines_digest()
        key = repr((code, codegen.magic_tuple(), interpreter, libraries, settings))
        label = self._dispatcher.py_func.__code__.co_name.strip("<>")
        return f"{label}.{hashlib.sha256(key.encode()).hexdigest()[:32]}"


@functools.cache
def _pipelines_digest() -> str | None:
    return Fingerprint((pipelines.HelperPipeline, pipelines.TaskPipeline)).digest


def _is_current(dispatcher: Any) -> bool:
    """False if it holds machine code from before a reload, or before a global was replaced."""
    cache = dispatcher._cache
    return not isinstance(cache, _Cache) or cache._digests <= {Fingerprint(dispatcher).digest}


def _name_apart(function: Any, digest: str) -> None:
    """Give a generated function a name of its own.

    Functions from one factory share a name, and Numba tells their symbols apart by a count that
    restarts in each process. Code from two processes could then be linked to the wrong one.
    """
    code = function.__code__
    if "<" in code.co_qualname or code.co_filename.startswith("<"):
        function.__qualname__ = f"{code.co_qualname}_{digest[:16]}"
