"""The fields for a rare class, where a small risk says little: never to predict it has one."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from ..learners import Fitted
from ..learners.decisions import margin_of
from ..numerics import FloatArray, IntArray
from .base import measure
from .case import Case, Nodes
from .integration.means import NormalValues, integrate, normal_values
from .integration.panels import NORMAL_EDGES, normal_nodes
from .integration.totals import Integrand
from .needs import ESTIMATE_OF_P, RANKING, TWO_CLASSES
from .probability import OfEstimate, area, of_differences, population_estimate
from .trial import Trial

NO_ONE = 1e-12  # a share of the population that counts as none
LEAST_PROBABILITY = 1e-15  # which keeps the cross-entropy of a sure mistake finite


def _at_nodes(label: int, is_right: bool, f: FloatArray, nodes: Nodes) -> FloatArray:
    predicted = nodes.case.learner.decision.predict(f)
    return np.asarray(((predicted == label) == is_right) * nodes.p[:, label])


def _among_gaussians(label: int, is_right: bool, case: Case, fitted: Fitted) -> FloatArray | None:
    if (normal := normal_values(case, fitted)) is None:
        return None
    mixture, chance = normal.mixture, normal.chance_of(case, positive=is_right == (label == 1))
    return np.asarray(chance @ (mixture.shares * (mixture.labels == label)))


@cache
def _outcomes(label: int) -> tuple[Integrand, ...]:
    """The share of the population that is of this class and is missed, and that is found."""
    return tuple(
        Integrand(partial(_at_nodes, *each), closed_form=partial(_among_gaussians, *each))
        for each in [(label, False), (label, True)]
    )


FALSE_POSITIVE, TRUE_NEGATIVE = _outcomes(0)
FALSE_NEGATIVE, TRUE_POSITIVE = _outcomes(1)
CONFUSION = [FALSE_POSITIVE, TRUE_NEGATIVE, FALSE_NEGATIVE, TRUE_POSITIVE]
OF_POPULATION = {"oracle": True, "shown": "mean"}
OF_POSITIVES = {"needs": [TWO_CLASSES], "integrands": CONFUSION, "better": "higher"}


def _share(part: FloatArray, rest: FloatArray) -> FloatArray:
    with np.errstate(invalid="ignore"):
        return np.asarray(part / (part + rest))


@measure("balanced error", integrands=CONFUSION, **OF_POPULATION)
def balanced_error(trial: Trial) -> FloatArray:
    outcomes = [*map(_outcomes, range(trial.case.source.classes))]
    if len(outcomes) > 2:
        trial = replace(trial, integrals={})
        integrate([trial], [integrand for pair in outcomes for integrand in pair])
    rates = [_share(trial.integrals[missed], trial.integrals[found]) for missed, found in outcomes]
    return np.asarray(np.mean(rates, axis=0))


@measure("precision", **OF_POSITIVES, **OF_POPULATION)
def precision(trial: Trial) -> FloatArray:
    """0 if nothing is predicted positive. NaN would drop the worst replicates from the mean."""
    right, wrong = trial.integrals[TRUE_POSITIVE], trial.integrals[FALSE_POSITIVE]
    return np.where(right + wrong < NO_ONE, 0.0, _share(right, wrong))


@measure("recall", **OF_POSITIVES, **OF_POPULATION)
def recall(trial: Trial) -> FloatArray:
    return _share(trial.integrals[TRUE_POSITIVE], trial.integrals[FALSE_NEGATIVE])


@measure("F1 score", **OF_POSITIVES, **OF_POPULATION)
def f1(trial: Trial) -> FloatArray:
    wrong = trial.integrals[FALSE_POSITIVE] + trial.integrals[FALSE_NEGATIVE]
    return _share(2 * trial.integrals[TRUE_POSITIVE], wrong)


MEAN = Integrand(lambda values, _: values[..., 0])
GRADED = np.outer([-1, 1], 0.5 ** np.arange(40)).ravel()


class Surprise(OfEstimate):
    """Minus the log of the estimate for the label."""

    def given(self, f: FloatArray, p: FloatArray) -> FloatArray:
        """Its mean where the label has the probabilities p."""
        fitted = population_estimate(self.estimate, self.case, f)
        fitted = np.concatenate([1 - fitted, fitted], axis=-1) if p.shape[-1] == 2 else fitted
        return np.asarray(-(p * np.log(fitted.clip(LEAST_PROBABILITY))).sum(-1, keepdims=True))

    def values(self, points: FloatArray) -> FloatArray:
        """With as many columns as the panels expect."""
        return super().values(points).repeat(of_differences(self.case).columns, axis=-1)

    def mean(self, trial: Trial) -> FloatArray:
        if normal := normal_values(self.case, self.estimate.path):
            return self._among_gaussians(normal)
        return np.asarray(self.means([MEAN], trial)[0])

    def _among_gaussians(self, normal: NormalValues) -> FloatArray:
        """Over a normal f, with panels that close in on the places where the log bends."""
        mixture, centres, spreads = normal
        total = np.zeros(len(centres))
        for j, (share, label) in enumerate(zip(mixture.shares, mixture.labels, strict=True)):
            centre, spread = centres[:, [j]], spreads[:, [j]]
            near = (self._bends(centre, spread)[..., None] + GRADED).reshape(len(total), -1)
            edges = np.sort(np.hstack([near, np.tile(NORMAL_EDGES, (len(total), 1))]))
            z, weight = normal_nodes(edges)
            values = self.given((centre + spread * z)[..., None], np.eye(2)[label])
            total += share * np.vecdot(values[..., 0], weight)
        return total

    def _bends(self, centre: FloatArray, spread: FloatArray) -> FloatArray:
        """The normal scores at which the estimate, which is monotone, passes 1/2 and its bounds."""
        levels = np.array([LEAST_PROBABILITY, 0.5, 1 - LEAST_PROBABILITY])

        def is_above(z: FloatArray) -> FloatArray:
            f = (centre + spread * z)[..., None]
            return np.asarray(population_estimate(self.estimate, self.case, f)[..., 0] > levels)

        z = np.full((len(centre), 3), NORMAL_EDGES[0])
        at_first = is_above(z)
        for step in np.ptp(NORMAL_EDGES) * 0.5 ** np.arange(1, 45):
            z += step * (is_above(z + step) == at_first)
        return z


@measure(
    "cross-entropy", needs=[ESTIMATE_OF_P], estimates_p=True, uses_test_points=True, **OF_POPULATION
)
def cross_entropy(trial: Trial) -> FloatArray:
    estimate = trial.case.learner.estimate_of_p(trial.fitted, trial.held_out_scores)
    if estimate is None:
        return np.full(len(trial.fitted.status), np.nan)
    surprise = Surprise(estimate, trial.case)
    return np.where(surprise.exists(), surprise.mean(trial), np.nan)


def _area_within(f: FloatArray, labels: IntArray, parts: IntArray, noise: FloatArray) -> FloatArray:
    """Over the pairs of a positive and a negative point that lie in one part."""
    scores, mass = margin_of(f), np.eye(2)[labels]
    ordered, pairs = np.zeros(len(scores)), 0.0
    for rows in (parts == part for part in np.unique(parts)):
        if count := mass[rows].sum(axis=0).prod():
            each = zip(scores[:, rows], noise, strict=True)
            ordered += count * np.array([area(row, mass[rows], tie) for row, tie in each])
            pairs += count
    return ordered / pairs if pairs else ordered * np.nan


OF_RANKS = {"needs": [TWO_CLASSES, RANKING], "better": "higher"}


@measure("cross-validated area under the ROC curve", uses_folds=True, **OF_RANKS)
def cv_auc(trial: Trial) -> FloatArray:
    """Each fold's fit has a scale and an intercept of its own, so no pair spans two folds."""
    noise = (trial.fitted.scores() or trial.fitted).noise()
    return _area_within(trial.held_out_scores(), trial.labels, trial.replicate.folds, noise)


@measure("area under the ROC curve on the tuning set", uses_tuning_set=True, **OF_RANKS)
def tuning_auc(trial: Trial) -> FloatArray:
    if (path := trial.fitted.scores()) is None:
        return np.full(len(trial.fitted.status), np.nan)
    x, labels = trial.replicate.tuning_set
    return _area_within(path.values(x), labels, np.zeros_like(labels), path.noise())
