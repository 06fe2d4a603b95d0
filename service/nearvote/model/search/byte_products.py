"""Dot products of bytes, for kernels. Each kind of processor gets the quickest instructions that it has.

A block holds LANES rows as unsigned bytes, four columns at a time. A query is a row of int32 words: what each of its
sums starts from, and then its signed bytes.
"""

from functools import reduce
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from nearvote.model.search.lanes import LANES, call_llvm, splat

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
_HAS_WIDE_VNNI = "+avx512vnni" in _FEATURES
_HAS_VNNI = _HAS_WIDE_VNNI or "+avxvnni" in _FEATURES
_HAS_AVX2 = "+avx2" in _FEATURES

TILE = 8 if _HAS_WIDE_VNNI else 2
"""The queries that are multiplied at once. Their sums must fit the registers."""

HAS_SHORT_SUMS = _HAS_AVX2 and not _HAS_VNNI
"""AVX2 adds up four products in 16 bits before it widens them: those of the first two columns of two consecutive words,
and likewise those of the last two. `codes.rounded` scales a query so that these short sums cannot overflow.
"""

WORK_PER_BYTE = 0.04 if _HAS_WIDE_VNNI else 0.07 if _HAS_AVX2 else 0.3
"""What one product costs, where the pruned search's reading of one coordinate costs 1."""

_ROWS = 16 if _HAS_WIDE_VNNI else 8
"""The rows whose sums one register holds."""
_WORDS_AT_ONCE = 2 if HAS_SHORT_SUMS else 1
_INT64 = ir.IntType(64)
_SUMS, _PAIRS, _BYTES = (ir.VectorType(ir.IntType(32 // parts), _ROWS * parts) for parts in (1, 2, 4))


def _multiply_add(builder: Any, sums: Any, factors: list[tuple[Any, Any]]) -> Any:
    """Adds to each sum the products of its row's bytes with the query's. `factors` has those two for each word."""
    if HAS_SHORT_SUMS:
        pairs = reduce(builder.add, [call_llvm(builder, "x86.avx2.pmadd.ub.sw", _PAIRS, *each) for each in factors])
        return builder.add(sums, call_llvm(builder, "x86.avx2.pmadd.wd", _SUMS, pairs, _PAIRS([1] * _PAIRS.count)))
    [(rows, query)] = factors
    if _HAS_VNNI:
        return call_llvm(builder, f"x86.avx512.vpdpbusd.{32 * _ROWS}", _SUMS, sums, rows, query)
    shorts = ir.VectorType(ir.IntType(16), _BYTES.count)
    products = builder.mul(builder.zext(rows, shorts), builder.sext(query, shorts))
    for column in range(4):
        own = builder.shuffle_vector(products, products, _SUMS(list(range(column, _BYTES.count, 4))))
        sums = builder.add(sums, builder.sext(own, _SUMS))
    return sums


def _products_for(query_count: int) -> Any:
    """Makes `products(block, queries, dots)`, which writes the first queries' products into `dots`."""
    registers = LANES // _ROWS

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        block, queries, dots = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        )
        quads, words = builder.extract_value(block.shape, 0), builder.extract_value(queries.shape, 1)

        def word(query: int, place: Any) -> Any:
            at = builder.add(builder.mul(words, _INT64(query)), place)
            return splat(builder, builder.load(builder.gep(queries.data, [at])), _ROWS)

        def vector_at(array: Any, kind: Any, place: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [place])

        def factors_at(quad: Any, register: int, query: int) -> tuple[Any, Any]:
            place = builder.add(builder.mul(quad, _INT64(registers)), _INT64(register))
            rows = builder.load(vector_at(block, _BYTES, place), align=1)
            return rows, builder.bitcast(word(query, builder.add(quad, _INT64(1))), _BYTES)

        def add_products(start: Any, stop: Any, at_once: int) -> None:
            with cgutils.for_range_slice(builder, start, stop, _INT64(at_once)) as (first, _):
                taken = [builder.add(first, _INT64(n)) for n in range(at_once)]
                for register, query in product(range(registers), range(query_count)):
                    total, factors = sums[query][register], [factors_at(quad, register, query) for quad in taken]
                    builder.store(_multiply_add(builder, builder.load(total), factors), total)

        sums = [
            [cgutils.alloca_once_value(builder, word(query, _INT64(0))) for _ in range(registers)]
            for query in range(query_count)
        ]
        end_of_runs = builder.sub(quads, builder.urem(quads, _INT64(_WORDS_AT_ONCE)))
        add_products(_INT64(0), end_of_runs, _WORDS_AT_ONCE)
        add_products(end_of_runs, quads, 1)
        floats = ir.VectorType(ir.FloatType(), _ROWS)
        for place, total in enumerate(total for own_sums in sums for total in own_sums):
            builder.store(builder.sitofp(builder.load(total), floats), vector_at(dots, floats, _INT64(place)), align=4)

    block, queries = (types.Array(kind, 2, "C", readonly=True) for kind in (types.uint8, types.int32))
    typed = types.none(block, queries, types.float32[:, ::1]), generate
    return intrinsic(lambda _, block, queries, dots: typed)


products_of_tile, products_of_one = _products_for(TILE), _products_for(1)
