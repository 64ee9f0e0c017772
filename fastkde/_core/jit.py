"""How every loop is compiled and cached.

No function uses `fastmath`: it breaks NaN and infinity, callees inherit it, and it may delete the
rounding trick in `exp2`. Loops that need reassociation or fused products use `simd` instead.

Pass integer codes, never jitted functions or closures, to select behaviour: those miss the cache.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_CORE_IMPORT = re.compile(r"^from fastkde\._core\.(\w+) import", re.MULTILINE)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a serial entry point on first use, and keep it on disk if any folder is writable."""
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    if function.__closure__ is None:  # a closure would write a new file in every process
        with contextlib.suppress(RuntimeError):  # Numba's word for "no writable cache folder"
            dispatcher._cache = _DiskCache(function)
    return dispatcher


def helper(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that only compiled code calls.

    It counts no references, which would be atomic operations in the innermost loops. So it can
    neither allocate nor return an array.
    """
    return numba.njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True, **options)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A `helper` that is always inlined, so that vectors stay in registers."""
    return helper(function, forceinline=True)


@functools.cache
def _source_digest(module: str) -> bytes:
    """Hash a module of this package together with all that it imports from the package."""
    source = Path(__file__).with_name(f"{module}.py").read_text(encoding="utf-8")
    imported = b"".join(_source_digest(name) for name in _CORE_IMPORT.findall(source))
    return hashlib.sha256(source.encode() + imported).digest()


class _DiskCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        module = function.__module__.rpartition(".")[2]
        self._cache_file = _CacheFiles(Path(self.cache_path), function.__qualname__, module)


class _CacheFiles:
    """One self-contained file for each specialisation.

    Numba's own store misses edits to helpers in other files, ignores `NUMBA_BOUNDSCHECK`, and
    numbers its files through a shared index, where two processes can claim the same number.
    """

    def __init__(self, folder: Path, function: str, module: str) -> None:
        self._folder, self._function, self._module = folder, function, module

    def _path(self, key: Any) -> Path:
        settings = repr((key, numba.__version__, numba.config.BOUNDSCHECK, sys.version_info[:2]))
        variant = hashlib.sha256(settings.encode()).hexdigest()[:24]
        return self._folder / f"{self._module}.{self._function}.{variant}.nbc"

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        seal, code = content[:32], content[32:]
        return pickle.loads(code) if seal == self._seal(code) else None

    def save(self, key: Any, data: Any) -> None:
        code = serialize.dumps(data)
        draft = self._folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(self._seal(code) + code)
            os.replace(draft, self._path(key))
        except OSError:  # a full disk costs the next process a compilation, and no more
            draft.unlink(missing_ok=True)

    def _seal(self, code: bytes) -> bytes:
        """A checksum that fails for a damaged file and for one built from other sources."""
        return hashlib.sha256(_source_digest(self._module) + code).digest()
