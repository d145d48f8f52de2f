"""A warm-started active-set method for the dual of the hinge and absolute losses:

    maximise y'β - (C/2) β'Kβ   subject to   Σβ = 0,  lower ≤ β ≤ upper.

Invariants: β is feasible; `residual` is y - C Kβ; every point is either on a bound, with `room`
the sign in which it can move, or among the first `size` of `free`, with `room` zero; `factor` is
the Cholesky factor of K + ρ11' on the free points. At the optimum the free points share one
residual, the intercept. β is kept from one C to the next, so most points stay on their bounds.
"""

import numpy as np

from ..numerics import EPSILON, BoolArray, FloatArray, IntArray, compiled
from .updated_cholesky import (
    add_multiple,
    add_to_factor,
    remove_from_factor,
    solve_transposed,
    solve_upper,
)

INDEX_BITS = 2**20 - 1


@compiled
def worst_violator(residual: FloatArray, room: FloatArray, intercept: float) -> int:
    """Positive floats sort as their bits do, so with the index in the lowest bits one integer
    maximum finds it. Unlike a float argmax, that compiles to SIMD."""
    best = np.int64(0)
    for i in range(residual.size):
        bits = np.float64(room[i] * (residual[i] - intercept)).view(np.int64)
        best = max(best, (bits & ~INDEX_BITS) | i)
    return int(best & INDEX_BITS)


@compiled
def subtract_rows(
    residual: FloatArray, K: FloatArray, rows: IntArray, size: int, amounts: FloatArray
) -> None:
    """Four rows at a time, to save loads and stores of the residual."""
    for k in range(0, size - 3, 4):
        a, b, c, d = K[rows[k]], K[rows[k + 1]], K[rows[k + 2]], K[rows[k + 3]]
        p, q, r, s = amounts[k], amounts[k + 1], amounts[k + 2], amounts[k + 3]
        for i in range(residual.size):
            residual[i] -= p * a[i] + q * b[i] + r * c[i] + s * d[i]
    for k in range(size - size % 4, size):
        add_multiple(residual, -amounts[k], K[rows[k]])


@compiled
def newton_step(
    factor: FloatArray, size: int, pull: FloatArray, ones: FloatArray, step: FloatArray
) -> None:
    """The step on the free points that levels `pull` and sums to zero. `ones` is R'⁻¹ 1."""
    for k in range(size):
        step[k] = pull[k]
    solve_transposed(factor, size, step)
    overlap = length = 0.0
    for k in range(size):
        overlap += ones[k] * step[k]
        length += ones[k] ** 2
    for k in range(size):
        step[k] -= overlap / length * ones[k]
    solve_upper(factor, size, step)
    drift = 0.0
    for k in range(size):
        drift += step[k]
    for k in range(size):
        step[k] -= drift / size


@compiled
def step_to_bound(
    beta: FloatArray,
    lower: FloatArray,
    upper: FloatArray,
    free: IntArray,
    size: int,
    step: FloatArray,
) -> tuple[float, int]:
    """The share of `step` that is feasible, and the position that blocks it, or -1."""
    share, blocking = 1.0, -1
    for k in range(size):
        i = free[k]
        space = upper[i] - beta[i] if step[k] > 0 else beta[i] - lower[i]
        if space < share * abs(step[k]):
            share, blocking = max(space, 0.0) / abs(step[k]), k
    return share, blocking


@compiled
def release(
    K: FloatArray,
    rho: float,
    factor: FloatArray,
    ones: FloatArray,
    free: IntArray,
    size: int,
    point: int,
    scratch: FloatArray,
) -> None:
    free[size] = point
    for k in range(size + 1):
        scratch[k] = K[point, free[k]] + rho
    add_to_factor(factor, size, scratch)
    rest = 1.0
    for k in range(size):
        rest -= scratch[k] * ones[k]
    ones[size] = rest / factor[size, size]


@compiled
def tolerance(beta: FloatArray, capacity: float, noise_per_unit: float) -> float:
    """The violation to accept: one that leaves a relative gap of 1e-10, or else rounding noise.

    Σ|β| is about nJ, and the gap is at most the violation times the boxes' total width.
    """
    mass = squares = 0.0
    for i in range(beta.size):
        mass += abs(beta[i])
        squares += beta[i] ** 2
    return float(max(1e-10 * mass / capacity, noise_per_unit * np.sqrt(squares), 4 * EPSILON))


@compiled
def follow_path(
    K: FloatArray,
    rho: float,
    y: FloatArray,
    lower: FloatArray,
    upper: FloatArray,
    costs: FloatArray,
    beta: FloatArray,
    residual: FloatArray,
    factor: FloatArray,
    out: FloatArray,
) -> None:
    """Solve for each C in turn, from a feasible `beta` whose residual is given for the first."""
    n, size, capacity = y.size, 0, 0.0
    free, room = np.empty(n, np.int64), np.empty(n)
    ones, pull, step, moved = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        capacity += upper[i] - lower[i]
        room[i] = 1.0 if beta[i] <= lower[i] else -1.0 if beta[i] >= upper[i] else 0.0
        if room[i] == 0:
            release(K, rho, factor, ones, free, size, i, step)
            size += 1
    for fit in range(costs.size):
        C, intercept, polished = costs[fit], 0.0, False
        growth = C / costs[max(fit - 1, 0)]
        for i in range(n):
            residual[i] = y[i] - growth * (y[i] - residual[i])
        accepted = tolerance(beta, capacity, EPSILON * C * rho)
        for count in range(100 * n + 1000):
            # Maximise over the free points. Only their residuals are kept current meanwhile.
            for k in range(size):
                pull[k], moved[k] = (residual[free[k]] - residual[free[0]]) / C, 0.0
            while size > 1:
                newton_step(factor, size, pull, ones, step)
                share, blocking = step_to_bound(beta, lower, upper, free, size, step)
                for k in range(size):
                    beta[free[k]] += share * step[k]
                    moved[k] += C * share * step[k]
                    pull[k] *= 1 - share
                if blocking < 0:
                    break
                i = free[blocking]
                beta[i], room[i] = (upper[i], -1.0) if step[blocking] > 0 else (lower[i], 1.0)
                add_multiple(residual, -moved[blocking], K[i])
                remove_from_factor(factor, size, blocking)
                size -= 1
                for k in range(blocking, size):
                    free[k], pull[k], moved[k] = free[k + 1], pull[k + 1], moved[k + 1]
                for k in range(size):
                    ones[k] = 1.0
                solve_transposed(factor, size, ones)
            subtract_rows(residual, K, free, size, moved)
            if size:
                intercept = residual[free[0]]
            i = worst_violator(residual, room, intercept)
            violation = room[i] * (residual[i] - intercept)
            if violation <= accepted or count % 64 == 63:
                # Past 20n steps rounding is making the method cycle, so ask for less and less.
                patience = 2.0 ** max(0.0, (count - 20 * n - 200) / n)
                accepted = patience * tolerance(beta, capacity, EPSILON * C * rho)
            if violation > accepted:
                release(K, rho, factor, ones, free, size, i, step)
                size, room[i], polished = size + 1, 0.0, False
            elif polished:
                break
            else:
                polished = True  # one more step removes what the ridge left
        for i in range(n):
            out[fit, i] = min(max(beta[i], lower[i]), upper[i])


def starting_vertex(
    K: FloatArray, y: FloatArray, lower: FloatArray, upper: FloatArray
) -> FloatArray:
    """Nearly the solution for a large λ: every point on the bound that its label pulls it to,
    but for the best-classified points of the heavier class, which give way until Σβ = 0."""
    side = np.where(y > 0, 1.0, -1.0)
    beta = np.where(y > 0, upper, lower)
    excess = float(beta.sum())
    heavier = side * excess > 0
    if excess:
        balanced = beta - heavier * (excess / heavier.sum())
        give_way(beta, lower, upper, np.argsort(-side * (K @ balanced)), heavier, excess)
    return beta


@compiled
def give_way(
    beta: FloatArray,
    lower: FloatArray,
    upper: FloatArray,
    order: IntArray,
    heavier: BoolArray,
    excess: float,
) -> None:
    for i in order:
        if heavier[i]:
            wanted = beta[i] - excess
            beta[i] = min(max(wanted, lower[i]), upper[i])
            excess = beta[i] - wanted


def solve_by_active_set(
    K: FloatArray,
    rho: float,
    y: FloatArray,
    lower: FloatArray,
    upper: FloatArray,
    costs: FloatArray,
    start: FloatArray | None = None,
) -> FloatArray:
    """β for each C."""
    beta = starting_vertex(K, y, lower, upper) if start is None else start.copy()
    out = np.empty((len(costs), len(y)))
    factor = np.empty((len(y), len(y) | 1))  # an odd stride avoids cache-set collisions
    follow_path(K, rho, y, lower, upper, costs, beta, y - costs[0] * (K @ beta), factor, out)
    return out
