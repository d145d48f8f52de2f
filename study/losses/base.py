"""What every loss offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeGuard

import numpy as np

from ..numerics import FloatArray
from .corners import PROBES, Corners, find_corners, least_value, sharp_corner
from .minimise import minimise_conditional_risk


class Loss:
    """`structure` names what a solver can exploit, and so picks the solver."""

    @property
    def structure(self) -> str:
        return "smooth"

    @property
    def convex(self) -> bool:
        return True

    @property
    def penalised(self) -> bool:
        return True


class MarginLoss(Loss, ABC):
    """V(z), bounded below. Its target f*(p) minimises the risk p V(f) + (1 - p) V(-f)."""

    kinks: tuple[float, ...] = ()  # margins at which V is not smooth
    farthest = 1e12  # the margin that stands for an infinite target
    has_exact_slopes = False  # whether an own loss's derivative needs no check at each fit

    @abstractmethod
    def value(self, margin: FloatArray) -> FloatArray: ...

    @property
    def is_own(self) -> bool:
        """Whether a user wrote it, so that its fits are held to its values once more."""
        return not type(self).__module__.startswith(f"{__package__}.")

    @cached_property
    def floor(self) -> float:
        """0, or the infimum of a loss that is negative somewhere."""
        return least_value(self.value, self.kinks) if self.is_own else 0.0

    @cached_property
    def lifted(self) -> "MarginLoss":
        """V less its floor. Solvers and their gaps need a loss that is not negative."""
        return Lifted(self) if self.floor else self

    @cached_property
    def falls_at_zero(self) -> bool:
        return bool(np.diff(self.value(np.array([0, 2.0**-20])))[0] < 0)

    @cached_property
    def log_steepness(self) -> tuple[FloatArray, FloatArray]:
        """A table of log(-V') for a convex loss, at margins that are symmetric about zero. Linear
        interpolation in it finds where V has a given slope, to about 1e-6."""
        beside = np.add.outer(self.kinks, np.outer([-1, 1], np.geomspace(1e-13, 0.1, 200)))
        far = [*np.geomspace(8, 1e3, 2000), *np.geomspace(1e3, 1e40, 4000)]
        sizes = np.unique(np.abs([*np.arange(4096) / 512, *far, *beside.ravel()]))
        margins = np.append(-sizes[:0:-1], sizes)
        with np.errstate(all="ignore"):
            if corners := self.corners:
                slopes = corners.slopes[np.searchsorted(corners.kinks, margins)]
            else:
                slopes = self.derivative(margins)
        steepness = np.log(np.clip(-slopes, 1e-304, 1e304))
        # From the middle outwards, since a formula may be NaN or mere rounding far out.
        behind, ahead = steepness[: len(sizes)][::-1], steepness[len(sizes) - 1 :]
        return margins, np.append(np.fmax.accumulate(behind)[:0:-1], np.fmin.accumulate(ahead))

    @cached_property
    def corners(self) -> Corners | None:
        """The pieces of a piecewise-linear loss, always read from `value`."""
        return find_corners(self.value, self.kinks) if self.is_own else _built_in_corners(self)

    @cached_property
    def convex(self) -> bool:
        """For a user's loss, judged from the slopes between about 2,000 margins."""
        if self.corners or not self.is_own:
            return not self.corners or self.corners.convex
        margins = PROBES[np.abs(PROBES) <= 64]
        slopes = np.diff(self.value(margins)) / np.diff(margins)
        return bool((np.diff(slopes) >= -1e-8 * (1 + np.abs(slopes[1:]))).all())

    @property
    def structure(self) -> str:
        if self.corners:
            return "box" if self.corners.convex else "ramp"
        return "smooth" if self.convex else "smooth_nonconvex"

    @cached_property
    def has_straight_tail(self) -> bool:
        """Whether it is smooth and yet linear for very wrong margins, as Huber's loss is."""
        return self.structure == "smooth" and not np.ptp(self.derivative(np.array([-3.0, -4.0])))

    @cached_property
    def caution(self) -> str | None:
        """What a user should hear before this loss is fitted."""
        by_newton = self.is_own and self.structure in ("smooth", "smooth_nonconvex")
        if not by_newton or (margin := sharp_corner(self.derivative)) is None:
            return None
        return (
            f"the loss has a corner at z = {margin:g} and is not piecewise linear, so its fits "
            "can be slow and inexact. Round the corner off, or make every piece a straight line"
        )

    def derivative(self, margin: FloatArray) -> FloatArray:
        raise NotImplementedError

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        raise NotImplementedError

    @property
    def dual_range(self) -> tuple[float, float] | None:
        """The domain of `dual`, or None if the loss has no formula for it."""
        return None

    def dual(self, a: FloatArray) -> FloatArray:
        """G(a) = min over z of V(z) + a z."""
        raise NotImplementedError

    def target(self, p: FloatArray) -> FloatArray:
        return minimise_conditional_risk(self.lifted.value, p)

    @property
    def determines_p(self) -> bool:
        """Whether the target is strictly increasing in p, so that `probability` inverts it."""
        return False

    def probability(self, f: FloatArray) -> FloatArray:
        """The p whose target is f: the one at which the conditional risk is flat there."""
        against, towards = self.derivative(-f), self.derivative(f)
        return np.asarray(np.clip(against / (against + towards), 0, 1))

    def conditional_risk(
        self, f: FloatArray, positive: FloatArray, negative: FloatArray
    ) -> FloatArray:
        return np.asarray(positive * self.value(f) + negative * self.value(-f))


@dataclass(frozen=True, eq=False)
class Lifted(MarginLoss):
    loss: MarginLoss
    is_own = True
    floor = 0.0

    def __post_init__(self) -> None:
        loss = self.loss
        vars(self).update(
            kinks=loss.kinks, convex=loss.convex, has_exact_slopes=loss.has_exact_slopes
        )

    @property
    def structure(self) -> str:
        return self.loss.structure

    @property
    def dual_range(self) -> tuple[float, float] | None:
        return self.loss.dual_range

    def dual(self, a: FloatArray) -> FloatArray:
        return self.loss.dual(a) - self.loss.floor

    @cached_property
    def corners(self) -> Corners | None:
        corners = self.loss.corners
        return corners and Corners(corners.kinks, self.value(corners.kinks), corners.slopes)

    def value(self, margin: FloatArray) -> FloatArray:
        return self.loss.value(margin) - self.loss.floor

    def derivative(self, margin: FloatArray) -> FloatArray:
        return self.loss.derivative(margin)

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        return self.loss.second_derivative(margin)


@lru_cache(maxsize=256)
def _built_in_corners(loss: MarginLoss) -> Corners | None:
    return find_corners(loss.value, loss.kinks) if loss.kinks else None


def is_convex_binary(loss: Loss | None) -> TypeGuard[MarginLoss]:
    """The hard margin does not count, since it takes no penalty."""
    return isinstance(loss, MarginLoss) and loss.convex and loss.penalised
