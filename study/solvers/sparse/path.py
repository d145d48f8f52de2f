"""The entrance to the linear solvers: which one a problem gets, and what follows a miss."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...fit_status import CERTIFIED_GAP, Status
from ...losses.power import PowerLoss
from ...numerics import FloatArray
from ...penalties import Penalty
from ..box import kink_boxes
from ..certificate import middle_intercepts, quantile_intercept
from ..dual_ascent import DualTerms
from .certificate import LinearSolutions, certify
from .compressed import Ridge
from .multipliers import Multipliers
from .problem import (
    LinearProblem,
    PenaltyWeights,
    PrimalDual,
    WarmSolver,
    has_no_minimum,
    is_separated,
)
from .programme import LinearProgramme
from .proximal_newton import SMALL_BLOCK, ProximalNewton
from .simplex import SPREAD, Simplex

MOST_APPROXIMATIONS = 2000
# A coefficient past aλ keeps this share of λ as its L1 weight. Where such coefficients separate the
# sample, that picks the smallest of the many minima, whatever the solver started from.
LEAST_SLOPE = 1e-9


def solve_linear(
    problem: LinearProblem,
    unit: FloatArray,
    penalty: Penalty,
    n: float,
    lambdas: FloatArray,
    factors: FloatArray | None = None,
) -> LinearSolutions:
    """One fit for each λ, which must fall. The penalty counts n times, on β = unit·θ.

    `factors` multiply λ, for each row of z."""
    if not penalty.has_lambda:
        return _unpenalised(problem)
    if factors is not None and not factors.all():
        of_free = _unpenalised(replace(problem, z=problem.z[(factors == 0) | (unit == 0)]))
        if of_free.status[0] == Status.NOT_SEPARABLE:
            return _no_fits(problem, len(lambdas))
    solved = _penalised(problem, unit, penalty, n, lambdas, 1.0 if factors is None else factors)
    if problem.loss.has_straight_tail:
        h, level = solved.theta[:, :-1] @ problem.z[:-1], solved.theta[:, -1]
        level[:] = middle_intercepts(problem.loss, problem.y, problem.weight, h, level)
    elif problem.is_sparse and (corners := problem.loss.corners) and penalty.convex:
        # Where an interval of b is optimal, take its midpoint. No objective can rise by that.
        box = kink_boxes(problem.y, problem.weight, corners.kinks, corners.slopes[:, None])[0]
        for theta in solved.theta:
            h = np.tile(theta @ problem.z - theta[-1], len(corners.kinks))
            theta[-1] = quantile_intercept(box, box.target - h)
    return solved


def _penalised(
    problem: LinearProblem,
    unit: FloatArray,
    penalty: Penalty,
    n: float,
    lambdas: FloatArray,
    factors: FloatArray | float,
) -> LinearSolutions:
    solver = solver_for(problem, bool(penalty.ridge))
    # Every penalty starts with a slope in proportion to λ.
    l1, ridge = n * penalty.slope(np.zeros(1), 1.0) * unit, n * penalty.ridge * unit**2
    l1, ridge = l1 * factors, ridge * factors
    penalties = [
        PenaltyWeights(lam * l1, lam * ridge if penalty.ridge else ridge)
        for lam in lambdas.tolist()
    ]
    is_ridge = problem.is_sparse and not l1.any() and ridge[:-1].all()
    if is_ridge and (terms := DualTerms.of(problem.loss, problem.y, problem.weight)):
        solver = Ridge(problem, terms, penalties[0].ridge, solver)
    if penalty.convex:
        return _certified(problem, penalties, [solver.solve(each) for each in penalties])
    fits = []
    for lam, each in zip(lambdas.tolist(), penalties, strict=True):
        first = _certified(problem, [each], [solver.solve(each)])
        own = lam * factors
        fits.append(_local_minimum(problem, solver.branch(), first, unit, penalty, n, own))
    return LinearSolutions.joined(fits)


def solver_for(problem: LinearProblem, has_ridge: bool) -> WarmSolver:
    loss = problem.loss
    if loss.corners and not has_ridge:
        if not problem.is_sparse:
            return Simplex(problem)
        if problem.z.shape[0] * problem.z.shape[1] > SMALL_BLOCK:
            return LinearProgramme(problem)
        return Simplex(replace(problem, z=problem.z.toarray(order="C")))
    if loss.corners or loss.structure == "cornered" or (isinstance(loss, PowerLoss) and loss.q < 2):
        return Multipliers(problem)
    return ProximalNewton(problem)


def _certified(
    problem: LinearProblem, penalties: list[PenaltyWeights], fits: list[PrimalDual]
) -> LinearSolutions:
    certified = certify(problem, penalties, fits)
    for row in (certified.gap > CERTIFIED_GAP / 2).nonzero()[0].tolist():
        for fit in _second_tries(problem, penalties[row], fits[row]):
            certified.keep_better(row, certify(problem, [penalties[row]], [fit]))
            if certified.gap[row] <= CERTIFIED_GAP / 2:
                break
    return certified


def _second_tries(
    problem: LinearProblem, penalties: PenaltyWeights, fit: PrimalDual
) -> Iterator[PrimalDual]:
    """With a tiny objective, margins that are short of a kink by rounding make up the whole gap.
    And a cold start sheds the rounding gathered on the path."""
    yield from _stretched(fit)
    if problem.loss.corners and not penalties.ridge.any() and not problem.is_sparse:
        yield from _stretched(Simplex(problem, SPREAD / 1000).solve(penalties))
    else:
        yield from _stretched(solver_for(problem, True).solve(penalties))


def _stretched(fit: PrimalDual) -> Iterator[PrimalDual]:
    return (PrimalDual(fit.theta * (1 + more), fit.u) for more in (0.0, 1e-13, 1e-11, 1e-9, 2e-8))


def _unpenalised(problem: LinearProblem) -> LinearSolutions:
    free = PenaltyWeights(*np.zeros((2, problem.z.shape[0])))
    fit = solver_for(problem, False).solve(free)
    separated = is_separated(problem, problem.margin(fit.theta))
    if separated or has_no_minimum(problem, free.l1 == 0, fit.u):
        return _no_fits(problem, 1)
    return _certified(problem, [free], [fit])


def _no_fits(problem: LinearProblem, count: int) -> LinearSolutions:
    theta, u = (np.full((count, size), np.nan) for size in problem.z.shape)
    nothing, status = np.full(count, np.nan), np.full(count, Status.NOT_SEPARABLE.value)
    return LinearSolutions(theta, u, nothing, nothing, status)


def _local_minimum(
    problem: LinearProblem,
    solver: WarmSolver,
    fit: LinearSolutions,
    unit: FloatArray,
    penalty: Penalty,
    n: float,
    lam: FloatArray | float,
) -> LinearSolutions:
    """Local linear approximation: replace the penalty by its tangent at the fit, and refit."""
    slope, settled, theta = np.full(len(unit), lam), False, fit.theta[0]
    unchecked = None  # only the last fit needs a certificate, which costs as much as a refit
    for count in range(MOST_APPROXIMATIONS):
        size = np.abs(theta * unit)
        tangent = np.maximum(penalty.slope(size, lam), LEAST_SLOPE * lam)
        settled = bool((np.abs(tangent - slope) <= 1e-7 * lam).all())
        if unchecked and (settled or count == MOST_APPROXIMATIONS - 1):
            fit, unchecked = _certified(problem, [unchecked[0]], [unchecked[1]]), None
            if not np.array_equal(theta, theta := fit.theta[0]):
                settled = False
                continue
        if settled:
            break
        slope = tangent
        offset = n * float((penalty.value(size, lam) - slope * size).sum())
        penalties = PenaltyWeights(n * slope * unit, 0 * unit, offset)
        unchecked = penalties, solver.solve(penalties)
        theta = unchecked[1].theta
    theta = fit.theta[0]
    fit.objective[0] = problem.weight @ problem.loss.value(problem.margin(theta))
    fit.objective += n * penalty.value(np.abs(theta * unit), lam).sum()
    free = (tangent <= LEAST_SLOPE * lam) | (unit == 0)
    found = settled and fit.status[0] == Status.CERTIFIED
    found = found and not has_no_minimum(problem, free, fit.u[0])
    fit.status[0], fit.gap[0] = Status.NO_CERTIFICATE if found else Status.INEXACT, np.nan
    return fit
