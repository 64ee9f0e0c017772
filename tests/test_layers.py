"""Imports point down only, and heavy libraries load only when they are used."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import fastkde

PACKAGE = Path(fastkde.__file__).parent

# From the bottom up: the parts of each layer, and the libraries that it adds to those below.
LAYERS = [
    ({"_runtime"}, {"numba", "llvmlite", "numpy", "threadpoolctl", "tqdm"}),
    ({"_inputs"}, set()),
    ({"_geometry"}, {"scipy"}),
    ({"_kernels"}, set()),
    ({"_tree"}, set()),
    ({"_moments"}, set()),
    ({"_mixtures"}, set()),
    ({"_neighbours"}, set()),
    ({"_sums"}, set()),
    ({"_folding"}, set()),
    ({"_grids"}, {"contourpy", "xarray"}),
    ({"_distribution"}, set()),
    ({"_models"}, set()),
    ({"_selection"}, set()),
    ({"_stacking"}, set()),
    ({"_partitions"}, set()),
    ({"one_call"}, set()),
    ({"estimators"}, {"sklearn"}),
    ({"compat", "plot", "dask", "precompile"}, {"matplotlib", "dask", "distributed", "pandas"}),
]
MODULES = sorted(
    str(path.relative_to(PACKAGE))
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
)


def imports_of(module):
    """The dotted name of everything that a file imports, inside functions too."""
    package = ".".join(("fastkde", *Path(module).parent.parts))
    for node in ast.walk(ast.parse((PACKAGE / module).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)


def loaded_by(statement):
    script = f"import sys; {statement}; print(*sys.modules)"
    command = [sys.executable, "-c", script]
    return set(subprocess.check_output(command, cwd=PACKAGE.parent, text=True).split())


@pytest.mark.parametrize("module", MODULES)
def test_imports_point_down(module):
    part = Path(module).parts[0].removesuffix(".py")
    (level,) = (level for level, (parts, _) in enumerate(LAYERS) if part in parts)
    allowed = set(sys.stdlib_module_names)
    for parts, libraries in LAYERS[: level + 1]:
        allowed |= libraries | {f"fastkde.{name}" for name in parts}
    for name in imports_of(module):
        assert ".".join(name.split(".")[: 2 if name.startswith("fastkde") else 1]) in allowed, name


def test_importing_the_package_loads_no_library():
    assert not loaded_by("import fastkde") & {"numpy", "numba", "scipy", "sklearn", "tqdm"}


def test_the_functions_do_not_load_scikit_learn():
    loaded = loaded_by("from fastkde import KDTree, kde, knn_density, window_count")
    assert not loaded & {"sklearn", "pandas", "matplotlib", "dask", "tqdm"}


def test_every_public_name_resolves_and_is_visible_to_type_checkers():
    declared = {name.rpartition(".")[2] for name in imports_of("__init__.py")}
    for name in fastkde.__all__:
        assert getattr(fastkde, name).__doc__
        assert name in declared
        assert name in dir(fastkde)
    with pytest.raises(AttributeError, match="no attribute 'KDEE'"):
        fastkde.KDEE  # noqa: B018
