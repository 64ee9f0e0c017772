"""A loop and the types of its arguments, as one line of text.

    _tree.tree.enclose_leaves(_tree.tree.Tree(float64[3], int64[1], float64[2], float64[2]))

Names are relative to the package. `float64[2]` is an array of two dimensions in C order,
`float64[2, F]` one in Fortran order, and `float64[2, A]` one with any strides.
"""

import ast
import pkgutil
from typing import Any

from numba import types

_PREFIX = __name__.partition(".")[0] + "."


def canonical(kind: Any) -> Any:
    """The type that a loop is compiled for, when an argument has this one.

    Read-only arrays, as from a memory map, and short integers get no code of their own.
    """
    if isinstance(kind, types.BaseTuple):
        named = getattr(kind, "instance_class", None)
        return types.BaseTuple.from_types(list(map(canonical, kind)), named)
    if isinstance(kind, types.Array):
        return kind.copy(readonly=False)
    return types.int64 if isinstance(kind, types.Integer) and kind.bitwidth < 64 else kind


def describe(function: Any, kinds: tuple[Any, ...]) -> str:
    """The line for a Python function and Numba's types."""
    name = f"{function.__module__}.{function.__name__}".removeprefix(_PREFIX)
    return f"{name}({', '.join(map(_describe_type, kinds))})"


def parse(line: str) -> tuple[Any, tuple[Any, ...]]:
    """The dispatcher and Numba's types that a line stands for."""
    call: Any = ast.parse(line, mode="eval").body
    loop = _resolve(call.func)
    return getattr(loop, "dispatcher", loop), tuple(map(_parse_type, call.args))


def _describe_type(kind: Any) -> str:
    if isinstance(kind, types.BaseNamedTuple):
        return describe(kind.instance_class, tuple(kind))
    if isinstance(kind, types.UniTuple):
        return f"{len(kind)} * ({_describe_type(kind.dtype)},)"
    if isinstance(kind, types.BaseTuple):
        return f"({', '.join(map(_describe_type, kind))})"
    if isinstance(kind, types.Array):
        layout = "" if kind.layout == "C" else f", {kind.layout}"
        return f"{kind.dtype}[{kind.ndim}{layout}]"
    return str(kind)


def _parse_type(node: Any) -> Any:
    if isinstance(node, ast.Call):
        return types.BaseTuple.from_types(list(map(_parse_type, node.args)), _resolve(node.func))
    if isinstance(node, ast.Tuple):
        return types.BaseTuple.from_types(list(map(_parse_type, node.elts)))
    if isinstance(node, ast.BinOp):
        return types.UniTuple(_parse_type(node.right)[0], ast.literal_eval(node.left))
    if isinstance(node, ast.Subscript):
        ndim, _, layout = ast.unparse(node.slice).strip("()").partition(", ")
        return types.Array(_parse_type(node.value), int(ndim), layout or "C")
    return types.boolean if node.id == "bool" else getattr(types, node.id)


def _resolve(node: Any) -> Any:
    module, _, name = ast.unparse(node).rpartition(".")
    return pkgutil.resolve_name(f"{_PREFIX}{module}:{name}")
