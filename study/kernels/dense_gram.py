"""The Gram operator that holds the whole matrix."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.linalg import blas, eigh, solve_triangular

from ..numerics import FloatArray, IntArray, require_square_memory
from .base import Blockwise
from .gram import (
    Bordered,
    Factorisation,
    Gram,
    RowMap,
    blockwise,
    cholesky_solver,
    inverse_diagonal,
)

SMALLEST_N_FOR_ITERATION = 400
MOST_LEFT_OUT = 8.0  # of K's diagonal by the rough factor, in units of the noise
ROUGH_RANK = 48
TOLERANCE = 1e-8


class DenseGram(Gram):
    is_dense = True
    has_spectrum = True

    def multiply(self, coef: FloatArray) -> FloatArray:
        return coef @ self.matrix

    @cached_property
    def blockwise(self) -> Blockwise:
        return self.kernel.prepared(self.x, self.x)

    def block(self, points: IntArray, others: IntArray | None = None) -> FloatArray:
        left, right, _ = self.blockwise
        return self.blockwise.block(left[points], right[points if others is None else others])

    def factor(self, noise: FloatArray) -> Factorisation:
        exact = partial(self.cholesky, noise)
        large = self.n >= SMALLEST_N_FOR_ITERATION and self.is_definite
        if not large or noise.min() < 1e-6 * self.scale:  # there Woodbury's identity loses digits
            return exact()
        if np.mean(self._rough[1] / noise) > MOST_LEFT_OUT:
            return exact()
        product = partial(blas.dsymv, 1.0, self.matrix.T)
        return ConjugateGradients(product, noise, self._rough, exact)

    @cached_property
    def _rough(self) -> tuple[FloatArray, FloatArray]:
        return rough_factor(self.matrix)

    def cholesky(self, noise: FloatArray) -> Bordered:
        """Points whose noise drowns K, as where a loss is flat, need no place in the factor."""
        felt = noise < 1e10 * self.scale
        if not self.n / 100 < felt.sum() < 0.9 * self.n:
            solve, factor = cholesky_solver(self.matrix, noise)
            return Bordered(solve, lambda: inverse_diagonal(factor), np.ones((1, self.n)))
        solve, factor = cholesky_solver(self.matrix[np.ix_(felt, felt)], noise[felt])

        def inverse(rows: FloatArray) -> FloatArray:
            coef = np.where(felt, 0.0, rows / noise)
            coef[:, felt] = solve((rows - coef @ self.matrix)[:, felt])
            return coef

        def diagonal() -> FloatArray:
            values = 1 / noise
            values[felt] = inverse_diagonal(factor)
            return np.asarray(values)

        return Bordered(inverse, diagonal, np.ones((1, self.n)))

    def evaluator(self, points: FloatArray) -> RowMap:
        if len(points) * self.n <= 2**20:
            return blockwise(points, self.n, lambda block: self.kernel(block, self.x))

        def from_support(coef: FloatArray) -> FloatArray:
            used = coef.any(axis=0)
            support = self.x[used]
            evaluate = blockwise(points, len(support) + 1, lambda at: self.kernel(at, support))
            return evaluate(coef[:, used])

        return from_support

    def spectrum(self, weight: FloatArray) -> tuple[FloatArray, FloatArray]:
        share, root = weight / weight.sum(), np.sqrt(weight)
        means = self.matrix @ share
        require_square_memory(self.n, copies=3.2)
        centred = self.matrix - means
        centred -= (means - means @ share)[:, None]
        centred *= root
        centred *= root[:, None]
        values, vectors = eigh(centred.T, overwrite_a=True, check_finite=False, driver="evd")
        return np.maximum(values, 0), vectors


def rough_factor(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The first rows of a pivoted Cholesky factor, and the diagonal that they leave out."""
    rows, left_out = np.zeros((ROUGH_RANK, len(matrix))), matrix.diagonal().copy()
    floor = 1e-12 * left_out.max()
    for row in rows:
        if left_out[pivot := left_out.argmax()] > floor:
            row[:] = (matrix[pivot] - rows[:, pivot] @ rows) / np.sqrt(left_out[pivot])
            left_out -= row**2
    return rows, np.maximum(left_out, 0)


class ConjugateGradients:
    """Solves with K + D where a factor of low rank holds most of K.

    Steps are scaled by the solution of a nearby system, with K as that rough factor. It sums to
    zero, so every iterate does too. `exact` takes over once they have cost as much as it would,
    unless the solution `may_fall_short`.
    """

    def __init__(
        self,
        product: RowMap,
        noise: FloatArray,
        rough: tuple[FloatArray, FloatArray],
        exact: Callable[[], Factorisation],
        may_fall_short: bool = False,
    ) -> None:
        self._product, self._noise, self._make_exact = product, noise, exact
        self._may_fall_short = may_fall_short
        self._precision = 1 / (noise + rough[1])
        self._share = self._precision / self._precision.sum()
        centred = rough[0] - (rough[0] @ self._share)[:, None]
        weighted = centred * self._precision
        lower = cholesky_solver(weighted @ centred.T, 1.0)[1]
        self._woodbury = solve_triangular(lower, weighted, lower=True, check_finite=False)

    @cached_property
    def _exact(self) -> Factorisation:
        return self._make_exact()

    def _nearby_solution(self, residual: FloatArray) -> FloatArray:
        return np.asarray(self._precision * residual - self._woodbury @ residual @ self._woodbury)

    def _apply(self, coef: FloatArray) -> FloatArray:
        return np.asarray(self._product(coef) + self._noise * coef)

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
        return coef if self._may_fall_short else self._exact.solve(rhs)

    def diagonal(self) -> FloatArray:
        return self._exact.diagonal()
