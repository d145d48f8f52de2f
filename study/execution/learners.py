"""The two kinds of method behind one face: a kernel machine, and a scikit-learn classifier."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np

from ..costs import class_weights
from ..fit_status import Status
from ..kernels import Kernel
from ..kernels.gram import Gram, RowMap
from ..learners.fits import Expansion
from ..learners.machine import Machine
from ..losses import MarginLoss
from ..numerics import FloatArray, IntArray
from ..scoring.scorer import Functions, Resolution
from ..scoring.yardstick import Yardstick
from ..solvers.routing import left_out_values

ESTIMATOR_PANELS = 2048  # nothing is known of where an outside classifier may switch


@dataclass
class Trained:
    """`fitted` has the axes (fit, point, column). `fields` holds what the solver itself knows."""

    functions: Functions
    fitted: FloatArray
    fields: dict[str, FloatArray]


class Learner(Protocol):
    """A method at one setting, on given points. One serves all the samples of a fixed design."""

    @property
    def resolution(self) -> Resolution: ...

    def evaluator_at(self, points: FloatArray) -> RowMap: ...

    def train(self, labels: IntArray, random_state: int = 0) -> Trained: ...


class MachineLearner:
    def __init__(
        self, machine: Machine, kernel: Kernel, n_lambdas: FloatArray, x: FloatArray
    ) -> None:
        self.machine, self.n_lambdas = machine, n_lambdas
        self.gram: Gram = machine.gram(kernel, x, len(n_lambdas))
        self.resolution = Resolution(x[:, 0], kernel.has_knots, kernel.length_scale())

    def evaluator_at(self, points: FloatArray) -> RowMap:
        return self.gram.evaluator(points)

    def train(self, labels: IntArray, random_state: int = 0) -> Trained:
        machine, gram = self.machine, self.gram
        solved = machine.solve(gram, labels, np.ones(gram.n), self.n_lambdas)
        fields = {
            "n_support": machine.support_counts(solved),
            "norm2": solved.norm2(),
            "objective": solved.objective / (gram.n if machine.loss.penalised else 1),
            "gap": solved.gap,
            "status": solved.status,
        }
        functions = Expansion(
            gram.kernel, gram.x, gram, None, machine.rule, solved.coef, solved.intercept
        )
        return Trained(functions, solved.fitted + solved.intercept[:, None], fields)

    def left_out(self, labels: IntArray, functions: Expansion) -> FloatArray:
        """The least-squares f at each point, without that point."""
        weight = self.machine.class_weights[labels]
        loss, C = cast(MarginLoss, self.machine.loss), 0.5 / self.n_lambdas
        coef = functions.coef[..., 0]
        return left_out_values(loss, self.gram, labels == 1, weight, C, coef)[..., None]


@dataclass
class Predictions:
    """A classifier's labels as functions: ±1, or a column for each class."""

    predict: Callable[[FloatArray], IntArray]
    classes: int

    def through(self, evaluator: RowMap) -> FloatArray:
        codes = np.array([[-1.0], [1.0]]) if self.classes == 2 else np.eye(self.classes)
        points = evaluator(np.empty(0))
        return np.asarray(codes[np.asarray(self.predict(points), dtype=int)][None])

    def noise(self) -> FloatArray:
        return np.full(1, 1e-12)


class EstimatorLearner:
    def __init__(
        self, make: Callable[[], Any], yardstick: Yardstick, weighted: bool, x: FloatArray
    ) -> None:
        self.make, self.truth, self.x = make, yardstick.truth, x
        self.weighted = weighted and not self.truth.is_standard
        self.resolution = Resolution(x[:, 0], True, np.inf, ESTIMATOR_PANELS)

    def evaluator_at(self, points: FloatArray) -> RowMap:
        """Nothing can be prepared, so the map only hands the points back."""
        return lambda _: points

    def train(self, labels: IntArray, random_state: int = 0) -> Trained:
        one_class = (labels == labels[0]).all()
        predict = (
            (lambda x: np.full(len(x), labels[0])) if one_class else self._fit(labels, random_state)
        )
        functions = Predictions(predict, self.truth.classes)
        status = np.array([Status.ONE_CLASS if one_class else Status.NO_CERTIFICATE])
        return Trained(functions, functions.through(self.evaluator_at(self.x)), {"status": status})

    def _fit(self, labels: IntArray, random_state: int) -> Any:
        estimator = self.make()
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, random_state))
        weights = {}
        if self.weighted:
            weights["sample_weight"] = class_weights(self.truth.sampling_cost)[labels]
        estimator.fit(self.x.copy(), labels.copy(), **weights)
        return estimator.predict
