"""A warm-started active-set method for the dual of piecewise-linear losses:

    maximise target'β - (C/2) β'Kβ   subject to   Σβ = 0,  lower ≤ β ≤ upper.

Invariants: β is feasible; every point is either on a bound, with `room` the sign in which it can
move, or free, with `room` zero; `residual` is target - C Kβ, but for the changes of Cβ on the free
points that `moved` holds. At the optimum the free points share one residual, the intercept. β is
kept from one C to the next, so most points stay on their bounds.
"""

import numpy as np
from scipy.linalg import lapack

from ..numerics import EPSILON, FloatArray, IntArray, compiled
from ..numerics.lanes import inlined
from ..numerics.sorting import stable_order
from .problem import BoxDual
from .updated_cholesky import (
    add_multiple,
    add_to_factor,
    remove_from_factor,
    solve_transposed,
    solve_upper,
)

FEW_FREE = 48
LEAST_PIVOT = 0.03
MOST_WITHOUT_LAPACK = 96  # free points, in a factor that is made anew
INDEX_BITS = 2**20 - 1
MOST_CANDIDATES = 32
ENTRIES_FOR_A_CANDIDATE = 4096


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
def is_crowded(factor: FloatArray, size: int, n: int, rho: float) -> bool:
    """Whether many points are free and far from dependent, which suits coordinate descent."""
    if size < FEW_FREE + n // 32:
        return False
    total = 0.0
    for k in range(size - 16, size):
        total += factor[k, k] ** 2
    return total > 16 * LEAST_PIVOT * rho


@compiled
def follow_path(
    K: FloatArray,
    rho: float,
    box: BoxDual,
    path: FloatArray,
    beta: FloatArray,
    residual: FloatArray,
    factor: FloatArray,
    factored: bool,
    may_stop: bool,
    out: FloatArray,
) -> int:
    """Solve for each C in turn, from a feasible `beta` whose residual is given for the first.

    With `factored`, `factor` already holds the free points in their order. Returns the number of
    fits made, which falls short if it may stop and the free points are crowded.
    """
    target, lower, upper = box
    n, size, capacity = beta.size, 0, 0.0
    free, candidates = np.empty(n, np.int64), np.empty(MOST_CANDIDATES, np.int64)
    room, step, moved = np.empty(n), np.empty(n), np.empty(n)
    ones, gradient = np.empty(n), np.empty(n)
    for i in range(n):
        ones[i], gradient[i] = 1.0, 0.0
        capacity += upper[i] - lower[i]
        room[i] = 1.0 if beta[i] <= lower[i] else -1.0 if beta[i] >= upper[i] else 0.0
        if room[i] == 0:
            free[size] = i
            if not factored:
                release(K, rho, factor, ones, free, size, i, step)
            size += 1
    solve_transposed(factor, size if factored else 0, ones)
    for fit in range(path.size):
        C, polished, waiting, intercept = path[fit], False, 0, 0.0
        growth = C / path[max(fit - 1, 0)]
        for i in range(n):
            residual[i] = target[i] - growth * (target[i] - residual[i])
        accepted = tolerance(beta, capacity, EPSILON * C * rho)
        for k in range(size):
            gradient[k], moved[k] = (residual[free[k]] - residual[free[0]]) / C, 0.0
        for count in range(100 * n + 1000):
            # Maximise over the free points, and bind those that block the way.
            while size > 1:
                newton_step(factor, size, gradient, ones, step)
                share, blocking = step_to_bound(beta, lower, upper, free, size, step)
                for k in range(size):
                    beta[free[k]] += share * step[k]
                    moved[k] += C * share * step[k]
                    gradient[k] *= 1 - share
                if blocking < 0:
                    break
                i = free[blocking]
                beta[i], room[i] = (upper[i], -1.0) if step[blocking] > 0 else (lower[i], 1.0)
                add_multiple(residual, -moved[blocking], K[i])
                remove_from_factor(factor, size, blocking, ones)
                size -= 1
                for k in range(blocking, size):
                    free[k], gradient[k], moved[k] = free[k + 1], gradient[k + 1], moved[k + 1]
            # The violators left from the last search need only their own residuals updated.
            lead, i = 0.0, 0
            if waiting:
                intercept = residual[free[0]] - row_dot(K[free[0]], free, size, moved)
            while waiting and room[i] * lead <= accepted:
                waiting -= 1
                i = candidates[waiting]
                lead = residual[i] - row_dot(K[i], free, size, moved) - intercept
            if count % 64 == 63:
                # Past 20n steps rounding is making the method cycle, so ask for less and less.
                patience = 2.0 ** max(0.0, (count - 20 * n - 200) / n)
                accepted = patience * tolerance(beta, capacity, EPSILON * C * rho)
            if room[i] * lead <= accepted:
                if may_stop and is_crowded(factor, size, n, rho):
                    return fit
                subtract_rows(residual, K, free, size, moved)
                intercept = residual[free[0] if size else 0]
                for k in range(size):
                    gradient[k], moved[k] = (residual[free[k]] - intercept) / C, 0.0
                waiting = find_violators(residual, room, intercept, size, candidates) - 1
                i = candidates[waiting]
                lead = residual[i] - intercept
                if room[i] * lead <= accepted and count < 20 * n:
                    accepted = tolerance(beta, capacity, EPSILON * C * rho)
            if room[i] * lead > accepted:
                release(K, rho, factor, ones, free, size, i, step)
                gradient[size], moved[size] = gradient[0] + lead / C, 0.0
                size, room[i], polished = size + 1, 0.0, False
            elif polished:
                break
            else:
                polished, waiting = True, 0  # one more step removes what the ridge left
        for i in range(n):
            out[fit, i] = min(max(beta[i], lower[i]), upper[i])
    return path.size


@compiled
def starting_vertex(K: FloatArray, box: BoxDual) -> FloatArray:
    """Nearly the solution for a large λ: every point on the bound that its target pulls it to,
    but for the best-classified points of the heavier class, which give way until Σβ = 0."""
    target, lower, upper = box
    n, count, excess = target.size, 0, 0.0
    beta, balanced, keys = np.empty(n), np.empty(n), np.empty(n)
    heavier = np.empty(n, np.int64)
    for i in range(n):  # loops, since each of NumPy's functions takes long to compile
        beta[i] = balanced[i] = upper[i] if target[i] > 0 else lower[i]
        excess += beta[i]
    if excess:
        for i in range(n):
            heavier[count] = i
            count += (target[i] > 0) == (excess > 0)
        for k in range(count):
            balanced[heavier[k]] -= excess / count
        h = np.dot(K, balanced)
        for k in range(count):
            keys[k] = -excess * h[heavier[k]]
        for k in stable_order(keys[:count]):
            i = heavier[k]
            wanted = beta[i] - excess
            beta[i] = min(max(wanted, lower[i]), upper[i])
            excess = beta[i] - wanted
    return beta


@compiled
def empty_factor(n: int) -> FloatArray:
    return np.empty((n, n | 1))  # an odd stride avoids cache-set collisions


def solve_by_active_set(
    K: FloatArray, rho: float, box: BoxDual, path: FloatArray, beta: FloatArray, may_stop: bool
) -> FloatArray:
    """β for each C, or for the first few if it may stop. `beta` is the start, and is moved.

    It is not compiled, since each compiled caller of `follow_path` compiles all of that again.
    """
    out = np.empty((len(path), len(beta)))
    residual = box.target - path[0] * np.dot(K, beta)
    factor = empty_factor(len(beta))
    return out[: follow_path(K, rho, box, path, beta, residual, factor, False, may_stop, out)]


def solve_from_vertex(
    K: FloatArray, rho: float, box: BoxDual, path: FloatArray, may_stop: bool
) -> tuple[FloatArray, FloatArray]:
    """The same from a cold start, with the β at which it ended."""
    beta = starting_vertex(K, box)
    return solve_by_active_set(K, rho, box, path, beta, may_stop), beta


@compiled
def shifted_triangle(K: FloatArray, points: IntArray, rho: float) -> FloatArray:
    """The upper triangle of K + ρ11' on some points."""
    block = np.empty((points.size, points.size))
    for i in range(points.size):
        for j in range(np.uint64(i), np.uint64(points.size)):
            block[i, j] = K[points[i], np.uint64(points[j])] + rho
    return block


def finish_by_active_set(
    K: FloatArray, rho: float, box: BoxDual, C: float, beta: FloatArray, residual: FloatArray
) -> FloatArray:
    """β for one C, from a start that may have many free points. It and its residual are moved."""
    free = ((box.lower < beta) & (beta < box.upper)).nonzero()[0]
    factor, out, failed = empty_factor(len(beta)), np.empty((1, len(beta))), True
    if len(free) > MOST_WITHOUT_LAPACK:
        block = shifted_triangle(K, free, rho)
        block, failed = lapack.dpotrf(block.T, lower=True, clean=False, overwrite_a=True)
        factor[: len(free), : len(free)] = block.T
    follow_path(K, rho, box, np.array([C]), beta, residual, factor, not failed, False, out)
    return np.asarray(out[0])


# Moves on the free points, which are the first `size` of `free`. `factor` holds R, the Cholesky
# factor of K + ρ11' on them, and `ones` is R'⁻¹ 1.


@inlined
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


@inlined
def newton_step(
    factor: FloatArray, size: int, gradient: FloatArray, ones: FloatArray, step: FloatArray
) -> None:
    """The step on the free points that levels `gradient` and sums to zero."""
    for k in range(size):
        step[k] = gradient[k]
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


@inlined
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


@inlined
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


@inlined
def row_dot(row: FloatArray, free: IntArray, size: int, amounts: FloatArray) -> float:
    total = 0.0
    for k in range(size):
        total += row[free[k]] * amounts[k]
    return total


# Which bound points to release next


@inlined
def worst_violator(
    residual: FloatArray, room: FloatArray, intercept: float, first: int, end: int
) -> int:
    """Positive floats sort as their bits do, so with the index in the lowest bits one integer
    maximum finds it. Unlike a float argmax, that compiles to SIMD."""
    best = np.int64(first)
    for i in range(np.uint64(first), np.uint64(end)):
        bits = np.float64(room[i] * (residual[i] - intercept)).view(np.int64)
        best = max(best, (bits & ~INDEX_BITS) | np.int64(i))
    return int(best & INDEX_BITS)


@inlined
def find_violators(
    residual: FloatArray, room: FloatArray, intercept: float, size: int, candidates: IntArray
) -> int:
    """List the worst violator of each part of the sample, with the worst of all last.

    A search needs every residual, which costs `size` rows of K. The dearer that is, the more
    parts there are to share it. Returns their number.
    """
    n = residual.size
    parts = min(1 + size * n // ENTRIES_FOR_A_CANDIDATE, MOST_CANDIDATES)
    for part in range(parts):
        i = worst_violator(residual, room, intercept, part * n // parts, (part + 1) * n // parts)
        violation, place = room[i] * (residual[i] - intercept), part
        while place:
            rival = candidates[place - 1]
            if room[rival] * (residual[rival] - intercept) <= violation:
                break
            candidates[place] = rival
            place -= 1
        candidates[place] = i
    return parts
