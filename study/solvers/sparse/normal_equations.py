"""(z diag(weight) z' + diag(softness)) θ = r for a sparse z, as an interior point meets it.

Near the solution the weights are huge at the points on the margin, and the softness is tiny at as
many features. Those features can match any values at those points. So once they are eliminated, by
a dense factor, the rest is nearly diagonal, and conjugate gradients need a few steps.
"""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from ...errors import require
from ...numerics import FloatArray, IntArray, Points, compiled
from ...numerics.memory import available_memory
from ..dual_ascent import CsrRows, add_row

MOST_GRADIENTS = 1000
TIED = 1e-3  # a feature's softness, relative to the weight of a point on the margin
RIDGES = 1e-14, 1e-11, 1e-8  # since tied features make the factor singular
ALWAYS_FACTORED = 1000  # features
FACTORING_RATE = 400.0  # the cube of a factor's size, for the time of a product with one entry of z


@compiled
def _packed_square(
    rows: CsrRows, columns: CsrRows, weight: FloatArray, diagonal: FloatArray
) -> FloatArray:
    """z diag(weight) z' with this diagonal, in LAPACK's rectangular full packed form."""
    size = diagonal.size
    half, even = (size + 1) // 2, 1 - size % 2
    packed, row = np.empty((half, size + even)), np.empty(size)
    for j in range(size):
        row[:] = 0.0
        for k in range(rows.starts[j], rows.starts[j + 1]):
            add_row(columns, rows.columns[k], rows.values[k] * weight[rows.columns[k]], row)
        row[j] = diagonal[j]
        for i in range(j, size if j < half else 0):
            packed[j, i + even] = row[i]
        for i in range(half, j + 1):
            packed[j - half + 1 - even, i - half] = row[i]
    return packed.reshape(-1)


class NormalEquations:
    """The first steps are well conditioned, so a large factor waits until it would save time."""

    def __init__(self, z: Points, affordable: float = ALWAYS_FACTORED) -> None:
        self.z, self.by_point, self.squares = z, z.T, z.power(2)
        self.feature_size = self.squares.sum(axis=1)
        self.point_size = np.maximum((1 / self.feature_size) @ self.squares, 1e-300)
        self.products, self.affordable = 0, affordable

    def prepare(self, weight: FloatArray, softness: FloatArray, is_late: bool) -> None:
        """It factors the stiffest features, as many as there are points that outweigh them, and
        late in the method any that tie with those."""
        self.weight, self.softness = weight, softness.copy()
        order = np.argsort(relative := softness / self.feature_size)
        heaviest = np.sort(weight * self.point_size)[::-1][: len(order)]
        count = np.count_nonzero(heaviest > relative[order[: len(heaviest)]])
        tied = np.count_nonzero(relative < TIED * heaviest[int(0.9 * count)])
        count = max(count, tied * is_late)
        spent = np.cbrt(FACTORING_RATE * self.products * self.z.nnz)
        if spent > count > self.affordable or self.products >= MOST_GRADIENTS:
            self.affordable = np.inf
        self.stiff: IntArray = order[: int(1.03 * count) + 20 if count <= self.affordable else 0]
        unmatched = heaviest[min(len(self.stiff), len(heaviest) - 1)] / self.point_size
        self.diagonal = self.squares @ np.minimum(weight, unmatched) + softness
        self.diagonal[self.stiff], self.products = np.inf, 0
        self._factor()

    def _factor(self) -> None:
        size, self.part, self.factor = len(self.stiff), self.z[self.stiff], np.empty(0)
        require(
            size <= ALWAYS_FACTORED or 4 * size**2 <= available_memory(),
            f"this fit selects about {size:,} variables, which needs {4e-9 * size**2:,.1f} GB, and "
            "less is free. Raise λ, or take the squared hinge or the logistic loss",
        )
        rows, columns = CsrRows.of(self.part), CsrRows.of(self.part.T.tocsr())
        own = self.part.power(2) @ self.weight
        for ridge in RIDGES if size else ():
            self.softness[self.stiff] += ridge * own
            self.factor = np.empty(0)  # so that two are never held
            diagonal = own + self.softness[self.stiff]
            self.factor = _packed_square(rows, columns, self.weight, diagonal)
            if not lapack.dpftrf(size, self.factor, uplo="L", overwrite_a=True)[1]:
                break

    def _times(self, theta: FloatArray) -> FloatArray:
        self.products += 1
        return np.asarray(self.z @ (self.weight * (self.by_point @ theta)) + self.softness * theta)

    def _guess(self, rhs: FloatArray) -> FloatArray:
        """Deflation, in the form A-DEF2 of Tang, Nabben, Vuik and Erlangga (2009)."""
        theta, stiff = rhs / self.diagonal, self.stiff
        if len(stiff):
            left = rhs[stiff] - self.part @ (self.weight * (self.by_point @ theta))
            theta[stiff] = lapack.dpftrs(len(stiff), self.factor, left[:, None], uplo="L")[0][:, 0]
        return np.asarray(theta)

    def solve(self, rhs: FloatArray, accepted: float) -> FloatArray:
        """Until the residual is no longer than `accepted`."""
        shape = len(rhs), len(rhs)
        times, guess = (LinearOperator(shape, f, dtype=float) for f in (self._times, self._guess))
        start = self._guess(np.where(self.diagonal == np.inf, rhs, 0.0))
        found = cg(times, rhs, start, rtol=1e-14, atol=accepted, maxiter=MOST_GRADIENTS, M=guess)
        return np.asarray(found[0])
