"""Arithmetic in SIMD lanes, for rows so short that a call of BLAS would cost more than they do.

The order of a dot product's sums is written out, so it needs no `fastmath`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import float64, types
from numba.core import cgutils
from numba.extending import intrinsic

from . import FloatArray
from .compiler import Function, compiled

LANES = 8
VECTOR, INDEX = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


def inlined(function: Function) -> Function:
    """Compiled into each caller, since passing two arrays costs as much as a short row does."""
    dispatcher: Any = compiled(function)
    dispatcher.targetoptions["forceinline"] = True
    return cast(Function, dispatcher)


def _are_matrices(*arrays: Any) -> bool:
    return all((each.dtype, each.ndim, each.layout) == (float64, 2, "C") for each in arrays)


@contextmanager
def _along_rows(context: Any, builder: Any, signature: Any, values: Any) -> Iterator[list[Any]]:
    """A loop over the full lanes of a[i] and b[j], which are the first four `values`."""
    arrays = [context.make_array(signature.args[k])(context, builder, values[k]) for k in (0, 2)]
    length = builder.extract_value(arrays[0].shape, 1)
    rows = [
        builder.gep(array.data, [builder.mul(row, length)])
        for array, row in zip(arrays, values[1::2], strict=True)
    ]
    with cgutils.for_range(builder, builder.udiv(length, length.type(LANES))) as loop:
        at = builder.mul(loop.index, length.type(LANES))
        yield [builder.bitcast(builder.gep(row, [at]), VECTOR.as_pointer()) for row in rows]


@intrinsic  # type: ignore[untyped-decorator]
def _sum_in_lanes(typing: Any, a: Any, i: Any, b: Any, j: Any) -> Any:
    """a[i]·b[j], but for the last entries that do not fill the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = cgutils.alloca_once(builder, VECTOR)
        builder.store(VECTOR([0.0] * LANES), sums)
        with _along_rows(context, builder, signature, values) as starts:
            product = builder.fmul(*(builder.load(start, align=8) for start in starts))
            builder.store(builder.fadd(builder.load(sums), product), sums)
        parts = [builder.extract_element(builder.load(sums), INDEX(k)) for k in range(LANES)]
        while half := len(parts) // 2:
            parts = list(map(builder.fadd, parts[:half], parts[half:]))
        return parts[0]

    return (float64(a, types.intp, b, types.intp), generate) if _are_matrices(a, b) else None


@intrinsic  # type: ignore[untyped-decorator]
def _add_in_lanes(typing: Any, a: Any, i: Any, b: Any, j: Any, multiple: Any) -> Any:
    """a[i] += multiple·b[j], but for those last entries."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        factor = VECTOR(ir.Undefined)
        for k in range(LANES):
            factor = builder.insert_element(factor, values[4], INDEX(k))
        with _along_rows(context, builder, signature, values) as (target, source):
            change = builder.fmul(factor, builder.load(source, align=8))
            builder.store(builder.fadd(builder.load(target, align=8), change), target, align=8)

    signature = types.void(a, types.intp, b, types.intp, float64)
    return (signature, generate) if _are_matrices(a, b) else None


@inlined
def rows_dot(a: FloatArray, i: int, b: FloatArray, j: int) -> float:
    """a[i]·b[j], for rows of one length."""
    total, length = _sum_in_lanes(a, i, b, j), a.shape[1]
    for k in range(np.uint64(length - length % LANES), np.uint64(length)):
        total += a[i, k] * b[j, k]
    return float(total)


@inlined
def rows_add(a: FloatArray, i: int, b: FloatArray, j: int, multiple: float) -> None:
    """a[i] += multiple·b[j], for rows of one length."""
    length = a.shape[1]
    _add_in_lanes(a, i, b, j, multiple)
    for k in range(np.uint64(length - length % LANES), np.uint64(length)):
        a[i, k] += multiple * b[j, k]
