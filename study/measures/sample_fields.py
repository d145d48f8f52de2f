"""The fields that need the sample alone, so that tuning by them is open to a practitioner."""

import numpy as np

from ..numerics import FloatArray, IntArray
from .base import measure
from .needs import CERTIFICATE, LEFT_OUT, SOLUTION, SURROGATE
from .trial import Trial


def point_losses(trial: Trial, f: FloatArray, labels: IntArray | None = None) -> FloatArray:
    """The axes are (fit, point). The labels are the sample's by default."""
    return trial.case.learner.surrogate.losses(f, trial.labels if labels is None else labels)


def point_costs(trial: Trial, f: FloatArray, labels: IntArray | None = None) -> FloatArray:
    """The errors, weighted so that their mean estimates `risk`."""
    predicted = trial.case.learner.decision.predict(f)
    labels = trial.labels if labels is None else labels
    # A fit that does not exist predicts nothing.
    return np.where(np.isnan(f).any(-1), np.nan, trial.case.source.sampling_cost[labels, predicted])


def mean_loss(trial: Trial, f: FloatArray, labels: IntArray | None = None) -> FloatArray:
    return np.asarray(point_losses(trial, f, labels).mean(axis=1))


def mean_cost(trial: Trial, f: FloatArray, labels: IntArray | None = None) -> FloatArray:
    return np.asarray(point_costs(trial, f, labels).mean(axis=1))


def error_over_folds(trial: Trial, scores: FloatArray) -> FloatArray:
    """The standard error of the mean of the folds' means, each weighted by its size."""
    folds, count = trial.replicate.folds, trial.replicate.fold_count
    means = np.array([scores[:, folds == fold].mean(axis=1) for fold in range(count)])
    with np.errstate(invalid="ignore", over="ignore"):
        spread = np.average((means - scores.mean(axis=1)) ** 2, axis=0, weights=np.bincount(folds))
    return np.asarray(np.sqrt(spread / (count - 1)))


@measure("training error", default=True)
def train_error(trial: Trial) -> FloatArray:
    predicted = trial.case.learner.decision.predict(trial.at_sample)
    return np.asarray((predicted != trial.labels).sum(axis=1) / len(trial.labels))


@measure("training loss", needs=[SURROGATE])
def train_loss(trial: Trial) -> FloatArray:
    return mean_loss(trial, trial.at_sample)


@measure("support vectors", needs=[SOLUTION], better=None, default=True)
def n_support(trial: Trial) -> FloatArray:
    return trial.solution.n_support


@measure("squared norm", needs=[SOLUTION], better=None, default=True)
def norm2(trial: Trial) -> FloatArray:
    return trial.solution.norm2


@measure("objective", needs=[SOLUTION], default=True)
def objective(trial: Trial) -> FloatArray:
    return trial.solution.objective


@measure("relative duality gap", needs=[CERTIFICATE], default=True)
def gap(trial: Trial) -> FloatArray:
    return trial.solution.gap


@measure("cross-validated loss", needs=[SURROGATE], uses_folds=True)
def cv_loss(trial: Trial) -> FloatArray:
    return mean_loss(trial, trial.cross_validation.values)


@measure("cross-validated error", uses_folds=True)
def cv_error(trial: Trial) -> FloatArray:
    return mean_cost(trial, trial.cross_validation.values)


@measure("standard error of cv_loss", needs=[SURROGATE], uses_folds=True, better=None)
def cv_loss_se(trial: Trial) -> FloatArray:
    return error_over_folds(trial, point_losses(trial, trial.cross_validation.values))


@measure("standard error of cv_error", uses_folds=True, better=None)
def cv_error_se(trial: Trial) -> FloatArray:
    return error_over_folds(trial, point_costs(trial, trial.cross_validation.values))


@measure("loss on the tuning set", needs=[SURROGATE], uses_tuning_set=True)
def tuning_loss(trial: Trial) -> FloatArray:
    return mean_loss(trial, trial.at_tuning_set, trial.replicate.tuning_set[1])


@measure("error on the tuning set", uses_tuning_set=True)
def tuning_error(trial: Trial) -> FloatArray:
    return mean_cost(trial, trial.at_tuning_set, trial.replicate.tuning_set[1])


@measure("leave-one-out loss", needs=[LEFT_OUT, SURROGATE])
def loo_loss(trial: Trial) -> FloatArray:
    return mean_loss(trial, trial.left_out.values)


@measure("leave-one-out error", needs=[LEFT_OUT])
def loo_error(trial: Trial) -> FloatArray:
    return mean_cost(trial, trial.left_out.values)


@measure("status", better=None, default=True)
def status(trial: Trial) -> FloatArray:
    return trial.fitted.status


@measure("CPU seconds of fitting", shown="mean")
def seconds(trial: Trial) -> FloatArray:
    """The fits of a path share its time equally."""
    fits = len(trial.fitted.status)
    return np.full(fits, trial.seconds() / fits)
