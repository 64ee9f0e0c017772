"""What stands in for Numba's disk cache.

Numba's own misses edits to helpers in other files, ignores `NUMBA_BOUNDSCHECK`, and numbers its
files through a shared index, where two processes can claim the same number. Here the key holds the
function's fingerprint, its argument types, and all else that shapes the machine code.
"""

import hashlib
import pickle
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize

from fastkde._runtime import cache_files
from fastkde._runtime.fingerprint import Fingerprint

_FORMAT = 1  # raise it to disown every stored file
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

    def load_overload(self, signature: Any, context: Any) -> Any:
        digest = Fingerprint(self._dispatcher).digest
        self._digests.add(digest)
        if digest is None:
            return None
        _name_apart(self._dispatcher.py_func, digest)
        if not self._on_disk:
            return None
        content = cache_files.read(self._file_name(digest, signature, context.codegen()))
        if content is None:
            return None
        context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(content))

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
        code = _FORMAT, digest, Fingerprint(signature).digest
        key = repr((code, codegen.magic_tuple(), interpreter, libraries, settings))
        label = self._dispatcher.py_func.__code__.co_name.strip("<>")
        return f"{label}.{hashlib.sha256(key.encode()).hexdigest()[:32]}"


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
