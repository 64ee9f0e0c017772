"""A loop and the types of its arguments, as one line of text.

    _tree.tree.enclose_leaves(_tree.tree.Tree(float64[3], int64[1], float64[2], float64[2]))

Names are relative to the package. `float64[2]` is a writable array of two dimensions in C order.
Others are marked, as in `float64[2, F]`, `float64[1, readonly]` and, if strided, `float64[1, A]`.
"""

import ast
import pkgutil
from typing import Any

from numba import types

_PREFIX = __name__.partition(".")[0] + "."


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
    if isinstance(kind, types.BaseTuple):
        return f"({', '.join(map(_describe_type, kind))}{',' * (len(kind) == 1)})"
    if isinstance(kind, types.Array):
        marks = {kind.layout: kind.layout != "C", "readonly": not kind.mutable}
        marks["unaligned"] = not kind.aligned
        parts = [str(kind.ndim), *(mark for mark, applies in marks.items() if applies)]
        return f"{kind.dtype}[{', '.join(parts)}]"
    return str(kind)


def _parse_type(node: Any) -> Any:
    if isinstance(node, ast.Call):
        return types.BaseTuple.from_types(list(map(_parse_type, node.args)), _resolve(node.func))
    if isinstance(node, ast.Tuple):
        return types.BaseTuple.from_types(list(map(_parse_type, node.elts)))
    if isinstance(node, ast.Subscript):
        ndim, *marks = map(ast.unparse, getattr(node.slice, "elts", [node.slice]))
        layout = next((mark for mark in marks if mark in ("F", "A")), "C")
        options = {"readonly": "readonly" in marks, "aligned": "unaligned" not in marks}
        return types.Array(_parse_type(node.value), int(ndim), layout, **options)
    return types.boolean if node.id == "bool" else getattr(types, node.id)


def _resolve(node: Any) -> Any:
    module, _, name = ast.unparse(node).rpartition(".")
    return pkgutil.resolve_name(f"{_PREFIX}{module}:{name}")
