"""A vector type for compiled code, on generic LLVM vectors, so that it serves any processor.

Vectors take Python's arithmetic, comparison and bit operators, and a scalar operand is broadcast.
A width is a compile-time constant. One wider than the hardware's becomes several registers, which
hides latency. Offsets count elements from the start of a C-contiguous array of any shape.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any, ClassVar

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any  # in annotations: a value of a VectorType
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_LANES = 8 if "+avx512f" in _FEATURES else 4  # how many float64 a wide register holds
SPAN = 4 * REGISTER_LANES  # lanes, of which a loop can keep a few vectors without spilling any
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):
    # No loop refers to the code behind an operator. It is listed here for the cache to find.
    definitions: ClassVar[list[Any]] = []

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{dtype}x{width}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


VectorType.definitions.append(_VectorModel)


def constant(like: Any, value: float) -> Any:
    """An LLVM constant with `value` in every lane of the vector type `like`."""
    return ir.Constant(like, [like.element(value)] * like.count)


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic `name`, which is overloaded on its last argument's vector type."""
    kind = args[-1].type
    full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, full_name), args)


def _shuffle(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(lanes))(list(lanes)))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, target: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    scalar = context.cast(builder, value, kind, target.dtype)
    first = builder.insert_element(context.get_value_type(target)(ir.Undefined), scalar, _INT32(0))
    return _shuffle(builder, first, [0] * target.width)


def _common_type(*kinds: Any) -> VectorType | None:
    vectors = {kind for kind in kinds if not isinstance(kind, (types.Number, types.Boolean))}
    only = vectors.pop() if len(vectors) == 1 else None
    return only if isinstance(only, VectorType) else None


def _lanewise(function: Any, arity: int, emit: Callable[..., Any], mask: bool = False) -> None:
    """Define `function` on vectors and scalars as `emit(builder, dtype, *vectors)`."""

    def result_type(*kinds: Any) -> VectorType | None:
        common = _common_type(*kinds)
        return VectorType(types.boolean, common.width) if common and mask else common

    # Numba reads the number of arguments from the typing function's signature.
    typers = [
        lambda a: result_type(a),
        lambda a, b: result_type(a, b),
        lambda a, b, c: result_type(a, b, c),
    ]
    type_callable(function)(lambda context: typers[arity - 1])

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        common: Any = _common_type(*signature.args)
        pairs = zip(args, signature.args, strict=True)
        return emit(
            builder, common.dtype, *(_broadcast(context, builder, *p, common) for p in pairs)
        )

    for operands in itertools.product((VectorType, types.Number), repeat=arity):
        if VectorType in operands:
            lower_builtin(function, *operands)(generate)
    VectorType.definitions.append((function, arity, emit, mask))


def _instruction(on_floats: str, on_integers: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, *args: Any) -> Any:
        return getattr(builder, on_floats if isinstance(dtype, types.Float) else on_integers)(*args)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    compare = _instruction("fcmp_unordered" if symbol == "!=" else "fcmp_ordered", "icmp_signed")
    return lambda builder, dtype, a, b: compare(builder, dtype, symbol, a, b)


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, dtype, *args: call_llvm(builder, name, args[0].type, *args)


def _chooser(symbol: str) -> Callable[..., Any]:
    # Compare-and-select is one instruction; llvm.minnum adds two more for its NaN rule.
    return lambda builder, dtype, a, b: builder.select(
        _comparison(symbol)(builder, dtype, a, b), a, b
    )


def fma(a: Vector, b: Vector, c: Vector) -> Vector:
    """a·b + c, fused where the processor can."""


def minimum(a: Vector, b: Vector) -> Vector:
    """The smaller in each lane; b where either is NaN."""


def maximum(a: Vector, b: Vector) -> Vector:
    """The larger in each lane; b where either is NaN."""


def sqrt(a: Vector) -> Vector:
    """The square root of each lane."""


def floor(a: Vector) -> Vector:
    """Each lane rounded down, still as a float."""


for _name, _on_floats, _on_integers in [
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and", "", "and_"),
    ("or", "", "or_"),
    ("xor", "", "xor"),
    ("lshift", "", "shl"),
    ("rshift", "", "ashr"),
]:
    for _form in (f"__{_name}__", f"__i{_name}__"):
        _lanewise(getattr(operator, _form), 2, _instruction(_on_floats, _on_integers))
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _lanewise(getattr(operator, _name), 2, _comparison(_symbol), mask=True)
_lanewise(operator.neg, 1, _instruction("fneg", "neg"))
_lanewise(operator.invert, 1, _instruction("", "not_"))
_lanewise(abs, 1, _llvm("fabs"))
_lanewise(sqrt, 1, _llvm("sqrt"))
_lanewise(floor, 1, _llvm("floor"))
_lanewise(fma, 3, _llvm("fmuladd"))
_lanewise(minimum, 2, _chooser("<"))
_lanewise(maximum, 2, _chooser(">"))
VectorType.definitions.append(_lanewise)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, vector: VectorType) -> Any:
    """The address of a vector in the array `args[0]`, checked under `NUMBA_BOUNDSCHECK`."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for end in (offset, builder.add(offset, offset.type(vector.width - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    element = builder.gep(array.data, [offset], inbounds=True)
    return builder.bitcast(element, context.get_value_type(vector).as_pointer())


def _is_contiguous(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    """`width` consecutive elements of `array`."""
    if not (_is_contiguous(array) and isinstance(width, types.IntegerLiteral)):
        return None
    vector = VectorType(array.dtype, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, vector), align=1)

    return vector(array, offset, width), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector over consecutive elements of `array`."""
    if not (_is_contiguous(array) and array.dtype == vector.dtype):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, signature, args, vector), align=1)

    return types.void(array, offset, vector), generate


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, width: Any) -> Any:
    """A vector with `value` in every lane."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = VectorType(types.unliteral(value), width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(context, builder, args[0], value, vector)

    return vector(value, width), generate


@intrinsic(prefer_literal=True)
def lane_numbers(typing: Any, width: Any) -> Any:
    """The integer vector 0, 1, ..., width − 1."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = width.literal_value
    numbers = ir.VectorType(_INT64, lanes)(list(range(lanes)))
    return VectorType(types.int64, lanes)(width), lambda *_: numbers


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `mask` holds and `b` elsewhere. One of them may be a scalar."""
    vector: Any = _common_type(a, b)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = _broadcast(context, builder, args[1], a, vector)
        return builder.select(args[0], chosen, _broadcast(context, builder, args[2], b, vector))

    return vector(mask, a, b), generate


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """A mask as an integer, with lane i in bit i."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.width)), _INT64)

    return types.int64(mask), generate


@intrinsic(prefer_literal=True)
def lanes_of(typing: Any, word: Any, width: Any) -> Any:
    """The mask that holds in lane i where bit i of `word` is set."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    mask = VectorType(types.boolean, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        low_bits = builder.trunc(args[0], ir.IntType(mask.width))
        return builder.bitcast(low_bits, context.get_value_type(mask))

    return mask(types.int64, width), generate


@intrinsic
def bit_count(typing: Any, word: Any) -> Any:
    """How many bits of an integer are set."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(*args)


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit of a non-zero integer."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic
def to_cache_line(typing: Any, array: Any) -> Any:
    """How many elements to skip so that vectors do not straddle cache lines."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.ptrtoint(
            context.make_array(array)(context, builder, args[0]).data, _INT64
        )
        ahead = builder.and_(builder.neg(address), _INT64(63))
        return builder.udiv(ahead, _INT64(array.dtype.bitwidth // 8))

    return types.int64(array), generate


@intrinsic
def widen(typing: Any, vector: Any) -> Any:
    """A vector of float32 as one of float64."""
    wide = VectorType(types.float64, vector.width)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(args[0], context.get_value_type(wide))

    return wide(vector), generate


@intrinsic
def narrow(typing: Any, vector: Any) -> Any:
    """A vector of float64 rounded to float32."""
    single = VectorType(types.float32, vector.width)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fptrunc(args[0], context.get_value_type(single))

    return single(vector), generate


@intrinsic
def shift_in(typing: Any, before: Any, vector: Any) -> Any:
    """`vector` moved up one lane, behind the last lane of `before`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = list(range(vector.width - 1, 2 * vector.width - 1))
        return builder.shuffle_vector(*args, ir.VectorType(ir.IntType(32), vector.width)(lanes))

    return vector(before, vector), generate


@intrinsic
def prefetch(typing: Any, array: Any, byte: Any) -> Any:
    """Ask for a line of an array to be brought into the cache. Any offset is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [args[1]])
        hints = [ir.IntType(32)(hint) for hint in (0, 2, 1)]  # to be read, soon, as data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *hints)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *hints])

    return types.void(array, types.int64), generate


def _reduction(emit: Callable[..., Any]) -> Any:
    """An intrinsic that folds a vector's lanes by halves, in the same order on every processor."""

    @intrinsic
    def reduce(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            while (width := value.type.count) > 1:
                halves = range(width // 2), range(width // 2, width)
                value = emit(builder, vector.dtype, *(_shuffle(builder, value, h) for h in halves))
            return builder.extract_element(value, _INT32(0))

        return vector.dtype(vector), generate

    return reduce


sum_lanes = _reduction(_instruction("fadd", "add"))
min_lanes = _reduction(_chooser("<"))
max_lanes = _reduction(_chooser(">"))
