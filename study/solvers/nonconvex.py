"""Local minima of non-convex losses. Each λ starts from its own convex fit."""

import numpy as np

from ..fit_status import Status
from ..losses.corners import Corners
from ..numerics import TIE, FloatArray
from .box import solve_box, solve_kinks
from .newton import Iterate, descend
from .problem import BoxDual, Problem, Solutions

MOST_ROUNDS = 3000


def solve_smooth_nonconvex(problem: Problem, path: FloatArray) -> Solutions:
    """Damped Newton steps from the hinge's fit."""
    hinge = BoxDual(problem.y, *problem.bounds(0.0, 1.0))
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


def solve_nonconvex_pieces(problem: Problem, C: FloatArray) -> Solutions:
    """The concave-convex procedure, from the fit without the concave kinks, such as the hinge's."""
    kinks, slopes = _majorant(problem.corners, np.full(1, np.inf))
    solutions = solve_kinks(problem, kinks, slopes, C)
    for row in range(len(C)):
        fit = _concave_convex_procedure(problem, C[row : row + 1], solutions.take([row]))
        solutions.put(row, fit)
    solutions.gap[:] = np.nan
    solutions.status[solutions.status == Status.CERTIFIED] = Status.NO_CERTIFICATE
    return solutions


def _concave_convex_procedure(problem: Problem, C: FloatArray, fit: Solutions) -> Solutions:
    """Replace the concave part by its tangent at the fit, and refit. The objective cannot rise."""
    before, solved = np.inf, _majorant(problem.corners, np.full(1, np.inf))[1]
    for _ in range(MOST_ROUNDS):
        margin = problem.y * (fit.fitted[0] + fit.intercept[0])
        fit.objective = problem.objective(C, fit.coef, fit.fitted, margin[None])
        kinks, slopes = _majorant(problem.corners, margin)
        if (slopes == solved).all() or fit.objective[0] >= before * (1 - 1e-12):
            return fit
        before, solved = fit.objective[0], slopes
        fit = solve_kinks(problem, kinks, slopes, C)
    fit.status[:] = Status.INEXACT
    return fit


def _majorant(corners: Corners, margin: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The kinks of a convex loss that touches V from above at each margin, and its slopes."""
    jumps = np.diff(corners.slopes)
    convex = jumps > 0
    # A whole atom can lie on a kink, and rounding must not choose its side.
    last = corners.slopes[-1] - jumps[~convex] @ (margin < corners.kinks[~convex, None] - TIE)
    to_come = np.append(jumps[convex][::-1].cumsum()[::-1], 0.0)
    return corners.kinks[convex], last - to_come[:, None]
