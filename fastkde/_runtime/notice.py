"""The line that tells a waiting user why a first call is slow."""

import contextlib
import sys
import time
from collections.abc import Iterator

from fastkde._runtime import cache_files

_SECONDS_BEFORE_NOTICE = 1.0
_ONCE = "fastkde is compiling the loops that this call needs. That happens only once."
_EVERY_TIME = (
    "fastkde is compiling the loops that this call needs. "
    "Set NUMBA_CACHE_DIR to a writable folder, and that will happen only once."
)

# Numba compiles under one lock, which guards these too.
_seconds = 0.0  # spent in compilations that have ended
_started: float | None = None  # the start of the outermost one under way
_is_settled = False


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Count the block's time. A call compiles many short functions, some inside others."""
    global _seconds, _started
    is_outermost = _started is None
    started = _started = time.monotonic() if _started is None else _started
    try:
        yield
    finally:
        total = _seconds + time.monotonic() - started
        if is_outermost:
            _seconds, _started = total, None
    if total > _SECONDS_BEFORE_NOTICE and not _is_settled:
        _announce()


def silence() -> None:
    """Show no notice in this process."""
    global _is_settled
    _is_settled = True


def someone_is_watching() -> bool:
    """Whether `sys.stderr` is a terminal or a notebook."""
    if type(sys.stderr).__module__.startswith("ipykernel"):
        return True
    try:
        return sys.stderr.isatty()
    except AttributeError, OSError, ValueError:  # None, a logger's stand-in, or a closed file
        return False


def _announce() -> None:
    silence()
    if someone_is_watching():
        from tqdm import tqdm  # which writes above any open progress bar

        tqdm.write(_ONCE if cache_files.writable_folder() else _EVERY_TIME, sys.stderr)
