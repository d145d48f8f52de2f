"""Piecewise-linear losses under a weighted L1 penalty, which make a linear programme.

Variables below `points` are residuals, with one copy of the sample for each kink, and the rest are
θ. Between rounds the table keeps only the rows of held residuals. They invert the basis, so each
round can write the rows of the few features that are worth trying. New prices leave a vertex
feasible, so it starts the next problem. Ties would make steps of no length, and could cycle. So
the pivots see targets that are slightly spread, and the fit is then moved to the true ones.
"""

from copy import copy
from typing import Self

import numpy as np

from ...numerics import FloatArray, IntArray, compiled
from ..box_certificate import best_intercept
from ..piecewise_linear import kink_boxes
from ..problem import Box
from ..updated_cholesky import add_multiple
from .problem import DUST, Fit, Prices, Problem
from .pulls import Pulls, price, strongest
from .tableau import Basis, basic_slopes, pivot_to_optimum

SPREAD = 1e-9
LEAST_CANDIDATES = 24
NEARLY = 0.8  # a feature whose pull is below this share of its price is not tried


class Simplex:
    """The first `size` entries of `held`, and as many rows of `table`, are in use."""

    def __init__(self, problem: Problem, spread: float = SPREAD) -> None:
        corners = problem.loss.corners
        assert corners
        self.copies = len(corners.kinks)
        self.z = np.tile(problem.z, self.copies) if self.copies > 1 else problem.z
        self.box = kink_boxes(problem.y, problem.weight, corners.kinks, corners.slopes[:, None])[0]
        features, points = self.z.shape
        value = self.box.target + spread * (np.sin(np.arange(1, points + 1)) * 1e5 % 1)
        self.basis = Basis(np.arange(points), value, np.where(value > 0, 1.0, -1.0))
        rows = min(features, points + _candidates(points))
        self.table, self.held, self.size = np.empty((rows, points)), np.empty(rows, np.int64), 0
        self.pulls = Pulls.of(problem, self.copies)

    def branch(self) -> Self:
        twin = copy(self)
        twin.basis = Basis(*(each.copy() for each in self.basis))
        twin.table, twin.held = np.empty_like(self.table), self.held.copy()
        twin.pulls = self.pulls._replace(latest=self.pulls.latest.copy())
        twin.table[: self.size] = self.table[: self.size]
        return twin

    def solve(self, prices: Prices) -> Fit:
        theta, u = np.zeros(len(self.z)), np.empty(self.z.shape[1])
        state = self.table, self.held, self.size, self.basis, self.pulls
        self.size = _solve(self.z, self.box, prices.l1, *state, theta, u)
        return Fit(theta, u.reshape(self.copies, -1).sum(axis=0) if self.copies > 1 else u)


@compiled
def _candidates(size: int) -> int:
    return LEAST_CANDIDATES + size // 4


@compiled
def _selected(basis: Basis, points: int) -> IntArray:
    return np.asarray(basis.variable[basis.variable >= points] - points)


@compiled
def _add_features(
    z: FloatArray, table: FloatArray, held: IntArray, size: int, basis: Basis, features: IntArray
) -> None:
    """A feature lowers the basic residuals itself, and moves θ so as to keep the held ones."""
    points = z.shape[1]
    rows, at_held = table[size : size + features.size], np.empty((features.size, size))
    for k, feature in enumerate(features):
        held[size + k] = points + feature
        for q in range(size):
            at_held[k, q] = z[feature, held[q]]
    if at_held.size:
        np.dot(at_held, table[:size], rows)
    else:
        rows[:] = 0.0
    places = np.flatnonzero(basis.variable < points)
    residuals = basis.variable[places]
    for k, feature in enumerate(features):
        for i in range(places.size):
            rows[k, places[i]] -= z[feature, residuals[i]]


@compiled
def _drop_features(table: FloatArray, held: IntArray) -> int:
    """Move the held residuals to the front, and return their number."""
    points, size = table.shape[1], held.size
    for q in range(held.size - 1, -1, -1):
        if held[q] >= points:
            size -= 1
            held[q] = held[size]
            for p in range(points if size > q else 0):
                table[q, p] = table[size, p]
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
    """The u of a basis, refined against z itself, which sheds the table's rounding."""
    points = z.shape[1]
    for p, variable in enumerate(basis.variable):
        if variable < points:
            u[variable] = slopes[p]
    if held.size:
        error = np.zeros(points)
        u[held] = -np.dot(inverse, slopes)
        for p, variable in enumerate(basis.variable):
            if variable >= points:
                error[p] = np.dot(z[variable - points], u) - slopes[p]
        u[held] += np.dot(inverse, error)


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
    box: Box,
    l1: FloatArray,
    table: FloatArray,
    held: IntArray,
    size: int,
    basis: Basis,
    pulls: Pulls,
    theta: FloatArray,
    u: FloatArray,
) -> int:
    """Moves the state, writes θ and u, and returns the new size."""
    points = z.shape[1]
    lower, upper = np.empty(points + l1.size), np.empty(points + l1.size)
    lower[:points], upper[:points] = box.lower, box.upper
    for j in range(l1.size):
        lower[points + j], upper[points + j] = -l1[j], l1[j]
    budget = 100 * (points + min(points, l1.size)) + 1000
    features = strongest(pulls.latest, l1, _selected(basis, points), NEARLY, _candidates(size))[0]
    for turn in range(budget):
        _add_features(z, table, held, size, basis, features)
        rows = size + features.size
        pivots = pivot_to_optimum(table[:rows], held[:rows], basis, lower, upper, budget)
        budget, size = budget - pivots, _drop_features(table, held[:rows])
        if turn and not pivots:
            break
        _find_dual(z, table[:size], held[:size], basis, basic_slopes(basis, lower, upper), u)
        features = price(pulls, z, u, l1, _selected(basis, points), NEARLY, _candidates(size))
        if not features.size:
            break
    residual = _find_primal(z, box.target, table[:size], held[:size], basis, theta)
    theta[-1] = best_intercept(box, u, residual)
    return size
