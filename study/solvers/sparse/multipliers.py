"""The method of multipliers, for losses whose curvature has no bound.

Each round gives Newton's method the loss's Moreau envelope, min over t of V(t) + σ(t - v)²/2, at
v = margin - a/σ. Its slope at the solution is the next -a. A fixed point solves the true problem
at any σ, so σ need not grow beyond what rounding allows.
"""

from abc import ABC, abstractmethod
from copy import copy
from typing import Self

import numpy as np

from ...losses import MarginLoss
from ...losses.power import PowerLoss
from ...numerics import FloatArray
from ..problem import WANTED_GAP
from .certificate import certify
from .problem import LinearProblem, PenaltyWeights, PrimalDual, is_separated
from .proximal_newton import ProximalNewton

MOST_ROUNDS = 60
GROWTH = 6.0
STIFFEST = 1e7  # σ relative to the largest a


class Envelope(ABC):
    convex = True

    def __init__(self, loss: MarginLoss, a: FloatArray, sigma: float) -> None:
        self.loss, self.shift, self.sigma = loss, a / sigma, sigma

    @abstractmethod
    def derivative(self, margin: FloatArray) -> FloatArray: ...

    @abstractmethod
    def second_derivative(self, margin: FloatArray) -> FloatArray: ...

    def value(self, margin: FloatArray) -> FloatArray:
        move = -self.derivative(margin) / self.sigma
        return np.asarray(self.loss.value(margin - self.shift + move) + self.sigma * move**2 / 2)


class RoundedCorners(Envelope):
    """Each kink becomes a parabola between two `ends`."""

    def __init__(self, loss: MarginLoss, a: FloatArray, sigma: float) -> None:
        super().__init__(loss, a, sigma)
        assert loss.corners
        self.slopes = np.repeat(loss.corners.slopes, 2)[1:-1]
        self.ends = np.repeat(loss.corners.kinks, 2) + self.slopes / sigma

    def derivative(self, margin: FloatArray) -> FloatArray:
        return np.asarray(np.interp(margin - self.shift, self.ends, self.slopes))

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        return np.asarray(self.sigma * (np.searchsorted(self.ends, margin - self.shift) % 2))


class RoundedPower(Envelope):
    """For 1 < q < 2, where the shortfall (a/q)^(1/(q - 1)) is convex and smooth in a."""

    loss: PowerLoss

    def _solved(self, margin: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Newton's method falls to the a at which that shortfall, plus a/σ, is the one given."""
        q, signed = self.loss.q, self.loss.shortfall(margin - self.shift)
        given = np.abs(signed)
        a = np.minimum(self.sigma * given, q * given ** (q - 1))
        for _ in range(100):
            ratio = (a / q) ** ((2 - q) / (q - 1)) / q
            rate = ratio / (q - 1) + 1 / self.sigma
            step = (a * (ratio + 1 / self.sigma) - given) / rate
            a = np.maximum(a - step, 0)
            if (step <= 1e-14 * a).all():
                break
        return np.sign(signed) * a, ((signed != 0) | self.loss.two_sided) / rate

    def derivative(self, margin: FloatArray) -> FloatArray:
        return -self._solved(margin)[0]

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        return self._solved(margin)[1]


class RoundedCurve(Envelope):
    """For any convex loss whose kinks are known. Its t solves t + V'(t)/σ = v."""

    _last: tuple[FloatArray, FloatArray, FloatArray] | None = None

    def _solved(self, margin: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The slope and the curvature, by Newton's method within a bracket that holds no kink."""
        if self._last and np.array_equal(margin, self._last[0]):
            return self._last[1:]
        loss, sigma, v = self.loss, self.sigma, margin - self.shift
        reach = v - np.clip(loss.derivative(v) / sigma, -1e100, 1e100)
        low, high, on_kink = np.minimum(v, reach), np.maximum(v, reach), np.zeros(v.shape, bool)
        for kink in loss.kinks:
            sides = kink + np.array([-1e-13, 1e-13]) * (1 + abs(kink))
            left, right = sides + loss.derivative(sides) / sigma
            here = (left <= v) & (v <= right)
            low = np.where(here, kink, np.where(v > right, np.maximum(low, sides[1]), low))
            high = np.where(here, kink, np.where(v < left, np.minimum(high, sides[0]), high))
            on_kink |= here
        t = np.clip(v, low, high)
        for _ in range(100):
            slope, curvature = loss.derivative(t), loss.second_derivative(t)
            excess = t + slope / sigma - v
            low, high = np.where(excess < 0, t, low), np.where(excess > 0, t, high)
            with np.errstate(invalid="ignore"):
                newton = t - excess / (1 + curvature / sigma)
            inside = (low - 1e-12 <= newton) & (newton <= high + 1e-12)
            former, t = t, np.clip(np.where(inside, newton, (low + high) / 2), low, high)
            if (np.abs(t - former) <= 1e-15 * (1 + np.abs(t))).all():
                break
        slope = np.where(on_kink | (curvature > sigma), sigma * (v - t), slope)
        curvature = np.where(on_kink, sigma, curvature / (1 + curvature / sigma))
        self._last = margin.copy(), slope, curvature
        return slope, curvature

    def derivative(self, margin: FloatArray) -> FloatArray:
        return self._solved(margin)[0]

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        return self._solved(margin)[1]


class Multipliers:
    def __init__(self, problem: LinearProblem) -> None:
        self.problem, self.newton = problem, ProximalNewton(problem)
        curved = RoundedPower if isinstance(problem.loss, PowerLoss) else RoundedCurve
        self.envelope = RoundedCorners if problem.loss.corners else curved
        self.a = np.zeros(len(problem.y))

    def branch(self) -> Self:
        twin = copy(self)
        twin.newton = self.newton.branch()
        return twin

    def solve(self, penalties: PenaltyWeights) -> PrimalDual:
        problem = self.problem
        stiffness, best, least, stalls = 1.0, None, np.inf, 0
        for _ in range(MOST_ROUNDS):
            sigma = stiffness * (np.abs(self.a).max() or 1.0)
            fit = self.newton.solve(penalties, self.envelope(problem.loss, self.a, sigma))
            self.a = fit.u * problem.y / problem.weight
            certified = certify(problem, [penalties], [fit])
            stalls += stiffness == STIFFEST and certified.gap[0] > least / 2
            if best is None or certified.gap[0] < least:
                best, least = fit, certified.gap[0]
            if penalties.are_zero and is_separated(problem, problem.margin(fit.theta)):
                return fit
            if least <= WANTED_GAP / 10 or stalls > 4:
                break
            stiffness = min(stiffness * GROWTH, STIFFEST)
        assert best is not None
        return best
