"""Moves one point's β to zero while all the others stay optimal.

The tableau is CK, swept on the free points and the intercept. Its inputs are f at the free points
and β at the others; its outputs are -β at the free points and f at the others. A point that changes
sides is one more sweep. Those are few, so they are kept as a list and applied to single columns.
"""

import numpy as np
from scipy.linalg import lapack

from ...numerics import BoolArray, FloatArray, IntArray, compiled
from ..problem import Box
from ..updated_cholesky import add_multiple

MOST_SWEEPS = 64


def swept(K: FloatArray, C: float, free: BoolArray) -> FloatArray:
    """Where the free points are dependent it holds NaN or noise, and its results go uncertified."""
    size = int(free.sum())
    scale = K.diagonal().max()
    border = np.vstack([K[free], np.full(len(K), scale)])
    block = np.column_stack([border[:, free], np.append(np.full(size, scale), 0.0)])
    border[:, free] = -np.eye(size + 1, size) / C
    with np.errstate(all="ignore"):
        # It is symmetric, but only the solved side of this product is accurate. Rows hold that.
        tableau = lapack.dgesv(block, border)[2].T @ (-C * border)
    _add_bound_block(tableau, K, C * ~free)
    return np.asarray(tableau)


@compiled
def _add_bound_block(tableau: FloatArray, K: FloatArray, factors: FloatArray) -> None:
    for i in np.flatnonzero(factors):
        for j in range(factors.size):
            tableau[i, j] += factors[j] * K[i, j]


@compiled
def _sweep(column: FloatArray, index: int, pivot: FloatArray, at: int, sign: float) -> None:
    """Update the column `index` for a sweep on `at`, whose own column was `pivot`."""
    if index == at:
        factor = sign / pivot[at]
        for j in range(column.size):
            column[j] = factor * pivot[j]
        column[at] = -1 / pivot[at]
    else:
        ratio = column[at] / pivot[at]
        add_multiple(column, -ratio, pivot)
        column[at] = sign * ratio


@compiled
def _first_limit(
    output: FloatArray, low: FloatArray, high: FloatArray, direction: FloatArray, left: float
) -> tuple[float, int]:
    """The share of the move `left` after which an output meets a limit, and which one, or -1."""
    share, first = 1.0, -1
    for j in range(output.size):
        moved = output[j] + share * left * direction[j]
        if (moved < low[j]) | (moved > high[j]):
            rate = left * direction[j]
            space = ((high[j] if rate > 0 else low[j]) - output[j]) / rate
            if space < share:
                share, first = max(space, 0.0), j
    return share, first


@compiled
def _set_limits(state: FloatArray, box: Box, j: int, free: bool, beta: float, f: float) -> None:
    """The rows of `state` are the outputs, their two limits, and the β of bound points or NaN."""
    if free:
        state[0, j], state[1, j], state[2, j] = -beta, -box.upper[j], -box.lower[j]
    elif beta <= box.lower[j]:
        state[0, j], state[1, j], state[2, j] = f, box.target[j], np.inf
    else:
        state[0, j], state[1, j], state[2, j] = f, -np.inf, box.target[j]
    state[3, j] = np.nan if free else beta


@compiled
def starting_state(box: Box, beta: FloatArray, f: FloatArray) -> FloatArray:
    state = np.empty((4, beta.size))
    for j in range(beta.size):
        _set_limits(state, box, j, box.lower[j] < beta[j] < box.upper[j], beta[j], f[j])
    return state


@compiled
def drive_to_zero(
    tableau: FloatArray,
    box: Box,
    size: int,
    point: int,
    state: FloatArray,
    columns: FloatArray,
    pivots: IntArray,
    beta: FloatArray,
) -> bool:
    """Move `beta` and `state` to the fit without `point`. `size` counts the free points.

    False if it gives up: the last free point cannot be swept out, since it carries the intercept.
    """
    output, low, high, bound = state[0], state[1], state[2], state[3]
    direction, left = columns[MOST_SWEEPS], -beta[point]
    for j in range(beta.size):
        direction[j] = tableau[point, j]
    at = point if np.isnan(bound[point]) else -1
    low[point], high[point] = -np.inf, np.inf
    for count in range(MOST_SWEEPS):
        if at < 0:
            share, at = _first_limit(output, low, high, direction, left)
            add_multiple(output, share * left, direction)
            left *= 1 - share
        if at < 0:
            # A β that ends on its bound must be seen there, or it would seem to fix the intercept.
            dust = 1e-10 * abs(beta[point])
            for j in range(beta.size):
                value = -output[j] if np.isnan(bound[j]) else bound[j]
                value = box.lower[j] if value < box.lower[j] + dust else value
                beta[j] = box.upper[j] if value > box.upper[j] - dust else value
            beta[point] = 0.0
            return True
        leaves = np.isnan(bound[at])
        size += -1 if leaves else 1
        if not size:
            break
        pivot = columns[count]
        for j in range(beta.size):
            pivot[j] = tableau[at, j]
        for k in range(count):
            _sweep(pivot, at, columns[k], pivots[k, 0], pivots[k, 1])
        pivots[count, 0], pivots[count, 1] = at, -1 if leaves else 1
        _sweep(direction, point, pivot, at, pivots[count, 1])
        if at == point:
            bound[at] = 0.0
        elif leaves:
            nearer_lower = -2 * output[at] < box.lower[at] + box.upper[at]
            end = box.lower[at] if nearer_lower else box.upper[at]
            _set_limits(state, box, at, False, end, box.target[at])
        else:
            _set_limits(state, box, at, True, bound[at], 0.0)
        at = -1
    return False
