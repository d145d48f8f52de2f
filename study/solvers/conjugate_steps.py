"""Newton's steps on many dense features, by conjugate gradients in single precision.

The preconditioner is a diagonal at first. It becomes the inverse of the present Hessian whenever
that would cost less than the iterations that seem to lie ahead. Costs are counted in rows read.
"""

import numpy as np
from scipy.linalg import lapack

from ..numerics import FloatArray, IntArray, compiled
from ..numerics.lanes import aligned_zeros, rows_dot

MOST_ITERATIONS = 300
LIGHT = 0.2  # of the mean curvature


class ConjugateSteps:
    """`x` has columns with a mean square of 1, then one of ones for the intercept, and then
    zeros. Its last row is zero too."""

    def __init__(self, features: FloatArray) -> None:
        n, rank = features.shape
        self.x = aligned_zeros(n + 1, rank + 1, np.float32)
        self.scratch = aligned_zeros(2, rank + 1, np.float32)
        self.spread = _scale(np.ascontiguousarray(features), self.x)
        self.units = np.append(1 / self.spread, 1.0)
        self.root = np.empty((0, 0), np.float32)
        self.work = self.work_at_inverse = self.work_for_digit = 0.0

    def times(self, weights: FloatArray) -> FloatArray:
        """The features times these, roughly."""
        return _times(self.x, self.spread, weights)

    def sums(self, beta: FloatArray) -> FloatArray:
        """β times the features, roughly."""
        return _sums(self.x, self.spread, beta)

    def step(
        self, curvature: FloatArray, C: float, downhill: FloatArray, gain: float, digits: float
    ) -> FloatArray:
        """In the weights and in b, until the residual is `gain` of what it was. `digits` are still
        to be gained, along the whole path."""
        total, rank = curvature.sum(), len(self.units)
        share, ridge = np.concatenate([curvature / total, [0.0]]), self.units**2 / (C * total)
        ridge[-1] = 0.0
        rows = (share > 0).nonzero()[0]
        cost = len(rows) * (10 + rank / 10) + rank**2 / 4
        spent, ahead = self.work - self.work_at_inverse, digits * (self.work_for_digit - len(rows))
        if spent > 2 * cost if self.root.size else min(ahead, 4 * spent) > cost:
            self._invert(rows, share, ridge)
            self.work = self.work_at_inverse = self.work + cost
        left = downhill * self.units / total
        length = np.sqrt(left @ left)
        rows = np.concatenate([rows, np.full(-len(rows) % 4, len(curvature))])
        hessian = self.x, rows, share, ridge
        step, count = _iterate(*hessian, self.root, self.scratch, left / length, gain)
        self.work += count * (len(rows) + len(self.root)) if np.isfinite(step).all() else np.inf
        self.work_for_digit = (count - 3) * len(rows) / -np.log10(gain)
        return np.asarray(length * step * self.units)

    def _invert(self, rows: IntArray, share: FloatArray, ridge: FloatArray) -> None:
        """`root` times its transpose is the inverse. Light rows count on the diagonal alone."""
        light = share[rows] < LIGHT / len(rows)
        rows, ridge = rows[~light], ridge + share[rows[light]].sum()
        scaled = self.x[rows]
        scaled *= np.sqrt(share[rows]).astype(np.float32)[:, None]
        hessian = (scaled.T @ scaled)[: len(ridge), : len(ridge)]
        np.fill_diagonal(hessian, hessian.diagonal() * (1 + 1e-4) + ridge)  # above its rounding
        factor, failed = lapack.spotrf(hessian.T, lower=True, overwrite_a=True)
        if not failed:
            self.root = lapack.strtri(factor, lower=True, overwrite_c=True)[0].T


@compiled
def _scale(features: FloatArray, x: FloatArray) -> FloatArray:
    """Returns what it divides each column by."""
    n, rank = features.shape
    spread, factors = np.zeros(rank), np.empty(rank)
    for i in range(n):
        for j in range(rank):
            spread[j] += features[i, j] ** 2
    for j in range(rank):
        spread[j] = np.sqrt(spread[j] / n) or 1.0
        factors[j] = 1 / spread[j]
    for i in range(n):
        for j in range(rank):
            x[i, j] = features[i, j] * factors[j]
        x[i, rank] = 1.0
    return spread


@compiled
def _in_single(values: FloatArray, length: int) -> tuple[FloatArray, float]:
    """Padded with zeros, and divided by their size, so that single precision has the range."""
    single, size = np.zeros(length, np.float32), 1e-300
    for value in values:
        size = max(size, abs(value))
    for i in range(values.size):
        single[i] = values[i] / size
    return single, size


@compiled
def _times(x: FloatArray, spread: FloatArray, weights: FloatArray) -> FloatArray:
    single, size = _in_single(weights * spread, x.shape[1])
    return np.asarray(size * np.dot(x[:-1], single))


@compiled
def _sums(x: FloatArray, spread: FloatArray, beta: FloatArray) -> FloatArray:
    single, size = _in_single(beta, len(x))
    return np.asarray(size * spread * np.dot(single, x)[: spread.size])


@compiled
def _iterate(
    x: FloatArray,
    rows: IntArray,
    share: FloatArray,
    ridge: FloatArray,
    root: FloatArray,
    scratch: FloatArray,
    left: FloatArray,
    gain: float,
) -> tuple[FloatArray, int]:
    """Solves (x' diag(share) x + diag(ridge)) s = left. Returns s and the number of iterations.

    Four rows at a time give both of their products while they are in the nearest cache."""
    step, direction, product = np.zeros(left.size), np.zeros(left.size), np.empty(left.size)
    guess, single = np.empty(left.size), np.empty(left.size, np.float32)
    first, former = 0.0, 1.0
    for count in range(MOST_ITERATIONS):
        for j in range(left.size):
            single[j], guess[j] = left[j], left[j] / (1 + ridge[j])
        if root.size:
            solved = np.dot(root, np.dot(single, root))
            for j in range(left.size):
                guess[j] = solved[j]
        size = np.dot(left, guess)
        first = first if count else size
        if not size > gain**2 * first:
            break
        for j in range(left.size):
            direction[j] = guess[j] + size / former * direction[j]
            scratch[0, j], scratch[1, j] = direction[j], 0.0
        for k in range(0, rows.size, 4):
            a, b, c, d = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
            p = np.float32(share[a] * rows_dot(scratch, 0, x, a))
            q = np.float32(share[b] * rows_dot(scratch, 0, x, b))
            r = np.float32(share[c] * rows_dot(scratch, 0, x, c))
            s = np.float32(share[d] * rows_dot(scratch, 0, x, d))
            for j in range(x.shape[1]):
                scratch[1, j] += (p * x[a, j] + q * x[b, j]) + (r * x[c, j] + s * x[d, j])
        for j in range(left.size):
            product[j] = ridge[j] * direction[j] + scratch[1, j]
        length, former = size / np.dot(direction, product), size
        for j in range(left.size):
            step[j] += length * direction[j]
            left[j] -= length * product[j]
    return step, count + 1
