"""The error in an estimate of p, and the area under the ROC curve."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ..learners import Fitted
from ..learners.base import Estimate, Resolution
from ..learners.decisions import at_level_zero, margin_of
from ..numerics import BoolArray, FloatArray
from .base import measure
from .case import Case
from .integration.line import LineIntegrator
from .integration.points import following_p, values_at_test_points
from .integration.totals import Integrand, Totals
from .needs import ESTIMATE_OF_P, KNOWN_P, RANKING, TWO_CLASSES
from .trial import Trial

# Of the estimate less p. Of two classes only the second has a column, which counts for both.
ERRORS = [
    Integrand(lambda error, _: np.abs(error).sum(axis=-1) / min(error.shape[-1], 2)),
    Integrand(lambda error, _: np.square(error).sum(axis=-1) / min(error.shape[-1], 2)),
]
UNRESOLVED = 1e-8  # differences in p that the panels need not follow


def population_estimate(estimate: Estimate, case: Case, f: FloatArray) -> FloatArray:
    """Class weights and sampling shares are undone, to estimate the population's p."""
    fitted, emphasis = estimate.link(f), case.source.oversampling * estimate.class_weights
    if len(emphasis) > 2:
        fitted = fitted / emphasis
        return np.asarray(fitted / fitted.sum(axis=-1, keepdims=True))
    if (ratio := emphasis[1] / emphasis[0]) != 1:
        fitted = fitted / (fitted + ratio * (1 - fitted))
    return fitted


class OfEstimate(Fitted):
    """A function of the estimate and of p, as a fit of its own that the panels can follow."""

    def __init__(self, estimate: Estimate, case: Case) -> None:
        self.estimate, self.case = estimate, case
        self.sample, self.status = estimate.path.sample, estimate.path.status

    @abstractmethod
    def given(self, f: FloatArray, p: FloatArray) -> FloatArray:
        """Its values where the estimate's path has the values f."""

    def values(self, points: FloatArray) -> FloatArray:
        f = self.estimate.path.values(points)
        with np.errstate(over="ignore"):
            return np.nan_to_num(self.given(f, self.case.source.probabilities(points)))

    def noise(self) -> FloatArray:
        return np.maximum(self.estimate.path.noise(), UNRESOLVED)

    def resolution(self) -> Resolution:
        return self.estimate.path.resolution()

    def exists(self) -> BoolArray:
        """Whether each fit has an estimate."""
        at_one_point = self.estimate.link(self.estimate.path.values(self.sample.x[:1]))
        return np.asarray(np.isfinite(at_one_point).all(axis=(1, 2)))

    def means(self, integrands: Sequence[Integrand], trial: Trial) -> FloatArray:
        """Over X, with the axes (integrand, fit)."""
        case, path = self.case, self.estimate.path
        if case.line:
            along = LineIntegrator(of_differences(case), case.line, integrands, [self])
            return along.totals()[:, 0]
        totals = Totals(integrands, 1, len(self.status))
        for _, f, nodes, weight in values_at_test_points(case, [path], trial.replicate):
            totals.add_shared(0, self.given(f, nodes.p), nodes, weight)
        return totals.values[:, 0]


class Difference(OfEstimate):
    """The estimate less p. The panels are cut where it crosses zero."""

    def given(self, f: FloatArray, p: FloatArray) -> FloatArray:
        truth = p[:, 1:] if p.shape[1] == 2 else p
        return np.asarray(population_estimate(self.estimate, self.case, f) - truth)


@dataclass(frozen=True, eq=False)
class CaseOfDifferences(Case):
    @cached_property
    def fit_breaks(self) -> FloatArray:
        classes = self.source.classes
        return at_level_zero(np.eye(1 if classes == 2 else classes))


@lru_cache(maxsize=64)
def of_differences(case: Case) -> Case:
    return CaseOfDifferences(case.source, case.learner)


def _errors(trial: Trial) -> FloatArray:
    """Both at once, with the axes (error, fit)."""
    if _errors not in trial.shared:
        errors = np.full((len(ERRORS), len(trial.fitted.status)), np.nan)
        if estimate := trial.case.learner.estimate_of_p(trial.fitted, trial.held_out_scores):
            difference = Difference(estimate, trial.case)
            errors = np.where(difference.exists(), difference.means(ERRORS, trial), errors)
        trial.shared[_errors] = errors
    return trial.shared[_errors]


PROPERTIES = {"needs": [KNOWN_P, ESTIMATE_OF_P], "oracle": True, "shown": "rate"}


@measure("absolute error in p", estimates_p=True, uses_test_points=True, **PROPERTIES)
def probability_mae(trial: Trial) -> FloatArray:
    return np.asarray(_errors(trial)[0])


@measure("squared error in p", estimates_p=True, uses_test_points=True, **PROPERTIES)
def probability_mse(trial: Trial) -> FloatArray:
    return np.asarray(_errors(trial)[1])


def area(scores: FloatArray, mass: FloatArray, noise: float) -> float:
    """`mass` has a column for each class. Scores within `noise` of each other tie, for a half."""
    if not np.isfinite(scores).all():
        return np.nan
    order = np.argsort(scores, kind="stable")  # which is quick on the runs of a smooth function
    scores, (negative, positive) = scores[order], mass[order].T
    passed = np.append(0, negative.cumsum())
    below = passed[np.searchsorted(scores, scores - noise)]
    not_above = passed[np.searchsorted(scores, scores + noise, side="right")]
    pairs = positive @ np.full(len(scores), passed[-1])  # summed alike, so that all ties give ½
    return float(positive @ (below + not_above) / (2 * pairs)) if pairs else np.nan


@measure(
    "area under the ROC curve",
    needs=[TWO_CLASSES, RANKING],
    oracle=True,
    better="higher",
    uses_test_points=True,
    shown="mean",
)
def auc(trial: Trial) -> FloatArray:
    fitted = trial.fitted
    if (path := fitted.scores()) is None:
        return np.full(len(fitted.status), np.nan)
    f, _, p, weight = following_p(trial, path)
    mass, rows = p * weight[:, None], zip(margin_of(f), path.noise(), strict=True)
    return np.array([area(row, mass, noise) for row, noise in rows])
