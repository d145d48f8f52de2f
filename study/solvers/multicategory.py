"""Paths of the multicategory machines, with their certificates.

Here C = 1/(nλ), since the penalty is (λ/2) Σ|h_j|². Arrays of a path have the axes
(fit, point, class).
"""

from itertools import combinations

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..kernels.gram import Gram
from ..losses.multicategory import Terms
from ..numerics import EPSILON, FloatArray, IntArray, require_square_memory
from .problem import Solutions
from .simplex_active_set import Programme, State, gather, maximise


class MulticategoryDual:
    def __init__(self, gram: Gram, labels: IntArray, weight: FloatArray, terms: Terms) -> None:
        capacity = terms.capacities[labels] * weight[:, None]
        point, term = np.nonzero(capacity)
        self.gram, self.capacity = gram, capacity[point, term]
        gain, direction = terms.gains[labels[point], term], terms.directions[labels[point], term]
        count, options, classes = direction.shape
        require_square_memory(gram.n, copies=1.2 + (classes - 1) ** 2)
        self.programme = Programme(gram.matrix, np.ascontiguousarray(point), gain, direction)
        mass = np.zeros((count, options))
        mass[:, 0] = self.capacity
        most = count * (options - 1) + 1
        self.state = State(
            mass=mass,
            pivot=np.zeros(count, dtype=np.int64),
            free=np.empty((most, 2), dtype=np.int64),
            edge=np.empty((most, classes)),
            factor=np.empty((most, most | 1)),
            f=np.zeros((classes, gram.n)),
            pending=np.zeros((gram.n, classes)),
            scratch=np.empty(most),
        )
        self.intercept = np.zeros(classes)

    def _columns(self) -> FloatArray:
        B = np.empty_like(self.state.f)
        gather(self.programme, self.state.mass, B)
        return B

    def solve(self, C: float) -> Solutions:
        best = self._attempt(C)
        for _ in range(3):  # a restart sheds the rounding gathered on the way
            if best.gap[0] <= CERTIFIED_GAP / 10:
                break
            best.keep_better(0, self._attempt(C))
        return best

    def _attempt(self, C: float) -> Solutions:
        B, scale = self._columns(), self.gram.scale
        # The intercepts move by C·ρ·ΣB at a time, so ρ must be large beside both K and 1/C.
        rho = 8 * max(scale, 1 / (C * self.capacity.min()))
        offset = self.intercept + C * rho * B.sum(axis=1)
        self.state.f[:] = C * (B @ self.programme.K) + offset[:, None]
        noise = EPSILON * (8 + C * rho * np.linalg.norm(B))
        accepted = max(1e-11 * np.abs(B).sum() / self.capacity.sum(), noise)
        maximise(self.programme, self.state, rho, C, accepted, self.intercept)
        np.maximum(self.state.mass, 0, out=self.state.mass)
        return self._certify(C)

    def _certify(self, C: float) -> Solutions:
        _, point, gain, direction = self.programme
        mass, B = self.state.mass, self._columns()
        fitted = self.gram.multiply(C * B)
        without_intercept = gain - np.einsum("toj,jt->to", direction, fitted[:, point])
        intercept = self._settled_intercept(without_intercept)
        worth = without_intercept - direction @ intercept
        loss = self.capacity @ worth.max(axis=1)
        gap = (
            abs(loss - np.vdot(mass, worth))
            + np.abs(B.sum(axis=1)).sum() * max(1.0, np.abs(intercept).max())
            + self.gram.uncertainty(C * B).sum() / (2 * C)
        )
        objective = np.array([loss + np.vdot(B, fitted) / 2])
        return Solutions.graded(
            (C * B).T[None], fitted.T[None], intercept[None], objective, np.array([gap])
        )

    def _settled_intercept(self, without_intercept: FloatArray) -> FloatArray:
        """Make the options that share a term equally good, then centre what is left free."""
        direction, mass, pivot = self.programme.direction, self.state.mass, self.state.pivot
        terms = np.arange(len(pivot))
        edges = direction - direction[terms, pivot][:, None]
        leads = without_intercept - without_intercept[terms, pivot][:, None]
        shared = mass > 1e-12 * mass.sum(axis=1)[:, None].clip(max=mass[:, 1:].max(initial=0))
        shared[terms, pivot] = False
        intercept, rank = self.intercept - self.intercept.mean(), 0
        if shared.any():
            left = leads[shared] - edges[shared] @ intercept
            change, _, rank, _ = np.linalg.lstsq(edges[shared], left, rcond=1e-9)
            intercept = intercept + change
        if rank < len(intercept) - 1:
            intercept = centred(intercept, edges[~shared], leads[~shared], edges[shared])
        return np.asarray(intercept)


def centred(
    intercept: FloatArray, edges: FloatArray, leads: FloatArray, fixed: FloatArray
) -> FloatArray:
    """Move towards the middle of {b: edges·b ≥ leads}, keeping fixed·b. For k = 2 it is the
    midpoint that the binary machine takes."""
    unit = np.eye(len(intercept))
    moves = [a - b for a, b in combinations(unit, 2)] + list(unit - 1 / len(unit))
    moves = [move for move in moves if np.abs(fixed @ move).max(initial=0) < 1e-9]
    for move in moves * (1 if len(unit) == 2 else 4):
        rate, short = edges @ move, leads - edges @ intercept
        rising, falling = rate > 1e-9, rate < -1e-9
        if rising.any() and falling.any():
            low, high = (short[rising] / rate[rising]).max(), (short[falling] / rate[falling]).min()
            intercept = intercept + move * (low + high) / 2
    return intercept


def solve_multicategory(
    gram: Gram, labels: IntArray, weight: FloatArray, terms: Terms, path: FloatArray
) -> Solutions:
    dual = MulticategoryDual(gram, labels, weight, terms)
    return Solutions.joined([dual.solve(C) for C in path.tolist()]).given_kernel(gram)
