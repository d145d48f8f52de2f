"""Linear machines with a penalty on each coefficient, alone or as the parts of a reduction."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Self

import numpy as np

from ..errors import require
from ..fit_status import Status
from ..kernels import Kernel
from ..losses import MarginLoss
from ..numerics import BoolArray, FloatArray, IntArray
from ..solvers.problem import DUST
from ..solvers.sparse.path import solve_linear
from ..solvers.sparse.problem import Features, LinearProblem
from ..sources import Sample
from .base import Offer, Recipe
from .linear_fits import Column, LinearFits
from .machines import BinaryMachine, MarginMachine
from .reductions import OneVsRest, Pairwise

CONVEX_ONLY = {Offer.CERTIFICATE, Offer.LEFT_OUT}
Contest = tuple[slice | BoolArray, BoolArray]  # the points of a binary fit, and which are +1


class LinearMachine(MarginMachine):
    """Minimises Σ w_i V(y_i (b + β·x_i)) + n Σ P(|β_j|) in each column. It takes its rule and its
    targets from the kernel machine that it is mixed with."""

    def __init__(self, recipe: Recipe, loss: MarginLoss) -> None:
        super().__init__(recipe, loss)
        assert recipe.penalty
        self.penalty = recipe.penalty

    @classmethod
    def of(cls, recipe: Recipe) -> Self | None:
        if recipe.penalty is None:
            return None
        loss = recipe.loss
        require(
            isinstance(loss, MarginLoss),
            'a multicategory loss takes only the penalty "l2". Use a binary loss, and set '
            'multiclass to "one_vs_rest" or "pairwise"',
        )
        assert isinstance(loss, MarginLoss)
        require(loss.penalised, "the hard margin takes no penalty")
        require(loss.convex, 'a loss that is not convex takes only the penalty "l2"')
        require(recipe.operator == "auto", 'an operator serves only the penalty "l2"')
        return super().of(recipe)

    @property
    def offers(self) -> set[Offer]:
        return super().offers - (set() if self.penalty.convex else CONVEX_ONLY)

    @property
    def has_lambda(self) -> bool:
        return self.penalty.has_lambda

    def check(self, model: Kernel, points: FloatArray) -> None:
        require(self.is_linear(model), 'a penalty other than "l2" needs kernel = "linear"')

    def bytes_needed(self, model: Kernel, n: int, dimension: int) -> float:
        return 8 * (2 * n * dimension + 6 * n * min(n, dimension))

    def contests(self, labels: IntArray) -> Iterator[Contest]:
        raise NotImplementedError

    def fit(  # type: ignore[override]
        self,
        samples: Sequence[Sample],
        model: Kernel,
        n_lambdas: FloatArray,
        weight: FloatArray | None = None,
        size: int | None = None,
    ) -> list[LinearFits]:
        """`size` is the n of the objective, if points of no weight have been dropped from it."""
        self.check(model, samples[0].x)
        size = size or len(samples[0].x)
        weight = np.ones(len(samples[0].x)) if weight is None else weight
        return [self._fit(sample, n_lambdas / size, weight, size) for sample in samples]

    def _fit(
        self, sample: Sample, lambdas: FloatArray, weight: FloatArray, size: int
    ) -> LinearFits:
        columns = [
            self._column(sample, weight, contest, size, lambdas)
            for contest in self.contests(sample.labels)
        ]
        fits = LinearFits(sample, columns, size)
        if (sample.labels == sample.labels[0]).all():
            fits.status[:] = Status.ONE_CLASS
        return fits

    def _column(
        self, sample: Sample, weight: FloatArray, contest: Contest, size: int, lambdas: FloatArray
    ) -> Column:
        """A fit on some of the points keeps λ, and has n cut to their share of the weight."""
        rows, positive = contest
        share = weight[rows].sum() / weight.sum()
        weight = (weight * self.class_weights[sample.labels])[rows]
        support = np.zeros((len(lambdas), len(sample.x)), dtype=bool)
        if np.count_nonzero(positive) in (0, len(positive)):
            objective = weight.sum() * float(self.loss.value(np.ones(1))[0]) / (share or 1)
            sign = 1.0 if positive.any() else -1.0
            gap = np.nan if objective else 0.0
            centre, each = np.zeros(sample.x.shape[1]), np.ones(len(lambdas), dtype=int)
            beta, status = np.outer(each, centre), each * Status.ONE_CLASS.value
            return Column(beta, centre, sign * each, support, objective * each, gap * each, status)
        z, centre, unit = Features.of(sample.x[rows], weight)
        problem = LinearProblem(z, np.where(positive, 1.0, -1.0), weight, self.loss)
        rising, position = np.unique(lambdas, return_inverse=True)
        solved = solve_linear(problem, unit, self.penalty, size * share, rising[::-1])
        solved = solved.take(len(rising) - 1 - position)
        a = np.abs(solved.u)
        support[:, rows] = a > (DUST * a.max(axis=1, keepdims=True) if self.loss.corners else 0)
        beta, level = solved.theta[:, :-1] * unit[:-1], solved.theta[:, -1]
        objective = solved.objective / share
        return Column(beta, centre, level, support, objective, solved.gap, solved.status)


class LinearBinary(LinearMachine, BinaryMachine):
    def contests(self, labels: IntArray) -> Iterator[Contest]:
        yield slice(None), labels == 1


class LinearOneVsRest(LinearMachine, OneVsRest):
    def contests(self, labels: IntArray) -> Iterator[Contest]:
        return ((slice(None), labels == j) for j in range(self.recipe.classes))


class LinearPairwise(LinearMachine, Pairwise):
    def contests(self, labels: IntArray) -> Iterator[Contest]:
        for pair in combinations(range(self.recipe.classes), 2):
            rows = np.isin(labels, pair)
            yield rows, labels[rows] == pair[1]
