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
from .points import mean_over_points
from .totals import Integrand


def is_on_line(case: Case) -> bool:
    """Whether integrals are exact, and need no test points."""
    return isinstance(case.source, Truth) and case.source.dimension == 1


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
    if not integrands:
        return
    case = trials[0].case
    parts: list[FloatArray] = []
    if isinstance(case.source, Truth) and is_on_line(case):
        parts.append(LineIntegrator(case, case.source, integrands, paths).totals())
    else:
        for replicate, pairs in groupby(zip(trials, paths, strict=True), lambda p: p[0].replicate):
            own = [path for _, path in pairs]
            parts.append(mean_over_points(case, integrands, own, *replicate.test_points))
    by_trial = np.concatenate(parts, axis=1).transpose(1, 0, 2)
    for trial, totals in zip(trials, by_trial, strict=True):
        trial.integrals.update(zip(integrands, totals, strict=True))
