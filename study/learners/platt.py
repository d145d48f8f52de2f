"""Platt's scaling: a logistic curve through held-out values of f."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit

from ..numerics import FloatArray, IntArray
from .base import Estimate, Fitted, Offer
from .decisions import margin_of
from .wrappers import Wrapper

MOST_STEPS = 100


class Platt(Wrapper):
    """Estimates p from the scores of any learner on two classes. It predicts as that one does."""

    def offers(self, model: Any) -> set[Offer]:
        offers = super().offers(model) - {Offer.ESTIMATE_OF_P}
        applies = self.recipe.classes == 2 and Offer.RANKING in offers
        return offers | {Offer.ESTIMATE_OF_P} if applies else offers

    def estimate_of_p(self, fitted: Fitted, held_out: Callable[[], FloatArray]) -> Estimate | None:
        if (scores := fitted.scores()) is None:
            return None
        line = platt_line(margin_of(held_out()), fitted.sample.labels, scores.noise())
        slope, intercept = (each[:, None] for each in line)
        unweighted = np.ones(2)
        return Estimate(
            scores, lambda f: expit(slope * margin_of(f) + intercept)[..., None], unweighted
        )


def platt_line(f: FloatArray, labels: IntArray, noise: FloatArray) -> tuple[FloatArray, FloatArray]:
    """For each row of `f`, the slope and intercept of the log odds. A constant has no slope.

    Labels are moved in from 0 and 1 by Platt's rule, so that a minimum always exists.
    """
    negatives, positives = np.bincount(labels, minlength=2)
    target = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre = f.mean(axis=1)
    spread = f.std(axis=1)
    spread[spread <= noise + 1e-12 * np.abs(centre)] = np.inf
    design = np.stack([(f - centre[:, None]) / spread[:, None], np.ones_like(f)], axis=-1)

    def entropy(line: FloatArray) -> FloatArray:
        odds = (design @ line)[..., 0]
        return np.asarray(odds @ (1 - target) - log_expit(odds).sum(axis=1))

    line = np.tile([[0.0], [logit(target.mean())]], (len(f), 1, 1))
    for _ in range(MOST_STEPS):
        p = expit(design @ line)
        hessian = design.mT @ (design * p * (1 - p)) + 1e-12 * np.eye(2)
        step = np.linalg.solve(hessian, design.mT @ (target[:, None] - p))
        if not (np.abs(step) > 1e-10).any():
            break
        allowed = entropy(line) * (1 + 1e-12)
        while (worse := entropy(line + step) > allowed).any():
            step[worse] /= 2
        line += step
    slope = line[:, 0, 0] / spread
    return slope, line[:, 1, 0] - slope * centre
