"""Sequential minimal optimisation on the active set's dual, with the second-order choice of pairs
of Fan, Chen and Lin (2005). A step is cheap however many points are free."""

import numpy as np

from ..numerics import FloatArray, compiled
from .active_set import INDEX_BITS
from .problem import BoxDual

LEAST_CURVATURE = 1e-12  # relative to K's scale; twins have none
FEW_FREE = 32  # up to which the active set's steps are as cheap as those of pairs


@compiled
def descend_by_pairs(
    K: FloatArray,
    scale: float,
    box: BoxDual,
    C: float,
    beta: FloatArray,
    residual: FloatArray,
    wanted: float,
    budget: int,
) -> bool:
    """Move β and its residual until no pair violates by more than `wanted`, or `budget` steps are
    spent. Says whether it got there. The maxima are of integers, as in `worst_violator`."""
    _, lower, upper = box
    n = beta.size
    rises, falls, diagonal = np.empty(n), np.empty(n), np.empty(n)
    lowest = np.inf
    for k in range(n):
        rises[k], falls[k], diagonal[k] = beta[k] < upper[k], beta[k] > lower[k], K[k, k]
        lowest = min(lowest, residual[k] if falls[k] else np.inf)
    i, j, step, floor = 0, 0, 0.0, lowest
    for _ in range(budget):
        first, second, best = K[i], K[j], np.int64(0)
        for k in range(np.uint64(n)):
            residual[k] -= step * (first[k] - second[k])
            bits = np.float64(rises[k] * (residual[k] - floor)).view(np.int64)
            best = max(best, (bits & ~INDEX_BITS) | np.int64(k))
        if best <= INDEX_BITS:  # no residual that can rise is above the floor, so lower that
            lowest = np.inf
            for k in range(n):
                lowest = min(lowest, residual[k] if falls[k] else np.inf)
            if floor <= lowest:
                return True
            step, floor = 0.0, lowest
            continue
        i = int(best & INDEX_BITS)
        first, top, own = K[i], residual[i], diagonal[i]
        best, widest = np.int64(0), np.int64(0)
        for k in range(np.uint64(n)):
            lead = falls[k] * (top - residual[k])
            curvature = max(own + diagonal[k] - 2 * first[k], LEAST_CURVATURE * scale)
            bits = np.float64(lead * abs(lead) / curvature).view(np.int64)
            best = max(best, (bits & ~INDEX_BITS) | np.int64(k))
            widest = max(widest, np.float64(lead).view(np.int64))
        violation = np.int64(widest).view(np.float64)
        if violation <= wanted:
            return True
        j, floor = int(best & INDEX_BITS), top - violation
        curvature = max(own + diagonal[j] - 2 * first[j], LEAST_CURVATURE * scale)
        above, below = upper[i] - beta[i], beta[j] - lower[j]
        move = min((top - residual[j]) / (C * curvature), above, below)
        beta[i] = upper[i] if move == above else beta[i] + move
        beta[j] = lower[j] if move == below else beta[j] - move
        rises[i], falls[i] = beta[i] < upper[i], beta[i] > lower[i]
        rises[j], falls[j] = beta[j] < upper[j], beta[j] > lower[j]
        step = C * move
    for k in range(n):
        residual[k] -= step * (K[i, k] - K[j, k])
    return False


def steps_worth_a_factor(n: int, free: int) -> int:
    """About as many as the active set would cost, on n points of which so many are free."""
    return 4 * n + (12 * free**2 + free**3 // 150) // n
