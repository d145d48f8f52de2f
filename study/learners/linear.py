"""Linear machines with a penalty on each coefficient: f = b + β·x."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import diags_array, issparse, vstack

from ..errors import require
from ..fit_status import Status
from ..kernels import Kernel
from ..losses import MarginLoss, is_convex_binary
from ..numerics import TIE, BoolArray, FloatArray, Points
from ..penalties import Penalty
from ..penalties.convex import ElasticNet
from ..solvers.problem import DUST
from ..solvers.sparse.path import solve_linear
from ..solvers.sparse.problem import Features, LinearProblem
from ..sources import Sample
from .base import Fitted, LambdaPath, Learner, Offer, Recipe, Solution
from .inputs import without_rounding_spread
from .kernel_machines import adopt_margin_loss, is_linear, offers_of
from .linear_rules import Affine, LinearRule
from .wrappers import Wrapper


@dataclass(eq=False)
class LinearFit(LinearRule):
    """A linear rule, with what its solver knows of it."""

    objective: FloatArray
    gap: FloatArray
    supporting: BoolArray

    def support(self) -> BoolArray:
        return self.supporting

    def solution(self) -> Solution:
        n_support = np.where(np.isnan(self.objective), np.nan, self.supporting.sum(axis=1))
        norm2 = np.einsum("fj,fj->f", self.f.beta, self.f.beta)
        return Solution(self.objective, norm2, n_support, self.gap)

    def terms(self) -> list[dict[str, Any]]:
        return [self.f._asdict()]


class LinearMachine(Learner[Kernel]):
    """Minimises Σ w_i V(y_i (b + β·x_i)) + n Σ P(|β_j|)."""

    def __init__(self, recipe: Recipe, loss: MarginLoss, penalty: Penalty) -> None:
        super().__init__(recipe)
        self.loss, self.penalty = loss, penalty
        adopt_margin_loss(self, loss)

    @classmethod
    def of(cls, recipe: Recipe) -> Self | None:
        loss, is_weighted = recipe.loss, recipe.penalty_weights is not None
        if recipe.multiclass or not (recipe.penalty or is_weighted):
            return None
        require(
            recipe.penalty or (is_convex_binary(loss) and recipe.operator == "auto"),
            "penalty_weights needs a convex binary loss other than the hard margin, and no "
            "operator. Under any other, divide each column of x by the root of its weight",
        )
        require(
            isinstance(loss, MarginLoss),
            'a multicategory loss takes only the penalty "l2". Use a binary loss, and set '
            'multiclass to "one_vs_rest" or "pairwise"',
        )
        assert isinstance(loss, MarginLoss)
        require(loss.penalised, "the hard margin takes no penalty")
        require(loss.convex, 'a loss that is not convex takes only the penalty "l2"')
        require(recipe.operator == "auto", 'an operator serves only the penalty "l2"')
        return cls(recipe, loss, recipe.penalty or ElasticNet(0.0))

    def offers(self, model: Kernel) -> set[Offer]:
        return offers_of(self.loss, model, self.penalty.convex)

    def check(self, model: Kernel, points: FloatArray) -> None:
        what = 'a penalty other than "l2"' if self.recipe.penalty else "penalty_weights"
        require(is_linear(model), f'{what} needs kernel = "linear"')
        if (weights := self.recipe.penalty_weights) is not None:
            require(
                len(weights) == points.shape[1],
                f"penalty_weights needs one number for each of the {points.shape[1]} columns of x, "
                f"and has {len(weights)}",
            )

    def bytes_needed(self, model: Kernel, n: int, dimension: int) -> float:
        return 8 * (2 * n * dimension + 6 * n * min(n, dimension))

    def fit(self, samples: Sequence[Sample], path: LambdaPath[Kernel]) -> list[LinearFit]:
        self.check(path.model, samples[0].x)
        # On a fold, a weighted "l2" keeps nλ as the kernel machine does.
        lambdas = path.lambdas if self.recipe.penalty else path.n_lambdas / samples[0].x.shape[0]
        return [self._fit(sample, lambdas) for sample in samples]

    def _fit(self, sample: Sample, lambdas: FloatArray) -> LinearFit:
        rows, n = sample.in_use, len(sample.labels) * sample.share
        positive, weight = sample.labels[rows] == 1, self.weights(sample)[rows]
        support = np.zeros((len(lambdas), len(sample.labels)), dtype=bool)
        intercept = self.recipe.intercept
        if sample.has_one_class and (intercept or not weight.size):
            objective = weight.sum() * float(self.loss.value(np.ones(1))[0]) / n
            gap = np.nan if objective else 0.0
            centre, each = np.zeros(sample.x.shape[1]), np.ones(len(lambdas), dtype=int)
            level = 1.0 if positive.any() else 0.0 - intercept
            f = Affine(np.outer(each, centre), level * each, centre)
            status = each * Status.ONE_CLASS.value
            return LinearFit(sample, f, status, objective * each, gap * each, support)
        x = without_rounding_spread(sample.x if sample.rows is None else sample.x[rows])
        factors, is_sparse = self.recipe.penalty_weights, issparse(x)
        if factors is not None:
            left_out = np.isinf(factors)
            x = x @ diags_array(1.0 - left_out) if is_sparse else np.where(left_out, 0.0, x)
            factors = np.append(np.where(left_out, 1, factors), 1)
        y, count = np.where(positive, 1.0, -1.0), len(positive)
        if not intercept:  # see solvers/mirror.py
            x = vstack([x, -x], format="csr") if is_sparse else np.vstack([x, -x])
            y, weight = np.append(y, -y), np.tile(weight / 2, 2)
        z, centre, unit = Features.of(x, weight)
        problem = LinearProblem(z, y, weight, self.loss.lifted)
        falling, position = lambdas, None
        if np.count_nonzero(lambdas[1:] >= lambdas[:-1]):
            negated, position = np.unique(-lambdas, return_inverse=True)
            falling = -negated
        solved = solve_linear(problem, unit, self.penalty, n, falling, factors)
        solved = solved if position is None else solved.take(position)
        a = np.abs(solved.u)
        if not intercept:
            a, centre = a[:, :count] + a[:, count:], np.zeros(len(centre))
            solved.theta[:, -1] = np.abs(0 * solved.theta[:, -1])  # NaN where there is no fit
        if self.loss.floor:
            solved.objective = solved.objective + self.loss.floor * weight.sum()
        support[:, rows] = a > (DUST * a.max(axis=1, keepdims=True) if self.loss.corners else 0)
        theta = solved.theta[:, :-1]  # the effect on f of one deviation in each variable
        beta = np.where(np.abs(theta) <= TIE, 0, theta) * unit[:-1]
        f = Affine(beta, solved.theta[:, -1], centre)
        return LinearFit(sample, f, solved.status, solved.objective / n, solved.gap, support)


class SparseRows(Wrapper):
    """Hands a kernel machine's sparse samples to the linear machine that has its objective."""

    def _linear(self, model: Kernel) -> LinearMachine:
        loss, recipe = self.recipe.loss, self.recipe
        dense = "or make x dense, as x.toarray() does, or sparse = false for a table"
        require(
            is_linear(model) and (recipe.intercept or not getattr(model, "offset", 0)),
            f'x is sparse, and a kernel needs dense points. Use kernel = "linear", {dense}',
        )
        require(
            isinstance(loss, MarginLoss) and not recipe.multiclass,
            "x is sparse, and a joint machine needs the kernel matrix. Use a binary loss with "
            f'multiclass = "one_vs_rest" or "pairwise", {dense}',
        )
        assert isinstance(loss, MarginLoss)
        require(
            loss.convex and loss.penalised,
            "x is sparse, and the hard margin and losses that are not convex need the kernel "
            f"matrix. Use another loss, {dense}",
        )
        require(
            recipe.operator == "auto",
            f"x is sparse, and an operator needs dense points. Leave it out, {dense}",
        )
        return LinearMachine(recipe, loss, ElasticNet(0.0))

    def check(self, model: Kernel, points: Points) -> None:
        (self._linear(model) if issparse(points) else self.inner).check(model, points)

    def fit(self, samples: Sequence[Sample], path: LambdaPath[Kernel]) -> Sequence[Fitted]:
        if not issparse(samples[0].x):
            return self.inner.fit(samples, path)
        return self._linear(path.model).fit(samples, path)

    def fit_pairs(
        self, sample: Sample, weight: FloatArray, shares: FloatArray, path: LambdaPath[Kernel]
    ) -> Fitted | None:
        return None if issparse(sample.x) else self.inner.fit_pairs(sample, weight, shares, path)
