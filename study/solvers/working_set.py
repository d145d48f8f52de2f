"""The active set on a few points at a time, so that K is never held whole."""

import numpy as np

from ..kernels.gram import Gram
from ..numerics import EPSILON, FloatArray
from .active_set import follow_path, tolerance
from .certificate import best_intercept
from .problem import DUST, Box

MOST_FREE = 2000
MOST_ROUNDS = 50
NEIGHBOURS = 400


def solve_on_working_sets(gram: Gram, box: Box, C: float, beta: FloatArray) -> FloatArray | None:
    """The optimal β from a nearby one, or None if too many points are free or it is too far."""
    target, lower, upper = box
    beta = snapped(box, beta)
    for count in range(MOST_ROUNDS):
        residual = target - C * gram.multiply(beta[None])[0]
        free = (lower < beta) & (beta < upper)
        if free.sum() > MOST_FREE:
            return None
        centred = residual - best_intercept(residual[None], lower, upper)[0]
        violation = np.where(free, np.inf, np.where(beta == lower, centred, -centred))
        accepted = tolerance(beta, (upper - lower).sum(), EPSILON * C * gram.scale)
        if count and violation[~free].max(initial=0) <= 2 * accepted:
            return beta
        rows = np.sort(np.argsort(-violation)[: free.sum() + NEIGHBOURS])
        out, factor = np.empty((1, len(rows))), np.empty((len(rows), len(rows) | 1))
        matrix = gram.kernel(gram.x[rows], gram.x[rows])
        part = target[rows], lower[rows], upper[rows], np.array([C]), beta[rows], residual[rows]
        follow_path(matrix, gram.scale, *part, factor, out)
        beta[rows] = out[0]
    return beta


def snapped(box: Box, beta: FloatArray) -> FloatArray:
    """Put on its bound whatever is within dust of it, and let the freest points make up."""
    dust = DUST * np.abs(beta).max()
    beta = np.where(beta - box.lower < dust, box.lower, beta)
    beta = np.where(box.upper - beta < dust, box.upper, beta)
    room = np.minimum(beta - box.lower, box.upper - beta)
    if room.any():
        beta -= beta.sum() * room / room.sum()
    return np.asarray(np.clip(beta, box.lower, box.upper))
