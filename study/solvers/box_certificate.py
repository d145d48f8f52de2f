"""The duality gap of a piecewise-linear loss, computed afresh from β, whatever solver found it."""

import numpy as np

from ..kernels.gram import Gram
from ..numerics import FloatArray, compiled
from .problem import Box, Solutions


@compiled
def quantile_intercept(box: Box, residual: FloatArray) -> float:
    """Minimise Σ max(lower·(t - b), upper·(t - b)) over b, for the residuals t.

    That is a weighted quantile. Where a whole interval is optimal, take its midpoint.
    """
    order = np.argsort(residual, kind="mergesort")
    level, slack = box.upper.sum(), 1e-13 * (box.upper.sum() - box.lower.sum())
    passed, left, right = 0.0, 0, 0
    for i in order[:-1]:
        passed += box.upper[i] - box.lower[i]
        left += passed < level - slack
        right += passed <= level + slack
    return float(residual[order[left]] + residual[order[right]]) / 2


@compiled
def intercept_range(
    box: Box, beta: FloatArray, residual: FloatArray, dust: float
) -> tuple[float, float]:
    """At the optimum b is at least each residual whose β can rise, and at most each whose β can
    fall. Elsewhere the first bound exceeds the second."""
    low, high = -np.inf, np.inf
    for i in range(beta.size):
        low = max(low, residual[i] if beta[i] < box.upper[i] - dust else -np.inf)
        high = min(high, residual[i] if beta[i] > box.lower[i] + dust else np.inf)
    return low, high


@compiled
def best_intercept(box: Box, beta: FloatArray, residual: FloatArray) -> float:
    """A β that is optimal to rounding needs no sort."""
    largest = 0.0
    for value in beta:
        largest = max(largest, abs(value))
    low, high = intercept_range(box, beta, residual, 1e-12 * largest)
    return (low + high) / 2 if -np.inf < low - high < 1e-9 else quantile_intercept(box, residual)


@compiled
def box_gaps(
    box: Box,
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
    gram: Gram, box: Box, C: FloatArray, beta: FloatArray, stretch: float = 1.0
) -> Solutions:
    """The gap between β, which lies in the box, and the primal c = stretch·C·β."""
    coef = beta * (stretch * C)[:, None]
    fitted = gram.multiply(coef)
    sums = box_gaps(box, C, beta, fitted, gram.uncertainty(coef), stretch)
    return Solutions.graded(coef, fitted, *sums)
