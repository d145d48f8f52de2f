"""Smooth losses whose target is a multiple of the log odds."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import entr, expit, logit

from ..numerics import FloatArray
from ..numerics.exponential import exponentiate
from .base import MarginLoss


class LogOddsLoss(MarginLoss):
    odds_per_unit: ClassVar[float]  # the log odds that f = 1 stands for

    def target(self, p: FloatArray) -> FloatArray:
        return np.asarray(logit(p) / self.odds_per_unit)

    @property
    def determines_p(self) -> bool:
        return True

    def probability(self, f: FloatArray) -> FloatArray:
        return np.asarray(expit(self.odds_per_unit * f))


@dataclass(frozen=True)
class Logistic(LogOddsLoss):
    """V(z) = ln(1 + exp(-z))."""

    odds_per_unit = 1.0

    def value(self, margin: FloatArray) -> FloatArray:
        # np.logaddexp gives the same at a fifth of the speed.
        z = self.odds_per_unit * margin
        return np.log1p(np.exp(-np.abs(z))) - np.minimum(z, 0)

    def derivative(self, margin: FloatArray) -> FloatArray:
        # Newton's method spends much of its time here, and expit takes three times as long.
        odds = np.minimum(self.odds_per_unit * margin, 700.0, out=np.empty(np.shape(margin)))
        exponentiate(odds.reshape(-1))
        return np.asarray(-self.odds_per_unit / (1 + odds))

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        odds = np.exp(-self.odds_per_unit * np.abs(margin))
        return np.asarray(self.odds_per_unit**2 * odds / (1 + odds) ** 2)

    @property
    def dual_range(self) -> tuple[float, float]:
        return (0.0, self.odds_per_unit)

    def dual(self, a: FloatArray) -> FloatArray:
        share = a / self.odds_per_unit
        # log1p keeps the digits of a tiny share, which carry the objective of a separable sample.
        rest = (1 - share) * np.log1p(-share, where=share < 1, out=np.zeros_like(share))
        return np.asarray(entr(share) - rest)


@dataclass(frozen=True)
class Deviance(Logistic):
    """V(z) = ln(1 + exp(-2z))."""

    odds_per_unit = 2.0


@dataclass(frozen=True)
class Exponential(LogOddsLoss):
    """Boosting's loss, V(z) = exp(-z)."""

    odds_per_unit = 2.0

    def value(self, margin: FloatArray) -> FloatArray:
        return np.exp(-margin)

    def derivative(self, margin: FloatArray) -> FloatArray:
        return -np.exp(-margin)

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        return np.exp(-margin)

    @property
    def dual_range(self) -> tuple[float, float]:
        return (0.0, np.inf)

    def dual(self, a: FloatArray) -> FloatArray:
        return np.asarray(a + entr(a))
