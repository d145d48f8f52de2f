"""The active set on some of the points at a time, so that K is never held whole."""

import numpy as np

from ..kernels.gram import Gram
from ..numerics import EPSILON, BoolArray, FloatArray
from .active_set import empty_factor, follow_path, tolerance
from .certificate import quantile_intercept
from .coordinate_descent import rebalance
from .problem import DUST, BoxDual

MOST_POINTS = 3000
MOST_ROUNDS = 12
NEIGHBOURS = 300


def from_former_fit(
    gram: Gram, box: BoxDual, C: float, coef: FloatArray, former_C: float
) -> FloatArray | None:
    """The optimal β, or None if it is too far. It begins with the points near the former margin."""
    beta = _snapped(box, coef / former_C)
    free = _is_free(box, beta)
    nearest = _nearest(box, beta, box.target - gram.multiply(coef[None])[0])[0]
    return _solve(gram, box, C, beta, free | nearest)


def from_interior_fit(gram: Gram, box: BoxDual, C: float, coef: FloatArray) -> FloatArray | None:
    """An optimal vertex, or None if too many points are in doubt.

    Those go to their bounds first, since it is cheaper to release a few than to bind many.
    """
    beta = _snapped(box, coef / C)
    doubtful, carried = _is_free(box, beta), 0.0
    if doubtful.sum() > MOST_POINTS:
        return None
    for i in sorted(np.flatnonzero(doubtful), key=lambda i: gram.x[i, 0]):
        wanted, low, high = beta[i] + carried, box.lower[i], box.upper[i]
        beta[i] = low if wanted < (low + high) / 2 else high
        carried = wanted - beta[i]
    for i in np.flatnonzero(doubtful):
        wanted = beta[i] + carried
        beta[i] = min(max(wanted, box.lower[i]), box.upper[i])
        carried = wanted - beta[i]
    return _solve(gram, box, C, beta, doubtful)


def _solve(
    gram: Gram, box: BoxDual, C: float, beta: FloatArray, working: BoolArray
) -> FloatArray | None:
    """Solve on the working set, and widen it until no point outside violates."""
    residual = box.target - C * gram.multiply(beta[None])[0]
    for _ in range(MOST_ROUNDS):
        if (size := int(working.sum())) > MOST_POINTS:
            return None
        points, out = gram.x[working], np.empty((1, size))
        part = BoxDual(*(values[working] for values in box))
        start = beta[working], residual[working], empty_factor(size)
        K = gram.kernel(points, points)
        follow_path(K, gram.scale, part, np.array([C]), *start, False, False, out)
        beta[working] = out[0]
        residual = box.target - C * gram.multiply(beta[None])[0]
        nearest, violation = _nearest(box, beta, residual)
        accepted = tolerance(beta, (box.upper - box.lower).sum(), EPSILON * C * gram.scale)
        if violation[~working].max(initial=0) <= accepted:
            return beta
        working = working | nearest
    return None


def _nearest(box: BoxDual, beta: FloatArray, residual: FloatArray) -> tuple[BoolArray, FloatArray]:
    """The bound points that violate most or come nearest to it, and every point's violation."""
    free = _is_free(box, beta)
    level = residual[free].mean() if free.any() else quantile_intercept(box, residual)
    violation = np.where(free, -np.inf, np.where(beta == box.lower, 1, -1) * (residual - level))
    count = min(NEIGHBOURS, len(beta))
    nearest = np.zeros(len(beta), dtype=bool)
    nearest[np.argpartition(violation, -count)[-count:]] = True
    return nearest, violation


def _is_free(box: BoxDual, beta: FloatArray) -> BoolArray:
    return np.asarray((box.lower < beta) & (beta < box.upper))


def _snapped(box: BoxDual, beta: FloatArray) -> FloatArray:
    """Put on its bound whatever is within dust of it, and let the others make up."""
    dust = DUST * np.abs(beta).max()
    beta = np.where(beta - box.lower < dust, box.lower, beta)
    beta = np.where(box.upper - beta < dust, box.upper, beta)
    if abs(beta.sum()) > 1e-6 * dust:
        rebalance(box, beta)
    return beta
