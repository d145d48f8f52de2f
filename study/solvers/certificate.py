"""Duality gaps. Each is computed afresh from the coefficients, whatever solver found them."""

import numpy as np

from ..kernels.gram import Gram
from ..numerics import FloatArray, compiled
from .problem import Box, Problem, Solutions


def row_dot(left: FloatArray, right: FloatArray) -> FloatArray:
    return np.asarray(np.einsum("ij,ij->i", left, right))


def best_intercept(residual: FloatArray, lower: FloatArray, upper: FloatArray) -> FloatArray:
    """Minimise Σ max(lower·(t - b), upper·(t - b)) for each row t: a weighted quantile.

    Where a whole interval is optimal, take its midpoint.
    """
    order = np.argsort(residual, axis=1)
    passed = (upper - lower)[order].cumsum(axis=1)
    level, slack = upper.sum(), 1e-13 * passed[0, -1]
    rows, last = np.arange(len(residual)), residual.shape[1] - 1
    left = np.minimum((passed < level - slack).sum(axis=1), last)
    right = np.minimum((passed <= level + slack).sum(axis=1), last)
    return np.asarray((residual[rows, order[rows, left]] + residual[rows, order[rows, right]]) / 2)


@compiled
def optimal_pattern_intercept(
    y: FloatArray, fitted: FloatArray, beta: FloatArray, lower: FloatArray, upper: FloatArray
) -> FloatArray:
    """`best_intercept` without a sort, for rows that are optimal to rounding; NaN for the others.

    At the optimum b is at least each residual whose β can rise, and at most each whose β can fall.
    """
    out = np.empty(len(beta))
    for row in range(len(beta)):
        low, high, dust = -np.inf, np.inf, 0.0
        for i in range(y.size):
            dust = max(dust, 1e-12 * abs(beta[row, i]))
        for i in range(y.size):
            residual = y[i] - fitted[row, i]
            low = max(low, residual if beta[row, i] < upper[i] - dust else -np.inf)
            high = min(high, residual if beta[row, i] > lower[i] + dust else np.inf)
        out[row] = (low + high) / 2 if -np.inf < low - high < 1e-9 else np.nan
    return out


@compiled
def box_sums(
    y: FloatArray,
    fitted: FloatArray,
    beta: FloatArray,
    lower: FloatArray,
    upper: FloatArray,
    intercept: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """For each row: the loss, its excess over the dual's bound on it, and β'h/2."""
    losses, gaps, penalties = np.empty(len(beta)), np.empty(len(beta)), np.empty(len(beta))
    for row in range(len(beta)):
        loss = gap = penalty = imbalance = 0.0
        for i in range(y.size):
            residual = y[i] - fitted[row, i] - intercept[row]
            slope = upper[i] if residual > 0 else lower[i]
            loss += slope * residual
            gap += (slope - beta[row, i]) * residual
            penalty += beta[row, i] * fitted[row, i]
            imbalance += beta[row, i]
        losses[row], penalties[row] = loss, penalty / 2
        gaps[row] = gap + abs(intercept[row] * imbalance)
    return losses, gaps, penalties


def certify_box(
    gram: Gram, box: Box, C: FloatArray, beta: FloatArray, stretch: float = 1.0
) -> Solutions:
    """The gap between β, which lies in the box, and the primal c = stretch·C·β."""
    y, lower, upper = box
    coef = beta * (stretch * C)[:, None]
    fitted = gram.multiply(coef)
    intercept = optimal_pattern_intercept(y, fitted, beta, lower, upper)
    if (unsettled := np.isnan(intercept)).any():
        intercept[unsettled] = best_intercept(y - fitted[unsettled], lower, upper)
    loss, gap, penalty = box_sums(y, fitted, beta, lower, upper, intercept)
    penalty *= stretch
    gap += np.abs(penalty) * (1 - 1 / stretch) ** 2 + gram.uncertainty(coef) / (2 * C)
    return Solutions.graded(coef, fitted, intercept, loss + penalty, gap)


def certify(problem: Problem, C: FloatArray, coef: FloatArray, intercept: FloatArray) -> Solutions:
    """For any convex loss: the Fenchel-Young gaps, plus the distance of c from a dual point."""
    gram, y, weight, loss = problem.gram, problem.y, problem.weight, problem.loss
    fitted = gram.multiply(coef)
    margin = y * (fitted + intercept[:, None])
    values = loss.value(margin)
    if loss.dual_range is None:
        slope = -loss.derivative(margin)
        shrink = balancing_factors(y * weight * slope)
        a = shrink * slope
        # G(slope) is known from the tangent, and G(ta) ≥ t G(a) since G is concave and V ≥ 0.
        dual = shrink * (values + slope * margin)
    else:
        a = np.clip(y * coef / (weight * C[:, None]), *loss.dual_range)
        a *= balancing_factors(y * weight * a)
        dual = loss.dual(a)
    dual_coef = y * weight * a * C[:, None]
    apart = coef - dual_coef
    distance = np.abs(row_dot(apart, gram.multiply(apart))) + gram.uncertainty(dual_coef)
    gap = np.abs((values - dual + a * margin) @ weight) + distance / (2 * C)
    objective = values @ weight + row_dot(coef, fitted) / (2 * C)
    return Solutions.graded(coef, fitted, intercept, objective, gap)


def held_to_tangents(problem: Problem, solutions: Solutions) -> Solutions:
    """The gap of a user's loss rests on its tangents lying below it. Add what they do not."""
    loss = problem.loss
    margin = problem.y * (solutions.fitted + solutions.intercept[:, None])
    values, slope, above = loss.value(margin), loss.derivative(margin), np.zeros_like(margin)
    for step in np.outer(4.0 ** np.arange(-7, 4), [-1, 1]).ravel():
        with np.errstate(all="ignore"):
            above = np.fmax(above, values + step * slope - loss.value(margin + step))
    return solutions.regraded(0.0, above @ problem.weight)


def balancing_factors(beta: FloatArray) -> FloatArray:
    """Factors in [0, 1] that shrink the heavier sign of each row until the row sums to zero."""
    above = np.maximum(beta, 0).sum(axis=1, keepdims=True)
    below = np.maximum(-beta, 0).sum(axis=1, keepdims=True)
    own = np.where(beta > 0, above, below)
    return np.asarray(
        np.divide(np.minimum(above, below), own, out=np.ones_like(own), where=own > 0)
    )
