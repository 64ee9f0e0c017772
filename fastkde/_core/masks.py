"""Sets of lanes, held as the bits of an integer: the way back from `simd.bits`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastkde._core.simd import VectorType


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
