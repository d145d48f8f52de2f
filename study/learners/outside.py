"""A scikit-learn classifier as a learner. It is given copies, since it may change them."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..costs import class_weights
from ..errors import require
from ..fit_status import Status
from ..numerics import FloatArray
from ..randomness import seeded_globally
from ..sources import Sample
from .base import Fitted, LambdaPath, Learner, Offer, Recipe
from .estimator_settings import fit_weighted, set_seeds, weight_argument, with_class_columns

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
        return set().union(*had)

    def check(self, model: Any, points: FloatArray) -> None:
        if self.recipe.cost is not None:
            weight_argument(model)

    def fit(self, samples: Sequence[Sample], path: LambdaPath[Any]) -> list[Fitted]:
        return [self._fit(sample, copy.deepcopy(path.model)) for sample in samples]

    def _fit(self, sample: Sample, estimator: Any) -> Fitted:
        x, labels = sample.x[sample.in_use].copy(), sample.labels[sample.in_use].copy()
        if sample.has_one_class:
            return OneClass(sample, class_codes(self.recipe.classes)[labels.max(initial=0)])
        set_seeds(estimator, sample.random_state)
        with seeded_globally(sample.random_state):
            if self.recipe.cost is None:
                estimator.fit(x, labels)
            else:
                fit_weighted(estimator, x, labels, self.weights(sample)[sample.in_use])
        return EstimatorFit(sample, estimator, self.recipe.classes, _predictions)


@dataclass(eq=False)
class OneClass(Fitted):
    sample: Sample
    code: FloatArray

    def __post_init__(self) -> None:
        self.status = np.array([Status.ONE_CLASS])

    def values(self, points: FloatArray) -> FloatArray:
        return np.tile(self.code, (1, len(points), 1))


@dataclass(eq=False)
class EstimatorFit(Fitted):
    """`output` says which of the fitted estimator's answers are this path's values."""

    sample: Sample
    fitted: Any
    classes: int
    output: Callable[["EstimatorFit", FloatArray], FloatArray]

    def __post_init__(self) -> None:
        self.status = np.array([Status.NO_CERTIFICATE])

    def values(self, points: FloatArray) -> FloatArray:
        with seeded_globally(self.sample.random_state + 1):
            return self.output(self, points.copy())[None]

    def _giving(self, output: Callable[["EstimatorFit", FloatArray], FloatArray]) -> Fitted:
        return self if output is self.output else replace(self, output=output)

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

    def estimator(self) -> Any:
        return self.fitted


def _predictions(fit: EstimatorFit, points: FloatArray) -> FloatArray:
    predicted = np.ravel(fit.fitted.predict(points))
    name, k = type(fit.fitted).__name__, fit.classes
    require(len(predicted) == len(points), f"{name} must predict one label for each point")
    known = np.isin(predicted, np.arange(k))
    if not known.all():
        wrong = predicted[~known].tolist()[0]
        raise ValueError(f"{name} predicted {wrong!r}, and the labels are 0 to {k - 1}")
    return np.asarray(class_codes(k)[predicted.astype(int)])


def _probabilities(fit: EstimatorFit, points: FloatArray) -> FloatArray:
    """A class that the sample lacks gets zero."""
    seen = np.asarray(fit.fitted.classes_, dtype=int)
    given = np.array(fit.fitted.predict_proba(points), dtype=float)
    require(
        given.shape == (len(points), len(seen)) and np.isfinite(given).all(),
        "predict_proba must give a finite number for each point and each of classes_",
    )
    p = np.zeros((len(points), fit.classes))
    p[:, seen] = given
    return p


def _centred_p(fit: EstimatorFit, points: FloatArray) -> FloatArray:
    return np.asarray(2 * _probabilities(fit, points)[:, 1:] - 1)


def _decisions(fit: EstimatorFit, points: FloatArray) -> FloatArray:
    with with_class_columns(fit.fitted):
        f = np.array(fit.fitted.decision_function(points), dtype=float)
    shape = (len(points), class_codes(fit.classes).shape[1])
    require(
        f.size == shape[0] * shape[1] and np.isfinite(f).all(),
        f"an own metric needs {shape[1]} finite decision value(s) for each point",
    )
    return f.reshape(shape)
