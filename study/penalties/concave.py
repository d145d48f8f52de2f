"""Penalties that start as λt and level off at t = aλ, so that large coefficients are not shrunk."""

from dataclasses import dataclass

import numpy as np

from ..errors import require
from ..numerics import FloatArray
from .base import Penalty


@dataclass(frozen=True)
class Scad(Penalty):
    """Smoothly clipped absolute deviation: P'(t) = min(λ, max(aλ - t, 0)/(a - 1))."""

    a: float = 3.7
    convex = False

    def __post_init__(self) -> None:
        require(2 < self.a <= 1e6, f"a must be above 2 and at most 1e6, got {self.a}")

    def slope(self, size: FloatArray, lam: FloatArray | float) -> FloatArray:
        return np.asarray(np.clip((self.a * lam - size) / (self.a - 1), 0, lam))

    def value(self, size: FloatArray, lam: FloatArray | float) -> FloatArray:
        size = np.minimum(size, self.a * lam)
        return np.asarray(lam * size - np.maximum(size - lam, 0) ** 2 / (2 * (self.a - 1)))


@dataclass(frozen=True)
class Mcp(Penalty):
    """The minimax concave penalty: P'(t) = max(λ - t/a, 0)."""

    a: float = 3.0
    convex = False

    def __post_init__(self) -> None:
        require(1 < self.a <= 1e6, f"a must be above 1 and at most 1e6, got {self.a}")

    def slope(self, size: FloatArray, lam: FloatArray | float) -> FloatArray:
        return np.asarray(np.maximum(lam - size / self.a, 0))

    def value(self, size: FloatArray, lam: FloatArray | float) -> FloatArray:
        size = np.minimum(size, self.a * lam)
        return np.asarray(size * (lam - size / (2 * self.a)))
