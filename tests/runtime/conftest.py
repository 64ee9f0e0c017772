import itertools
import shutil
import sys
import textwrap
from types import ModuleType

import pytest

from fastkde._runtime import cache_files
from tests.runtime.test_process_safety import PACKAGE

HEADER = """
import dataclasses, functools, typing
import numba
import numpy as np
from numba.extending import intrinsic, overload
from fastkde._runtime.jit import compiled, helper
"""


@pytest.fixture(autouse=True)
def may_compile(monkeypatch):
    """These tests are about compiling, so they compile even where the others must not."""
    monkeypatch.delenv("FASTKDE_FORBID_COMPILING", raising=False)


@pytest.fixture
def install(tmp_path):
    """A copy of the package that has compiled nothing."""
    shutil.copytree(PACKAGE, tmp_path / "fastkde", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache for what this process compiles."""
    monkeypatch.setattr(cache_files, "_folders", lambda: [tmp_path])
    return tmp_path


@pytest.fixture
def load(monkeypatch):
    """Make a module of the package from its source, as a new process would."""
    numbers = itertools.count()

    def load(source, name="fastkde.probe", **names):
        module = ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        vars(module).update(names)
        code = compile(HEADER + textwrap.dedent(source), f"/copy{next(numbers)}/probe.py", "exec")
        exec(code, vars(module))
        return module

    return load
