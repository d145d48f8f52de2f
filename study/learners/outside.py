"""A scikit-learn classifier as a learner. It is given copies, since it may change them."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..costs import class_weights
from ..errors import require
from ..fit_status import Status
from ..numerics import FloatArray
from ..sources import Sample
from .base import Fitted, Learner, Recipe
from .estimator_settings import seeded, weight_argument, weight_searches


class OutsideEstimator(Learner[Any]):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        if recipe.cost is not None:
            self.class_weights = class_weights(recipe.cost)
        # The columns that stand for each predicted class.
        self.codes = np.array([[-1.0], [1.0]]) if recipe.classes == 2 else np.eye(recipe.classes)

    @classmethod
    def of(cls, recipe: Recipe) -> Self | None:
        return cls(recipe) if recipe.loss is None else None

    def check(self, model: Any, points: FloatArray) -> None:
        if self.recipe.cost is not None:
            weight_argument(model)

    def lacks_decision_values(self, model: Any) -> bool:
        return not hasattr(model, "decision_function")

    def kinks(self) -> FloatArray:
        """Own metrics of a binary decision value may bend at ±1, as for our machines."""
        binary = self.recipe.classes == 2
        return np.array([[1.0, 0], [1, 1], [1, -1]]) if binary else super().kinks()

    def fit(self, samples: Sequence[Sample], model: Any, n_lambdas: FloatArray) -> list[Fitted]:
        return [self._fit(sample, copy.deepcopy(model)) for sample in samples]

    def _fit(self, sample: Sample, estimator: Any) -> Fitted:
        x, labels, random_state = sample
        if (labels == labels[0]).all():
            code = self.codes[labels[0]]
            return Outputs(sample, Status.ONE_CLASS, lambda at: np.tile(code, (len(at), 1)))
        weights = {}
        if self.recipe.cost is not None:
            weights[weight_argument(estimator)] = self.class_weights[labels]
            weight_searches(estimator, self.class_weights)
        with seeded(estimator, random_state):
            estimator.fit(x.copy(), labels.copy(), **weights)
        return Predictions(sample, estimator, self.codes)


@dataclass(eq=False)
class Outputs(Fitted):
    """One fit, known as a function from points to columns."""

    sample: Sample
    grade: Status
    function: Callable[[FloatArray], FloatArray]

    def __post_init__(self) -> None:
        self.status = np.array([self.grade])

    def values(self, points: FloatArray) -> FloatArray:
        return self.function(points)[None]


class Predictions(Fitted):
    """The classes that a fitted estimator predicts, as ±1 or as a column for each class."""

    def __init__(self, sample: Sample, estimator: Any, codes: FloatArray) -> None:
        self.sample = sample
        self.status = np.array([Status.NO_CERTIFICATE])
        self.estimator = estimator
        self.codes = codes

    def values(self, points: FloatArray) -> FloatArray:
        predicted = np.ravel(self.estimator.predict(points.copy()))
        name, k = type(self.estimator).__name__, len(self.codes)
        require(len(predicted) == len(points), f"{name} must predict one label for each point")
        known = np.isin(predicted, np.arange(k))
        if not known.all():
            wrong = predicted[~known].tolist()[0]
            raise ValueError(f"{name} predicted {wrong!r}, and the labels are 0 to {k - 1}")
        return np.asarray(self.codes[predicted.astype(int)][None])

    def decision_values(self) -> Fitted | None:
        if not hasattr(self.estimator, "decision_function"):
            return self
        if len(np.unique(self.sample.labels)) < len(self.codes):
            return None
        return Outputs(self.sample, Status.NO_CERTIFICATE, self._decide)

    def scores(self) -> Fitted | None:
        if hasattr(self.estimator, "decision_function"):
            return self.decision_values()
        if not hasattr(self.estimator, "predict_proba"):
            return None
        return Outputs(self.sample, Status.NO_CERTIFICATE, lambda at: 2 * self._p(at)[:, 1:] - 1)

    def probabilities(self) -> Fitted | None:
        has_them = hasattr(self.estimator, "predict_proba")
        return Outputs(self.sample, Status.NO_CERTIFICATE, self._p) if has_them else None

    def _p(self, points: FloatArray) -> FloatArray:
        """A class that the sample lacks gets zero."""
        seen = np.asarray(self.estimator.classes_, dtype=int)
        given = np.array(self.estimator.predict_proba(points.copy()), dtype=float)
        require(
            given.shape == (len(points), len(seen)) and np.isfinite(given).all(),
            "predict_proba must give a finite number for each point and each of classes_",
        )
        p = np.zeros((len(points), len(self.codes)))
        p[:, seen] = given
        return p

    def _decide(self, points: FloatArray) -> FloatArray:
        f = np.array(self.estimator.decision_function(points.copy()), dtype=float)
        shape = (len(points), self.codes.shape[1])
        require(
            f.size == shape[0] * shape[1] and np.isfinite(f).all(),
            f"an own metric needs {shape[1]} finite decision value(s) for each point",
        )
        return f.reshape(shape)
