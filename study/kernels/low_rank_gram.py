"""The Gram operator K = F F', from explicit features or a pivoted Cholesky factor."""

import math

import numpy as np
from scipy.linalg import solve_triangular

from ..numerics import EPSILON, FloatArray, available_memory
from .base import Kernel
from .gram import Bordered, Gram, RowMap, blockwise, cholesky_solver, inverse_diagonal
from .polynomial import CentredLinear


def weighted_square(features: FloatArray, weight: FloatArray) -> FloatArray:
    """F' diag(weight) F, from blocks of rows. NumPy would buffer columns shorter than these."""
    rank, root, step = features.shape[1], np.sqrt(weight)[:, None], 8192
    total, room = np.zeros((rank, rank)), np.empty_like(features[:step])
    for start in range(0, len(features), step):
        block = features[start : start + step]
        scaled = np.multiply(block, root[start : start + step], out=room[: len(block)])
        total += scaled.T @ scaled
    return total


class LowRankGram(Gram):
    """`residual` is the diagonal of K - F F', a positive semi-definite matrix."""

    has_spectrum = True

    def __init__(
        self,
        kernel: Kernel,
        x: FloatArray,
        features: FloatArray,
        features_at: RowMap,
        residual: FloatArray,
    ) -> None:
        super().__init__(kernel, x)
        self.features, self._features_at, self.residual = features, features_at, residual

    def weights(self, coef: FloatArray) -> FloatArray:
        """F'c for each row c."""
        return np.asarray(coef @ self.features)

    def multiply(self, coef: FloatArray) -> FloatArray:
        return np.asarray(self.weights(coef) @ self.features.T)

    def norm2(self, coef: FloatArray) -> FloatArray:
        return np.asarray(np.square(self.weights(coef)).sum(axis=1))

    def uncertainty(self, coef: FloatArray) -> FloatArray:
        """Cauchy-Schwarz bounds c'(K - F F')c by (Σ |c_i| √residual_i)².

        A negative residual is rounding error, and counts as it does in a dense matrix.
        """
        left_out = np.square(np.abs(coef) @ np.sqrt(np.maximum(self.residual, 0)))
        return np.asarray(left_out + np.square(coef) @ (np.abs(self.residual) + self.defect))

    def evaluator(self, points: FloatArray) -> RowMap:
        evaluate = blockwise(points, self.features.shape[1], self._features_at)
        return lambda coef: evaluate(self.weights(coef))

    def spectrum(self, weight: FloatArray) -> tuple[FloatArray, FloatArray]:
        centred = self.features - weight @ self.features / weight.sum()
        vectors, singular, _ = np.linalg.svd(np.sqrt(weight)[:, None] * centred, False)
        return singular**2, vectors

    def factor(self, noise: FloatArray) -> Bordered:
        """Woodbury's identity divides by the noise, and so fails at free support vectors.

        There are rarely more of those than the rank. So the points of least noise are set apart
        and solved by a small dense Schur complement.
        """
        features, rank = self.features, self.features.shape[1]
        apart = np.argpartition(noise, min(self.n, 2 * rank + 8) - 1)[: 2 * rank + 8]
        precision = 1 / noise
        precision[apart] = 0.0
        posterior, lower = cholesky_solver(weighted_square(features, precision), 1.0)
        whitened = solve_triangular(lower, features[apart].T, lower=True, check_finite=False)
        schur, schur_lower = cholesky_solver(whitened.T @ whitened, noise[apart])

        def inverse(rows: FloatArray) -> FloatArray:
            projected = (rows * precision) @ features
            exact = schur(rows[:, apart] - posterior(projected) @ features[apart].T)
            coef = precision * (rows - posterior(projected + exact @ features[apart]) @ features.T)
            coef[:, apart] = exact
            return np.asarray(coef)

        def diagonal() -> FloatArray:
            first = solve_triangular(lower, features.T * precision, lower=True)
            second = solve_triangular(schur_lower, whitened.T @ first, lower=True)
            values = precision - np.square(first).sum(axis=0) + np.square(second).sum(axis=0)
            values[apart] = inverse_diagonal(schur_lower)
            return np.asarray(values)

        return Bordered(inverse, diagonal, np.ones((1, self.n)))


class FeatureGram(LowRankGram):
    """F is the kernel's own feature map, so h is a combination of features however F'c rounds."""

    def __init__(self, kernel: Kernel, x: FloatArray) -> None:
        super().__init__(kernel, x, kernel.features(x), kernel.features, np.zeros(len(x)))
        self.kernel_features = self.features

    def _diagonal(self) -> FloatArray:
        return np.asarray(np.einsum("ij,ij->i", self.features, self.features))

    def weights(self, coef: FloatArray) -> FloatArray:
        """Where rounding would show in h, the fit that is evaluated must be the one certified."""
        size = math.sqrt(max(np.einsum("ij,ij->i", coef, coef).tolist(), default=0))
        if EPSILON * self.scale * size <= 1e-8:
            return super().weights(coef)
        return np.asarray(np.dot(coef.astype(np.longdouble), self.features), dtype=float)

    def uncertainty(self, coef: FloatArray) -> FloatArray:
        """The rounding of F moves h along the features. There the objective is flat at its
        minimum, so the move counts by its square."""
        move = EPSILON * (self.diagonal.sum() / self.n) * np.sqrt(np.einsum("ij,ij->i", coef, coef))
        return np.asarray(
            np.minimum(1, math.sqrt(self.n) * move / 4) * Gram.uncertainty(self, coef)
        )

    def rounding_error(self, coef: FloatArray) -> FloatArray:
        weights = np.linalg.norm(self.weights(coef), axis=1)
        return np.asarray(1e-14 * np.sqrt(self.scale) * weights)


def has_plain_features(gram: Gram) -> bool:
    """Whether it is the linear kernel, and a pass over x costs at most a few over K."""
    n, dimension = gram.x.shape
    is_wide = gram.is_dense and n < dimension <= 4 * n
    return isinstance(gram.kernel, CentredLinear) and (isinstance(gram, FeatureGram) or is_wide)


def from_pivoted_cholesky(kernel: Kernel, x: FloatArray, most_rank: int) -> LowRankGram | None:
    """Factor K to rounding error, or give up at `most_rank` columns."""
    residual = kernel.diag(x).copy()
    floor = 2 * EPSILON * residual.max()
    rows = np.zeros((min(16, most_rank), len(x)))
    pivots: list[int] = []
    while residual[pivot := int(residual.argmax())] > floor:
        rank = len(pivots)
        if rank == len(rows):
            if rank >= most_rank or 3 * rows.nbytes > available_memory():
                return None
            # In place, since a copy would double the peak memory. No view of it is alive here.
            rows.resize((min(rank + 16 + rank // 8, most_rank), len(x)), refcheck=False)
        column = kernel(x[pivot : pivot + 1], x)[0] - rows[:rank, pivot] @ rows[:rank]
        # The two estimates of the pivot differ by rounding; the larger keeps the factor bounded.
        root = np.sqrt(max(column[pivot], residual[pivot]))
        column[pivots] = 0.0
        rows[rank] = column / root
        rows[rank, pivot] = root
        residual -= rows[rank] ** 2
        residual[pivot] = 0.0
        pivots.append(pivot)
    if not pivots:
        return None
    rows.resize((len(pivots), len(x)), refcheck=False)
    features = rows.T
    triangle, centres = features[pivots], x[pivots]

    def features_at(points: FloatArray) -> FloatArray:
        return np.asarray(solve_triangular(triangle, kernel(centres, points), lower=True).T)

    return LowRankGram(kernel, x, features, features_at, residual)
