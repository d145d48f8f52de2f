"""A Cholesky factor R'R that gains and loses rows, for the active-set solvers.

R is the leading `size` by `size` upper triangle of `factor`.
"""

import numpy as np

from ..numerics import FloatArray, compiled
from ..numerics.lanes import inlined

# Keeps R invertible when the free points are dependent. The step along such a direction is then
# so long that it ends at a bound, which is the right move.
RIDGE = 1e-14


@inlined
def add_multiple(target: FloatArray, multiple: float, source: FloatArray) -> None:
    for i in range(target.size):
        target[i] += multiple * source[i]


@inlined
def solve_transposed(factor: FloatArray, size: int, vector: FloatArray) -> None:
    for i in range(size):
        value = vector[i] * (1 / factor[i, i])  # so the slow division need not wait its turn
        vector[i] = value
        if value == 0:
            continue
        # Unsigned indices spare the test for negative ones, which would block SIMD.
        for j in range(np.uint64(i + 1), np.uint64(size)):
            vector[j] -= value * factor[i, j]


@inlined
def solve_upper(factor: FloatArray, size: int, vector: FloatArray) -> None:
    """A small triangle goes by columns, whose updates are independent where a dot product would
    be one chain of sums. A large one goes by rows, which lie together in memory."""
    if size > 64:
        for i in range(size - 1, -1, -1):
            known = np.dot(factor[i, i + 1 : size], vector[i + 1 : size])
            vector[i] = (vector[i] - known) / factor[i, i]
        return
    for j in range(size - 1, -1, -1):
        value = vector[j] * (1 / factor[j, j])
        vector[j] = value
        for i in range(j):
            vector[i] -= value * factor[i, j]


@inlined
def add_to_factor(factor: FloatArray, size: int, column: FloatArray) -> None:
    """`column[:size + 1]` is the matrix's new column. It is overwritten with R's."""
    ridge = RIDGE * column[size]
    solve_transposed(factor, size, column)
    pivot = column[size]
    for i in range(size):
        factor[i, size] = column[i]
        pivot -= column[i] ** 2
    factor[size, size] = np.sqrt(max(pivot, 0.0) + ridge)


@compiled
def remove_from_factor(factor: FloatArray, size: int, position: int, solved: FloatArray) -> None:
    """Delete a column, and restore the triangle by Givens rotations. `solved` stays R'⁻¹ v."""
    for i in range(size):
        for j in range(np.uint64(max(position, i - 1)), np.uint64(size - 1)):
            factor[i, j] = factor[i, j + np.uint64(1)]
    for i in range(position, size - 1):
        length = np.sqrt(factor[i, i] ** 2 + factor[i + 1, i] ** 2)
        cosine, sine = factor[i, i] / length, factor[i + 1, i] / length
        above, below = solved[i], solved[i + 1]
        solved[i], solved[i + 1] = cosine * above + sine * below, cosine * below - sine * above
        for j in range(np.uint64(i), np.uint64(size - 1)):
            above, below = factor[i, j], factor[i + 1, j]
            factor[i, j] = cosine * above + sine * below
            factor[i + 1, j] = cosine * below - sine * above
