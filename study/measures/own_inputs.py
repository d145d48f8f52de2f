"""The fit and the sample, as a user's own metric sees them."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import require
from ..learners import Fitted
from ..learners.inputs import as_points, signed
from ..numerics import FloatArray, IntArray
from .trial import Trial


class PathView:
    """Its fits are evaluated together, so the latest values are kept for the next fit."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self._latest: dict[tuple[Fitted, bytes], FloatArray] = {}

    @cached_property
    def deciding(self) -> Fitted | None:
        return self.trial.fitted.decision_values()

    @cached_property
    def slopes(self) -> FloatArray | None:
        return self.trial.fitted.slopes()

    def values(self, fitted: Fitted, x: ArrayLike) -> FloatArray:
        points, dimension = as_points(x), fitted.sample.x.shape[1]
        require(points.shape[1] == dimension, f"x must have {dimension} column(s), as the sample")
        if (key := (fitted, points.tobytes())) not in self._latest:
            self._latest = dict([*self._latest.items()][-3:]) | {key: fitted.values(points)}
        return self._latest[key]


class FitView:
    """One fit of a path. With more than two classes, arrays have a last axis of columns."""

    def __init__(self, path: PathView, row: int) -> None:
        self._path, self._row = path, row
        self._fitted, self._case = path.trial.fitted, path.trial.case
        self.status = int(self._fitted.status[row])

    def decision_function(self, x: ArrayLike) -> FloatArray:
        f = self._path.values(self._path.deciding or self._fitted, x)[self._row]
        decided = self._case.learner.decision.shown(f)
        return np.array(decided if self._path.deciding else decided * np.nan)

    def predict(self, x: ArrayLike) -> IntArray:
        f = self._path.values(self._fitted, x)[self._row]
        return signed(self._case.learner.decision.predict(f), self._case.source.classes)

    @property
    def coef(self) -> FloatArray:
        """The c of f = b + Σ c_i K(x_i, ·)."""
        coef = self._fitted.coefficients()
        require(coef is not None, 'only a machine with the penalty "l2" has coef')
        return self._own(coef)

    @property
    def beta(self) -> FloatArray:
        """The gradient of a linear fit."""
        slopes = self._path.slopes
        require(slopes is not None, "only a linear machine has beta")
        return self._own(slopes)

    @property
    def estimator(self) -> Any:
        """The fitted scikit-learn classifier. None for a machine, or on a sample of one class."""
        return self._fitted.estimators()[self._row]

    def _own(self, values: Any) -> FloatArray:
        return np.array(values[self._row, :, 0] if values.shape[-1] == 1 else values[self._row])
