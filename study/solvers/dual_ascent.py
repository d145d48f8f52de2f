"""Coordinate ascent on the dual of a linear machine with a ridge, one row of x at a time.

It minimises Σ w_i V(y_i f_i) + |v|²/(2C), where f_i = b + v·x_i and v = C Σ u_i x_i. A step costs
one row, dense or sparse, and no matrix is formed. The intercept asks that Σu = 0. That is met by
the method of multipliers: f gains the term `pull`·Σu, which b takes over after each pass.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import issparse

from ..losses import MarginLoss
from ..losses.likelihood import Logistic
from ..losses.power import PowerLoss
from ..numerics import FloatArray, IntArray, Points, compiled
from .problem import BoxDual

MOST_PASSES = 1000  # over all the rows. Passes over a part of them count by their share


class Rows(NamedTuple):
    """Compressed rows. Dense ones have no `columns`. Unsigned indices spare a test at each use."""

    starts: IntArray
    columns: IntArray
    values: FloatArray

    @classmethod
    def of(cls, x: Points) -> Self:
        if issparse(x):
            return cls(x.indptr.astype(np.uint64), x.indices.astype(np.uint32), x.data)
        starts = np.arange(len(x) + 1, dtype=np.uint64) * np.uint64(x.shape[1])
        return cls(starts, np.empty(0, np.uint32), np.ascontiguousarray(x).ravel())


@compiled
def row_times(rows: Rows, i: int, v: FloatArray) -> float:
    starts, columns, values = rows
    if not columns.size and values.size:
        return float(np.dot(values[starts[i] : starts[i + 1]], v))
    total = 0.0
    for k in range(starts[i], starts[i + 1]):
        total += values[k] * v[columns[k]]
    return total


@compiled
def add_row(rows: Rows, i: int, amount: float, v: FloatArray) -> None:
    starts, columns, values = rows
    if not columns.size:
        row = values[starts[i] : starts[i + 1]]
        for j in range(row.size):
            v[j] += amount * row[j]
        return
    for k in range(starts[i], starts[i + 1]):
        v[columns[k]] += amount * values[k]


@compiled
def squared_lengths(rows: Rows) -> FloatArray:
    lengths = np.empty(rows.starts.size - 1)
    for i in range(lengths.size):
        row = rows.values[rows.starts[i] : rows.starts[i + 1]]
        lengths[i] = np.dot(row, row)
    return lengths


@compiled
def shuffle(order: IntArray, size: int, state: int) -> int:
    """By a fixed sequence, so that a fit depends on its problem alone."""
    for k in range(size - 1, 0, -1):
        state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
        other = (state * (k + 1)) >> 32
        order[k], order[other] = order[other], order[k]
    return state


class Terms(NamedTuple):
    """Each point adds target·u - softness·u²/2 to the dual, for u in its box. With `logits` it
    adds an entropy instead, and u is the box's far end over 1 + exp(logit)."""

    box: BoxDual
    softness: FloatArray
    logits: FloatArray

    @classmethod
    def of(cls, loss: MarginLoss, y: FloatArray, weight: FloatArray) -> Self | None:
        """None for a loss of another form."""
        kink, softness, logits = 1.0, np.zeros(len(y)), np.empty(0)
        if loss.corners and len(loss.corners.kinks) == 1:
            kink, (low, high) = loss.corners.kinks[0], -loss.corners.slopes[::-1]
        elif not loss.is_own and isinstance(loss, PowerLoss) and loss.q == 2 and loss.dual_range:
            (low, high), softness = loss.dual_range, 0.5 / weight
        elif type(loss) is Logistic:
            low, high, logits = 0.0, 1.0, np.full(len(y), 40.0)
        else:
            return None
        ends = y * weight * low, y * weight * high
        return cls(BoxDual(y * kink, np.minimum(*ends), np.maximum(*ends)), softness, logits)


@compiled
def _best_logit(logit: float, a: float, margin: float, stiffness: float) -> tuple[float, float]:
    """The t that equals margin + stiffness·(A(t) - a), where A(t) = 1/(1 + exp t), and that A.
    It lies between the logit of a and the margin, and a short step of Newton's is near enough."""
    low, high, moved = min(logit, margin), max(logit, margin), a
    for _ in range(60):
        excess = logit - margin - stiffness * (moved - a)
        low, high = (low, logit) if excess > 0 else (logit, high)
        step = -excess / (1 + stiffness * moved * (1 - moved))
        is_near = abs(step) < 0.5
        logit = logit + step if is_near or low < logit + step < high else (low + high) / 2
        moved = 1 / (1 + np.exp(logit))
        if is_near:
            break
    return logit, moved


@compiled
def _ascend(
    rows: Rows,
    terms: Terms,
    lengths: FloatArray,
    C: float,
    pull: float,
    accepted: float,
    most_visits: float,
    u: FloatArray,
    v: FloatArray,
    b: float,
) -> tuple[float, bool]:
    """Moves u and v. Returns b, and whether no f is further than `accepted` from what its u asks.

    A point that lies well inside its bound is set aside until the rest have gained a digit."""
    (target, lower, upper), softness, logits = terms
    order, total, state = np.arange(u.size), u.sum(), 1
    size, former, goal = u.size, np.inf, 0.0
    while most_visits > 0:
        state = shuffle(order, size, state)
        is_whole, worst, k = size == u.size, 0.0, 0
        most_visits -= size + 1
        while k < size:
            i = order[k]
            f, stiffness = row_times(rows, i, v) + b + pull * total, C * lengths[i] + pull
            k += 1
            if logits.size:
                end = lower[i] + upper[i]
                violation = target[i] * f - logits[i]
                logits[i], a = _best_logit(
                    logits[i], u[i] / end, target[i] * f, stiffness * abs(end)
                )
                moved = a * end
            else:
                violation = target[i] - f - softness[i] * u[i]
                if u[i] == (upper[i] if violation > 0 else lower[i]):
                    if abs(violation) > former:
                        size, k = size - 1, k - 1
                        order[k], order[size] = order[size], i
                    continue
                moved = min(max(u[i] + violation / (stiffness + softness[i]), lower[i]), upper[i])
            add_row(rows, i, C * (moved - u[i]), v)
            total += moved - u[i]
            u[i], worst = moved, max(worst, abs(violation))
        b += pull * total
        former = worst = max(worst, abs(pull * total))
        if is_whole:
            if worst <= accepted:
                return b, True
            goal = max(worst / 30, accepted / 2)
        elif worst <= goal:
            size = u.size
    return b, False


class DualAscent:
    """Each C starts from the u of the last."""

    def __init__(self, x: Points, terms: Terms, weight: FloatArray) -> None:
        self.x, self.rows, self.terms, self.weight = x, Rows.of(x), terms, weight
        self.lengths = squared_lengths(self.rows)
        self.u, self.v, self.b = np.zeros(len(weight)), np.zeros(x.shape[1]), 0.0

    def solve(self, C: float, accepted: float, passes: float = MOST_PASSES) -> bool:
        """Whether it settled within so many passes."""
        self.v = C * (self.u @ self.x)
        pull = max(0.02 * C * self.lengths.mean(), 0.01 / self.weight.mean())
        problem = self.rows, self.terms, self.lengths, C, pull
        visits = float(passes * len(self.u))
        self.b, settled = _ascend(*problem, accepted, visits, self.u, self.v, self.b)
        return settled
