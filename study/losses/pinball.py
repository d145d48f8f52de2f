"""The pinball loss."""

from dataclasses import dataclass

import numpy as np

from ..errors import require
from ..numerics import FloatArray
from .base import MarginLoss


@dataclass(frozen=True)
class Pinball(MarginLoss):
    """V(z) = max(1 - z, tau (z - 1)), from the hinge at tau = 0 to the absolute loss at 1."""

    tau: float = 0.5
    kinks = (1.0,)

    def __post_init__(self) -> None:
        require(0 <= self.tau <= 1, f"tau must be from 0 to 1, got {self.tau}")

    def value(self, margin: FloatArray) -> FloatArray:
        return np.asarray(np.maximum(1 - margin, self.tau * (margin - 1)))

    def target(self, p: FloatArray) -> FloatArray:
        return np.asarray(np.sign(2 * p - 1))
