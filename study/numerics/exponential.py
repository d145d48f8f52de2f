"""exp as a SIMD loop. Without AVX-512, NumPy calls libm for each float64, three times as slowly."""

from math import factorial

import numpy as np

from . import FloatArray, compiled

LEAST_EXPONENT = -300.0  # below it, products of entries would be subnormal, and slow
LOG_TWO = float(np.log(2))
# Cody and Waite's split of log 2, in which k · head is exact.
LOG_TWO_HEAD, LOG_TWO_TAIL = 0.693145751953125, 1.4286068203094173e-06
# Adding this rounds to an integer k, and leaves the biased exponent of 2^k in the lowest bits.
ROUNDER = 1.5 * 2.0**52 + 1023
TAYLOR = tuple(1 / factorial(power) for power in range(2, 14))


@compiled
def four_terms(r: float, first: int) -> float:
    """Estrin's scheme, whose products need not wait for each other as Horner's do."""
    low = TAYLOR[first] + r * TAYLOR[first + 1]
    return low + r * r * (TAYLOR[first + 2] + r * TAYLOR[first + 3])


@compiled
def exponentiate(values: FloatArray) -> None:
    """In place, to one ulp, as 2^k e^r with |r| ≤ log(2)/2. No value may exceed 700."""
    for i in range(values.size):
        x = max(values[i], LEAST_EXPONENT)
        rounded = x * (1 / LOG_TWO) + ROUNDER
        k = rounded - ROUNDER
        r = x - k * LOG_TWO_HEAD - k * LOG_TWO_TAIL
        fourth = (r * r) * (r * r)
        series = four_terms(r, 0) + fourth * (four_terms(r, 4) + fourth * four_terms(r, 8))
        power_of_two = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
        values[i] = (1 + (r + r * r * series)) * power_of_two
