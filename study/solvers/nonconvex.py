"""Local minima of smooth non-convex losses. Each λ starts from its own hinge fit."""

import numpy as np

from ..fit_status import Status
from ..numerics import FloatArray
from .box import solve_box
from .newton import Iterate, descend
from .problem import Box, Problem, Solutions

MOST_ROUNDS = 3000


def solve_smooth_nonconvex(problem: Problem, path: FloatArray) -> Solutions:
    hinge = Box(problem.y, *problem.bounds(0.0, 1.0))
    solutions = solve_box(problem.gram, hinge, path, problem.may_hold_matrix)
    for row, C in enumerate(path.tolist()):
        fit = Iterate(solutions.coef[row], solutions.fitted[row], float(solutions.intercept[row]))
        settled = _damped_newton(problem, C, fit)
        solutions.coef[row], solutions.intercept[row] = fit.coef, fit.intercept
        solutions.fitted[row] = fit.fitted = problem.gram.multiply(fit.coef[None])[0]
        solutions.objective[row] = fit.objective(problem, C)
        solutions.status[row] = Status.NO_CERTIFICATE if settled else Status.INEXACT
    solutions.gap[:] = np.nan
    return solutions


def _damped_newton(problem: Problem, C: float, fit: Iterate) -> bool:
    for _ in range(MOST_ROUNDS):
        # A little curvature everywhere keeps the step finite where the loss is concave.
        damping = 1e-3 * float(np.abs(problem.loss.derivative(fit.margin(problem))).mean())
        if descend(problem, C, fit, damping) <= 1e-12 * fit.objective(problem, C):
            return True
    return False
