"""Elementary functions on vectors. Numba calls the C library for them, one lane at a time."""

import math
from typing import Any

from numba import types
from numba.extending import intrinsic

from fastkde._runtime.jit import inline
from fastkde._runtime.simd import Vector, VectorType, call_llvm, constant

LOG2_E = 1 / math.log(2)

# Chebyshev fits, highest power first. 2^x on [-1/2, 1/2], with relative errors 1.2e-7 and 3e-16:
_EXP2_ROUGH = (
    0.0013390863364671234,
    0.009676031918322054,
    0.05550357114219078,
    0.2402210748530834,
    0.6931471880262288,
    1.0000000754548972,
)
_EXP2 = (
    7.072585949269223e-09,
    1.0208690299958306e-07,
    1.321544258792169e-06,
    1.5252657260200837e-05,
    0.0001540353044173605,
    0.0013333558230164974,
    0.009618129107606888,
    0.05550410866444772,
    0.24022650695910097,
    0.69314718055995,
    1.0,
)
ROUGH_EXP2_ERROR = 1.2e-7
# Minimax fits in float32. The errors of their powers of two include the rounding of every step.
_EXP2_SINGLE = (0.009570102, 0.055917867, 0.24024744, 0.6931218, 0.9999993)
_EXP2_COARSE = (0.23842898, 0.7034483, 1.0004432)
SINGLE_EXP2_ERROR, COARSE_EXP2_ERROR, CRUDE_EXP2_ERROR = 3e-6, 1.73e-3, 0.03
# cos(π √s / 2) / (1 - s) on [0, 1]:
COSINE_RATIO = (
    -6.30616956165683e-11,
    6.318119670622831e-09,
    -4.6476318093539006e-07,
    2.47372750411264e-05,
    -0.000894522998138162,
    0.01996895776483613,
    -0.23370055013616783,
    1.0,
)
# The Taylor series of (2 asin(√s / 2))² / s, exact to rounding up to SHORT_CHORD:
_ARC_RATIO = tuple(2 / (n * n * math.comb(2 * n, n)) for n in range(8, 0, -1))
SHORT_CHORD = 0.06

ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LOWEST_POWER = -1000.0
_SINGLE_ROUNDER = 1.5 * 2.0**23 + 127  # in float32, and with the bias of an exponent
_LOWEST_SINGLE_POWER = -100.0
# Under the exponent of 512, a float32 has 9 bits before the point. The fraction centres the error.
CRUDE_BIAS = 512 + 127 - 0.0437


def _horner(builder: Any, coefficients: tuple[float, ...], x: Any) -> Any:
    value = constant(x.type, coefficients[0])
    for coefficient in coefficients[1:]:
        value = call_llvm(builder, "fmuladd", x.type, value, x, constant(x.type, coefficient))
    return value


def _polynomial(coefficients: tuple[float, ...]) -> Any:
    @intrinsic
    def evaluate(typing: Any, x: Any) -> Any:
        return x(x), lambda context, builder, _, args: _horner(builder, coefficients, args[0])

    return evaluate


def _power_of_two(coefficients: tuple[float, ...]) -> Any:
    """2^x = 2^k · 2^(x − k), k the nearest integer. Good for x < 1000, and at least 2^-1000."""

    @intrinsic
    def evaluate(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            floats = args[0].type
            words = context.get_value_type(VectorType(types.int64, vector.width))
            lowest, rounder = constant(floats, _LOWEST_POWER), constant(floats, ROUNDER)
            x = builder.select(builder.fcmp_ordered(">", args[0], lowest), args[0], lowest)
            rounded = builder.fadd(x, rounder)
            fraction = builder.fsub(x, builder.fsub(rounded, rounder))
            mantissa = builder.bitcast(_horner(builder, coefficients, fraction), words)
            exponent = builder.shl(builder.bitcast(rounded, words), constant(words, 52))
            return builder.bitcast(builder.add(mantissa, exponent), floats)

        return vector(vector), generate

    return evaluate


def _single_power_of_two(coefficients: tuple[float, ...]) -> Any:
    """(x, total) ↦ total + 2^x in float32. Good for x < 127, and adds at least 2^-100."""

    @intrinsic
    def evaluate(typing: Any, vector: Any, total: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            floats = args[0].type
            words = context.get_value_type(VectorType(types.int32, vector.width))
            lowest = constant(floats, _LOWEST_SINGLE_POWER)
            rounder = constant(floats, _SINGLE_ROUNDER)
            x = builder.select(builder.fcmp_ordered(">", args[0], lowest), args[0], lowest)
            rounded = builder.fadd(x, rounder)
            fraction = builder.fsub(x, builder.fsub(rounded, rounder))
            whole = builder.shl(builder.bitcast(rounded, words), constant(words, 23))
            factors = _horner(builder, coefficients, fraction), builder.bitcast(whole, floats)
            return call_llvm(builder, "fmuladd", floats, *factors, args[1])

        return vector(vector, total), generate

    return evaluate


@intrinsic
def add_crude_exp2(typing: Any, biased: Any, total: Any) -> Any:
    """Like `add_single_exp2`, given x + `CRUDE_BIAS`, and linear between whole powers.

    That sum holds x in fixed point, so its low bits are the exponent and mantissa of the result.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats = args[0].type
        words = context.get_value_type(VectorType(types.int32, biased.width))
        lowest = constant(floats, _LOWEST_SINGLE_POWER + CRUDE_BIAS)
        x = builder.select(builder.fcmp_ordered(">", args[0], lowest), args[0], lowest)
        power = builder.shl(builder.bitcast(x, words), constant(words, 9))
        return builder.fadd(args[1], builder.bitcast(power, floats))

    return biased(biased, total), generate


add_single_exp2 = _single_power_of_two(_EXP2_SINGLE)
add_coarse_exp2 = _single_power_of_two(_EXP2_COARSE)
exp2 = _power_of_two(_EXP2)
rough_exp2 = _power_of_two(_EXP2_ROUGH)
_cosine_ratio = _polynomial(COSINE_RATIO)
arc_ratio = _polynomial(_ARC_RATIO)


@inline
def quarter_cosine(t: Vector) -> Vector:
    """cos(π t / 2), for |t| ≤ 1."""
    return (1.0 - t * t) * _cosine_ratio(t * t)


@intrinsic
def log2_below(typing: Any, vector: Any) -> Any:
    """At most 0.09 below log₂ x, for normal x > 0: its bits, read as a fixed-point number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats = args[0].type
        words = context.get_value_type(VectorType(types.int64, vector.width))
        high_half = builder.lshr(builder.bitcast(args[0], words), constant(words, 32))
        # Under the exponent of 2^32, the last place of a float is worth 2^-20.
        offset = builder.bitcast(builder.or_(high_half, constant(words, (1023 + 32) << 52)), floats)
        return builder.fsub(offset, constant(floats, 2.0**32 + 1023))

    return vector(vector), generate


@inline
def log(x: Vector) -> Vector:
    """A rough logarithm, plus the series 2 atanh((r − 1) / (r + 1)) for the ratio r left over."""
    rough = log2_below(x)
    ratio = x * exp2(-rough)
    z = (ratio - 1.0) / (ratio + 1.0)
    s = z * z
    return rough * math.log(2) + z * (2.0 + s * (2 / 3 + s * (2 / 5 + s * (2 / 7 + s * (2 / 9)))))


@intrinsic
def exact_fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c for scalars with one rounding, on any processor."""
    real = types.float64
    return real(real, real, real), lambda context, builder, _, args: builder.fma(*args)
