"""The multicategory dual for explicit features, by ascent on one term at a time.

Its symbols are those of `multicategory`, with K = x x' and the weights V = C B x. Where the ascent
would take longer to settle than the active set would, that finishes on the terms still in doubt.
If those are a crowd, an interior point goes first.
"""

from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import LinAlgError, lapack

from ..fit_status import CERTIFIED_GAP
from ..kernels.gram import Gram
from ..kernels.low_rank_gram import FeatureGram, has_plain_features
from ..losses.multicategory import Terms
from ..numerics import FloatArray, IntArray, compiled, require_square_memory
from ..numerics.lanes import aligned_zeros, inlined, rows_add, rows_dot
from .active_set import MOST_WITHOUT_LAPACK
from .dual_ascent import in_runs
from .multicategory import MulticategoryDual, Programme, State, maximise
from .multicategory_interior import TiedTerms
from .problem import Solutions
from .updated_cholesky import RIDGE

MANY_OPTIONS = 600  # below this, the active set alone is quick enough
SETTLED = 3e-11
MOST_ROUNDS = 60
FIRST_PASSES = 6.0
MOST_PRODUCTS = 2**23  # of two features at a point, which an interior point holds
FEW_SATURATED = 0.2  # of the terms in use


class Options(NamedTuple):
    """But for a constant in each term, an option is worth gain + sign·f[row]. A row is a class, or
    k for the mean of f. Mass that goes to an option takes `share` of itself from its row of B."""

    row: IntArray
    sign: FloatArray
    share: FloatArray

    @classmethod
    def of(cls, terms: Terms, labels: IntArray, term: IntArray) -> Self:
        """A direction leads from the true class to a rival, or between one class and the mean."""
        directions, k = terms.directions, len(terms.directions)
        if np.abs(directions).max() == 1:
            row, sign = directions.argmin(axis=-1), np.ones(directions.shape[:2])
            row[..., 0] = np.arange(k)[:, None]
        else:
            row = np.abs(directions).argmax(axis=-1)
            sign = -np.sign(np.take_along_axis(directions, row[..., None], -1)[..., 1, 0])
            row[..., 0] = k
        return cls(
            row[labels, term].astype(np.uint32), sign[labels, term], np.append(np.ones(k), -1 / k)
        )


@inlined
def _project(wanted: FloatArray, count: int, total: float) -> None:
    """Onto the masses that add to `total`, by Michelot's method."""
    level, size = -np.inf, 0
    while True:
        excess, former, size = -total, size, 0
        for k in range(count):
            excess += wanted[k] if wanted[k] > level else 0.0
            size += wanted[k] > level
        if size == former:
            break
        level = max(level, excess / size)
    for k in range(count):
        wanted[k] = max(wanted[k] - level, 0.0) if size > 1 else total * (wanted[k] > level)


@compiled
def _ascend(
    x: FloatArray,
    stiffness: FloatArray,
    options: Options,
    programme: Programme,
    capacity: FloatArray,
    mass: FloatArray,
    V: FloatArray,
    intercept: FloatArray,
    C: float,
    accepted: float,
    budget: float,
) -> float:
    """Returns 0 if it settled within a budget of multiplications, and else its last worst lead.

    The last column of x is a constant, and that of V holds the intercept and the pull on Σ_i B_i.
    An empty option that is far behind is set aside until the rest have gained a digit, and so is a
    term that has one option left."""
    (_, point, gain, _), (row, sign, share) = programme, options
    (terms, width), classes, constant = mass.shape, intercept.size, x[0, -1]
    live, counts = np.empty((terms, width), np.uint32), np.empty(terms, np.int64)
    active, worth, wanted = np.empty(terms, np.int64), np.empty(width), np.empty(width)
    state, former, worst, goal, size = 1, np.inf, 0.0, 0.0, 0
    while budget > 0:
        is_whole = worst <= goal
        if is_whole:
            size = terms
            for term in range(terms):
                active[term], counts[term] = term, width
                for option in range(width):
                    live[term, option] = option
        order, state = in_runs(active[:size], state)
        worst = 0.0
        for each in order:
            term = np.uint64(each)  # type: ignore[assignment]
            i, count, best, least = point[term], counts[term], -np.inf, np.inf
            budget -= count * (2 * x.shape[1] + 50)
            for k in range(count):
                option = live[term, k]
                worth[k] = gain[term, option] + sign[term] * rows_dot(V, row[term, option], x, i)
                best = max(best, worth[k])
                least = min(least, worth[k] if mass[term, option] > 0 else np.inf)
            if best > least:
                worst, step = max(worst, best - least), 1.5 / stiffness[i]
                for k in range(count):
                    wanted[k] = mass[term, live[term, k]] + step * (worth[k] - best)
                _project(wanted, count, capacity[term])
                for k in range(count):
                    option = live[term, k]
                    change = mass[term, option] - wanted[k]
                    if change != 0:
                        mass[term, option], j = wanted[k], row[term, option]
                        rows_add(V, j, x, i, C * sign[term] * share[j] * change)
            counts[term] = 0
            for k in range(count):
                option = live[term, counts[term]] = live[term, k]
                counts[term] += (mass[term, option] > 0) | (worth[k] >= least - former)
        count, size = size, 0
        for k in range(count):
            active[size] = active[k]
            size += counts[active[k]] > 1
        mean = 0.0
        for j in range(classes):
            mean += V[j, -1] / classes
        for j in range(classes):
            shift = constant * (V[j, -1] - mean) - intercept[j]
            intercept[j] += shift
            V[j, -1] += shift / constant if shift else 0.0
            worst = max(worst, abs(shift))
        former, budget = worst / 4, budget - 1000
        if is_whole:
            if worst <= accepted:
                return 0.0
            goal = max(worst / 10, accepted / 2)
    return max(worst, accepted)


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

    def __init__(
        self, gram: Gram, labels: IntArray, weight: FloatArray, terms: Terms, has_intercept: bool
    ) -> None:
        super().__init__(gram, labels, weight, terms, has_intercept)
        self.former_C, features = 0.0, gram.kernel_features
        self.options = Options.of(terms, labels[self.programme.point], self.term)
        self.x = aligned_zeros(gram.n, features.shape[1] + 1, float)
        self.x[:, : features.shape[1]] = features

    @property
    def most_free(self) -> int:
        """A few times the number of free options at a vertex."""
        return 4 * len(self.intercept) * (int(self.gram.kernel_features.shape[1]) + 1) + 50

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
        spent = budget = first = FIRST_PASSES * self.mass.size * (2 * self.x.shape[1] + 50)
        free, lead, inside = self.mass.size, np.inf, self.cost_inside
        while latest := self._ascend(C, budget):
            former, free = free, int(np.count_nonzero(self.mass)) - len(self.mass)
            gained, lead = np.log(lead / latest), latest
            if free > self.most_free and inside < np.inf:
                is_slow = budget * np.log(lead / SETTLED) > gained * inside
                if spent > (0.2 if is_slow else 2) * inside:
                    self._restart_inside(C)
                    inside, budget = np.inf, first
                    continue
            else:
                is_thinning = self.most_free < free < 0.8 * former
                # It costs little more than one factor, once the free options hardly change.
                finishing = min(free, self.most_free) ** 3 / (8 if free > 0.9 * former else 1)
                if (spent > finishing and not is_thinning) or spent > 1e12:
                    self._finish(C)
                    break
            budget, spent = spent, 2 * spent
        return self._certify(C)

    def _ascend(self, C: float, budget: float) -> float:
        x, lengths, B = self.x, self.gram.diagonal, self._columns()
        pull = (0.02 * C * lengths.mean() + 0.025 / self.capacity.mean()) * self.has_intercept
        x[:, -1] = constant = np.sqrt(pull / C)
        V = aligned_zeros(len(B) + 1, x.shape[1], float)
        V[:-1] = C * (B @ x)
        self.intercept -= self.intercept.mean()
        V[:-1, -1] += self.intercept / (constant or 1.0)
        row, _, share = self.options
        stiffness = (C * lengths + pull) * share[row[0, :2]].mean()
        accepted = min(SETTLED, 10 * self._tolerances(C, B)[1])
        problem = x, stiffness, self.options, self.programme, self.capacity
        return _ascend(*problem, self.mass, V, self.intercept, C, accepted, budget)

    @property
    def cost_inside(self) -> float:
        """Of an interior point, in the units of the ascent's budget."""
        k, (n, rank) = len(self.intercept), self.gram.kernel_features.shape
        if n * rank**2 > 2 * MOST_PRODUCTS:
            return np.inf
        return float(1e3 * n * k**2 + n * (k * rank) ** 2 + (k * rank) ** 3 + 2e7)

    def _restart_inside(self, C: float) -> None:
        """If rounding defeats it, the masses stay as they are."""
        x, (row, sign, _) = self.gram.kernel_features, self.options
        ridge = np.full(x.shape[1], 1 / C)
        if self.has_intercept:
            x, ridge = np.column_stack([x, np.ones(len(x))]), np.append(ridge, 0.0)
        _, point, gain, _ = self.programme
        tied = TiedTerms(x, ridge, len(self.intercept), row.T.astype(int, order="C"), sign, point)
        with suppress(LinAlgError, FloatingPointError), np.errstate(all="raise", under="ignore"):
            mass, V = tied.solve(gain.T.copy(), self.capacity, self.mass.T, self._columns())
            self.mass[:], self.intercept[:] = mass.T, V[:, -1] * self.has_intercept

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
            if lead[~chosen].max(initial=0) <= accepted:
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
