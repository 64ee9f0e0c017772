"""A digest of everything that a compiled function depends on.

It is taken from the objects in memory, which are what Numba compiles: the function's bytecode,
defaults and closure, the globals that it reads, and so on through every function and record that
those lead to. Files, paths, line numbers, comments and docstrings play no part.
"""

import dis
import functools
import hashlib
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import imputils
from numba.core.typing import templates
from numba.extending import is_jitted

_PACKAGE = __name__.partition(".")[0]
# Their functions and classes go by name, since their versions are in the cache's key.
_LIBRARIES = sys.stdlib_module_names | {"numba", "llvmlite", "numpy"}
_PLAIN = {type(None), type(...), bool, int, float, complex, str, bytes}
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]


class Fingerprint:
    """The `digest` of a value, and the compiled functions, or `dispatchers`, that it reaches.

    `digest` is None if the value reaches something that cannot be followed, such as a user's code.
    """

    def __init__(self, value: Any) -> None:
        self.dispatchers: list[Any] = []
        self._words: list[str] = []
        self._numbers: dict[Any, int] = {}  # of the functions, classes and modules met so far
        self._is_complete = True
        self._add(value)
        self.digest = _digest(self._words) if self._is_complete else None

    def _add(self, value: Any, names: tuple[str, ...] = ()) -> None:
        """Describe `value`. If it is a module, `names` are the attributes that may be read."""
        if type(value) in _PLAIN:
            self._words.append(repr(value))
        elif isinstance(value, (tuple, list)):
            self._add_all(type(value), len(value), *value)
        elif isinstance(value, Mapping):
            self._add_all("mapping", list(value.items()))
        elif isinstance(value, (set, frozenset)):
            self._add_all("set", sorted(value, key=repr))
        elif isinstance(value, ModuleType):
            self._add_module(value, names)
        elif isinstance(value, (FunctionType, type)):
            self._add_definition(value)
        elif is_jitted(value):
            self.dispatchers.append(value)
            self._add_all("compiled", value.targetoptions, value.py_func)
        elif isinstance(value, types.BaseTuple):  # a named tuple's printed type omits its fields
            self._add_all(type(value), getattr(value, "instance_class", None), tuple(value))
        elif isinstance(value, (types.Type, ir.Type, ir.Constant)):
            self._words.append(str(value))
        elif isinstance(value, imputils.Registry):  # it fills up as Numba loads its own parts
            self._add(type(value))
        elif isinstance(value, property):
            self._add(value.fget)
        elif hasattr(value, "__wrapped__"):  # an intrinsic, a static method or a memoised function
            self._add_all(type(value), getattr(value, "_prefer_literal", None), value.__wrapped__)
        else:
            self._add_as_pickled(value)

    def _add_all(self, *values: Any) -> None:
        for value in values:
            self._add(value)

    def _is_new(self, key: Any) -> bool:
        """Whether `key` is met for the first time. Later meetings refer back, which ends cycles."""
        is_new = key not in self._numbers
        self._words.append(f"#{self._numbers.setdefault(key, len(self._numbers))}")
        return is_new

    def _is_ours(self, module: str | None) -> bool:
        """Whether to look inside what `module` defines. Generated code may have no module."""
        root = (module or _PACKAGE).partition(".")[0]
        self._is_complete &= root == _PACKAGE or root in _LIBRARIES
        return root == _PACKAGE

    def _add_module(self, module: ModuleType, names: tuple[str, ...]) -> None:
        # `from numba import types` gives either of two twins, according to earlier imports.
        self._words.append(module.__name__.replace("numba.core.", "numba."))
        if self._is_ours(module.__name__) and self._is_new((module, names)):
            for name in names:
                self._add(vars(module).get(name), names)

    def _add_definition(self, value: Any) -> None:
        if not self._is_new(value):
            return
        self._words.append(str(value.__module__))
        if not self._is_ours(value.__module__):
            self._words.append(value.__qualname__)
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif hasattr(value, "_fields"):  # compiled code sees no method of a named tuple
            self._add_all(value.__qualname__, value._fields, value._field_defaults)
        else:
            members = {name: item for name, item in vars(value).items() if _is_behaviour(name)}
            self._add_all(value.__qualname__, value.__bases__, members)

    def _add_function(self, function: FunctionType) -> None:
        digest, global_names, names = _read_code(function.__code__, function.__doc__)
        self._add_all(digest, function.__defaults__, function.__kwdefaults__, *_overloads(function))
        for name in global_names:
            self._add(function.__globals__.get(name, "builtin"), names)
        for cell in function.__closure__ or ():
            self._add(cell.cell_contents, names)

    def _add_as_pickled(self, value: Any) -> None:
        """Describe an array, a record or any other object by the parts that a pickle would hold."""
        try:
            parts = value.__reduce_ex__(4)
        except TypeError:
            self._is_complete = False
            return
        if isinstance(parts, str):  # the name of a function written in C
            self._add_all(getattr(value, "__module__", None), parts)
        else:
            self._add([list(part) if isinstance(part, Iterator) else part for part in parts])


def _digest(words: list[str]) -> str:
    return hashlib.sha256("\n".join(words).encode()).hexdigest()


def _is_behaviour(member: str) -> bool:
    """False for what Python notes in a class for itself."""
    return member in ("__init__", "__call__") or not member.startswith(("__", "_abc_"))


def _overloads(function: FunctionType) -> list[Any]:
    """What `numba.extending.overload` has registered to stand for `function`."""
    kinds = _registered_types(len(templates.builtin_registry.globals)).get(id(function), ())
    return [getattr(each, "_overload_func", None) for kind in kinds for each in kind.templates]


@functools.lru_cache(maxsize=1)
def _registered_types(count: int) -> dict[int, list[Any]]:
    """The first `count` entries of Numba's registry, which only grows, by their values' `id`."""
    kinds: dict[int, list[Any]] = {}
    for value, kind in templates.builtin_registry.globals[:count]:
        kinds.setdefault(id(value), []).append(kind)
    return kinds


@functools.cache
def _read_code(code: CodeType, docstring: str | None) -> tuple[str, list[str], tuple[str, ...]]:
    """A code object's digest, the globals that it reads, and all the names that it uses.

    Each includes the functions nested in it.
    """
    arguments = code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_freevars
    words = [code.co_qualname, repr((code.co_code, code.co_exceptiontable, code.co_names))]
    words.append(repr(arguments))
    global_names, names = list(_globals_read(code)), code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            digest, inner_globals, inner_names = _read_code(constant, None)
            words.append(digest)
            global_names += inner_globals
            names += inner_names
        elif isinstance(constant, frozenset):  # whose order changes from process to process
            words.append(repr(sorted(constant, key=repr)))
        else:
            words.append(repr(None if constant is docstring else constant))
    return _digest(words), list(dict.fromkeys(global_names)), names


def _globals_read(code: CodeType) -> Iterator[str]:
    """`co_names` would list attributes too, and `dis.get_instructions` would slow start-up."""
    high_bits = 0
    for operation, low_bits in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            yield code.co_names[(high_bits | low_bits) >> 1]
        high_bits = (high_bits | low_bits) << 8 if operation == dis.EXTENDED_ARG else 0
