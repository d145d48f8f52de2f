"""The box dual on some of the points at a time, so that K is never held whole.

A round takes the free points, and the bound ones that violate or come nearest to it. It solves on
those with their block of K, and updates every residual from the columns of the points that moved.
While more points violate than a round can take, it solves only roughly.
"""

import numpy as np

from ..kernels.column_gram import ColumnGram
from ..kernels.gram import Gram
from ..numerics import EPSILON, BoolArray, FloatArray, IntArray, compiled
from ..numerics.sorting import order_statistic
from .active_set import finish_by_active_set, subtract_rows, tolerance
from .certificate import intercept_range
from .coordinate_descent import rebalance
from .pair_descent import FEW_FREE, descend_by_pairs, steps_worth_a_factor
from .problem import DUST, BoxDual

# The budget of memory is fixed, so that no fit depends on the machine.
MOST_POINTS = 7000  # in a working set. Its block of K, with two copies to factor it, is 1.2 GB
CACHED_ENTRIES = 2**25  # of the free points' columns: 0.27 GB

LEAST_NEW, MOST_NEW, SHARE_NEW = 96, 2048, 1 / 16  # bound points in a round
MOST_DOUBTFUL = 3000
ROUGH_GAIN = 0.03
MOST_FINE_ROUNDS = 24


class ColumnCache:
    """Keeps the columns of free points, which move in every round."""

    def __init__(self, gram: ColumnGram) -> None:
        self.gram = gram
        self.columns = np.empty((min(CACHED_ENTRIES // gram.n, gram.n), gram.n))
        self.slot, self.owner = np.full(gram.n, -1), np.full(len(self.columns), -1)

    def keep(self, points: IntArray, free: BoolArray) -> None:
        """As many as there is room for, in place of those that are no longer free."""
        spare = ((self.owner < 0) | ~free[self.owner]).nonzero()[0]
        new = points[self.slot[points] < 0][: len(spare)]
        spare = spare[: len(new)]
        former = self.owner[spare]
        self.slot[former[former >= 0]] = -1
        self.slot[new], self.owner[spare] = spare, new
        self.gram.write_columns(new, self.columns, spare)

    def subtract(self, residual: FloatArray, points: IntArray, amounts: FloatArray) -> BoolArray:
        """Takes off the terms whose columns are kept, and says which are left."""
        slots = self.slot[points]
        kept = slots >= 0
        subtract_rows(residual, self.columns, slots[kept], int(kept.sum()), amounts[kept])
        return np.asarray(~kept)


class WorkingSets:
    """β is feasible, and `residual` is target - C Kβ. Both are kept from one C to the next."""

    few_free: float = FEW_FREE
    least_new = LEAST_NEW

    def __init__(self, gram: Gram, box: BoxDual, C: float, beta: FloatArray) -> None:
        self.gram, self.box, self.C, self.beta = gram, box, C, beta
        self.residual = box.target - C * gram.multiply(beta[None])[0]
        self.capacity = float((box.upper - box.lower).sum())
        self.cache = ColumnCache(gram) if isinstance(gram, ColumnGram) else None

    def solve(self, C: float, most_free: float = np.inf, first: BoolArray | None = None) -> bool:
        """Says whether β became optimal. It gives up if more than `most_free` points come free.

        `first` marks points that the first round must take, and it then takes few others.
        """
        box, beta, n = self.box, self.beta, self.gram.n
        guide, is_warm = self.residual, C != self.C  # a former margin shows who may change sides
        self.residual, self.C = box.target - C / self.C * (box.target - guide), C
        working, is_settled, fine_rounds = np.zeros(n, dtype=bool), False, 0
        for count in range(200 + n // 50):
            accepted = tolerance(beta, self.capacity, EPSILON * C * self.gram.scale)
            low, high = intercept_range(box, beta, guide, 0.0)
            free, size, lead, sides, violates = _standing(
                box, beta, guide, (low + high) / 2, accepted
            )
            if is_settled and not (violates & ~working).any():
                return True
            new = int(min(max(self.least_new, SHARE_NEW * n, size), MOST_NEW))
            if not (has_all_free := size + new <= MOST_POINTS):
                if count and low - high <= accepted:
                    return True
                free = _most_moving(free, lead, MOST_POINTS - new)
            is_fine = has_all_free and int(np.count_nonzero(violates)) <= new
            fine_rounds += is_fine
            if size > most_free or fine_rounds > MOST_FINE_ROUNDS:
                return False
            former, working = working, free.copy()
            if first is not None and not count:
                working |= first
                new = self.least_new
            for side in sides:
                _choose(side, new // 2, accepted, working)
            if fine_rounds > 3 and np.count_nonzero(working | former) <= MOST_POINTS:
                working |= former  # so that no point leaves and comes back for ever
            points = working.nonzero()[0]
            wanted = accepted / 10 if is_fine else None
            moved, is_settled = self._solve_on(points, size, wanted)
            is_settled &= has_all_free
            self._move(points, moved, is_fine or is_warm)
            guide = self.residual
        return False

    def _solve_on(
        self, points: IntArray, free: int, wanted: float | None
    ) -> tuple[FloatArray, bool]:
        """The β of these points, and whether it is exact. Pairs get about the time that the
        active set would take, which then finishes."""
        K, scale = self.gram.block(points), self.gram.scale
        box = BoxDual(*(values[points] for values in self.box))
        beta, residual = self.beta[points], self.residual[points]
        if free > self.few_free or not self.beta.any():
            low, high = intercept_range(box, beta, residual, 0.0)
            goal = wanted or ROUGH_GAIN * (low - high)
            budget = steps_worth_a_factor(len(points), min(free, len(points)))
            if descend_by_pairs(K, scale, box, self.C, beta, residual, goal, budget):
                return beta, wanted is not None
        return finish_by_active_set(K, scale, box, self.C, beta, residual), True

    def _move(self, points: IntArray, moved: FloatArray, may_keep: bool) -> None:
        amounts = self.C * (moved - self.beta[points])
        self.beta[points] = moved
        points, amounts = points[amounts != 0], amounts[amounts != 0]
        if self.cache:
            if may_keep:
                free = is_free(self.box, self.beta)
                self.cache.keep(points[free[points]], free)
            left = self.cache.subtract(self.residual, points, amounts)
            points, amounts = points[left], amounts[left]
        if len(points):
            change = np.zeros((1, self.gram.n))
            change[0, points] = amounts
            self.residual -= self.gram.multiply(change)[0]


@compiled
def _standing(
    box: BoxDual, beta: FloatArray, residual: FloatArray, intercept: float, accepted: float
) -> tuple[BoolArray, int, FloatArray, FloatArray, BoolArray]:
    """The free points and their number, each residual's lead over theirs or else over `intercept`,
    the violations of the points that can rise and of those that can fall, and who violates."""
    n, size, total = beta.size, 0, 0.0
    free, violates = np.empty(n, np.bool_), np.empty(n, np.bool_)
    lead, sides = np.empty(n), np.empty((2, n))
    for i in range(n):
        # A box can hold zero, where every point starts.
        free[i] = (box.lower[i] < beta[i]) & (beta[i] < box.upper[i]) & (beta[i] != 0)
        if free[i]:
            size, total = size + 1, total + residual[i]
    level = total / size if size else intercept
    for i in range(n):
        lead[i] = residual[i] - level
        sides[0, i] = lead[i] if (beta[i] < box.upper[i]) != free[i] else -np.inf
        sides[1, i] = -lead[i] if (beta[i] > box.lower[i]) != free[i] else -np.inf
        violates[i] = max(sides[0, i], sides[1, i]) > accepted
    return free, size, lead, sides, violates


@compiled
def _choose(violation: FloatArray, count: int, accepted: float, chosen: BoolArray) -> None:
    """Marks those that violate most or come nearest to it. Of too many violators it takes an even
    spread, since the worst lie together, and a fit to them alone swings too far."""
    points, finite = np.empty(violation.size, np.int64), np.empty(violation.size)
    among = known = worst = 0
    for i in range(violation.size):
        points[among], finite[known] = i, violation[i]
        among, known = among + (violation[i] > accepted), known + (violation[i] > -np.inf)
    if among >= count:
        for i in points[:among]:
            worst = i if violation[i] > violation[worst] else worst
        chosen[worst] = True
        _spread(points[:among], count - 1, chosen)
        return
    _spread(points[:among], among, chosen)
    least = order_statistic(finite[:known], max(known - count, 0)) if known else np.inf
    near = 0
    for i in range(violation.size):
        points[near] = i
        near += (least <= violation[i]) & (violation[i] <= accepted)
    _spread(points[:near], min(count - among, near), chosen)


@compiled
def _spread(points: IntArray, count: int, chosen: BoolArray) -> None:
    for k in range(count):
        chosen[points[k * points.size // count]] = True


def _most_moving(free: BoolArray, lead: FloatArray, count: int) -> BoolArray:
    """The free points whose residuals are farthest from the others', on either side."""
    points = free.nonzero()[0]
    kept = np.zeros(len(free), dtype=bool)
    kept[points[np.argsort(-np.abs(lead[points]), kind="stable")[:count]]] = True
    return kept


def after_interior_fit(gram: Gram, box: BoxDual, C: float, coef: FloatArray) -> WorkingSets:
    return WorkingSets(gram, box, C, _snapped(box, coef / C))


def from_interior_fit(gram: Gram, box: BoxDual, C: float, coef: FloatArray) -> FloatArray | None:
    """An optimal vertex, or None if too many points are in doubt.

    Those go to their bounds first, since it is cheaper to release a few than to bind many.
    """
    beta = _snapped(box, coef / C)
    doubtful, carried = is_free(box, beta), 0.0
    if doubtful.sum() > MOST_DOUBTFUL:
        return None
    for i in sorted(np.flatnonzero(doubtful), key=lambda i: gram.x[i, 0]):
        wanted, low, high = beta[i] + carried, box.lower[i], box.upper[i]
        beta[i] = low if wanted < (low + high) / 2 else high
        carried = wanted - beta[i]
    for i in np.flatnonzero(doubtful):
        wanted = beta[i] + carried
        beta[i] = min(max(wanted, box.lower[i]), box.upper[i])
        carried = wanted - beta[i]
    sets = WorkingSets(gram, box, C, beta)
    return sets.beta if sets.solve(C, MOST_DOUBTFUL, doubtful) else None


def is_free(box: BoxDual, beta: FloatArray) -> BoolArray:
    return np.asarray((box.lower < beta) & (beta < box.upper))


def _snapped(box: BoxDual, beta: FloatArray) -> FloatArray:
    """Put on its bound whatever is within dust of it, and let the others make up."""
    dust = DUST * np.abs(beta).max()
    beta = np.where(beta - box.lower < dust, box.lower, beta)
    beta = np.where(box.upper - beta < dust, box.upper, beta)
    if abs(beta.sum()) > 1e-6 * dust:
        rebalance(box, beta)
    return beta
