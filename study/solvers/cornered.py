"""Convex losses that are curved and also have a corner, where Newton's method would zigzag.

It gets the loss's Moreau envelope instead, in rounds of the method of multipliers.
"""

from dataclasses import replace

import numpy as np

from ..numerics import FloatArray
from .certificate import certify
from .newton import MOST_STEPS, Iterate, descend, warm_up_path
from .problem import WANTED_GAP, Problem, Solutions
from .sparse.multipliers import GROWTH, MOST_ROUNDS, STIFFEST, RoundedCurve


def solve_cornered(problem: Problem, path: FloatArray) -> Solutions:
    n, solutions, previous = problem.gram.n, [], None
    fit, a = Iterate(np.zeros(n), np.zeros(n), 0.0), np.zeros(n)
    for C in path.tolist():
        for stage in warm_up_path(problem, previous, C):
            a = _round(problem, stage, fit, a, 1.0)
        stiffness, best, stalls, previous = 1.0, None, 0, C
        for _ in range(MOST_ROUNDS):
            a = _round(problem, C, fit, a, stiffness)
            coef = np.where(a == 0, 0.0, fit.coef)
            latest = certify(problem, np.array([C]), coef[None], np.array([fit.intercept]))
            best = best or latest
            stalls += stiffness == STIFFEST and latest.gap[0] > best.gap[0] / 2
            best = latest if latest.gap[0] < best.gap[0] else best
            if best.gap[0] <= WANTED_GAP or stalls > 4:
                break
            stiffness = min(stiffness * GROWTH, STIFFEST)
        assert best is not None
        solutions.append(best)
    return Solutions.joined(solutions)


def _round(problem: Problem, C: float, fit: Iterate, a: FloatArray, stiffness: float) -> FloatArray:
    """Move `fit` to the envelope's minimum, and return the next multipliers."""
    envelope = RoundedCurve(problem.loss, a, stiffness * (np.abs(a).max() or 1.0))
    smooth = replace(problem, loss=envelope)  # type: ignore[arg-type]
    fit.fitted = problem.gram.multiply(fit.coef[None])[0]
    for _ in range(MOST_STEPS):
        if descend(smooth, C, fit) <= 1e-13 * fit.objective(smooth, C):
            break
    return -envelope.derivative(fit.margin(problem))
