"""Local minima of non-convex losses. Each λ starts from its own hinge fit."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..fit_status import Status
from ..losses.power import Hinge
from ..numerics import FloatArray
from .box import solve_box
from .newton import Point, descend
from .problem import Problem, Solutions

MOST_ROUNDS = 3000


def solve_ramp(problem: Problem, costs: FloatArray) -> Solutions:
    return _from_hinge(problem, costs, _concave_convex_procedure)


def solve_smooth_nonconvex(problem: Problem, costs: FloatArray) -> Solutions:
    return _from_hinge(problem, costs, _damped_newton)


def _from_hinge(
    problem: Problem, costs: FloatArray, improve: Callable[[Problem, float, Point], bool]
) -> Solutions:
    solutions = solve_box(replace(problem, loss=Hinge()), costs)
    for row, C in enumerate(costs.tolist()):
        point = Point(solutions.coef[row], solutions.fitted[row], float(solutions.intercept[row]))
        settled = improve(problem, C, point)
        solutions.coef[row], solutions.intercept[row] = point.coef, point.intercept
        solutions.fitted[row] = point.fitted = problem.gram.multiply(point.coef[None])[0]
        solutions.objective[row] = point.objective(problem, C)
        solutions.status[row] = Status.NO_CERTIFICATE if settled else Status.INEXACT
    solutions.gap[:] = np.nan
    return solutions


def _concave_convex_procedure(problem: Problem, C: float, point: Point) -> bool:
    """The ramp is the hinge less max(-z, 0). Replacing that part by its tangent shifts the dual
    box of each misclassified point from [0, 1] to [-1, 0], and the objective cannot rise."""
    wrong, exact = np.zeros(problem.gram.n, dtype=bool), True
    for _ in range(MOST_ROUNDS):
        now_wrong = point.margin(problem) < 0
        if np.array_equal(now_wrong, wrong):
            return exact
        wrong, before = now_wrong, point.objective(problem, C)
        lower, upper = problem.box(-1.0 * wrong, 1.0 - wrong)
        if not lower.any() or not upper.any():
            # One class is given up, so a constant of the other's sign is best.
            point.coef, point.fitted = np.zeros(len(wrong)), np.zeros(len(wrong))
            point.intercept = 1.0 if upper.any() else -1.0
            return True
        solution = solve_box(problem, np.array([C]), (lower, upper))
        point.coef, point.fitted = solution.coef[0], solution.fitted[0]
        point.intercept, exact = solution.intercept[0], bool(solution.status[0] == Status.CERTIFIED)
        if point.objective(problem, C) >= before * (1 - 1e-12):
            return exact
    return False


def _damped_newton(problem: Problem, C: float, point: Point) -> bool:
    for _ in range(MOST_ROUNDS):
        # A little curvature everywhere keeps the step finite where the loss is concave.
        damping = 1e-3 * float(np.abs(problem.loss.derivative(point.margin(problem))).mean())
        if descend(problem, C, point, damping) <= 1e-12 * point.objective(problem, C):
            return True
    return False
