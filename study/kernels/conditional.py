"""Kernels that are only conditionally definite: c'Kc ≥ 0 wherever Σc = 0.

A machine with a free intercept uses no other c. So it fits alike with a kernel that differs by
terms in s alone and in t alone, and one of those is positive semi-definite.
"""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..numerics import FloatArray
from .base import Derived, Kernel
from .radial import distances, require_norm

NEEDS_INTERCEPT = (
    "this kernel is only conditionally definite, so without an intercept its fit has no minimum. "
    "Keep the intercept, or choose a positive semi-definite kernel"
)


@dataclass(frozen=True)
class Distance(Kernel):
    """-|s - t|. Lin and Li (2008) call it the stump kernel in the 1-norm, and else the perceptron
    kernel. A change in the unit of x only changes λ, so it needs no σ."""

    norm: int = 2
    has_knots = True

    def __post_init__(self) -> None:
        require_norm(self.norm)

    @property
    def interpolates(self) -> bool:  # type: ignore[override]
        return self.norm == 2  # in the 1-norm a fit is additive

    def __call__(self, s: FloatArray, t: FloatArray) -> FloatArray:
        out = distances(s, t, self.norm)
        return np.negative(out, out=out)

    def diag(self, x: FloatArray) -> FloatArray:
        return np.zeros(len(x))

    def centred(self, x: FloatArray) -> Kernel:
        return Anchored(self, x.mean(axis=0, keepdims=True))

    def uncentred(self, x: FloatArray) -> Kernel:
        raise InputError(NEEDS_INTERCEPT)

    def may_have_low_rank(self, dimension: int) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class Anchored(Derived):
    """K(s, t) - K(s, a) - K(a, t) + K(a, a), so that h is zero at the anchor a."""

    anchor: FloatArray  # one row

    @property
    def has_knots(self) -> bool:  # type: ignore[override]
        return self.kernel.has_knots

    def _own_part(self, x: FloatArray) -> FloatArray:
        return np.asarray(self.kernel(self.anchor, x)[0] - self.kernel.diag(self.anchor) / 2)

    def __call__(self, s: FloatArray, t: FloatArray) -> FloatArray:
        return np.asarray(self.kernel(s, t) - np.add.outer(self._own_part(s), self._own_part(t)))

    def diag(self, x: FloatArray) -> FloatArray:
        return np.asarray(self.kernel.diag(x) - 2 * self._own_part(x))

    def dropped_constant(self, x: FloatArray, coef: FloatArray) -> FloatArray:
        """What anchoring took from K c, for each row c that sums to zero."""
        return np.asarray(coef @ self._own_part(x))

    def check_domain(self, x: FloatArray) -> None:
        self.kernel.check_domain(x)

    def length_scale(self) -> float:
        return self.kernel.length_scale()

    def may_have_low_rank(self, dimension: int) -> bool:
        return False
