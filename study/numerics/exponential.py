"""exp as a SIMD loop. Without AVX-512, NumPy calls libm for each float64, four times as slowly."""

from math import factorial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64
from numba.extending import intrinsic

from . import FloatArray, compiled

LEAST_EXPONENT = -300.0  # below it, products of entries would be subnormal, and slow
LOG_TWO = float(np.log(2))
# Cody and Waite's split of log 2, in which k · head is exact.
LOG_TWO_HEAD, LOG_TWO_TAIL = 0.693145751953125, 1.4286068203094173e-06
# Adding this rounds to an integer k, and leaves the biased exponent of 2^k in the lowest bits.
ROUNDER = 1.5 * 2.0**52 + 1023
TAYLOR = tuple(1 / factorial(power) for power in range(2, 14))


@intrinsic  # type: ignore[untyped-decorator]
def fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, in one instruction where the processor has it. Unlike `fastmath`, it leaves the
    optimiser no choice, so fresh and cached code round alike."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        double = ir.DoubleType()
        kind = ir.FunctionType(double, [double] * 3)
        function = builder.module.declare_intrinsic("llvm.fmuladd", [double], kind)
        return builder.call(function, values)

    return float64(float64, float64, float64), generate


@compiled
def four_terms(r: float, first: int) -> float:
    """Estrin's scheme, whose products need not wait for each other as Horner's do."""
    low = fused(r, TAYLOR[first + 1], TAYLOR[first])
    return float(fused(r * r, fused(r, TAYLOR[first + 3], TAYLOR[first + 2]), low))


@compiled
def exponentiate(values: FloatArray) -> None:
    """In place, to one ulp, as 2^k e^r with |r| ≤ log(2)/2. No value may exceed 700."""
    for i in range(values.size):
        x = max(values[i], LEAST_EXPONENT)
        rounded = fused(x, 1 / LOG_TWO, ROUNDER)
        k = rounded - ROUNDER
        r = fused(k, -LOG_TWO_TAIL, fused(k, -LOG_TWO_HEAD, x))
        fourth = (r * r) * (r * r)
        series = fused(fourth, fused(fourth, four_terms(r, 8), four_terms(r, 4)), four_terms(r, 0))
        power_of_two = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
        values[i] = fused(fused(r * r, series, r), power_of_two, power_of_two)
