"""A linear problem, in the units that its solvers share.

They minimise nJ = Σ w_i V(y_i f_i) + Σ (l1_j |θ_j| + ridge_j θ_j²), where f = θ'z. Each row of z is
a feature, centred and scaled, so that no tolerance depends on its unit. The last is the constant 1.
The dual variables are u_i = -y_i w_i V'(y_i f_i).
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from ...errors import require
from ...losses import MarginLoss
from ...numerics import FloatArray, compiled

# A sum z_j·u counts as known to this share of |z_j| |u|, which covers the rounding in all three.
ROUNDING = 1e-13
DUST = 1e-11  # what rounding leaves of a θ that a tie makes zero


class Features(NamedTuple):
    """x_j = centre_j + z_j / unit_j, so that β = unit·θ. The constant has the unit 0."""

    z: FloatArray
    centre: FloatArray
    unit: FloatArray

    @classmethod
    def of(cls, x: FloatArray, weight: FloatArray) -> Self:
        n, d = x.shape
        z, unit = np.empty((d + 1, n)), np.zeros(d + 1)
        centre = _standardise(np.ascontiguousarray(x), weight / weight.sum(), z, unit)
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
class Problem:
    """Both classes are present and every weight is positive."""

    z: FloatArray
    y: FloatArray
    weight: FloatArray
    loss: MarginLoss

    def margin(self, theta: FloatArray) -> FloatArray:
        return self.y * combination(self.z, theta)


class Prices(NamedTuple):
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


class Fit(NamedTuple):
    theta: FloatArray
    u: FloatArray


class Stepper(Protocol):
    """A solver that starts each problem from its solution of the last."""

    def solve(self, prices: Prices) -> Fit: ...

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
