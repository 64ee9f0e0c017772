"""`python -m fastkde.precompile` and its table.

That the table has every signature in use is held by the whole suite, which `.ci/run` runs after
precompiling, with `FASTKDE_FORBID_COMPILING=1`.
"""

import inspect
import subprocess

import numba
import numpy as np
import pytest

from fastkde._runtime import cache_files, signatures
from fastkde._runtime.fingerprint import Fingerprint
from fastkde._tree.tree import Tree
from fastkde.precompile import listed_signatures
from tests.runtime.test_cache import package_dispatchers
from tests.runtime.test_process_safety import add_probe, posix_only, run, start

ADVICE = "run the tests that use it, and then `python -m tests.update_signatures`"
PRECOMPILE = "import runpy; runpy.run_module('fastkde.precompile', run_name='__main__')"


def test_every_loop_is_listed_or_called_by_one_that_is():
    listed = {signatures.parse(line)[0] for line in listed_signatures()}
    reached = {inner for loop in listed for inner in Fingerprint(loop).dispatchers}
    entries = {name: loop for name, loop in package_dispatchers().items() if loop._cache._on_disk}
    assert len(entries) > 50
    assert [name for name, loop in entries.items() if loop not in reached] == [], ADVICE


@pytest.mark.parametrize("line", listed_signatures(), ids=lambda line: line.split("(")[0])
def test_a_line_fits_its_loop(line):
    loop, kinds = signatures.parse(line)
    assert signatures.describe(loop.py_func, kinds) == line
    assert len(inspect.signature(loop.py_func).parameters) == len(kinds), ADVICE


def test_any_types_survive_as_text():
    matrix = np.ones((3, 3), np.float32)
    values = (), (0,), (1.0, True), None, matrix, matrix.T, matrix[:, 0], Tree(*[matrix] * 4)
    kinds, function = tuple(numba.typeof(values)), signatures.describe
    assert signatures.parse(signatures.describe(function, kinds)) == (function, kinds)


def failure(*scripts, **options):
    process = start(*scripts, stderr=subprocess.STDOUT, **options)
    output = process.communicate()[0]
    assert process.returncode == 1
    return output


@posix_only
def test_nothing_compiles_afterwards_even_from_a_read_only_folder(install):
    script, table = add_probe(install, 7), install / "fastkde" / "precompile" / "signatures.txt"
    options = {"root": install, "FASTKDE_FORBID_COMPILING": "1"}
    assert "lacks this loop:\n_runtime.probe.probe()\n" in failure(script, "job()", **options)
    table.write_text("_runtime.probe.probe()\n_runtime.probe.probe(int64)\n")
    assert "Could not compile _runtime.probe.probe(int64)" in failure(PRECOMPILE, **options)
    table.write_text("_runtime.probe.probe()\n")
    assert run(PRECOMPILE, **options).endswith("__pycache__")
    # Permissions do not stop the superuser.
    read_only = "from fastkde._runtime import cache_files; cache_files._can_write = lambda _: False"
    assert run(read_only, script, "job()", **options) == "7"
    assert "NUMBA_CACHE_DIR" in failure(read_only, PRECOMPILE, **options)


def test_a_chosen_folder_is_read_though_it_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache_files, "_folders", cache_files._folders.__wrapped__)
    cache_files.write("name", b"code")
    monkeypatch.setattr(cache_files, "_can_write", lambda folder: False)
    assert cache_files.read("name") == b"code"
