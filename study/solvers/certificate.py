"""Duality gaps of smooth losses. Each is computed afresh from the coefficients."""

import numpy as np

from ..losses import MarginLoss
from ..numerics import FloatArray
from .problem import Problem, Solutions


def certify(problem: Problem, C: FloatArray, coef: FloatArray, intercept: FloatArray) -> Solutions:
    """For any convex loss: the Fenchel-Young gaps, plus the distance of c from a dual point."""
    gram = problem.gram
    fitted = gram.multiply(coef)
    dual_coef, loss, gap = np.empty_like(coef), np.empty(len(C)), np.empty(len(C))
    step = max(1, 2**14 // gram.n)  # so that the temporary arrays stay in the cache
    for rows in (slice(start, start + step) for start in range(0, len(C), step)):
        margin = problem.y * (fitted[rows] + intercept[rows, None])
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
        shrink = balancing_factors(signed * slope)
        a = shrink * slope
        # G(slope) is known from the tangent, and G(ta) ≥ t G(a) since G is concave and V ≥ 0.
        dual = shrink * (values + slope * margin)
    else:
        a = np.clip(near / signed, *loss.dual_range)
        a *= balancing_factors(signed * a)
        dual = loss.dual(a)
    gap = np.abs((values - dual + a * margin) @ problem.weight)
    return signed * a, values @ problem.weight, gap


def held_to_tangents(problem: Problem, solutions: Solutions) -> Solutions:
    """The gap of a user's loss rests on its tangents lying below it. Add what they do not."""
    margin = problem.y * (solutions.fitted + solutions.intercept[:, None])
    return solutions.regraded(0.0, excess_of_tangents(problem.loss, margin) @ problem.weight)


def excess_of_tangents(loss: MarginLoss, margin: FloatArray) -> FloatArray:
    """How far the tangent at each margin rises above the loss."""
    values, slope, above = loss.value(margin), loss.derivative(margin), np.zeros_like(margin)
    for step in np.outer(4.0 ** np.arange(-7, 4), [-1, 1]).ravel():
        with np.errstate(all="ignore"):
            above = np.fmax(above, values + step * slope - loss.value(margin + step))
    return above


def balancing_factors(beta: FloatArray) -> FloatArray:
    """Factors in [0, 1] that shrink the heavier sign of each row until the row sums to zero."""
    excess = beta.sum(axis=1, keepdims=True)
    heavier = (np.abs(beta).sum(axis=1, keepdims=True) + np.abs(excess)) / 2
    cut = np.minimum(np.abs(excess) / np.maximum(heavier, 1e-300), 1)
    return np.asarray(1 - cut * (beta * np.sign(excess) > 0))
