"""Mehrotra's interior point for the linear programme of `programme.py`."""

import numpy as np
from numpy.linalg import norm

from ...numerics import FloatArray, Points
from ..interior_point import TO_BOUNDARY
from ..problem import BoxDual
from .normal_equations import NormalEquations
from .problem import ROUNDING, PrimalDual

MOST_STEPS = 100
# A point's weight in a step, relative to the scale of u. Beyond it, rounding would hide which of
# two nearly tied features is the better.
HEAVIEST = 1e6
NEAR_SOLUTION, LEAST_GAP = 1e-2, 1e-12
SIDE = np.array([[1.0], [-1.0]])  # how the slacks of a lower and an upper bound move


class InteriorProgramme:
    """`x` holds u and then the features' variables. `slack` and `multiplier` have a row for
    the lower bounds and a row for the upper ones."""

    def __init__(self, z: Points, box: BoxDual, l1: FloatArray) -> None:
        self.z, self.box, self.l1, self.n = z, box, l1, len(box.target)
        self.system, unit = NormalEquations(z), (box.upper - box.lower).mean()
        l1 = np.maximum(l1, ROUNDING * unit * np.sqrt(self.n))  # so that it has an interior
        ends = np.array([np.append(box.lower, -l1), np.append(box.upper, l1)])
        self.x, self.theta = ends.mean(axis=0), np.zeros(len(l1))
        self.slack = SIDE * (self.x - ends)
        self.multiplier = unit / 2 / self.slack + np.maximum(-SIDE * self._gradient(), 0)

    def _gradient(self) -> FloatArray:
        return np.append(self.box.target - self.theta @ self.z, self.theta)

    def _excess(self, x: FloatArray) -> FloatArray:
        return np.asarray(self.z @ x[: self.n] - x[self.n :])

    def _scale(self) -> float:
        """About the objective for each point, which at the solution is about the mean |u|."""
        return float(np.abs(self.x[: self.n]).sum() + np.vdot(self.slack, self.multiplier)) / self.n

    def _gap(self) -> float:
        return float(np.vdot(self.slack, self.multiplier)) / (self.n * self._scale())

    def _shares(self, move: FloatArray, rise: FloatArray, most: float) -> list[float]:
        rates = SIDE * move / self.slack, rise / self.multiplier
        return [most / max(most, -float(rate.min())) for rate in rates]

    def advance(self) -> None:
        slack, multiplier, gradient, n = self.slack, self.multiplier, self._gradient(), self.n
        stiffness, now = multiplier / slack, np.vdot(slack, multiplier)
        softness = 1 / stiffness.sum(axis=0)
        softness[:n] = np.minimum(softness[:n], HEAVIEST * self._scale())
        self.system.prepare(softness[:n], softness[n:], self._gap() < NEAR_SOLUTION)
        # The error of a solve may count for a tenth of the gap.
        accepted = max(now / (norm(self.theta) + 1) / 10, norm(self._excess(self.x)) / 100)

        def step(aim: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
            move = softness * (gradient + aim[0] - aim[1])
            turn = self.system.solve(self._excess(self.x + move), float(accepted))
            move -= softness * np.append(turn @ self.z, -turn)
            return move, turn, aim - multiplier - stiffness * SIDE * move

        move, _, rise = step(0 * slack)
        primal, dual = self._shares(move, rise, 1.0)
        hoped = np.vdot(slack + primal * SIDE * move, multiplier + dual * rise)
        centre = now * (hoped / now) ** 3 / slack.size
        move, turn, rise = step((centre - SIDE * move * rise) / slack)
        primal, dual = self._shares(move, rise, TO_BOUNDARY)
        self.x, self.slack = self.x + primal * move, slack + primal * SIDE * move
        self.theta, self.multiplier = self.theta + dual * turn, multiplier + dual * rise

    def solve(self) -> PrimalDual:
        former = np.inf
        for _ in range(MOST_STEPS):
            self.advance()
            gap = self._gap()
            if not gap > LEAST_GAP or former / 2 < gap < 100 * LEAST_GAP:
                break
            former = gap
        del self.system  # and its factor
        return self._purified()

    def _purified(self) -> PrimalDual:
        """Puts on its bound what is heading there, and moves the rest as little as it must."""
        (target, lower, upper), slack, n = self.box, self.slack, self.n
        is_bound = slack < self.multiplier * np.minimum(slack.sum(axis=0), self._scale())
        free, selected = ~is_bound[:, :n].any(axis=0), is_bound[:, n:].any(axis=0) | (self.l1 == 0)
        u = np.where(free, self.x[:n], np.where(slack[0, :n] < slack[1, :n], lower, upper))
        theta, z = np.where(selected, self.theta, 0.0), self.z[selected]
        system = NormalEquations(z, affordable=np.inf)
        system.prepare(free.astype(float), 1e-15 * system.feature_size, is_late=True)
        rhs = z @ (free * (target - theta @ self.z))
        theta[selected] += system.solve(rhs, 1e-5 * float(norm(rhs)))
        rhs = (np.sign(theta) * self.l1)[selected] - z @ u
        u += free * (system.solve(rhs, 1e-5 * float(norm(rhs))) @ z)
        return PrimalDual(theta, u)
