"""The folder of compiled code: one self-contained file for each key.

There is no index for processes to race on. A file appears whole or not at all, a checksum exposes
later damage, and the files that have lain unused longest make room for new ones.
"""

import contextlib
import functools
import hashlib
import os
import sys
import tempfile
import uuid
from pathlib import Path

import numba
from numba.misc.appdirs import user_cache_dir

_MOST_BYTES = 256 << 20
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def read(name: str) -> bytes | None:
    """What was written under `name`, or None if that is missing or damaged."""
    for folder in _folders():
        path = folder / f"{name}.nbc"
        try:
            stored = path.read_bytes()
        except OSError:
            continue
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum == hashlib.sha256(content).digest():
            with contextlib.suppress(OSError):
                os.utime(path)  # marks it as in use
            return content
    return None


def write(name: str, content: bytes) -> None:
    """Keep `content` if possible. A full disk costs the next process a compilation, and no more."""
    folder = _folders()[-1]
    draft = folder / f"{uuid.uuid4().hex}.tmp"
    with contextlib.suppress(OSError):
        try:
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            os.replace(draft, folder / f"{name}.nbc")
        finally:
            draft.unlink(missing_ok=True)
        _trim(folder)


def writable_folder() -> Path | None:
    """Where new code is kept, if anywhere."""
    folder = _folders()[-1]
    return folder if _can_write(folder) else None


def _trim(folder: Path) -> None:
    """Delete the least recently used files past the limit, drafts of killed processes included."""
    files = []
    for entry in os.scandir(folder):
        if entry.name.endswith((".nbc", ".tmp")):
            with contextlib.suppress(OSError):  # another process may be trimming too
                files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > _MOST_BYTES:
            Path(path).unlink(missing_ok=True)


@functools.cache
def _folders() -> list[Path]:
    """The folders to read, of which the last is the one to write."""
    # A read-only folder may have been filled when an image was built, so it is read all the same.
    folders = []
    if numba.config.CACHE_DIR:
        folders.append(Path(numba.config.CACHE_DIR, "fastkde").absolute())
        if _can_write(folders[0]):
            return folders
    folders.append(Path(__file__).absolute().parents[1] / "__pycache__")
    # A frozen program may be unpacked to a new temporary folder on every run.
    if getattr(sys, "frozen", False) or not _can_write(folders[-1]):
        folders.append(Path(user_cache_dir("numba", appauthor=False), "fastkde"))
        _can_write(folders[-1])
    return folders


def _can_write(folder: Path) -> bool:
    """Make `folder` if need be, and try it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
