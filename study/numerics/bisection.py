"""Bisection of many intervals at once."""

from collections.abc import Callable

import numpy as np

from . import BoolArray, FloatArray


def bisect(
    is_low: Callable[[FloatArray], BoolArray], low: FloatArray, high: FloatArray, halvings: int
) -> tuple[FloatArray, FloatArray]:
    """The ends of each interval, closed in on a point at which `is_low` turns false."""
    for _ in range(halvings):
        middle = (low + high) / 2
        below = is_low(middle)
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low, high
