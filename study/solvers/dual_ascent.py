"""Coordinate ascent on the dual of a linear machine with a ridge, one sparse row of x at a time.

It minimises Σ w_i V(y_i f_i) + |v|²/(2C), where f_i = b + v·x_i and v = C Σ u_i x_i. A step costs
one row, and no matrix is formed. The intercept asks that Σu = 0. That is met by the method of
multipliers: f gains the term `pull`·Σu, which b takes over after each pass.
"""

from typing import NamedTuple, Self

import numpy as np

from ..losses import MarginLoss
from ..losses.likelihood import Logistic
from ..losses.power import PowerLoss
from ..numerics import FloatArray, IntArray, Points, compiled
from .certificate import quantile_intercept
from .problem import BoxDual

MOST_PASSES = 1000  # over all the rows. Passes over a part of them count by their share
RUN = 8  # neighbouring rows that are visited together, so that the processor can read ahead


class CsrRows(NamedTuple):
    """A CSR array, for compiled code. Unsigned indices spare a test at each use."""

    starts: IntArray
    columns: IntArray
    values: FloatArray

    @classmethod
    def of(cls, x: Points) -> Self:
        return cls(x.indptr.astype(np.uint64), x.indices.astype(np.uint32), x.data)


@compiled
def row_times(rows: CsrRows, i: int, v: FloatArray) -> float:
    starts, columns, values = rows
    even = odd = 0.0  # two sums, so that neither waits for the other
    at, one = starts[i], np.uint64(1)
    while at + one < starts[i + 1]:
        even += values[at] * v[columns[at]]
        odd += values[at + one] * v[columns[at + one]]
        at += one + one
    return float(even + odd + (values[at] * v[columns[at]] if at < starts[i + 1] else 0.0))


@compiled
def add_row(rows: CsrRows, i: int, amount: float, v: FloatArray) -> None:
    starts, columns, values = rows
    for k in range(starts[i], starts[i + 1]):
        v[columns[k]] += amount * values[k]


@compiled
def squared_lengths(rows: CsrRows) -> FloatArray:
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


@compiled
def in_runs(active: IntArray, state: int) -> tuple[IntArray, int]:
    """The order of a pass: every run of `RUN` stays together."""
    runs, order, size = np.arange(active.size // RUN + 2), np.empty_like(active), 0
    state = shuffle(runs, runs.size, state)
    for run in runs:
        first = int(run) * RUN - (state >> 16) % RUN
        for k in range(max(first, 0), min(first + RUN, active.size)):
            order[size], size = active[k], size + 1
    return order, state


class DualTerms(NamedTuple):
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
    rows: CsrRows,
    terms: DualTerms,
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
    is_active, total, state, former, goal = np.ones(u.size, np.bool_), u.sum(), 1, np.inf, 0.0
    while most_visits > 0:
        order, state = in_runs(np.flatnonzero(is_active), state)
        is_whole, worst = order.size == u.size, 0.0
        most_visits -= order.size + u.size / 100
        for i in order:
            f, stiffness = row_times(rows, i, v) + b + pull * total, C * lengths[i] + pull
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
                    is_active[i] = abs(violation) <= former
                    continue
                overshoot = 1 + 0.4 * stiffness / (stiffness + 4 * softness[i])
                moved = u[i] + overshoot * violation / (stiffness + softness[i])
                moved = min(max(moved, lower[i]), upper[i])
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
            is_active = np.ones(u.size, np.bool_)
    return b, False


class DualAscent:
    """Each C starts from the u of the last."""

    def __init__(self, x: Points, terms: DualTerms, weight: FloatArray) -> None:
        self.x, self.rows, self.terms, self.weight = x, CsrRows.of(x), terms, weight
        self.lengths = squared_lengths(self.rows)
        self.u, self.v, self.b = np.zeros(len(weight)), np.zeros(x.shape[1]), 0.0
        self.has_corner = not (terms.logits.size or terms.softness.any())
        if self.has_corner:
            self.b = quantile_intercept(terms.box, terms.box.target)

    def solve(self, C: float, accepted: float) -> bool:
        """Whether it settled within `MOST_PASSES`."""
        self.v = C * (self.u @ self.x)
        # Too strong a pull would stiffen every step, and too weak a one would leave b behind.
        stiffness, weight = C * self.lengths.mean() or C, self.weight.mean()
        pull = 0.01 * stiffness + (0.15 if self.terms.logits.size else 0.025) / weight
        pull = min(pull, 0.1 * stiffness) if self.has_corner else pull
        problem = self.rows, self.terms, self.lengths, C, pull
        visits = float(MOST_PASSES * len(self.u))
        self.b, settled = _ascend(*problem, accepted, visits, self.u, self.v, self.b)
        return settled
