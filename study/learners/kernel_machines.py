"""Kernel machines that minimise one loss: on two classes, or on all classes jointly."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from ..costs import as_cost_matrix, class_weights
from ..errors import InputError, require
from ..fit_status import CERTIFIED_GAP
from ..kernels import Kernel
from ..kernels.dense_gram import DenseGram
from ..kernels.gram import Gram
from ..kernels.operators import MOST_RANK
from ..kernels.polynomial import Polynomial
from ..losses import Loss, MarginLoss, MulticategoryLoss, is_convex_binary
from ..numerics import FloatArray, IntArray
from ..population.multicategory import terms_under
from ..solvers.angle import solve_angle
from ..solvers.class_pairs import solve_class_pairs
from ..solvers.mirror import solve_mirrored
from ..solvers.multicategory_rows import MANY_OPTIONS, solve_multicategory
from ..solvers.problem import Solutions
from ..solvers.routing import constant, gram_for, pairs_go_together, solve_binary, works_by_columns
from ..solvers.working_set import MOST_POINTS
from ..sources import Sample
from .base import LambdaPath, Learner, Offer, Recipe
from .decisions import Largest
from .kernel_fits import KernelFit
from .surrogates import AngleSurrogate, JointSurrogate, MarginSurrogate


def is_linear(kernel: object) -> bool:
    return type(kernel) is Polynomial and kernel.degree == 1


_latest_gram: ContextVar[dict[object, Gram] | None] = ContextVar("latest_gram", default=None)


@contextmanager
def sharing_grams() -> Iterator[None]:
    """Separate fits in a row share their operator if they have the same points and kernel."""
    token = _latest_gram.set({})
    try:
        yield
    finally:
        _latest_gram.reset(token)


def _rising(C: FloatArray) -> tuple[FloatArray, IntArray | None]:
    """The distinct values in order, and the place of each among them unless that is its own."""
    return np.unique(C, return_inverse=True) if np.count_nonzero(C[1:] <= C[:-1]) else (C, None)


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
        '"one_vs_rest", "pairwise" or "angle", or use llw, weston_watkins or crammer_singer',
    )
    if learner.recipe.cost is not None:
        learner.class_weights = class_weights(learner.recipe.cost)
    learner.surrogate = MarginSurrogate(loss, learner.class_weights)


class KernelMachine(Learner[Kernel]):
    """Minimises Σ w_i V(y_i, f(x_i)) + nλ|h|², where each column of f is b + h."""

    loss: Loss
    norm_share = 1.0  # of the columns' squared norms, in |h|²

    @abstractmethod
    def solve(self, gram: Gram, labels: IntArray, weight: FloatArray, C: FloatArray) -> Solutions:
        """One fit for each C = 1/(2nλ), which rises, with a last axis of columns."""

    def fit(self, samples: Sequence[Sample], path: LambdaPath[Kernel]) -> list[KernelFit]:
        x = samples[0].x
        scaled = path.model.scaled_to(x)
        kernel: Kernel | None = None
        C = 0.5 / path.n_lambdas
        rising, position = _rising(C)
        fits = []
        for sample in samples:
            classes = sample.labels if sample.classes is None else sample.classes
            former, kernel = kernel, scaled.scaled_between(x, classes)
            if kernel is not former and kernel != former:
                gram = self._gram(kernel, x, len(C), is_shared=sample.classes is not None)
            weight = self.weights(sample)
            solved = self._solve_rows(gram, sample, weight, rising / sample.share)
            if self.loss.penalised:
                solved.objective = solved.objective / (len(x) * sample.share)
            solved = solved if position is None else solved.take(position)
            is_plain = kernel is path.model and self.recipe.intercept and not self.scheme
            fits.append(
                KernelFit(sample, gram, self.loss, weight, C, solved, is_plain, self.norm_share)
            )
        return fits

    def _gram(self, kernel: Kernel, x: FloatArray, fits: int, is_shared: bool = False) -> Gram:
        options = fits, self.recipe.operator, self.recipe.intercept, is_shared
        if (
            (latest := _latest_gram.get()) is None
            or kernel.is_own
            or getattr(self.loss, "is_own", False)
        ):
            return gram_for(self.loss, kernel, x, *options)
        key = self.loss, kernel, x.shape, x.tobytes(), options
        if key not in latest:
            latest.clear()
            latest[key] = gram_for(self.loss, kernel, x, *options)
        return latest[key]

    def _solve_rows(
        self, gram: Gram, sample: Sample, weight: FloatArray, C: FloatArray
    ) -> Solutions:
        """A fit on some of the rows is still written in the whole sample's kernel. Its h is
        known on those rows alone."""
        if (rows := sample.rows) is None:
            return self.solve(gram, sample.labels, weight, C)
        if not len(points := rows.nonzero()[0]):
            return constant(len(C), gram.n, np.array([0.0 - self.recipe.intercept]), 0.0)
        own = self._gram(gram.kernel, gram.x[points], len(C))
        solved = self.solve(own, sample.labels[points], weight[points], C)
        coef, fitted = np.zeros((len(C), gram.n, 1)), np.zeros((len(C), gram.n, 1))
        coef[:, points], fitted[:, points] = solved.coef, solved.fitted
        solved.coef, solved.fitted = coef, fitted
        return solved

    def offers(self, model: Kernel) -> set[Offer]:
        # With no intercept, the offset of a polynomial of degree 1 is a feature without a slope.
        has_offset = not self.recipe.intercept and getattr(model, "offset", 0) != 0
        return offers_of(self.loss, model) - ({Offer.SLOPES} if has_offset else set())

    def check(self, model: Kernel, points: FloatArray) -> None:
        model.check_domain(points)
        if not self.recipe.intercept:
            self._gram(model, points[:60], 1)

    def bytes_needed(self, model: Kernel, n: int, dimension: int) -> float:
        if not self.recipe.intercept:
            n *= 2  # with the mirror images
        elif model.markov_order(dimension):
            return 0.0
        pivoted = dimension == 1 and model.may_have_low_rank(dimension)
        rank = 200 if pivoted else model.feature_count(dimension)
        has_route = self.recipe.intercept or self.loss.structure != "smooth"
        if has_route and rank > MOST_RANK and works_by_columns(self.loss, model, n, dimension, 1):
            n = min(n, MOST_POINTS)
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
        loss = self.loss.lifted
        if self.recipe.intercept:
            solved = solve_binary(loss, gram, labels == 1, weight, C, self.recipe.operator)
        elif gram.is_dense and loss.convex and loss.penalised and not loss.corners:
            # Mirror images would make each factor eight times as dear.
            solved = solve_angle(loss, gram, labels, weight, C, 2, False)
            for name in ("coef", "fitted", "intercept"):
                setattr(solved, name, getattr(solved, name)[..., 1].copy())
        else:
            solved = solve_mirrored(loss, gram, labels == 1, weight, C)
        if self.loss.floor:
            solved.objective += self.loss.floor * weight.sum()
        solved.coef = solved.coef[..., None]
        solved.fitted = solved.fitted[..., None]
        solved.intercept = solved.intercept[..., None]
        return solved

    def fit_pairs(
        self, sample: Sample, weight: FloatArray, shares: FloatArray, path: LambdaPath[Kernel]
    ) -> KernelFit | None:
        loss, x, labels = self.loss, sample.x, sample.labels
        is_usual = self.recipe.intercept and self.recipe.operator == "auto" and not loss.floor
        if not (is_usual and pairs_go_together(loss, path.model, *x.shape)):
            return None
        kernel, C = path.model.scaled_to(x).scaled_between(x, labels), 0.5 / path.n_lambdas
        gram, (rising, position) = self._gram(kernel, x, len(C)), _rising(C)
        assert isinstance(gram, DenseGram)
        assert loss.corners
        each = solve_class_pairs(gram, loss.corners, labels, weight, rising / shares[:, None])
        if each.gap.max() > CERTIFIED_GAP / 2:
            return None  # on its own, each pair has more ways to try
        by_fit = len(rising), len(shares)
        solved = Solutions(
            coef=each.coef.reshape(*by_fit, -1).mT,
            fitted=each.fitted.reshape(*by_fit, -1).mT,
            intercept=each.intercept.reshape(by_fit),
            objective=each.objective.reshape(by_fit) @ (1 / (len(x) * shares)),
            gap=each.gap.reshape(by_fit).max(axis=1),
            status=each.status[: len(rising)],
            support_known=each.support_known[: len(rising)],
        )
        solved = solved if position is None else solved.take(position)
        fit = KernelFit(sample, gram, loss, weight, C, solved, is_plain=False)
        fit.has_all_rows = False
        return fit


class AngleMachine(KernelMachine):
    """The columns are <f, W_j>, for the corners W_j of a regular simplex."""

    loss: MarginLoss
    scheme = "angle"

    def __init__(self, recipe: Recipe, loss: MarginLoss) -> None:
        super().__init__(recipe)
        self.loss, self.norm_share = loss, 1 - 1 / recipe.classes
        self.class_weights = class_weights(as_cost_matrix(recipe.cost, recipe.classes))
        self.decision = Largest(recipe.classes)
        self.surrogate = AngleSurrogate(loss, self.class_weights)

    @classmethod
    def of(cls, recipe: Recipe) -> Self | None:
        if recipe.multiclass != cls.scheme:
            return None
        loss, scheme = recipe.loss, 'multiclass = "angle"'
        is_plain = recipe.penalty is None and recipe.penalty_weights is None
        require(is_plain, f'{scheme} takes only the penalty "l2", with no weights')
        if not is_convex_binary(loss):
            raise InputError(f"{scheme} needs a convex binary loss, other than the hard margin")
        require(loss.falls_at_zero, f"{scheme} needs a loss that falls at z = 0")
        return cls(recipe, loss)

    def solve(self, gram: Gram, labels: IntArray, weight: FloatArray, C: FloatArray) -> Solutions:
        classes, intercept = self.recipe.classes, self.recipe.intercept
        solved = solve_angle(self.loss.lifted, gram, labels, weight, C, classes, intercept)
        solved.objective += self.loss.floor * weight.sum()
        return solved

    def offers(self, model: Kernel) -> set[Offer]:
        return super().offers(model) - {Offer.MARGIN, Offer.LEFT_OUT, Offer.PROBABILITY}

    def bytes_needed(self, model: Kernel, n: int, dimension: int) -> float:
        if self.loss.corners:
            return 8 * n**2 * (1.2 + (2 * len(self.loss.corners.kinks)) ** 2)
        return 8 * n * min(4.2 * n, 4 * model.feature_count(dimension) * self.recipe.classes)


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
        intercept = self.recipe.intercept
        if (labels != labels[0]).any() or not intercept:
            return solve_multicategory(gram, labels, weight, self.terms, 2 * C, intercept)
        k = self.recipe.classes
        code = (np.eye(k)[labels[0]] * k - 1) / (k - 1)
        if self.terms.value(code)[labels[0]] > 1e-12:
            code *= 2  # Weston and Watkins ask for a lead of 2
        return constant(len(C), gram.n, code, 0.0)

    def bytes_needed(self, model: Kernel, n: int, dimension: int) -> float:
        k, rank = self.recipe.classes, model.feature_count(dimension)
        if rank <= min(n, MOST_RANK) and n * (k - 1) >= MANY_OPTIONS:
            return 8 * (3 * n * (rank + 2 * k**2) + 2.2 * min(n * (k - 1), 4 * k * (rank + 1)) ** 2)
        return 8 * n**2 * (1.2 + (k - 1) ** 2)
