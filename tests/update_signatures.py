"""Write `fastkde/precompile/signatures.txt` anew, after a loop or its arguments have changed.

    python -m pytest
    python -m tests.update_signatures

The table becomes what the cache holds for the present code: its old lines, where they still
compile, and whatever the tests have compiled besides. Delete by hand a line that no call can need.
"""

import contextlib
import pickle
from pathlib import Path
from types import SimpleNamespace

from fastkde import precompile
from fastkde._runtime import cache_files, signatures


def cached_signatures():
    for path in cache_files.writable_folder().glob("*.nbc"):
        # Files of older code may name what is gone, and inner loops may have literal arguments.
        with contextlib.suppress(AttributeError, ImportError, TypeError, ValueError):
            _, stored, _, signature, *_ = pickle.loads(cache_files.read(path.stem))
            function = SimpleNamespace(__module__=stored.modname, __name__=stored.qualname)
            line = signatures.describe(function, signature.args)
            dispatcher, kinds = signatures.parse(line)
            if dispatcher._cache.holds(kinds):
                yield line


if __name__ == "__main__":
    old = precompile.listed_signatures()
    precompile.compile_all(old)
    new = sorted(set(cached_signatures()))
    table = Path(precompile.__file__).with_name("signatures.txt")
    table.write_text("".join(f"{line}\n" for line in new), encoding="utf-8")
    print(f"added {len({*new} - {*old})} lines and dropped {len({*old} - {*new})}")
