"""Leave-one-out for smooth convex losses: many refits at once, on the weights θ of K = F F'.

Each takes conjugate-downhill steps, preconditioned by the whole sample's Hessian less its point.
The first step is then Newton's, and a step of all the refits is three matrix products.
"""

import numpy as np
from scipy.linalg import eigh

from ...fit_status import CERTIFIED_GAP
from ...kernels.gram import Gram, cholesky_solver
from ...kernels.low_rank_gram import LowRankGram
from ...numerics import EPSILON, FloatArray, IntArray, require_square_memory
from ..problem import Problem, balancing_factors

MOST_STEPS = 100
MOST_ENTRIES = 2**16  # of the margins of the refits that move together
SETTLED = 1e-18  # the decrease that a step promises, over the objective


def left_out_of_smooth(
    problem: Problem, C: FloatArray, coef: FloatArray, f: FloatArray
) -> FloatArray:
    features, n = _features(problem.gram), problem.gram.n
    signed = problem.y[:, None] * np.column_stack([features, np.ones(n)])
    values = np.empty(f.shape)
    for row, weights in enumerate(coef @ features):
        start = np.append(weights, np.mean(f[row] - features @ weights))
        refits = Refits(problem, signed, C[row], start)
        for points in np.array_split(np.arange(n), min(n, 1 + n * n // MOST_ENTRIES)):
            with np.errstate(all="ignore"):
                values[row, points] = refits.margins_without(points) * problem.y[points]
    return values


def _features(gram: Gram) -> FloatArray:
    if isinstance(gram, LowRankGram):
        return gram.features
    require_square_memory(gram.n, copies=7.2)
    values, vectors = eigh(gram.matrix, check_finite=False, driver="evd")
    kept = values > 4 * EPSILON * gram.scale
    return np.asarray(vectors[:, kept] * np.sqrt(values[kept]))


class Refits:
    """θ ends with the intercept, and `signed` maps it to the margins."""

    def __init__(self, problem: Problem, signed: FloatArray, C: float, start: FloatArray) -> None:
        self.loss, self.weight = problem.loss, problem.weight
        self.signed, self.C, self.start = signed, C, start
        self.ridge = np.append(np.full(len(start) - 1, 1 / C), 0.0)
        margin = signed @ start
        self.objective = self.weight @ self.loss.value(margin) + self.ridge @ start**2 / 2
        self.curvature = self.weight * np.maximum(self.loss.second_derivative(margin), 0)
        hessian = signed.T @ (signed * self.curvature[:, None])
        # The intercept gets a ridge here too, since the loss may be straight at every point.
        least = np.append(self.ridge[:-1], 1e-3 * min(1 / C, self.weight.min()))
        self.inverse = cholesky_solver(hessian, least)[0](np.eye(len(start)))

    def margins_without(self, points: IntArray) -> FloatArray:
        """Each point's margin in the fit without it, or NaN if that is not certified."""
        weight = np.tile(self.weight, (len(points), 1))
        weight[np.arange(len(points)), points] = 0.0
        theta = self._minimised(points, weight)
        margin = theta @ self.signed.T
        own = margin[np.arange(len(points)), points]
        margin[np.arange(len(points)), points] = 0.0  # lest its loss overflow
        return np.where(self._gap(theta, margin, weight) <= CERTIFIED_GAP, own, np.nan)

    def _minimised(self, points: IntArray, weight: FloatArray) -> FloatArray:
        signed, ridge, loss = self.signed, self.ridge, self.loss
        theta = np.tile(self.start, (len(points), 1))
        margin = np.tile(signed @ self.start, (len(points), 1))
        # Sherman and Morrison's formula takes each point out of the inverse Hessian.
        towards = signed[points] @ self.inverse
        leverage = self.curvature[points] * np.vecdot(towards, signed[points])
        boost = self.curvature[points] / np.maximum(1 - leverage, 1e-12)
        live = np.arange(len(points))
        step, last_downhill = np.zeros((2, *theta.shape))
        last_size = np.full(len(points), np.inf)
        slope = weight * loss.derivative(margin)
        for _ in range(MOST_STEPS):
            downhill = -slope @ signed - ridge * theta[live]
            newton = downhill @ self.inverse
            newton += (boost[live] * np.vecdot(towards[live], downhill))[:, None] * towards[live]
            size = np.vecdot(downhill, newton)
            carried = np.maximum(np.vecdot(downhill - last_downhill, newton) / last_size, 0)
            step = newton + carried[:, None] * step
            going = size > SETTLED * self.objective
            if not going.any():
                break
            live, last_downhill, last_size = live[going], downhill[going], size[going]
            step, margin, weight = step[going], margin[going], weight[going]
            change = step @ signed.T
            line = theta[live], step, last_downhill, margin, change, weight
            share, margin, slope = self._search(*line)
            theta[live] += share[:, None] * step
        return theta

    def _search(self, *rows: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Newton's step along each line, halved if it overshoots, with the margins and slopes."""
        theta, step, downhill, margin, change, weight = rows
        descent, bend = np.vecdot(downhill, step), step**2 @ self.ridge
        curvature = np.vecdot(weight * self.loss.second_derivative(margin), change**2)
        share = descent / (curvature + bend)
        moved, slope = np.empty((2, *margin.shape))
        open_rows = np.arange(len(share))
        for _ in range(30):
            moved[open_rows] = margin[open_rows] + share[open_rows, None] * change[open_rows]
            slope[open_rows] = weight[open_rows] * self.loss.derivative(moved[open_rows])
            rise = np.vecdot(slope, change) + (theta * step) @ self.ridge + share * bend
            open_rows = np.flatnonzero(~(rise / descent <= 0.5))
            if not len(open_rows):
                break
            share[open_rows] /= 2
        return share, margin + share[:, None] * change, slope

    def _gap(self, theta: FloatArray, margin: FloatArray, weight: FloatArray) -> FloatArray:
        """The relative duality gap, with the loss's slopes, balanced, as the dual point."""
        y = self.signed[:, -1]
        a = -weight * self.loss.derivative(margin)
        shrink = balancing_factors(a * y)
        losses = weight * self.loss.value(margin)
        distance = ((shrink * a) @ self.signed - self.ridge * theta)[:, :-1]
        gap = np.vecdot(losses, 1 - shrink) + self.C / 2 * np.vecdot(distance, distance)
        return np.asarray(gap / (losses.sum(axis=1) + theta**2 @ self.ridge / 2))
