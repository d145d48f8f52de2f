"""A loss with its way of handling classes and costs. It routes a sample to the right solver."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import cast

import numpy as np

from ..costs import class_weights
from ..errors import InputError, require, unknown
from ..fit_status import Status
from ..kernels import Kernel
from ..kernels.gram import Gram
from ..losses import Loss, MarginLoss, MulticategoryLoss
from ..losses.multicategory import Terms
from ..numerics import FloatArray, IntArray
from ..solvers.multicategory import solve_multicategory
from ..solvers.problem import Solutions
from ..solvers.routing import constant, gram_for, solve_binary, support_counts
from .rules import Largest, Rule, Sign, Votes

REDUCTIONS = ("one_vs_rest", "pairwise")


@dataclass(frozen=True, eq=False)
class Machine:
    """`cost[true, predicted]` also says how many classes there are."""

    loss: Loss
    cost: FloatArray
    multiclass: str | None = None
    operator: str = "auto"

    def __post_init__(self) -> None:
        if self.multiclass not in (None, *REDUCTIONS):
            raise InputError(unknown("multiclass scheme", self.multiclass, REDUCTIONS))
        require(
            not (self.is_joint and self.multiclass),
            "a multicategory loss handles all classes itself: leave out multiclass",
        )
        require(
            self.is_joint or self.multiclass or self.classes == 2,
            f"this loss is binary and there are {self.classes} classes. Set multiclass to "
            '"one_vs_rest" or "pairwise", or use llw, weston_watkins or crammer_singer',
        )
        if not getattr(self.loss, "takes_cost_matrix", False):
            class_weights(self.cost)

    @property
    def classes(self) -> int:
        return len(self.cost)

    @property
    def is_joint(self) -> bool:
        return self.loss.structure == "multicategory"

    @property
    def is_binary(self) -> bool:
        return not (self.is_joint or self.multiclass)

    @cached_property
    def rule(self) -> Rule:
        if self.is_binary:
            return Sign()
        return Votes(self.classes) if self.multiclass == "pairwise" else Largest(self.classes)

    @cached_property
    def terms(self) -> Terms:
        return cast(MulticategoryLoss, self.loss).terms(self.cost)

    @cached_property
    def class_weights(self) -> FloatArray:
        return class_weights(self.cost)

    def gram(self, kernel: Kernel, x: FloatArray, path_length: int) -> Gram:
        return gram_for(self.loss, kernel, x, path_length, self.operator)

    def solve(
        self, gram: Gram, labels: IntArray, weight: FloatArray, n_lambdas: FloatArray
    ) -> Solutions:
        """Fits in the order of `n_lambdas`, with a last axis of columns. Weights are positive."""
        costs, position = 0.5 / n_lambdas, None
        if not (costs[1:] > costs[:-1]).all():
            costs, position = np.unique(costs, return_inverse=True)
        if self.is_joint:
            solutions = self._joint(gram, labels, weight, 2 * costs)
        elif self.multiclass == "pairwise":
            solutions = self._pairwise(gram, labels, weight, costs)
        else:
            weight = weight * self.class_weights[labels]
            positives = range(self.classes) if self.multiclass else [1]
            solutions = side_by_side(
                [self._binary(gram, labels == j, weight, costs) for j in positives]
            )
        if (labels == labels[0]).all():
            solutions.status[:] = Status.ONE_CLASS
        return solutions if position is None else solutions.take(position)

    def support_counts(self, solutions: Solutions) -> FloatArray:
        return support_counts(self.loss, solutions)

    def _binary(
        self, gram: Gram, positive: FloatArray, weight: FloatArray, costs: FloatArray
    ) -> Solutions:
        return solve_binary(
            cast(MarginLoss, self.loss), gram, positive, weight, costs, self.operator
        )

    def _joint(
        self, gram: Gram, labels: IntArray, weight: FloatArray, costs: FloatArray
    ) -> Solutions:
        if (labels == labels[0]).all():
            code = (np.eye(self.classes)[labels[0]] * self.classes - 1) / (self.classes - 1)
            if self.terms.value(code)[labels[0]] > 1e-12:
                code *= 2  # Weston and Watkins ask for a lead of 2
            return constant(len(costs), gram.n, code, 0.0)
        return solve_multicategory(gram, labels, weight, self.terms, costs)

    def _pairwise(
        self, gram: Gram, labels: IntArray, weight: FloatArray, costs: FloatArray
    ) -> Solutions:
        """A pair is fitted on its own points, with λ kept and n cut to their share of weight."""
        parts = []
        for first, second in combinations(range(self.classes), 2):
            rows = (labels == first) | (labels == second)
            if not rows.any():
                parts.append(constant(len(costs), gram.n, np.array(-1.0), 0.0))
                continue
            own = self.gram(gram.kernel, gram.x[rows], len(costs))
            share = weight[rows].sum() / weight.sum()
            weighted = (weight * self.class_weights[labels])[rows]
            part = self._binary(own, labels[rows] == second, weighted, costs / share)
            coef = np.zeros((len(costs), gram.n))
            coef[:, rows] = part.coef
            part.coef, part.fitted = coef, gram.multiply(coef)
            part.objective /= share if self.loss.penalised else 1
            parts.append(part)
        return side_by_side(parts)


def side_by_side(parts: list[Solutions]) -> Solutions:
    """Binary fits as the columns of one machine, with their summed objective and worst gap.

    A column that saw one class is a constant by definition, and does not lower the status.
    """
    if len(parts) == 1:
        (only,) = parts
        columns = only.coef[..., None], only.fitted[..., None], only.intercept[..., None]
        return Solutions(*columns, only.objective, only.gap, only.status, only.support_known)
    statuses = np.array([part.status for part in parts])
    status = np.where(statuses == Status.ONE_CLASS, Status.CERTIFIED, statuses).max(axis=0)
    status[(status == Status.NO_CERTIFICATE) & (statuses == Status.INEXACT).any(0)] = Status.INEXACT
    return Solutions(
        coef=np.stack([part.coef for part in parts], axis=-1),
        fitted=np.stack([part.fitted for part in parts], axis=-1),
        intercept=np.stack([part.intercept for part in parts], axis=-1),
        objective=np.sum([part.objective for part in parts], axis=0),
        gap=np.fmax.reduce([part.gap for part in parts]),
        status=status,
        support_known=np.all([part.support_known for part in parts], axis=0),
    )
