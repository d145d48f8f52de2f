"""The risk of a linear rule where the classes are Gaussian, in closed form."""

import numpy as np
from scipy.special import ndtr

from ...distributions.gaussians import Mixture
from ...learners import Fitted
from ...numerics import FloatArray
from ...sources.truth import Truth
from ..case import Case


def gaussian_classes(case: Case) -> Mixture | None:
    """None unless the Bayes risk is exact too, since no standard error would cover its own."""
    truth = case.source.core
    if isinstance(truth, Truth) and isinstance(truth.design, Mixture) and case.columns == 1:
        return None if truth.bayes_risk.standard_error.any() else truth.design
    return None


def exact_regret(case: Case, fitted: Fitted) -> FloatArray | None:
    if (mixture := gaussian_classes(case)) is None or (slopes := fitted.slopes()) is None:
        return None
    shares, means, roots, labels = mixture
    threshold = case.learner.rule.boundaries()[0, 1]
    towards_error = np.where(labels == 1, -1.0, 1.0)
    beta, on_noise = np.hsplit(slopes[..., 0], [means.shape[1]])
    centres = fitted.values(np.pad(means, [(0, 0), (0, on_noise.shape[1])]))[..., 0] - threshold
    spreads = np.array([np.linalg.norm(root.pull(beta), axis=1) for root in roots]).T
    spreads = np.hypot(spreads, np.linalg.norm(on_noise, axis=1, keepdims=True))
    with np.errstate(divide="ignore", invalid="ignore"):
        wrong = ndtr(towards_error * centres / spreads)
    wrong = np.where(spreads > 0, wrong, (centres > 0) != labels)
    risk = wrong @ (shares * case.source.cost[labels, 1 - labels])
    return np.asarray(np.maximum(risk - case.source.least_risk, 0))
