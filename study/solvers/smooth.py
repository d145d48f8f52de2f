"""Paths of smooth convex losses: which form of Newton's method runs, and what follows a miss."""

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..kernels.low_rank_gram import LowRankGram
from ..numerics import FloatArray
from .certificate import certify
from .feature_newton import solve_in_features
from .newton import Iterate, converge, solve_by_newton
from .problem import WANTED_GAP, Problem, Solutions


def solve_smooth(problem: Problem, path: FloatArray) -> Solutions:
    gram = problem.gram
    if not isinstance(gram, LowRankGram):
        return solve_by_newton(problem, path)
    with np.errstate(over="ignore", invalid="ignore"):
        solutions = certify(problem, path, *solve_in_features(problem, gram.features, path))
    for row in np.flatnonzero(solutions.gap > 10 * WANTED_GAP).tolist():
        if solutions.gap[row] < 1e-3:
            fit = solutions.take([row])
            start = Iterate(fit.coef[0], fit.fitted[0], fit.intercept[0])
            solutions.keep_better(row, converge(problem, path[row], start))
    if missed := np.flatnonzero(solutions.gap > CERTIFIED_GAP).tolist():
        again = solve_by_newton(problem, path[missed])
        for place, row in enumerate(missed):
            if not solutions.gap[row] < again.gap[place]:
                solutions.put(row, again.take([place]))
    return solutions
