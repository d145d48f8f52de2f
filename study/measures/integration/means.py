"""Gives trials their integrals, by the method that their source allows."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ...distributions.gaussians import Mixture
from ...learners import Fitted, Offer
from ...numerics import BoolArray, FloatArray
from ..case import Case
from ..trial import Trial
from .line import LineIntegrator
from .points import mean_over_points
from .totals import Integrand


def is_noisy(integrand: Integrand, case: Case, model: object) -> bool:
    """Whether its integral is estimated on test points."""
    recipe = case.learner.recipe  # only its fits show whether a user's code is linear
    is_machine = recipe.loss is not None and not recipe.own_function
    is_linear = is_machine and Offer.SLOPES in case.learner.offers(model)
    closed = integrand.closed_form and is_linear and _gaussian_classes(case)
    return case.source.scoring.is_noisy and not closed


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
    if case.line:
        _record(trials, integrands, LineIntegrator(case, case.line, integrands, paths).totals())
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


def _gaussian_classes(case: Case) -> Mixture | None:
    return case.source.mixture if case.columns == 1 else None


class NormalValues(NamedTuple):
    """The mean and the standard deviation of f, with the axes (fit, component)."""

    mixture: Mixture
    centres: FloatArray
    spreads: FloatArray

    def chance_of(self, case: Case, positive: bool | BoolArray) -> FloatArray:
        """That a point of each component is predicted +1, or -1 where `positive` is false."""
        centres = self.centres - case.learner.decision.boundaries()[0, 1]
        with np.errstate(divide="ignore", invalid="ignore"):
            chance = ndtr(np.where(positive, centres, -centres) / self.spreads)
        return np.asarray(np.where(self.spreads > 0, chance, (centres > 0) == positive))


def normal_values(case: Case, fitted: Fitted) -> NormalValues | None:
    """Of a linear rule where the classes are Gaussian, so that f is normal in each."""
    if (mixture := _gaussian_classes(case)) is None or (slopes := fitted.slopes()) is None:
        return None
    beta, on_noise = np.hsplit(slopes[..., 0], [mixture.means.shape[1]])
    centres = fitted.values(np.pad(mixture.means, [(0, 0), (0, on_noise.shape[1])]))[..., 0]
    spreads = np.array([np.linalg.norm(root.pull(beta), axis=1) for root in mixture.roots]).T
    spreads = np.hypot(spreads, np.linalg.norm(on_noise, axis=1, keepdims=True))
    return NormalValues(mixture, centres, spreads)


def exact_regret(case: Case, fitted: Fitted) -> FloatArray | None:
    if (normal := normal_values(case, fitted)) is None:
        return None
    shares, _, _, labels = normal.mixture
    wrong = normal.chance_of(case, positive=labels == 0)
    risk = wrong @ (shares * case.source.cost[labels, 1 - labels])
    return np.asarray(np.maximum(risk - case.source.least_risk, 0))
