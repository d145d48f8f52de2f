"""What takes the place of dense algebra where z is a sparse matrix, with a row for each feature."""

from copy import deepcopy
from typing import Self

import numpy as np

from ...numerics import FloatArray, Points, compiled
from ..dual_ascent import (
    CsrRows,
    DualAscent,
    DualTerms,
    add_row,
    row_times,
    shuffle,
    squared_lengths,
)
from .problem import PRECISION, LinearProblem, PenaltyWeights, PrimalDual, WarmSolver

MOST_ROUNDS = 200
MOST_GRADIENTS = 500


class Ridge:
    """Dual ascent for a ridge on every feature. If that is slow, `rescue` takes the path over."""

    def __init__(
        self, problem: LinearProblem, terms: DualTerms, ridge: FloatArray, rescue: WarmSolver
    ) -> None:
        self.rescue, self.is_slow = rescue, False
        self.ridge, self.scale = ridge, 1 / np.sqrt(2 * ridge[:-1])
        x = problem.z.T[:, :-1]
        x.data *= self.scale[x.indices]
        self.ascent = DualAscent(x, terms, problem.weight)

    def branch(self) -> Self:
        return deepcopy(self)

    def solve(self, penalties: PenaltyWeights) -> PrimalDual:
        if not self.is_slow:
            ascent, C = self.ascent, self.ridge[0] / penalties.ridge[0]
            self.is_slow = not ascent.solve(C, PRECISION)
            if not self.is_slow:
                return PrimalDual(np.append(ascent.v * self.scale, ascent.b), ascent.u.copy())
        return self.rescue.solve(penalties)


# The step of proximal Newton


@compiled
def _sweep(
    rows: CsrRows,
    root: FloatArray,
    mean: FloatArray,
    own: FloatArray,
    diagonal: FloatArray,
    correlation: FloatArray,
    l1: FloatArray,
    theta: FloatArray,
    s: FloatArray,
    image: FloatArray,
    state: int,
) -> tuple[float, int]:
    """One pass of coordinate descent, which keeps `image` at s'A. Returns the largest correlation
    that it found unexplained, and how many signs changed."""
    order, along, worst, changes = np.arange(s.size), np.dot(image, root), 0.0, 0
    total = np.dot(root, root)
    shuffle(order, s.size, state)
    for k in range(s.size):
        j = int(order[k])
        left = correlation[j] - row_times(rows, j, image) + mean[j] * along - diagonal[j] * s[j]
        value = theta[j] + s[j]
        drive = own[j] * value + left
        moved = (drive - min(max(drive, -l1[j]), l1[j])) / own[j]
        if moved != value:
            add_row(rows, j, moved - value, image)
            along += (moved - value) * mean[j] * total
            changes += l1[j] > 0 and np.sign(moved) != np.sign(value)
            s[j], worst = moved - theta[j], max(worst, own[j] * abs(moved - value))
    return worst, changes


def step_by_descent(
    A: Points,
    root: FloatArray,
    mean: FloatArray,
    diagonal: FloatArray,
    correlation: FloatArray,
    l1: FloatArray,
    theta: FloatArray,
    accepted: float,
) -> tuple[FloatArray, float]:
    """As `step_by_active_set` on the rows A_j - mean_j·root, and the correlation left unexplained.

    Coordinate descent finds the signs, and conjugate gradients the values that go with them. It
    stops at `accepted`, or at a share of what it began with, since the model is only that good.
    `root` ends with one more point, at which A is zero.
    """
    rows, total = CsrRows.of(A), root @ root
    own = np.maximum(squared_lengths(rows) - total * mean**2, 0) + diagonal
    s, image = np.zeros(len(theta)), np.zeros(len(root))
    for count in range(MOST_ROUNDS):
        model = rows, root, mean, own, diagonal, correlation, l1, theta
        worst, changes = _sweep(*model, s, image, count)
        accepted = accepted if count else max(accepted, worst / 30)
        if worst <= accepted:
            break
        if count < 4 or changes > len(s) / 200:
            continue
        free = np.flatnonzero((theta + s != 0) | (l1 == 0))
        value, part, centre = (theta + s)[free], A[free], mean[free]
        sign = np.sign(value) * (l1[free] > 0)
        left = (correlation - diagonal * s)[free] - sign * l1[free]
        left -= part @ image[:-1] - centre * (image @ root)
        on_free = CsrRows.of(part), root, centre, own[free], diagonal[free]
        _conjugate_gradients(*on_free, left, sign, value, image, accepted / 2)
        s[free] = value - theta[free]
    return s, worst


@compiled
def _conjugate_gradients(
    rows: CsrRows,
    root: FloatArray,
    mean: FloatArray,
    own: FloatArray,
    diagonal: FloatArray,
    left: FloatArray,
    sign: FloatArray,
    value: FloatArray,
    image: FloatArray,
    accepted: float,
) -> None:
    """Moves `value` and `image` until little is `left`, or a value with a sign reaches zero."""
    direction, product, former = np.zeros(left.size), np.empty(left.size), 1.0
    for _ in range(MOST_GRADIENTS):
        size, worst, change = 0.0, 0.0, np.zeros(root.size)
        for j in range(left.size):
            size, worst = size + left[j] ** 2 / own[j], max(worst, abs(left[j]))
        if worst <= accepted:
            return
        for j in range(left.size):
            direction[j] = left[j] / own[j] + size / former * direction[j]
            add_row(rows, j, direction[j], change)
        along = np.dot(change, root)
        for j in range(left.size):
            product[j] = row_times(rows, j, change) - mean[j] * along + diagonal[j] * direction[j]
        share, former, blocking = size / np.dot(direction, product), size, -1
        if not 0 < share < np.inf:
            return
        for j in range(left.size):
            if sign[j] * (value[j] + share * direction[j]) < 0:
                share, blocking = -value[j] / direction[j], j
        for j in range(left.size):
            value[j] += share * direction[j]
            left[j] -= share * product[j]
        for i in range(root.size):
            image[i] += share * change[i]
        if blocking >= 0:
            value[blocking] = 0.0
            return
