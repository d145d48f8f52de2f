"""Powers of the shortfall 1 - z: the hinge family, the absolute family and the hard margin."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from ..errors import require
from ..numerics import FloatArray, compiled
from .base import MarginLoss


@compiled
def _fill_low_power_risk(
    f: FloatArray,
    positive: FloatArray,
    negative: FloatArray,
    mirror: float,
    squared: bool,
    out: FloatArray,
) -> None:
    """`mirror` is 1 if a margin beyond 1 is penalised too, and 0 if it is not."""
    for row in range(f.shape[0]):
        for i in range(f.shape[1]):
            above, below = 1 - f[row, i], 1 + f[row, i]
            above = above if above > 0 else -mirror * above
            below = below if below > 0 else -mirror * below
            if squared:
                above, below = above * above, below * below
            out[row, i] = positive[i] * above + negative[i] * below


@dataclass(frozen=True)
class PowerLoss(MarginLoss):
    """|shortfall|^q. The target is sign(2p - 1) for q = 1, and tanh(logit p / (2(q-1))) beyond."""

    q: float = 1.0
    kinks = (1.0,)
    two_sided = False

    def __post_init__(self) -> None:
        require(1 <= self.q <= 100, f"q must be from 1 to 100, got {self.q}")

    @abstractmethod
    def shortfall(self, margin: FloatArray) -> FloatArray: ...

    @property
    def structure(self) -> str:
        # Below q = 2 the curvature is unbounded at z = 1, while the dual stays smooth.
        return "box" if self.q == 1 else "smooth_dual" if self.q < 2 else "smooth"

    def value(self, margin: FloatArray) -> FloatArray:
        size = np.abs(self.shortfall(margin))
        return size if self.q == 1 else size**self.q

    def conditional_risk(
        self, f: FloatArray, positive: FloatArray, negative: FloatArray
    ) -> FloatArray:
        """Most of the time of scoring is spent here, so q = 1 and 2 get one compiled pass."""
        if self.q not in (1, 2) or not f.size or np.shape(positive) != f.shape[-1:]:
            return super().conditional_risk(f, positive, negative)
        rows = np.ascontiguousarray(f).reshape(-1, f.shape[-1])
        out, mirror = np.empty_like(rows), float(self.two_sided)
        _fill_low_power_risk(rows, positive, negative, mirror, self.q == 2, out)
        return out.reshape(f.shape)

    def derivative(self, margin: FloatArray) -> FloatArray:
        shortfall = self.shortfall(margin)
        if self.q == 2:
            return -2 * shortfall
        return -self.q * np.sign(shortfall) * np.abs(shortfall) ** (self.q - 1)

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        return np.asarray(self.q * (self.q - 1) * np.abs(1 - margin) ** (self.q - 2))

    def dual(self, a: FloatArray) -> FloatArray:
        if self.q == 1:
            return a
        return a - (self.q - 1) * np.abs(a / self.q) ** (self.q / (self.q - 1))

    def target(self, p: FloatArray) -> FloatArray:
        if self.q == 1:
            return np.asarray(np.sign(2 * p - 1))
        return np.asarray(2 * p - 1 if self.q == 2 else np.tanh(logit(p) / (2 * (self.q - 1))))

    @property
    def determines_p(self) -> bool:
        return self.q > 1

    def probability(self, f: FloatArray) -> FloatArray:
        return super().probability(np.clip(f, -1, 1))


@dataclass(frozen=True)
class Hinge(PowerLoss):
    """V(z) = max(1 - z, 0)^q."""

    def shortfall(self, margin: FloatArray) -> FloatArray:
        return np.asarray(np.maximum(1 - margin, 0))

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        if self.q == 2:
            return 2.0 * (margin < 1)
        return np.where(margin < 1, super().second_derivative(margin), 0.0)

    @property
    def dual_range(self) -> tuple[float, float]:
        return (0.0, 1.0 if self.q == 1 else np.inf)


@dataclass(frozen=True)
class Absolute(PowerLoss):
    """V(z) = |1 - z|^q, which is |y - f|^q."""

    two_sided = True

    def shortfall(self, margin: FloatArray) -> FloatArray:
        return 1 - margin

    @property
    def structure(self) -> str:
        return "quadratic" if self.q == 2 else super().structure

    @property
    def dual_range(self) -> tuple[float, float]:
        return (-1.0, 1.0) if self.q == 1 else (-np.inf, np.inf)


def Squared() -> Absolute:
    """Least squares on the labels."""
    return Absolute(2.0)


def ArcX4() -> Absolute:
    """Breiman's ARC-X4, read as |1 - z|^5: without the bars it is unbounded below."""
    return Absolute(5.0)


@dataclass(frozen=True)
class HardMargin(MarginLoss):
    """Minimise |h|² subject to every z ≥ 1. Where classes overlap, every f has infinite risk."""

    kinks = (1.0,)

    @property
    def structure(self) -> str:
        return "hard_margin"

    @property
    def penalised(self) -> bool:
        return False

    def value(self, margin: FloatArray) -> FloatArray:
        return np.where(margin >= 1, 0.0, np.inf)

    def target(self, p: FloatArray) -> FloatArray:
        return np.where((p == 0) | (p == 1), 2 * p - 1, np.nan)
