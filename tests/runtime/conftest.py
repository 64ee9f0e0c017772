import shutil

import pytest

from tests.runtime.test_process_safety import PACKAGE


@pytest.fixture(autouse=True)
def may_compile(monkeypatch):
    """These tests are about compiling, so they compile even where the others must not."""
    monkeypatch.delenv("FASTKDE_FORBID_COMPILING", raising=False)


@pytest.fixture
def install(tmp_path):
    """A copy of the package that has compiled nothing."""
    shutil.copytree(PACKAGE, tmp_path / "fastkde", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path
