"""The Gram operator: all that a solver or a scorer asks of a kernel on one sample."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import LinAlgError, lapack

from ..errors import require
from ..numerics import EPSILON, FloatArray, IntArray, require_square_memory
from .base import Kernel

# Arrays of coefficients or of values hold one fit in each row.
RowMap = Callable[[FloatArray], FloatArray]


class Factorisation(Protocol):
    """Of (K + D) c + b = r with Σc = 0."""

    def solve(self, rhs: FloatArray) -> FloatArray: ...

    def diagonal(self) -> FloatArray:
        """The diagonal of the map from r to c, which gives leave-one-out residuals."""


class Bordered:
    """A `Factorisation`, given the inverse of A, where K + D = A + U S U'.

    The first row of `border` is all ones, for the intercept; the others are the columns of U.
    `corner` is S⁻¹ with a zero row and column for the intercept. Where `inverse` puts an axis
    first, for several D, the solutions have it too.
    """

    def __init__(
        self,
        inverse: RowMap,
        inverse_diagonal: Callable[[], FloatArray],
        border: FloatArray,
        corner: FloatArray | float = 0.0,
    ) -> None:
        self._inverse, self._inverse_diagonal, self._border = inverse, inverse_diagonal, border
        self._solved = inverse(border)
        self._schur = self._solved @ border.T + corner

    def with_border(self, border: FloatArray, corner: FloatArray | float) -> "Bordered":
        """For a system that has other intercepts, and no U."""
        return Bordered(self._inverse, self._inverse_diagonal, border, corner)

    def solve(self, rhs: FloatArray) -> FloatArray:
        plain = self._inverse(rhs[..., None, :])
        on_border = np.linalg.solve(self._schur, self._border @ plain.mT)
        return np.asarray((plain - on_border.mT @ self._solved)[..., 0, :])

    def diagonal(self) -> FloatArray:
        correction = self._solved * np.linalg.solve(self._schur, self._solved)
        return np.asarray(self._inverse_diagonal() - correction.sum(axis=-2))


class Gram(ABC):
    """K on the points `x`. Subclasses differ in cost, and agree to rounding error."""

    is_dense = False
    factors_together = False  # whether `factor` takes a row of noise for each of several systems
    has_spectrum = False  # whether `spectrum` is affordable
    is_definite = True
    needs_intercept = False  # whether a user's K was found to be only conditionally definite
    defect = 0.0  # how far a user's K was measured to be from a positive semi-definite matrix

    def __init__(self, kernel: Kernel, x: FloatArray) -> None:
        self.kernel, self.x, self.n = kernel, x, len(x)

    @abstractmethod
    def multiply(self, coef: FloatArray) -> FloatArray:
        """K c for each row c."""

    @abstractmethod
    def factor(self, noise: FloatArray) -> Factorisation:
        """Prepare solves with K + diag(noise) and an intercept."""

    @abstractmethod
    def evaluator(self, points: FloatArray) -> RowMap:
        """The map from coefficients to h at `points`, which may be applied many times."""

    def spectrum(self, weight: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Eigenvalues and vectors of √W K √W, with K centred."""
        raise NotImplementedError

    def reordered(self) -> "tuple[Gram, IntArray] | None":
        """The operator on `x[order]`, with that order, if a solver would be faster there."""
        return None

    def uncertainty(self, coef: FloatArray) -> FloatArray:
        """How far c'Kc may be from what `multiply` gives. It is added to every duality gap."""
        return np.asarray(np.square(coef) @ self.doubt)

    @cached_property
    def doubt(self) -> FloatArray:
        """What each squared coefficient adds to that, if K is dense."""
        return np.asarray(EPSILON * self.diagonal + self.defect)

    def rounding_error(self, coef: FloatArray) -> FloatArray:
        """A generous estimate of the error in the values of h, for each row of `coef`."""
        return np.asarray(1e-14 * self.scale * np.sqrt(np.vecdot(coef, coef)))

    @cached_property
    def kernel_features(self) -> FloatArray:
        return self.kernel.features(self.x)

    def norm2(self, coef: FloatArray) -> FloatArray:
        """c'Kc for each row c."""
        return np.asarray(np.einsum("ij,ij->i", coef, self.multiply(coef)))

    def block(self, points: IntArray) -> FloatArray:
        """K on some of the points."""
        x = self.x[points]
        return self.kernel(x, x)

    def _diagonal(self) -> FloatArray:
        return self.kernel.diag(self.x)

    @cached_property
    def diagonal(self) -> FloatArray:
        diagonal = self._diagonal()
        require(np.isfinite(diagonal).all(), "the kernel overflows on this x. Rescale x")
        return diagonal

    @cached_property
    def scale(self) -> float:
        return float(np.abs(self.diagonal).max()) or 1.0

    @cached_property
    def matrix(self) -> FloatArray:
        require_square_memory(self.n, copies=2.2)  # K and one factor
        return self.kernel(self.x, self.x)


def cholesky_solver(matrix: FloatArray, noise: FloatArray | float) -> tuple[RowMap, FloatArray]:
    """Factor matrix + diag(noise), raising the diagonal if rounding has made it indefinite.

    Callers refine against the operator, so the jitter costs steps and no accuracy.
    """
    shifted = np.empty(matrix.shape, matrix.dtype)
    diagonal = shifted.reshape(-1)[:: len(matrix) + 1]
    for power in range(9):
        shifted[:] = matrix
        diagonal += noise
        if power:
            diagonal += EPSILON * 10.0**power * matrix.diagonal().max()
        factor, failed = lapack.dpotrf(shifted.T, lower=True, overwrite_a=True)
        if not failed:
            return (lambda rows: lapack.dpotrs(factor, rows.T, lower=True)[0].T), factor  # noqa: B023
    raise LinAlgError(
        "the kernel is not positive semi-definite on this sample, so the fit has no minimum. "
        "Compute the kernel in float64, or choose one that is positive semi-definite"
    )


def inverse_diagonal(factor: FloatArray) -> FloatArray:
    """The diagonal of (L L')⁻¹."""
    inverse = lapack.dtrtri(factor, lower=True)[0]
    return np.asarray(np.einsum("ij,ij->j", inverse, inverse))


def blockwise(points: FloatArray, columns: int, rows_of: RowMap) -> RowMap:
    """The map w → w · rows_of(points)', which keeps that matrix only while it is small."""
    if len(points) * columns <= 2**20:
        kept = np.ascontiguousarray(rows_of(points).T)
        return lambda weights: weights @ kept
    step = max(16, 2**18 // columns)

    def apply(weights: FloatArray) -> FloatArray:
        out = np.empty((len(weights), len(points)))
        for start in range(0, len(points), step):
            out[:, start : start + step] = weights @ rows_of(points[start : start + step]).T
        return out

    return apply
