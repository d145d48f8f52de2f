"""A piecewise-linear loss with no ridge on a large sparse z, as a linear programme.

The dual has u in its box, and each z_j·u equal to a variable between ±l1_j. Those equations have
the multipliers θ. Each fit starts anew.
"""

from typing import Self

import numpy as np
from scipy.sparse import eye_array, hstack

from ...fit_status import CERTIFIED_GAP
from ...numerics import BoolArray, FloatArray, IntArray, Points
from ..box import kink_boxes
from ..problem import WANTED_GAP
from .certificate import certify
from .interior import InteriorProgramme
from .problem import LinearProblem, PenaltyWeights, PrimalDual

LEAST_INTERIOR = 100_000  # stored values of the features that may enter
MOST_FOR_VERTEX = 1500  # selected features
MOST_WIDENINGS = 8
NEARLY_BINDING, NEAR_KINK = 0.97, 0.005


def suits_interior_point(z: Points) -> bool:
    """Its factor is dense. HiGHS's is sparse, and stays so if the points have few values each."""
    features, points = z.shape
    return bool(z.nnz >= LEAST_INTERIOR and (features <= 3000 or z.nnz >= 20 * points))


def twin_features(z: Points) -> IntArray:
    """One number for rows that are equal but for their sign, as two random sums of each tell."""
    sums = z @ np.random.default_rng(0).normal(size=(z.shape[1], 2))
    sums = np.round(sums * np.sign(sums[:, :1]), 9)
    return np.unique(sums @ [1, 1j], return_inverse=True)[1]


class LinearProgramme:
    """Where many fits are optimal, the interior point ends amid them. HiGHS then finds a vertex,
    if few enough features are selected. In this class u has an entry for each kink and point."""

    def __init__(self, problem: LinearProblem) -> None:
        self.problem, corners = problem, problem.loss.corners
        assert corners
        self.box = kink_boxes(problem.y, problem.weight, corners.kinks, corners.slopes[:, None])[0]
        self.copies = hstack([problem.z] * len(corners.kinks), format="csr")
        _, lower, upper = self.box
        middle, radius = (upper + lower) / 2, (upper - lower) / 2
        self.reach = np.abs(self.copies @ middle) + abs(self.copies) @ radius
        self.twins = twin_features(problem.z)

    def branch(self) -> Self:
        return self

    def solve(self, penalties: PenaltyWeights) -> PrimalDual:
        l1, (target, lower, _) = penalties.l1, self.box
        features, theta = self._may_enter(l1), np.zeros(len(l1))
        if not penalties.are_zero and suits_interior_point(z := self.copies[features]):
            theta[features], u = InteriorProgramme(z, self.box, l1[features]).solve()
            inner = PrimalDual(theta, u)
            if self._is_final(penalties, inner):
                return self._summed(inner)
            if found := self._near(l1, features, inner):
                return self._summed(found)
        found = self._solve_on(l1, features, np.ones(len(target), dtype=bool), lower)
        # If HiGHS fails, the certificate marks the fit.
        return self._summed(found or PrimalDual(0 * l1, 0 * target))

    def _is_final(self, penalties: PenaltyWeights, fit: PrimalDual) -> bool:
        """A vertex selects as many features as it has free points."""
        gap = certify(self.problem, [penalties], [self._summed(fit)]).gap[0]
        if (selected := np.count_nonzero(fit.theta)) > MOST_FOR_VERTEX:
            return bool(gap <= CERTIFIED_GAP / 2)
        free = np.count_nonzero((self.box.lower < fit.u) & (fit.u < self.box.upper))
        return bool(gap <= WANTED_GAP and selected == free)

    def _may_enter(self, l1: FloatArray) -> BoolArray:
        """Of twins, only the constant, or else the first with the least weight."""
        order = np.lexsort((np.append(l1[:-1], -1), self.twins))
        is_first = np.zeros(len(l1), dtype=bool)
        is_first[order] = np.diff(self.twins[order], prepend=-1) != 0
        return np.asarray(is_first & (self.reach > l1))

    def _summed(self, fit: PrimalDual) -> PrimalDual:
        return PrimalDual(fit.theta, fit.u.reshape(-1, len(self.problem.y)).sum(axis=0))

    def _near(self, l1: FloatArray, among: BoolArray, rough: PrimalDual) -> PrimalDual | None:
        """A vertex, from the features and points in doubt, and any that then prove wrong."""
        target, lower, upper = self.box
        residual = target - rough.theta @ self.copies
        features = (rough.theta != 0) | (np.abs(self.copies @ rough.u) >= NEARLY_BINDING * l1)
        count = min(int(1.1 * np.count_nonzero(rough.theta)) + 50, len(target) - 1)
        points = np.abs(residual) <= max(NEAR_KINK, np.partition(np.abs(residual), count)[count])
        side, bound = np.sign(residual), np.where(residual > 0, upper, lower)
        for _ in range(MOST_WIDENINGS):
            if not (found := self._solve_on(l1, features & among, points, bound)):
                break
            missed = among & ~features & (np.abs(self.copies @ found.u) > l1)
            crossed = ~points & (side * (target - found.theta @ self.copies) < 0)
            if not (missed.any() or crossed.any()):
                return found
            features, points = features | missed, points | crossed
        return None

    def _solve_on(
        self, l1: FloatArray, features: BoolArray, points: BoolArray, bound: FloatArray
    ) -> PrimalDual | None:
        """By HiGHS. The other points keep u at `bound`."""
        from scipy.optimize import linprog  # slow to import

        target, lower, upper = (values[points] for values in self.box)
        theta, u = np.zeros(len(l1)), np.where(points, 0.0, bound)
        l1, rows = l1[features], self.copies[features]
        found = linprog(
            np.append(-target, np.zeros(len(l1))),
            A_eq=hstack([rows[:, points], -eye_array(len(l1))]),
            b_eq=-(rows @ u),
            bounds=np.column_stack([np.append(lower, -l1), np.append(upper, l1)]),
            method="highs-ipm",
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
        if not found.success:
            return None
        theta[features], u[points] = -found.eqlin.marginals, found.x[: len(target)]
        return PrimalDual(theta, u)
