"""What fastkde needs of Numba beyond its documented interface. Look here after an upgrade.

This file imports nothing from fastkde, so it names a missing part even when fastkde cannot load.
"""

import ast
import pkgutil
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.registry import cpu_target

PACKAGE = Path(__file__).parents[2] / "fastkde"
# Only these files may use more of Numba than `PUBLIC`, or any of llvmlite.
RUNTIME = [
    PACKAGE / "_runtime" / f"{name}.py"
    for name in (
        *("cache", "cache_files", "clock", "elementary", "fingerprint", "jit", "lowering"),
        *("packing", "parallel", "pipelines", "signatures", "simd", "threads"),
    )
]
PUBLIC = {
    "numba.core.errors.NumbaError",
    "numba.core.errors.UnsupportedBytecodeError",
    "numba.extending.is_jitted",
    "numba.njit",
    "numba.uint64",
}
# Attributes of objects, which cannot be read off the source as modules' attributes can.
ATTRIBUTES = {
    "dispatcher": (
        "_cache.load_overload _cache.save_overload _compile_for_args _compiler.compile _insert "
        "compile overloads targetoptions typeof_pyval"
    ),
    "result": (
        "codegen._data_layout codegen._pass_builder "
        "_rebuild _reduce codegen.magic_tuple fndesc.llvm_cfunc_wrapper_name fndesc.llvm_func_name "
        "library._finalize_final_module library._finalized library._optimize_final_module "
        "library._optimize_functions library.enable_object_caching "
        "library.get_pointer_to_function library.has_dynamic_globals"
    ),
    "context": (
        "call_conv.call_function call_conv.get_function_type call_conv.return_status_propagate "
        "cast codegen create_cfunc_wrapper create_module declare_function enable_boundscheck "
        "data_model_manager get_function typing_context "
        "get_executable get_python_api get_value_type make_array make_tuple refresh"
    ),
    "intrinsic": "__wrapped__ _prefer_literal",
    "overload": "_overload_func",
}


def names_used(path):
    """The dotted names from Numba and llvmlite that a file imports, or reads through an import."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    imported = {}
    for node in nodes:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    names = set(imported.values())
    for node in nodes:
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            if first in imported and rest.replace(".", "_").isidentifier():
                names.add(f"{imported[first]}.{rest}")
    names = {name for name in names if name.split(".")[0] in ("numba", "llvmlite") and "." in name}
    return {name for name in names if not any(other.startswith(f"{name}.") for other in names)}


def exists(name, owner=None):
    try:
        if owner is None:
            pkgutil.resolve_name(name)
        else:
            for part in name.split("."):
                owner = getattr(owner, part)
    except AttributeError, ImportError:
        return False
    return True


def test_every_internal_that_is_used_exists():
    numba.get_num_threads()  # some names appear only when the threads start
    dispatcher = numba.njit(lambda: 0)
    dispatcher()

    def stub():
        pass

    numba.extending.overload(stub)(lambda: None)
    cpu_target.typing_context.refresh()
    owners = {
        "dispatcher": dispatcher,
        "result": dispatcher.overloads[()],
        "context": cpu_target.target_context,
        "intrinsic": numba.extending.intrinsic(lambda typing: None),
        "overload": cpu_target.typing_context.resolve_value_type(stub).templates[0],
    }
    used = set().union(*map(names_used, RUNTIME))
    assert "numba._dispatcher.compute_fingerprint" in used
    missing = [name for name in sorted(used) if not exists(name)]
    for owner, names in ATTRIBUTES.items():
        missing += [f"{owner}.{name}" for name in names.split() if not exists(name, owners[owner])]
    assert missing == []


@pytest.mark.parametrize("option", ["_nrt", "no_cfunc_wrapper", "no_cpython_wrapper"])
def test_an_undocumented_option_is_accepted(option):
    dispatcher = numba.njit(**{option: option != "_nrt"})(lambda values: values[0])
    dispatcher.compile((numba.typeof(np.ones(1)),))
    assert dispatcher.signatures


def test_no_other_file_uses_internals():
    others = set(PACKAGE.rglob("*.py")) - set(RUNTIME)
    assert {(path.name, name) for path in others for name in names_used(path) - PUBLIC} == set()
