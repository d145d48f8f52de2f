"""A scikit-learn classifier as a learner. It is given copies, since it may change them."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..costs import class_weights
from ..errors import require
from ..fit_status import Status
from ..numerics import FloatArray, IntArray
from ..randomness import seeded_globally
from ..sources import Sample
from .base import Fitted, LambdaPath, Learner, Offer, Recipe, Resolution
from .decisions import Largest, Sign
from .estimator_settings import (
    fit_weighted,
    linear_parts,
    may_be_linear,
    set_seeds,
    weight_argument,
    with_class_columns,
)
from .linear_rules import Affine, LinearRule, one_class_rule

OFFERS_OF_METHODS = {
    "decision_function": {Offer.DECISION_VALUES, Offer.RANKING},
    "predict_proba": {Offer.ESTIMATE_OF_P, Offer.RANKING},
}


def class_codes(classes: int) -> FloatArray:
    """The columns that stand for each predicted class."""
    return np.array([[-1.0], [1.0]]) if classes == 2 else np.eye(classes)


class OutsideEstimator(Learner[Any]):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        if recipe.cost is not None:
            self.class_weights = class_weights(recipe.cost)

    @classmethod
    def of(cls, recipe: Recipe) -> Self | None:
        return cls(recipe) if recipe.loss is None and not recipe.multiclass else None

    def offers(self, model: Any) -> set[Offer]:
        had = (offers for name, offers in OFFERS_OF_METHODS.items() if hasattr(model, name))
        return set().union(*had, [Offer.SLOPES] if may_be_linear(model) else [])

    def check(self, model: Any, points: FloatArray) -> None:
        if self.recipe.cost is not None:
            weight_argument(model)

    def fit(self, samples: Sequence[Sample], path: LambdaPath[Any]) -> list[Fitted]:
        return [self._fit(sample, copy.deepcopy(path.model)) for sample in samples]

    def _fit(self, sample: Sample, estimator: Any) -> Fitted:
        x, labels = sample.x[sample.in_use].copy(), sample.labels[sample.in_use].copy()
        if sample.has_one_class:
            return one_class_rule(sample, self.decision)
        set_seeds(estimator, sample.random_state)
        with seeded_globally(sample.random_state):
            if self.recipe.cost is None:
                estimator.fit(x, labels)
            else:
                fit_weighted(estimator, x, labels, self.weights(sample)[sample.in_use])
        return estimator_fit(sample, estimator, self.recipe.classes)


def estimator_fit(sample: Sample, fitted: Any, classes: int, signed: bool = False) -> Fitted:
    """With `signed`, two classes were given to it as ±1. It counts as a linear rule only if its
    coefficients give its decision values and its classes on the sample."""
    names = np.array([-1, 1]) if signed and classes == 2 else np.arange(classes)
    fit = EstimatorFit(sample, fitted, names, _predictions)
    if (found := linear_parts(fitted)) is None or not (deciding := fit.decision_values()):
        return fit
    slopes, f = found.T, deciding.values(sample.x)[0]
    if slopes.shape != (sample.x.shape[1], f.shape[1]):
        return fit
    level = (f - sample.x @ slopes).mean(axis=0)
    rule = LinearRule(sample, Affine(found[None], level[None]), fit.status)
    decision = Sign() if classes == 2 else Largest(classes)
    agrees = np.allclose(rule.at_sample()[0], f, rtol=0, atol=1e-8 * (1 + np.abs(f).max()))
    agrees = agrees and (decision.predict(f) == decision.predict(fit.at_sample()[0])).all()
    return replace(fit, output=_decisions, rule=rule) if agrees else fit


@dataclass(eq=False)
class EstimatorFit(Fitted):
    """`output` says which of the fitted estimator's answers are this path's values."""

    sample: Sample
    fitted: Any
    names: IntArray  # of the classes, as it knows them
    output: Callable[["EstimatorFit", FloatArray], FloatArray]
    rule: LinearRule | None = None  # if those answers are linear

    def __post_init__(self) -> None:
        self.status, self.classes = np.array([Status.NO_CERTIFICATE]), len(self.names)

    def values(self, points: FloatArray) -> FloatArray:
        if self.rule:
            return self.rule.values(points)
        with seeded_globally(self.sample.random_state + 1):
            return self.output(self, points.copy())[None]

    def resolution(self) -> Resolution:
        return self.rule.resolution() if self.rule else super().resolution()

    def slopes(self) -> FloatArray | None:
        return self.rule.slopes() if self.rule else None

    def _giving(self, output: Callable[["EstimatorFit", FloatArray], FloatArray]) -> Fitted:
        return self if output is self.output else replace(self, output=output, rule=None)

    def decision_values(self) -> Fitted | None:
        if not hasattr(self.fitted, "decision_function"):
            return self
        if len(np.unique(self.sample.labels)) < self.classes:
            return None
        return self._giving(_decisions)

    def scores(self) -> Fitted | None:
        if hasattr(self.fitted, "decision_function"):
            return self.decision_values()
        return self._giving(_centred_p) if hasattr(self.fitted, "predict_proba") else None

    def probabilities(self) -> Fitted | None:
        return self._giving(_probabilities) if hasattr(self.fitted, "predict_proba") else None

    def estimators(self) -> list[Any]:
        return [self.fitted]


def _predictions(fit: EstimatorFit, points: FloatArray) -> FloatArray:
    predicted = np.ravel(fit.fitted.predict(points))
    name, k = type(fit.fitted).__name__, fit.classes
    require(len(predicted) == points.shape[0], f"{name} must predict one label for each point")
    known = np.isin(predicted, fit.names)
    if not known.all():
        wrong = predicted[~known].tolist()[0]
        labels = f"0 to {k - 1}" if fit.names[0] == 0 else "-1 and 1"
        raise ValueError(f"{name} predicted {wrong!r}, and the labels are {labels}")
    return np.asarray(class_codes(k)[np.searchsorted(fit.names, predicted)])


def _probabilities(fit: EstimatorFit, points: FloatArray) -> FloatArray:
    """A class that the sample lacks gets zero."""
    seen = np.searchsorted(fit.names, fit.fitted.classes_)
    given = np.array(fit.fitted.predict_proba(points), dtype=float)
    require(
        given.shape == (points.shape[0], len(seen)) and np.isfinite(given).all(),
        "predict_proba must give a finite number for each point and each of classes_",
    )
    p = np.zeros((points.shape[0], fit.classes))
    p[:, seen] = given
    return p


def _centred_p(fit: EstimatorFit, points: FloatArray) -> FloatArray:
    return np.asarray(2 * _probabilities(fit, points)[:, 1:] - 1)


def _decisions(fit: EstimatorFit, points: FloatArray) -> FloatArray:
    with with_class_columns(fit.fitted):
        f = np.array(fit.fitted.decision_function(points), dtype=float)
    shape = (points.shape[0], class_codes(fit.classes).shape[1])
    require(
        f.size == shape[0] * shape[1] and np.isfinite(f).all(),
        f"an own metric needs {shape[1]} finite decision value(s) for each point",
    )
    return f.reshape(shape)
