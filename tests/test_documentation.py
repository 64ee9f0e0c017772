"""The code in the README, the docs, the docstrings and the examples runs."""

import doctest
import inspect
import re
import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

import fastkde

matplotlib.use("Agg")
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PUBLIC = {name: getattr(fastkde, name) for name in fastkde.__all__} | {
    f"{module}.{name}": getattr(getattr(fastkde, module), name)
    for module in ("plot", "dask")
    for name in getattr(fastkde, module).__all__
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), f"{page.name} links to a missing {target}"
    namespace = {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(script, monkeypatch, capsys):
    monkeypatch.syspath_prepend(script.parent)
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    assert not re.search(r"\b(nan|inf)\b", printed)
    assert all(Path(name).stat().st_size for name in re.findall(r"Wrote (\S+)", printed))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_documented(name):
    assert f"`{name}" in (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert inspect.getdoc(PUBLIC[name])
    runner = doctest.DocTestRunner()
    # An example may use the package's names, and the bare name of what it documents.
    names = PUBLIC | {name.rpartition(".")[2]: PUBLIC[name]}
    # Classes give the package as their module, and their methods' examples must run all the same.
    for test in doctest.DocTestFinder().find(PUBLIC[name], name, module=False, globs=names):
        assert runner.run(test).failed == 0
