"""A binary problem and its solutions, in the units that all solvers share.

With C = 1/(2nλ), a solver minimises nJ = Σ w_i V(y_i f_i) + c'Kc/(2C). Its dual variables are
β = c/C. Paths come with C rising, so that each fit starts from a smoother one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..fit_status import CERTIFIED_GAP, Status
from ..kernels.gram import Gram
from ..losses import MarginLoss
from ..losses.corners import Corners
from ..numerics import EPSILON, BoolArray, FloatArray, IntArray, compiled

CERTIFIED, INEXACT = Status.CERTIFIED.value, Status.INEXACT.value
WANTED_GAP = 1e-10  # solvers go well past the certificate, so that fitted values settle too
DUST = 1e-8  # a bounded dual variable this far below the largest is rounding, not support


@dataclass(frozen=True)
class Problem:
    """Both classes are present and every weight is positive."""

    gram: Gram
    y: FloatArray
    weight: FloatArray
    loss: MarginLoss
    may_hold_matrix: bool

    @property
    def corners(self) -> Corners:
        assert self.loss.corners
        return self.loss.corners

    def objective(
        self, C: FloatArray, coef: FloatArray, fitted: FloatArray, margin: FloatArray
    ) -> FloatArray:
        """nJ for each row, from the loss's own values."""
        penalty = np.einsum("ij,ij->i", coef, fitted) / (2 * C)
        return np.asarray(self.loss.value(margin) @ self.weight + penalty)

    def bounds(self, low: FloatArray | float, high: FloatArray | float) -> tuple[FloatArray, ...]:
        """Bounds on β from bounds on a/w, where a = y β."""
        ends = self.y * self.weight * low, self.y * self.weight * high
        return np.minimum(*ends), np.maximum(*ends)

    # The intercept asks that Σβ = 0. A subclass with several overrides these four.

    def system(self, noise: FloatArray) -> Any:
        return NewtonSystem(self.gram, noise)

    def imbalance(self, beta: FloatArray) -> Any:
        return beta.sum()

    def balancing_factors(self, beta: FloatArray) -> FloatArray:
        return balancing_factors(beta)

    def interior(self, low: float) -> FloatArray:
        """A balanced β whose a/w lies strictly between `low` and 1."""
        return centre_of(*self.bounds(low, 1.0))


def balancing_factors(beta: FloatArray) -> FloatArray:
    """Factors in [0, 1] that shrink the heavier sign of each row until the row sums to zero."""
    excess = beta.sum(axis=1, keepdims=True)
    heavier = (np.abs(beta).sum(axis=1, keepdims=True) + np.abs(excess)) / 2
    cut = np.minimum(np.abs(excess) / np.maximum(heavier, 1e-300), 1)
    return np.asarray(1 - cut * (beta * np.sign(excess) > 0))


def centre_of(lower: FloatArray, upper: FloatArray) -> FloatArray:
    """The point on the box's diagonal that sums to zero."""
    return np.asarray(lower - lower.sum() / (upper - lower).sum() * (upper - lower))


class BoxDual(NamedTuple):
    """The dual of the loss max(lower·(target - f), upper·(target - f)) at each point.

    Its variables β lie in the box from `lower` to `upper`.
    """

    target: FloatArray
    lower: FloatArray
    upper: FloatArray


@compiled
def grade(objective: FloatArray, absolute: FloatArray) -> tuple[FloatArray, IntArray, BoolArray]:
    """A gap that is NaN, or negative by more than rounding, certifies nothing."""
    gap, status = np.empty(len(objective)), np.empty(len(objective), np.int64)
    for row in range(len(objective)):
        relative = abs(absolute[row] / objective[row]) if absolute[row] else 0.0
        gap[row] = np.inf if np.isnan(relative) else relative
        status[row] = CERTIFIED if relative <= CERTIFIED_GAP else INEXACT
    return gap, status, np.ones(len(objective), np.bool_)


class RowForEachFit:
    """A dataclass of arrays, each with one row for each fit of a path."""

    gap: FloatArray

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(part._arrays() for part in parts), strict=True)))

    def take(self, rows: IntArray | list[int]) -> Self:
        return type(self)(*(values[rows] for values in self._arrays()))

    def keep_better(self, row: int, rival: Self) -> None:
        if rival.gap[0] < self.gap[row]:
            self.put(row, rival)

    def put(self, row: int, fit: Self) -> None:
        for ours, theirs in zip(self._arrays(), fit._arrays(), strict=True):
            ours[row] = theirs[0]

    def _arrays(self: Any) -> list[FloatArray]:
        return [getattr(self, field.name) for field in fields(self)]


@dataclass
class Solutions(RowForEachFit):
    """`fitted` is h at the sample, and `objective` is nJ.

    Where a fit lies on the margin over whole intervals, float64 cannot tell which points there
    carry it. `support_known` is then false.
    """

    coef: FloatArray
    fitted: FloatArray
    intercept: FloatArray
    objective: FloatArray
    gap: FloatArray
    status: FloatArray
    support_known: BoolArray

    @classmethod
    def graded(
        cls,
        coef: FloatArray,
        fitted: FloatArray,
        intercept: FloatArray,
        objective: FloatArray,
        absolute_gap: FloatArray,
    ) -> "Solutions":
        return cls(coef, fitted, intercept, objective, *grade(objective, absolute_gap))

    def regraded(self, surplus: FloatArray | float, doubt: FloatArray | float) -> "Solutions":
        """With `surplus` added to the objective, and `doubt` to the absolute gap."""
        with np.errstate(invalid="ignore"):
            gap = self.gap * np.abs(self.objective) + doubt
        anew = self.graded(self.coef, self.fitted, self.intercept, self.objective + surplus, gap)
        return replace(anew, support_known=self.support_known)

    def given_kernel(self, gram: Gram) -> "Solutions":
        """With an indefinite K the objective has no minimum, whatever the gap says."""
        if not gram.is_definite:
            fits = self.status != Status.NOT_SEPARABLE
            self.status[fits], self.gap[fits] = Status.INEXACT, np.inf
        return self

    def norm2(self) -> FloatArray:
        """|h|², summed over a machine's columns."""
        return np.asarray(np.maximum(np.einsum("fic,fic->f", self.coef, self.fitted), 0))


Solver = Callable[[Problem, FloatArray], Solutions]  # one fit for each C


def least_noise(gram: Gram) -> float:
    """Noise below K's own rounding error would only amplify that error."""
    return 32 * EPSILON * gram.scale


class NewtonSystem:
    """(K + diag(noise)) c + b = r with Σc given: the step of Newton and interior-point methods."""

    def __init__(self, gram: Gram, noise: FloatArray) -> None:
        self.noise = np.maximum(noise, least_noise(gram))
        self.gram = gram
        self.factor = gram.factor(self.noise)
        self._share = 1 / self.noise
        self._share /= self._share.sum()

    def solve(self, rhs: FloatArray, total: float = 0.0) -> tuple[FloatArray, FloatArray, float]:
        """Returns c, K c and b."""
        coef = self.factor.solve(rhs - self._share @ rhs)
        coef += (total - coef.sum()) * self._share
        fitted = self.gram.multiply(coef[None])[0]
        return coef, fitted, float(self._share @ (rhs - fitted - self.noise * coef))
