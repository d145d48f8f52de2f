"""A user's function as a learner. The names of its parameters say what it is given."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse

from ..costs import as_cost_matrix
from ..errors import InputError, require
from ..fit_status import Status
from ..losses import MarginLoss, MulticategoryLoss
from ..numerics import FloatArray, IntArray
from ..population.multicategory import terms_under
from ..randomness import seeded_globally
from ..sources import Sample
from .base import Estimate, Fitted, LambdaPath, Learner, Offer, Recipe
from .decisions import Largest
from .inputs import LabelledSample, signed
from .kernel_machines import adopt_margin_loss, offers_of, sharing_grams
from .linear_rules import one_class_rule
from .own_fits import OwnFit
from .own_results import read_results
from .surrogates import JointSurrogate

ON_REQUEST = ("lambdas", "lam", "sample_weight", "cost", "rng", "tuning", "unlabelled")
OF_THE_PATH = {"lambdas", "lam"}
# With a default other than None, as in tuning="cv", these are settings of the function's own.
COMMON_WORDS = {"cost", "tuning", "unlabelled"}
# Whether a function has these shows only in what it returns.
MAY_OFFER = {Offer.SLOPES, Offer.DECISION_VALUES, Offer.RANKING, Offer.ESTIMATE_OF_P}


@dataclass(frozen=True, eq=False)
class OwnFunction:
    """`function` has the scenario's parameters bound. `describe` words an exception."""

    name: str
    function: Callable[..., Any]
    describe: Callable[[Exception], str]
    has_lambda: bool = True  # whether the scenario gives one

    def __post_init__(self) -> None:
        advice = '. A classifier goes under "estimator"' * hasattr(self.function, "fit")
        require(callable(self.function), f"{self.name} is not a function{advice}")
        try:
            inspect.signature(self.function).bind("x", "y", **dict.fromkeys(self.asked))
        except TypeError as error:
            raise InputError(
                f"{self.name} must take x and y, then any of {', '.join(ON_REQUEST)}, and those "
                f'that "parameters" gives: {error}'
            ) from None
        for pair in (["lambdas", "lam"], ["sample_weight", "cost"]):
            both = " and ".join(pair)
            require(not {*pair} <= self.asked, f"{self.name} takes both {both}. Keep one")

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The bound parameters that a call could change."""
        bound = getattr(self.function, "keywords", {})
        return {name: value for name, value in bound.items() if isinstance(value, list | dict)}

    @cached_property
    def asked(self) -> frozenset[str]:
        parameters = [*inspect.signature(self.function).parameters.values()][2:]
        preset = {p.name for p in parameters if p.default is not p.empty and p.default is not None}
        own = preset & (COMMON_WORDS if self.has_lambda else COMMON_WORDS | OF_THE_PATH)
        own |= {*getattr(self.function, "keywords", ())}
        return frozenset(ON_REQUEST).intersection(p.name for p in parameters) - own


class InnerFit(NamedTuple):
    """One call of `fit_path` from within a user's function."""

    lambdas: FloatArray | None
    status: IntArray
    is_sparse: bool


_inner_fits: ContextVar[list[InnerFit] | None] = ContextVar("inner_fits", default=None)


def report_inner_fit(fit: InnerFit) -> bool:
    """True if a study is listening. Its status then tells of a miss, and no warning need."""
    if (heard := _inner_fits.get()) is not None:
        heard.append(fit)
    return heard is not None


@contextmanager
def _listening() -> Iterator[list[InnerFit]]:
    token = _inner_fits.set(heard := list[InnerFit]())
    try:
        yield heard
    finally:
        _inner_fits.reset(token)


def _status(heard: Sequence[InnerFit], lambdas: FloatArray) -> IntArray:
    """The worst of the fits that were asked for. A miss on the given path stays with its λ."""
    if heard and not any(np.count_nonzero(fit.status) for fit in heard):
        return np.full(len(lambdas), Status.CERTIFIED.value)
    seen = np.zeros((len(Status), len(lambdas)), dtype=bool)
    seen[Status.NO_CERTIFICATE] = not heard
    for fit in heard:
        if len(fit.status) > 1 and fit.lambdas is not None and np.array_equal(fit.lambdas, lambdas):
            seen[fit.status, np.arange(len(lambdas))] = True
        else:
            seen[fit.status] = True
    worst_first = [Status.NOT_SEPARABLE, Status.INEXACT, Status.NO_CERTIFICATE]
    return np.select(seen[worst_first], worst_first, Status.CERTIFIED)


class OwnMethod(Learner[OwnFunction]):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.cost = cost = as_cost_matrix(recipe.cost, recipe.classes)
        self.given_weights = cost.max(axis=1)
        if isinstance(recipe.loss, MulticategoryLoss):  # whose terms hold the costs
            self.surrogate = JointSurrogate(terms_under(recipe.loss, cost))
            self.decision = Largest(recipe.classes)
        elif isinstance(recipe.loss, MarginLoss):
            adopt_margin_loss(self, recipe.loss)
        else:
            self.class_weights = self.given_weights

    @classmethod
    def of(cls, recipe: Recipe) -> Self | None:
        require(
            not (recipe.own_function and recipe.multiclass),
            f'multiclass = "{recipe.multiclass}" is one joint fit, so it cannot hold a function. '
            'Pass it to fit_path inside the function, and leave out "multiclass" and "loss" here',
        )
        return cls(recipe) if recipe.own_function else None

    def offers(self, model: OwnFunction) -> set[Offer]:
        return MAY_OFFER | (offers_of(self.recipe.loss, model) if self.recipe.loss else set())

    def check(self, model: OwnFunction, points: FloatArray) -> None:
        require(
            not issparse(points),
            f"x is sparse, and {model.name} would be given dense arrays. Write it as an estimator, "
            "which gets the sparse rows, or make the table dense with sparse = false",
        )
        if self.recipe.cost is None or "cost" in model.asked:
            return
        by_class = (self.cost == self.given_weights[:, None] * (1 - np.eye(len(self.cost)))).all()
        wanted = "sample_weight" if by_class else "cost"
        require(
            wanted in model.asked,
            f"{model.name} has no parameter {wanted}, so it cannot be told the costs"
            + (" or the sampling bias" if by_class else ", which depend on the predicted class")
            + ". Add one, or set weighted = false to fit as if costs were equal",
        )

    def estimate_of_p(self, fitted: Fitted, held_out: Callable[[], FloatArray]) -> Estimate | None:
        has_link = getattr(self.recipe.loss, "determines_p", False)
        require(
            has_link or fitted.probabilities() or (fitted.status == Status.ONE_CLASS).all(),
            'the fields of p need a function that returns "probability", or beside it a "loss" '
            'whose target determines p, or probability = "platt"',
        )
        estimate = super().estimate_of_p(fitted, held_out)
        return estimate and estimate._replace(class_weights=self.given_weights)

    def fit(self, samples: Sequence[Sample], path: LambdaPath[OwnFunction]) -> list[Fitted]:
        lambdas = path.lambdas_for(len(samples[0].x))
        with sharing_grams():
            return [self._fit(sample, path.model, lambdas) for sample in samples]

    def _fit(self, sample: Sample, own: OwnFunction, lambdas: FloatArray) -> Fitted:
        if sample.has_one_class:
            constant = one_class_rule(sample, self.decision, len(lambdas))
            return OwnFit(sample, constant)
        results, status, is_sparse = [], [], False
        for part in lambdas[:, None] if "lam" in own.asked else [lambdas]:
            with _listening() as heard, seeded_globally(sample.random_state):
                results.append(self._call(own, sample, part))
            status.append(_status(heard, part))
            is_sparse |= any(fit.is_sparse for fit in heard)
        fitted = read_results(results, sample, self, np.concatenate(status), own)
        fitted.is_sparse = is_sparse
        return fitted

    def _call(self, own: OwnFunction, sample: Sample, lambdas: FloatArray) -> Any:
        """It gets copies, and a generator that is the same for each λ."""
        rows, classes = sample.in_use, self.recipe.classes
        labels = sample.labels[rows]
        weight = 1.0 if sample.weight is None else sample.weight[rows]
        inputs: dict[str, Callable[[], Any]] = {
            "lambdas": lambdas.copy,
            "lam": lambdas.item,
            "sample_weight": lambda: weight * self.given_weights[labels],
            "cost": self.cost.copy,
            "rng": lambda: np.random.default_rng(sample.random_state),
            "tuning": lambda: sample.tuning and LabelledSample.of(sample.tuning, classes),
            "unlabelled": lambda: np.array(sample.unlabelled),
        }
        given = {name: inputs[name]() for name in own.asked} | copy.deepcopy(own.settings)
        try:
            return own.function(sample.x[rows].copy(), signed(labels, classes), **given)
        except Exception as error:
            raise InputError(f"{own.name} raised {own.describe(error)}") from error
