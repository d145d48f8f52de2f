"""Leave-one-out for a loss with one kink. A homotopy makes most refits, and the active set the
rest. Each is certified by its own duality gap."""

import numpy as np

from ...fit_status import CERTIFIED_GAP
from ...numerics import EPSILON, FloatArray, compiled, require_square_memory
from ..active_set import empty_factor, follow_path
from ..box import solve_box
from ..box_certificate import best_intercept, box_gaps
from ..free_set import subtract_rows
from ..piecewise_linear import kink_boxes
from ..problem import Box, Problem
from .homotopy import MOST_SWEEPS, drive_to_zero, starting_state, swept

FAR = 1e3  # times the largest residual. A point that still stays in is left to a fresh fit


def left_out_of_box(problem: Problem, C: FloatArray, coef: FloatArray) -> FloatArray:
    gram, corners = problem.gram, problem.corners
    box, two_sided = kink_boxes(problem.y, problem.weight, corners.kinks, corners.slopes[:, None])
    values = np.full(coef.shape, np.nan)
    if not two_sided:
        return values
    require_square_memory(gram.n, copies=6.2)
    if not (gram.is_dense or problem.may_hold_matrix):  # an interior point's β is on no bound
        rising, position = np.unique(C, return_inverse=True)
        coef = solve_box(gram, box, rising, True).coef[position]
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
    box: Box,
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
    box: Box,
    C: FloatArray,
    whole: FloatArray,
    h: FloatArray,
    i: int,
    factor: FloatArray,
) -> FloatArray:
    """The point's box is cut at zero and its target moved far away, which drives its β there."""
    out = whole.copy().reshape(1, -1)
    if whole[i]:
        cut = Box(box.target.copy(), box.lower.copy(), box.upper.copy())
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
    box: Box,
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
