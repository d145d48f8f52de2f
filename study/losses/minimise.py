"""Numerical minimisation of p V(f) + (1 - p) V(-f), from the values of V alone."""

from collections.abc import Callable

import numpy as np

from ..numerics import FloatArray

OfMargin = Callable[[FloatArray], FloatArray]  # a loss or its derivative

FAR = 2.0**12  # a minimiser beyond this counts as infinite
_HALF_GRID = np.unique(np.concatenate([np.arange(1, 64) / 16, 2 ** np.arange(-10, 12.1, 0.5)]))
GRID = np.concatenate([-_HALF_GRID[::-1], [0.0], _HALF_GRID])
GOLDEN = (np.sqrt(5) - 1) / 2


def conditional_risk(value: OfMargin, p: FloatArray, f: FloatArray) -> FloatArray:
    """A class of probability zero adds nothing, even where V overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(p > 0, p * value(f), 0) + np.where(p < 1, (1 - p) * value(-f), 0)


def minimise_conditional_risk(value: OfMargin, p: FloatArray) -> FloatArray:
    """The global minimiser nearest to zero, or ±infinity if the risk falls for ever."""
    p = np.asarray(p, dtype=float)
    blocks = np.array_split(p.ravel(), p.size // 4096 + 1)
    return np.concatenate([_minimise(value, block) for block in blocks]).reshape(p.shape)


def _minimise(value: OfMargin, p: FloatArray) -> FloatArray:
    by_size = np.argsort(np.abs(GRID), kind="stable")
    best = by_size[conditional_risk(value, p[:, None], GRID[by_size]).argmin(axis=1)]
    low, high = GRID[np.maximum(best - 1, 0)], GRID[np.minimum(best + 1, len(GRID) - 1)]
    for _ in range(48):
        left, right = high - GOLDEN * (high - low), low + GOLDEN * (high - low)
        at_left, at_right = conditional_risk(value, p, left), conditional_risk(value, p, right)
        go_left = (at_left < at_right) | ((at_left == at_right) & (left > 0))
        low, high = np.where(go_left, low, left), np.where(go_left, right, high)
    refined = (low + high) / 2
    better = conditional_risk(value, p, refined) < conditional_risk(value, p, GRID[best])
    found = np.where(better, refined, GRID[best])
    return np.asarray(np.where(_only_saturates(value, p, found), np.copysign(np.inf, found), found))


def _only_saturates(value: OfMargin, p: FloatArray, found: FloatArray) -> FloatArray:
    """Tell a risk that rounding has flattened from one that truly reaches a plateau.

    The first is already within rounding of its limit well before `found`.
    """
    least, limit = (
        conditional_risk(value, p, found),
        conditional_risk(value, p, np.sign(found) * FAR),
    )
    approach = conditional_risk(value, p, 0.9 * found) - least
    falls = conditional_risk(value, p, np.zeros_like(p)) - least > 1e-12
    flattened = (limit <= least * (1 + 1e-14)) & (approach < 1e-11 * least + 1e-200)
    return np.asarray(falls & (flattened | (np.abs(found) > 0.99 * FAR)))
