"""Newton's steps on many dense features, by conjugate gradients in single precision.

The preconditioner is a diagonal at first. Whenever the iterations have cost about as much as a
Hessian would, it becomes the inverse of the present one. Costs are counted in rows read.
"""

import numpy as np
from scipy.linalg import lapack

from ..numerics import FloatArray, compiled

BLOCK = 2**15  # entries that stay in the cache between their two products
MOST_ITERATIONS = 300


class ConjugateSteps:
    """`x` has columns with a mean square of 1, and a last one of ones for the intercept."""

    def __init__(self, features: FloatArray) -> None:
        n, rank = features.shape
        self.spread = np.sqrt(np.einsum("ij,ij->j", features, features) / n)
        self.spread[self.spread == 0] = 1.0
        self.units = np.append(1 / self.spread, 1.0)
        self.x = np.empty((n, rank + 1), np.float32)
        _scale(np.ascontiguousarray(features), self.units[:-1], self.x)
        self.inverse = np.empty((0, 0), np.float32)
        self.work = self.work_at_inverse = 0.0

    def step(
        self, curvature: FloatArray, C: float, downhill: FloatArray, gain: float
    ) -> FloatArray:
        """In the weights and in b, until the residual is `gain` of what it was."""
        total, x = curvature.sum(), self.x
        share, ridge = curvature / total, self.units**2 / (C * total)
        ridge[-1] = 0.0
        if np.count_nonzero(share > 0) < 0.7 * len(x):
            x, share = x[share > 0], share[share > 0]
        rows, rank = x.shape
        summing, factoring = rows * (4 + rank / 25), rank**2 / 8
        cost = summing + factoring
        patience = 2 * cost if self.inverse.size else 0.4 * summing + factoring
        if self.work - self.work_at_inverse > patience:
            self._invert(x, share, ridge)
            self.work = self.work_at_inverse = self.work + cost
        left = downhill * self.units / total
        length = np.sqrt(left @ left)  # taken out, so that single precision has the range
        step, count = _iterate(x, share, ridge, self.inverse, left / length, gain)
        self.work += count * (rows + len(self.inverse)) if np.isfinite(step).all() else np.inf
        return np.asarray(length * step * self.units)

    def _invert(self, x: FloatArray, share: FloatArray, ridge: FloatArray) -> None:
        scaled = x * np.sqrt(share).astype(np.float32)[:, None]
        hessian = scaled.T @ scaled
        np.fill_diagonal(hessian, hessian.diagonal() * (1 + 1e-4) + ridge)  # above its rounding
        factor, failed = lapack.spotrf(hessian.T, overwrite_a=True)
        if not failed:
            root = lapack.strtri(factor, overwrite_c=True)[0]
            self.inverse = root @ root.T


@compiled
def _scale(features: FloatArray, factors: FloatArray, x: FloatArray) -> None:
    for i in range(len(features)):
        for j in range(factors.size):
            x[i, j] = features[i, j] * factors[j]
        x[i, -1] = 1.0


@compiled
def _iterate(
    x: FloatArray,
    share: FloatArray,
    ridge: FloatArray,
    inverse: FloatArray,
    left: FloatArray,
    gain: float,
) -> tuple[FloatArray, int]:
    """Solves (x' diag(share) x + diag(ridge)) s = left. Returns s and the number of iterations."""
    step, direction, product = np.zeros(left.size), np.zeros(left.size), np.empty(left.size)
    rows, first, former = 1 + BLOCK // left.size, 0.0, 1.0
    for count in range(MOST_ITERATIONS):
        if inverse.size:
            guess = np.dot(inverse, left.astype(np.float32)).astype(np.float64)
        else:
            guess = left / (1 + ridge)
        size = np.dot(left, guess)
        first = first if count else size
        if not size > gain**2 * first:
            break
        for j in range(left.size):
            direction[j] = guess[j] + size / former * direction[j]
            product[j] = ridge[j] * direction[j]
        along = direction.astype(np.float32)
        for start in range(0, len(x), rows):
            block = x[start : start + rows]
            amounts = np.dot(block, along)
            for i in range(amounts.size):
                amounts[i] *= share[start + i]
            sums = np.dot(amounts, block)
            for j in range(left.size):
                product[j] += sums[j]
        length, former = size / np.dot(direction, product), size
        for j in range(left.size):
            step[j] += length * direction[j]
            left[j] -= length * product[j]
    return step, count + 1
