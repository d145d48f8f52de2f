"""Binary machines with no intercept, by any of the solvers that have one.

Each point gets a mirror image through the origin of the feature space, with the other label, and
the two share its weight. At b = 0 that changes no objective. The new problem is even in b, so if it
is convex, any fit is as good at b = 0, and its gap holds there too.
"""

import numpy as np

from ..fit_status import Status
from ..kernels.base import Derived
from ..kernels.gram import Gram
from ..losses import MarginLoss
from ..numerics import BoolArray, FloatArray
from .problem import Solutions
from .routing import gram_for, solve_binary


class Mirrored(Derived):
    """The last coordinate of a point is 1, or -1 for its image."""

    def __call__(self, s: FloatArray, t: FloatArray) -> FloatArray:
        matrix = self.kernel(s[:, :-1], t[:, :-1])
        matrix *= s[:, -1:]
        matrix *= t[:, -1]
        return matrix

    def diag(self, x: FloatArray) -> FloatArray:
        return self.kernel.diag(x[:, :-1])

    def feature_count(self, dimension: int) -> float:
        return self.kernel.feature_count(dimension - 1)

    def features(self, x: FloatArray) -> FloatArray:
        return self.kernel.features(x[:, :-1]) * x[:, -1:]

    def may_have_low_rank(self, dimension: int) -> bool:
        return self.kernel.may_have_low_rank(dimension - 1)


def solve_mirrored(
    loss: MarginLoss, gram: Gram, positive: BoolArray, weight: FloatArray, C: FloatArray
) -> Solutions:
    """As `solve_binary`. `gram` is not centred."""
    n = gram.n
    x = np.column_stack([np.tile(gram.x, (2, 1)), np.repeat([1.0, -1.0], n)])
    both = gram_for(loss, Mirrored(gram.kernel), x, len(C), "auto")
    labels, halves = np.append(positive, ~positive), np.tile(weight / 2, 2)
    solutions = solve_binary(loss, both, labels, halves, C, "auto")
    solutions.coef = solutions.coef[:, :n] - solutions.coef[:, n:]
    solutions.fitted = gram.multiply(solutions.coef)
    if not loss.convex:
        solutions.status[np.abs(solutions.intercept) > 1e-6] = Status.INEXACT
    solutions.intercept = np.abs(0 * solutions.intercept)  # NaN where there is no fit
    return solutions
