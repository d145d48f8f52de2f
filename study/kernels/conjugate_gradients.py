"""Solves with a dense K + D by conjugate gradients, where a low-rank factor holds most of K."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg import blas, solve_triangular

from ..numerics import FloatArray
from .gram import Solver, cholesky_solver

RANK = 48
TOLERANCE = 1e-8


def rough_factor(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The first rows of a pivoted Cholesky factor, and the diagonal that they leave out."""
    rows, left_out = np.zeros((RANK, len(matrix))), matrix.diagonal().copy()
    floor = 1e-12 * left_out.max()
    for row in rows:
        if left_out[pivot := left_out.argmax()] > floor:
            row[:] = (matrix[pivot] - rows[:, pivot] @ rows) / np.sqrt(left_out[pivot])
            left_out -= row**2
    return rows, np.maximum(left_out, 0)


class ConjugateGradients:
    """Steps are scaled by the solution of a nearby system, with K as its rough factor. That sums
    to zero, so every iterate does too. `exact` takes over once they have cost as much as it would.
    """

    def __init__(
        self,
        matrix: FloatArray,
        noise: FloatArray,
        rough: tuple[FloatArray, FloatArray],
        exact: Callable[[], Solver],
    ) -> None:
        self._matrix, self._noise, self._make_exact = matrix, noise, exact
        self._precision = 1 / (noise + rough[1])
        self._share = self._precision / self._precision.sum()
        centred = rough[0] - (rough[0] @ self._share)[:, None]
        weighted = centred * self._precision
        lower = cholesky_solver(weighted @ centred.T, 1.0)[1]
        self._woodbury = solve_triangular(lower, weighted, lower=True, check_finite=False)

    @cached_property
    def _exact(self) -> Solver:
        return self._make_exact()

    def _nearby_solution(self, residual: FloatArray) -> FloatArray:
        return np.asarray(self._precision * residual - self._woodbury @ residual @ self._woodbury)

    def _apply(self, coef: FloatArray) -> FloatArray:
        return np.asarray(blas.dsymv(1.0, self._matrix.T, coef) + self._noise * coef)

    def solve(self, rhs: FloatArray) -> FloatArray:
        # This start settles the points of huge noise, which would else set the tolerance.
        coef = self._nearby_solution(rhs - self._share @ rhs)
        residual, direction = rhs - self._apply(coef), np.zeros(len(rhs))
        first = before = 0.0
        for _ in range(len(rhs) // 20):
            residual -= self._share @ residual  # the intercept's part
            steepest = self._nearby_solution(residual)
            size = float(residual @ steepest)
            first = first or size
            if abs(size) <= TOLERANCE**2 * first:
                return coef
            direction = steepest + size / (before or size) * direction
            image = self._apply(direction)
            length = size / (direction @ image)
            coef += length * direction
            residual -= length * image
            before = size
        return self._exact.solve(rhs)

    def diagonal(self) -> FloatArray:
        return self._exact.diagonal()
