"""Eight running sums over the columns of two points, as one vector of float64 for kernels.

Each sum takes every eighth column, in order, and nothing is regrouped or fused. So the result has the same bits on
every processor. The compiler would not vectorise the same eight sums if they were written as a plain loop.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nearvote.model.search.lanes import call_llvm

SUMS = 8

_SINGLES, _DOUBLES = ir.VectorType(ir.FloatType(), SUMS), ir.VectorType(ir.DoubleType(), SUMS)


def _sum_of(size_of: Callable[[Any, Any], Any]) -> Any:
    """Makes `total(x, y)`, which adds up the sizes of x - y over all whole groups of eight columns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, y = (context.make_array(signature.args[0])(context, builder, value) for value in values)

        def group_of(point: Any, number: Any) -> Any:
            start = builder.gep(builder.bitcast(point.data, _SINGLES.as_pointer()), [number])
            return builder.fpext(builder.load(start, align=4), _DOUBLES)

        sums = cgutils.alloca_once_value(builder, _DOUBLES([0.0] * SUMS))
        with cgutils.for_range(builder, builder.udiv(x.nitems, x.nitems.type(SUMS))) as loop:
            gaps = builder.fsub(group_of(x, loop.index), group_of(y, loop.index))
            builder.store(builder.fadd(builder.load(sums), size_of(builder, gaps)), sums)
        totals = [builder.extract_element(builder.load(sums), ir.IntType(32)(place)) for place in range(SUMS)]
        while len(totals) > 1:
            totals = list(map(builder.fadd, totals[::2], totals[1::2]))
        return totals[0]

    point = types.Array(types.float32, 1, "C", readonly=True)
    return intrinsic(lambda _, x, y: (types.float64(point, point), generate))


sum_of_squared_gaps = _sum_of(lambda builder, gaps: builder.fmul(gaps, gaps))
sum_of_absolute_gaps = _sum_of(lambda builder, gaps: call_llvm(builder, f"fabs.v{SUMS}f64", _DOUBLES, gaps))
