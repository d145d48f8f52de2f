"""Gives trials their integrals, by the method that their source allows."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from ...learners import Fitted
from ...numerics import FloatArray
from ...sources.truth import Truth
from ..case import Case
from ..trial import Trial
from .line import LineIntegrator
from .linear_rule import gaussian_classes
from .points import mean_over_points
from .totals import Integrand


def is_on_line(case: Case) -> bool:
    """Whether integrals are exact, and need no test points."""
    return isinstance(case.source, Truth) and not case.source.scoring and case.source.dimension == 1


def is_noisy(integrand: Integrand, case: Case, model: object) -> bool:
    """Whether its integral is estimated on test points."""
    closed = integrand.closed_form and case.learner.is_linear(model) and gaussian_classes(case)
    return not (is_on_line(case) or closed or case.source.scoring == "covariates")


def integrate(trials: Sequence[Trial], integrands: Sequence[Integrand]) -> None:
    """The trials have one case, and differ either in their replicate or in their model."""
    deciding = [trial.fitted.decision_values() for trial in trials]
    if all(path is trial.fitted for path, trial in zip(deciding, trials, strict=True)):
        _add_integrals(trials, [trial.fitted for trial in trials], integrands)
        return
    apart = [integrand for integrand in integrands if integrand.of_decision_values]
    for trial, path in zip(trials, deciding, strict=True):
        _add_integrals([trial], [trial.fitted], [g for g in integrands if g not in apart])
        trial.integrals |= dict.fromkeys(apart, np.full(len(trial.fitted.status), np.nan))
        if path:
            _add_integrals([trial], [path], apart)


def _add_integrals(
    trials: Sequence[Trial], paths: Sequence[Fitted], integrands: Sequence[Integrand]
) -> None:
    case = trials[0].case
    if not integrands:
        return
    if isinstance(case.source, Truth) and is_on_line(case):
        _record(trials, integrands, LineIntegrator(case, case.source, integrands, paths).totals())
        return
    for replicate, pairs in groupby(zip(trials, paths, strict=True), lambda p: p[0].replicate):
        own_trials, own_paths = zip(*pairs, strict=True)
        exact = [_closed_forms(case, integrands, path) for path in own_paths]
        if left := [g for g in integrands if not all(g in found for found in exact)]:
            totals = mean_over_points(case, left, own_paths, replicate)
            _record(own_trials, left, totals)
        for trial, found in zip(own_trials, exact, strict=True):
            trial.integrals |= found


def _closed_forms(
    case: Case, integrands: Sequence[Integrand], path: Fitted
) -> dict[Integrand, FloatArray]:
    found = {g: g.closed_form(case, path) for g in integrands if g.closed_form}
    return {g: value for g, value in found.items() if value is not None}


def _record(trials: Sequence[Trial], integrands: Sequence[Integrand], totals: FloatArray) -> None:
    for row, trial in enumerate(trials):
        trial.integrals.update(zip(integrands, totals[:, row], strict=True))
