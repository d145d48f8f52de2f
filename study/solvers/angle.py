"""Angle-based machines (Zhang and Liu 2014): a convex binary loss on k classes.

The classes are the corners W_j of a regular simplex, and a point's margin is <f(x_i), W_{y_i}>.
With h = Σ c_i W_{y_i} K(x_i, ·) that is a binary problem in which every label is +1, the matrix is
K_il <W_{y_i}, W_{y_l}>, and the intercepts ask that c has the same sum in each class. So the binary
solvers serve for smooth losses, and the multicategory one for piecewise-linear losses.

Solutions have a column <f, W_j> for each class.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import helmert

from ..fit_status import Status
from ..kernels.dense_gram import DenseGram
from ..kernels.gram import Bordered, Gram, RowMap
from ..kernels.low_rank_gram import LowRankGram
from ..losses import MarginLoss
from ..losses.corners import Corners
from ..losses.multicategory import Terms
from ..numerics import FloatArray, IntArray, require_square_memory
from .box import held_to_values
from .certificate import held_to_tangents
from .multicategory_rows import solve_multicategory
from .problem import Problem, Solutions, least_noise
from .routing import check_structure, constant, solver_for


def products_of_corners(classes: int) -> FloatArray:
    return np.asarray((classes * np.eye(classes) - 1) / (classes - 1))


def solve_angle(
    loss: MarginLoss,
    gram: Gram,
    labels: IntArray,
    weight: FloatArray,
    C: FloatArray,
    classes: int,
    intercept: bool,
) -> Solutions:
    """One fit for each C = 1/(2nλ), which must rise."""
    check_structure(loss)
    present = np.bincount(labels, minlength=classes) > 0
    if intercept and not present.all():
        return _without_a_class(loss, present, weight, len(C))
    if loss.corners:
        terms = _terms(loss.corners, classes)
        path = C * classes / (classes - 1)
        solutions = solve_multicategory(gram, labels, weight, terms, path, intercept)
        f = solutions.fitted + solutions.intercept[:, None]
        return held_to_values(loss, weight, f[:, np.arange(gram.n), labels], solutions)
    joint = AngleGram(gram, labels, classes, intercept)
    problem = AngleProblem(joint, np.ones(gram.n), weight, loss, False)
    solutions = held_to_tangents(problem, solver_for(loss, joint, len(C))(problem, C))
    columns = solutions.coef[:, None] * products_of_corners(classes)[:, labels]
    solutions.coef = columns.mT
    solutions.fitted = gram.multiply(columns.reshape(-1, gram.n)).reshape(columns.shape).mT
    solutions.intercept = solutions.intercept[:, joint.members.argmax(axis=1)]
    return solutions.given_kernel(gram)


def _without_a_class(
    loss: MarginLoss, present: FloatArray, weight: FloatArray, fits: int
) -> Solutions:
    """The intercepts alone can then give every point any margin, and they give it 1. That is a
    minimum if the loss is zero there. A loss that falls for ever has none."""
    objective = weight.sum() * float(loss.value(np.ones(1))[0])
    intercept = np.where(present, 1.0, -present.sum() / (~present).sum())
    solutions = constant(fits, len(weight), intercept, objective)
    if present.sum() > 1:
        solutions.status[:] = Status.INEXACT if objective else Status.CERTIFIED
        solutions.gap[:] = np.inf if objective else 0.0
    return solutions


def _terms(corners: Corners, classes: int) -> Terms:
    """Each kink has a hinge for its share of the falling slopes, and one for the rising ones."""
    shares = [np.diff(np.minimum(corners.slopes, 0)), np.diff(np.maximum(corners.slopes, 0))]
    sides = np.repeat([1.0, -1.0], len(corners.kinks))
    options = np.outer(sides, [0, 1])
    gains = options * np.tile(corners.kinks, 2)[:, None]
    directions = options[..., None] * (np.eye(classes) - 1 / classes)[:, None, None]
    capacities = np.tile(np.concatenate(shares), (classes, 1))
    return Terms(capacities, np.tile(gains, (classes, 1, 1)), directions)


class AngleGram(Gram):
    """K_il <W_{y_i}, W_{y_l}>. `members` has a row for each class."""

    def __init__(self, gram: Gram, labels: IntArray, classes: int, intercept: bool) -> None:
        super().__init__(gram.kernel, gram.x)
        self.plain, self.labels, self.intercept = gram, labels, intercept
        self.members = np.eye(classes)[:, labels]

    @cached_property
    def _held(self) -> DenseGram | LowRankGram:
        plain, classes = self.plain, len(self.members)
        if isinstance(plain, LowRankGram) and plain.features.shape[1] * (classes - 1) < self.n / 2:
            corners = helmert(classes).T[self.labels] * np.sqrt(classes / (classes - 1))
            features = (plain.features[:, None] * corners[..., None]).reshape(self.n, -1)
            return LowRankGram(self.kernel, self.x, features, np.asarray, plain.residual)
        require_square_memory(self.n, copies=3.2)
        dense = DenseGram(self.kernel, self.x)
        dense.matrix = products_of_corners(classes)[self.labels][:, self.labels]
        dense.matrix *= plain.matrix
        return dense

    def multiply(self, coef: FloatArray) -> FloatArray:
        return self._held.multiply(coef)

    def norm2(self, coef: FloatArray) -> FloatArray:
        return self._held.norm2(coef)

    def uncertainty(self, coef: FloatArray) -> FloatArray:
        held = self._held
        return np.asarray(self.plain.uncertainty(coef) + held.uncertainty(coef) * held.is_dense)

    def factor(self, noise: FloatArray) -> Bordered:
        """A multiplier for each class, and a last one that makes those sum to zero."""
        held, classes = self._held, len(self.members)
        plain = held.cholesky(noise) if isinstance(held, DenseGram) else held.factor(noise)
        if not self.intercept:
            return plain.with_border(np.zeros((1, self.n)), 1.0)
        corner = np.zeros((classes + 1, classes + 1))
        corner[-1, :-1] = corner[:-1, -1] = 1.0
        return plain.with_border(np.vstack([self.members, np.zeros(self.n)]), corner)

    def evaluator(self, points: FloatArray) -> RowMap:
        raise NotImplementedError  # a new point has no class


class AngleSystem:
    """A `NewtonSystem` whose b is that of each point's class."""

    def __init__(self, gram: AngleGram, noise: FloatArray) -> None:
        self.gram, self.noise = gram, np.maximum(noise, least_noise(gram))
        self.factor = gram.factor(self.noise)
        precision = gram.members @ (1 / self.noise)
        self._share = 1 / (self.noise * precision[gram.labels])  # of a point in its class
        self._slack = 1 / precision / (1 / precision).sum() if gram.intercept else 0 * precision

    def _level(self, values: FloatArray) -> FloatArray:
        """The intercepts that come nearest to these values."""
        means = self.gram.members @ (self._share * values) * self.gram.intercept
        return np.asarray((means - means.sum() * self._slack)[self.gram.labels])

    def solve(self, rhs: FloatArray, total: FloatArray | float = 0.0) -> tuple[FloatArray, ...]:
        gram = self.gram
        coef = self.factor.solve(rhs - self._level(rhs))
        excess = (gram.members @ coef - total) * gram.intercept
        coef -= (excess - excess @ self._slack)[gram.labels] * self._share
        fitted = gram.multiply(coef[None])[0]
        return coef, fitted, self._level(rhs - fitted - self.noise * coef)


@dataclass(frozen=True)
class AngleProblem(Problem):
    gram: AngleGram

    def system(self, noise: FloatArray) -> AngleSystem:
        return AngleSystem(self.gram, noise)

    def imbalance(self, coef: FloatArray) -> FloatArray:
        sums = self.gram.members @ coef * self.gram.intercept
        return np.asarray(sums - sums.mean())

    def balancing_factors(self, beta: FloatArray) -> FloatArray:
        """Each class shrinks one sign, to a common sum that all of them can reach."""
        members, labels = self.gram.members.T, self.gram.labels
        if not self.gram.intercept:
            return np.ones_like(beta)
        above, below = np.maximum(beta, 0) @ members, np.maximum(-beta, 0) @ members
        common = np.clip((above - below).mean(axis=1), -below.min(axis=1), above.min(axis=1))
        excess = above - below - common[:, None]
        cut = np.abs(excess) / np.maximum(np.where(excess > 0, above, below), 1e-300)
        return np.asarray(1 - np.minimum(cut, 1)[:, labels] * (beta * excess[:, labels] > 0))

    def interior(self, low: float) -> FloatArray:
        totals = (self.gram.members @ self.weight)[self.gram.labels]
        return np.asarray(self.weight * (1 + low) / 2 * totals.min() / totals)
