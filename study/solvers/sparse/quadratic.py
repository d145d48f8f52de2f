"""The step s of a proximal Newton method, which minimises

    |s'A|²/2 + Σ (diagonal_j s_j²/2 - pull_j s_j + l1_j |θ_j + s_j|).

Where θ + s is zero, s is exactly -θ.
"""

import numpy as np

from ...kernels.gram import cholesky_solver
from ...numerics import FloatArray, IntArray, compiled
from ..updated_cholesky import (
    add_multiple,
    add_to_factor,
    remove_from_factor,
    solve_transposed,
    solve_upper,
)

STIFFENING = 1e-12  # keeps the factor of dependent features positive


@compiled
def _step_to_zero(
    value: FloatArray, sign: FloatArray, free: IntArray, step: FloatArray
) -> tuple[float, int]:
    """The share of a step that changes no sign, and the place in `free` of what blocks it."""
    share, blocking = 1.0, -1
    for k, j in enumerate(free):
        size, speed = max(sign[j] * value[j], 0.0), -sign[j] * step[k]
        if speed > 0 and size <= share * speed:
            share, blocking = size / speed, k
    return share, blocking


@compiled
def step_by_active_set(
    A: FloatArray, diagonal: FloatArray, pull: FloatArray, l1: FloatArray, theta: FloatArray
) -> FloatArray:
    """Invariants: `factor` is that of the free features, whose signs hold, and `left` is the pull
    that remains after s. A feature without a price is always free, and has the sign 0."""
    m = theta.size
    hessian = A @ A.T
    for j in range(m):
        hessian[j, j] += diagonal[j] + STIFFENING * hessian[j, j]
    start = np.flatnonzero((theta != 0) | (l1 == 0))
    size, sign = start.size, np.sign(theta) * (l1 > 0)
    free, factor = np.empty(m, np.int64), np.empty((m, m | 1))
    free[:size] = start
    if size:
        factor[:size, :size] = np.linalg.cholesky(hessian[start][:, start]).T
    s, left, step = np.zeros(m), pull.copy(), np.empty(m)
    for _ in range(20 * m + 100):
        for k in range(size):
            step[k] = left[free[k]] - sign[free[k]] * l1[free[k]]
        solve_transposed(factor, size, step)
        solve_upper(factor, size, step)
        share, blocking = _step_to_zero(theta + s, sign, free[:size], step)
        for k in range(size):
            s[free[k]] += share * step[k]
            add_multiple(left, -share * step[k], hessian[free[k]])
        if blocking >= 0:
            j = free[blocking]
            s[j], sign[j] = -theta[j], 0.0
            remove_from_factor(factor, size, blocking, step)
            size -= 1
            free[blocking:size] = free[blocking + 1 : size + 1].copy()
            continue
        excess = np.abs(left) - (1 + 1e-11) * l1
        excess[free[:size]] = 0.0
        j = int(excess.argmax())
        if excess[j] <= 0:
            break
        free[size], sign[j] = j, np.sign(left[j])
        step[: size + 1] = hessian[j][free[: size + 1]]
        add_to_factor(factor, size, step)
        size += 1
    return s


def step_through_dual(
    A: FloatArray, diagonal: FloatArray, pull: FloatArray, l1: FloatArray, theta: FloatArray
) -> FloatArray:
    """For more features than points, which only a ridge selects: Newton's method on v = s'A.

    Given v, each θ + s is a soft threshold. So the equation for v is piecewise linear.
    """

    def moved(drive: FloatArray) -> FloatArray:
        return np.asarray((drive - np.clip(drive, -l1, l1)) / diagonal)

    v, drive = np.zeros(A.shape[1]), pull + diagonal * theta
    for _ in range(200):
        value = moved(drive)
        scaled = A[value != 0] / np.sqrt(diagonal[value != 0, None])
        step = cholesky_solver(scaled.T @ scaled, 1.0)[0](((value - theta) @ A - v)[None])[0]
        change = A @ step
        if np.array_equal(np.sign(moved(drive - change)), np.sign(value)):
            return np.asarray(moved(drive - change) - theta)
        low, high, share = 0.0, 1.0, 1.0
        while high - low > low / 8 + 1e-12:
            slope = step @ (v + share * step) - change @ (moved(drive - share * change) - theta)
            low, high = (share, high) if slope <= 0 else (low, share)
            share = (low + high) / 2
        if not low:
            break
        v, drive = v + low * step, drive - low * change
    return np.asarray(moved(drive) - theta)
