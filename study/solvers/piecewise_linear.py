"""Piecewise-linear losses, as one box of dual variables for each convex kink."""

import numpy as np

from ..fit_status import Status
from ..kernels.operators import make_gram
from ..losses.corners import Corners
from ..numerics import FloatArray, compiled
from .box import solve_box
from .problem import Box, Problem, Solutions

MOST_ROUNDS = 3000


def solve_convex_pieces(problem: Problem, C: FloatArray) -> Solutions:
    corners = problem.corners
    solutions = _solve_kinks(problem, corners.kinks, corners.slopes[:, None], C)
    if not problem.loss.is_own:
        return solutions
    # The corners were read at some margins. The loss itself has the last word at the fitted ones.
    margin = problem.y * (solutions.fitted + solutions.intercept[:, None])
    values, assumed = problem.loss.value(margin), corners.value(margin)
    surplus = (values - assumed) @ problem.weight + corners.heights.min() * problem.weight.sum()
    return solutions.regraded(surplus, np.abs(values - assumed) @ problem.weight)


def solve_nonconvex_pieces(problem: Problem, C: FloatArray) -> Solutions:
    """Local minima. Each starts from the fit without the concave kinks, such as the hinge's."""
    kinks, slopes = _majorant(problem.corners, np.full(1, np.inf))
    solutions = _solve_kinks(problem, kinks, slopes, C)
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
        fit = _solve_kinks(problem, kinks, slopes, C)
    fit.status[:] = Status.INEXACT
    return fit


def _majorant(corners: Corners, margin: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The kinks of a convex loss that touches V from above at each margin, and its slopes."""
    jumps = np.diff(corners.slopes)
    convex = jumps > 0
    last = corners.slopes[-1] - jumps[~convex] @ (margin < corners.kinks[~convex, None])
    to_come = np.append(jumps[convex][::-1].cumsum()[::-1], 0.0)
    return corners.kinks[convex], last - to_come[:, None]


@compiled
def kink_boxes(
    y: FloatArray, weight: FloatArray, kinks: FloatArray, slopes: FloatArray
) -> tuple[Box, bool]:
    """A copy of the sample for each kink, and whether β can take both signs.

    A kink's box spans its share of the falling slopes and of the rising ones, so it holds zero.
    """
    size = kinks.size * y.size
    box, below, above = Box(np.empty(size), np.empty(size), np.empty(size)), False, False
    for k in range(kinks.size):
        for i in range(y.size):
            own = min(i, slopes.shape[1] - 1)
            left, right, at = slopes[k, own], slopes[k + 1, own], k * y.size + i
            rising = y[i] * weight[i] * (max(left, 0.0) - max(right, 0.0))
            falling = y[i] * weight[i] * (min(right, 0.0) - min(left, 0.0))
            box.target[at] = y[i] * kinks[k]
            box.lower[at], box.upper[at] = min(rising, falling), max(rising, falling)
            below, above = below or box.lower[at] < 0, above or box.upper[at] > 0
    return box, below and above


def _solve_kinks(
    problem: Problem, kinks: FloatArray, slopes: FloatArray, C: FloatArray
) -> Solutions:
    """`slopes` has a row for each piece, and one column or one for each point.

    The objective counts each loss from its minimum.
    """
    gram, copies = problem.gram, len(kinks)
    box, two_sided = kink_boxes(problem.y, problem.weight, kinks, slopes)
    if not two_sided:
        # One class is given up, so a constant beyond every kink is best.
        intercept = np.full(len(C), box.target.max() if box.upper.any() else box.target.min())
        nothing = np.zeros((2, len(C), gram.n))
        return Solutions.graded(nothing[0], nothing[1], intercept, 0 * C, 0 * C)
    if copies == 1:
        return solve_box(gram, box, C, problem.may_hold_matrix)
    most_rank = 0 if gram.is_dense else None
    repeated = make_gram(gram.kernel, np.tile(gram.x, (copies, 1)), most_rank=most_rank)
    solutions = solve_box(repeated, box, C, problem.may_hold_matrix)
    solutions.coef = solutions.coef.reshape(len(C), copies, gram.n).sum(axis=1)
    solutions.fitted = solutions.fitted[:, : gram.n]
    return solutions
