"""The box dual of the linear kernel, from the weights w = C x'β, with no K but a small block.

Coordinate ascent comes near at one row of x for each step, and meets Σβ = 0 as `dual_ascent` does.
The active set then finishes on the points at or near the margin. The squared hinge has the same
dual with a softness, and in many dimensions the ascent settles that alone.
"""

import numpy as np

from ..kernels.gram import Gram
from ..numerics import EPSILON, BoolArray, FloatArray, IntArray, compiled
from ..numerics.lanes import rows_dot
from .active_set import finish_by_active_set, tolerance
from .certificate import intercept_range
from .coordinate_descent import rebalance
from .dual_ascent import DualTerms, in_runs
from .problem import BoxDual
from .updated_cholesky import add_multiple
from .working_set import MOST_POINTS, is_free

# Violations. The next is tried while many points are in doubt.
NEAR_ENOUGH = (0.07, 0.01, 0.002, 1e-6)
MOST_PASSES = 60  # over all the rows. Passes over a part of them count by their share
MOST_SOFT_PASSES, SETTLED = 250, 3e-11
NOISE = 1e-6  # of the accepted violation. It frees no point, so that ties stay on their bounds
TRIAL_PASSES, MOST_SUPPORT = 3, 0.85  # for each feature, after those passes
MOST_ROUNDS = 12
LEAST_NEW = 24  # bound points in a round
NEAR_MARGIN = 0.6  # within it, a point may change sides at the next C


@compiled
def _ascend(
    x: FloatArray,
    lengths: FloatArray,
    box: BoxDual,
    softness: FloatArray,
    C: float,
    pull: float,
    accepted: float,
    passes: int,
    is_active: BoolArray,
    beta: FloatArray,
    w: FloatArray,
    b: float,
) -> tuple[float, bool]:
    """Moves β and w, which is one row. Returns b, and whether no violation exceeds `accepted`.

    A point that lies well inside its bound is set aside until the rest have settled further."""
    target, lower, upper = box
    n, total, state, former, goal = beta.size, 0.0, 1, np.inf, max(accepted, 0.002)
    visits, active = passes * n, np.empty(n, np.int64)
    size = 0
    for i in range(n):
        active[size] = i
        size += is_active[i]
        total += beta[i]
    while visits > 0:
        order, state = in_runs(active[:size], state)
        is_whole, worst = size == n, 0.0
        visits -= size + 8
        for i in order:
            violation = target[i] - rows_dot(x, i, w, 0) - b - pull * total - softness[i] * beta[i]
            is_active[i] = True
            is_noise = abs(violation) < NOISE * accepted
            if is_noise or beta[i] == (upper[i] if violation > 0 else lower[i]):
                is_active[i] = abs(violation) <= former
                continue
            stiffness = C * lengths[i] + pull
            overshoot = 1 + 0.4 * stiffness / (stiffness + 4 * softness[i])
            moved = beta[i] + overshoot * violation / (stiffness + softness[i])
            moved = min(max(moved, lower[i]), upper[i])
            amount = C * (moved - beta[i])
            for j in range(x.shape[1]):
                w[0, j] += amount * x[i, j]
            total += moved - beta[i]
            beta[i], worst = moved, max(worst, abs(violation))
        b += pull * total
        worst = max(worst, abs(pull * total))
        former = min(worst / 2, 0.5)
        if is_whole:
            goal = max(worst * min(max(worst, 1e-3), 1 / 8), accepted)
        if worst <= accepted and (is_whole or not softness[0]):
            return b, True
        if worst <= goal:
            size = n
            for i in range(n):
                active[i] = i
        else:
            count, size = size, 0
            for k in range(count):
                active[size] = active[k]
                size += is_active[active[k]]
    return b, False


@compiled
def _violations(
    box: BoxDual, beta: FloatArray, residual: FloatArray
) -> tuple[FloatArray, int, float]:
    """How far each point wants to leave its bound, which is infinite for a free one. Also the
    number of those, and the intercept."""
    violation, free, intercept = np.empty(beta.size), 0, 0.0
    for i in range(beta.size):
        if box.lower[i] < beta[i] < box.upper[i]:
            free, intercept = free + 1, intercept + residual[i]
    if free:
        intercept /= free
    else:
        low, high = intercept_range(box, beta, residual, 0.0)
        intercept = (low + high) / 2
    for i in range(beta.size):
        lead = residual[i] - intercept
        violation[i] = lead if beta[i] <= box.lower[i] else -lead
        if box.lower[i] < beta[i] < box.upper[i]:
            violation[i] = np.inf
        elif box.lower[i] == box.upper[i]:
            violation[i] = -np.inf
    return violation, free, intercept


@compiled
def _to_vertex(rows: FloatArray, box: BoxDual, beta: FloatArray) -> None:
    """Keeps β'rows, and leaves no more points free than the rows have columns.

    Each point in turn goes to its nearer bound while a basis makes up for it, unless a member of
    the basis reaches a bound first and gives up its place. An empty place cannot make up at all."""
    rank, lower, upper = rows.shape[1], box.lower, box.upper
    inverse, basis, rate = np.zeros((rank, rank)), np.empty(rank, np.int64), np.empty(rank)
    for k in range(rank):
        inverse[k, k], basis[k] = 1.0, -1
    for i in range(beta.size):
        end = lower[i] if 2 * beta[i] < lower[i] + upper[i] else upper[i]
        move, share, blocking = end - beta[i], 1.0, -1
        for k in range(rank):
            j = basis[k]
            rate[k] = rows_dot(inverse, k, rows, i)
            if abs(rate[k]) > 1e-9:
                room = beta[j] - lower[j] if rate[k] * move > 0 else upper[j] - beta[j]
                reach = max(room, 0.0) / abs(rate[k] * move) if j >= 0 else -abs(rate[k])
                if reach < share:
                    share, blocking = reach, k
        move *= max(share, 0.0)
        for k in range(rank):
            j = basis[k]
            if j >= 0:
                beta[j] = min(max(beta[j] - move * rate[k], lower[j]), upper[j])
        beta[i] = end if blocking < 0 else beta[i] + move
        if blocking >= 0:
            j = basis[blocking]
            basis[blocking] = i
            if j >= 0:
                beta[j] = lower[j] if 2 * beta[j] < lower[j] + upper[j] else upper[j]
            pivot = inverse[blocking].copy()
            for k in range(rank):
                multiple = ((k == blocking) - rate[k]) / rate[blocking]
                add_multiple(inverse[k], multiple, pivot)


def is_lopsided(x: FloatArray) -> bool:
    """Whether a tenth as many directions as there are features hold the variance, as when the
    features differ much in scale or are strongly correlated. The ascent then crawls.

    That number is (E s·s)² / E (s·t)², for two of the centred points."""
    some = x[:: 1 + len(x) // 64]
    products = some @ some.T
    lengths, pairs = products.diagonal(), len(some) * (len(some) - 1)
    between = (np.vdot(products, products) - lengths @ lengths) / pairs
    return bool(10 * (lengths.sum() / len(some)) ** 2 < x.shape[1] * between)


class RowAscent:
    """β is feasible between calls, and w is kept with it."""

    def __init__(self, gram: Gram, box: BoxDual) -> None:
        self.gram, self.box, self.x = gram, box, np.ascontiguousarray(gram.kernel_features)
        self.capacity = float((box.upper - box.lower).sum())
        self.beta, self.w = np.zeros(gram.n), np.zeros((1, self.x.shape[1]))
        self.C, self.b, self.violation = 0.0, 0.0, np.zeros(gram.n)
        self.most_points = min(2 * self.x.shape[1] + 300, MOST_POINTS)

    def solve(self, C: float) -> bool:
        """False if the ascent leaves too many points in doubt, as ill-conditioned features do."""
        beta, lengths, n = self.beta, self.gram.diagonal, self.gram.n
        growth, self.C = C / (self.C or C), C
        self.w *= growth
        if not np.count_nonzero(beta[self.violation < np.inf]):  # so the last w still fits
            free = beta.nonzero()[0]
            self._move(free, beta[free] / growth)
        stiffness = C * float(lengths.sum()) / n or C
        pull = min(0.01 * stiffness + 0.025 * n / self.capacity, 0.1 * stiffness)
        for goal in NEAR_ENOUGH:
            start = self.violation > -NEAR_MARGIN, beta, self.w, self.b
            problem = self.x, lengths, self.box, np.zeros(n), C, pull
            self.b, has_settled = _ascend(*problem, goal, MOST_PASSES, *start)
            rebalance(self.box, balanced := beta.copy())
            moved = (balanced != beta).nonzero()[0]
            self._move(moved, balanced[moved])
            if self._finish(has_settled):
                return True
            if not has_settled:
                break
        return False

    def _finish(self, may_tie: bool) -> bool:
        box, beta, C, n = self.box, self.beta, self.C, self.gram.n
        points = np.empty(0, np.int64)
        for count in range(MOST_ROUNDS):
            residual = box.target - self.x @ self.w[0]
            self.violation, free, self.b = _violations(box, beta, residual)
            rank = self.violation.copy()
            rank[points] = np.inf  # they stay, so that none leaves and comes back for ever
            accepted = tolerance(beta, self.capacity, EPSILON * C * self.gram.scale)
            doubtful = int(np.count_nonzero(rank > accepted))
            if count and doubtful == len(points):
                return True
            if doubtful <= self.most_points:
                first = max(n - doubtful - LEAST_NEW - free // 4, 0)
                points = np.sort(np.argpartition(rank, first)[first:])
            elif may_tie and not count:
                if not len(points := self._thinned()):
                    break
                residual = box.target - self.x @ self.w[0]
            else:
                break
            rows, part = self.x[points], BoxDual(*(values[points] for values in box))
            given = rows @ rows.T, self.gram.scale, part, C, beta[points], residual[points]
            self._move(points, finish_by_active_set(*given))
        return False

    def _thinned(self) -> IntArray:
        """Where a rare class lies within the other, w is 0 and all of that other class ties. A few
        of its points then settle w for the rest. Returns those."""
        points = is_free(self.box, self.beta).nonzero()[0]
        rows = np.column_stack([self.x[points] / np.sqrt(self.gram.scale), np.ones(len(points))])
        part, beta = BoxDual(*(values[points] for values in self.box)), self.beta[points]
        _to_vertex(rows, part, beta)
        self._move(points, beta)
        return np.asarray(points[is_free(part, beta)])

    def _move(self, points: IntArray, beta: FloatArray) -> None:
        self.w += self.C * ((beta - self.beta[points]) @ self.x[points])
        self.beta[points] = beta


def solve_by_rows(gram: Gram, box: BoxDual, path: FloatArray) -> FloatArray:
    """β for each C, up to the first that the ascent cannot reach."""
    ascent, betas = RowAscent(gram, box), np.empty((len(path), gram.n))
    for row, C in enumerate(path.tolist()):
        if not ascent.solve(C):
            return betas[:row]
        betas[row] = ascent.beta
    return betas


def solve_soft_by_rows(
    gram: Gram, terms: DualTerms, path: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Coefficients and intercepts, up to the first C at which the ascent does not settle.

    It gives up early unless there are fewer support vectors than features."""
    x, lengths, n = np.ascontiguousarray(gram.kernel_features), gram.diagonal, gram.n
    beta, w, b = np.zeros(n), np.zeros((1, x.shape[1])), 0.0
    coef, intercept = np.empty((len(path), n)), np.empty(len(path))
    for row, C in enumerate(path.tolist()):
        beta *= path[max(row - 1, 0)] / C  # which keeps w
        pull = 0.02 * (C * lengths.mean() + terms.softness.mean())
        problem = x, lengths, terms.box, terms.softness, C, pull
        if not row:
            b = _ascend(*problem, 0.05, TRIAL_PASSES, np.ones(n, dtype=bool), beta, w, b)[0]
            if np.count_nonzero(beta) > MOST_SUPPORT * x.shape[1]:
                return coef[:0], intercept[:0]
        b, has_settled = _ascend(
            *problem, SETTLED, MOST_SOFT_PASSES, np.ones(n, dtype=bool), beta, w, b
        )
        if not has_settled:
            return coef[:row], intercept[:row]
        coef[row], intercept[row] = C * beta, b
    return coef, intercept
