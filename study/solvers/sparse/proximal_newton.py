"""Smooth losses: Newton's method with the penalty kept whole, on the features that are selected
or that pull harder than their price."""

from copy import copy
from typing import Protocol, Self

import numpy as np

from ...numerics import FloatArray
from .problem import DUST, ROUNDING, Fit, Prices, Problem
from .pulls import Pulls, price
from .quadratic import step_by_active_set, step_through_dual
from .separation import is_separated

MOST_STEPS = 1000
MOST_STALLS = 20
CANDIDATES = 30
LEAST_DAMPING = 1e-10  # curvature added to each feature, relative to Σ|u|
SETTLED = 1e-8  # the relative error of the linearised u at which to stop; the gap is its square
FEW_FEATURES = 200


class Curve(Protocol):
    """The loss at each point's margin."""

    def value(self, margin: FloatArray) -> FloatArray: ...

    def derivative(self, margin: FloatArray) -> FloatArray: ...

    def second_derivative(self, margin: FloatArray) -> FloatArray: ...


class ProximalNewton:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.pulls = problem, Pulls.of(problem)
        self.theta = np.zeros(len(problem.z))

    def branch(self) -> Self:
        return copy(self)

    def solve(self, prices: Prices, curve: Curve | None = None) -> Fit:
        """u is linearised along the last step. That one meets the dual's constraints to rounding,
        while the true u is only as good as θ."""
        problem, curve = self.problem, curve or self.problem.loss
        theta, against = self.theta.copy(), -problem.y * problem.weight
        margin = problem.margin(theta)
        u, damping, settled = against * curve.derivative(margin), LEAST_DAMPING, False
        linearised, before, stalls, is_free = u, np.inf, 0, prices.are_zero
        chosen = np.append(np.flatnonzero(theta[:-1] != 0), len(theta) - 1)
        for _ in range(MOST_STEPS):
            selected = np.append(chosen[:-1][theta[chosen[:-1]] != 0], chosen[-1])
            entering = price(
                self.pulls,
                problem.z,
                linearised if settled else u,
                prices.l1,
                selected,
                1 + 1e-10,
                max(CANDIDATES, len(selected)),
            )
            if settled and not entering.size:
                break
            chosen = np.concatenate([entering, selected])
            z, own = problem.z[chosen], Prices(prices.l1[chosen], prices.ridge[chosen])
            curvature = problem.weight * np.maximum(curve.second_derivative(margin), 0)
            stiffness = damping * (np.abs(u).sum() or problem.weight.sum())
            step = _newton_step(z, own, theta[chosen], u, curvature, stiffness)
            change = step @ z
            line = _Line(problem, curve, own, theta[chosen], step, margin, problem.y * change)
            stalls, before = stalls + (line.start >= before * (1 - 1e-15)), line.start
            if line.start <= 1e-8 * prices.offset or stalls > MOST_STALLS:
                break
            share = line.search(u @ change)
            theta[chosen] += share * step
            margin = margin + share * line.change
            linearised, u = u - curvature * change, against * curve.derivative(margin)
            noise = 1e-15 * curvature.max() * (1 + np.abs(margin).max())
            settled = (
                share == 1
                and np.abs(u - linearised).max() <= SETTLED * np.abs(u).max() + noise
                and damping * np.abs(step).max() <= ROUNDING / 4
            )
            if not share or (is_free and is_separated(problem, margin)):
                break
            damping = max(damping / 10, LEAST_DAMPING) if share > 0.3 else damping / share
        theta[chosen[(np.abs(theta[chosen]) <= DUST) & (prices.l1[chosen] > 0)]] = 0.0
        self.theta = theta
        return Fit(theta, linearised if settled else u)


def _newton_step(
    z: FloatArray,
    prices: Prices,
    theta: FloatArray,
    u: FloatArray,
    curvature: FloatArray,
    stiffness: float,
) -> FloatArray:
    """The intercept is eliminated by centring. Its stiffness counts as a point at the origin."""
    total, curved = curvature.sum() + stiffness, np.flatnonzero(curvature)
    features, ridge = z[:-1], 2 * prices.ridge[:-1]
    mean = features @ curvature / total
    A = np.zeros((len(features), len(curved) + 1))
    A[:, :-1] = features if len(curved) == len(u) else features[:, curved]
    A -= mean[:, None]
    A *= np.sqrt(np.append(curvature[curved], stiffness))
    pull = features @ u - mean * u.sum() - ridge * theta[:-1]
    wide = len(A) > max(A.shape[1], FEW_FEATURES) and ridge.all()
    solve = step_through_dual if wide else step_by_active_set
    step = solve(A, ridge + stiffness, pull, prices.l1[:-1], theta[:-1]) if len(A) else pull
    return np.append(step, u.sum() / total - mean @ step)


class _Line:
    """The objective along a step."""

    def __init__(
        self,
        problem: Problem,
        curve: Curve,
        prices: Prices,
        theta: FloatArray,
        step: FloatArray,
        margin: FloatArray,
        change: FloatArray,
    ) -> None:
        self.weight, self.curve, self.prices = problem.weight, curve, prices
        self.theta, self.step, self.margin, self.change = theta, step, margin, change
        self.start = float(self.weight @ curve.value(margin)) + prices.of(theta)

    def slope(self, share: float) -> float:
        theta = self.theta + share * self.step
        of_loss = self.curve.derivative(self.margin + share * self.change) * self.change
        of_penalty = self.prices.l1 * np.sign(theta) + 2 * self.prices.ridge * theta
        return float(self.weight @ of_loss + of_penalty @ self.step)

    def search(self, gain: float) -> float:
        """1 if the whole step lowers the objective, and else a share just short of the minimum.

        `gain` is the fall of the loss to first order."""
        penalty = self.prices.of(self.theta + self.step)
        promised = gain + self.prices.of(self.theta) - penalty
        end = self.weight @ self.curve.value(self.margin + self.change) + penalty
        if end <= self.start * (1 + 1e-14) - 1e-3 * promised or np.abs(self.change).max() < 1e-11:
            return 1.0
        low, high = 0.0, 1.0
        while high - low > low / 50 and high > 1e-30:
            share = (low + high) / 2 if low else high / 8
            low, high = (share, high) if self.slope(share) <= 0 else (low, share)
        return low
