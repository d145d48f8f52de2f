"""The Sobolev spline kernel on the unit cube (Wahba 1990), and its tensor products."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from ..errors import InputError, require
from ..numerics import FloatArray, compiled
from .base import Kernel

HIGHEST_MARKOV_ORDER = 4  # beyond it the spectrum falls so fast that a low rank serves better


@cache
def bernoulli_table(highest: int) -> FloatArray:
    """Row v holds k_v = B_v/v! in rising powers of t - 1/2, from exact rationals."""
    rows = [[Fraction(1)]]
    for _ in range(highest):
        # k_v is the antiderivative of k_(v-1) that has integral zero.
        rising = [Fraction(0)] + [c / (power + 1) for power, c in enumerate(rows[-1])]
        rising[0] = -sum(
            (c / (2**power * (power + 1)) for power, c in enumerate(rising) if power % 2 == 0),
            Fraction(0),
        )
        rows.append(rising)
    return np.array([[float(c) for c in row] + [0.0] * (highest + 1 - len(row)) for row in rows])


def bernoulli_values(t: FloatArray, highest: int) -> FloatArray:
    """k_0 … k_highest at t, on a new last axis."""
    return _polynomials(t.ravel() - 0.5, bernoulli_table(highest)).reshape(*t.shape, highest + 1)


@compiled
def _polynomials(t: FloatArray, table: FloatArray) -> FloatArray:
    out = np.empty((t.size, len(table)))
    for i in range(t.size):
        for degree in range(len(table)):
            total = 0.0
            for power in range(degree, -1, -1):
                total = total * t[i] + table[degree, power]
            out[i, degree] = total
    return out


@compiled
def fill_spline_matrix(
    s: FloatArray,
    s_values: FloatArray,
    t: FloatArray,
    t_values: FloatArray,
    periodic: tuple[float, ...],
    out: FloatArray,
) -> None:
    """`periodic` holds ±k_2m in falling powers of (|s - t| - 1/2)².

    A tuple's length is known to the compiler, so the loops over the order unroll.
    """
    order = len(periodic) - 1
    for i in range(out.shape[0]):
        for axis in range(s.shape[0]):
            here = s[axis, i]
            for j in range(out.shape[1]):
                square, total = (abs(here - t[axis, j]) - 0.5) ** 2, periodic[0]
                for power in range(1, order + 1):
                    total = total * square + periodic[power]
                for v in range(order):
                    total += s_values[axis, v, i] * t_values[axis, v, j]
                # (1 + out)(1 + total) - 1, without adding the 1 that would cost digits.
                out[i, j] = out[i, j] + (total + out[i, j] * total) if axis else total


@dataclass(frozen=True)
class Spline(Kernel):
    """Π_j r(s_j, t_j) - 1, where r = Σ_{v ≤ m} k_v(s) k_v(t) + (-1)^(m-1) k_2m(|s - t|)."""

    order: int = 2
    interpolates = True
    has_knots = True

    def __post_init__(self) -> None:
        require(1 <= self.order <= 30, f"order must be from 1 to 30, got {self.order}")

    def __call__(self, s: FloatArray, t: FloatArray) -> FloatArray:
        out = np.empty((len(s), len(t)))
        periodic = (-1) ** (self.order - 1) * bernoulli_table(2 * self.order)[-1, ::-2]
        rows = self._by_axis(s)
        columns = rows if t is s else self._by_axis(t)
        fill_spline_matrix(*rows, *columns, tuple(periodic.tolist()), out)
        return out

    def _by_axis(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each coordinate of the points, and k_1 … k_m at it."""
        self.check_domain(x)
        columns = np.ascontiguousarray(x.T)
        values = bernoulli_values(columns, self.order)[..., 1:]
        return columns, np.ascontiguousarray(values.transpose(0, 2, 1))

    def diag(self, x: FloatArray) -> FloatArray:
        at_zero = bernoulli_values(np.zeros(1), 2 * self.order)[0, -1]
        factors = np.square(bernoulli_values(x, self.order)).sum(axis=-1) + abs(at_zero)
        return np.asarray(factors.prod(axis=1) - 1)

    def check_domain(self, x: FloatArray) -> None:
        if x.size and not 0 <= x.min() <= x.max() <= 1:
            raise InputError(
                f"the spline kernel is defined on the unit cube only, and x runs from "
                f"{x.min():.6g} to {x.max():.6g}. Rescale x to [0, 1] or choose another kernel"
            )

    def may_have_low_rank(self, dimension: int) -> bool:
        return dimension == 1 and self.order > HIGHEST_MARKOV_ORDER

    def markov_order(self, dimension: int) -> int | None:
        return self.order if dimension == 1 and self.order <= HIGHEST_MARKOV_ORDER else None
