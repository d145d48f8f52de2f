"""Newton's method with a line search, for smooth losses, through any Gram operator."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..numerics import EPSILON, FloatArray
from .certificate import certify
from .problem import WANTED_GAP, NewtonSystem, Problem, Solutions

MOST_STEPS = 300
LEAST_CURVATURE = 1e-14  # relative to the largest; it stands in for zero, which has no inverse
LARGEST_COLD_JUMP = 64.0


@dataclass
class Point:
    coef: FloatArray
    fitted: FloatArray
    intercept: float

    def margin(self, problem: Problem) -> FloatArray:
        return problem.y * (self.fitted + self.intercept)

    def objective(self, problem: Problem, C: float) -> float:
        loss = problem.weight @ problem.loss.value(self.margin(problem))
        return float(loss + self.coef @ self.fitted / (2 * C))


def descend(problem: Problem, C: float, point: Point, damping: float = 0.0) -> float:
    """Move `point` by one step, and return the decrease that the quadratic model promised.

    Negative curvature is left out, so the step descends for a non-convex loss too.
    """
    y, weight, loss = problem.y, problem.weight, problem.loss
    margin = point.margin(problem)
    curvature = np.maximum(loss.second_derivative(margin), damping)
    curvature = np.maximum(curvature, LEAST_CURVATURE * (curvature.max() or 1.0))
    system = NewtonSystem(problem.gram, 1 / (C * weight * curvature))
    wanted = -C * y * weight * loss.derivative(margin)
    coef, fitted, shift = system.solve((wanted - point.coef) * system.noise, -point.coef.sum())
    change = y * (fitted + shift)
    # The penalty is a parabola along the step.
    tilt, bow = float(point.coef @ fitted / C), abs(float(coef @ fitted / C))
    share, promised = line_search(problem, margin, change, tilt, bow)
    point.coef = point.coef + share * coef
    point.fitted = point.fitted + share * fitted
    point.intercept += share * shift
    return promised


def line_search(
    problem: Problem, margin: FloatArray, change: FloatArray, tilt: float, bow: float
) -> tuple[float, float]:
    """A step at which the slope has nearly vanished. Slopes stay exact where values cancel."""
    loss, weighted = problem.loss, problem.weight * change

    def slope(share: float) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            return float(weighted @ loss.derivative(margin + share * change) + tilt + share * bow)

    def overshoots(share: float) -> bool:
        rise = problem.weight @ (loss.value(margin + share * change) - loss.value(margin))
        return bool(rise + share * (tilt + share * bow / 2) > 1e-13 * problem.weight.sum())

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


def warm_up_costs(problem: Problem, previous: float | None, C: float) -> Iterator[float]:
    """Values of C to pass through on the way, since a long jump costs many damped steps."""
    if problem.loss.structure == "quadratic":
        return
    stage = previous or 1e4 / (problem.gram.scale * problem.weight.sum())
    while (stage := stage * LARGEST_COLD_JUMP) < C / 2:
        yield stage


def converge(problem: Problem, C: float, point: Point) -> Solutions:
    exact_step = problem.loss.structure == "quadratic"
    best, stalls = None, 0
    for count in range(MOST_STEPS):
        promised = descend(problem, C, point)
        if promised > 1e-6 * point.objective(problem, C) and not exact_step:  # noqa: SIM102
            if count < MOST_STEPS - 1:
                continue
        # Where the loss is flat the coefficient is zero, not merely small.
        coef = np.where(problem.loss.derivative(point.margin(problem)) == 0, 0.0, point.coef)
        latest = certify(problem, np.array([C]), coef[None], np.array([point.intercept]))
        if best is not None and latest.gap[0] > best.gap[0] / 2:
            stalls += 1
        if best is None or latest.gap[0] < best.gap[0]:
            best = latest
        if best.gap[0] <= WANTED_GAP / 100 or stalls > (0 if best.gap[0] <= CERTIFIED_GAP else 12):
            break
        point.fitted = problem.gram.multiply(point.coef[None])[0]
    assert best is not None
    return best


def solve_by_newton(problem: Problem, costs: FloatArray) -> Solutions:
    point = Point(np.zeros(problem.gram.n), np.zeros(problem.gram.n), 0.0)
    solutions, previous = [], None
    for C in costs.tolist():
        for stage in warm_up_costs(problem, previous, C):
            for _ in range(MOST_STEPS):
                if descend(problem, stage, point) <= 1e-3 * point.objective(problem, stage):
                    break
        solution = converge(problem, C, point)
        point = Point(solution.coef[0], solution.fitted[0], float(solution.intercept[0]))
        solutions.append(solution)
        previous = C
    return Solutions.joined(solutions)
