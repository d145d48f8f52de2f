"""The error in an estimate of p: a loss's inverted target, `predict_proba`, or Platt's scaling."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..fit_status import Status
from ..learners import Fitted
from ..learners.base import Resolution
from ..learners.rules import at_level_zero
from ..losses import MarginLoss
from ..numerics import FloatArray
from ..sources.truth import Truth
from .base import measure
from .case import Case
from .integration.line import LineIntegrator
from .integration.means import is_on_line
from .integration.points import values_at_test_points
from .integration.totals import Integrand, Totals
from .needs import ESTIMATE_OF_P, KNOWN_P
from .platt import platt_line
from .ranking import margin_of
from .trial import Trial

# Of the estimate less p. Of two classes only the second has a column, which counts for both.
ERRORS = [
    Integrand(lambda error, _: np.abs(error).sum(axis=-1) / min(error.shape[-1], 2)),
    Integrand(lambda error, _: np.square(error).sum(axis=-1) / min(error.shape[-1], 2)),
]
UNRESOLVED = 1e-8  # differences in p that the panels need not follow


class Estimate(NamedTuple):
    """`link` turns the path's values into the probabilities under which it was fitted. Those have
    each class's odds raised by `emphasis`."""

    path: Fitted
    link: Callable[[FloatArray], FloatArray]
    emphasis: FloatArray

    def error(self, f: FloatArray, p: FloatArray) -> FloatArray:
        fitted = self.link(f)
        if len(self.emphasis) > 2:
            fitted = fitted / self.emphasis
            return np.asarray(fitted / fitted.sum(axis=-1, keepdims=True) - p)
        if (ratio := self.emphasis[1] / self.emphasis[0]) != 1:
            fitted = fitted / (fitted + ratio * (1 - fitted))
        return np.asarray(fitted - p[:, 1:])


def _by_platt(trial: Trial) -> Estimate | None:
    fitted = trial.fitted
    if (path := fitted.scores()) is None:
        return None
    held_out = trial.cross_validation.values
    if path is not fitted:
        held_out = trial.held_out(trial.folds(), np.empty_like(held_out), scoring=True).values
    slope, intercept = (each[:, None] for each in platt_line(margin_of(held_out), trial.labels))
    oversampling = trial.case.source.oversampling  # the curve is fitted without weights
    return Estimate(
        path, lambda f: expit(slope * margin_of(f) + intercept)[..., None], oversampling
    )


def _estimate(trial: Trial) -> Estimate | None:
    case, fitted = trial.case, trial.fitted
    columns = slice(1 if case.source.classes == 2 else 0, None)
    if case.platt:
        return _by_platt(trial)
    if (fitted.status == Status.ONE_CLASS).all():
        sure = np.eye(case.source.classes)[trial.labels[0], columns]
        return Estimate(fitted, lambda f: np.tile(sure, (*f.shape[:2], 1)), case.emphasis)
    if isinstance(loss := case.learner.recipe.loss, MarginLoss):
        return Estimate(fitted, loss.probability, case.emphasis)
    path = fitted.probabilities()
    return Estimate(path, lambda f: f[..., columns], case.emphasis) if path else None


class Difference(Fitted):
    """The estimate less p, as a fit of its own. The panels then follow it, and cut it at zero."""

    def __init__(self, estimate: Estimate, truth: Truth) -> None:
        self.estimate, self.truth = estimate, truth
        self.sample, self.status = estimate.path.sample, estimate.path.status

    def values(self, points: FloatArray) -> FloatArray:
        f = self.estimate.path.values(points)
        with np.errstate(over="ignore"):
            return np.nan_to_num(self.estimate.error(f, self.truth.probabilities(points)))

    def noise(self) -> FloatArray:
        return np.maximum(self.estimate.path.noise(), UNRESOLVED)

    def resolution(self) -> Resolution:
        return self.estimate.path.resolution()


@dataclass(frozen=True, eq=False)
class CaseOfDifferences(Case):
    @cached_property
    def fit_breaks(self) -> FloatArray:
        classes = self.source.classes
        return at_level_zero(np.eye(1 if classes == 2 else classes))


@lru_cache(maxsize=64)
def _of_differences(case: Case) -> Case:
    return CaseOfDifferences(case.source, case.learner)


def _errors(trial: Trial) -> FloatArray:
    """Both at once, with the axes (error, fit)."""
    if _errors not in trial.shared:
        errors = np.full((len(ERRORS), len(trial.fitted.status)), np.nan)
        if estimate := _estimate(trial):
            at_one_point = estimate.link(estimate.path.values(trial.fitted.sample.x[:1]))
            exists = np.isfinite(at_one_point).all(axis=(1, 2))
            errors[:, exists] = _integrated(trial, estimate)[:, 0, exists]
        trial.shared[_errors] = errors
    return trial.shared[_errors]


def _integrated(trial: Trial, estimate: Estimate) -> FloatArray:
    case = trial.case
    if isinstance(truth := case.source, Truth) and is_on_line(case):
        paths = [Difference(estimate, truth)]
        return LineIntegrator(_of_differences(case), truth, ERRORS, paths).totals()
    totals = Totals(ERRORS, 1, len(trial.fitted.status))
    for _, f, nodes, weight in values_at_test_points(case, [estimate.path], trial.replicate):
        totals.add_shared(0, estimate.error(f, nodes.p), nodes, weight)
    return totals.values


PROPERTIES = {"needs": [KNOWN_P, ESTIMATE_OF_P], "oracle": True, "shown": "rate"}


@measure("absolute error in p", estimates_p=True, uses_test_points=True, **PROPERTIES)
def probability_mae(trial: Trial) -> FloatArray:
    return np.asarray(_errors(trial)[0])


@measure("squared error in p", estimates_p=True, uses_test_points=True, **PROPERTIES)
def probability_mse(trial: Trial) -> FloatArray:
    return np.asarray(_errors(trial)[1])
