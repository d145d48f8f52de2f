"""Arithmetic in SIMD lanes, for rows so short that a call of BLAS would cost more than they do.

The order of the sums is written out, so that they need no `fastmath`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import FloatArray
from .compiler import Function, compiled

LANES = 8
VECTORS = {
    types.float64: ir.VectorType(ir.DoubleType(), LANES),
    types.float32: ir.VectorType(ir.FloatType(), 2 * LANES),
}
INDEX = ir.IntType(32)


def inlined(function: Function) -> Function:
    """Compiled into each caller, since passing two arrays costs as much as a short row does."""
    dispatcher: Any = compiled(function)
    dispatcher.targetoptions["forceinline"] = True
    return cast(Function, dispatcher)


def aligned_zeros(rows: int, columns: int, dtype: type) -> FloatArray:
    """With columns added to fill the lanes, and no lane astride two lines of the cache."""
    lanes = 64 // np.dtype(dtype).itemsize
    columns += -columns % lanes
    flat: FloatArray = np.zeros(rows * columns + lanes, dtype)
    start = -flat.ctypes.data % 64 // flat.itemsize
    return flat[start : start + rows * columns].reshape(rows, columns)


def _go_together(a: Any, b: Any) -> bool:
    return all((each.dtype, each.ndim, each.layout) == (a.dtype, 2, "C") for each in (a, b))


@contextmanager
def _along_rows(context: Any, builder: Any, signature: Any, values: Any) -> Iterator[Any]:
    """A loop over the full lanes of a[i] and b[j], which are the first four `values`. It gives the
    address of the first and the values of the second."""
    vector = VECTORS[signature.args[0].dtype]
    arrays = [context.make_array(signature.args[k])(context, builder, values[k]) for k in (0, 2)]
    length = builder.extract_value(arrays[0].shape, 1)
    rows = [
        builder.gep(array.data, [builder.mul(row, length)])
        for array, row in zip(arrays, values[1::2], strict=True)
    ]
    with cgutils.for_range(builder, builder.udiv(length, length.type(vector.count))) as loop:
        at = builder.mul(loop.index, length.type(vector.count))
        first, second = (builder.bitcast(builder.gep(r, [at]), vector.as_pointer()) for r in rows)
        yield first, builder.load(second, align=4)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{a.type.count}{a.type.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(a.type, [a.type] * 3), name
    )
    return builder.call(function, [a, b, c])


def _picked(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INDEX, len(lanes))(list(lanes)))


@intrinsic  # type: ignore[untyped-decorator]
def _sum_in_lanes(typing: Any, a: Any, i: Any, b: Any, j: Any) -> Any:
    """a[i]·b[j], but for the last entries that do not fill the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = cgutils.alloca_once(builder, VECTORS[a.dtype])
        builder.store(VECTORS[a.dtype](None), sums)
        with _along_rows(context, builder, signature, values) as (first, second):
            terms = builder.load(first, align=4), second, builder.load(sums)
            builder.store(_multiply_add(builder, *terms), sums)
        parts = builder.load(sums)
        while half := parts.type.count // 2:
            parts = builder.fadd(*(_picked(builder, parts, range(k, k + half)) for k in (0, half)))
        return builder.extract_element(parts, INDEX(0))

    return (a.dtype(a, types.intp, b, types.intp), generate) if _go_together(a, b) else None


@intrinsic  # type: ignore[untyped-decorator]
def _add_in_lanes(typing: Any, a: Any, i: Any, b: Any, j: Any, multiple: Any) -> Any:
    """a[i] += multiple·b[j], but for those last entries."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = VECTORS[a.dtype]
        factor = builder.insert_element(vector(None), values[4], INDEX(0))
        factor = _picked(builder, factor, [0] * vector.count)
        with _along_rows(context, builder, signature, values) as (first, second):
            terms = factor, second, builder.load(first, align=4)
            builder.store(_multiply_add(builder, *terms), first, align=4)

    signature = types.void(a, types.intp, b, types.intp, a.dtype)
    return (signature, generate) if _go_together(a, b) else None


@inlined
def rows_dot(a: FloatArray, i: int, b: FloatArray, j: int) -> float:
    """a[i]·b[j], for rows of one length. In single precision it must fill the lanes."""
    total, length = _sum_in_lanes(a, i, b, j), a.shape[1]
    for k in range(np.uint64(length - length % LANES), np.uint64(length)):
        total += a[i, k] * b[j, k]
    return float(total)


@inlined
def rows_add(a: FloatArray, i: int, b: FloatArray, j: int, multiple: float) -> None:
    """a[i] += multiple·b[j], for such rows."""
    length = a.shape[1]
    _add_in_lanes(a, i, b, j, multiple)
    for k in range(np.uint64(length - length % LANES), np.uint64(length)):
        a[i, k] += multiple * b[j, k]
