"""A vector of float32 for kernels, which LLVM splits over the registers of whatever CPU it runs on.

The compiler vectorises plain loops only in part: it keeps their totals in memory, and cannot turn a comparison into
a bit mask. Both matter to the searches. Vectors support `+`, `-`, `*` and `abs`, and must hold no NaN.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

LANES = 32

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FLAGS = ("contract", "nnan", "nsz")


class _LanesType(types.Type):  # type: ignore[misc]
    pass


Lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits LLVM code callable from kernels. An array reaches it as a pointer to its start."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def operand(kind: Any, value: Any) -> Any:
                if not isinstance(kind, types.Array):
                    return value
                return builder.bitcast(context.make_array(kind)(context, builder, value).data, _VECTOR.as_pointer())

            return emit(builder, *map(operand, signature.args, values))

        typed = result(*parameters), generate
        return intrinsic((lambda _, a: typed) if len(parameters) == 1 else (lambda _, a, b: typed))

    return define


def call_llvm(builder: Any, name: str, result: Any, *operands: Any, fastmath: Any = ()) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(get_or_insert_function(builder.module, signature, f"llvm.{name}"), operands, fastmath=fastmath)


def splat(builder: Any, value: Any, count: int) -> Any:
    """An LLVM vector that holds `value` so many times."""
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), count)([0] * count))


@_instruction(Lanes, types.Array(types.float32, 1, "C", readonly=True))
def load(builder: Any, start: Any) -> Any:
    """The first LANES values of an array."""
    return builder.load(start, align=4)


@_instruction(Lanes, types.float32[::1], Lanes)
def store(builder: Any, start: Any, vector: Any) -> Any:
    builder.store(vector, start, align=4)
    return vector


@_instruction(Lanes, types.float32)
def repeat(builder: Any, value: Any) -> Any:
    return splat(builder, value, LANES)


@_instruction(Lanes, types.float32, Lanes)
def prepend(builder: Any, value: Any, vector: Any) -> Any:
    """Move every lane up by one, dropping the last, and put `value` first."""
    moved = builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANES)([0, *range(LANES - 1)]))
    return builder.insert_element(moved, value, ir.IntType(32)(0))


@_instruction(Lanes, Lanes, Lanes)
def larger(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


@_instruction(Lanes, Lanes, Lanes)
def smaller(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", x, y), x, y)


@_instruction(Lanes, Lanes, types.int64)
def without(builder: Any, vector: Any, lane: Any) -> Any:
    """With infinity in that lane. To store just that one number would stall the next load of the vector."""
    numbers = ir.VectorType(ir.IntType(32), LANES)(list(range(LANES)))
    is_lane = builder.icmp_signed("==", numbers, splat(builder, builder.trunc(lane, ir.IntType(32)), LANES))
    return builder.select(is_lane, _VECTOR([math.inf] * LANES), vector)


@_instruction(Lanes, Lanes, Lanes)
def one_if_at_most(builder: Any, x: Any, y: Any) -> Any:
    """1 where x[i] <= y[i], and 0 elsewhere."""
    return builder.uitofp(builder.fcmp_ordered("<=", x, y), _VECTOR)


@_instruction(types.float32, Lanes)
def smallest(builder: Any, vector: Any) -> Any:
    return call_llvm(builder, f"vector.reduce.fmin.v{LANES}f32", ir.FloatType(), vector, fastmath=_FLAGS)


@_instruction(types.int64, Lanes, Lanes)
def at_most(builder: Any, x: Any, y: Any) -> Any:
    """A mask with bit i set where x[i] <= y[i]."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", x, y), ir.IntType(LANES)), ir.IntType(64))


@_instruction(types.none, types.Array(types.float32, 1, "C", readonly=True))
def prefetch(builder: Any, start: Any) -> None:
    """Have the start of an array brought into the cache while other work goes on."""
    call_llvm(builder, "prefetch.p0", ir.VoidType(), start, *map(ir.IntType(32), (0, 3, 1)))


def _count_in_words(builder: Any, combine: Callable[[Any, Any], Any], start: Any, word: Any) -> Any:
    kind = ir.VectorType(word.type, LANES)
    combined = combine(builder.load(builder.bitcast(start, kind.as_pointer()), align=4), splat(builder, word, LANES))
    return builder.sitofp(call_llvm(builder, f"ctpop.v{LANES}i32", kind, combined), _VECTOR)


@_instruction(Lanes, types.Array(types.uint32, 1, "C", readonly=True), types.uint32)
def count_common(builder: Any, start: Any, word: Any) -> Any:
    """For each of the first LANES words of an array, how many set bits it shares with `word`."""
    return _count_in_words(builder, builder.and_, start, word)


@_instruction(Lanes, types.Array(types.uint32, 1, "C", readonly=True), types.uint32)
def count_different(builder: Any, start: Any, word: Any) -> Any:
    """For each of the first LANES words of an array, in how many bits it differs from `word`."""
    return _count_in_words(builder, builder.xor, start, word)


@_instruction(types.int64, types.int64)
def count_bits(builder: Any, mask: Any) -> Any:
    return builder.ctpop(mask)


@_instruction(types.int64, types.int64)
def lowest_bit(builder: Any, mask: Any) -> Any:
    return builder.cttz(mask, ir.IntType(1)(0))


def _overload(symbol: Any, name: str) -> None:
    apply = _instruction(Lanes, Lanes, Lanes)(lambda builder, x, y: getattr(builder, name)(x, y, flags=_FLAGS))
    overload(symbol)(lambda x, y: (lambda x, y: apply(x, y)) if x == y == Lanes else None)


_overload(operator.add, "fadd")
_overload(operator.sub, "fsub")
_overload(operator.mul, "fmul")
_abs = _instruction(Lanes, Lanes)(lambda builder, x: call_llvm(builder, f"fabs.v{LANES}f32", _VECTOR, x))
overload(abs)(lambda x: (lambda x: _abs(x)) if x == Lanes else None)
