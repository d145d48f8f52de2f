"""Convex penalties, whose fits are certified."""

from dataclasses import dataclass

import numpy as np

from ..errors import require
from ..numerics import FloatArray
from .base import Penalty


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """P(t) = λ (r t + (1 - r) t²), with r = l1_ratio. glmnet halves the second term."""

    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        require(0 <= self.l1_ratio <= 1, f"l1_ratio must be from 0 to 1, got {self.l1_ratio}")

    def slope(self, size: FloatArray, lam: FloatArray | float) -> FloatArray:
        return np.full(size.shape, self.l1_ratio * lam)

    @property
    def ridge(self) -> float:
        return 1 - self.l1_ratio


def L1() -> ElasticNet:
    """The lasso's P(t) = λt."""
    return ElasticNet(1.0)


def L2() -> None:
    """λ|h|² belongs to the kernel machine, which needs no object for it."""


@dataclass(frozen=True)
class NoPenalty(Penalty):
    """P(t) = 0."""

    has_lambda = False

    def slope(self, size: FloatArray, lam: FloatArray | float) -> FloatArray:
        return np.zeros(size.shape)
