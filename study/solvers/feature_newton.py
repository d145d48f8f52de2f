"""Newton's method on the weights θ of K = F F', where h = Fθ, for smooth convex losses.

A Hessian costs n r² and a step n r. So one Hessian serves, across steps and along the path, for as
long as each step gains a factor of 100. With many features, conjugate gradients first try to do
with no Hessian at all.
"""

import math

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..kernels.gram import cholesky_solver
from ..kernels.low_rank_gram import LowRankGram
from ..numerics import FloatArray, compiled
from .certificate import certify
from .newton import Iterate, Parabola, converge, line_search, solve_by_newton
from .problem import WANTED_GAP, Problem, Solutions

MOST_STEPS = 100
SHORT_STEP = 0.25  # a step that moves no margin further needs no line search
ROUGH_POINTS = 40  # for each feature: enough for the Hessian of a long step
MANY_FEATURES = 150
SETTLED = 4e-10  # the error in f at which conjugate gradients stop


class FeatureNewton:
    """`weights` ends with the intercept, and `f` holds the values at the sample."""

    def __init__(self, problem: Problem, features: FloatArray) -> None:
        self.problem, self.features = problem, features
        self.weights = np.zeros(features.shape[1] + 1)
        self.f = np.zeros(len(features))
        self.needs_hessian = features.shape[1] < MANY_FEATURES
        if self.needs_hessian:
            self._measure_curvature(rough=True)
        else:
            self.spread = np.sqrt(np.einsum("ij,ij->j", features, features) / len(features))
            self.spread[self.spread == 0] = 1.0
            self.scaled = np.empty(features.shape, np.float32)
            np.multiply(features, 1 / self.spread, out=self.scaled, casting="same_kind")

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
        if not self.needs_hessian:
            if (coef := self._solve_by_gradients(C)) is not None:
                return coef
            self.needs_hessian = True
            self._measure_curvature(rough=True)
        return self._solve_by_hessian(C)

    def _solve_by_gradients(self, C: float) -> FloatArray | None:
        """None once this has cost as much as the Hessians would.

        Only the steps are found in single precision. Each next gradient makes up for that."""
        problem, features, spread = self.problem, self.features, self.spread
        y, (n, rank) = problem.y, features.shape
        ridge, budget, first = 1 / (C * spread**2), 2.0 * rank * n, 0.0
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
            model = self.scaled, curvature, ridge, downhill / spread, imbalance
            step, shift, budget = _step_by_gradients(*model, gain, budget - 4 * n)
            if not budget > 0:
                return None
            step /= spread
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


@compiled
def _step_by_gradients(
    x: FloatArray,
    curvature: FloatArray,
    ridge: FloatArray,
    downhill: FloatArray,
    imbalance: float,
    gain: float,
    budget: float,
) -> tuple[FloatArray, float, float]:
    """Newton's step in the weights and in b, until the residual is `gain` of what it was, and what
    is left of the budget of rows to read. The columns of x have a mean square of 1."""
    rank, curved, total = ridge.size, np.flatnonzero(curvature), curvature.sum()
    left, diagonal = np.append(downhill, imbalance), np.append(ridge + total, total)
    length = np.sqrt(np.dot(left, left))
    left /= length  # so that single precision has the range
    step, direction = np.zeros(rank + 1), left / diagonal
    size = first = np.dot(left, direction)
    while size > gain**2 * first and budget > 0:
        along, sums = direction[:-1].astype(np.float32), np.zeros(rank, np.float32)
        product = np.append(ridge * direction[:-1], 0.0)
        for i in curved:
            amount = np.float32(curvature[i] * (np.dot(x[i], along) + direction[-1]))
            product[-1] += amount
            for j in range(rank):
                sums[j] += amount * x[i, j]
        for j in range(rank):
            product[j] += sums[j]
        share, former = size / np.dot(direction, product), size
        step += share * direction
        left -= share * product
        size = np.dot(left, left / diagonal)
        direction = left / diagonal + size / former * direction
        budget -= curved.size + 10
    return length * step[:-1], length * step[-1], budget if np.isfinite(size) else 0.0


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
