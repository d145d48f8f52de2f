"""Smooth losses: Newton's method with the penalty kept whole, on the features that are selected
or whose correlation with u exceeds their L1 weight."""

from copy import copy
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from ...kernels.gram import cholesky_solver
from ...numerics import FloatArray, IntArray, Points, compiled
from ..updated_cholesky import (
    add_multiple,
    add_to_factor,
    remove_from_factor,
    solve_transposed,
    solve_upper,
)
from .compressed import step_by_descent
from .problem import (
    DUST,
    PRECISION,
    ROUNDING,
    LinearProblem,
    PenaltyWeights,
    PrimalDual,
    is_separated,
)
from .screening import Correlations, candidates, strongest

MOST_STEPS = 1000
MOST_STALLS = 20
CANDIDATES = 30
LEAST_DAMPING = 1e-10  # curvature added to each feature, relative to Σ|u|
SETTLED = 1e-8  # the relative error of the linearised u at which to stop; the gap is its square
FEW_FEATURES = 200
SMALL_BLOCK = 2**16  # so many entries of a sparse z are solved for by a factor
STIFFENING = 1e-12  # keeps the factor of dependent features positive


class SmoothLoss(Protocol):
    """The loss at each point's margin, or a smooth stand-in for it."""

    def value(self, margin: FloatArray) -> FloatArray: ...

    def derivative(self, margin: FloatArray) -> FloatArray: ...

    def second_derivative(self, margin: FloatArray) -> FloatArray: ...


class ProximalNewton:
    def __init__(self, problem: LinearProblem) -> None:
        self.problem, self.correlations = problem, Correlations.of(problem)
        self.theta = np.zeros(problem.z.shape[0])

    @cached_property
    def z(self) -> Points:
        return self.problem.z.tocsr() if self.problem.is_sparse else self.problem.z

    def _entering(self, u: FloatArray, l1: FloatArray, selected: IntArray) -> IntArray:
        share, most = 1 + 1e-10, max(CANDIDATES, len(selected))
        if not self.problem.is_sparse:
            return candidates(self.correlations, self.z, u, l1, selected, share, most)
        most = max(most, int(np.count_nonzero(l1 == 0)))
        found, excess = strongest(self.z @ u, l1, selected, share, most)
        return found if excess > ROUNDING * np.sqrt(u.size * (u @ u)) / 4 else found[:0]

    def branch(self) -> Self:
        return copy(self)

    def solve(self, penalties: PenaltyWeights, loss: SmoothLoss | None = None) -> PrimalDual:
        """u is linearised along the last step. That one meets the dual's constraints to rounding,
        while the true u is only as good as θ."""
        problem, loss = self.problem, loss or self.problem.loss
        theta, against = self.theta.copy(), -problem.y * problem.weight
        margin = problem.margin(theta)
        u, damping, settled = against * loss.derivative(margin), LEAST_DAMPING, False
        linearised, before, stalls, is_free = u, np.inf, 0, penalties.are_zero
        chosen = np.append(np.flatnonzero(theta[:-1] != 0), len(theta) - 1)
        for _ in range(MOST_STEPS):
            selected = np.append(chosen[:-1][theta[chosen[:-1]] != 0], chosen[-1])
            entering = self._entering(linearised if settled else u, penalties.l1, selected)
            if settled and not entering.size:
                break
            chosen = np.concatenate([entering, selected])
            z = self.z[chosen]
            own = PenaltyWeights(penalties.l1[chosen], penalties.ridge[chosen])
            curvature = problem.weight * np.maximum(loss.second_derivative(margin), 0)
            stiffness = damping * (np.abs(u).sum() or problem.weight.sum())
            model = own, theta[chosen], u, curvature, stiffness
            if problem.is_sparse:
                step, is_exact = _sparse_step(z, *model)
            else:
                step, is_exact = _newton_step(z, *model), True
            change = step @ z
            line = _Line(problem, loss, own, theta[chosen], step, margin, problem.y * change)
            stalls, before = stalls + (line.start >= before * (1 - 1e-15)), line.start
            if line.start <= 1e-8 * penalties.offset or stalls > MOST_STALLS:
                break
            share = line.search(u @ change)
            theta[chosen] += share * step
            margin = margin + share * line.change
            linearised, u = u - curvature * change, against * loss.derivative(margin)
            noise = 1e-15 * curvature.max() * (1 + np.abs(margin).max())
            settled = (
                share == 1
                and is_exact
                and np.abs(u - linearised).max() <= SETTLED * np.abs(u).max() + noise
                and damping * np.abs(step).max() <= ROUNDING / 4
            )
            if not share or (is_free and is_separated(problem, margin)):
                break
            damping = max(damping / 10, LEAST_DAMPING) if share > 0.3 else damping / share
        theta[chosen[(np.abs(theta[chosen]) <= DUST) & (penalties.l1[chosen] > 0)]] = 0.0
        self.theta = theta
        return PrimalDual(theta, linearised if settled else u)


def _newton_step(
    z: FloatArray,
    penalties: PenaltyWeights,
    theta: FloatArray,
    u: FloatArray,
    curvature: FloatArray,
    stiffness: float,
) -> FloatArray:
    """The intercept is eliminated by centring. Its stiffness counts as a point at the origin."""
    total, curved = curvature.sum() + stiffness, np.flatnonzero(curvature)
    features, l1, ridge = z[:-1], penalties.l1[:-1], 2 * penalties.ridge[:-1]
    mean = features @ curvature / total
    A = np.zeros((len(features), len(curved) + 1))
    A[:, :-1] = features if len(curved) == len(u) else features[:, curved]
    A -= mean[:, None]
    A *= np.sqrt(np.append(curvature[curved], stiffness))
    correlation = features @ u - mean * u.sum() - ridge * theta[:-1]
    wide = len(A) > max(A.shape[1], FEW_FEATURES) and ridge.all()
    solve = step_through_dual if wide else step_by_active_set
    step = solve(A, ridge + stiffness, correlation, l1, theta[:-1]) if len(A) else correlation
    return np.append(step, u.sum() / total - mean @ step)


def _sparse_step(
    z: Points,
    penalties: PenaltyWeights,
    theta: FloatArray,
    u: FloatArray,
    curvature: FloatArray,
    stiffness: float,
) -> tuple[FloatArray, bool]:
    """The same step by iteration, and whether it was taken to the end."""
    if z.shape[0] * z.shape[1] <= SMALL_BLOCK or z.shape[0] == 1:
        return _newton_step(z.toarray(), penalties, theta, u, curvature, stiffness), True
    features, l1, ridge = z[:-1], penalties.l1[:-1], 2 * penalties.ridge[:-1]
    total, root = curvature.sum() + stiffness, np.sqrt(np.append(curvature, stiffness))
    mean = features @ curvature / total
    correlation = features @ u - mean * u.sum() - ridge * theta[:-1]
    features.data *= root[features.indices]
    features.eliminate_zeros()
    pulls = l1 + ridge * np.abs(theta[:-1])
    accepted = max(PRECISION * np.median(pulls) / 10, ROUNDING * np.sqrt(u.size * (u @ u)) / 4)
    step, left = step_by_descent(
        features, root, mean, ridge + stiffness, correlation, l1, theta[:-1], accepted
    )
    return np.append(step, u.sum() / total - mean @ step), left <= accepted


class _Line:
    """The objective along a step."""

    def __init__(
        self,
        problem: LinearProblem,
        loss: SmoothLoss,
        penalties: PenaltyWeights,
        theta: FloatArray,
        step: FloatArray,
        margin: FloatArray,
        change: FloatArray,
    ) -> None:
        self.weight, self.loss, self.penalties = problem.weight, loss, penalties
        self.theta, self.step, self.margin, self.change = theta, step, margin, change
        self.start = float(self.weight @ loss.value(margin)) + penalties.of(theta)

    def slope(self, share: float) -> float:
        theta = self.theta + share * self.step
        of_loss = self.loss.derivative(self.margin + share * self.change) * self.change
        of_penalty = self.penalties.l1 * np.sign(theta) + 2 * self.penalties.ridge * theta
        return float(self.weight @ of_loss + of_penalty @ self.step)

    def search(self, gain: float) -> float:
        """1 if the whole step lowers the objective, and else a share just short of the minimum.

        `gain` is the fall of the loss to first order."""
        penalty = self.penalties.of(self.theta + self.step)
        promised = gain + self.penalties.of(self.theta) - penalty
        end = self.weight @ self.loss.value(self.margin + self.change) + penalty
        if end <= self.start * (1 + 1e-14) - 1e-3 * promised or np.abs(self.change).max() < 1e-11:
            return 1.0
        low, high = 0.0, 1.0
        while high - low > low / 50 and high > 1e-30:
            share = (low + high) / 2 if low else high / 8
            low, high = (share, high) if self.slope(share) <= 0 else (low, share)
        return low


# The step, which minimises a quadratic model of the loss plus the penalty itself


@compiled
def _step_to_zero(
    value: FloatArray, sign: FloatArray, free: IntArray, step: FloatArray
) -> tuple[float, int]:
    """The share of a step that changes no sign, and the place in `free` of what blocks it."""
    share, blocking = 1.0, -1
    for k, j in enumerate(free):
        size, speed = max(sign[j] * value[j], 0.0), -sign[j] * step[k]
        if speed > 0 and size <= share * speed:
            share, blocking = size / speed, k
    return share, blocking


@compiled
def step_by_active_set(
    A: FloatArray, diagonal: FloatArray, correlation: FloatArray, l1: FloatArray, theta: FloatArray
) -> FloatArray:
    """The s that minimises |s'A|²/2 + Σ (diagonal_j s_j²/2 - correlation_j s_j + l1_j |θ_j + s_j|).
    Where θ + s is zero, s is exactly -θ.

    Invariants: `factor` is that of the free features, whose signs hold, and `left` is the
    correlation that remains after s. A feature without an L1 weight is always free, and has the
    sign 0.
    """
    m = theta.size
    hessian = A @ A.T
    for j in range(m):
        hessian[j, j] += diagonal[j] + STIFFENING * hessian[j, j]
    start = np.flatnonzero((theta != 0) | (l1 == 0))
    size, sign = start.size, np.sign(theta) * (l1 > 0)
    free, factor = np.empty(m, np.int64), np.empty((m, m | 1))
    if size:
        lower = np.linalg.cholesky(hessian[start][:, start])
        for k in range(size):
            free[k] = start[k]
            for later in range(k, size):
                factor[k, later] = lower[later, k]
    s, left, step = np.zeros(m), correlation.copy(), np.empty(m)
    for _ in range(20 * m + 100):
        for k in range(size):
            step[k] = left[free[k]] - sign[free[k]] * l1[free[k]]
        solve_transposed(factor, size, step)
        solve_upper(factor, size, step)
        share, blocking = _step_to_zero(theta + s, sign, free[:size], step)
        for k in range(size):
            s[free[k]] += share * step[k]
            add_multiple(left, -share * step[k], hessian[free[k]])
        if blocking >= 0:
            j = free[blocking]
            s[j], sign[j] = -theta[j], 0.0
            remove_from_factor(factor, size, blocking, step)
            size -= 1
            for k in range(blocking, size):
                free[k] = free[k + 1]
            continue
        excess = np.abs(left) - (1 + 1e-11) * l1
        excess[free[:size]] = 0.0
        j = int(excess.argmax())
        if excess[j] <= 0:
            break
        free[size], sign[j] = j, np.sign(left[j])
        for k in range(size + 1):
            step[k] = hessian[j, free[k]]
        add_to_factor(factor, size, step)
        size += 1
    return s


def step_through_dual(
    A: FloatArray, diagonal: FloatArray, correlation: FloatArray, l1: FloatArray, theta: FloatArray
) -> FloatArray:
    """The same step for more features than points, which only a ridge selects.

    It is Newton's method on v = s'A. Given v, each θ + s is a soft threshold, so the equation for
    v is piecewise linear.
    """

    def moved(drive: FloatArray) -> FloatArray:
        return np.asarray((drive - np.clip(drive, -l1, l1)) / diagonal)

    v, drive = np.zeros(A.shape[1]), correlation + diagonal * theta
    for _ in range(200):
        value = moved(drive)
        scaled = A[value != 0] / np.sqrt(diagonal[value != 0, None])
        step = cholesky_solver(scaled.T @ scaled, 1.0)[0](((value - theta) @ A - v)[None])[0]
        change = A @ step
        if np.array_equal(np.sign(moved(drive - change)), np.sign(value)):
            return np.asarray(moved(drive - change) - theta)
        low, high, share = 0.0, 1.0, 1.0
        while high - low > low / 8 + 1e-12:
            slope = step @ (v + share * step) - change @ (moved(drive - share * change) - theta)
            low, high = (share, high) if slope <= 0 else (low, share)
            share = (low + high) / 2
        if not low:
            break
        v, drive = v + low * step, drive - low * change
    return np.asarray(moved(drive) - theta)
