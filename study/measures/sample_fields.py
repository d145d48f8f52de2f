"""The fields that need the sample alone, so that tuning by them is open to a practitioner."""

import numpy as np

from ..numerics import FloatArray
from .base import measure
from .needs import CERTIFICATE, LEFT_OUT, SOLUTION, SURROGATE
from .trial import Trial


def mean_loss(trial: Trial, f: FloatArray) -> FloatArray:
    return np.asarray(trial.case.learner.losses(f, trial.labels).mean(axis=1))


def mean_cost(trial: Trial, f: FloatArray) -> FloatArray:
    """The error, weighted so that it estimates `risk`."""
    predicted = trial.case.learner.rule.predict(f)
    return np.asarray(trial.case.source.sampling_cost[trial.labels, predicted].mean(axis=1))


@measure("training error", default=True)
def train_error(trial: Trial) -> FloatArray:
    predicted = trial.case.learner.rule.predict(trial.at_sample)
    return np.asarray((predicted != trial.labels).mean(axis=1))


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


@measure("leave-one-out loss", needs=[LEFT_OUT])
def loo_loss(trial: Trial) -> FloatArray:
    return mean_loss(trial, trial.left_out)


@measure("leave-one-out error", needs=[LEFT_OUT])
def loo_error(trial: Trial) -> FloatArray:
    return mean_cost(trial, trial.left_out)


@measure("status", better=None, default=True)
def status(trial: Trial) -> FloatArray:
    return trial.fitted.status
