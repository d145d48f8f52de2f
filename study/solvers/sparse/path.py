"""The entrance to the linear solvers: which one a problem gets, and what follows a miss."""

from collections.abc import Iterator

import numpy as np

from ...fit_status import CERTIFIED_GAP, Status
from ...losses.power import PowerLoss
from ...numerics import FloatArray
from ...penalties import Penalty
from .certificate import Graded, certify
from .multipliers import Multipliers
from .problem import Fit, Prices, Problem, Stepper
from .proximal_newton import ProximalNewton
from .separation import has_no_minimum, is_separated
from .simplex import SPREAD, Simplex

MOST_APPROXIMATIONS = 2000
# A coefficient past aλ keeps this share of λ as its price. Where such coefficients separate the
# sample, that picks the smallest of the many minima, whatever the solver started from.
LEAST_PRICE = 1e-9


def solve_linear(
    problem: Problem, unit: FloatArray, penalty: Penalty, n: float, lambdas: FloatArray
) -> Graded:
    """One fit for each λ, which must fall. The penalty counts n times, on β = unit·θ."""
    if not penalty.has_lambda:
        return _unpenalised(problem)
    stepper = _stepper(problem, bool(penalty.ridge))
    # Every penalty starts with a slope in proportion to λ.
    l1, ridge = n * penalty.slope(np.zeros(1), 1.0) * unit, n * penalty.ridge * unit**2
    prices = [Prices(lam * l1, lam * ridge if penalty.ridge else ridge) for lam in lambdas.tolist()]
    if penalty.convex:
        return _certified(problem, prices, [stepper.solve(each) for each in prices])
    fits = []
    for lam, each in zip(lambdas.tolist(), prices, strict=True):
        first = _certified(problem, [each], [stepper.solve(each)])
        fits.append(_local_minimum(problem, stepper.branch(), first, unit, penalty, n, lam))
    return Graded.joined(fits)


def _stepper(problem: Problem, has_ridge: bool) -> Stepper:
    loss = problem.loss
    if loss.corners and not has_ridge:
        return Simplex(problem)
    if loss.corners or (isinstance(loss, PowerLoss) and loss.q < 2):
        return Multipliers(problem)
    return ProximalNewton(problem)


def _certified(problem: Problem, prices: list[Prices], fits: list[Fit]) -> Graded:
    graded = certify(problem, prices, fits)
    for row in np.flatnonzero(graded.gap > CERTIFIED_GAP / 2).tolist():
        for fit in _second_tries(problem, prices[row], fits[row]):
            graded.keep_better(row, certify(problem, [prices[row]], [fit]))
            if graded.gap[row] <= CERTIFIED_GAP / 2:
                break
    return graded


def _second_tries(problem: Problem, prices: Prices, fit: Fit) -> Iterator[Fit]:
    """With a tiny objective, margins that are short of a kink by rounding make up the whole gap.
    And a cold start sheds the rounding gathered on the path."""
    yield from _stretched(fit)
    if problem.loss.corners and not prices.ridge.any():
        yield from _stretched(Simplex(problem, SPREAD / 1000).solve(prices))
    else:
        yield from _stretched(_stepper(problem, True).solve(prices))


def _stretched(fit: Fit) -> Iterator[Fit]:
    return (Fit(fit.theta * (1 + more), fit.u) for more in (0.0, 1e-13, 1e-11, 1e-9, 2e-8))


def _unpenalised(problem: Problem) -> Graded:
    free = Prices(np.zeros(len(problem.z)), np.zeros(len(problem.z)))
    fit = _stepper(problem, False).solve(free)
    separated = is_separated(problem, problem.margin(fit.theta))
    if separated or has_no_minimum(problem, free.l1 == 0, fit.u):
        nothing = np.full(1, np.nan)
        status = np.full(1, Status.NOT_SEPARABLE.value)
        return Graded(np.nan * fit.theta[None], np.nan * fit.u[None], nothing, nothing, status)
    return _certified(problem, [free], [fit])


def _local_minimum(
    problem: Problem,
    stepper: Stepper,
    fit: Graded,
    unit: FloatArray,
    penalty: Penalty,
    n: float,
    lam: float,
) -> Graded:
    """Local linear approximation: replace the penalty by its tangent at the fit, and refit."""
    slope, settled = np.full(len(unit), lam), False
    for _ in range(MOST_APPROXIMATIONS):
        size, former = np.abs(fit.theta[0] * unit), slope
        slope = np.maximum(penalty.slope(size, lam), LEAST_PRICE * lam)
        if settled := bool(np.abs(slope - former).max() <= 1e-7 * lam):
            break
        offset = n * float((penalty.value(size, lam) - slope * size).sum())
        prices = Prices(n * slope * unit, 0 * unit, offset)
        fit = _certified(problem, [prices], [stepper.solve(prices)])
    theta = fit.theta[0]
    fit.objective[0] = problem.weight @ problem.loss.value(problem.margin(theta))
    fit.objective += n * penalty.value(np.abs(theta * unit), lam).sum()
    free = (slope <= LEAST_PRICE * lam) | (unit == 0)
    found = settled and fit.status[0] == Status.CERTIFIED
    found = found and not has_no_minimum(problem, free, fit.u[0])
    fit.status[0], fit.gap[0] = Status.NO_CERTIFICATE if found else Status.INEXACT, np.nan
    return fit
