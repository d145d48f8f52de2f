"""A dot product in SIMD lanes, for rows so short that a call of BLAS would cost more than they do.

The order of its sums is written out, so it needs no `fastmath`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64, types
from numba.core import cgutils
from numba.extending import intrinsic

from . import FloatArray, compiled

LANES = 8


@intrinsic  # type: ignore[untyped-decorator]
def _sum_in_lanes(typing: Any, a: Any, i: Any, b: Any, j: Any) -> Any:
    """a[i]·b[j], but for the last entries that do not fill the lanes."""
    if not all((each.dtype, each.ndim, each.layout) == (float64, 2, "C") for each in (a, b)):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = [
            context.make_array(signature.args[k])(context, builder, values[k]) for k in (0, 2)
        ]
        lanes, length = (
            ir.VectorType(ir.DoubleType(), LANES),
            builder.extract_value(arrays[0].shape, 1),
        )
        rows = [
            builder.gep(array.data, [builder.mul(row, length)])
            for array, row in zip(arrays, values[1::2], strict=True)
        ]
        sums = cgutils.alloca_once(builder, lanes)
        builder.store(lanes([0.0] * LANES), sums)
        with cgutils.for_range(builder, builder.udiv(length, length.type(LANES))) as loop:
            at = builder.mul(loop.index, length.type(LANES))
            starts = [builder.bitcast(builder.gep(row, [at]), lanes.as_pointer()) for row in rows]
            product = builder.fmul(*(builder.load(start, align=8) for start in starts))
            builder.store(builder.fadd(builder.load(sums), product), sums)
        parts = [builder.extract_element(builder.load(sums), length.type(k)) for k in range(LANES)]
        while half := len(parts) // 2:
            parts = list(map(builder.fadd, parts[:half], parts[half:]))
        return parts[0]

    return float64(a, types.intp, b, types.intp), generate


@compiled
def rows_dot(a: FloatArray, i: int, b: FloatArray, j: int) -> float:
    """a[i]·b[j], for rows of one length."""
    total, length = _sum_in_lanes(a, i, b, j), a.shape[1]
    for k in range(np.uint64(length - length % LANES), np.uint64(length)):
        total += a[i, k] * b[j, k]
    return float(total)
