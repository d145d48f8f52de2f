"""Kernel machines that minimise one loss: on two classes, or on all classes jointly."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..costs import as_cost_matrix, class_weights
from ..errors import require
from ..kernels import Kernel
from ..kernels.gram import Gram
from ..kernels.polynomial import Polynomial
from ..losses import Loss, MarginLoss, MulticategoryLoss
from ..numerics import FloatArray, IntArray
from ..population.multicategory import terms_under
from ..solvers.multicategory import solve_multicategory
from ..solvers.problem import Solutions
from ..solvers.routing import constant, gram_for, solve_binary
from ..sources import Sample
from .base import LambdaPath, Learner, Offer, Recipe
from .decisions import Largest
from .kernel_fits import KernelFit
from .surrogates import JointSurrogate, MarginSurrogate


def is_linear(kernel: object) -> bool:
    return type(kernel) is Polynomial and kernel.degree == 1


def offers_of(loss: Loss, kernel: object, convex_penalty: bool = True) -> set[Offer]:
    """What a machine offers follows from its parts."""
    binary, convex = isinstance(loss, MarginLoss), loss.convex and convex_penalty
    determines_p = isinstance(loss, MarginLoss) and loss.determines_p
    has = {
        Offer.CERTIFICATE: convex,
        Offer.TARGET: loss.penalised,
        Offer.SURROGATE: loss.penalised,
        Offer.MARGIN: binary,
        Offer.LEFT_OUT: binary and convex,
        Offer.PROBABILITY: determines_p,
        Offer.ESTIMATE_OF_P: determines_p,
        Offer.SLOPES: is_linear(kernel),
    }
    return {Offer.SOLUTION, Offer.DECISION_VALUES, Offer.RANKING, *filter(has.get, has)}


def adopt_margin_loss(learner: Learner[Any], loss: MarginLoss) -> None:
    """A binary loss takes two classes, and costs only as weights on the points."""
    classes = learner.recipe.classes
    require(
        classes == 2,
        f"this loss is binary and there are {classes} classes. Set multiclass to "
        '"one_vs_rest" or "pairwise", or use llw, weston_watkins or crammer_singer',
    )
    if learner.recipe.cost is not None:
        learner.class_weights = class_weights(learner.recipe.cost)
    learner.surrogate = MarginSurrogate(loss, learner.class_weights)


class KernelMachine(Learner[Kernel]):
    """Minimises Σ w_i V(y_i, f(x_i)) + nλ|h|², where each column of f is b + h."""

    loss: Loss

    @abstractmethod
    def solve(self, gram: Gram, labels: IntArray, weight: FloatArray, C: FloatArray) -> Solutions:
        """One fit for each C = 1/(2nλ), which rises, with a last axis of columns."""

    def fit(self, samples: Sequence[Sample], path: LambdaPath[Kernel]) -> list[KernelFit]:
        x = samples[0].x
        scaled, kernel = path.model.scaled_to(x), None
        C = 0.5 / path.n_lambdas
        rising, position = C, None
        if np.count_nonzero(C[1:] <= C[:-1]):
            rising, position = np.unique(C, return_inverse=True)
        fits = []
        for sample in samples:
            classes = sample.labels if sample.classes is None else sample.classes
            former, kernel = kernel, scaled.scaled_between(x, classes)
            if kernel is not former and kernel != former:
                gram = self._gram(kernel, x, len(C))
            weight = self.weights(sample)
            solved = self._solve_rows(gram, sample, weight, rising / sample.share)
            if self.loss.penalised:
                solved.objective = solved.objective / (len(x) * sample.share)
            solved = solved if position is None else solved.take(position)
            fits.append(KernelFit(sample, gram, self.loss, weight, C, solved, kernel is path.model))
        return fits

    def _gram(self, kernel: Kernel, x: FloatArray, fits: int) -> Gram:
        return gram_for(self.loss, kernel, x, fits, self.recipe.operator)

    def _solve_rows(
        self, gram: Gram, sample: Sample, weight: FloatArray, C: FloatArray
    ) -> Solutions:
        """A fit on some of the rows is still written in the whole sample's kernel."""
        if (rows := sample.rows) is None:
            return self.solve(gram, sample.labels, weight, C)
        if not rows.any():
            return constant(len(C), gram.n, np.array([-1.0]), 0.0)
        own = self._gram(gram.kernel, gram.x[rows], len(C))
        solved = self.solve(own, sample.labels[rows], weight[rows], C)
        coef = np.zeros((len(C), gram.n))
        coef[:, rows] = solved.coef[..., 0]
        solved.coef, solved.fitted = coef[..., None], gram.multiply(coef)[..., None]
        return solved

    def offers(self, model: Kernel) -> set[Offer]:
        return offers_of(self.loss, model)

    def check(self, model: Kernel, points: FloatArray) -> None:
        model.check_domain(points)

    def bytes_needed(self, model: Kernel, n: int, dimension: int) -> float:
        if model.markov_order(dimension):
            return 0.0
        pivoted = dimension == 1 and model.may_have_low_rank(dimension)
        rank = 200 if pivoted else model.feature_count(dimension)
        return 8 * n * min(4.2 * n, 4 * rank)


class BinaryMachine(KernelMachine):
    loss: MarginLoss

    def __init__(self, recipe: Recipe, loss: MarginLoss) -> None:
        super().__init__(recipe)
        self.loss = loss
        adopt_margin_loss(self, loss)

    @classmethod
    def of(cls, recipe: Recipe) -> Self | None:
        if isinstance(recipe.loss, MarginLoss) and not recipe.multiclass:
            return cls(recipe, recipe.loss)
        return None

    def solve(self, gram: Gram, labels: IntArray, weight: FloatArray, C: FloatArray) -> Solutions:
        solved = solve_binary(self.loss, gram, labels == 1, weight, C, self.recipe.operator)
        solved.coef = solved.coef[..., None]
        solved.fitted = solved.fitted[..., None]
        solved.intercept = solved.intercept[..., None]
        return solved


class JointMachine(KernelMachine):
    def __init__(self, recipe: Recipe, loss: MulticategoryLoss) -> None:
        super().__init__(recipe)
        self.loss = loss
        self.terms = terms_under(loss, as_cost_matrix(recipe.cost, recipe.classes))
        self.decision = Largest(recipe.classes)
        self.surrogate = JointSurrogate(self.terms)

    @classmethod
    def of(cls, recipe: Recipe) -> Self | None:
        if isinstance(recipe.loss, MulticategoryLoss) and not recipe.multiclass:
            return cls(recipe, recipe.loss)
        return None

    def solve(self, gram: Gram, labels: IntArray, weight: FloatArray, C: FloatArray) -> Solutions:
        if (labels != labels[0]).any():
            return solve_multicategory(gram, labels, weight, self.terms, 2 * C)
        k = self.recipe.classes
        code = (np.eye(k)[labels[0]] * k - 1) / (k - 1)
        if self.terms.value(code)[labels[0]] > 1e-12:
            code *= 2  # Weston and Watkins ask for a lead of 2
        return constant(len(C), gram.n, code, 0.0)

    def bytes_needed(self, model: Kernel, n: int, dimension: int) -> float:
        return 8 * n**2 * (1.2 + (self.recipe.classes - 1) ** 2)
