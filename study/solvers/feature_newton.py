"""Newton's method on the weights θ of K = F F', where h = Fθ, for smooth convex losses.

A Hessian costs n r² and a step n r. So one Hessian serves, across steps and along the path, for as
long as each step gains a factor of 100. With many features, conjugate gradients are tried first.
"""

import math
from dataclasses import replace

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..kernels.gram import Gram, cholesky_solver
from ..kernels.low_rank_gram import FeatureGram, LowRankGram, has_plain_features
from ..losses import MarginLoss
from ..losses.power import Hinge
from ..numerics import FloatArray, IntArray, compiled
from .certificate import certify
from .conjugate_steps import ConjugateSteps
from .dual_ascent import DualTerms
from .feature_box import solve_soft_by_rows
from .newton import Iterate, Parabola, converge, line_search, solve_by_newton
from .problem import WANTED_GAP, Problem, Solutions

MOST_STEPS = 100
MOST_SECANTS = 20  # in a line search, before one that is slower and sure
MOST_CANCELLED = 1e3  # by the rows that have left a Hessian
LEAST_UPDATED = 2**18  # products in a Hessian. A smaller one is quicker summed afresh
SHORT_STEP = 0.25  # a step that moves no margin further needs no line search
ROUGH_POINTS = 40  # for each feature: enough for the Hessian of a long step
MANY_FEATURES, MANY_ENTRIES = 64, 2**16
LEAST_FOR_ASCENT, POINTS_FOR_ASCENT = 64, 8  # features, and the most points for each
BEYOND_CACHE = 2**20  # entries, from which later fits too begin in single precision
ROUGH = 1e-5  # the share of the first error down to which single precision serves
SETTLED = 4e-10  # the error in f at which conjugate gradients stop


@compiled
def _scaled_rows(features: FloatArray, rows: IntArray, curvature: FloatArray) -> FloatArray:
    """These rows and a last column of ones, each times the root of its curvature."""
    scaled = np.empty((rows.size, features.shape[1] + 1))
    for k in range(rows.size):
        i = rows[k]
        scaled[k, -1] = root = np.sqrt(curvature[i])
        for j in range(features.shape[1]):
            scaled[k, j] = root * features[i, j]
    return scaled


@compiled
def _scaled_columns(columns: FloatArray, rows: IntArray, curvature: FloatArray) -> FloatArray:
    """The transpose of that, from the transpose of the features."""
    scaled = np.empty((len(columns) + 1, rows.size))
    for k in range(rows.size):
        scaled[-1, k] = np.sqrt(curvature[rows[k]])
    for j in range(len(columns)):
        for k in range(rows.size):
            scaled[j, k] = scaled[len(columns), k] * columns[j, np.uint64(rows[k])]
    return scaled


def _hessian_of(features: FloatArray, curvature: FloatArray) -> FloatArray:
    """From the rows whose curvature is positive, in blocks that stay in the cache."""
    rows, rank = (curvature > 0).nonzero()[0], features.shape[1]
    hessian, size = np.zeros((rank + 1, rank + 1)), max(2**15 // rank, 2 * rank)
    for start in range(0, len(rows), size):
        given = rows[start : start + size], curvature
        by_rows = features.flags.c_contiguous
        scaled = (
            _scaled_rows(features, *given) if by_rows else _scaled_columns(features.T, *given).T
        )
        hessian += scaled.T @ scaled
    return hessian


@compiled
def _moved(values: FloatArray, share: float, change: FloatArray) -> FloatArray:
    moved = np.empty(values.size)
    for i in range(values.size):
        moved[i] = values[i] + share * change[i]
    return moved


@compiled
def _as_margins(change: FloatArray, shift: float, y: FloatArray) -> bool:
    """Turns a change of h into one of the margins. Says whether that needs a line search."""
    is_long = False
    for i in range(change.size):
        change[i] = y[i] * (change[i] + shift)
        is_long |= abs(change[i]) > SHORT_STEP
    return is_long


class Secants:
    """Looks for a share of a step at which a tenth of the objective's first slope is left.

    Within a bracket this is regula falsi, and an end that stays loses half of its slope."""

    def __init__(self, first: float) -> None:
        self.first, self.share, self.count, self.gives_up = first, 1.0, 0, False
        self.ends, self.slopes, self.side = [0.0, math.inf], [first, math.inf], -1

    def goes_on(self, slope: float) -> bool:
        """Takes the slope at `share`, and moves that."""
        if self.gives_up or abs(slope) <= -0.1 * self.first:
            return False
        side, self.count = int(not slope < 0), self.count + 1
        self.gives_up = self.count > MOST_SECANTS or not self.first < 0
        self.slopes[1 - side] /= 1 + (side == self.side)
        self.ends[side], self.slopes[side], self.side = self.share, slope, side
        (low, high), (falling, rising) = self.ends, self.slopes
        if self.gives_up:
            return True
        if high == math.inf:
            self.share /= max(0.25, 1 - slope / self.first)
        else:
            self.share = low + (high - low) * min(0.9, max(0.02, falling / (falling - rising)))
        return True


class FeatureNewton:
    """`weights` ends with the intercept. `slope` is each point's weight times V' at its margin.
    `exact` is the last β whose F'β was found in double precision, and that F'β.

    On a small sample a step costs what its calls of NumPy do, so they are few."""

    def __init__(self, problem: Problem, features: FloatArray, by_gradients: bool) -> None:
        self.problem, self.features, self.against = problem, features, -problem.y
        self.start_at(np.zeros(features.shape[1] + 1), np.zeros(len(features)))
        self.curvature = np.zeros(len(features))
        self.exact = np.zeros(len(features)), np.zeros(features.shape[1])
        self.hessian: FloatArray = np.empty((0, 0))
        self.peak: FloatArray = np.empty(0)  # of its diagonal, since it was last summed afresh
        self.needs_hessian = not by_gradients
        if self.needs_hessian:
            self._measure_curvature(rough=True)
        else:
            self.gradients = ConjugateSteps(features)

    def start_at(self, weights: FloatArray, margin: FloatArray) -> None:
        self.weights, self.margin, self.slope = weights, margin, self._slope_at(margin)

    def _slope_at(self, margin: FloatArray) -> FloatArray:
        return np.asarray(self.problem.weight * self.problem.loss.derivative(margin))

    def _curvature(self) -> FloatArray:
        curvature = np.maximum(self.problem.loss.second_derivative(self.margin), 0)
        return np.asarray(self.problem.weight * curvature)

    def _measure_curvature(self, rough: bool) -> None:
        """A loss of quadratic pieces changes it at few points, and only those are read."""
        features, curvature = self.features, self._curvature()
        enough = ROUGH_POINTS * (features.shape[1] + 10)
        if rough and len(features) >= 2 * enough:
            carriers = curvature.sum() / (curvature.max() or 1.0)  # few, if the classes barely meet
            stride, whole = int(max(1, carriers / enough)), curvature
            curvature = np.zeros(len(whole))
            curvature[::stride] = stride * whole[::stride]
        change, self.curvature = curvature - self.curvature, curvature
        rows = np.count_nonzero(curvature != 0)
        is_dear = rows * features.shape[1] ** 2 > LEAST_UPDATED
        if is_kept := is_dear and 2 * np.count_nonzero(change != 0) < rows:
            self.hessian += _hessian_of(features, change)
            self.peak = np.maximum(self.peak, self.hessian.diagonal())
            self.hessian -= _hessian_of(features, -change)
        if not is_kept or np.count_nonzero(self.peak > MOST_CANCELLED * self.hessian.diagonal()):
            self.hessian = _hessian_of(features, curvature)
            self.peak = self.hessian.diagonal().copy()
        self.hessian[-1, -1] = self.hessian[-1, -1] or self.problem.weight.sum()

    def _downhill(self, ridge: FloatArray, rough: bool = False) -> tuple[FloatArray, FloatArray]:
        """β, and the gradient with its sign turned."""
        beta, downhill = self.against * self.slope, np.empty(len(ridge))
        if rough:
            downhill[:-1] = self.exact[1] + self.gradients.sums(beta - self.exact[0])
        else:
            self.exact = beta, np.dot(beta, self.features)
            downhill[:-1] = self.exact[1]
        downhill[-1] = beta.sum()
        downhill -= ridge * self.weights
        return beta, downhill

    def _advance(
        self, step: FloatArray, ridge: FloatArray, rough: bool = False
    ) -> tuple[float, FloatArray]:
        """Returns the share of the step that it took, and what all of it does to the margins."""
        change = self.gradients.times(step[:-1]) if rough else np.dot(self.features, step[:-1])
        is_long, share = _as_margins(change, step[-1], self.problem.y), 1.0
        slope = self._slope_at(margin := _moved(self.margin, share, change))
        if is_long:
            pull = ridge * step
            penalty = Parabola(float(pull @ self.weights), float(pull @ step))
            search = Secants(float(self.slope @ change) + penalty.slope)
            while search.goes_on(float(slope @ change) + penalty.slope + share * penalty.curvature):
                share = search.share
                if search.gives_up:
                    share = line_search(self.problem, self.margin, change, penalty)[0]
                slope = self._slope_at(margin := _moved(self.margin, share, change))
        self.weights, self.margin, self.slope = _moved(self.weights, share, step), margin, slope
        return share, change

    def solve(self, C: float, later: int) -> FloatArray | None:
        """Move to the minimum, and return its coefficients c. None if it needs a Hessian, and that
        would be larger than the K which is held. `later` fits are to follow."""
        if not self.needs_hessian:
            if (coef := self._solve_by_gradients(C, later)) is not None:
                return coef
            if self.problem.gram.is_dense:
                return None
            self.needs_hessian = True
            self._restart()
            self._measure_curvature(rough=True)
        return self._solve_by_hessian(C)

    def _solve_by_gradients(self, C: float, later: int) -> FloatArray | None:
        """None if the features prove too ill-conditioned for it.

        The steps are found in single precision, and far from the minimum so is all else."""
        features, spread, ridge = self.features, self.gradients.spread, self._ridge(C)
        n, rank = features.shape
        most_work, first = self.gradients.work + (300.0 + rank) * n, 0.0
        rough, error = features.size > BEYOND_CACHE or not self.weights.any(), np.inf
        for _ in range(MOST_STEPS):
            (beta, downhill), curvature = self._downhill(ridge, rough), self._curvature()
            if not (total := float(curvature.sum())):
                return None
            # By about this much, f from the coefficients Cβ differs from f from the weights.
            scaled, former = downhill[:-1] * spread, error
            error = C * math.sqrt(scaled @ scaled) + abs(float(downhill[-1])) / total
            if error <= SETTLED:  # correlated features can make it more
                error = max(error, C * np.abs(features @ downhill[:-1]).max())
            if error <= SETTLED:
                if rough:
                    rough = False
                    self._restart()
                    continue
                return np.asarray(C * beta)
            first = first or error
            gain, enough = max(math.sqrt(error / first), 1e-4), SETTLED / error / 4
            gain = min(0.1, enough if gain < 100 * enough else gain)  # which spares a last step
            digits = math.log10(error / SETTLED) + later * math.log10(first / SETTLED)
            step = self.gradients.step(curvature, C, downhill, gain, digits)
            if not self.gradients.work < most_work:
                return None
            self._advance(step, ridge, rough)
            if rough and not ROUGH * first < error * gain < former * gain:
                rough = False
                self._restart()
        return None

    def _restart(self) -> None:
        """From exact margins."""
        f = np.dot(self.features, self.weights[:-1]) + self.weights[-1]
        self.start_at(self.weights, self.problem.y * f)

    def _ridge(self, C: float) -> FloatArray:
        ridge = np.full(len(self.weights), 1 / C)
        ridge[-1] = 0.0
        return ridge

    def _solve_by_hessian(self, C: float) -> FloatArray:
        ridge, before = self._ridge(C), np.inf
        inverse = cholesky_solver(self.hessian, ridge)[0]
        for _ in range(MOST_STEPS):
            beta, downhill = self._downhill(ridge)
            step, size = inverse(downhill), np.abs(beta).sum()  # Σ|β| is about nJ
            promised = float(downhill @ step)
            settled = promised <= 1e-13 * size
            # A coefficient comes out as zero only where both slope and curvature are.
            outdated = settled and np.count_nonzero((beta == 0) != (self.curvature == 0))
            if outdated or (not settled and promised > before / 100):
                self._measure_curvature(rough=promised > 1e-3 * size)
                inverse = cholesky_solver(self.hessian, ridge)[0]
                promised = float(downhill @ (step := inverse(downhill)))
            share, change = self._advance(step, ridge)
            if settled or not share or before <= promised <= 1e-10 * size:
                break
            before = promised
        # F'c = θ holds exactly for the linearised β. For β itself, C would magnify its error.
        return np.asarray(C * (beta + self.against * self.curvature * change))


def suits_gradients(loss: MarginLoss, gram: Gram) -> bool:
    """Only the linear kernel's features are likely to be nearly uncorrelated. With more of them
    than points, a loss that turns flat leaves too few points to make the steps well conditioned."""
    n, dimension = gram.x.shape
    is_large = dimension >= MANY_FEATURES and n * dimension >= MANY_ENTRIES
    if not (is_large and has_plain_features(gram)):
        return False
    return not gram.is_dense or bool(loss.second_derivative(np.full(1, 2.0))[0] > 0)


def _along_path(problem: Problem, path: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Coefficients and intercepts. Each fit starts on the parabola in λ through the last three.

    With many features the classes nearly separate. If the loss falls on, the weights grow as log λ.
    """
    gram = problem.gram
    features = gram.features if isinstance(gram, LowRankGram) else gram.kernel_features
    newton = FeatureNewton(problem, features, is_wide := suits_gradients(problem.loss, gram))
    in_logs = is_wide and problem.loss.derivative(np.full(1, 2.0))[0] < 0
    nodes = (np.log(path) if in_logs else 1 / path).tolist()
    coef, intercept = np.empty((len(path), len(features))), np.empty(len(path))
    recent: list[tuple[FloatArray, FloatArray]] = []
    for row, C in enumerate(path.tolist()):
        shares = _lagrange_shares(nodes[row - len(recent) : row], nodes[row])
        if row > 1 and np.abs(shares).sum() < (8 if in_logs else 4):
            newton.start_at(*(shares @ past for past in zip(*recent, strict=True)))
        if (found := newton.solve(C, len(path) - row - 1)) is None:
            return coef[:row], intercept[:row]
        coef[row], intercept[row] = found, newton.weights[-1]
        recent = [*recent[-2:], (newton.weights, newton.margin)]
    return coef, intercept


def _lagrange_shares(nodes: list[float], at: float) -> FloatArray:
    return np.array([math.prod((at - b) / (a - b) for b in nodes if b != a) for a in nodes])


def _certify(problem: Problem, C: FloatArray, coef: FloatArray, intercept: FloatArray) -> Solutions:
    """A linear K need not be formed for this, though the rounding of its entries still counts."""
    gram = problem.gram
    if not gram.is_dense:
        return certify(problem, C, coef, intercept)
    solutions = certify(replace(problem, gram=FeatureGram(gram.kernel, gram.x)), C, coef, intercept)
    return solutions.regraded(0.0, gram.uncertainty(coef) / (2 * C))


def suits_ascent(loss: MarginLoss, gram: Gram) -> bool:
    """Whether the squared hinge may have so few support vectors that its dual is quicker."""
    n, dimension = gram.x.shape
    is_wide = dimension >= max(LEAST_FOR_ASCENT, n / POINTS_FOR_ASCENT)
    return is_wide and type(loss) is Hinge and loss.q == 2 and has_plain_features(gram)


def solve_by_ascent(problem: Problem, path: FloatArray) -> Solutions:
    """From the first fit that it misses, Newton's method takes over."""
    gram, terms = problem.gram, DualTerms.of(problem.loss, problem.y, problem.weight)
    assert terms
    coef, intercept = solve_soft_by_rows(gram, terms, path)
    fits, count = [], 0
    if len(coef):
        done = _certify(problem, path[: len(coef)], coef, intercept)
        count = int(np.cumprod(done.gap <= 10 * WANTED_GAP).sum())
        fits.append(done.take(np.arange(count)))
    if count < len(path):
        fits.append(
            (solve_by_newton if gram.is_dense else solve_in_features)(problem, path[count:])
        )
    return Solutions.joined(fits)


def solve_in_features(problem: Problem, path: FloatArray) -> Solutions:
    """A fit that misses its gap is finished by Newton's method on the coefficients."""
    with np.errstate(over="ignore", invalid="ignore"):
        coef, intercept = _along_path(problem, path)
        done = _certify(problem, path[: len(coef)], coef, intercept) if len(coef) else None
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
