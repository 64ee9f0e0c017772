"""The limit that `threadpoolctl.threadpool_limits` sets on fastkde's threads.

Numba ignores threadpoolctl, and may not be loaded yet when a limit is set. So `import fastkde`
registers this controller, and this module must import neither Numba nor NumPy.
"""

import os

# Importing threadpoolctl sets this variable, and importing fastkde should set none.
_VARIABLE = "KMP_DUPLICATE_LIB_OK"
_was_set = _VARIABLE in os.environ

import threadpoolctl  # noqa: E402

if not _was_set:
    os.environ.pop(_VARIABLE, None)


class ThreadLimit(threadpoolctl.LibController):
    """One limit for the whole process, as BLAS has."""

    user_api = internal_api = "fastkde"
    # A controller must name a loaded library, and fastkde has none. NumPy's is always at hand.
    filename_prefixes = ("_multiarray_umath",)

    most: int | None = None

    def get_num_threads(self) -> int:
        return ThreadLimit.most or _unlimited()

    def set_num_threads(self, num_threads: int) -> None:
        ThreadLimit.most = num_threads if 0 < num_threads < _unlimited() else None

    def get_version(self) -> None:
        return None


def _unlimited() -> int:
    """As many threads as Numba can have."""
    chosen = os.environ.get("NUMBA_NUM_THREADS", "")
    return int(chosen) if chosen.isdecimal() else os.cpu_count() or 1


threadpoolctl.register(ThreadLimit)
