"""The O(n) Gram operator of one-dimensional splines.

Up to terms that the intercept absorbs, the order-m kernel is the covariance of

    W(x) + Σ_{v=1}^{m-1} k_v(x) (θ_v - W^(v-1)(1)),

with W the (m-1)-fold integral of a Wiener process and the θ_v standard normal. So K is K_W plus
a matrix of rank 2(m - 1): a filter takes the first and a border the second.
"""

from functools import cache, cached_property
from math import comb, factorial

import numpy as np

from ..numerics import FloatArray, IntArray, compiled
from .base import Kernel
from .gram import Bordered, Gram, RowMap
from .spline import bernoulli_table, bernoulli_values
from .wiener_filter import filter_gains, smooth, smoother_diagonal

CACHED_POINTS = 2**14  # beyond about this many, reading them out of order misses the CPU's cache


@cache
def reciprocals(count: int) -> tuple[float, ...]:
    return tuple(1 / k for k in range(1, count + 1))


@cache
def start_map(m: int) -> FloatArray:
    """Row j is the j-th derivative of K(s, t) in s at s = 0, in powers of t - 1/2."""
    table, at_zero = bernoulli_table(2 * m), bernoulli_values(np.zeros(1), m)[0]
    rows = [
        (-1) ** (m - 1 + j) * table[2 * m - j]
        + sum(at_zero[v - j] * table[v] for v in range(max(j, 1), m + 1))
        for j in range(2 * m + 1)
    ]
    return np.array(rows)


@cache
def state_covariance(m: int) -> FloatArray:
    """The covariance of W(1), W'(1), … W^(m-1)(1)."""
    powers = range(m - 1, -1, -1)
    return np.array(
        [[1 / (factorial(a) * factorial(b) * (a + b + 1)) for b in powers] for a in powers]
    )


def covariance_with_end(x: FloatArray, m: int, derivative: int) -> FloatArray:
    """Cov(W(x), W^(derivative)(1)), as a sum of positive terms."""
    power = m - 1 - derivative
    terms = [
        comb(power, k) * (1 - x) ** (power - k) * x ** (m + k) / (m + k) for k in range(power + 1)
    ]
    return np.asarray(sum(terms) / (factorial(m - 1) * factorial(power)))


class SplineGram(Gram):
    def __init__(self, kernel: Kernel, x: FloatArray, order: int) -> None:
        super().__init__(kernel, x)
        self.order = order
        self.factors_together = self.n <= CACHED_POINTS
        self._sorting = np.argsort(x[:, 0], kind="stable")
        self._knots = x[self._sorting, 0]

    def multiply(self, coef: FloatArray) -> FloatArray:
        return self._sweep(coef, self._knots, self._sorting)

    def reordered(self) -> tuple[Gram, IntArray] | None:
        if self.n <= CACHED_POINTS or np.array_equal(self._knots, self.x[:, 0]):
            return None
        return SplineGram(self.kernel, self._knots[:, None], self.order), self._sorting

    def evaluator(self, points: FloatArray) -> RowMap:
        self.kernel.check_domain(points)
        sorting = np.argsort(points[:, 0], kind="stable")
        ordered = points[sorting, 0]
        return lambda coef: self._sweep(coef, ordered, sorting)

    def _sweep(self, coef: FloatArray, points: FloatArray, sorting: FloatArray) -> FloatArray:
        constants = start_map(self.order), reciprocals(2 * self.order + 1)
        coef = np.ascontiguousarray(coef)
        return sweep(self._knots, self._sorting, coef, *constants, points, sorting)

    def factor(self, noise: FloatArray) -> Bordered:
        inverses, steps = reciprocals(self.order), np.diff(self._knots, prepend=0.0)
        root = np.linalg.cholesky(state_covariance(self.order))
        noises = noise.take(self._sorting, axis=-1).reshape(-1, self.n)
        filters = [(steps, *filter_gains(steps, each, root, inverses), inverses) for each in noises]

        def inverse(rows: FloatArray) -> FloatArray:
            if rows.ndim <= noise.ndim:
                rows = np.broadcast_to(rows, (len(noise), *rows.shape))
            ordered = rows.take(self._sorting, axis=-1)
            for each, part in zip(filters, ordered.reshape(len(filters), -1, self.n), strict=True):
                smooth(*each, part)
            return ordered.take(self._ranks, axis=-1)

        def diagonal() -> FloatArray:
            ordered = np.array([smoother_diagonal(*each) for each in filters])
            return ordered.take(self._ranks, axis=1).reshape(noise.shape)

        return Bordered(inverse, diagonal, *self._border)

    @cached_property
    def _ranks(self) -> FloatArray:
        ranks = np.empty_like(self._sorting)
        ranks[self._sorting] = np.arange(self.n)
        return ranks

    @cached_property
    def _border(self) -> tuple[FloatArray, FloatArray]:
        m, x = self.order, self.x[:, 0]
        ends = [covariance_with_end(x, m, derivative) for derivative in range(m - 1)]
        identity = np.eye(m - 1)
        corner = np.zeros((2 * m - 1, 2 * m - 1))
        corner[1:m, m:] = corner[m:, 1:m] = -identity
        corner[m:, m:] = -identity - state_covariance(m)[:-1, :-1]
        return np.array([*bernoulli_values(x, m - 1).T, *ends]), corner


@compiled
def add_compensated(total: FloatArray, carry: FloatArray, index: int, term: float) -> None:
    """Knuth's two-sum: `carry` gathers exactly what the addition rounds away."""
    before = total[index]
    after = before + term
    taken = after - before
    carry[index] += (before - (after - taken)) + (term - taken)
    total[index] = after


@compiled
def sweep(
    knots: FloatArray,
    knot_order: IntArray,
    coef: FloatArray,
    start_map: FloatArray,
    inverses: tuple[float, ...],
    points: FloatArray,
    point_order: IntArray,
) -> FloatArray:
    """h at `points` for each row of `coef`. The orders give each sorted value's own position.

    Between knots h is a polynomial of degree 2m, and at knot i its derivative 2m - 1 jumps by
    (-1)^m c_i. Coefficients reach 1/(2nλ) and cancel to values near 1, so every sum is compensated.
    `start_map` turns the moments Σ c_i (x_i - 1/2)^v into the derivatives of h at 0. The tuple
    `inverses`, (1, 1/2, … 1/(2m+1)), lets the compiler unroll the loops over the degree.
    """
    size = len(inverses)
    sign = 1.0 if size % 4 == 1 else -1.0
    out = np.empty((coef.shape[0], points.size))
    moments, state, carry = np.empty(size), np.empty(size), np.empty(size)
    for fit in range(coef.shape[0]):
        moments[:] = 0.0
        carry[:] = 0.0
        for i in range(knots.size):
            term = coef[fit, knot_order[i]]
            for power in range(size):
                add_compensated(moments, carry, power, term)
                term *= knots[i] - 0.5
        for j in range(size):
            state[j] = 0.0
            for power in range(size):
                state[j] += start_map[j, power] * (moments[power] + carry[power])
        carry[:] = 0.0
        at, passed = 0.0, 0
        for p in range(points.size):
            while passed < knots.size and knots[passed] <= points[p]:
                jump = coef[fit, knot_order[passed]]
                if jump != 0.0:
                    step = knots[passed] - at
                    for j in range(size - 1):
                        rise = 0.0
                        for higher in range(size - 1, j, -1):
                            rise += state[higher] + carry[higher]
                            rise *= step * inverses[higher - j - 1]
                        add_compensated(state, carry, j, rise)
                    add_compensated(state, carry, size - 2, sign * jump)
                    at = knots[passed]
                passed += 1
            rise = 0.0
            for higher in range(size - 1, 0, -1):
                rise += state[higher] + carry[higher]
                rise *= (points[p] - at) * inverses[higher - 1]
            out[fit, point_order[p]] = state[0] + (carry[0] + rise)
    return out
