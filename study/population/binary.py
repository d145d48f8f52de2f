"""The minimiser of a margin loss at each p, its Fisher consistency, and its two risk bounds."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..errors import require
from ..losses import LOSSES, MarginLoss
from ..losses.minimise import FAR, GRID, conditional_risk
from ..losses.nonconvex import ZeroOne
from ..numerics import FloatArray

POPULATION_LOSSES = replace(LOSSES, factories={**LOSSES.factories, "zero_one": ZeroOne})


def margin_loss(description: Any) -> MarginLoss:
    loss = POPULATION_LOSSES.build(description)
    require(isinstance(loss, MarginLoss), "this is a multicategory loss: use class_minimiser")
    require(loss.penalised, "the hard margin has infinite risk wherever classes overlap")
    return cast(MarginLoss, loss)


def loss_value(loss: Any, margin: ArrayLike) -> FloatArray:
    """V at each margin."""
    return margin_loss(loss).value(np.asarray(margin, dtype=float))


@dataclass(frozen=True)
class Minimiser:
    """`value` minimises the conditional risk, and may be infinite. All minimisers lie between
    `low` and `high`, which differ only at a tie."""

    value: FloatArray
    low: FloatArray
    high: FloatArray
    risk: FloatArray

    @property
    def unique(self) -> FloatArray:
        return np.asarray(self.low == self.high)


def least_conditional_risk(loss: MarginLoss, p: FloatArray) -> FloatArray:
    return conditional_risk(loss.value, p, np.clip(loss.target(p), -loss.farthest, loss.farthest))


def minimiser(loss: Any, p: ArrayLike) -> Minimiser:
    """Minimise p V(f) + (1 - p) V(-f) at each p."""
    built, p = margin_loss(loss), np.asarray(p, dtype=float)
    require(((p >= 0) & (p <= 1)).all(), "p must lie in [0, 1]")
    value, risk = built.target(p), least_conditional_risk(built, p)
    # Ties are read off a grid. A run of it must tie, since a flat minimum can fool one point.
    level = np.maximum(risk * (1 + 4e-16), risk - 4e-16 * built.floor)
    tied = conditional_risk(built.value, p[..., None], GRID) <= level[..., None]
    wide = np.where(tied, GRID, -np.inf).max(axis=-1) - np.where(tied, GRID, np.inf).min(axis=-1)
    tie = (wide > 0.1) & np.isfinite(value)
    ends = np.where(np.abs(GRID) < 0.99 * FAR, GRID, np.copysign(np.inf, GRID))
    ends = np.where(np.abs(ends) < 1.5e-3, 0.0, ends)  # an open end at zero
    low, high = (
        np.where(tied, ends, np.inf).min(axis=-1),
        np.where(tied, ends, -np.inf).max(axis=-1),
    )
    return Minimiser(value, np.where(tie, low, value), np.where(tie, high, value), risk)


def _least_wrong_risk(loss: MarginLoss, p: FloatArray) -> FloatArray:
    """The least risk of an f that fails to take the side of p > 1/2."""
    wrong = np.concatenate([GRID[GRID <= 0], -np.arange(2048) / 256, [-1e-12]])
    return np.asarray(conditional_risk(loss.value, p[:, None], wrong).min(axis=1))


def psi_transform(loss: Any, t: ArrayLike) -> FloatArray:
    """ψ of Bartlett, Jordan and McAuliffe (2006): ψ(excess risk) ≤ excess surrogate risk."""
    from scipy.spatial import ConvexHull  # slow to import

    built, t = margin_loss(loss), np.asarray(t, dtype=float)
    require(((t >= 0) & (t <= 1)).all(), "t must lie in [0, 1]")
    if built.convex and _slope_at_zero(built) < 0:
        return np.asarray(built.value(np.zeros(1))[0] - least_conditional_risk(built, (1 + t) / 2))
    grid = np.linspace(0, 1, 513)
    raw = _least_wrong_risk(built, (1 + grid) / 2) - least_conditional_risk(built, (1 + grid) / 2)
    raw = np.maximum(raw, 0)
    # A point high above closes the hull, so that its other vertices are the convex envelope.
    hull = ConvexHull(np.column_stack([[*grid, 0.5], [*raw, 1e3 * (1 + raw.max())]]))
    below = np.sort(hull.vertices)[:-1]
    return np.asarray(np.interp(t, grid[below], raw[below]))


def _slope_at_zero(loss: MarginLoss) -> float:
    """V'(0), or NaN if the two one-sided slopes differ."""
    left, right = np.diff(loss.value(np.array([-1e-6, 0, 1e-6]))) / 1e-6
    smooth = abs(left - right) <= 1e-3 * (1 + abs(left + right))
    return float((left + right) / 2) if smooth else np.nan


@dataclass(frozen=True)
class LossProperties:
    """The assumptions are Lin's: (i) V(z) < V(-z) for z > 0; (ii) V'(0) exists and is not zero;
    (iii) V'' > 0 everywhere. `c` is the least constant in excess risk ≤ c E|f - f*|: zero if the
    target is infinite, so that the bound is vacuous, and infinite if there is no such constant."""

    convex: bool
    fisher_consistent: bool
    assumption_i: bool
    assumption_ii: bool
    assumption_iii: bool
    c: float


def properties(loss: Any) -> LossProperties:
    """Judged numerically, on grids of margins and of p."""
    built = margin_loss(loss)
    p = 0.5 + np.concatenate([[1e-4, 1e-3], np.linspace(0.005, 0.4999, 200), [0.5 - 1e-8]])
    best = minimiser(built, p)
    lead = _least_wrong_risk(built, p) - best.risk
    consistent = bool((lead > 1e-12 * (best.risk - built.floor)).all())
    z = GRID[(GRID > 0) & (GRID <= 8)]
    with np.errstate(divide="ignore"):
        c = float(((2 * p - 1) / np.abs(best.low)).max()) if consistent else np.inf
    return LossProperties(
        convex=built.convex,
        fisher_consistent=consistent,
        assumption_i=bool((built.value(z) < built.value(-z)).all()),
        assumption_ii=bool(abs(_slope_at_zero(built)) > 1e-5),
        assumption_iii=built.convex and _strictly_curved(built),
        c=c,
    )


def _strictly_curved(loss: MarginLoss) -> bool:
    """From second differences, so that a loss of the user's needs only its value."""
    z, step = np.union1d(GRID[np.abs(GRID) <= 4], loss.kinks), 2.0**-10
    values = loss.value(z + step * np.arange(-2, 3)[:, None])
    curvature = np.diff(values, 2, axis=0) / step**2
    continuous = np.ptp(curvature, axis=0) < 0.1 * curvature.max(axis=0)
    return bool((continuous & (curvature.min(axis=0) > 1e-7)).all())
