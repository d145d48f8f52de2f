"""The duality gap of a linear fit, computed afresh from θ and u, whatever solver found them.

For any u that sums to zero, and a = yu/w, no objective is below

    Σ w_i G(a_i) - Σ max(|z_j·u| - l1_j, 0)² / (4 ridge_j),      G(a) = min over m of V(m) + a m.

Without a ridge, u must be shrunk until |z_j·u| ≤ l1_j. An excess within rounding is instead charged
to the gap, since the bound then holds for features that are within rounding of these.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...losses import MarginLoss
from ...numerics import FloatArray, IntArray, compiled
from ..certificate import excess_of_tangents
from ..problem import RowForEachFit, balancing_factors, grade
from .problem import ROUNDING, LinearProblem, PenaltyWeights, PrimalDual

CHORD = 2.0**-18  # half the distance between the two tangents that bound an unknown G


@dataclass
class LinearSolutions(RowForEachFit):
    """`objective` is nJ, and `gap` is relative to it."""

    theta: FloatArray
    u: FloatArray
    objective: FloatArray
    gap: FloatArray
    status: IntArray


def certify(
    problem: LinearProblem, penalties: Sequence[PenaltyWeights], fits: Sequence[PrimalDual]
) -> LinearSolutions:
    loss, weight, signed = problem.loss, problem.weight, problem.y * problem.weight
    theta, u = (np.array(column) for column in zip(*fits, strict=True))
    margin = np.array([problem.margin(row) for row in theta])
    values = loss.value(margin)
    bound = _Conjugate(loss, margin)
    a = np.clip(u / signed, bound.low, bound.high)
    shrink = balancing_factors(signed * a)
    dual = signed * a * shrink
    # The weighted mean square of each feature is 1, so this bounds |z_j| |u| by that weighting.
    noise = ROUNDING * np.sqrt(weight.sum() * (np.square(dual) @ (1 / weight)))
    sums = zip(np.ascontiguousarray(dual @ problem.z.T), theta, penalties, noise, strict=True)
    factor, penalty, conjugate, doubt = np.array(
        [_penalty_terms(z_u, row, p.l1, p.ridge, slack) for z_u, row, p, slack in sums]
    ).T
    objective = values @ weight + penalty
    gap = np.abs(objective - bound.at(a, shrink * factor[:, None]) @ weight + conjugate) + doubt
    if loss.is_own and not loss.has_exact_slopes:
        gap += _misfit(loss, margin, values) @ weight
    objective += [each.offset for each in penalties]
    return LinearSolutions(theta, u, objective, *grade(objective, gap)[:2])


@compiled
def _penalty_terms(
    correlation: FloatArray, theta: FloatArray, l1: FloatArray, ridge: FloatArray, noise: float
) -> tuple[float, float, float, float]:
    """The factor that makes u feasible, the penalty, its conjugate, and the charge for rounding."""
    factor, penalty, conjugate, doubt = 1.0, 0.0, 0.0, 0.0
    for j in range(theta.size):
        if theta[j] != 0:
            penalty += l1[j] * abs(theta[j]) + ridge[j] * theta[j] ** 2
            doubt += noise * abs(theta[j])
        excess = abs(correlation[j]) - l1[j] - noise
        if not excess <= 0:
            if ridge[j] > 0:
                conjugate += excess**2 / (4 * ridge[j])
            else:
                factor = min(factor, l1[j] / (l1[j] + excess))
    return factor, penalty, conjugate, doubt


class _Conjugate:
    """A lower bound on G, for a between `low` and `high`. It is G if the loss has a formula."""

    def __init__(self, loss: MarginLoss, margin: FloatArray) -> None:
        self.loss = loss
        self.touching = margin + np.array([CHORD, -CHORD])[:, None, None]
        self.low: FloatArray | float
        self.high: FloatArray | float
        if loss.corners:
            self.low, self.high = -loss.corners.slopes[[-1, 0]]
        else:
            self.low, self.high = loss.dual_range or -loss.derivative(self.touching)

    def at(self, a: FloatArray, shrink: FloatArray) -> FloatArray:
        """At shrink·a."""
        loss = self.loss
        if corners := loss.corners:
            return np.asarray((corners.heights + (shrink * a)[..., None] * corners.kinks).min(-1))
        if loss.dual_range:
            return loss.dual(shrink * a)
        # G is known at the two tangents' slopes. It is concave, and G(0) ≥ 0.
        first, second = loss.value(self.touching) + np.array([self.low, self.high]) * self.touching
        share = (a - self.low) / np.maximum(self.high - self.low, 1e-300)
        return np.asarray(shrink * (first + share * (second - first)))


def _misfit(loss: MarginLoss, margin: FloatArray, values: FloatArray) -> FloatArray:
    """How far a user's loss is from the corners or the tangents on which its G rests."""
    if loss.corners:
        return np.asarray(np.abs(values - loss.corners.value(margin)))
    return excess_of_tangents(loss, margin)
