"""The moves of the active set on its free points, which are the first `size` of `free`.

`factor` holds R, the Cholesky factor of K + ρ11' on them, and `ones` is R'⁻¹ 1.
"""

from ..numerics import FloatArray, IntArray, compiled
from .updated_cholesky import add_multiple, add_to_factor, solve_transposed, solve_upper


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
    """The step on the free points that levels `pull` and sums to zero."""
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
def row_dot(row: FloatArray, free: IntArray, size: int, amounts: FloatArray) -> float:
    total = 0.0
    for k in range(size):
        total += row[free[k]] * amounts[k]
    return total
