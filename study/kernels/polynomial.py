"""Kernels with finitely many features."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np

from ..errors import require
from ..numerics import FloatArray, IntArray, compiled
from .base import Blockwise, Kernel


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(s·t + offset)^degree."""

    degree: int = 2
    offset: float = 1.0

    def __post_init__(self) -> None:
        require(1 <= self.degree <= 50, f"degree must be from 1 to 50, got {self.degree}")
        require(self.offset >= 0, f"offset must not be negative, got {self.offset}")

    def __call__(self, s: FloatArray, t: FloatArray) -> FloatArray:
        out: FloatArray = s @ t.T
        if self.degree > 2:  # products are many times as fast as pow
            _raise_columns(out, 0, len(t), float(self.offset), int(self.degree))
        else:
            out += self.offset
            out **= self.degree
        return out

    def prepared(self, s: FloatArray, t: FloatArray) -> Blockwise:
        return super().prepared(s, t) if self.is_own else Blockwise(s, t, self._write)

    def _write(self, s: FloatArray, t: FloatArray, out: FloatArray, first: int) -> None:
        np.matmul(s, t.T, out=out[:, first : first + len(t)])
        _raise_columns(out, first, first + len(t), float(self.offset), int(self.degree))

    def diag(self, x: FloatArray) -> FloatArray:
        return np.asarray(np.power(np.einsum("ij,ij->i", x, x) + self.offset, self.degree))

    def centred(self, x: FloatArray) -> Kernel:
        if self.degree > 1 or self.is_own:
            return self
        some = x[:: 1 + len(x) // 256]
        # From the first point, so that a constant column becomes exactly zero.
        return CentredLinear(some[0] + (some - some[0]).sum(axis=0) / len(some), self.offset)

    def uncentred(self, x: FloatArray) -> Kernel:
        is_plain = self.degree == 1 and not self.offset and not self.is_own
        return CentredLinear(np.zeros(x.shape[1]), 0.0) if is_plain else self

    def feature_count(self, dimension: int) -> float:
        return math.comb(dimension + (self.offset > 0) + self.degree - 1, self.degree)

    def features(self, x: FloatArray) -> FloatArray:
        """The monomials of the multinomial expansion."""
        if self.offset > 0:
            x = np.column_stack([x, np.full(len(x), math.sqrt(self.offset))])
        return _products(np.ascontiguousarray(x), *_monomials(x.shape[1], self.degree))


@compiled
def _products(x: FloatArray, axes: IntArray, factors: FloatArray) -> FloatArray:
    out = np.empty((len(x), factors.size))
    for i in range(len(x)):
        for j in range(factors.size):
            out[i, j] = x[i, axes[0, j]]
        for k in range(1, len(axes)):
            for j in range(factors.size):
                out[i, j] *= x[i, axes[k, j]]
        for j in range(factors.size):
            out[i, j] *= factors[j]
    return out


@compiled
def _raise_columns(out: FloatArray, first: int, end: int, offset: float, degree: int) -> None:
    base = np.empty(end - first)
    for i in range(len(out)):
        row = out[i, first:end]
        for j in range(row.size):
            base[j] = row[j] + offset
            row[j] = base[j] * base[j] if degree > 1 else base[j]
        for _ in range(degree - 2):
            for j in range(row.size):
                row[j] *= base[j]


@lru_cache(maxsize=16)
def _monomials(dimension: int, degree: int) -> tuple[IntArray, FloatArray]:
    """The axes that each multiplies, as a column, and the root of its multinomial coefficient."""
    monomials = list(combinations_with_replacement(range(dimension), degree))
    repeats = (math.prod(map(math.factorial, Counter(axes).values())) for axes in monomials)
    factors = [math.sqrt(math.factorial(degree) / each) for each in repeats]
    return np.array(monomials, np.uint32).T.copy(), np.array(factors)


@dataclass(frozen=True, eq=False)
class CentredLinear(Kernel):
    """(s - centre)·(t - centre). Far from the origin, s·t would lose the differences of points."""

    centre: FloatArray
    offset: float  # which moves no fit that has an intercept. Pickles hold it

    def __call__(self, s: FloatArray, t: FloatArray) -> FloatArray:
        left = self.features(s)
        return np.asarray(left @ (left if s is t else self.features(t)).T)

    def diag(self, x: FloatArray) -> FloatArray:
        features = self.features(x)
        return np.asarray(np.einsum("ij,ij->i", features, features))

    def feature_count(self, dimension: int) -> float:
        return dimension

    def features(self, x: FloatArray) -> FloatArray:
        return np.asarray(x - self.centre)


def Linear() -> Polynomial:
    """s·t."""
    return Polynomial(1, 0.0)
