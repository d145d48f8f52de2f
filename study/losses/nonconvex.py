"""Bounded losses. Their fits are local minima, so no certificate exists."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..components import require_positive
from ..errors import require
from ..numerics import FloatArray
from .base import MarginLoss


class NonConvexLoss(MarginLoss):
    @property
    def convex(self) -> bool:
        return False


@dataclass(frozen=True)
class Sigmoid(NonConvexLoss):
    """V(z) = 1 - tanh(s z). The target is infinite, with the sign of 2p - 1."""

    s: float = 1.0

    def __post_init__(self) -> None:
        require_positive("s", self.s)

    def value(self, margin: FloatArray) -> FloatArray:
        return np.asarray(2 * expit(-2 * self.s * margin))

    def derivative(self, margin: FloatArray) -> FloatArray:
        return -self.s * self.value(margin) * self.value(-margin)

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        return -2 * self.s * np.tanh(self.s * margin) * self.derivative(margin)

    def target(self, p: FloatArray) -> FloatArray:
        return np.where(p == 0.5, 0.0, np.copysign(np.inf, p - 0.5))


@dataclass(frozen=True)
class Psi(NonConvexLoss):
    """ψ-learning's ramp, V(z) = min(1, max(1 - z, 0)). The least target is sign(2p - 1)."""

    kinks = (0.0, 1.0)

    def value(self, margin: FloatArray) -> FloatArray:
        return np.asarray(np.clip(1 - margin, 0, 1))

    def target(self, p: FloatArray) -> FloatArray:
        return np.asarray(np.sign(2 * p - 1))


@dataclass(frozen=True)
class TruncatedHinge(NonConvexLoss):
    """Wu and Liu's (2007) V(z) = min(1 - s, max(1 - z, 0)). The least target is sign(2p - 1)."""

    s: float = -1.0

    def __post_init__(self) -> None:
        require(-1000 <= self.s <= 0, f"s must be from -1000 to 0, got {self.s}")

    @property
    def kinks(self) -> tuple[float, ...]:  # type: ignore[override]
        return (self.s, 1.0)

    def value(self, margin: FloatArray) -> FloatArray:
        return np.asarray(np.clip(1 - margin, 0, 1 - self.s))

    def target(self, p: FloatArray) -> FloatArray:
        return np.asarray(np.sign(2 * p - 1))


@dataclass(frozen=True)
class ZeroOne(NonConvexLoss):
    """V(z) = 1 if z ≤ 0. It has a population view, and no solver."""

    kinks = (0.0,)

    def value(self, margin: FloatArray) -> FloatArray:
        return np.where(margin <= 0, 1.0, 0.0)

    def target(self, p: FloatArray) -> FloatArray:
        return np.where(p < 0.5, -1.0, 1.0)
