"""Newton's method on the weights θ of K = F F', where h = Fθ, for smooth convex losses.

A Hessian costs n r² and a step n r. So one Hessian serves, across steps and along the path, for as
long as each step gains a factor of 100. With many features, conjugate gradients are tried first.
"""

import math

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..kernels.gram import Gram, cholesky_solver
from ..kernels.low_rank_gram import LowRankGram, has_plain_features
from ..losses import MarginLoss
from ..numerics import FloatArray
from .certificate import certify
from .conjugate_steps import ConjugateSteps
from .newton import Iterate, Parabola, converge, line_search, solve_by_newton
from .problem import WANTED_GAP, Problem, Solutions

MOST_STEPS = 100
SHORT_STEP = 0.25  # a step that moves no margin further needs no line search
ROUGH_POINTS = 40  # for each feature: enough for the Hessian of a long step
MANY_FEATURES, MANY_ENTRIES = 64, 2**16
SETTLED = 4e-10  # the error in f at which conjugate gradients stop


class FeatureNewton:
    """`weights` ends with the intercept, and `f` holds the values at the sample."""

    def __init__(self, problem: Problem, features: FloatArray, by_gradients: bool) -> None:
        self.problem, self.features = problem, features
        self.weights = np.zeros(features.shape[1] + 1)
        self.f = np.zeros(len(features))
        self.needs_hessian = not by_gradients
        if self.needs_hessian:
            self._measure_curvature(rough=True)
        else:
            self.gradients = ConjugateSteps(features)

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

    def solve(self, C: float) -> FloatArray | None:
        """Move to the minimum, and return its coefficients c. None if it needs a Hessian, and that
        would be larger than the K which is held."""
        if not self.needs_hessian:
            if (coef := self._solve_by_gradients(C)) is not None:
                return coef
            if self.problem.gram.is_dense:
                return None
            self.needs_hessian = True
            self._measure_curvature(rough=True)
        return self._solve_by_hessian(C)

    def _solve_by_gradients(self, C: float) -> FloatArray | None:
        """None if the features prove too ill-conditioned for it.

        Only the steps are found in single precision. Each next gradient makes up for that."""
        problem, features, spread = self.problem, self.features, self.gradients.spread
        y, (n, rank) = problem.y, features.shape
        most_work, first = self.gradients.work + (200.0 + rank) * n, 0.0
        for _ in range(MOST_STEPS):
            margin = y * self.f
            beta = -y * problem.weight * problem.loss.derivative(margin)
            curvature = problem.weight * np.maximum(problem.loss.second_derivative(margin), 0)
            downhill, imbalance = beta @ features - self.weights[:-1] / C, beta.sum()
            if not (total := curvature.sum()):
                return None
            # By about this much, f from the coefficients Cβ differs from f from the weights.
            error = C * np.linalg.norm(downhill * spread) + abs(imbalance) / total
            if error <= SETTLED:  # correlated features can make it more
                error = max(error, C * np.abs(features @ downhill).max())
            if error <= SETTLED:
                return np.asarray(C * beta)
            first = first or error
            gain = np.clip(np.sqrt(error / first), min(0.2, max(1e-4, SETTLED / error / 2)), 0.2)
            step, shift = self.gradients.step(curvature, C, downhill, imbalance, gain)
            if not self.gradients.work < most_work:
                return None
            change, share = features @ step + shift, 1.0
            if np.abs(change).max() > SHORT_STEP:
                penalty = Parabola(self.weights[:-1] @ step / C, step @ step / C)
                share = line_search(problem, margin, y * change, penalty)[0]
            self.weights = self.weights + share * np.append(step, shift)
            self.f = self.f + share * change
        return None

    def _solve_by_hessian(self, C: float) -> FloatArray:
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


def suits_gradients(loss: MarginLoss, gram: Gram) -> bool:
    """Only the linear kernel's features are likely to be nearly uncorrelated. With more of them
    than points, a loss that turns flat leaves too few points to make the steps well conditioned."""
    n, dimension = gram.x.shape
    is_large = dimension >= MANY_FEATURES and n * dimension >= MANY_ENTRIES
    if not (is_large and has_plain_features(gram)):
        return False
    return not gram.is_dense or bool(loss.second_derivative(np.full(1, 2.0))[0] > 0)


def _along_path(problem: Problem, path: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Coefficients and intercepts. Each fit starts on the parabola in λ through the last three."""
    gram = problem.gram
    features = gram.features if isinstance(gram, LowRankGram) else gram.kernel_features
    newton = FeatureNewton(problem, features, suits_gradients(problem.loss, gram))
    coef, intercept = np.empty((len(path), len(features))), np.empty(len(path))
    recent: list[tuple[FloatArray, FloatArray]] = []
    for row, C in enumerate(path.tolist()):
        shares = _lagrange_shares((1 / path[row - len(recent) : row]).tolist(), 1 / C)
        if row > 1 and np.abs(shares).sum() < 4:
            newton.weights, newton.f = (shares @ past for past in zip(*recent, strict=True))
        if (found := newton.solve(C)) is None:
            return coef[:row], intercept[:row]
        coef[row], intercept[row] = found, newton.weights[-1]
        recent = [*recent[-2:], (newton.weights, newton.f)]
    return coef, intercept


def _lagrange_shares(nodes: list[float], at: float) -> FloatArray:
    return np.array([math.prod((at - b) / (a - b) for b in nodes if b != a) for a in nodes])


def solve_in_features(problem: Problem, path: FloatArray) -> Solutions:
    """A fit that misses its gap is finished by Newton's method on the coefficients."""
    with np.errstate(over="ignore", invalid="ignore"):
        coef, intercept = _along_path(problem, path)
        done = certify(problem, path[: len(coef)], coef, intercept) if len(coef) else None
    if done is None:
        return solve_by_newton(problem, path)
    solutions, rest = done, path[len(coef) :]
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
    return Solutions.joined([solutions, solve_by_newton(problem, rest)]) if len(rest) else solutions
