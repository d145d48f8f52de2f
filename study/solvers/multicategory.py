"""A warm-started active-set method for the dual of every multicategory hinge loss.

Here C = 1/(nλ), since the penalty is (λ/2) Σ|h_j|², and a path's arrays have the axes (fit, point,
class). A term of the loss belongs to one point, and spreads its capacity over its options:

    maximise Σ mass·gain - (C/2) Σ_j B_j'K B_j,   B_i = Σ mass·direction over point i's terms,

with mass ≥ 0, each term's masses adding to its capacity, and Σ_i B_i = 0. That last constraint
is met by the method of multipliers: the kernel becomes K + ρ, and the intercepts, which are the
multipliers, are updated whenever the rest is optimal. So no step is degenerate. A machine with
no intercepts has no such constraint, and ρ = 0.

Invariants: each term has a `pivot` option that takes up the rest of its capacity; the other
options with mass are the first `size` of `free`; an `edge` is a free option's direction less its
pivot's; `factor` is the Cholesky factor of the Hessian along the edges; `f[j, i]` includes the
intercept and the multiplier term.
"""

from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import null_space

from ..fit_status import CERTIFIED_GAP
from ..kernels.gram import Gram
from ..losses.multicategory import Terms
from ..numerics import EPSILON, BoolArray, FloatArray, IntArray, compiled, require_square_memory
from .problem import Solutions
from .updated_cholesky import (
    add_to_factor,
    remove_from_factor,
    solve_transposed,
    solve_upper,
)


class Programme(NamedTuple):
    """Axes: term, option, class."""

    K: FloatArray
    point: IntArray
    gain: FloatArray
    direction: FloatArray


class State(NamedTuple):
    mass: FloatArray
    pivot: IntArray
    free: IntArray  # rows of (term, option)
    edge: FloatArray
    factor: FloatArray
    f: FloatArray
    pending: FloatArray  # changes of C·B that `f` does not hold yet
    scratch: FloatArray

    @classmethod
    def of(cls, mass: FloatArray, classes: int, n: int, most_free: int) -> Self:
        most = min(most_free, mass[:, 1:].size) + 1
        return cls(
            mass=mass,
            pivot=mass.argmax(axis=1),
            free=np.empty((most, 2), dtype=np.int64),
            edge=np.empty((most, classes)),
            factor=np.empty((most, most | 1)),
            f=np.zeros((classes, n)),
            pending=np.zeros((n, classes)),
            scratch=np.empty(most),
        )


@compiled
def release(
    programme: Programme, state: State, rho: float, size: int, term: int, option: int
) -> None:
    K, point, _, direction = programme
    state.free[size, 0], state.free[size, 1] = term, option
    for j in range(state.f.shape[0]):
        state.edge[size, j] = direction[term, option, j] - direction[term, state.pivot[term], j]
    for k in range(size + 1):
        overlap = 0.0
        for j in range(state.f.shape[0]):
            overlap += state.edge[size, j] * state.edge[k, j]
        state.scratch[k] = overlap * (K[point[term], point[state.free[k, 0]]] + rho)
    add_to_factor(state.factor, size, state.scratch)


@compiled
def drop(state: State, size: int, position: int) -> None:
    remove_from_factor(state.factor, size, position, state.scratch)
    for k in range(position, size - 1):
        state.free[k, 0], state.free[k, 1] = state.free[k + 1, 0], state.free[k + 1, 1]
        for j in range(state.edge.shape[1]):
            state.edge[k, j] = state.edge[k + 1, j]


@compiled
def change_pivot(programme: Programme, state: State, rho: float, size: int, term: int) -> int:
    """The term's pivot has run out of mass, so its heaviest free option takes over."""
    state.mass[term, state.pivot[term]] = 0.0
    for k in range(size - 1, -1, -1):
        if state.free[k, 0] == term:
            if state.mass[term, state.free[k, 1]] >= state.mass[term, state.pivot[term]]:
                state.pivot[term] = state.free[k, 1]
            drop(state, size, k)
            size -= 1
    for option in range(state.mass.shape[1]):
        if state.mass[term, option] > 0 and option != state.pivot[term]:
            release(programme, state, rho, size, term, option)
            size += 1
    return size


@compiled
def apply_pending(
    K: FloatArray, rho: float, points: IntArray, pending: FloatArray, f: FloatArray
) -> None:
    for point in points:
        for j in range(f.shape[0]):
            amount, pending[point, j] = pending[point, j], 0.0
            for i in range(f.shape[1] if amount else 0):
                f[j, i] += amount * (K[point, i] + rho)


@compiled
def step_on_free(
    programme: Programme, state: State, rho: float, C: float, size: int, outflow: FloatArray
) -> tuple[int, bool]:
    """Take the Newton step up to the first empty option. Says whether it went the whole way."""
    mass, pivot, free, edge, _, f, pending, step = state
    K, point, gain, _ = programme
    points = np.empty(size, np.int64)
    for k in range(size):
        term = free[k, 0]
        points[k], lead = point[term], gain[term, free[k, 1]] - gain[term, pivot[term]]
        for j in range(f.shape[0]):
            lead -= edge[k, j] * f[j, points[k]]
        step[k], outflow[term] = lead / C, 0.0
    solve_transposed(state.factor, size, step)
    solve_upper(state.factor, size, step)
    for k in range(size):
        outflow[free[k, 0]] += step[k]
    share, blocking, pivot_blocks = 1.0, -1, False
    for k in range(size):
        term = free[k, 0]
        own, rest = max(mass[term, free[k, 1]], 0.0), max(mass[term, pivot[term]], 0.0)
        if own < -share * step[k]:
            share, blocking, pivot_blocks = own / -step[k], k, False
        if rest < share * outflow[term]:
            share, blocking, pivot_blocks = rest / outflow[term], k, True
    for k in range(size):
        term = free[k, 0]
        mass[term, free[k, 1]] += share * step[k]
        mass[term, pivot[term]] -= share * step[k]
        for j in range(f.shape[0]):
            pending[points[k], j] += C * share * step[k] * edge[k, j]
    apply_pending(K, rho, points, pending, f)
    if blocking < 0:
        return size, True
    if pivot_blocks:
        return change_pivot(programme, state, rho, size, free[blocking, 0]), False
    mass[free[blocking, 0], free[blocking, 1]] = 0.0
    drop(state, size, blocking)
    return size - 1, False


@compiled
def worst_violator(programme: Programme, state: State) -> tuple[float, int, int]:
    worst, worst_term, worst_option = 0.0, 0, 0
    _, point, gain, direction = programme
    f, mass, pivot = state.f, state.mass, state.pivot
    for term in range(mass.shape[0]):
        i, held = point[term], pivot[term]
        for option in range(mass.shape[1]):
            if option != held and mass[term, option] == 0:
                lead = gain[term, option] - gain[term, held]
                for j in range(f.shape[0]):
                    lead -= (direction[term, option, j] - direction[term, held, j]) * f[j, i]
                if lead > worst:
                    worst, worst_term, worst_option = lead, term, option
    return worst, worst_term, worst_option


@compiled
def gather(programme: Programme, mass: FloatArray, B: FloatArray) -> None:
    """B, with classes on the first axis."""
    B[:] = 0.0
    for term in range(mass.shape[0]):
        for option in range(1, mass.shape[1]):
            for j in range(B.shape[0] if mass[term, option] else 0):
                amount = mass[term, option] * programme.direction[term, option, j]
                B[j, programme.point[term]] += amount


@compiled
def maximise(
    programme: Programme,
    state: State,
    rho: float,
    C: float,
    accepted: float,
    intercept: FloatArray,
    size: int,
) -> None:
    """Solve for one C from the masses in `state`, whose `f` is current. Updates `intercept`.

    `size` is the number of free options if `state` has them factored, and else 0."""
    terms = state.mass.shape[0]
    outflow, B = np.zeros(terms), np.empty_like(state.f)
    for term in range(0 if size else terms):
        for option in range(state.mass.shape[1]):
            if state.mass[term, option] > 0 and option != state.pivot[term]:
                release(programme, state, rho, size, term, option)
                size += 1
    last_imbalance, stalls = np.inf, 0
    for count in range(200 * state.mass.size + 1000):
        size, whole = step_on_free(programme, state, rho, C, size, outflow)
        if not whole:
            continue
        violation, term, option = worst_violator(programme, state)
        # Past 20 steps an option, rounding is making the method cycle, so ask for less and less.
        patience = 2.0 ** max(0.0, count / state.mass.size - 20)
        if violation > accepted * patience and size < state.scratch.size - 1:
            release(programme, state, rho, size, term, option)
            size += 1
            continue
        gather(programme, state.mass, B)
        imbalance = 0.0
        for j in range(B.shape[0]):
            imbalance = max(imbalance, abs(B[j].sum()))
        stalls += imbalance >= last_imbalance / 2 and C * rho * imbalance < 1e3 * accepted
        if imbalance == 0 or stalls > 1 or C * rho * imbalance < EPSILON:
            return
        last_imbalance = imbalance
        for j in range(B.shape[0]):
            shift = C * rho * B[j].sum()
            intercept[j] += shift
            for i in range(B.shape[1]):
                state.f[j, i] += shift


# Paths, with their certificates


class MulticategoryDual:
    def __init__(
        self, gram: Gram, labels: IntArray, weight: FloatArray, terms: Terms, has_intercept: bool
    ) -> None:
        capacity = terms.capacities[labels] * weight[:, None]
        point, term = np.nonzero(capacity)
        self.gram, self.capacity, self.has_intercept = gram, capacity[point, term], has_intercept
        self.term = term
        gain, direction = terms.gains[labels[point], term], terms.directions[labels[point], term]
        count, options, classes = direction.shape
        self.programme = Programme(np.empty((0, 0)), np.ascontiguousarray(point), gain, direction)
        self.mass, self.intercept = np.zeros((count, options)), np.zeros(classes)
        # Without intercepts, nothing moves f at the origin of the feature space.
        is_fixed = (gram.diagonal[point] <= EPSILON**2 * gram.scale) & (not has_intercept)
        self.mass[np.arange(count), np.where(is_fixed, gain.argmax(axis=1), 0)] = self.capacity

    @cached_property
    def state(self) -> State:
        n, edges = self.gram.n, self.mass[:, 1:].size
        require_square_memory(n, copies=1.2 + (edges / n) ** 2)
        return State.of(self.mass, len(self.intercept), n, edges)

    def _columns(self) -> FloatArray:
        B = np.empty((len(self.intercept), self.gram.n))
        gather(self.programme, self.mass, B)
        return B

    def solve(self, C: float) -> Solutions:
        best = self._attempt(C)
        for _ in range(3):  # a restart sheds the rounding gathered on the way
            if best.gap[0] <= CERTIFIED_GAP / 10:
                break
            best.keep_better(0, self._attempt(C))
        return best

    def _tolerances(self, C: float, B: FloatArray) -> tuple[float, float]:
        """ρ, and the lead that is put down to rounding."""
        scale = self.gram.scale
        # The intercepts move by C·ρ·ΣB at a time, so ρ must be large beside both K and 1/C.
        rho = 8 * max(scale, 1 / (C * self.capacity.min())) * self.has_intercept
        noise = EPSILON * (8 + C * (rho or 8 * scale) * np.linalg.norm(B))
        return rho, max(1e-11 * np.abs(B).sum() / self.capacity.sum(), noise)

    def _attempt(self, C: float) -> Solutions:
        state, B, K = self.state, self._columns(), self.gram.matrix
        rho, accepted = self._tolerances(C, B)
        offset = self.intercept + C * rho * B.sum(axis=1)
        state.f[:] = C * (B @ K) + offset[:, None]
        maximise(self.programme._replace(K=K), state, rho, C, accepted, self.intercept, 0)
        np.maximum(self.mass, 0, out=self.mass)
        return self._certify(C)

    def _certify(self, C: float) -> Solutions:
        _, point, gain, direction = self.programme
        mass, B = self.mass, self._columns()
        fitted = self.gram.multiply(C * B)
        without_intercept = gain - np.einsum("toj,jt->to", direction, fitted[:, point])
        free = self.has_intercept
        intercept = self._settled_intercept(without_intercept) if free else self.intercept
        worth = without_intercept - direction @ intercept
        loss = self.capacity @ worth.max(axis=1)
        gap = (
            abs(loss - np.vdot(mass, worth))
            + np.abs(B.sum(axis=1)).sum() * max(1.0, np.abs(intercept).max()) * free
            + self.gram.uncertainty(C * B).sum() / (2 * C)
        )
        objective = np.array([loss + np.vdot(B, fitted) / 2])
        return Solutions.graded(
            (C * B).T[None], fitted.T[None], intercept[None], objective, np.array([gap])
        )

    def _settled_intercept(self, without_intercept: FloatArray) -> FloatArray:
        """Make the options that share a term equally good, then centre what is left free."""
        direction, mass = self.programme.direction, self.mass
        pivot = mass.argmax(axis=1)  # the solver's own may have no mass, and then binds nothing
        terms = np.arange(len(pivot))
        leads = without_intercept - without_intercept[terms, pivot][:, None]
        shared = mass > 1e-12 * self.capacity[:, None].clip(max=mass[:, 1:].max(initial=0))
        shared[terms, pivot] = False

        def edges(chosen: BoolArray) -> FloatArray:
            places, table = np.flatnonzero(chosen), direction.reshape(mass.size, -1)
            pivots = (terms * mass.shape[1] + pivot)[places // mass.shape[1]]
            return np.asarray(table.take(places, axis=0) - table.take(pivots, axis=0))

        intercept, fixed = self.intercept - self.intercept.mean(), edges(shared)
        left = (leads[shared] - fixed @ intercept) @ fixed
        change, _, rank, _ = np.linalg.lstsq(fixed.T @ fixed, left, rcond=1e-12)
        intercept = intercept + change
        if rank < len(intercept) - 1:
            optimal_set = edges(~shared), leads[~shared], fixed
            start = nearest_zero(intercept, *optimal_set) if len(intercept) > 2 else intercept
            intercept = centred(start, *optimal_set)
        return np.asarray(intercept)


def nearest_zero(
    intercept: FloatArray, edges: FloatArray, leads: FloatArray, fixed: FloatArray
) -> FloatArray:
    """The shortest b with edges·b ≥ leads, keeping fixed·b and Σb. It depends on that set alone,
    and not on the path that led to it. Lawson and Hanson reduce this to non-negative least
    squares."""
    from scipy.optimize import nnls  # slow to import

    free = null_space(fixed.T @ fixed + 1, rcond=1e-12)
    base = intercept - free @ (free.T @ intercept)
    # The given point counts as feasible, whatever rounding says.
    short = np.minimum(leads, edges @ intercept) - edges @ base - 1e-13
    system, last = np.vstack([(edges @ free).T, short]), np.eye(free.shape[1] + 1)[-1]
    residual = system @ nnls(system, last)[0] - last
    return np.asarray(base - free @ residual[:-1] / residual[-1])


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
