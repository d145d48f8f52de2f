"""Completes a user's distribution from its p(x)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import require
from ..numerics import FloatArray
from .base import Distribution, checked_probabilities, require_dimension


@dataclass(frozen=True)
class OwnDistribution(Distribution):
    """An object with a method `p`, or that function itself. It is given x with the shape (n, d)."""

    given: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "dimension", getattr(self.given, "dimension", 1))
        require_dimension(self.dimension)

    def probabilities(self, x: FloatArray) -> FloatArray:
        p = np.array(getattr(self.given, "p", self.given)(x.copy()), dtype=float)
        p = p[:, 0] if p.shape == (len(x), 1) else p
        require(
            p.ndim in (1, 2) and len(p) == len(x),
            f"for x of the shape {x.shape}, p must return the shape (n,) or (n, k), got {p.shape}",
        )
        return checked_probabilities(p, x)
