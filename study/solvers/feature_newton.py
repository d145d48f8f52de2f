"""Newton's method on the weights θ of K = F F', where h = Fθ, for smooth convex losses.

A Hessian costs n r² and a step n r. So one Hessian serves, across steps and along the path, for as
long as each step gains a factor of 100.
"""

import math

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..kernels.gram import cholesky_solver
from ..kernels.low_rank_gram import LowRankGram
from ..numerics import FloatArray
from .certificate import certify
from .newton import Iterate, Parabola, converge, line_search, solve_by_newton
from .problem import WANTED_GAP, Problem, Solutions

MOST_STEPS = 100
SHORT_STEP = 0.25  # a step that moves no margin further needs no line search
ROUGH_POINTS = 40  # for each feature: enough for the Hessian of a long step


class FeatureNewton:
    """`weights` ends with the intercept, and `f` holds the values at the sample."""

    def __init__(self, problem: Problem, features: FloatArray) -> None:
        self.problem, self.features = problem, features
        self.weights = np.zeros(features.shape[1] + 1)
        self.f = np.zeros(len(features))
        self._measure_curvature(rough=True)

    def _measure_curvature(self, rough: bool) -> None:
        problem, (n, rank) = self.problem, self.features.shape
        whole = problem.weight * np.maximum(problem.loss.second_derivative(problem.y * self.f), 0)
        carriers = whole.sum() / (whole.max() or 1.0)  # few, where the classes barely meet
        stride = int(max(1, carriers / (ROUGH_POINTS * (rank + 10)))) if rough else 1
        features, curvature = self.features[::stride], stride * whole[::stride]
        self.curvature = np.zeros(n)
        self.curvature[::stride] = curvature
        self.hessian = np.zeros((rank + 1, rank + 1))
        rows = max(2**15 // rank, 2 * rank)  # so that a block stays in the cache
        for start in range(0, len(features), rows):
            root = np.sqrt(curvature[start : start + rows])
            scaled = features[start : start + rows] * root[:, None]
            self.hessian[:-1, :-1] += scaled.T @ scaled
            self.hessian[-1, :-1] += root @ scaled
        self.hessian[:-1, -1] = self.hessian[-1, :-1]
        self.hessian[-1, -1] = curvature.sum() or problem.weight.sum()

    def solve(self, C: float) -> FloatArray:
        """Move to the minimum, and return its coefficients c."""
        problem, features = self.problem, self.features
        y, ridge = problem.y, np.append(np.full(features.shape[1], 1 / C), 0.0)
        inverse = cholesky_solver(self.hessian, ridge)[0]
        against, before = -y * problem.weight, np.inf
        for _ in range(MOST_STEPS):
            margin = y * self.f
            beta = against * problem.loss.derivative(margin)
            downhill = np.append(beta @ features, beta.sum()) - ridge * self.weights
            step, size = inverse(downhill[None])[0], np.abs(beta).sum()  # Σ|β| is about nJ
            settled = downhill @ step <= 1e-13 * size
            # A coefficient comes out as zero only where both slope and curvature are.
            outdated = settled and not np.array_equal(beta == 0, self.curvature == 0)
            if outdated or (not settled and downhill @ step > before / 100):
                self._measure_curvature(rough=downhill @ step > 1e-3 * size)
                inverse = cholesky_solver(self.hessian, ridge)[0]
                step = inverse(downhill[None])[0]
            change, share = features @ step[:-1] + step[-1], 1.0
            if np.abs(change).max() > SHORT_STEP:
                penalty = Parabola(ridge * self.weights @ step, ridge * step @ step)
                share = line_search(problem, margin, y * change, penalty)[0]
            self.weights = self.weights + share * step
            self.f = self.f + share * change
            if settled or not share or before <= downhill @ step <= 1e-10 * size:
                break
            before = downhill @ step
        # F'c = θ holds exactly for the linearised β. For β itself, C would magnify its error.
        return np.asarray(C * (beta - self.curvature * change))


def _along_path(
    problem: Problem, features: FloatArray, path: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Coefficients and intercepts. Each fit starts on the parabola in λ through the last three."""
    newton = FeatureNewton(problem, features)
    coef, intercept = np.empty((len(path), len(features))), np.empty(len(path))
    recent: list[tuple[FloatArray, FloatArray]] = []
    for row, C in enumerate(path.tolist()):
        shares = _lagrange_shares((1 / path[row - len(recent) : row]).tolist(), 1 / C)
        if row > 1 and np.abs(shares).sum() < 4:
            newton.weights, newton.f = (shares @ past for past in zip(*recent, strict=True))
        coef[row] = newton.solve(C)
        intercept[row] = newton.weights[-1]
        recent = [*recent[-2:], (newton.weights, newton.f)]
    return coef, intercept


def _lagrange_shares(nodes: list[float], at: float) -> FloatArray:
    return np.array([math.prod((at - b) / (a - b) for b in nodes if b != a) for a in nodes])


def solve_in_features(problem: Problem, path: FloatArray) -> Solutions:
    """A fit that misses its gap is finished by Newton's method on the coefficients."""
    gram = problem.gram
    assert isinstance(gram, LowRankGram)
    with np.errstate(over="ignore", invalid="ignore"):
        solutions = certify(problem, path, *_along_path(problem, gram.features, path))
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
