"""Leave-one-out for a loss with one kink. Each refit is certified by its own duality gap.

A homotopy moves one point's β to zero while all the others stay optimal. Where it gives up, the
active set makes the refit.

The homotopy's tableau is CK, swept on the free points and the intercept. Its inputs are f at the
free points and β at the others; its outputs are -β at the free points and f at the others. A point
that changes sides is one more sweep. Those are few, so they are kept as a list and applied to
single columns.
"""

import numpy as np
from scipy.linalg import lapack

from ...fit_status import CERTIFIED_GAP
from ...numerics import EPSILON, BoolArray, FloatArray, IntArray, compiled, require_square_memory
from ..active_set import empty_factor, follow_path, subtract_rows
from ..box import kink_boxes, solve_with_matrix
from ..certificate import best_intercept, box_gaps
from ..problem import BoxDual, Problem
from ..updated_cholesky import add_multiple

FAR = 1e3  # times the largest residual. A point that still stays in is left to a fresh fit
MOST_SWEEPS = 64


def left_out_of_box(problem: Problem, C: FloatArray, coef: FloatArray) -> FloatArray:
    gram, corners = problem.gram, problem.corners
    box, two_sided = kink_boxes(problem.y, problem.weight, corners.kinks, corners.slopes[:, None])
    values = np.full(coef.shape, np.nan)
    if not two_sided:
        return values
    require_square_memory(gram.n, copies=6.2)
    if not (gram.is_dense or problem.may_hold_matrix):  # an interior point's β is on no bound
        rising, position = np.unique(C, return_inverse=True)
        coef = solve_with_matrix(gram, box, rising).coef[position]
    betas = coef / C[:, None]
    dust = 1e-12 * np.abs(betas).max(axis=1, keepdims=True)
    for bound in (box.lower, box.upper):
        np.copyto(betas, bound, where=np.abs(betas - bound) <= dust)
    K, rounding = gram.matrix, EPSILON * gram.scale + gram.defect
    for row, beta in enumerate(betas):
        free = (box.lower < beta) & (beta < box.upper)
        tableau = swept(K, C[row], free) if free.sum() > 1 else np.empty((0, 0))
        _refit_each(K, gram.scale, rounding, box, C[row : row + 1], beta, tableau, values[row])
    return values


@compiled
def _refit_each(
    K: FloatArray,
    rho: float,
    rounding: float,
    box: BoxDual,
    C: FloatArray,
    whole: FloatArray,
    tableau: FloatArray,
    values: FloatArray,
) -> None:
    """Fill `values` where a refit is certified. `whole` is the whole sample's β."""
    n, h = whole.size, C[0] * np.dot(K, whole)
    f = h + best_intercept(box, whole, box.target - h)
    start = starting_state(box, whole, f)
    size = np.isnan(start[3]).sum()
    state, beta, factor = np.empty_like(start), np.empty(n), empty_factor(n)
    columns, pivots = np.empty((MOST_SWEEPS + 1, n)), np.empty((MOST_SWEEPS, 2), np.int64)
    for i in range(n):
        if whole[i] == 0 and not np.isnan(start[3, i]) and size:
            values[i] = f[i]  # h stays, and the free points hold the intercept
            continue
        _copy(beta, whole)
        if len(tableau):
            _copy(state.ravel(), start.ravel())
            if drive_to_zero(tableau, box, size, i, state, columns, pivots, beta):
                values[i] = _certified(K, rounding, box, C, whole, h, i, beta)
        if np.isnan(values[i]):
            beta = _by_active_set(K, rho, box, C, whole, h, i, factor)
            values[i] = _certified(K, rounding, box, C, whole, h, i, beta)


@compiled
def _by_active_set(
    K: FloatArray,
    rho: float,
    box: BoxDual,
    C: FloatArray,
    whole: FloatArray,
    h: FloatArray,
    i: int,
    factor: FloatArray,
) -> FloatArray:
    """The point's box is cut at zero and its target moved far away, which drives its β there."""
    out = whole.copy().reshape(1, -1)
    if whole[i]:
        cut = BoxDual(box.target.copy(), box.lower.copy(), box.upper.copy())
        (cut.lower if whole[i] > 0 else cut.upper)[i] = 0.0
        residual = box.target - h
        shift = FAR * (1 + np.abs(residual).max()) * np.sign(whole[i])
        cut.target[i] -= shift
        residual[i] -= shift
        follow_path(K, rho, cut, C, whole.copy(), residual, factor, False, False, out)
    return np.asarray(out[0])


@compiled
def _certified(
    K: FloatArray,
    rounding: float,
    box: BoxDual,
    C: FloatArray,
    whole: FloatArray,
    h: FloatArray,
    i: int,
    beta: FloatArray,
) -> float:
    """f at the point i, if `beta` solves the problem without it. Else NaN."""
    fitted, rows, amounts = h.copy(), np.empty(h.size, np.int64), np.empty(h.size)
    count, squares = 0, 0.0
    for j in range(h.size):
        squares += beta[j] ** 2
        rows[count], amounts[count] = j, C[0] * (whole[j] - beta[j])
        count += beta[j] != whole[j]
    subtract_rows(fitted, K, rows, count, amounts)
    ends = box.lower[i], box.upper[i]
    box.lower[i] = box.upper[i] = 0.0
    doubt = rounding * squares * C * C
    b, objective, gap = box_gaps(box, C, beta.reshape(1, -1), fitted.reshape(1, -1), doubt, 1.0)
    box.lower[i], box.upper[i] = ends
    solved = beta[i] == 0 and abs(gap[0]) <= CERTIFIED_GAP * objective[0]
    return float(fitted[i] + b[0]) if solved else np.nan


@compiled
def _copy(target: FloatArray, source: FloatArray) -> None:
    """Numba's own assignment of a slice is several times slower."""
    for i in range(target.size):
        target[i] = source[i]


# The homotopy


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
def _set_limits(state: FloatArray, box: BoxDual, j: int, free: bool, beta: float, f: float) -> None:
    """The rows of `state` are the outputs, their two limits, and the β of bound points or NaN."""
    if free:
        state[0, j], state[1, j], state[2, j] = -beta, -box.upper[j], -box.lower[j]
    elif beta <= box.lower[j]:
        state[0, j], state[1, j], state[2, j] = f, box.target[j], np.inf
    else:
        state[0, j], state[1, j], state[2, j] = f, -np.inf, box.target[j]
    state[3, j] = np.nan if free else beta


@compiled
def starting_state(box: BoxDual, beta: FloatArray, f: FloatArray) -> FloatArray:
    state = np.empty((4, beta.size))
    for j in range(beta.size):
        _set_limits(state, box, j, box.lower[j] < beta[j] < box.upper[j], beta[j], f[j])
    return state


@compiled
def drive_to_zero(
    tableau: FloatArray,
    box: BoxDual,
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
