"""Newton's method with a line search, for smooth losses, through any Gram operator."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..numerics import EPSILON, FloatArray
from .certificate import certify
from .problem import WANTED_GAP, Problem, Solutions

MOST_STEPS = 300
LEAST_CURVATURE = 1e-14  # relative to the largest; it stands in for zero, which has no inverse
LARGEST_COLD_JUMP = 64.0


@dataclass
class Iterate:
    coef: FloatArray
    fitted: FloatArray
    intercept: Any  # a number, or one for each point

    def margin(self, problem: Problem) -> FloatArray:
        return np.asarray(problem.y * (self.fitted + self.intercept))

    def objective(self, problem: Problem, C: float) -> float:
        loss = problem.weight @ problem.loss.value(self.margin(problem))
        return float(loss + self.coef @ self.fitted / (2 * C))


class Parabola(NamedTuple):
    """The penalty along a step."""

    slope: float
    curvature: float


def descend(problem: Problem, C: float, fit: Iterate, damping: float = 0.0) -> float:
    """Move `fit` by one step, and return the decrease that the quadratic model promised.

    Negative curvature is left out, so the step descends for a non-convex loss too.
    """
    y, weight, loss = problem.y, problem.weight, problem.loss
    margin = fit.margin(problem)
    curvature = np.maximum(loss.second_derivative(margin), damping)
    curvature = np.maximum(curvature, LEAST_CURVATURE * (curvature.max() or 1.0))
    system = problem.system(1 / (C * weight * curvature))
    wanted = -C * y * weight * loss.derivative(margin)
    rhs = (wanted - fit.coef) * system.noise
    coef, fitted, shift = system.solve(rhs, -problem.imbalance(fit.coef))
    change = y * (fitted + shift)
    penalty = Parabola(float(fit.coef @ fitted / C), abs(float(coef @ fitted / C)))
    share, promised = line_search(problem, margin, change, penalty)
    fit.coef = fit.coef + share * coef
    fit.fitted = fit.fitted + share * fitted
    fit.intercept = fit.intercept + share * shift
    return promised


def line_search(
    problem: Problem, margin: FloatArray, change: FloatArray, penalty: Parabola
) -> tuple[float, float]:
    """A step at which the slope has nearly vanished. Slopes stay exact where values cancel."""
    loss, weighted = problem.loss, problem.weight * change

    def slope(share: float) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            of_loss = weighted @ loss.derivative(margin + share * change)
        return float(of_loss + penalty.slope + share * penalty.curvature)

    def overshoots(share: float) -> bool:
        rise = problem.weight @ (loss.value(margin + share * change) - loss.value(margin))
        rise += share * (penalty.slope + share * penalty.curvature / 2)
        return bool(rise > 1e-13 * problem.weight.sum())

    first = slope(0.0)
    if not first < -1e-13 * float(problem.weight @ loss.value(margin)):
        return float(np.abs(change).max() < 1), 0.0  # too close for a search to see anything
    low, high = 0.0, np.inf
    share = min(1.0, 100 * (1 + np.abs(margin).max()) / (np.abs(change).max() + EPSILON))
    for _ in range(60):
        here = slope(share) if loss.convex or not overshoots(share) else np.inf
        if abs(here) <= -0.1 * first:
            return share, -first / 2
        low, high = (share, high) if here < 0 else (low, share)
        share = 2 * share if high == np.inf else (low + high) / 2
    return low, -first / 2


def warm_up_path(problem: Problem, previous: float | None, C: float) -> Iterator[float]:
    """Values of C to pass through on the way, since a long jump costs many damped steps."""
    if problem.loss.structure == "quadratic":
        return
    stage = previous or 1e4 / (problem.gram.scale * problem.weight.sum())
    while (stage := stage * LARGEST_COLD_JUMP) < C / 2:
        yield stage


def converge(problem: Problem, C: float, fit: Iterate) -> Solutions:
    exact_step = problem.loss.structure == "quadratic"
    best, stalls = None, 0
    for count in range(MOST_STEPS):
        promised = descend(problem, C, fit)
        if promised > 1e-6 * fit.objective(problem, C) and not exact_step:  # noqa: SIM102
            if count < MOST_STEPS - 1:
                continue
        # Where the loss is flat the coefficient is zero, not merely small.
        coef = np.where(problem.loss.derivative(fit.margin(problem)) == 0, 0.0, fit.coef)
        latest = certify(problem, np.array([C]), coef[None], np.array([fit.intercept]))
        if best is not None and latest.gap[0] > best.gap[0] / 2:
            stalls += 1
        if best is None or latest.gap[0] < best.gap[0]:
            best = latest
        if best.gap[0] <= WANTED_GAP / 100 or stalls > (0 if best.gap[0] <= CERTIFIED_GAP else 12):
            break
        fit.fitted = problem.gram.multiply(fit.coef[None])[0]
    assert best is not None
    return best


def solve_by_newton(problem: Problem, path: FloatArray) -> Solutions:
    fit = Iterate(np.zeros(problem.gram.n), np.zeros(problem.gram.n), 0.0)
    solutions, previous = [], None
    for C in path.tolist():
        for stage in warm_up_path(problem, previous, C):
            for _ in range(MOST_STEPS):
                if descend(problem, stage, fit) <= 1e-3 * fit.objective(problem, stage):
                    break
        solution = converge(problem, C, fit)
        fit = Iterate(solution.coef[0], solution.fitted[0], solution.intercept[0])
        solutions.append(solution)
        previous = C
    return Solutions.joined(solutions)
