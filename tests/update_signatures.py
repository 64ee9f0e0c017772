"""Write `fastkde/precompile/signatures.txt` anew, after a loop or its arguments have changed.

    python -m tests.update_signatures [arguments for pytest]

It runs the tests, and lists the loops that they compile or load. Given arguments, which may select
only some tests, it also keeps each old line that still compiles.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from fastkde import precompile
from fastkde._runtime import cache_files, signatures
from fastkde._runtime.cache import FORBIDDING_VARIABLE


def signatures_used_since(moment):
    """The cache dates each file when it is written or read."""
    files = cache_files.writable_folder().glob("*.nbc")
    for path in [path for path in files if path.stat().st_mtime >= moment]:
        # Files of other code may name what is gone, and inner loops may have literal arguments.
        with contextlib.suppress(AttributeError, ImportError, TypeError, ValueError):
            _, stored, _, signature, *_ = pickle.loads(cache_files.read(path.stem))
            function = SimpleNamespace(__module__=stored.modname, __name__=stored.qualname)
            line = signatures.describe(function, signature.args)
            dispatcher, kinds = signatures.parse(line)
            if dispatcher._cache.holds(kinds):
                yield line


def main(arguments):
    os.environ.pop(FORBIDDING_VARIABLE, None)
    started, old = time.time(), precompile.listed_signatures()
    if arguments:
        precompile.compile_all(old)
    of_the_table = "--ignore=tests/runtime/test_precompile.py"
    tests = subprocess.run([sys.executable, "-m", "pytest", of_the_table, *arguments], check=False)
    if tests.returncode not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit("The tests did not run to their end, so the table is unchanged.")
    new = sorted(set(signatures_used_since(started)))
    table = Path(precompile.__file__).with_name("signatures.txt")
    table.write_text("".join(f"{line}\n" for line in new), encoding="utf-8")
    print(f"added {len({*new} - {*old})} lines and dropped {len({*old} - {*new})}")
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main(sys.argv[1:])
