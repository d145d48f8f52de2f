"""The box dual on a set of points that grows from none, with only their rows of K computed.

The members come first in an order of the solver's own, so their block is a corner of those rows,
and the solvers for a dense K work on it. The other points have β = 0. While many of those violate,
the members are solved only roughly, and then some of the violators join them.

`state` has a column for each point, and the rows target, lower, upper, β and residual, which is
target - C Kβ.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..kernels.base import Blockwise
from ..numerics import EPSILON, FloatArray, IntArray, compiled
from .active_set import finish_by_active_set, subtract_rows, tolerance
from .certificate import intercept_range
from .coordinate_descent import converge, gather_twins, rescale, steering_copy
from .pair_descent import descend_by_pairs
from .problem import BoxDual

BETA, RESIDUAL = 3, 4
# `notes` holds the ρ of the steering copy, or 0 while there is none, and whether pairs have proved
# slow. They only get slower as C grows.
RHO, STIFF = 0, 1
ROWS_AT_ONCE = 128
LEAST_NEW, SHARE_NEW = 32, 0.5  # points that join in a round, and their share of the members
NEARLY_ALL = 0.85
# Violations, in margins or, if C is small, in what one whole box can move a margin.
ROUGH, NEAR, CLOSE = 0.1, 0.05, 0.01
LEAST_FOR_DESCENT, SHARE_FOR_DESCENT = 48, 0.2  # free points, and their share of the members


@dataclass
class LeadingRows:
    """The first `size` rows of K on some of a sample's points."""

    K: FloatArray
    size: int
    points: IntArray
    blockwise: Blockwise | None

    @classmethod
    def none(cls, blockwise: Blockwise, points: IntArray) -> Self:
        """Memory that is never written costs nothing. The stride avoids cache-set collisions."""
        return cls(np.empty((len(points), (len(points) + 7) // 16 * 16 + 8)), 0, points, blockwise)

    @classmethod
    def whole(cls, K: FloatArray) -> Self:
        return cls(K, len(K), np.arange(len(K)), None)

    def extend(self, order: IntArray, end: int) -> None:
        """`order` is that of the points, and K's columns must already follow it."""
        assert self.blockwise
        others = self.points[order[self.size :]]
        left = self.blockwise.left.take(others[: end - self.size], axis=0)
        right = self.blockwise.right.take(others, axis=0)
        for done in range(0, len(left), ROWS_AT_ONCE):
            some, first = left[done : done + ROWS_AT_ONCE], self.size + done
            self.blockwise.write(some, right[done:], self.K[first : first + len(some)], first)
            fill_by_symmetry(self.K, first, first + len(some))
        self.size = end


def solve_on_growing_set(
    rows: LeadingRows, scale: float, box: BoxDual, path: FloatArray, twins: IntArray
) -> tuple[FloatArray, FloatArray]:
    """β and K c for each C."""
    K, n = rows.K, len(box.target)
    state, order = np.array([*box, np.zeros(n), box.target]), np.arange(n)
    betas, fitted = np.empty((len(path), n)), np.empty((len(path), n))
    steering, notes = np.empty(n * n, np.float32), np.zeros(2)
    for fit, C in enumerate(path.tolist()):
        is_fine, growth = fit > 0 or rows.size == n, C / path[fit - 1] if fit else 0.0
        while True:
            size = rows.size
            if is_fine:
                if not approach(K, scale, state, size, C, growth, steering, notes):
                    target, lower, upper, beta, residual = state[:, :size]
                    members = BoxDual(target, lower, upper)
                    beta[:] = finish_by_active_set(K, scale, members, C, beta, residual)
                record(K, state, order, size, C, twins, betas[fit], fitted[fit])
                if size == n:
                    break
            elif size and not solve_roughly(K, scale, state, size, C, notes):
                is_fine = True
                continue
            end, violators = make_room(K, state, order, size, C * scale, is_fine)
            if is_fine and not violators:
                break
            if end > size:
                rows.extend(order, end)
                notes[RHO] = 0.0
            growth = float(is_fine)
            is_fine |= end == n or (size > 0 and violators <= 4 + size // 32)
    return betas, fitted


@compiled
def approach(
    K: FloatArray,
    scale: float,
    state: FloatArray,
    size: int,
    C: float,
    growth: float,
    steering: FloatArray,
    notes: FloatArray,
) -> bool:
    """Bring the members so near their optimum that the active set has little left to do, and say
    whether it has nothing. `growth` is C over that of the last fit, or 0 if β is not a fit.

    `steering` is room for the copy of K that coordinate descent reads.
    """
    box = BoxDual(state[0, :size], state[1, :size], state[2, :size])
    beta, residual = state[BETA, :size], state[RESIDUAL, :size]
    if growth:
        rescale(box, beta, residual, growth)
    free, many = count_free(box, beta), LEAST_FOR_DESCENT + SHARE_FOR_DESCENT * size
    # A step of the active set costs about free², and one of pairs about size.
    if free <= many and (free**2 > 8 * size or not growth) and not notes[STIFF]:
        wanted = CLOSE * min(1.0, C * scale)
        notes[STIFF] = not descend_by_pairs(K, scale, box, C, beta, residual, wanted, 2 * size)
        free = count_free(box, beta)
    if free <= many:
        return False
    copy = steering[: size * size].reshape(size, size)
    notes[RHO] = notes[RHO] or steering_copy(K, scale, copy)
    return converge(K, scale, copy, notes[RHO], box, C, beta, residual)


@compiled
def count_free(box: BoxDual, beta: FloatArray) -> int:
    """A box can hold zero, where every point starts."""
    count = 0
    for i in range(beta.size):
        count += (box.lower[i] < beta[i]) & (beta[i] < box.upper[i]) & (beta[i] != 0)
    return count


@compiled
def record(
    K: FloatArray,
    state: FloatArray,
    order: IntArray,
    size: int,
    C: float,
    twins: IntArray,
    beta: FloatArray,
    fitted: FloatArray,
) -> None:
    """Write β and K c in the sample's order. K c comes from the coefficients alone, as a
    certificate needs it, and renews the residuals."""
    h, rows, amounts, count = np.zeros(order.size), np.empty(size, np.int64), np.empty(size), 0
    if twins.size:
        for i in range(size):
            rows[i] = twins[order[i]]
        gather_twins(BoxDual(state[0], state[1], state[2]), rows, state[BETA, :size])
    for i in range(size):
        state[BETA, i] = min(max(state[BETA, i], state[1, i]), state[2, i])
        rows[count], amounts[count] = i, -C * state[BETA, i]
        count += state[BETA, i] != 0
    subtract_rows(h, K, rows, count, amounts)
    for i in range(h.size):
        beta[order[i]], fitted[order[i]] = state[BETA, i], h[i]
        state[RESIDUAL, i] = state[0, i] - h[i]


@compiled
def make_room(
    K: FloatArray, state: FloatArray, order: IntArray, size: int, reach: float, is_solved: bool
) -> tuple[int, int]:
    """Swap those who should join with the points just after the members. Returns the new size, and
    the number of violators. `reach` is C times K's scale."""
    places, violators = newcomers(state, size, reach)
    if is_solved and not violators:
        return size, 0
    if size + places.size > NEARLY_ALL * order.size:
        return order.size, violators
    for k in range(places.size):
        order[size + k], order[places[k]] = order[places[k]], order[size + k]
    swap_columns(state, size, places)
    swap_columns(K[:size], size, places)
    return size + places.size, violators


@compiled
def solve_roughly(
    K: FloatArray, scale: float, state: FloatArray, size: int, C: float, notes: FloatArray
) -> bool:
    """By pairs, with every residual kept current. Says whether they got there."""
    box, beta = BoxDual(state[0, :size], state[1, :size], state[2, :size]), state[BETA, :size]
    rows, amounts, count = np.empty(size, np.int64), beta.copy(), 0
    residual, wanted = state[RESIDUAL, :size], ROUGH * min(1.0, C * scale)
    notes[STIFF] = not descend_by_pairs(K, scale, box, C, beta, residual, wanted, 4 * size)
    for i in range(size):
        rows[count], amounts[count] = i, C * (beta[i] - amounts[i])
        count += amounts[count] != 0
    width = K.shape[1]
    from_others = K.reshape(-1)[size : size + size * width].reshape(size, width)
    subtract_rows(state[RESIDUAL, size:], from_others, rows, count, amounts)
    return not notes[STIFF]


@compiled
def newcomers(state: FloatArray, size: int, reach: float) -> tuple[IntArray, int]:
    """The places of the points that should join, which rise, and the number of violators.

    Of too many it takes a spread from each side, with more of the worse ones: the worst lie
    together, and a fit to them alone swings too far. Of few it takes their near rivals too.
    """
    box, beta, residual = BoxDual(state[0], state[1], state[2]), state[BETA], state[RESIDUAL]
    n, capacity, intercept, violators = beta.size, 0.0, 0.0, 0
    for i in range(n):
        capacity += box.upper[i] - box.lower[i]
    accepted = tolerance(beta, capacity, EPSILON * reach)
    if size:
        low, high = intercept_range(box, beta[:size], residual, 0.0)
        intercept = (low + high) / 2
    violation, side = np.empty(n), np.empty(n, np.int64)
    for i in range(size, n):
        lead = residual[i] - intercept
        side[i] = (box.upper[i] > 0) & ((lead > 0) | (box.lower[i] == 0))
        violation[i] = lead if side[i] else -lead
        if box.lower[i] == box.upper[i]:
            violation[i] = -np.inf
        violators += violation[i] > accepted
    most = max(LEAST_NEW, SHARE_NEW * size)
    least = -NEAR * min(1.0, reach) if violators <= most / 2 else accepted
    least = least if size else -np.inf  # so that the first members have both sides
    counts, totals, urge = np.zeros(2), np.zeros(2), np.empty(n)
    for i in range(size, n):
        urge[i] = (max(violation[i], 0.0) + 0.02) * (violation[i] > least)
        counts[side[i]] += violation[i] > least
        totals[side[i]] += urge[i]
    rate, credit = np.empty(2), np.zeros(2)
    for s in range(2):
        rate[s] = max(most / 2, most - counts[1 - s]) / totals[s]
    places, count = np.empty(n - size, np.int64), 0
    for i in range(size, n):
        if urge[i]:
            credit[side[i]] += rate[side[i]] * urge[i]
            if credit[side[i]] > 0 or (violators <= most and violation[i] > accepted):
                credit[side[i]] -= 1
                places[count] = i
                count += 1
    return places[:count], violators


@compiled
def swap_columns(rows: FloatArray, first: int, places: IntArray) -> None:
    for i in range(len(rows)):
        row = rows[i]
        for k in range(places.size):
            here, there = np.uint64(first + k), np.uint64(places[k])
            row[here], row[there] = row[there], row[here]


@compiled
def fill_by_symmetry(K: FloatArray, first: int, end: int) -> None:
    """The rows from `first` to `end`, up to the column `first`."""
    for start in range(0, first, 8):
        for i in range(np.uint64(first), np.uint64(end)):
            for j in range(np.uint64(start), np.uint64(min(start + 8, first))):
                K[i, j] = K[j, i]
