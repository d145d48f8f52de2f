"""The hinge and absolute families for 1 < q < 2, whose dual is smooth where the primal is not."""

import numpy as np

from ..losses.power import PowerLoss
from ..numerics import FloatArray
from .certificate import certify
from .interior_point import Dual, centre_of, solve_by_interior_point
from .problem import Box, Problem, Solutions


def solve_power_dual(problem: Problem, path: FloatArray) -> Solutions:
    """Here φ(β) = w (q - 1) (|β|/(wq))^(q/(q-1))."""
    loss, weight = problem.loss, problem.weight
    assert isinstance(loss, PowerLoss)
    assert loss.dual_range
    q, low = loss.q, loss.dual_range[0]
    # No point's loss exceeds nJ at f = 0, which bounds its slope. The box keeps φ from overflow.
    steepest = q * (2 * weight.sum() / weight) ** ((q - 1) / q)
    box = Box(problem.y, *problem.bounds(np.maximum(low, -steepest), steepest))
    start = centre_of(*problem.bounds(max(low, -1.0), 1.0))

    def derivatives(beta: FloatArray) -> tuple[FloatArray, FloatArray]:
        size = np.maximum(np.abs(beta) / (weight * q), 1e-100)
        shortfall = size ** (1 / (q - 1))
        return np.sign(beta) * shortfall, shortfall / (size * weight * q * (q - 1))

    def solve(C: FloatArray) -> Solutions:
        def judge(beta: FloatArray, intercept: float) -> Solutions:
            return certify(problem, C, C * beta[None], np.array([intercept]))

        return solve_by_interior_point(Dual(problem.gram, *box, C[0], judge, derivatives), start)

    return Solutions.joined([solve(C) for C in path[:, None]])
