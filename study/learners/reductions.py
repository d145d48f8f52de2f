"""Binary machines for k classes: each against the rest, or each pair."""

from itertools import combinations

import numpy as np

from ..fit_status import Status
from ..kernels.gram import Gram
from ..losses import MarginLoss
from ..numerics import FloatArray, IntArray
from ..population.multicategory import one_vs_rest_target, pairwise_target
from ..solvers.problem import Solutions
from ..solvers.routing import constant, gram_for, solve_binary
from .base import Minimum, Recipe
from .machines import MarginMachine
from .rules import Largest, Votes


class OneVsRest(MarginMachine):
    scheme = "one_vs_rest"

    def __init__(self, recipe: Recipe, loss: MarginLoss) -> None:
        super().__init__(recipe, loss)
        self.rule = Largest(recipe.classes)

    def solve(self, gram: Gram, labels: IntArray, weight: FloatArray, C: FloatArray) -> Solutions:
        weight = weight * self.class_weights[labels]
        return side_by_side(
            [
                solve_binary(self.loss, gram, labels == j, weight, C, self.recipe.operator)
                for j in range(self.recipe.classes)
            ]
        )

    def minimum(self, mass: FloatArray) -> Minimum:
        return Minimum(one_vs_rest_target(self.loss, mass.T), np.full(mass.shape[1], np.nan))


class Pairwise(MarginMachine):
    scheme = "pairwise"

    def __init__(self, recipe: Recipe, loss: MarginLoss) -> None:
        super().__init__(recipe, loss)
        self.rule = Votes(recipe.classes)

    def solve(self, gram: Gram, labels: IntArray, weight: FloatArray, C: FloatArray) -> Solutions:
        pairs = combinations(range(self.recipe.classes), 2)
        return side_by_side([self._solve_pair(gram, labels, weight, C, pair) for pair in pairs])

    def _solve_pair(
        self, gram: Gram, labels: IntArray, weight: FloatArray, C: FloatArray, pair: tuple[int, int]
    ) -> Solutions:
        """A pair is fitted on its own points, with λ kept and n cut to their share of weight."""
        rows = (labels == pair[0]) | (labels == pair[1])
        if not rows.any():
            return constant(len(C), gram.n, np.array(-1.0), 0.0)
        operator = self.recipe.operator
        own = gram_for(self.loss, gram.kernel, gram.x[rows], len(C), operator)
        share = weight[rows].sum() / weight.sum()
        weighted = (weight * self.class_weights[labels])[rows]
        part = solve_binary(self.loss, own, labels[rows] == pair[1], weighted, C / share, operator)
        coef = np.zeros((len(C), gram.n))
        coef[:, rows] = part.coef
        part.coef = coef
        part.fitted = gram.multiply(coef)
        part.objective /= share if self.loss.penalised else 1
        return part

    def minimum(self, mass: FloatArray) -> Minimum:
        return Minimum(pairwise_target(self.loss, mass.T), np.full(mass.shape[1], np.nan))


def joint_status(of_columns: list[IntArray]) -> IntArray:
    """A column that saw one class is a constant by definition, and does not lower the status."""
    statuses = np.array(of_columns)
    status = np.where(statuses == Status.ONE_CLASS, Status.CERTIFIED, statuses).max(axis=0)
    status[(status == Status.NO_CERTIFICATE) & (statuses == Status.INEXACT).any(0)] = Status.INEXACT
    return np.asarray(status)


def side_by_side(parts: list[Solutions]) -> Solutions:
    """Binary fits as the columns of one machine, with their summed objective and worst gap."""
    return Solutions(
        coef=np.stack([part.coef for part in parts], axis=-1),
        fitted=np.stack([part.fitted for part in parts], axis=-1),
        intercept=np.stack([part.intercept for part in parts], axis=-1),
        objective=np.sum([part.objective for part in parts], axis=0),
        gap=np.fmax.reduce([part.gap for part in parts]),
        status=joint_status([part.status for part in parts]),
        support_known=np.all([part.support_known for part in parts], axis=0),
    )
