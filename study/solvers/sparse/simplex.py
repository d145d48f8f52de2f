"""A simplex method for piecewise-linear losses under a weighted L1 penalty.

The objective is a sum of terms max(lower·v, upper·v). Variables v below `points` are residuals,
with one copy of the sample for each kink, and the rest are θ. At a vertex some are held at zero,
and the others, the basic ones, are linear in those: `tableau[q, p]` is the rate at which the basic
variable p moves with the held variable q.

Between rounds the tableau keeps only the rows of held residuals. They invert the basis, so each
round can write the rows of the few features that are worth trying. New L1 weights leave a vertex
feasible, so it starts the next problem. Ties would make steps of no length, and could cycle. So the
pivots see targets that are slightly spread, and the fit is then moved to the true ones. They
also see L1 weights that are slightly raised, each by its own share. Where many θ are optimal, that
picks one of the smallest, and the same one from any start.
"""

from copy import copy
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from ...numerics import FloatArray, IntArray, compiled
from ..box import kink_boxes
from ..certificate import best_intercept
from ..problem import BoxDual
from ..updated_cholesky import add_multiple
from .problem import DUST, LinearProblem, PenaltyWeights, PrimalDual
from .screening import Correlations, candidates, strongest

SPREAD = 1e-9
LEAST_CANDIDATES = 24
NEARLY = 0.8  # a feature whose correlation is below this share of its L1 weight is not tried
LEAST_RATE = 1e-10  # relative to its edge, a smaller rate is a zero that has gathered rounding
FLAT = 2e-14  # and so is a slope this far below the norm of the basic slopes


class Basis(NamedTuple):
    """`side` is the sign of each basic `value`, and says which slope applies where that is zero."""

    variable: IntArray
    value: FloatArray
    side: FloatArray


class Simplex:
    """The first `size` entries of `held`, and as many rows of `tableau`, are in use."""

    def __init__(self, problem: LinearProblem, spread: float = SPREAD) -> None:
        corners = problem.loss.corners
        assert corners
        self.copies = len(corners.kinks)
        self.z = np.tile(problem.z, self.copies) if self.copies > 1 else problem.z
        self.box = kink_boxes(problem.y, problem.weight, corners.kinks, corners.slopes[:, None])[0]
        features, points = self.z.shape
        value = self.box.target + spread * _scattered(points)
        self.basis = Basis(np.arange(points), value, np.where(value > 0, 1.0, -1.0))
        rows = min(features, points + _most_candidates(points))
        self.tableau, self.held, self.size = np.empty((rows, points)), np.empty(rows, np.int64), 0
        self.correlations = Correlations.of(problem, self.copies)
        self.tilt = 1 + spread * (1 + _scattered(features))

    def branch(self) -> Self:
        twin = copy(self)
        twin.basis = Basis(*(each.copy() for each in self.basis))
        twin.tableau, twin.held = np.empty_like(self.tableau), self.held.copy()
        twin.correlations = self.correlations._replace(latest=self.correlations.latest.copy())
        twin.tableau[: self.size] = self.tableau[: self.size]
        return twin

    def solve(self, penalties: PenaltyWeights) -> PrimalDual:
        theta, u = np.zeros(len(self.z)), np.empty(self.z.shape[1])
        state = self.tableau, self.held, self.size, self.basis, self.correlations
        self.size = _solve(self.z, self.box, penalties.l1 * self.tilt, *state, theta, u)
        return PrimalDual(theta, u.reshape(self.copies, -1).sum(axis=0) if self.copies > 1 else u)


@lru_cache(maxsize=16)
def _scattered(count: int) -> FloatArray:
    """Fixed numbers in [0, 1) with no pattern."""
    return np.asarray(np.sin(np.arange(1, count + 1)) * 1e5 % 1)


@compiled
def _most_candidates(size: int) -> int:
    return LEAST_CANDIDATES + size // 4


@compiled
def _selected(basis: Basis, points: int) -> IntArray:
    return np.asarray(basis.variable[basis.variable >= points] - points)


@compiled
def _add_features(
    z: FloatArray, tableau: FloatArray, held: IntArray, size: int, basis: Basis, features: IntArray
) -> None:
    """A feature lowers the basic residuals itself, and moves θ so as to keep the held ones."""
    points = z.shape[1]
    rows, at_held = tableau[size : size + features.size], np.empty((features.size, size))
    for k, feature in enumerate(features):
        held[size + k] = points + feature
        for q in range(size):
            at_held[k, q] = z[feature, held[q]]
    if at_held.size:
        np.dot(at_held, tableau[:size], rows)
    else:
        rows[:] = 0.0
    places = np.flatnonzero(basis.variable < points)
    residuals = basis.variable[places]
    for k, feature in enumerate(features):
        for i in range(places.size):
            rows[k, places[i]] -= z[feature, residuals[i]]


@compiled
def _drop_features(tableau: FloatArray, held: IntArray) -> int:
    """Move the held residuals to the front, and return their number."""
    points, size = tableau.shape[1], held.size
    for q in range(held.size - 1, -1, -1):
        if held[q] >= points:
            size -= 1
            held[q] = held[size]
            for p in range(points if size > q else 0):
                tableau[q, p] = tableau[size, p]
    return size


@compiled
def _find_dual(
    z: FloatArray,
    inverse: FloatArray,
    held: IntArray,
    basis: Basis,
    slopes: FloatArray,
    u: FloatArray,
) -> None:
    """The u of a basis, refined against z itself, which sheds the tableau's rounding."""
    points = z.shape[1]
    for p, variable in enumerate(basis.variable):
        if variable < points:
            u[variable] = slopes[p]
    if held.size:
        error = np.zeros(points)
        for q, value in enumerate(np.dot(inverse, slopes)):
            u[held[q]] = -value
        for p, variable in enumerate(basis.variable):
            if variable >= points:
                error[p] = np.dot(z[variable - points], u) - slopes[p]
        for q, value in enumerate(np.dot(inverse, error)):
            u[held[q]] += value


@compiled
def _find_primal(
    z: FloatArray,
    target: FloatArray,
    inverse: FloatArray,
    held: IntArray,
    basis: Basis,
    theta: FloatArray,
) -> FloatArray:
    """The θ of a basis at the true targets, less the intercept. Returns its residuals."""
    points, residual = z.shape[1], target.copy()
    places = np.flatnonzero(basis.variable >= points)
    for p in places:
        add_multiple(residual, -basis.value[p], z[basis.variable[p] - points])
    if held.size:
        correction, residual = np.dot(residual[held], inverse), target.copy()
        for p in places:
            feature, value = basis.variable[p] - points, basis.value[p] - correction[p]
            if abs(value) > DUST and feature < len(z) - 1:
                theta[feature] = value
                add_multiple(residual, -value, z[feature])
    return residual


@compiled
def _solve(
    z: FloatArray,
    box: BoxDual,
    l1: FloatArray,
    tableau: FloatArray,
    held: IntArray,
    size: int,
    basis: Basis,
    correlations: Correlations,
    theta: FloatArray,
    u: FloatArray,
) -> int:
    """Moves the state, writes θ and u, and returns the new size."""
    points = z.shape[1]
    lower, upper = np.empty(points + l1.size), np.empty(points + l1.size)
    for i in range(points):
        lower[i], upper[i] = box.lower[i], box.upper[i]
    for j in range(l1.size):
        lower[points + j], upper[points + j] = -l1[j], l1[j]
    budget = 100 * (points + min(points, l1.size)) + 1000
    features = strongest(
        correlations.latest, l1, _selected(basis, points), NEARLY, _most_candidates(size)
    )[0]
    for turn in range(budget):
        _add_features(z, tableau, held, size, basis, features)
        rows = size + features.size
        pivots = pivot_to_optimum(tableau[:rows], held[:rows], basis, lower, upper, budget)
        budget, size = budget - pivots, _drop_features(tableau, held[:rows])
        if turn and not pivots:
            break
        _find_dual(z, tableau[:size], held[:size], basis, basic_slopes(basis, lower, upper), u)
        features = candidates(
            correlations, z, u, l1, _selected(basis, points), NEARLY, _most_candidates(size)
        )
        if not features.size:
            break
    residual = _find_primal(z, box.target, tableau[:size], held[:size], basis, theta)
    theta[-1] = best_intercept(box, u, residual)
    return size


# Pivots. A step follows the steepest edge, and passes every kink until the objective stops falling,
# as Barrodale and Roberts's method for L1 regression does.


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
def _exchange(tableau: FloatArray, length2: FloatArray, q: int, p: int) -> None:
    """Release q and hold p. Edges keep their squared lengths by Goldfarb and Reid's recurrence."""
    edge = tableau[q].copy()
    overlap = np.dot(tableau, edge)
    inverse, own = 1 / edge[p], 1 + overlap[q]
    edge[p] = 0.0
    for k in range(len(tableau)):
        share = tableau[k, p] * inverse
        tableau[k, p] = -share
        length2[k] = max(length2[k] + share * (share * own - 2 * overlap[k]), 1 + share**2)
        overlap[k] = share
    for k in range(len(tableau)):
        share = overlap[k]
        for i in range(edge.size):
            tableau[k, i] -= share * edge[i]
    for i in range(edge.size):
        tableau[q, i] = edge[i] * inverse
    tableau[q, p], length2[q] = inverse, own * inverse**2


@compiled
def pivot_to_optimum(
    tableau: FloatArray,
    held: IntArray,
    basis: Basis,
    lower: FloatArray,
    upper: FloatArray,
    most: int,
) -> int:
    """Returns the number of pivots, which is 0 only at an optimum over these held variables."""
    if not held.size:
        return 0
    slopes = basic_slopes(basis, lower, upper)
    width = upper[basis.variable] - lower[basis.variable]
    gradient, rate = np.dot(tableau, slopes), np.empty(slopes.size)
    length2 = np.empty(held.size)
    for q in range(held.size):
        length2[q] = 1 + np.dot(tableau[q], tableau[q])
    least = FLAT * np.sqrt(np.dot(slopes, slopes))
    for count in range(most):
        q, direction, fall = _steepest_edge(gradient, length2, held, lower, upper, least)
        if q < 0:
            return count
        for i in range(rate.size):
            rate[i] = direction * tableau[q, i]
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
                gradient[k] += basis.side[i] * width[i] * tableau[k, i]
        released, leaving = held[q], slopes[p]
        slopes[p] = (upper if direction > 0 else lower)[released]
        along = gradient[q] + slopes[p]
        _exchange(tableau, length2, q, p)
        for k in range(held.size):
            gradient[k] += along * tableau[k, p]
        gradient[q] = along * tableau[q, p] - leaving
        held[q], basis.variable[p] = basis.variable[p], released
        basis.value[p], basis.side[p] = direction * step, direction
        width[p] = upper[released] - lower[released]
    return most
