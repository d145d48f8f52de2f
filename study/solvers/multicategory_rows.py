"""The multicategory dual for explicit features, by ascent on one term at a time.

Its symbols are those of `multicategory`, with K = x x' and the weights V = C B x. Where the ascent
would take longer to settle than the active set would, that finishes on the terms still in doubt.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..fit_status import CERTIFIED_GAP
from ..kernels.gram import Gram
from ..kernels.low_rank_gram import FeatureGram, has_plain_features
from ..losses.multicategory import Terms
from ..numerics import FloatArray, IntArray, compiled, require_square_memory
from ..numerics.lanes import rows_dot
from .active_set import MOST_WITHOUT_LAPACK
from .dual_ascent import in_runs
from .multicategory import MulticategoryDual, Programme, State, maximise
from .problem import Solutions
from .updated_cholesky import RIDGE

MANY_OPTIONS = 600  # below this, the active set alone is quick enough
SETTLED = 3e-11
MOST_ROUNDS = 60
FEW_SATURATED = 0.2  # of the terms in use


class Directions(NamedTuple):
    """The entries of `Programme.direction` that are not zero, padded with some that are."""

    classes: IntArray
    values: FloatArray


@compiled
def _without_zeros(direction: FloatArray, width: int) -> Directions:
    terms, options, classes = direction.shape
    shape = terms, options, width
    kept = Directions(np.zeros(shape, np.uint32), np.zeros(shape))
    for term in range(terms):
        for option in range(options):
            count = 0
            for j in range(classes):
                if direction[term, option, j] != 0:
                    kept.classes[term, option, count] = j
                    kept.values[term, option, count] = direction[term, option, j]
                    count += 1
    return kept


@compiled
def _ascend(
    x: FloatArray,
    lengths: FloatArray,
    directions: Directions,
    programme: Programme,
    mass: FloatArray,
    V: FloatArray,
    total: FloatArray,
    intercept: FloatArray,
    C: float,
    pull: float,
    accepted: float,
    budget: float,
) -> bool:
    """Says whether it settled within a budget of multiplications. `total` is Σ_i B_i.

    An empty option that is far behind is set aside until the rest have gained a digit, and so is a
    term that has one option left."""
    (_, point, gain, _), (involved, direction) = programme, directions
    (terms, options), (classes, rank) = mass.shape, V.shape
    live, counts = np.empty((terms, options), np.uint32), np.empty(terms, np.int64)
    f, moved, worth = np.zeros(classes), np.zeros(classes), np.empty(options)
    edge, known_at, visit = np.zeros(classes), np.zeros(classes, np.int64), 0
    width = direction.shape[2]
    state, former, worst, goal = 1, np.inf, 0.0, 0.0
    while budget > 0:
        is_whole = worst <= goal
        if is_whole:
            for term in range(terms):
                counts[term] = options
                for option in range(options):
                    live[term, option] = option
        order, state = in_runs(np.flatnonzero(counts > 1), state)
        worst, budget = 0.0, budget - 4 * terms
        for term in order:
            i, count = point[term], counts[term]
            visit += 1
            for k in range(count):
                for at in range(width):
                    j = involved[term, live[term, k], at]
                    if known_at[j] != visit and direction[term, live[term, k], at] != 0:
                        f[j] = intercept[j] + pull * total[j] + rows_dot(V, j, x, i)
                        known_at[j], budget = visit, budget - 2 * rank - 100
            for repeat in range(count - 1):
                best, least, source = 0, np.inf, 0
                for k in range(count):
                    held = live[term, k]
                    value = gain[term, held]
                    for at in range(width):
                        value -= direction[term, held, at] * f[involved[term, held, at]]
                    worth[k] = value
                    best = k if value > worth[best] else best
                    if value < least and mass[term, held] > 0:
                        least, source = value, k
                lead, to, away = worth[best] - least, live[term, best], live[term, source]
                if not repeat:
                    worst = max(worst, lead)
                if lead <= (worst / 10 if repeat else 0):
                    break
                stiffness, length = C * lengths[i] + pull, 0.0
                for at in range(width):
                    edge[involved[term, to, at]] += direction[term, to, at]
                    edge[involved[term, away, at]] -= direction[term, away, at]
                for at in range(width):
                    length += edge[involved[term, to, at]] * direction[term, to, at]
                    length -= edge[involved[term, away, at]] * direction[term, away, at]
                amount = min(1.4 * lead / (stiffness * length), mass[term, away])
                mass[term, to] += amount
                mass[term, away] -= amount
                for j in range(classes):
                    change, edge[j] = amount * edge[j], 0.0
                    moved[j] += change
                    f[j] += stiffness * change
            for k in range(count - 1, -1, -1):
                if mass[term, live[term, k]] == 0 and worth[k] < least - former:
                    counts[term] -= 1
                    live[term, k] = live[term, counts[term]]
            for j in range(classes):
                change = moved[j]
                if change != 0:
                    total[j], moved[j] = total[j] + change, 0.0
                    for column in range(rank):
                        V[j, column] += C * change * x[i, column]
        for j in range(classes):
            intercept[j] += pull * total[j]
            worst = max(worst, abs(pull * total[j]))
        former = worst
        if is_whole:
            if worst <= accepted:
                return True
            goal = max(worst / 10, accepted / 2)
    return False


@compiled
def _leads(programme: Programme, mass: FloatArray, f: FloatArray) -> tuple[FloatArray, IntArray]:
    """For each term: by how much an option is ahead of another one that has mass, and how many
    have mass beside the first."""
    _, point, gain, direction = programme
    lead, spare = np.empty(len(mass)), np.full(len(mass), -1)
    for term in range(len(mass)):
        empty, least, most = -np.inf, np.inf, -np.inf
        for option in range(mass.shape[1]):
            worth = gain[term, option]
            for j in range(len(f)):
                worth -= direction[term, option, j] * f[j, point[term]]
            if mass[term, option] > 0:
                least, most, spare[term] = min(least, worth), max(most, worth), spare[term] + 1
            else:
                empty = max(empty, worth)
        lead[term] = (max(empty, most) if spare[term] else empty) - least
    return lead, spare


def _factor_free_options(programme: Programme, state: State, rho: float) -> int:
    """Returns their number, or 0 if they are too few for LAPACK, or dependent."""
    is_free = state.mass > 0
    is_free[np.arange(len(is_free)), state.pivot] = False
    terms, options = is_free.nonzero()
    if (size := len(terms)) <= MOST_WITHOUT_LAPACK:
        return 0
    edges = programme.direction[terms, options] - programme.direction[terms, state.pivot[terms]]
    points = programme.point[terms]
    hessian = programme.K[points].take(points, axis=1)
    hessian += rho
    hessian *= np.dot(edges, edges.T.copy())
    np.fill_diagonal(hessian, hessian.diagonal() * (1 + RIDGE))
    factor, failed = lapack.dpotrf(hessian.T, lower=True, clean=False, overwrite_a=True)
    state.free[:size, 0], state.free[:size, 1], state.edge[:size] = terms, options, edges
    state.factor[:size, :size] = factor.T
    return 0 if failed else size


class FeatureDual(MulticategoryDual):
    """It holds only the block of K for the terms in doubt, unless a fit misses its gap."""

    former_C = 0.0

    @property
    def most_free(self) -> int:
        """A few times the number of free options at a vertex."""
        return 4 * len(self.intercept) * (int(self.gram.kernel_features.shape[1]) + 1) + 50

    @cached_property
    def directions(self) -> Directions:
        direction = self.programme.direction
        return _without_zeros(direction, int(np.count_nonzero(direction, axis=2).max()))

    def solve(self, C: float) -> Solutions:
        self._keep_weights(self.former_C / C)
        self.former_C = C
        best = super().solve(C)
        if best.gap[0] > CERTIFIED_GAP:
            vars(self).pop("state", None)  # whose pivots are out of date
            best.keep_better(0, super()._attempt(C))
        return best

    def _keep_weights(self, ratio: float) -> None:
        """Where nearly every term has capacity to spare, V changes less with C than B does."""
        mass = self.mass
        has_spare, is_used = mass[:, 0] > 0, mass[:, 0] < self.capacity
        if ratio and np.count_nonzero(~has_spare) <= FEW_SATURATED * np.count_nonzero(is_used):
            mass[has_spare, 1:] *= ratio
            mass[has_spare, 0] = self.capacity[has_spare] - mass[has_spare, 1:].sum(axis=1)

    def _attempt(self, C: float) -> Solutions:
        x, lengths = np.ascontiguousarray(self.gram.kernel_features), self.gram.diagonal
        pull = 0.02 * C * lengths.mean() + 0.025 / self.capacity.mean()
        pull *= self.has_intercept
        spent = budget = 6.0 * self.mass.size * (2 * x.shape[1] + 100)
        free = self.mass.size
        while True:
            B = self._columns()
            accepted = min(SETTLED, 10 * self._tolerances(C, B)[1])
            start = self.programme, self.mass, C * (B @ x), B.sum(axis=1), self.intercept
            if _ascend(x, lengths, self.directions, *start, C, pull, accepted, budget):
                break
            former, free = free, int(np.count_nonzero(self.mass)) - len(self.mass)
            is_thinning = self.most_free < free < 0.8 * former
            # It costs little more than one factor, once the free options hardly change.
            finishing = min(free, self.most_free) ** 3 / (8 if free > 0.9 * former else 1)
            if (spent > finishing and not is_thinning) or spent > 1e12:
                self._finish(C)
                break
            budget, spent = spent, 2 * spent
        return self._certify(C)

    def _finish(self, C: float) -> None:
        """The active set on the terms with several options in use or near it, widened until no
        other term would move. One more term, which cannot move, stands for all those others."""
        _, point, gain, direction = self.programme
        chosen = np.zeros(len(point), dtype=bool)
        for count in range(MOST_ROUNDS):
            B = self._columns()
            f = self.gram.multiply(C * B) + self.intercept[:, None]
            lead, spare = _leads(self.programme, self.mass, f)
            rho, accepted = self._tolerances(C, B)
            if count and lead[~chosen].max(initial=0) <= accepted:
                return
            # Where the classes overlap so much that terms tie in droves, some of them will do.
            is_crowded = spare.sum() > self.most_free
            if count < 4 or is_crowded:
                chosen &= spare > 0
            chosen |= (spare > 0) & ~is_crowded
            more = max(80, int(np.count_nonzero(chosen)) // 4)
            order = np.argsort(np.where(chosen, np.inf, -lead), kind="stable")
            if is_crowded:
                more = max(1, int(np.searchsorted(np.cumsum(spare[order] + 1), self.most_free)))
            chosen[order[:more]] = True

            own, points = np.flatnonzero(chosen), point[chosen]
            mass, gains, directions = (
                np.concatenate([each[own], np.zeros_like(each[:1])])
                for each in (self.mass, gain, direction)
            )
            mass[-1, 1], gains[-1, 1] = 1.0, np.inf
            directions[-1, 1] = B.sum(axis=1) - np.einsum("to,toj->j", mass, directions)
            require_square_memory(max(len(own), int(spare[own].sum())), copies=4.2)
            block = self.gram.kernel_features[points]
            part = Programme(block @ block.T, np.arange(len(mass)) % len(own), gains, directions)
            free = np.count_nonzero(mass) + len(B) * block.shape[1]
            state = State.of(mass, len(B), len(own), free)
            state.f[:] = f[:, points] + C * rho * B.sum(axis=1)[:, None]
            size = _factor_free_options(part, state, rho)
            maximise(part, state, rho, C, accepted, self.intercept, size)
            self.mass[own] = np.maximum(mass[:-1], 0)


def solve_multicategory(
    gram: Gram,
    labels: IntArray,
    weight: FloatArray,
    terms: Terms,
    path: FloatArray,
    intercept: bool,
) -> Solutions:
    is_large = gram.n * terms.gains[0, :, 1:].size >= MANY_OPTIONS
    has_features = isinstance(gram, FeatureGram) or has_plain_features(gram)
    kind = FeatureDual if has_features and is_large else MulticategoryDual
    dual = kind(gram, labels, weight, terms, intercept)
    return Solutions.joined([dual.solve(C) for C in path.tolist()]).given_kernel(gram)
