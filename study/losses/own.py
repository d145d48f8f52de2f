"""Completes a user's margin loss from its value and two derivatives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import require
from ..numerics import FloatArray
from .base import Loss, MarginLoss
from .corners import Corners, find_corners

METHODS = ("value", "derivative", "second_derivative")


@dataclass(frozen=True)
class OwnLoss(MarginLoss):
    given: Any
    is_own = True

    @cached_property
    def corners(self) -> Corners | None:
        return find_corners(self.value, tuple(getattr(self.given, "kinks", ())))

    @property
    def kinks(self) -> tuple[float, ...]:  # type: ignore[override]
        if self.corners:
            return tuple(self.corners.kinks.tolist())
        return tuple(getattr(self.given, "kinks", ()))

    def _call(self, method: str, margin: FloatArray) -> FloatArray:
        require(hasattr(self.given, method), f'to be fitted, a loss needs the method "{method}"')
        with np.errstate(all="ignore"):
            values = np.asarray(getattr(self.given, method)(np.array(margin)), dtype=float)
        return np.broadcast_to(values, np.shape(margin))

    def value(self, margin: FloatArray) -> FloatArray:
        return self._call("value", margin)

    def derivative(self, margin: FloatArray) -> FloatArray:
        return self._call("derivative", margin)

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        """A textbook formula overflows to NaN far out. It only steers, and certifies nothing."""
        curvature = self._call("second_derivative", margin)
        return np.where(np.isnan(curvature), 0.0, curvature)

    def target(self, p: FloatArray) -> FloatArray:
        return self._call("target", p) if hasattr(self.given, "target") else super().target(p)

    @cached_property
    def determines_p(self) -> bool:
        return rises_with_p(self)


def rises_with_p(loss: MarginLoss) -> bool:
    target = loss.target(np.linspace(0.01, 0.99, 99))
    return loss.convex and bool(np.isfinite(target).all() and (np.diff(target) > 1e-6).all())


def adopt_loss(given: Any) -> Loss:
    if isinstance(given, Loss):
        return given
    require(
        hasattr(given, "value"),
        f"a loss is a name, a table or an object with the methods {', '.join(METHODS)}; "
        f"got {given!r}",
    )
    return OwnLoss(given)
