"""A loss given as a formula of the margin z."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.special import logit

from ..components import coerce
from ..distributions.expression import CONSTANTS, canonical_formula
from ..errors import InputError, require
from ..numerics import FloatArray
from ..numerics.bisection import bisect
from .base import MarginLoss
from .calculus import Program, Term, derivative, read_term, switches
from .corners import PROBES, WIDE_PROBES, Corners, find_corners
from .minimise import conditional_risk
from .own import rises_with_p
from .power import Absolute, Hinge


def checked_formula(formula: Any, parameters: Iterable[str]) -> str:
    """The formula in its canonical spelling."""
    require(isinstance(formula, str), f"a formula is text, got {formula!r:.80}")
    for name in parameters:
        require(name not in ("z", *CONSTANTS), f'a parameter cannot be called "{name}"')
    text = canonical_formula(formula, ["z", *parameters])
    used = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
    for name in ("z", *parameters):
        require(name in used, f'the formula does not use "{name}"')
    return text


def formula_loss(formula: Any, **parameters: Any) -> MarginLoss:
    values = {}
    for name, value in sorted(parameters.items()):
        try:
            values[name] = coerce(value, float)
        except InputError as error:
            raise InputError(f"loss parameter {name}: {error}") from None
    require(isinstance(formula, str), f"a formula is text, got {formula!r:.80}")
    return _examined(formula, *values.items())


@lru_cache(maxsize=256)  # an examination costs as much as many small fits
def _examined(formula: str, *parameters: tuple[str, float]) -> MarginLoss:
    """A power of the shortfall becomes the built-in loss, which has solvers of its own."""
    text = checked_formula(formula, dict(parameters))
    loss = FormulaLoss(read_term(ast.parse(text, mode="eval").body, dict(parameters)))
    values = loss.value(WIDE_PROBES)
    wrong = ~np.isfinite(values) & (np.abs(WIDE_PROBES) <= 4)
    wrong |= np.isnan(values) & (np.abs(WIDE_PROBES) <= 64)
    if wrong.any():
        first = np.where(wrong, np.abs(WIDE_PROBES), np.inf).argmin()
        raise InputError(f"the loss is {values[first]} at z = {WIDE_PROBES[first]:g}")
    loss.derivative(PROBES)
    loss.require_continuous()
    require(np.ptp(values[np.isfinite(values)]), "the loss is the same at every z")
    at_minus_one = float(loss.value(np.full(1, -1.0))[0])
    if not loss.floor and loss.kinks in ((), (1.0,)) and 2 <= at_minus_one <= 2**100:
        for power in (kind(round(float(np.log2(at_minus_one)), 12)) for kind in (Hinge, Absolute)):
            with np.errstate(over="ignore"):
                if np.allclose(values, power.value(WIDE_PROBES), rtol=1e-13, atol=0):
                    return power
    return loss


@dataclass(frozen=True)
class FormulaLoss(MarginLoss):
    term: Term
    is_own = True
    has_exact_slopes = True

    @cached_property
    def _programs(self) -> list[Program]:
        slope = derivative(self.term)
        return [*map(Program, (self.term, slope, derivative(slope)))]

    def value(self, margin: FloatArray) -> FloatArray:
        return self._programs[0](margin)

    def derivative(self, margin: FloatArray) -> FloatArray:
        return self._programs[1](margin)

    def second_derivative(self, margin: FloatArray) -> FloatArray:
        """It only steers, so what is undefined at a kink or overflows far out may count as 0."""
        curvature = self._programs[2](margin)
        return np.where(np.isfinite(curvature), curvature, 0.0)

    @cached_property
    def kinks(self) -> tuple[float, ...]:  # type: ignore[override]
        zeros = [_sign_changes(Program(each)) for each in {*switches(self.term)}]
        return tuple(np.unique(np.concatenate([[], *zeros])).tolist())

    def require_continuous(self) -> None:
        for kink in self.kinks:
            values = self.value(kink + np.array([-1e-12, 0, 1e-12]) * (1 + abs(kink)))
            require(
                np.ptp(values) <= 1e-6 * (1 + np.abs(values).max()),
                f"the loss jumps at z = {kink:g}, and no solver can follow a jump. Join its pieces",
            )

    @cached_property
    def _margins(self) -> FloatArray:
        """The probes, and some between any two kinks, however close."""
        return np.union1d(WIDE_PROBES, np.linspace(self.kinks[:-1], self.kinks[1:], 7))

    @cached_property
    def corners(self) -> Corners | None:
        between = np.setdiff1d(self._margins, self.kinks)
        straight = self.kinks and not self.second_derivative(between).any()
        return find_corners(self.value, self.kinks) if straight else None

    @cached_property
    def convex(self) -> bool:
        if self.corners:
            return self.corners.convex
        slopes = self.derivative(self._margins)
        slopes = slopes[np.isfinite(slopes)]
        return bool((np.maximum.accumulate(slopes) - slopes <= 1e-12 * (1 + np.abs(slopes))).all())

    @cached_property
    def structure(self) -> str:
        """A slope that turns within 1e-9 of a kink, as that of |z|^1.2 does, makes a corner too."""
        left, right = self.derivative(np.add.outer([-1e-9, 1e-9], self.kinks))
        is_sharp = (right - left > 1e-4 * np.abs(self.derivative(np.arange(-1.0, 2))).max()).any()
        return "cornered" if is_sharp and self.convex and not self.corners else super().structure

    @cached_property
    def dual_range(self) -> tuple[float, float] | None:
        """At a corner the margin does not tell the dual variable, so the certificate needs G."""
        if self.structure != "cornered":
            return None
        slopes = self._slopes[1]
        return float(-slopes[-1]), float(-slopes[0])

    @cached_property
    def _slopes(self) -> tuple[FloatArray, FloatArray]:
        margins = np.union1d(self._margins, self.kinks)  # so that a bisection can end on a kink
        slopes = self.derivative(margins)
        known = np.isfinite(slopes) & np.isfinite(self.value(margins))
        return margins[known], np.maximum.accumulate(slopes[known])

    def dual(self, a: FloatArray) -> FloatArray:
        """By bisection. On a straight piece the margin nearest to 0 rounds least."""
        margins, slopes = self._slopes
        first, last = np.searchsorted(slopes, -a), np.searchsorted(slopes, -a, "right")
        cell = np.clip(np.searchsorted(margins, 0), first, last).clip(1, len(margins) - 1)
        low, high = bisect(lambda z: self.derivative(z) < -a, margins[cell - 1], margins[cell], 30)
        return np.asarray(np.minimum(self.value(low) + a * low, self.value(high) + a * high))

    @cached_property
    def determines_p(self) -> bool:
        return rises_with_p(self)

    def target(self, p: FloatArray) -> FloatArray:
        """The general search takes as long as scoring some hundred fits."""
        p = np.asarray(p, dtype=float)
        if self.corners:
            sizes = np.union1d(np.abs(self.corners.kinks), 0.0)
            candidates = np.outer(sizes, [1, -1]).ravel()
            risks = conditional_risk(self.value, p[..., None], candidates)
            least = risks.min(axis=-1, keepdims=True)
            return np.asarray(candidates[(risks <= least + 4e-16 * abs(least)).argmax(axis=-1)])
        if self._is_always_infinite:
            return np.where(p == 0.5, 0.0, np.copysign(np.inf, p - 0.5))
        if not (self.convex and self.falls_at_zero):
            return super().target(p)
        margins, levels = self._log_odds
        smaller, odds = np.minimum(p, 1 - p), np.abs(logit(p))
        cell = np.searchsorted(levels, odds).clip(1, len(levels) - 1)
        f = np.interp(odds, levels, margins)
        with np.errstate(all="ignore"):
            for _ in range(2):
                slope = (1 - smaller) * self.derivative(f) - smaller * self.derivative(-f)
                curvature = (1 - smaller) * self.second_derivative(f)
                step = slope / (curvature + smaller * self.second_derivative(-f))
                f = np.clip(f - np.where(np.isfinite(step), step, 0), *margins[[cell - 1, cell]])
        return np.asarray(np.sign(p - 0.5) * np.where(odds < levels[-1], f, self._farthest_target))

    @cached_property
    def _log_odds(self) -> tuple[FloatArray, FloatArray]:
        """Margins from 0, and the log odds whose target each is."""
        margins, steepness = self.log_steepness
        ahead = margins >= 0
        return margins[ahead], (steepness[::-1] - steepness)[ahead]

    @cached_property
    def _is_always_infinite(self) -> bool:
        """The risk is linear in p, so what is best at both ends is best between them."""
        return bool((super().target(np.array([0.501, 1])) == np.inf).all())

    @cached_property
    def _farthest_target(self) -> float:
        return float(super().target(np.ones(1))[0])


def _sign_changes(function: Program) -> FloatArray:
    """Found by halving each interval of the probes at whose ends the sign differs."""
    signs = np.sign(function(WIDE_PROBES))
    (changes,) = (np.abs(np.diff(signs)) > 0).nonzero()
    low, high = WIDE_PROBES[changes], WIDE_PROBES[changes + 1]
    _, high = bisect(lambda z: np.sign(function(z)) == signs[changes], low, high, 64)
    # Rounding gives back a kink such as 0.3 exactly.
    rounded = np.round(high, 13) + 0.0
    return np.where(np.abs(rounded - high) <= 1e-15 * (1 + np.abs(high)), rounded, high)
