"""Duality gaps. Each is computed afresh from the coefficients, whatever solver found them."""

import numpy as np

from ..kernels.gram import Gram
from ..losses import MarginLoss
from ..numerics import FloatArray, compiled
from ..numerics.sorting import stable_order
from .problem import BoxDual, Problem, Solutions

# Smooth losses


def certify(problem: Problem, C: FloatArray, coef: FloatArray, intercept: FloatArray) -> Solutions:
    """For any convex loss: the Fenchel-Young gaps, plus the distance of c from a dual point."""
    gram = problem.gram
    fitted = gram.multiply(coef)
    dual_coef, loss, gap = np.empty_like(coef), np.empty(len(C)), np.empty(len(C))
    step = max(1, 2**14 // gram.n)  # so that the temporary arrays stay in the cache
    for rows in (slice(start, start + step) for start in range(0, len(C), step)):
        margin = problem.y * (fitted[rows] + intercept.reshape(len(C), -1)[rows])
        beta, loss[rows], gap[rows] = _dual_point(problem, margin, coef[rows] / C[rows, None])
        dual_coef[rows] = beta * C[rows, None]
    distance = gram.uncertainty(dual_coef)
    dual_coef -= coef
    distance += np.abs(gram.norm2(dual_coef))
    objective = loss + np.einsum("ij,ij->i", coef, fitted) / (2 * C)
    return Solutions.graded(coef, fitted, intercept, objective, gap + distance / (2 * C))


def _dual_point(problem: Problem, margin: FloatArray, near: FloatArray) -> tuple[FloatArray, ...]:
    """For each row: a feasible β, the loss, and the sum of their Fenchel-Young gaps."""
    loss, signed = problem.loss, problem.y * problem.weight
    values = loss.value(margin)
    if loss.dual_range is None:
        slope = -loss.derivative(margin)
        shrink = problem.balancing_factors(signed * slope)
        a = shrink * slope
        # G(slope) is known from the tangent, and G(ta) ≥ t G(a) since G is concave and V ≥ 0.
        dual = shrink * (values + slope * margin)
    else:
        a = np.clip(near / signed, *loss.dual_range)
        a *= problem.balancing_factors(signed * a)
        dual = loss.dual(a)
    gap = np.abs((values - dual + a * margin) @ problem.weight)
    return signed * a, values @ problem.weight, gap


def middle_intercepts(
    loss: MarginLoss, y: FloatArray, weight: FloatArray, h: FloatArray, intercept: FloatArray
) -> FloatArray:
    """Where every margin lies on a straight piece of a smooth loss, a whole interval of b can be
    optimal. Take its midpoint, as for the hinge. `h` has a row for each fit."""

    def slope(rows: FloatArray, b: FloatArray) -> FloatArray:
        return np.asarray(loss.derivative(y * (rows + b[:, None])) @ (y * weight))

    level = 1e-13 * np.abs(loss.derivative(y * (h + intercept[:, None]))) @ weight
    beside = np.abs([slope(h, intercept + side * 1e-5) for side in (1, -1)])
    if not (is_flat := (beside <= level).any(axis=0) & (level > 0)).any():
        return intercept
    rows, ends = h[is_flat], []
    for side in (1, -1):
        end = intercept[is_flat] - side * 1e-5
        for step in side * 2.0 ** np.arange(10, -45, -1):
            end = end + step * (side * slope(rows, end + step) <= level[is_flat])
        ends.append(end)
    middle = intercept.copy()
    middle[is_flat] = (ends[0] + ends[1]) / 2
    return middle


def held_to_tangents(problem: Problem, solutions: Solutions) -> Solutions:
    """The gap of a user's loss rests on its tangents lying below it. Add what they do not."""
    loss = problem.loss
    if not loss.is_own or loss.has_exact_slopes:
        return solutions
    margin = problem.y * (solutions.fitted + solutions.intercept.reshape(len(solutions.gap), -1))
    return solutions.regraded(0.0, excess_of_tangents(loss, margin) @ problem.weight)


def excess_of_tangents(loss: MarginLoss, margin: FloatArray) -> FloatArray:
    """How far the tangent at each margin rises above the loss."""
    values, slope, above = loss.value(margin), loss.derivative(margin), np.zeros_like(margin)
    for step in np.outer(4.0 ** np.arange(-7, 4), [-1, 1]).ravel():
        with np.errstate(all="ignore"):
            above = np.fmax(above, values + step * slope - loss.value(margin + step))
    return above


# Piecewise-linear losses


@compiled
def quantile_intercept(box: BoxDual, residual: FloatArray) -> float:
    """Minimise Σ max(lower·(t - b), upper·(t - b)) over b, for the residuals t.

    That is a weighted quantile. Where a whole interval is optimal, take its midpoint.
    """
    order = stable_order(residual)
    level, slack = box.upper.sum(), 1e-13 * (box.upper.sum() - box.lower.sum())
    passed, left, right = 0.0, 0, 0
    for i in order[:-1]:
        passed += box.upper[i] - box.lower[i]
        left += passed < level - slack
        right += passed <= level + slack
    return float(residual[order[left]] + residual[order[right]]) / 2


@compiled
def intercept_range(
    box: BoxDual, beta: FloatArray, residual: FloatArray, dust: float
) -> tuple[float, float]:
    """At the optimum b is at least each residual whose β can rise, and at most each whose β can
    fall. Elsewhere the first bound exceeds the second."""
    low, high = -np.inf, np.inf
    for i in range(beta.size):
        low = max(low, residual[i] if beta[i] < box.upper[i] - dust else -np.inf)
        high = min(high, residual[i] if beta[i] > box.lower[i] + dust else np.inf)
    return low, high


@compiled
def best_intercept(box: BoxDual, beta: FloatArray, residual: FloatArray) -> float:
    """A β that is optimal to rounding needs no sort."""
    largest = 0.0
    for value in beta:
        largest = max(largest, abs(value))
    low, high = intercept_range(box, beta, residual, 1e-12 * largest)
    return (low + high) / 2 if -np.inf < low - high < 1e-9 else quantile_intercept(box, residual)


@compiled
def box_gaps(
    box: BoxDual,
    C: FloatArray,
    beta: FloatArray,
    fitted: FloatArray,
    uncertainty: FloatArray,
    stretch: float,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """For each row: the intercept, the objective and the absolute gap."""
    target, lower, upper = box
    intercepts, objectives, gaps = np.empty(C.size), np.empty(C.size), np.empty(C.size)
    residual = np.empty(target.size)
    for row in range(C.size):
        for i in range(target.size):
            residual[i] = target[i] - fitted[row, i]
        intercept = best_intercept(box, beta[row], residual)
        loss = gap = penalty = imbalance = 0.0
        for i in range(target.size):
            shortfall = residual[i] - intercept
            slope = upper[i] if shortfall > 0 else lower[i]
            loss += slope * shortfall
            gap += (slope - beta[row, i]) * shortfall
            penalty += beta[row, i] * fitted[row, i]
            imbalance += beta[row, i]
        penalty *= stretch / 2
        gap += abs(intercept * imbalance) + abs(penalty) * (1 - 1 / stretch) ** 2
        intercepts[row], objectives[row] = intercept, loss + penalty
        gaps[row] = gap + uncertainty[row] / (2 * C[row])
    return intercepts, objectives, gaps


def certify_box(
    gram: Gram, box: BoxDual, C: FloatArray, beta: FloatArray, stretch: float = 1.0
) -> Solutions:
    """The gap between β, which lies in the box, and the primal c = stretch·C·β."""
    coef = beta * (stretch * C)[:, None]
    fitted = gram.multiply(coef)
    sums = box_gaps(box, C, beta, fitted, gram.uncertainty(coef), stretch)
    return Solutions.graded(coef, fitted, *sums)
