"""A linear problem, in the units that its solvers share.

They minimise nJ = Σ w_i V(y_i f_i) + Σ (l1_j |θ_j| + ridge_j θ_j²), where f = θ'z. Each row of z is
a feature, centred and scaled, so that no tolerance depends on its unit. The last is the constant 1.
The dual variables are u_i = -y_i w_i V'(y_i f_i). If x is sparse, z is too, and is not centred.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.sparse import csr_array, hstack, issparse, vstack

from ...errors import require
from ...losses import MarginLoss
from ...numerics import TIE, FloatArray, Points, compiled

# A sum z_j·u counts as known to this share of |z_j| |u|, which covers the rounding in all three.
ROUNDING = 1e-13
DUST = 1e-11  # what rounding leaves of a θ that a tie makes zero
PRECISION = TIE / 4  # what an iterative solver may leave of a margin's error
FAR_MARGINS = 2.0 ** np.arange(-4, 13)


class Features(NamedTuple):
    """x_j = centre_j + z_j / unit_j, so that β = unit·θ. The constant has the unit 0."""

    z: Points
    centre: FloatArray
    unit: FloatArray

    @classmethod
    def of(cls, x: Points, weight: FloatArray) -> Self:
        (n, d), share = x.shape, weight / weight.sum()
        unit = np.zeros(d + 1)
        if issparse(x):
            with np.errstate(over="ignore"):
                squares = share @ csr_array((x.data**2, x.indices, x.indptr), x.shape)
            unit[:-1] = 1 / np.sqrt(np.where(squares > 0, squares, 1))
            scaled = csr_array((x.data * unit[x.indices], x.indices, x.indptr), x.shape)
            z, centre = hstack([scaled, csr_array(np.ones((n, 1)))], format="csr").T, np.zeros(d)
        else:
            z = np.empty((d + 1, n))
            centre = _standardise(np.ascontiguousarray(x), share, z, unit)
        require(
            1e-100 <= unit[:-1].min() <= unit.max() <= 1e100,
            "the spread of each column of x must be 0, or lie in 1e-100 … 1e100. Rescale x",
        )
        return cls(z, centre, unit)


@compiled
def _standardise(x: FloatArray, share: FloatArray, z: FloatArray, unit: FloatArray) -> FloatArray:
    """In blocks that stay in the cache. Means count from the first point, so that a constant
    column becomes exactly zero."""
    n, d = x.shape
    centre = np.empty(d)
    for start in range(0, d, 64):
        block = x[:, start : start + 64]
        width = block.shape[1]
        mean, squares = np.zeros(width), np.zeros(width)
        for i in range(n):
            for j in range(width):
                mean[j] += share[i] * (block[i, j] - block[0, j])
        mean += block[0]
        for i in range(n):
            for j in range(width):
                squares[j] += share[i] * (block[i, j] - mean[j]) ** 2
        for j in range(width):
            constant = squares[j] == 0 and (block[:, j] == mean[j]).all()
            centre[start + j] = mean[j]
            unit[start + j] = 1.0 if constant else 1 / np.sqrt(squares[j])
        for first in range(0, n, 64):
            for j in range(width):
                for i in range(first, min(first + 64, n)):
                    z[start + j, i] = (block[i, j] - mean[j]) * unit[start + j]
    z[d] = 1.0
    return centre


@dataclass(frozen=True)
class LinearProblem:
    """Both classes are present and every weight is positive."""

    z: Points
    y: FloatArray
    weight: FloatArray
    loss: MarginLoss

    def margin(self, theta: FloatArray) -> FloatArray:
        return self.y * (theta @ self.z if self.is_sparse else combination(self.z, theta))

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.z, np.ndarray)


class PenaltyWeights(NamedTuple):
    """The weights of the penalty on each θ. `offset` is a constant beside it, which counts in the
    objective to which gaps are relative."""

    l1: FloatArray
    ridge: FloatArray
    offset: float = 0.0

    @property
    def are_zero(self) -> bool:
        return not (self.l1.any() or self.ridge.any())

    def of(self, theta: FloatArray) -> float:
        return float(self.l1 @ np.abs(theta) + self.ridge @ np.square(theta))


class PrimalDual(NamedTuple):
    """One fit, and the dual point that is to certify it."""

    theta: FloatArray
    u: FloatArray


class WarmSolver(Protocol):
    """A solver that starts each problem from its solution of the last."""

    def solve(self, penalties: PenaltyWeights) -> PrimalDual: ...

    def branch(self) -> Self:
        """A solver that goes on from here, and leaves this one as it is."""


@compiled
def combination(z: FloatArray, theta: FloatArray) -> FloatArray:
    """θ'z, at the cost of the θ that are not zero."""
    f = np.zeros(z.shape[1])
    for j in range(theta.size):
        value = theta[j]
        if value != 0:
            for i in range(f.size):
                f[i] += value * z[j, i]
    return f


# Whether coefficients that bear no penalty can grow for ever without raising the loss


def never_rises(loss: MarginLoss) -> bool:
    return bool((np.diff(loss.value(FAR_MARGINS)) <= 0).all())


def falls_for_ever(loss: MarginLoss) -> bool:
    return not loss.corners and never_rises(loss) and loss.derivative(np.full(1, 16.0))[0] < 0


def is_separated(problem: LinearProblem, margin: FloatArray) -> bool:
    """Whether these margins show that no fit is determined. A loss that rises again has its fit
    on a separable sample too, unless the features can match every label."""
    loss = problem.loss
    if not margin.min() > 1e-6:
        return False
    return never_rises(loss) or loss.value(margin).max() <= 1e-10 * loss.value(np.zeros(1))[0]


def has_no_minimum(problem: LinearProblem, free: FloatArray, u: FloatArray) -> bool:
    """Whether the loss falls for ever along some combination of the `free` features: one that
    raises a margin and lowers none. The fit's u vanishes at each point that it raises."""
    if not falls_for_ever(problem.loss):
        return False
    signed, a = (problem.z[free] * problem.y).T, np.abs(u) / problem.weight
    firm = a > 1e-5
    has_rank = firm.any() and not problem.is_sparse
    if firm.all() or (has_rank and np.linalg.matrix_rank(signed[firm]) == signed.shape[1]):
        return False
    from scipy.optimize import linprog  # slow to import

    total = signed.sum(axis=0)
    bounds = np.append(np.zeros(len(a)), 1.0)
    limits = vstack([csr_array(-signed), csr_array(total[None])])
    rise = linprog(-total, limits, bounds, bounds=(None, None))
    return bool(rise.success and rise.fun < -0.5)
