"""Paths of the losses that are solved in the dual: the hinge and absolute families below q = 2."""

from functools import partial
from typing import cast

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..losses.power import PowerLoss
from ..numerics import FloatArray
from .active_set import solve_by_active_set
from .certificate import certify, certify_box
from .interior_point import Dual, centre_of, solve_by_interior_point
from .problem import Problem, Solutions


def active_set_is_cheaper(n: int, path_length: int) -> bool:
    """A whole path costs the active set about n², and each fit costs an interior point about n."""
    return n <= min(600 + 70 * path_length, 2500)


def solve_box(
    problem: Problem, costs: FloatArray, bounds: tuple[FloatArray, ...] | None = None
) -> Solutions:
    gram, y = problem.gram, problem.y
    lower, upper = bounds or problem.box(*cast(tuple[float, float], problem.loss.dual_range))
    judge = partial(certify_box, gram, y, lower, upper)

    def by_interior_point(C: FloatArray) -> Solutions:
        dual = Dual(gram, y, lower, upper, C[0], lambda beta, _: judge(C, beta[None]))
        return solve_by_interior_point(dual, centre_of(lower, upper))

    if not (gram.is_dense or problem.may_hold_matrix):
        return Solutions.joined([by_interior_point(C) for C in costs[:, None]])
    by_active_set = partial(solve_by_active_set, gram.matrix, gram.scale, y, lower, upper)
    betas = by_active_set(costs)
    solutions = judge(costs, betas)
    for row in np.flatnonzero(solutions.gap > CERTIFIED_GAP / 2).tolist():
        C = costs[row : row + 1]
        beta = by_active_set(C, betas[row])  # a restart sheds the rounding gathered on the path
        # With a tiny objective, margins that are short of 1 by rounding make up the whole gap.
        for stretch in (1.0, 1 + 1e-13, 1 + 1e-11, 1 + 1e-9, 1 + 2e-8):
            solutions.keep_better(row, judge(C, beta, stretch))
            if solutions.gap[row] <= CERTIFIED_GAP / 2:
                break
        if solutions.gap[row] > CERTIFIED_GAP:
            solutions.keep_better(row, by_interior_point(C))
    return solutions


def solve_power_dual(problem: Problem, costs: FloatArray) -> Solutions:
    """For q > 1, where φ(β) = w (q - 1) (|β|/(wq))^(q/(q-1))."""
    loss, weight = cast(PowerLoss, problem.loss), problem.weight
    q, (low, _) = loss.q, cast(tuple[float, float], loss.dual_range)
    # No point's loss exceeds nJ at f = 0, which bounds its slope. The box keeps φ from overflow.
    steepest = q * (2 * weight.sum() / weight) ** ((q - 1) / q)
    lower, upper = problem.box(np.maximum(low, -steepest), steepest)
    start = centre_of(*problem.box(max(low, -1.0), 1.0))

    def bend(beta: FloatArray) -> tuple[FloatArray, FloatArray]:
        size = np.maximum(np.abs(beta) / (weight * q), 1e-100)
        shortfall = size ** (1 / (q - 1))
        return np.sign(beta) * shortfall, shortfall / (size * weight * q * (q - 1))

    def solve(C: FloatArray) -> Solutions:
        def judge(beta: FloatArray, intercept: float) -> Solutions:
            return certify(problem, C, C * beta[None], np.array([intercept]))

        dual = Dual(problem.gram, problem.y, lower, upper, C[0], judge, bend)
        return solve_by_interior_point(dual, start)

    return Solutions.joined([solve(C) for C in costs[:, None]])
