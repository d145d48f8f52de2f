"""The hard margin, as the hinge fit at a C so large that no point reaches its bound."""

from dataclasses import replace

import numpy as np

from ..fit_status import Status
from ..kernels.low_rank_gram import FeatureGram, from_pivoted_cholesky
from ..numerics import FloatArray
from .box import solve_box
from .problem import BoxDual, Problem, Solutions


def solve_hard_margin(problem: Problem, _: FloatArray) -> Solutions:
    """The objective is |h|². A sample that is separable only beyond float64 is inexact."""
    gram, y = problem.gram, problem.y
    hinge = BoxDual(y, np.minimum(y, 0), np.maximum(y, 0))
    for count, C in enumerate(np.logspace(2, 14, 7) / gram.scale):
        solution = solve_box(gram, hinge, np.array([C]), problem.may_hold_matrix)
        if np.abs(solution.coef).max() < 0.99 * C:
            break
        if count == 1 and not is_separable(problem):
            return no_solution(gram.n)
    coef, fitted = solution.coef, solution.fitted
    nearest_positive, nearest_negative = fitted[0, y > 0].min(), fitted[0, y < 0].max()
    margin = (nearest_positive - nearest_negative) / 2
    norm2 = np.array([coef[0] @ fitted[0]])
    if margin <= 0:
        return Solutions.graded(coef, fitted, solution.intercept, norm2, np.array([np.inf]))
    # Dividing by the margin makes the primal feasible.
    intercept = np.array([-(nearest_positive + nearest_negative) / 2])
    dual = 2 * coef @ y - norm2 - gram.uncertainty(coef) - 2 * np.abs(intercept * coef.sum())
    primal = norm2 / margin**2
    scaled = coef / margin, fitted / margin, intercept / margin
    return replace(
        Solutions.graded(*scaled, primal, primal - dual), support_known=solution.support_known
    )


def no_solution(n: int) -> Solutions:
    rows = np.full((2, 1, n), np.nan)
    nothing = Solutions.graded(*rows, *np.full((3, 1), np.nan))
    nothing.status[:], nothing.gap[:], nothing.support_known[:] = (
        Status.NOT_SEPARABLE,
        np.nan,
        False,
    )
    return nothing


def is_separable(problem: Problem) -> bool:
    """Decided by the points themselves for a kernel that interpolates, and else by an LP."""
    gram, y = problem.gram, problem.y
    kernel, x = gram.kernel, gram.x
    if len(np.unique(np.column_stack([x, y]), axis=0)) > len(np.unique(x, axis=0)):
        return False
    if kernel.interpolates:
        return True
    explicit = kernel.feature_count(x.shape[1]) <= gram.n
    factored = FeatureGram(kernel, x) if explicit else from_pivoted_cholesky(kernel, x, gram.n)
    if factored is None:
        return False
    from scipy.optimize import linprog  # slow to import

    features = np.column_stack([factored.features, np.ones(gram.n)])
    features /= np.maximum(np.abs(features).max(axis=0), 1e-300)
    free = np.zeros(features.shape[1])
    result = linprog(free, -y[:, None] * features, -np.ones(gram.n), bounds=(None, None))
    return bool(result.status != 2)  # 2 is HiGHS's proof of infeasibility
