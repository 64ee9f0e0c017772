"""A task's arguments as a row of 64-bit words, so that one compiled function launches every loop.

`pack` copies Python objects into the words, following a table from `layout_of`, and `unpack` reads
them back as Numba's values. A number takes one word. An array takes those of Numba's own record of
it, with no reference count, which threads would contend for. A tuple takes a word for its address,
and its members follow.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

WORD = ir.IntType(64)
_TUPLE, _ARRAY, _INTEGER, _FLOAT, _BOOLEAN = range(5)
_ARRAY_HEADER = 5  # words before the shape and the strides
_ROW = 4  # words of the layout for each value


def _form(kind: Any) -> int:
    for form, family in enumerate(
        (types.BaseTuple, types.Array, types.Integer, types.Float, types.Boolean)
    ):
        if isinstance(kind, family):
            return form
    raise TypeError(f"a parallel loop takes arrays, numbers and tuples of them, not {kind}")


def _size(kind: Any) -> int:
    if kind == types.none:
        return 0
    if _form(kind) == _TUPLE:
        return 1 + sum(map(_size, kind))
    return _ARRAY_HEADER + 2 * kind.ndim if _form(kind) == _ARRAY else 1


def _members(kind: Any, offset: int) -> list[tuple[Any, int]]:
    """The type and the first word of each member of the tuple at `offset`."""
    members, offset = [], offset + 1
    for member in kind:
        members.append((member, offset))
        offset += _size(member)
    return members


def layout_of(arguments: Any) -> list[int]:
    """For the type of a tuple: how many words and rows there are, and then the rows.

    A row has a value's form, the word of the tuple that holds it, its place there, and its word.
    """
    rows: list[int] = []

    def add_members(kind: Any, parent: int) -> None:
        for position, (member, offset) in enumerate(_members(kind, parent)):
            if member != types.none:
                rows.extend((_form(member), parent, position, offset))
                if _form(member) == _TUPLE:
                    add_members(member, offset)

    add_members(arguments, 0)
    return [_size(arguments), len(rows) // _ROW, *rows]


def pack(context: Any, builder: Any, layout: Any, arguments: Any) -> Any:
    """Emit code that packs a tuple on the stack, and give the words. It needs the GIL.

    `layout` and `arguments` are addresses, of a table from `layout_of` and of the Python tuple.
    """
    python = context.get_python_api(builder)

    def call(name: str, result: Any, *values: Any) -> Any:
        prototype = ir.FunctionType(result, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), values)

    def read(words: Any, position: Any) -> Any:
        return builder.load(builder.gep(words, [position]))

    table = builder.inttoptr(layout, WORD.as_pointer())
    words = builder.alloca(WORD, read(table, WORD(0)))
    builder.store(arguments, words)
    with cgutils.for_range(builder, read(table, WORD(1))) as loop:
        row = builder.gep(table, [builder.add(builder.mul(loop.index, WORD(_ROW)), WORD(2))])
        form, parent, position, offset = (read(row, WORD(field)) for field in range(_ROW))
        owner = builder.inttoptr(read(words, parent), python.pyobj)
        item = call("PyTuple_GetItem", python.pyobj, owner, position)
        target = builder.gep(words, [offset])
        converters = {
            _TUPLE: lambda item: builder.ptrtoint(item, WORD),
            _INTEGER: lambda item: call("PyLong_AsUnsignedLongLongMask", WORD, item),
            _FLOAT: lambda item: builder.bitcast(python.float_as_double(item), WORD),
            _BOOLEAN: lambda item: builder.zext(python.object_istrue(item), WORD),
        }
        for each, convert in converters.items():
            with builder.if_then(builder.icmp_signed("==", form, WORD(each))):
                builder.store(convert(item), target)
        with builder.if_then(builder.icmp_signed("==", form, WORD(_ARRAY))):
            record = builder.bitcast(target, python.voidptr)
            call("numba_adapt_ndarray", ir.IntType(32), item, record)
    return words


def unpack(context: Any, builder: Any, words: Any, kind: Any, offset: int = 0) -> Any:
    """Emit code that reads the value of this type from the words at `offset`."""
    if kind == types.none:
        return context.get_dummy_value()
    form, source = _form(kind), builder.gep(words, [WORD(offset)])
    if form == _TUPLE:
        members = [unpack(context, builder, words, *member) for member in _members(kind, offset)]
        return context.make_tuple(builder, kind, members)
    if form == _ARRAY:
        return builder.load(builder.bitcast(source, context.get_value_type(kind).as_pointer()))
    word = builder.load(source)
    if form == _FLOAT:
        return context.cast(builder, builder.bitcast(word, ir.DoubleType()), types.float64, kind)
    return context.cast(builder, word, types.int64, kind)
