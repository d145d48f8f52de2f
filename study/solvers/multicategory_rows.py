"""The multicategory dual for explicit features, by ascent on one term at a time.

Its symbols are those of `multicategory`, with K = x x' and the weights V = C B x. Where the ascent
would take longer to settle than the active set would, that finishes on the terms still in doubt.
"""

import numpy as np

from ..fit_status import CERTIFIED_GAP
from ..kernels.gram import Gram
from ..kernels.low_rank_gram import FeatureGram, has_plain_features
from ..losses.multicategory import Terms
from ..numerics import FloatArray, IntArray, compiled, require_square_memory
from .dual_ascent import in_runs
from .multicategory import MulticategoryDual, Programme, State, maximise
from .problem import Solutions

MANY_OPTIONS = 1000  # below this, the active set alone is as quick
SETTLED = 3e-11
MOST_ROUNDS = 60
SHORT_ROW = 24  # up to which a call of BLAS costs more than it saves


@compiled
def _ascend(
    x: FloatArray,
    lengths: FloatArray,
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
    _, point, gain, direction = programme
    (terms, options), (classes, rank) = mass.shape, V.shape
    live, counts = np.empty((terms, options), np.int64), np.empty(terms, np.int64)
    f, moved, worth = np.zeros(classes), np.zeros(classes), np.empty(options)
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
            for j in range(classes):
                is_needed = False
                for k in range(count):
                    is_needed |= direction[term, live[term, k], j] != 0
                if is_needed:
                    value = intercept[j] + pull * total[j]
                    if rank > SHORT_ROW:
                        value += np.dot(V[j], x[i])
                    else:
                        for column in range(rank):
                            value += V[j, column] * x[i, column]
                    f[j] = value
                    budget -= 2 * rank + 100
            for repeat in range(count - 1):
                best, least, source = 0, np.inf, 0
                for k in range(count):
                    value = gain[term, live[term, k]]
                    for j in range(classes):
                        value -= direction[term, live[term, k], j] * f[j]
                    worth[k] = value
                    best = k if value > worth[best] else best
                    if value < least and mass[term, live[term, k]] > 0:
                        least, source = value, k
                lead, to, away = worth[best] - least, live[term, best], live[term, source]
                if not repeat:
                    worst = max(worst, lead)
                if lead <= (worst / 10 if repeat else 0):
                    break
                stiffness, length = C * lengths[i] + pull, 0.0
                for j in range(classes):
                    length += (direction[term, to, j] - direction[term, away, j]) ** 2
                amount = min(1.4 * lead / (stiffness * length), mass[term, away])
                mass[term, to] += amount
                mass[term, away] -= amount
                for j in range(classes):
                    change = amount * (direction[term, to, j] - direction[term, away, j])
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


class FeatureDual(MulticategoryDual):
    """It holds only the block of K for the terms in doubt, unless a fit misses its gap."""

    @property
    def most_free(self) -> int:
        """A few times the number of free options at a vertex."""
        return 4 * len(self.intercept) * (int(self.gram.kernel_features.shape[1]) + 1) + 50

    def solve(self, C: float) -> Solutions:
        best = super().solve(C)
        if best.gap[0] > CERTIFIED_GAP:
            vars(self).pop("state", None)  # whose pivots are out of date
            best.keep_better(0, super()._attempt(C))
        return best

    def _attempt(self, C: float) -> Solutions:
        x, lengths = np.ascontiguousarray(self.gram.kernel_features), self.gram.diagonal
        pull = 0.03 * C * lengths.mean() + 0.025 / self.capacity.mean()
        pull *= self.has_intercept
        spent = budget = 6.0 * self.mass.size * (2 * x.shape[1] + 100)
        free = self.mass.size
        while True:
            B = self._columns()
            accepted = min(SETTLED, 10 * self._tolerances(C, B)[1])
            start = self.programme, self.mass, C * (B @ x), B.sum(axis=1), self.intercept
            if _ascend(x, lengths, *start, C, pull, accepted, budget):
                break
            former, free = free, int(np.count_nonzero(self.mass)) - len(self.mass)
            is_thinning = self.most_free < free < 0.8 * former
            if (spent > min(free, self.most_free) ** 3 and not is_thinning) or spent > 1e12:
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
            require_square_memory(max(len(own), int(spare[own].sum())), copies=2.2)
            block = self.gram.kernel_features[points]
            part = Programme(block @ block.T, np.arange(len(mass)) % len(own), gains, directions)
            free = np.count_nonzero(mass) + len(B) * block.shape[1]
            state = State.of(mass, len(B), len(own), free)
            state.f[:] = f[:, points] + C * rho * B.sum(axis=1)[:, None]
            maximise(part, state, rho, C, accepted, self.intercept)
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
