"""The Gram operator that holds the whole matrix."""

from functools import cached_property, partial

import numpy as np
from scipy.linalg import eigh

from ..numerics import FloatArray, require_square_memory
from .conjugate_gradients import ConjugateGradients, rough_factor
from .gram import Bordered, Gram, RowMap, Solver, blockwise, cholesky_solver, inverse_diagonal

SMALLEST_N_FOR_ITERATION = 400
MOST_LEFT_OUT = 8.0  # of K's diagonal by the rough factor, in units of the noise


class DenseGram(Gram):
    is_dense = True

    def multiply(self, coef: FloatArray) -> FloatArray:
        return coef @ self.matrix

    def factor(self, noise: FloatArray) -> Solver:
        exact = partial(self._cholesky, noise)
        large = self.n >= SMALLEST_N_FOR_ITERATION and self.is_definite
        if not large or noise.min() < 1e-6 * self.scale:  # there Woodbury's identity loses digits
            return exact()
        if np.mean(self._rough[1] / noise) > MOST_LEFT_OUT:
            return exact()
        return ConjugateGradients(self.matrix, noise, self._rough, exact)

    @cached_property
    def _rough(self) -> tuple[FloatArray, FloatArray]:
        return rough_factor(self.matrix)

    def _cholesky(self, noise: FloatArray) -> Bordered:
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
