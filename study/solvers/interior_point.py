"""Mehrotra's predictor-corrector method on the dual, through any Gram operator:

    maximise target'β - Σ φ_i(β_i) - (C/2) β'Kβ   subject to   Σβ = 0,  lower ≤ β ≤ upper.

φ is zero for the hinge and absolute losses at q = 1, and a power for 1 < q < 2.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..kernels.gram import Gram
from ..losses.power import PowerLoss
from ..numerics import FloatArray
from .certificate import certify
from .problem import DUST, WANTED_GAP, BoxDual, NewtonSystem, Problem, Solutions

MOST_STEPS = 200
MOST_PURIFYING_STEPS = 8
TO_BOUNDARY = 0.995


@dataclass(frozen=True)
class Dual:
    """`derivatives` gives φ' and φ''. `judge` certifies a β, given a guess at the intercept.
    `problem` is needed where that is not one number."""

    gram: Gram
    target: FloatArray
    lower: FloatArray
    upper: FloatArray
    C: float
    judge: Callable[[FloatArray, float], Solutions]
    derivatives: Callable[[FloatArray], tuple[Any, Any]] = lambda _: (0, 0)
    problem: Problem | None = None

    def system(self, noise: FloatArray) -> Any:
        return self.problem.system(noise) if self.problem else NewtonSystem(self.gram, noise)

    def imbalance(self, beta: FloatArray) -> Any:
        return self.problem.imbalance(beta) if self.problem else beta.sum()

    def gradient(self, beta: FloatArray) -> FloatArray:
        fitted = self.C * self.gram.multiply(beta[None])[0]
        return np.asarray(self.target - self.derivatives(beta)[0] - fitted)


class InteriorPoint:
    """`slack` and `multiplier` have a row for the lower bounds and a row for the upper ones."""

    def __init__(self, dual: Dual, start: FloatArray) -> None:
        self.dual, self.beta = dual, start
        self.slack = np.array([start - dual.lower, dual.upper - start])
        gradient = dual.gradient(start)
        is_one_number = not np.ndim(dual.imbalance(start))
        self.intercept: Any = float(np.median(gradient)) if is_one_number else 0 * start
        gradient -= self.intercept
        floor = (1 + np.abs(gradient).mean()) * self.slack.min(axis=0).mean()
        self.multiplier = np.maximum([-gradient, gradient], 0) + floor / self.slack

    def complementarity(self) -> float:
        return float(np.vdot(self.slack, self.multiplier))

    def advance(self) -> None:
        dual, slack, multiplier = self.dual, self.slack, self.multiplier
        stiffness = multiplier / slack
        curvature = stiffness.sum(axis=0) + dual.derivatives(self.beta)[1]
        system = dual.system(curvature / dual.C)
        gradient = dual.gradient(self.beta) - self.intercept

        step = system.factor.solve(gradient) / dual.C
        slack_step = np.array([step, -step])
        multiplier_step = -multiplier - stiffness * slack_step
        share = min(1.0, self._reach(slack_step, multiplier_step))
        now = self.complementarity()
        hoped = np.vdot(slack + share * slack_step, multiplier + share * multiplier_step)

        # While φ' is still far from its linear model, the iterate must keep away from the bounds.
        unsettled = np.abs(gradient + multiplier[0] - multiplier[1]) @ np.abs(step)
        centre = max((hoped / now) ** 3 * now, min(now, unsettled) / 2) / slack.size
        aim = (centre - share * slack_step * multiplier_step) / slack
        total = -dual.imbalance(self.beta)
        step, shift = refined_step(system, gradient + aim[0] - aim[1], dual.C, total)
        slack_step = np.array([step, -step])
        multiplier_step = aim - multiplier - stiffness * slack_step
        share = min(1.0, TO_BOUNDARY * self._reach(slack_step, multiplier_step))
        self.beta = self.beta + share * step
        self.intercept = self.intercept + share * shift
        slack += share * slack_step
        multiplier += share * multiplier_step

    def _reach(self, slack_step: FloatArray, multiplier_step: FloatArray) -> float:
        steepest = min((slack_step / self.slack).min(), (multiplier_step / self.multiplier).min())
        return float(-1 / steepest) if steepest < 0 else np.inf

    def judged(self) -> Solutions:
        return self.dual.judge(np.clip(self.beta, self.dual.lower, self.dual.upper), self.intercept)

    def purified(self) -> Solutions:
        """Put on their bounds the points that are heading there, and let the others make up.

        An interior iterate has no zero coefficient, so support vectors could not be counted.
        """
        dual, beta, intercept = self.dual, self.beta, self.intercept
        size = np.abs(beta).mean()
        pinned = self.slack < size * np.maximum(self.multiplier, 1e-4)
        pinned &= self.slack[::-1] > self.slack
        noise, unsure = dual.derivatives(beta)[1] / dual.C, 0
        for _ in range(MOST_PURIFYING_STEPS):
            beta = np.where(pinned[0], dual.lower, np.where(pinned[1], dual.upper, beta))
            loose = ~pinned.any(axis=0)
            if not loose.any():
                break
            system = dual.system(np.where(loose, noise, 1e100))
            rhs = np.where(loose, dual.gradient(beta) - intercept, 0.0)
            step, shift = refined_step(system, rhs, dual.C, -dual.imbalance(beta))
            beta[loose] += step[loose]
            intercept = intercept + shift
            outside = np.array([beta < dual.lower, beta > dual.upper])
            if not outside.any():
                # A coefficient is unsure if leaving it out would move its own margin by nothing.
                felt = dual.C * np.abs(beta) > WANTED_GAP * system.factor.diagonal()
                unsure = int(np.count_nonzero(loose & ~felt & (np.abs(beta) > DUST * size)))
                break
            pinned |= outside
        beta = np.clip(beta, dual.lower, dual.upper)
        solution = dual.judge(beta, intercept)
        if np.abs(dual.imbalance(beta)).max() > 1e-12 * np.abs(beta).sum():  # so it bounds nothing
            solution.gap[:] = np.inf
        solution.support_known[:] = unsure <= np.count_nonzero(beta) / 100
        return solution


def refined_step(
    system: NewtonSystem, rhs: FloatArray, C: float, total: float
) -> tuple[FloatArray, float]:
    """The steps in β and b, with iterative refinement where the first solve was rough."""
    coef, fitted, shift = system.solve(rhs, C * total)
    for _ in range(2):
        left = rhs - fitted - system.noise * coef - shift
        if np.abs(left).max() <= 1e-6 * np.abs(rhs).mean():
            break
        more_coef, more_fitted, more_shift = system.solve(left)
        coef, fitted, shift = coef + more_coef, fitted + more_fitted, shift + more_shift
    return coef / C, shift


def solve_by_interior_point(dual: Dual, start: FloatArray) -> Solutions:
    """`start` is strictly inside the box and sums to zero."""
    iterate = InteriorPoint(dual, start)
    best, stalls = None, 0
    for _ in range(MOST_STEPS):
        iterate.advance()
        # Σ|β| is about nJ, so this tells when a certificate is worth its cost.
        progress = iterate.complementarity() / np.abs(iterate.beta).sum()
        if not np.isfinite(progress):
            break
        if progress > CERTIFIED_GAP:
            continue
        latest = iterate.judged()
        stalls += best is not None and latest.gap[0] > 0.7 * best.gap[0]
        best = latest if best is None or latest.gap[0] < best.gap[0] else best
        if best.gap[0] <= WANTED_GAP or stalls > (1 if best.gap[0] <= CERTIFIED_GAP else 20):
            break
    best = best or iterate.judged()
    if best.gap[0] <= 100 * CERTIFIED_GAP:
        pure = iterate.purified()
        if pure.gap[0] <= max(best.gap[0], CERTIFIED_GAP / 10):
            return pure
    # Only a loss that is flat somewhere has zero coefficients to find.
    best.support_known[:] = dual.lower.all() and dual.upper.all()
    return best


def solve_power_dual(problem: Problem, path: FloatArray) -> Solutions:
    """The hinge and absolute families for 1 < q < 2, whose dual is smooth where the primal is not.

    Here φ(β) = w (q - 1) (|β|/(wq))^(q/(q-1)).
    """
    loss, weight = problem.loss, problem.weight
    assert isinstance(loss, PowerLoss)
    assert loss.dual_range
    q, low = loss.q, loss.dual_range[0]
    # No point's loss exceeds nJ at f = 0, which bounds its slope. The box keeps φ from overflow.
    steepest = q * (2 * weight.sum() / weight) ** ((q - 1) / q)
    box = BoxDual(problem.y, *problem.bounds(np.maximum(low, -steepest), steepest))
    start = problem.interior(max(low, -1.0))

    def derivatives(beta: FloatArray) -> tuple[FloatArray, FloatArray]:
        size = np.maximum(np.abs(beta) / (weight * q), 1e-100)
        shortfall = size ** (1 / (q - 1))
        return np.sign(beta) * shortfall, shortfall / (size * weight * q * (q - 1))

    def solve(C: FloatArray) -> Solutions:
        def judge(beta: FloatArray, intercept: float) -> Solutions:
            return certify(problem, C, C * beta[None], np.array([intercept]))

        dual = Dual(problem.gram, *box, C[0], judge, derivatives, problem)
        return solve_by_interior_point(dual, start)

    return Solutions.joined([solve(C) for C in path[:, None]])
