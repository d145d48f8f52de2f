"""Smooth losses with the hinge's slope on the left. They lie between it and the logistic loss."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from ..errors import require
from ..numerics import FloatArray
from .base import MarginLoss


class SoftHinge(MarginLoss):
    """Its target may jump at p = 1/2. A fit inside the jump then says p = 1/2."""

    corners = None  # however narrow the curved stretch, which probes could miss

    @property
    def dual_range(self) -> tuple[float, float]:
        return (0.0, 1.0)

    @property
    def determines_p(self) -> bool:
        return True


@dataclass(frozen=True)
class Lum(SoftHinge):
    """The large-margin unified machine of Liu, Zhang and Wu (2011). It tends to the hinge with c.

    V(z) = 1 - z up to c/(1 + c), and t^-a/(1 + c) beyond, where t = ((1 + c)z - c + a)/a.
    """

    a: float = 1.0
    c: float = 1.0
    farthest = 1e300  # the tail is only a power

    def __post_init__(self) -> None:
        require(0.05 <= self.a <= 1000, f"a must be from 0.05 to 1000, got {self.a}")
        require(0 <= self.c <= 10_000, f"c must be from 0 to 10000, got {self.c}")

    @property
    def kinks(self) -> tuple[float, ...]:  # type: ignore[override]
        return (self.c / (1 + self.c),)

    def _log_t(self, margin: FloatArray) -> FloatArray:
        return np.asarray(np.log1p(np.maximum(margin - self.kinks[0], 0) * (1 + self.c) / self.a))

    def value(self, margin: FloatArray) -> FloatArray:
        tail = np.exp(-self.a * self._log_t(margin)) / (1 + self.c)
        return np.asarray(tail + np.maximum(self.kinks[0] - margin, 0))

    def derivative(self, margin: FloatArray) -> FloatArray:
        return np.asarray(-np.exp(-(self.a + 1) * self._log_t(margin)))

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        greatest = (1 + 1 / self.a) * (1 + self.c)
        tail = greatest * np.exp(-(self.a + 2) * self._log_t(margin))
        return np.where(margin >= self.kinks[0], tail, 0.0)

    def dual(self, a: FloatArray) -> FloatArray:
        curved = (1 + self.a) * a ** (self.a / (1 + self.a))
        return np.asarray((curved + (self.c - self.a) * a) / (1 + self.c))

    def target(self, p: FloatArray) -> FloatArray:
        odds = logit(p)
        size = (self.a * np.expm1(np.abs(odds) / (self.a + 1)) + self.c) / (1 + self.c)
        return np.asarray(np.sign(odds) * size)


def Dwd(q: float = 1.0) -> Lum:
    """Distance-weighted discrimination, as Wang and Zou (2018) generalise it."""
    require(0.05 <= q <= 1000, f"q must be from 0.05 to 1000, got {q}")
    return Lum(q, q)


@dataclass(frozen=True)
class Huber(SoftHinge):
    """The hinge, with a parabola from 1 - delta to 1 in place of its corner."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        require(1e-4 <= self.delta <= 1e4, f"delta must be from 0.0001 to 10000, got {self.delta}")

    @property
    def kinks(self) -> tuple[float, ...]:  # type: ignore[override]
        return (1 - self.delta, 1.0)

    def value(self, margin: FloatArray) -> FloatArray:
        curved = np.clip(1 - margin, 0, self.delta)
        return np.asarray(curved / self.delta * (np.maximum(1 - margin, 0) - curved / 2))

    def derivative(self, margin: FloatArray) -> FloatArray:
        return np.asarray(-np.clip((1 - margin) / self.delta, 0, 1))

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        return np.where((margin < 1) & (margin >= 1 - self.delta), 1 / self.delta, 0.0)

    def dual(self, a: FloatArray) -> FloatArray:
        return np.asarray(a - self.delta * a**2 / 2)

    def target(self, p: FloatArray) -> FloatArray:
        larger, smaller = np.maximum(p, 1 - p), np.minimum(p, 1 - p)
        return np.asarray(np.sign(2 * p - 1) * (1 - smaller * np.minimum(2, self.delta / larger)))

    def probability(self, f: FloatArray) -> FloatArray:
        return super().probability(np.clip(f, -1, 1))
