"""The pivots of a simplex method for a sum of terms max(lower·v, upper·v).

Each variable v is the residual of a point or a coefficient θ. At a vertex some are held at zero,
and the others, the basic ones, are linear in those: `table[q, p]` is the rate at which the basic
variable p moves with the held variable q. A step follows the steepest edge, and passes every kink
until the objective stops falling, as Barrodale and Roberts's method for L1 regression does.
"""

from typing import NamedTuple

import numpy as np

from ...numerics import FloatArray, IntArray, compiled

LEAST_RATE = 1e-10  # relative to its edge, a smaller rate is a zero that has gathered rounding
FLAT = 2e-14  # and so is a slope this far below the norm of the basic slopes


class Basis(NamedTuple):
    """`side` is the sign of each basic `value`, and says which slope applies where that is zero."""

    variable: IntArray
    value: FloatArray
    side: FloatArray


@compiled
def basic_slopes(basis: Basis, lower: FloatArray, upper: FloatArray) -> FloatArray:
    slopes = np.empty(basis.side.size)
    for p, variable in enumerate(basis.variable):
        slopes[p] = upper[variable] if basis.side[p] > 0 else lower[variable]
    return slopes


@compiled
def _steepest_edge(
    gradient: FloatArray,
    length2: FloatArray,
    held: IntArray,
    lower: FloatArray,
    upper: FloatArray,
    least: float,
) -> tuple[int, float, float]:
    """The held variable to release, its direction, and the rate at which the objective falls."""
    best, steepest, direction, fall = -1, least**2, 0.0, 0.0
    for q in range(held.size):
        rising, sinking = -gradient[q] - upper[held[q]], gradient[q] + lower[held[q]]
        gain = max(rising, sinking, 0.0)
        if gain**2 > steepest * length2[q]:
            best, steepest, fall = q, gain**2 / length2[q], gain
            direction = 1.0 if rising > 0 else -1.0
    return best, direction, fall


@compiled
def _kinks_passed(
    basis: Basis, rate: FloatArray, width: FloatArray, fall: float, least: float
) -> IntArray:
    """The basic variables that reach zero while the objective falls, in their order."""
    places, times = np.empty(rate.size, np.int64), np.empty(rate.size)
    count, limit = 0, np.inf
    for p in range(rate.size):
        speed, distance = -basis.side[p] * rate[p], max(basis.side[p] * basis.value[p], 0.0)
        if (speed > least) & (distance <= limit * speed):
            places[count], times[count] = p, distance / speed
            if speed * width[p] >= fall:
                limit = times[count]
            count += 1
    near = 0
    for k in range(count):
        places[near], times[near] = places[k], times[k]
        near += times[k] <= limit
    order = places[np.argsort(times[:near])] if near > 1 else places[:near]
    left = fall
    for k in range(near):
        left -= abs(rate[order[k]]) * width[order[k]]
        if left <= 1e-12 * fall:
            return order[: k + 1]
    return order


@compiled
def _exchange(table: FloatArray, length2: FloatArray, q: int, p: int) -> None:
    """Release q and hold p. Edges keep their squared lengths by Goldfarb and Reid's recurrence."""
    edge = table[q].copy()
    overlap = np.dot(table, edge)
    inverse, own = 1 / edge[p], 1 + overlap[q]
    edge[p] = 0.0
    for k in range(len(table)):
        share = table[k, p] * inverse
        table[k, p] = -share
        length2[k] = max(length2[k] + share * (share * own - 2 * overlap[k]), 1 + share**2)
        overlap[k] = share
    for k in range(len(table)):
        share = overlap[k]
        for i in range(edge.size):
            table[k, i] -= share * edge[i]
    for i in range(edge.size):
        table[q, i] = edge[i] * inverse
    table[q, p], length2[q] = inverse, own * inverse**2


@compiled
def pivot_to_optimum(
    table: FloatArray, held: IntArray, basis: Basis, lower: FloatArray, upper: FloatArray, most: int
) -> int:
    """Returns the number of pivots, which is 0 only at an optimum over these held variables."""
    if not held.size:
        return 0
    slopes = basic_slopes(basis, lower, upper)
    width = upper[basis.variable] - lower[basis.variable]
    gradient, rate = np.dot(table, slopes), np.empty(slopes.size)
    length2 = np.empty(held.size)
    for q in range(held.size):
        length2[q] = 1 + np.dot(table[q], table[q])
    least = FLAT * np.sqrt(np.dot(slopes, slopes))
    for count in range(most):
        q, direction, fall = _steepest_edge(gradient, length2, held, lower, upper, least)
        if q < 0:
            return count
        for i in range(rate.size):
            rate[i] = direction * table[q, i]
        passed = _kinks_passed(basis, rate, width, fall, LEAST_RATE * np.sqrt(length2[q]))
        if not passed.size:  # the objective is bounded, so this fall is rounding
            return count
        p = passed[-1]
        step = max(-basis.value[p] / rate[p], 0.0)
        for i in range(rate.size):
            basis.value[i] += step * rate[i]
        for i in passed[:-1]:
            basis.side[i] = -basis.side[i]
            slopes[i] = (upper if basis.side[i] > 0 else lower)[basis.variable[i]]
            for k in range(held.size):
                gradient[k] += basis.side[i] * width[i] * table[k, i]
        released, leaving = held[q], slopes[p]
        slopes[p] = (upper if direction > 0 else lower)[released]
        along = gradient[q] + slopes[p]
        _exchange(table, length2, q, p)
        for k in range(held.size):
            gradient[k] += along * table[k, p]
        gradient[q] = along * table[q, p] - leaving
        held[q], basis.variable[p] = basis.variable[p], released
        basis.value[p], basis.side[p] = direction * step, direction
        width[p] = upper[released] - lower[released]
    return most
