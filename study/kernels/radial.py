"""Kernels that depend on the Euclidean distance r alone."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np

from ..components import require_positive
from ..errors import require
from ..numerics import FloatArray, compiled
from .base import Kernel
from .exponential import LEAST_EXPONENT, exponentiate
from .median import median_distance

BLOCK_ENTRIES = 2**16
LARGEST_EXPANDED = 32.0


@compiled
def scaled_squared_distances(
    s: FloatArray, t_columns: FloatArray, scale: float, out: FloatArray
) -> None:
    """Differences are taken first: the expansion |s|² + |t|² - 2 s·t cancels for near points."""
    for i in range(s.shape[0]):
        row = out[i]
        row[:] = 0.0
        for axis in range(s.shape[1]):
            here, column = s[i, axis], t_columns[axis]
            for j in range(row.size):
                row[j] += (here - column[j]) ** 2
        for j in range(row.size):
            row[j] *= scale


@dataclass(frozen=True)
class Radial(Kernel):
    sigma: float = 1.0
    unit: str | None = field(default=None, kw_only=True)
    interpolates = True

    def __post_init__(self) -> None:
        require_positive("sigma", self.sigma)
        require(1e-100 < self.sigma < 1e100, f"sigma = {self.sigma} cannot be squared in float64")
        require(self.unit in (None, "median"), f'unit can only be "median", got "{self.unit}"')

    def scaled_to(self, x: FloatArray) -> Kernel:
        if not self.unit:
            return self
        return replace(self, sigma=self.sigma * median_distance(x), unit=None)

    @abstractmethod
    def profile(self, half_square: FloatArray) -> None:
        """Overwrite -r²/(2σ²) with the kernel's value."""

    def __call__(self, s: FloatArray, t: FloatArray) -> FloatArray:
        out = np.empty((len(s), len(t)))
        s, columns = np.ascontiguousarray(s), np.ascontiguousarray(t.T)
        rows = max(1, BLOCK_ENTRIES // max(1, len(t)))  # so that a block stays in the cache
        for start in range(0, len(s), rows):
            block = out[start : start + rows]
            scaled_squared_distances(s[start : start + rows], columns, -0.5 / self.sigma**2, block)
            self.profile(block.reshape(-1))
        return out

    def diag(self, x: FloatArray) -> FloatArray:
        return np.ones(len(x))

    def length_scale(self) -> float:
        return self.sigma


@dataclass(frozen=True)
class Gaussian(Radial):
    """exp(-r²/(2σ²))."""

    def __call__(self, s: FloatArray, t: FloatArray) -> FloatArray:
        """In many dimensions one matrix product gives all the exponents, several times faster.

        Its rounding error grows with the points' distance from their centre, so it serves only
        while that is a few σ.
        """
        if s.shape[1] < 4 or min(len(s), len(t)) < 8:
            return super().__call__(s, t)
        centre = t.mean(axis=0)
        left, right = (s - centre) / self.sigma, (t - centre) / self.sigma
        near, far = (np.einsum("ij,ij->i", side, side) / 2 for side in (left, right))
        if near.max() + far.max() > LARGEST_EXPANDED:
            return super().__call__(s, t)
        left = np.column_stack([left, -near, np.ones(len(s))])
        out: FloatArray = left @ np.column_stack([right, np.ones(len(t)), -far]).T
        exponentiate(out.ravel("K"))
        return out

    def profile(self, half_square: FloatArray) -> None:
        exponentiate(half_square)


@dataclass(frozen=True)
class Matern(Radial):
    """exp(-u) times 1, 1 + u or 1 + u + u²/3 for ν = 1/2, 3/2, 5/2, with u = √(2ν) r/σ."""

    nu: float = 1.5
    has_knots = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.nu in (0.5, 1.5, 2.5), f"nu must be 0.5, 1.5 or 2.5, got {self.nu}")

    def profile(self, half_square: FloatArray) -> None:
        u = np.minimum(np.sqrt(-4 * self.nu * half_square), -LEAST_EXPONENT)
        exponentiate(np.negative(u, out=half_square))
        if self.nu > 1:
            half_square *= 1 + u if self.nu < 2 else 1 + u * (1 + u / 3)

    def may_have_low_rank(self, dimension: int) -> bool:
        return False


def Laplace(sigma: float = 1.0, unit: str | None = None) -> Matern:
    """exp(-r/σ), the Matérn kernel with ν = 1/2."""
    return Matern(sigma, 0.5, unit=unit)
