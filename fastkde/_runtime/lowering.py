"""The commonest operations, in fewer instructions than Numba takes, with the same results.

Numba compiles `min`, `max`, `int`, `np.empty` and `np.zeros` as functions of their own, anew for
every mix of types, and copies an array's whole record to the stack to reach one element. LLVM
removes all that again, but making and removing it is much of a first call's wait.
"""

import operator
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.cpython.builtins import do_minmax
from numba.np import arrayobj

_REAL = (types.Integer, types.Float)


class Context(CPUContext):
    """Numba's target context, which leaves to Numba whatever this module does not know."""

    def get_function(self, function: Any, signature: Any, **options: Any) -> Any:
        key, kinds = _python_function(function), signature.args
        # Calls that Numba typed by one of its overloads have a Python signature.
        if not signature.pysig and signature_of(self.typing_context, function, kinds):
            generate = _CALLS[key][1]
        elif key in _ACCESSES and _is_access(key, kinds) and not self.enable_boundscheck:
            generate = _ACCESSES[key]
        else:
            return super().get_function(function, signature, **options)
        return lambda builder, args, loc=None: generate(self, builder, signature, args)


def signature_of(typing: Any, function: Any, kinds: Any) -> Any:
    """The signature of a call by position, or None if Numba must find it."""
    if (key := _python_function(function)) not in _CALLS:
        return None
    kinds = list(map(types.unliteral, kinds))
    result = _CALLS[key][0](typing, *kinds)
    return None if result is None else result(*kinds)


def _python_function(function: Any) -> Any:
    return function.typing_key if isinstance(function, types.Function) else None


def _common_type(typing: Any, *kinds: Any) -> Any:
    are_real = len(kinds) > 1 and all(isinstance(kind, _REAL) for kind in kinds)
    return typing.unify_types(*kinds) if are_real else None


def _extreme(beats: Any, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return do_minmax(context, builder, signature.args, args, beats)


def _integer_type(typing: Any, *kinds: Any) -> Any:
    match kinds:
        case [types.Integer() as kind]:
            return kind
        case [types.Float() | types.Boolean()]:
            return types.intp
    return None


def _convert(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.cast(builder, args[0], signature.args[0], signature.return_type)


def _array_type(typing: Any, *kinds: Any) -> Any:
    match kinds:
        case [shape]:
            dtype = types.float64
        case [shape, types.NumberClass() | types.DType() as named]:
            dtype = named.dtype
        case _:
            return None
    ndim = arrayobj.ty_parse_shape(shape)
    return types.Array(dtype, ndim, "C") if ndim else None


def _allocate(zeroed: bool, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, shape = arrayobj._parse_empty_args(context, builder, signature, args)
    array = arrayobj._empty_nd_impl(context, builder, kind, shape)
    if zeroed:
        cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
    return array._getvalue()


def _is_access(key: Any, kinds: Any) -> bool:
    """Whether this takes the length of a C array, or reads or writes one number in it."""
    array = kinds[0]
    if not (isinstance(array, types.Array) and array.layout == "C" and array.ndim):
        return False
    indices = () if key is len else _members(kinds[1])
    names_one = len(indices) == array.ndim and all(isinstance(i, types.Integer) for i in indices)
    are_numbers = all(isinstance(kind, _REAL) for kind in (array.dtype, *kinds[2:]))
    return key is len or (names_one and are_numbers)


def _members(kind: Any) -> Any:
    return kind.types if isinstance(kind, types.BaseTuple) else (kind,)


def _field(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    return context.data_model_manager[kind].get(builder, array, name)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    (kind, index_kind, *_), (array, index, *_) = signature.args, args
    is_tuple = isinstance(index_kind, types.BaseTuple)
    given = cgutils.unpack_tuple(builder, index) if is_tuple else [index]
    shape = cgutils.unpack_tuple(builder, _field(context, builder, kind, array, "shape"))
    indices = [
        arrayobj.fix_integer_index(context, builder, *each)
        for each in zip(_members(index_kind), given, shape, strict=True)
    ]
    data = _field(context, builder, kind, array, "data")
    return cgutils.get_item_pointer2(context, builder, data, shape, shape, "C", indices)


def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _address(context, builder, signature, args)
    return arrayobj.load_item(context, builder, signature.args[0], address)


def _write(context: Any, builder: Any, signature: Any, args: Any) -> None:
    kind, address = signature.args[0], _address(context, builder, signature, args)
    value = context.cast(builder, args[2], signature.args[2], kind.dtype)
    arrayobj.store_item(context, builder, kind, value, address)


def _length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_value(_field(context, builder, signature.args[0], args[0], "shape"), 0)


# For each function: what finds the type of its result, and what emits its instructions.
_CALLS: dict[Any, Any] = {
    min: (_common_type, partial(_extreme, operator.lt)),
    max: (_common_type, partial(_extreme, operator.gt)),
    int: (_integer_type, _convert),
    np.empty: (_array_type, partial(_allocate, False)),
    np.zeros: (_array_type, partial(_allocate, True)),
}
_ACCESSES: dict[Any, Any] = {operator.getitem: _read, operator.setitem: _write, len: _length}
