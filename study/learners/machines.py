"""Kernel machines that minimise one loss: on two classes, or on all classes jointly."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np

from ..costs import class_weights
from ..errors import require
from ..fit_status import Status
from ..kernels import Kernel
from ..kernels.gram import Gram
from ..kernels.polynomial import Polynomial
from ..losses import Loss, MarginLoss, MulticategoryLoss
from ..numerics import FloatArray, IntArray
from ..population.multicategory import least_vertices, terms_under
from ..solvers.multicategory import solve_multicategory
from ..solvers.problem import Solutions
from ..solvers.routing import constant, gram_for, solve_binary
from ..sources import Sample
from .base import Learner, Minimum, Offer, Recipe
from .expansion import Basis, Expansion
from .rules import Largest, Sign

MOST_OPTIONS = 2**18  # values of a joint loss's linear pieces that are held at once


class KernelMachine(Learner[Kernel]):
    """Minimises Σ w_i V(y_i, f(x_i)) + nλ|h|², where each column of f is b + h."""

    def __init__(self, recipe: Recipe, loss: Loss) -> None:
        super().__init__(recipe)
        self.loss = loss
        self.cost = 1 - np.eye(recipe.classes) if recipe.cost is None else recipe.cost

    @property
    def offers(self) -> set[Offer]:
        offers = {Offer.SOLUTION} | ({Offer.CERTIFICATE} if self.loss.convex else set())
        return offers | ({Offer.TARGET} if self.loss.penalised else set())

    @property
    def has_lambda(self) -> bool:
        return self.loss.penalised

    @abstractmethod
    def solve(self, gram: Gram, labels: IntArray, weight: FloatArray, C: FloatArray) -> Solutions:
        """One fit for each C = 1/(2nλ), which rises, with a last axis of columns."""

    def fit(
        self,
        samples: Sequence[Sample],
        model: Kernel,
        n_lambdas: FloatArray,
        weight: FloatArray | None = None,
    ) -> list[Expansion]:
        x = samples[0].x
        kernel = model.scaled_to(x)
        basis = Basis(partial(gram_for, self.loss, kernel, x, len(n_lambdas), self.recipe.operator))
        weight = np.ones(len(x)) if weight is None else weight
        C = 0.5 / n_lambdas
        rising, position = C, None
        if not (C[1:] > C[:-1]).all():
            rising, position = np.unique(C, return_inverse=True)
        paths = []
        for sample in samples:
            solved = self.solve(basis.gram, sample.labels, weight, rising)
            if (sample.labels == sample.labels[0]).all():
                solved.status[:] = Status.ONE_CLASS
            solved = solved if position is None else solved.take(position)
            parts = basis, self.loss, self.class_weights, C, solved
            paths.append(Expansion(sample, *parts, kernel_is_fixed=kernel is model))
        return paths

    def check(self, model: Kernel, points: FloatArray) -> None:
        model.check_domain(points)

    def is_linear(self, model: Kernel) -> bool:
        return type(model) is Polynomial and model.degree == 1

    def bytes_needed(self, model: Kernel, n: int, dimension: int) -> float:
        if model.markov_order(dimension):
            return 0.0
        pivoted = dimension == 1 and model.may_have_low_rank(dimension)
        rank = 200 if pivoted else model.feature_count(dimension)
        return 8 * n * min(4.2 * n, 4 * rank)


class MarginMachine(KernelMachine):
    """Each column is a binary fit. Costs can only weight the points."""

    loss: MarginLoss

    def __init__(self, recipe: Recipe, loss: MarginLoss) -> None:
        super().__init__(recipe, loss)
        self.class_weights = class_weights(self.cost)

    @classmethod
    def of(cls, recipe: Recipe) -> Self | None:
        if isinstance(recipe.loss, MarginLoss) and recipe.multiclass == cls.scheme:
            return cls(recipe, recipe.loss)
        return None


class BinaryMachine(MarginMachine):
    def __init__(self, recipe: Recipe, loss: MarginLoss) -> None:
        require(
            recipe.classes == 2,
            f"this loss is binary and there are {recipe.classes} classes. Set multiclass to "
            '"one_vs_rest" or "pairwise", or use llw, weston_watkins or crammer_singer',
        )
        super().__init__(recipe, loss)
        self.rule = Sign(recipe.threshold)

    @property
    def offers(self) -> set[Offer]:
        offers = super().offers | {Offer.MARGIN}
        offers |= {Offer.SURROGATE} if self.loss.penalised else set()
        offers |= {Offer.PROBABILITY} if self.loss.determines_p else set()
        return offers | ({Offer.LEFT_OUT} if Offer.CERTIFICATE in offers else set())

    def solve(self, gram: Gram, labels: IntArray, weight: FloatArray, C: FloatArray) -> Solutions:
        weight = weight * self.class_weights[labels]
        solved = solve_binary(self.loss, gram, labels == 1, weight, C, self.recipe.operator)
        solved.coef = solved.coef[..., None]
        solved.fitted = solved.fitted[..., None]
        solved.intercept = solved.intercept[..., None]
        return solved

    def kinks(self) -> FloatArray:
        levels = np.array([1.0, *self.loss.kinks])  # the hinge's kink serves the field gckl
        levels = np.concatenate([levels, -levels])
        return np.vstack([super().kinks(), np.column_stack([np.ones(len(levels)), levels])])

    def losses(self, f: FloatArray, labels: IntArray) -> FloatArray:
        margins = (2 * labels - 1) * f[..., 0]
        return np.asarray(self.loss.value(margins) * self.class_weights[labels])

    def conditional_risk(self, f: FloatArray, mass: FloatArray) -> FloatArray:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.loss.conditional_risk(f[..., 0], mass[1], mass[0])

    def minimum(self, mass: FloatArray) -> Minimum:
        """f*(1 - p) = -f*(p), and min(p, 1 - p) keeps its digits where p would round to 1."""
        negative, positive = mass
        smaller_share = np.minimum(negative, positive) / (negative + positive)
        target = np.copysign(1, negative - positive) * self.loss.target(smaller_share)
        if np.isfinite(target).all():
            return Minimum(target, self.loss.conditional_risk(target, positive, negative))
        far = np.clip(target, -self.loss.farthest, self.loss.farthest)
        with np.errstate(over="ignore", invalid="ignore"):
            risks = mass * self.loss.value(np.array([-far, far]))
        return Minimum(target, np.where(mass > 0, risks, 0).sum(axis=0))


class JointMachine(KernelMachine):
    def __init__(self, recipe: Recipe, loss: MulticategoryLoss) -> None:
        require(
            not recipe.multiclass,
            "a multicategory loss handles all classes itself: leave out multiclass",
        )
        super().__init__(recipe, loss)
        self.terms = terms_under(loss, self.cost)
        self.rule = Largest(recipe.classes)

    @property
    def offers(self) -> set[Offer]:
        return super().offers | {Offer.SURROGATE}

    @classmethod
    def of(cls, recipe: Recipe) -> Self | None:
        return cls(recipe, recipe.loss) if isinstance(recipe.loss, MulticategoryLoss) else None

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

    def kinks(self) -> FloatArray:
        options = np.concatenate([self.terms.directions, self.terms.gains[..., None]], axis=-1)
        first, second = np.triu_indices(options.shape[2], 1)
        differences = options[:, :, first] - options[:, :, second]
        return np.vstack([super().kinks(), differences.reshape(-1, options.shape[-1])])

    @cached_property
    def _distinct_terms(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Gains and directions of the options above zero, and each term's capacity under each
        class. Classes share terms: LLW has k of them, and not k(k - 1)."""
        capacities, gains, directions = self.terms
        options = np.concatenate([gains[..., 1:, None], directions[:, :, 1:]], axis=-1)
        distinct, term = np.unique(np.concatenate(options), axis=0, return_inverse=True)
        by_class = np.zeros((len(capacities), len(distinct)))
        true_class = np.arange(len(capacities))[:, None]
        np.add.at(by_class, (true_class, term.reshape(capacities.shape)), capacities)
        return distinct[..., :1], distinct[..., 1:], by_class

    def _under_each_class(self, f: FloatArray) -> FloatArray:
        gains, directions, by_class = self._distinct_terms
        forms = directions.reshape(-1, f.shape[-1])
        rows = f.reshape(-1, f.shape[-1])
        losses = [
            by_class @ (gains - (forms @ block.T).reshape(*gains.shape[:2], -1)).max(1, initial=0)
            for block in np.array_split(rows, 1 + len(rows) * len(forms) // MOST_OPTIONS)
        ]
        return np.concatenate(losses, axis=1).T.reshape(f.shape)

    def losses(self, f: FloatArray, labels: IntArray) -> FloatArray:
        return self._under_each_class(f)[:, np.arange(len(labels)), labels]

    def conditional_risk(self, f: FloatArray, mass: FloatArray) -> FloatArray:
        return np.asarray(np.einsum("...ik,ki->...i", self._under_each_class(f), mass))

    def minimum(self, mass: FloatArray) -> Minimum:
        return Minimum(*least_vertices(self.terms, mass.T))
