"""Reads from a loss's own values whether it is piecewise linear, and where it has corners."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import require
from ..numerics import FloatArray
from .minimise import GRID, OfMargin

PROBES = np.union1d(GRID, np.arange(-1024, 1025) / 128)
WIDE_PROBES = np.union1d(PROBES, np.outer([-1, 1], 2 ** np.arange(3, 40.1, 1 / 16)))
MOST_KINKS = 8


@dataclass(frozen=True, eq=False)
class Corners:
    """A piecewise-linear V. `slopes` has one entry more than `kinks` and `heights`."""

    kinks: FloatArray
    heights: FloatArray
    slopes: FloatArray

    def value(self, margin: FloatArray) -> FloatArray:
        before = self.slopes[0] * np.minimum(margin - self.kinks[0], 0)
        beyond = self.slopes[-1] * np.maximum(margin - self.kinks[-1], 0)
        return np.asarray(np.interp(margin, self.kinks, self.heights) + before + beyond)

    @cached_property
    def convex(self) -> bool:
        return bool((np.diff(self.slopes) > 0).all())


def find_corners(value: OfMargin, declared: tuple[float, ...]) -> Corners | None:
    """None unless straight lines between a few kinks give `value` at some 2,000 margins."""
    with np.errstate(all="ignore"):
        values = value(PROBES)
        if not np.isfinite(values).all():
            return None
        for kinks in (np.unique(np.array(declared, dtype=float)), _meeting_points(values)):
            if 0 < len(kinks) <= MOST_KINKS:
                corners = _through(value, kinks)
                error = np.abs(corners.value(PROBES) - values)
                if (error <= 1e-12 * np.abs(corners.slopes).max() * (1 + np.abs(PROBES))).all():
                    return _without_straight_kinks(corners)
    return None


def _through(value: OfMargin, kinks: FloatArray) -> Corners:
    margins = np.concatenate([kinks[:1] - 1, kinks, kinks[-1:] + 1])
    heights = value(margins)
    slopes = np.diff(heights) / np.diff(margins)
    slopes[np.abs(slopes) < 1e-13 * np.abs(slopes).max()] = 0.0
    return Corners(kinks, heights[1:-1], slopes)


def _without_straight_kinks(corners: Corners) -> Corners | None:
    real = np.abs(np.diff(corners.slopes)) > 1e-13 * np.abs(corners.slopes).max()
    slopes = corners.slopes[np.append(True, real)]
    return Corners(corners.kinks[real], corners.heights[real], slopes) if real.any() else None


def _meeting_points(values: FloatArray) -> FloatArray:
    """Where each straight stretch of the probes meets the next."""
    slopes = np.diff(values) / np.diff(PROBES)
    straight = np.flatnonzero(np.abs(np.diff(slopes)) <= 1e-10 * np.abs(slopes).max()) + 1
    turns = np.flatnonzero(np.diff(straight) > 1)
    left, right = straight[turns], straight[turns + 1]
    rise = values[right] - values[left] - slopes[right] * (PROBES[right] - PROBES[left])
    # Rounding gives back a kink such as 0.3 exactly.
    return np.unique(np.round(PROBES[left] + rise / (slopes[left] - slopes[right]), 13))


def sharp_corner(derivative: OfMargin) -> float | None:
    """A margin at which the slope jumps upwards, found by halving every interval of the probes."""
    probes = PROBES[np.abs(PROBES) <= 16]
    low, high = probes[:-1], probes[1:]
    with np.errstate(all="ignore"):
        at_low, at_high = derivative(low), derivative(high)
        for _ in range(24):
            middle = (low + high) / 2
            at_middle = derivative(middle)
            left = at_middle - at_low > at_high - at_middle
            low, at_low = np.where(left, low, middle), np.where(left, at_low, at_middle)
            high, at_high = np.where(left, middle, high), np.where(left, at_middle, at_high)
        jumps = at_high - at_low > 1e-3 * (1 + np.abs(at_low))
    return round(float(low[jumps.argmax()]), 6) + 0.0 if jumps.any() else None


def least_value(value: OfMargin, kinks: tuple[float, ...]) -> float:
    """The infimum of a loss that goes below zero by more than rounding, and else 0."""
    margins = np.union1d(WIDE_PROBES, kinks)
    with np.errstate(all="ignore"):
        values = value(margins)
    if not (values < -1e-9 * (1 + np.abs(margins))).any():
        return 0.0
    near, far, least = (np.nanmin(values[np.abs(margins) <= 2.0**far]) for far in (10, 25, 40))
    require(
        least > -np.inf and far - least <= max(0.9 * (near - far), 1e-3 * (1 + abs(far))),
        "the loss falls without bound, so no fit would be best. It must be bounded below",
    )
    for _ in range(8):
        low, high = margins.take(np.nanargmin(values) + np.array([-1, 1]), mode="clip")
        margins = np.linspace(low, high, 33)
        with np.errstate(all="ignore"):
            values = value(margins)
        least = min(least, np.nanmin(values))
    return float(least)
